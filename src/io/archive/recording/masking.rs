//! Masks the credentials in all that goes into a recording.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value;

use super::sieve::Sieve;
use super::{CarriedFile, FileRole, PassResult};
use crate::analysis::desired::{self, Manifests};
use crate::analysis::logs;
use crate::analysis::projects::helm;
use crate::analysis::store::{Failure, QueryFilter, Question, QuestionId, Reply, StoreEvent};
use crate::model::object::{Credentials, Object, secret};

/// An event without credentials. Nothing else can be recorded.
pub struct Masked(pub(in crate::io::archive) StoreEvent);

impl Masked {
    pub fn is_change(&self) -> bool {
        matches!(self.0, StoreEvent::Changed { .. } | StoreEvent::Deleted { .. })
    }
}

#[derive(Default)]
pub struct Masker {
    credentials: Credentials,
    /// The question whose answer stands under each recorded id. Those that differ only in `as_of` share one.
    answered: HashMap<QuestionId, QuestionId>,
}

impl Masker {
    pub fn new(manifests: &Manifests, logs: &[CarriedFile]) -> Self {
        let mut masker = Self::default();
        manifests.iter().for_each(|manifest| masker.credentials.learn(Value::clone(&manifest.value)));
        logs.iter().for_each(|file| masker.credentials.learn_text(&file.text));
        masker
    }

    /// Also of what is left out: a log that is kept may quote another's password.
    pub fn learn(&mut self, event: &StoreEvent) {
        objects(event).iter().for_each(|object| self.credentials.learn_object(object));
        if let StoreEvent::LogText { text, .. } = event {
            self.credentials.learn_text(text);
        }
    }

    /// Of a Helm record that is kept. Only that may tell what an old ReplicaSet's flag is, which can come before it.
    pub fn learn_releases(&mut self, event: &StoreEvent) {
        objects(event).iter().for_each(|object| helm::learn_record(object, &mut self.credentials));
    }

    /// What the diagnosis looked up is a name, even if no object has it.
    pub fn note(&mut self, look: &PassResult) {
        for query in &look.judged.queries {
            if let QueryFilter::Name(name) = &query.filter {
                self.credentials.spare(name);
            }
        }
        look.keys.iter().for_each(|key| self.credentials.spare(&key.name));
    }

    pub fn file(&mut self, file: CarriedFile) -> CarriedFile {
        if file.role == FileRole::Log {
            return CarriedFile { text: self.log(&file.text), ..file };
        }
        let mut text = String::new();
        for line in file.text.lines() {
            for mut document in serde_json::Deserializer::from_str(line).into_iter::<Value>().map_while(Result::ok) {
                self.credentials.mask(&mut document);
                text.push_str(&document.to_string());
            }
            text.push('\n');
        }
        CarriedFile { text, ..file }
    }

    /// None for an event that cannot be kept.
    pub fn event(&mut self, mut event: StoreEvent, sieve: &Sieve) -> Option<Masked> {
        match &mut event {
            StoreEvent::Page { objects, .. } => {
                *objects = objects.iter().filter_map(|object| self.object(object, sieve)).collect();
            }
            StoreEvent::Changed { object, .. }
            | StoreEvent::Deleted { object, .. }
            | StoreEvent::Added { object, .. } => {
                *object = self.object(object, sieve)?;
            }
            StoreEvent::Failed { failure, .. } | StoreEvent::LogFailed { failure, .. } => self.failure(failure),
            StoreEvent::Answered { id, answer } => {
                let question = sieve.question(*id)?;
                match answer {
                    Ok(reply) if matches!(question, Question::DryRun(_)) => *reply = self.reply(reply).into(),
                    Ok(_) => {}
                    Err(failure) => self.failure(failure),
                }
                let recorded = self.recorded_id(question.clone());
                self.answered.insert(recorded, std::mem::replace(id, recorded));
            }
            StoreEvent::Forgotten { id } => *id = *self.answered.iter().find(|(_, asked)| *asked == id)?.0,
            StoreEvent::LogText { text, .. } => *text = self.log(text).into(),
            StoreEvent::Catalog(_)
            | StoreEvent::Listed { .. }
            | StoreEvent::Sifted { .. }
            | StoreEvent::Vouched { .. }
            | StoreEvent::Resumed { .. }
            | StoreEvent::Dropped { .. }
            | StoreEvent::LogDropped { .. } => {}
        }
        Some(Masked(event))
    }

    /// A replay asks about masked objects, and knows none of the names and credentials that are known here.
    fn recorded_id(&mut self, mut question: Question) -> QuestionId {
        if let Question::DryRun(run) = &mut question {
            let body = Arc::make_mut(&mut run.body);
            self.credentials.mask(body);
            // A number under `stringData` has become a string.
            if let Some(secret) = body.as_object_mut().filter(|it| it.get("kind").is_some_and(|kind| kind == "Secret"))
            {
                desired::encode_string_data(secret);
            }
        }
        question.recorded_id(&mut Credentials::default())
    }

    fn object(&mut self, object: &Arc<Object>, sieve: &Sieve) -> Option<Arc<Object>> {
        let record = desired::redacted_record(object, &mut self.credentials, |key| sieve.has(key));
        let masked = record.or_else(|| {
            let mut value = object.value();
            self.credentials.mask(&mut value).then_some(value)
        });
        let json = match masked {
            Some(value) => value.to_string().into_bytes(),
            // A record is written with what decoding has masked, so it must not have that beside its masks.
            None if secret::is_helm_record(object) => object.json(),
            None => return Some(object.clone()),
        };
        let listed_as = Some((&*object.api_version, &*object.kind().kind));
        Object::decode(&json, listed_as, object.detail).ok().map(Arc::new)
    }

    fn reply(&mut self, reply: &Reply) -> Reply {
        let mut body = reply.body.clone();
        self.credentials.mask(&mut body);
        Reply { body, warnings: reply.warnings.iter().map(|text| self.message(text)).collect() }
    }

    fn failure(&mut self, failure: &mut Failure) {
        failure.message = self.message(&failure.message);
        for cause in &mut failure.causes {
            // The field tells what the message quotes.
            let lead = format!("{}: ", cause.field);
            let masked = self.message(&format!("{lead}{}", cause.message));
            cause.message = masked.strip_prefix(&lead).unwrap_or(&masked).to_owned();
        }
    }

    fn message(&mut self, text: &str) -> String {
        self.credentials.masked(&crate::model::refusal::masked(text)).into_owned()
    }

    fn log(&mut self, text: &str) -> String {
        let mut masked = String::with_capacity(text.len());
        let read = logs::records(text.as_bytes(), |record| masked.push_str(&record.line(&self.message(record.text))));
        read.map(|()| masked).unwrap_or_default()
    }
}

fn objects(event: &StoreEvent) -> &[Arc<Object>] {
    match event {
        StoreEvent::Page { objects, .. } => objects,
        StoreEvent::Changed { object, .. } | StoreEvent::Deleted { object, .. } | StoreEvent::Added { object, .. } => {
            std::slice::from_ref(object)
        }
        _ => &[],
    }
}
