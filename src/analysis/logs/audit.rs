//! The API server's audit log: one JSON event to a line.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};
use std::hash::BuildHasher;
use std::io::{self, Read};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::folds::{Fold, Folds, MAX_KNOWN};
use super::lines::each_line;
use super::{AuditedRequest, Digest, Logged, Write};
use crate::model::refusal::{Named, Refusal, RefusalKind};

/// An event holds at most a request and a response, of 3 MiB each.
pub const MAX_EVENT: usize = 8 << 20;
const MAX_BODY: usize = 64 << 10;
const MAX_WRITES: usize = 20_000;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditEvent<'a> {
    stage: &'a str,
    verb: &'a str,
    #[serde(rename = "requestURI", borrow)]
    uri: Cow<'a, str>,
    #[serde(borrow)]
    user: AuditUser<'a>,
    impersonated_user: Option<AuditUser<'a>>,
    #[serde(default, borrow)]
    user_agent: Cow<'a, str>,
    object_ref: Option<AuditedObject<'a>>,
    #[serde(default)]
    response_status: ResponseStatus<'a>,
    request_object: Option<&'a RawValue>,
    stage_timestamp: Option<&'a str>,
}

#[derive(Deserialize)]
struct AuditUser<'a> {
    #[serde(default, borrow)]
    username: Cow<'a, str>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AuditedObject<'a> {
    resource: Option<&'a str>,
    subresource: Option<&'a str>,
    api_group: Option<&'a str>,
    api_version: Option<&'a str>,
    namespace: Option<&'a str>,
    #[serde(borrow)]
    name: Option<Cow<'a, str>>,
}

#[derive(Default, Deserialize)]
struct ResponseStatus<'a> {
    #[serde(default)]
    code: u16,
    #[serde(default, borrow)]
    message: Cow<'a, str>,
}

impl AuditEvent<'_> {
    fn parameter(&self, name: &str) -> Option<Cow<'_, str>> {
        let mut pairs = self.uri.split_once('?')?.1.split('&').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| *key == name).map(|(_, value)| percent_decode_str(value).decode_utf8_lossy())
    }

    fn object(&self) -> Option<Named> {
        let reference = self.object_ref.as_ref()?;
        Some(Named {
            kind: None,
            resource: reference.resource.map(str::to_owned),
            group: Some(reference.api_group.unwrap_or_default().to_owned()),
            version: reference.api_version.map(str::to_owned),
            namespace: reference.namespace.filter(|_| reference.resource != Some("namespaces")).map(str::to_owned),
            name: reference.name.as_deref().map(str::to_owned),
        })
    }

    fn request(&self) -> AuditedRequest {
        let agent = self.user_agent.split('/').next().unwrap_or_default();
        AuditedRequest {
            user: self.impersonated_user.as_ref().unwrap_or(&self.user).username.to_string(),
            manager: self.parameter("fieldManager").map_or_else(|| agent.to_owned(), Cow::into_owned),
            verb: self.verb.to_owned(),
            subresource: self.object_ref.as_ref().and_then(|reference| reference.subresource).map(str::to_owned),
            body: None,
        }
    }

    fn is_write(&self) -> bool {
        matches!(self.verb, "create" | "update" | "patch" | "delete")
    }

    fn refusal(&self, object: &Named) -> Option<Refusal> {
        let message = &self.response_status.message;
        let mut refusal = match Refusal::parse(message) {
            Some(refusal) => refusal,
            // The server answers a path that it does not serve without a Status.
            None if self.response_status.code == 404 && message.is_empty() && self.is_write() => {
                let text = format!("{} {}: 404", self.verb, self.uri.split('?').next()?);
                Refusal { object: Named::default(), cause: RefusalKind::NotServed, manager: None, text }
            }
            None if self.is_write() => Refusal::of_audited_write(self.response_status.code, message, object)?,
            None => return None,
        };
        let said = std::mem::replace(&mut refusal.object, object.clone());
        refusal.object.complete(said);
        Some(refusal)
    }
}

/// `oc adm node-logs` and `kubectl logs --prefix` put a name before each event.
pub(super) fn json_of(line: &str) -> &str {
    line.find('{').and_then(|start| line.get(start..)).unwrap_or_default()
}

#[derive(Default)]
struct AuditReader {
    /// Each with its last request's body.
    folds: Folds<Refusal, String>,
    /// The entries of the requests that were understood before.
    known: HashMap<u64, Option<usize>>,
    writes: VecDeque<Write>,
    events: usize,
    end: String,
}

impl Digest {
    /// Reads an audit log. Lines that are no audit events are not counted in `records`.
    pub fn of_audit_log(input: impl Read) -> io::Result<Self> {
        let (mut reader, mut damaged) = (AuditReader::default(), 0);
        each_line(input, MAX_EVENT, |line| match serde_json::from_str(json_of(line)) {
            Ok(event) => reader.take(&event),
            Err(_) => damaged += usize::from(line.contains("\"requestURI\"")),
        })?;
        let (writes, records, end) = (reader.writes, reader.events, reader.end.parse().ok());
        let finish = |Fold { logged, extra, .. }: Fold<Refusal, String>| {
            let request = logged.request.map(|request| AuditedRequest { body: extra.parse().ok(), ..request });
            Logged { request, ..logged }
        };
        let forgotten = reader.folds.forgotten;
        Ok(Self { refusals: reader.folds.finish(finish), writes, records, forgotten, damaged, end, ..Self::default() })
    }
}

impl AuditReader {
    fn take(&mut self, event: &AuditEvent<'_>) {
        self.events += 1;
        event.stage_timestamp.unwrap_or_default().clone_into(&mut self.end);
        let succeeded = event.response_status.code < 400;
        if event.stage != "ResponseComplete" || succeeded && !event.is_write() && self.folds.is_empty() {
            return;
        }
        if !succeeded {
            self.refuse(event);
        } else if let Some(object) = event.object() {
            self.succeed(Write { object, request: event.request(), time: self.end.parse().ok() }, event);
        }
    }

    fn refuse(&mut self, event: &AuditEvent<'_>) {
        if self.folds.make_room() || self.known.len() >= MAX_KNOWN {
            self.known.clear();
        }
        let (time, user) = (self.end.parse().ok(), event.impersonated_user.as_ref().unwrap_or(&event.user));
        let name = event.object_ref.as_ref().map(|reference| &reference.name);
        let signature = self.known.hasher().hash_one((
            event.verb,
            &event.uri,
            name,
            &user.username,
            &event.response_status.message,
        ));
        let enter = || {
            let request = Some(event.request()).filter(|request| request.manager != env!("CARGO_PKG_NAME"))?;
            let logged = Logged::new(event.refusal(&event.object()?)?, Named::default(), String::new(), Some(request));
            Some(self.folds.enter(Logged { first: time, ..logged }))
        };
        if let Some(fold) =
            self.known.entry(signature).or_insert_with(enter).and_then(|index| self.folds.get_mut(index))
        {
            fold.repeat(self.events);
            fold.logged.last = time;
            let sent = event.request_object.map(RawValue::get).filter(|body| body.len() <= MAX_BODY);
            sent.filter(|_| !fold.logged.said.object.is_secret()).unwrap_or_default().clone_into(&mut fold.extra);
        }
    }

    fn succeed(&mut self, write: Write, event: &AuditEvent<'_>) {
        if event.parameter("dryRun").is_some() {
            return;
        }
        let AuditedRequest { user, verb, subresource, .. } = &write.request;
        self.folds.of_resource(&write.object, |fold| {
            // Replacing an object is how a refused update of it is usually overcome.
            let replaced = verb == "create" && !matches!(fold.logged.said.cause, RefusalKind::Forbidden { .. });
            let retried = |refused: &AuditedRequest| {
                refused.user == *user && refused.verb == *verb && refused.subresource == *subresource
            };
            fold.logged.recovered |= replaced || fold.logged.request.as_ref().is_some_and(retried);
        });
        let is_noise =
            matches!(write.object.resource.as_deref(), Some("leases" | "events")) || write.object.name.is_none();
        if event.is_write() && !is_noise {
            if self.writes.len() == MAX_WRITES {
                self.writes.pop_front();
            }
            self.writes.push_back(write);
        }
    }
}
