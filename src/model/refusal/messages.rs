//! The wording of each refusal. Versions reword the ends of messages, so patterns are short.

use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::field_errors;
use super::wrappers::named;
use super::{
    Access, CallFailure, Denier, FailedCall, FieldConflict, FieldError, FieldProblem, Named, RefusalKind, Unescaped,
};
use crate::model::text::{Match, Pattern, shortened};

/// The most matches of one wording in one text, and the most items in one message.
const MAX_ITEMS: usize = 64;
const MAX_REASON: usize = 600;

pub(super) struct Message {
    pub span: Range<usize>,
    pub object: Named,
    pub cause: RefusalKind,
}

/// Makes the cause from the match and the rest of the message, and says how much of the rest it used.
type MessageParser = fn(&Match<'_>, &str) -> Option<(RefusalKind, usize)>;

struct Wording {
    /// A part of the message that no escaping changes.
    literal: &'static str,
    pattern: Pattern,
    read: MessageParser,
}

const fn wording(literal: &'static str, pattern: &'static str, read: MessageParser) -> Wording {
    Wording { literal, pattern: Pattern::new(pattern), read }
}

static WORDINGS: [Wording; 43] = [
    wording(
        "strict decoding error",
        r"(?:(?<kind>\w+) in version \S+ cannot be handled as a \w+: )?strict decoding error: ",
        unknown_fields,
    ),
    wording(
        "unknown field",
        r#"ValidationError\((?<kind>\w+)(?<parent>[^)\s]*)\): unknown field "(?<field>[^"\s]+)""#,
        |found, _| {
            Some((
                one_error(
                    &format!("{}.{}", found.get("parent")?, found.get("field")?),
                    FieldProblem::Unknown,
                    "unknown field",
                ),
                0,
            ))
        },
    ),
    // The warning that goes with a pruned field, which client-go logs.
    wording("unknown field", r#"unknown field "(?<field>(?:spec|status)\.[^"\s]+)""#, |found, _| {
        Some((RefusalKind::Pruned(found.get("field")?.parse().ok()?), 0))
    }),
    wording(" is invalid:", r#"(?<type>[A-Za-z][\w.-]*) "(?<name>[^"\s]*)" is invalid: ?"#, invalid),
    wording(
        "failed to create typed",
        r"failed to create typed (?:patch|live) object(?: \((?<namespace>[^/\s]*)/(?<name>[^;\s]*); (?<group>[^/\s]*)/(?<version>\w+), Kind=(?<kind>\w+)\))?: ",
        typed_errors,
    ),
    wording("field not declared in schema", r"(?<field>\.\S+): field not declared in schema", |found, _| {
        Some((one_error(found.get("field")?, FieldProblem::Unknown, "field not declared in schema"), 0))
    }),
    wording(
        "into Go struct field",
        r"(?:(?<kind>\w+) in version \S+ cannot be handled as a \w+: )?json: (?<detail>cannot unmarshal \w+(?: \S+)? into Go struct field \w*(?:\.items)?(?<field>\.(?:spec|status|metadata|data|stringData)\S*) of type (?<expected>[\w.\[\]*]*\w))",
        |found, _| {
            let problem = FieldProblem::WrongType { expected: found.owned("expected")? };
            Some((one_error(found.get("field")?, problem, found.get("detail")?), 0))
        },
    ),
    wording(
        "the object has been modified",
        r#"(?:Operation cannot be fulfilled on (?<type>[\w.-]+) "(?<name>[^"\s]+)": )?the object has been modified(?:; please apply your changes to the latest version and try again)?"#,
        |_, _| Some((RefusalKind::Modified, 0)),
    ),
    wording(
        "Operation cannot be fulfilled",
        r#"Operation cannot be fulfilled on (?<type>[\w.-]+) "(?<name>[^"\s]+)": (?:uid mismatch|StorageError: invalid object|Precondition failed: UID)"#,
        |_, rest| Some((RefusalKind::Gone, line(rest).len())),
    ),
    wording(" already exists", r#"(?<type>[a-z][a-z0-9.-]*) "(?<name>[^"\s]+)" already exists"#, |_, _| {
        Some((RefusalKind::AlreadyExists, 0))
    }),
    wording("Apply failed with", r#"Apply failed with \d+ conflicts?: conflicts? with "(?<manager>[^"]*)""#, conflicts),
    wording(
        "cannot be imported into",
        r#"(?<kind>\w+) "(?<name>[^"\s]+)" in namespace "(?<namespace>[^"\s]*)" exists and cannot be imported into the current release"#,
        |_, rest| Some((RefusalKind::ForeignToRelease, line(rest).len())),
    ),
    wording(
        "is already owned by",
        r"Object (?<namespace>[^/\s]*)/(?<name>\S+) is already owned by another \w+ controller [\w.-]*\w",
        |_, _| Some((RefusalKind::AlreadyOwned, 0)),
    ),
    wording(
        "references are disallowed",
        r"cross-namespace owner references are disallowed(?:, \S+ namespace [\w-]*)*",
        |_, _| Some((RefusalKind::OwnerElsewhere, 0)),
    ),
    wording("namespace-scoped owner", r"cluster-scoped resource must not have a namespace-scoped owner", |_, _| {
        Some((RefusalKind::OwnerElsewhere, 0))
    }),
    wording(
        " in API group ",
        r#"User "(?<user>[^"]+)" cannot (?<verb>\w+) resource "(?<what>[^"\s]+)" in API group "(?<in>[^"\s]*)"(?: in the namespace "(?<namespace>[^"\s]+)"| at the cluster scope)"#,
        |found, _| {
            let (verb, resource, group) = (found.owned("verb")?, found.owned("what")?, found.get("in")?.to_owned());
            let access = Access { verb, group, resource, namespace: found.owned("namespace") };
            Some((RefusalKind::Forbidden { user: found.owned("user")?, access }, 0))
        },
    ),
    wording(
        "attempting to grant",
        r#"user "(?<user>[^"]+)" \(groups=[^)]*\) is attempting to grant RBAC permissions not currently held:"#,
        escalation,
    ),
    wording(
        "cannot set blockOwnerDeletion",
        r"cannot set blockOwnerDeletion if an ownerReference refers to a resource you can.{1,2}t set finalizers on",
        |_, _| Some((RefusalKind::OwnerFinalizers, 0)),
    ),
    wording(
        "failed calling ",
        r#"(?:Internal error occurred: )?failed calling (?:admission )?webhook "(?<webhook>[^"\s]+)""#,
        |found, rest| {
            Some((
                RefusalKind::WebhookFailed { webhook: found.owned("webhook")?, call: failed_call(line(rest)) },
                line(rest).len(),
            ))
        },
    ),
    wording(" denied the request", r#"admission webhook "(?<webhook>[^"\s]+)" denied the request:?"#, |found, rest| {
        // Kyverno gives its policies on the lines after an empty one.
        let reason = if line(rest).trim().is_empty() { rest } else { line(rest) };
        denied(Denier::Webhook(found.owned("webhook")?), reason)
    }),
    wording(
        "ValidatingAdmissionPolicy ",
        r"ValidatingAdmissionPolicy '+(?<policy>[^'\s]+)'+(?: with binding '+(?<binding>[^'\s]+)'+)? denied request:",
        |found, rest| {
            denied(Denier::Policy { name: found.owned("policy")?, binding: found.owned("binding") }, line(rest))
        },
    ),
    // A MutatingAdmissionPolicy's message does not name its kind.
    wording(
        " denied request",
        r"\bpolicy '+(?<policy>[^'\s]+)'+(?: with binding '+[^'\s]+'+)? denied request:",
        |found, rest| denied(Denier::MutatingPolicy(found.owned("policy")?), line(rest)),
    ),
    // Only after "is forbidden": a warning, which refuses nothing, says "would violate".
    wording("violates PodSecurity", r#"violates PodSecurity "(?<level>[^"\s]+)":"#, |found, rest| {
        denied(Denier::PodSecurity(found.owned("level")?), line(rest))
    }),
    wording(" usage per ", r"\[?(?<reason>(?:maximum|minimum) \S+ usage per \w+ is [^\n\]\x22]*)", limit_range),
    wording(
        "limit to request ratio",
        r"\[?(?<reason>\S+ max limit to request ratio per \w+ is [^\n\]\x22]*)",
        limit_range,
    ),
    wording(
        "security context constraint",
        r"unable to validate against any security context constraint:",
        |_, rest| denied(Denier::SecurityContextConstraints, line(rest)),
    ),
    wording(
        "exceeded quota: ",
        r"exceeded quota: (?<quota>[\w.-]+)(?:, requested: (?<requested>\S+), used: \S+, limited: [\w./=,-]*\w)?",
        |found, _| {
            let amounts = found.get("requested").unwrap_or_default().split(',').filter_map(|pair| pair.split_once('='));
            let requested = amounts.map(|(resource, amount)| (resource.to_owned(), amount.to_owned())).collect();
            Some((RefusalKind::QuotaExceeded { quota: found.owned("quota")?, requested }, 0))
        },
    ),
    wording(
        "failed quota: ",
        r"failed quota: (?<quota>[\w.-]+): must specify (?<missing>[\w./, :;-]*\w)",
        |found, _| {
            let lists = found.get("missing")?.split("; ").filter_map(|item| item.split(' ').next());
            let resources = lists.flat_map(|list| list.split(',')).map(str::to_owned).collect();
            Some((RefusalKind::QuotaUnspecified { quota: found.owned("quota")?, resources }, 0))
        },
    ),
    wording(
        "status unknown for quota: ",
        r"status unknown for quota: (?<quota>[\w.-]*\w)(?:, resources: [\w./,-]*\w)?",
        |found, _| Some((RefusalKind::QuotaUncounted { quota: found.owned("quota")? }, 0)),
    ),
    wording(
        "insufficient quota to ",
        r"insufficient quota to (?:match these scopes: \[(?<scopes>\{[\w .\[\]{}-]*\})\]|consume: (?<resources>[\w./,-]*\w))",
        |found, _| {
            let needed = found.get("scopes").or(found.get("resources"))?.replace(['{', '}'], "");
            Some((RefusalKind::QuotaMissing { needed: shortened(&needed, MAX_REASON) }, 0))
        },
    ),
    wording(
        "dynamically provisioned pvc",
        r"(?<detail>only dynamically provisioned pvc can be resized[\w ]*)",
        |found, _| {
            Some((one_error("spec.resources.requests.storage", FieldProblem::Immutable, found.get("detail")?), 0))
        },
    ),
    wording(
        "is being terminated",
        r"unable to create new content in namespace (?<namespace>\S+) because it is being terminated",
        |_, _| Some((RefusalKind::NamespaceTerminating, 0)),
    ),
    wording(
        "conversion webhook for",
        r"conversion webhook for (?<group>[^/\s]+)/(?<version>\w+), Kind=(?<kind>\w+?)(?:List)? (?:failed|returned)",
        |_, rest| Some((RefusalKind::ConversionFailed(failed_call(line(rest))), line(rest).len())),
    ),
    wording(
        "request to convert CR",
        r"request to convert CR (?:(?<stored>from)|to) an invalid group/version: (?<group>[^/\s]+)/(?<version>\w+)",
        |found, _| Some((RefusalKind::RemovedVersion { stored: found.get("stored").is_some() }, 0)),
    ),
    wording(
        "no matches for ",
        r#"no matches for (?:kind "(?<kind>\w+)" in (?:versions? \[?"(?:(?<group>[^/"\s]*)/)?(?<version>v\w+)"|group "[^"\s]*"))"#,
        |_, _| Some((RefusalKind::NotServed, 0)),
    ),
    wording(
        "no matches for ",
        r"no matches for (?<group>[a-z0-9.-]*)/(?<version>v\w+), Resource=(?<resource>\w*)",
        |_, _| Some((RefusalKind::NotServed, 0)),
    ),
    wording(
        "could not find the requested resource",
        r"(?:\b(?<group>[a-z0-9.-]+)/(?<version>v\d\w*): )?the server could not find the requested resource(?: \(\w+ (?<type>[\w.-]+)(?: (?<name>[^\s)]+))?\))?",
        |_, _| Some((RefusalKind::NotServed, 0)),
    ),
    wording(" too large", r"(?:etcdserver: request is|Request entity) too large(?:: limit is \d+)?", |_, _| {
        Some((RefusalKind::TooLarge, 0))
    }),
    wording(
        "in an unknown format",
        r"the body of the request was in an unknown format(?: - accepted media types include: [\w/+, -]*\w)?",
        |_, _| Some((RefusalKind::UnsupportedPatch, 0)),
    ),
    wording("rejected our request due", r"the server rejected our request due to an error in our request", |_, _| {
        Some((RefusalKind::Rejected, 0))
    }),
    // The server does not say which field it is.
    wording(
        "quantities must match",
        r"(?:(?<kind>\w+) in version \S+ cannot be handled as a \w+: )?quantities must match the regular expression(?: '[^'\s]*')?",
        |_, _| Some((RefusalKind::Other, 0)),
    ),
    // An error whose start was cut off, or of which an operator prints only the causes.
    wording(": Forbidden: ", r"\b(?<field>(?:spec|data)[\w.\[\]]*): Forbidden: ", headless),
    wording(": Invalid value: ", r"\b(?<field>(?:spec|roleRef)[\w.\[\]]*): Invalid value: ", headless),
];

static ANY_LITERAL: LazyLock<Option<Regex>> = LazyLock::new(|| {
    let literals: Vec<_> = WORDINGS.iter().map(|wording| regex::escape(wording.literal)).collect();
    Regex::new(&literals.join("|")).ok()
});

/// The start of the messages that put the object before the reason.
static SUBJECT: Pattern =
    Pattern::new(r#"(?<type>[A-Za-z][\w.-]*)(?: "(?<name>[^"\s]*)")? is (?:forbidden|invalid: ): $"#);
/// An object that a webhook names in its own reason.
static DENIED_OBJECT: [Pattern; 2] = [
    Pattern::new(r#"(?<type>[A-Z][\w.-]*) "(?<name>[^"\s]+)" is invalid"#),
    Pattern::new(r"(?:resource|policy) (?<kind>[A-Z]\w+)/(?<namespace>[a-z0-9-]*)/(?<name>\S+) "),
];
static NEXT_INVALID: Pattern = Pattern::new(r#"[A-Za-z][\w.-]* "[^"\s]*" is invalid:"#);
static UNKNOWN_FIELD: Pattern = Pattern::new(r#"^(?:, )?(?:unknown field "(?<field>[^"]+)"|duplicate field "[^"]+")"#);
static TYPED_ERROR: Pattern = Pattern::new(
    r"^(?:errors:)?\s*(?<field>\.[^\n]*?): (?<detail>field not declared in schema|expected (?<expected>\w+)[^\n]*|duplicate entries for key \[[^\n]*\]|element \d+: [^\n]*)",
);
static CONFLICT_PART: Pattern = Pattern::new(
    r#"^(?:\s+conflicts? with "(?<manager>[^"]*)"|(?: with subresource "\w+")?(?: using [\w./-]+)?(?: at [\dTZ:-]+Z)?:?\s+(?:- )?(?<path>(?:\.[\w/-]+|\[(?:[^\]"]|"[^"]*")*\])+))"#,
);
static RULE: Pattern = Pattern::new(
    r"^\s*\{(?:APIGroups:\[(?<groups>[^\]]*)\], Resources:\[(?<resources>[^\]]*)\], )?(?:\w+:\[[^\]]*\], )*Verbs:\[(?<verbs>[^\]]*)\]\}",
);
static SERVICE_URL: Pattern = Pattern::new(r"https://(?<service>[a-z0-9-]+)\.(?<in>[a-z0-9-]+)\.svc\b");

pub(super) fn may_hold_one(bytes: &[u8]) -> bool {
    ANY_LITERAL.as_ref().is_some_and(|literals| literals.is_match(bytes))
}

/// Every message in the text, by where it starts. One may lie inside another.
pub(super) fn find(plain: &Unescaped) -> Vec<Message> {
    let text = plain.as_str();
    let mut messages: Vec<_> = WORDINGS
        .iter()
        .filter(|wording| text.contains(wording.literal))
        .flat_map(|wording| wording.pattern.all(text).take(MAX_ITEMS).filter_map(|found| read(wording, &found, plain)))
        .collect();
    messages.sort_by_key(|message| message.span.start);
    messages
}

fn read(wording: &Wording, found: &Match<'_>, plain: &Unescaped) -> Option<Message> {
    let Range { mut start, end } = found.span();
    let mut object = named(found);
    let near = plain.as_str().ceil_char_boundary(start.saturating_sub(512));
    let before = plain.slice(near..start);
    if let Some(subject) = before.ends_with(": ").then(|| SUBJECT.first(before)).flatten() {
        object.complete(named(&subject));
        start = near + subject.span().start;
    }
    let rest = plain.slice(end..plain.message_end(start..end));
    let (cause, length) = (wording.read)(found, rest)?;
    if let RefusalKind::Denied { by: Denier::Webhook(_), reason } = &cause {
        DENIED_OBJECT
            .iter()
            .filter_map(|pattern| pattern.first(reason))
            .for_each(|found| object.complete(named(&found)));
    }
    if let RefusalKind::Invalid(errors) = &cause {
        let says = |words| errors.iter().any(|error| error.detail.starts_with(words));
        let implied = [("updates to statefulset", "StatefulSet"), ("pod updates", "Pod")];
        object.complete(Named {
            kind: implied.iter().find(|(words, _)| says(*words)).map(|(_, kind)| (*kind).to_owned()),
            ..Named::default()
        });
    }
    Some(Message { span: start..end + length, object, cause })
}

fn line(text: &str) -> &str {
    text.lines().next().unwrap_or_default()
}

fn one_error(path: &str, problem: FieldProblem, detail: &str) -> RefusalKind {
    RefusalKind::Invalid(vec![FieldError::new(path, problem, detail)])
}

/// The matches that follow each other from the start of `text`, and their length.
fn sequence<'t>(pattern: &Pattern, text: &'t str) -> (Vec<Match<'t>>, usize) {
    let items: Vec<_> =
        std::iter::successors(pattern.first(text), |last| pattern.first(last.after())).take(MAX_ITEMS).collect();
    let length = items.last().map_or(0, |last| text.len() - last.after().len());
    (items, length)
}

fn any_errors(errors: Vec<FieldError>, length: usize) -> Option<(RefusalKind, usize)> {
    (!errors.is_empty()).then_some((RefusalKind::Invalid(errors), length))
}

fn invalid(_: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    // The value of a `patch` error is the whole object, and its reason is a message of its own.
    if rest.starts_with("patch: ") {
        return None;
    }
    let (errors, length) = field_errors::parse(
        NEXT_INVALID.first(rest).map_or(rest, |next| next.before().trim_end_matches([',', ';', ' '])),
    );
    any_errors(errors, length)
}

fn headless(found: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    let head = found.whole();
    let (mut errors, length) = field_errors::parse(&format!("{head}{rest}"));
    errors.retain(|error| error.problem == FieldProblem::Immutable);
    any_errors(errors, length.saturating_sub(head.len()))
}

fn unknown_fields(_: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    let (items, length) = sequence(&UNKNOWN_FIELD, rest);
    let error = |found: &Match<'_>| Some(FieldError::new(found.get("field")?, FieldProblem::Unknown, "unknown field"));
    any_errors(items.iter().filter_map(error).collect(), length)
}

fn typed_errors(_: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    let (items, length) = sequence(&TYPED_ERROR, rest);
    let error = |found: &Match<'_>| {
        let detail = found.get("detail")?;
        let problem = match found.owned("expected") {
            Some(expected) => FieldProblem::WrongType { expected },
            None if detail.starts_with("field not declared") => FieldProblem::Unknown,
            None => FieldProblem::Other,
        };
        Some(FieldError::new(found.get("field")?, problem, detail))
    };
    any_errors(items.iter().filter_map(error).collect(), length)
}

fn conflicts(found: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    let (parts, length) = sequence(&CONFLICT_PART, rest);
    let (mut manager, mut conflicts) = (found.get("manager")?, Vec::new());
    for part in &parts {
        manager = part.get("manager").unwrap_or(manager);
        let path = part.get("path").and_then(|path| path.parse().ok());
        // 1.25 can name one path twice.
        conflicts.extend(
            path.map(|path| FieldConflict { manager: manager.to_owned(), path }).filter(|new| !conflicts.contains(new)),
        );
    }
    if conflicts.is_empty() {
        conflicts.push(FieldConflict { manager: manager.to_owned(), path: Default::default() });
    }
    Some((RefusalKind::ApplyConflict(conflicts), length))
}

fn escalation(found: &Match<'_>, rest: &str) -> Option<(RefusalKind, usize)> {
    let (rules, length) = sequence(&RULE, rest);
    let mut missing = Vec::new();
    for rule in &rules {
        let words = |group| {
            rule.get(group)
                .unwrap_or_default()
                .split_whitespace()
                .take(MAX_ITEMS)
                .map(|word| word.trim_matches('"').to_owned())
        };
        let targets =
            words("groups").flat_map(|group| words("resources").map(move |resource| (group.clone(), resource)));
        let accesses = targets.flat_map(|(group, resource)| {
            words("verbs").map(move |verb| Access {
                verb,
                group: group.clone(),
                resource: resource.clone(),
                namespace: None,
            })
        });
        missing.extend(accesses.take(MAX_ITEMS));
    }
    Some((RefusalKind::Escalation { user: found.owned("user")?, missing }, length))
}

fn denied(by: Denier, reason: &str) -> Option<(RefusalKind, usize)> {
    let safe = super::secrets::without_values(reason, &Named::default());
    let words: Vec<_> = safe.split_whitespace().collect();
    Some((
        RefusalKind::Denied { by, reason: shortened(words.join(" ").trim_end_matches('.'), MAX_REASON) },
        reason.len(),
    ))
}

fn limit_range(found: &Match<'_>, _: &str) -> Option<(RefusalKind, usize)> {
    denied(Denier::LimitRange, found.get("reason")?).map(|(cause, _)| (cause, 0))
}

fn failed_call(reason: &str) -> FailedCall {
    let says = |words: &[&str]| words.iter().any(|word| reason.contains(word));
    let failure = match () {
        () if says(&["no endpoints available", "endpoints \""]) => CallFailure::NoEndpoints,
        () if says(&["service \""]) && says(&["not found"]) => CallFailure::NoService,
        () if says(&["x509", "tls: "]) => CallFailure::Certificate,
        () if says(&["connection refused"]) => CallFailure::Refused,
        () if says(&["deadline exceeded", "Timeout exceeded", "i/o timeout", "timed out"]) => CallFailure::Timeout,
        () => CallFailure::Other,
    };
    let service = SERVICE_URL.first(reason).and_then(|url| url.owned("in").zip(url.owned("service")));
    FailedCall { service, failure }
}
