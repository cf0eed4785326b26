//! The API server's refusals, recognised in any text, however often it was wrapped or escaped.
//!
//! Nothing here knows the cluster: a [`Refusal`] holds only what its text says.

mod field_errors;
mod messages;
mod plain;
mod secrets;
mod spec_diff;
#[cfg(test)]
mod tests;
mod wrappers;

pub use field_errors::{FieldError, FieldProblem};
pub(crate) use plain::Unescaped;
pub use secrets::masked;
pub use spec_diff::{RefusedChange, SpecDiff};

use crate::model::fields::FieldPath;
use crate::model::text::{Pattern, shortened};

/// The most refusals taken from one text.
const MAX_REFUSALS: usize = 32;
/// The most bytes of a message that are kept as evidence.
const MAX_TEXT: usize = 1500;

/// Failures of the server itself, which the next attempt does not meet.
static PASSING: Pattern = Pattern::new(r"(?i)etcdserver|timed? ?out|context (?:canceled|deadline)|rpc error");
static PATCHED: Pattern = Pattern::new(r#"(?s)patch: Invalid value: "(?:\{.*\}|map\[.*\])": "#);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Refusal {
    pub object: Named,
    pub cause: RefusalKind,
    /// The field manager of the refused request, where its URL was quoted.
    pub manager: Option<String>,
    /// The server's words, unescaped and shortened, without the values of a Secret.
    pub text: String,
}

/// An object, as far as a text names it. Some messages give its kind, others its resource.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Named {
    pub kind: Option<String>,
    /// The plural, such as `deployments`.
    pub resource: Option<String>,
    /// Empty for the core group.
    pub group: Option<String>,
    pub version: Option<String>,
    pub namespace: Option<String>,
    pub name: Option<String>,
}

impl Named {
    /// Whether nothing that both name differs.
    pub fn agrees_with(&self, other: &Self) -> bool {
        let same = |a: &Option<String>, b: &Option<String>| {
            a.as_ref().zip(b.as_ref()).is_none_or(|(a, b)| a.eq_ignore_ascii_case(b))
        };
        let plural_of = |resource: &Option<String>, kind: &Option<String>| {
            resource.as_ref().zip(kind.as_ref()).is_none_or(|(resource, kind)| is_plural_of(resource, kind))
        };
        same(&self.kind, &other.kind)
            && same(&self.resource, &other.resource)
            && same(&self.group, &other.group)
            && same(&self.namespace, &other.namespace)
            && same(&self.name, &other.name)
            && plural_of(&self.resource, &other.kind)
            && plural_of(&other.resource, &self.kind)
    }

    /// Takes what is missing here from another naming of the same object.
    pub fn complete(&mut self, other: Self) {
        if self.agrees_with(&other) {
            self.kind = self.kind.take().or(other.kind);
            self.resource = self.resource.take().or(other.resource);
            self.group = self.group.take().or(other.group);
            self.version = self.version.take().or(other.version);
            self.namespace = self.namespace.take().or(other.namespace);
            self.name = self.name.take().or(other.name);
        }
    }

    pub fn is_secret(&self) -> bool {
        self.kind.as_deref() == Some("Secret") || self.resource.as_deref() == Some("secrets")
    }
}

fn is_plural_of(resource: &str, kind: &str) -> bool {
    let kind = kind.to_ascii_lowercase();
    resource
        .strip_prefix(kind.trim_end_matches('y'))
        .is_some_and(|ending| matches!(ending, "" | "s" | "es" | "ies" | "ys"))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum RefusalKind {
    /// The object does not pass validation, or cannot be decoded.
    Invalid(Vec<FieldError>),
    /// Only a warning: the write went through without this field, which the schema lacks.
    Pruned(FieldPath),
    /// The request carried a resourceVersion that is no longer the object's.
    Modified,
    /// The request carried the uid of an object that was deleted.
    Gone,
    AlreadyExists,
    /// A server-side apply would change fields that others manage.
    ApplyConflict(Vec<FieldConflict>),
    /// Helm will not adopt an object that lacks the marks of its release.
    ForeignToRelease,
    /// controller-runtime will not give an object a second controller.
    AlreadyOwned,
    /// controller-runtime will not give an object an owner of a namespace that it is not in.
    OwnerElsewhere,
    Forbidden {
        user: String,
        access: Access,
    },
    /// A role or binding would grant what its writer does not hold.
    Escalation {
        user: String,
        missing: Vec<Access>,
    },
    /// Setting `blockOwnerDeletion` needs `update` on the owner's `finalizers`.
    OwnerFinalizers,
    WebhookFailed {
        webhook: String,
        call: FailedCall,
    },
    Denied {
        by: Denier,
        reason: String,
    },
    /// What the request asked for, by resource name, as quantities.
    QuotaExceeded {
        quota: String,
        requested: Vec<(String, String)>,
    },
    /// A quota covers resources for which a container states no request or limit.
    QuotaUnspecified {
        quota: String,
        resources: Vec<String>,
    },
    /// A quota's use has not been counted yet, and until then it admits nothing.
    QuotaUncounted {
        quota: String,
    },
    /// The cluster admits this, such as a critical priority class, only in a namespace that has a quota for it.
    QuotaMissing {
        needed: String,
    },
    NamespaceTerminating,
    ConversionFailed(FailedCall),
    /// Stored objects, or else their managedFields, are in a version that the CRD no longer has.
    RemovedVersion {
        stored: bool,
    },
    /// The server has no such kind, or not in that version.
    NotServed,
    TooLarge,
    /// A strategic merge patch was sent to a custom resource.
    UnsupportedPatch,
    /// The server gave no reason, as for a JSON patch that does not apply.
    Rejected,
    /// A write was refused in words that are not known here. Only the text tells why.
    Other,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FieldConflict {
    pub manager: String,
    pub path: FieldPath,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Access {
    pub verb: String,
    pub group: String,
    /// With its subresource, as RBAC rules spell it: `deployments/status`.
    pub resource: String,
    /// `None` for the whole cluster.
    pub namespace: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Denier {
    Webhook(String),
    Policy {
        name: String,
        binding: Option<String>,
    },
    MutatingPolicy(String),
    /// The Pod Security level, such as `restricted:latest`.
    PodSecurity(String),
    LimitRange,
    SecurityContextConstraints,
}

/// A call from the API server to a webhook.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct FailedCall {
    /// Namespace and name, unless the webhook is called by URL.
    pub service: Option<(String, String)>,
    pub failure: CallFailure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CallFailure {
    NoService,
    NoEndpoints,
    Certificate,
    Refused,
    Timeout,
    Other,
}

impl CallFailure {
    /// What is wrong with the webhook's server, as a clause.
    pub fn fault(self) -> &'static str {
        match self {
            Self::NoService => "does not exist",
            Self::NoEndpoints => "has no ready endpoints",
            Self::Certificate => "has a certificate that the API server does not trust",
            Self::Refused => "refuses connections",
            Self::Timeout => "does not answer",
            Self::Other => "fails",
        }
    }
}

impl Refusal {
    /// The first refusal in a text, such as the message of a Status.
    pub fn parse(text: &str) -> Option<Self> {
        Self::find_all(text).into_iter().next()
    }

    /// Every distinct refusal in a text, in order.
    pub fn find_all(text: &str) -> Vec<Self> {
        if !messages::may_hold_one(text.as_bytes()) {
            return Vec::new();
        }
        let plain = Unescaped::new(text);
        let (mut refusals, mut read_to) = (Vec::<Self>::new(), 0);
        for message in messages::find(&plain) {
            if message.span.start < read_to {
                continue;
            }
            let mut object = message.object;
            let manager = wrappers::complete(&mut object, plain.slice(read_to..message.span.start));
            read_to = message.span.end;
            // Status dumps say everything two or three times, some of them without the object.
            let repeats = |known: &Self| known.object.agrees_with(&object) && known.cause.covers(&message.cause);
            if !refusals.iter().any(repeats) && refusals.len() < MAX_REFUSALS {
                let text = spec_diff::without_context(
                    secrets::without_values(plain.slice(message.span), &object),
                    &message.cause,
                );
                let cause = if object.is_secret() { message.cause.without_values() } else { message.cause };
                refusals.push(Self { object, cause, manager, text: shortened(text.trim(), MAX_TEXT) });
            }
        }
        refusals
    }

    /// The server's answer to a write of this object, which is known to have failed, whatever its words.
    pub fn of_answer(message: &str, object: &Named) -> Self {
        // A quoted struct can look like the end of a message that is wrapped, and so cut off the reason.
        let is_cut = |error: &FieldError| {
            let is_struct = error.value.as_ref().is_some_and(|value| value.contains('{'));
            is_struct && error.problem == FieldProblem::Other && error.detail.is_empty()
        };
        let is_whole = |known: &Self| !matches!(&known.cause, RefusalKind::Invalid(errors) if errors.iter().any(is_cut) && !known.text.ends_with('}'));
        Self::parse(message).filter(is_whole).unwrap_or_else(|| Self::unknown(message, object.clone()))
    }

    /// As [`Self::of_answer`] for a write in an audit log. None for a failure that says nothing of what was sent,
    /// such as a timeout, or the `not found` that a controller expects.
    pub fn of_audited_write(code: u16, message: &str, object: &Named) -> Option<Self> {
        let is_verdict = matches!(code, 400 | 403 | 413 | 415 | 422) || code == 500 && !PASSING.is_in(message);
        (is_verdict && !message.is_empty()).then(|| Self::of_answer(message, object))
    }

    /// Every refused write in the description of a failed Helm revision, whatever its words.
    pub fn of_release(description: &str) -> Vec<Self> {
        let errors = description.split(" && ").flat_map(str::lines).filter(|error| Self::parse(error).is_none());
        let unknown = errors.filter_map(wrappers::helm_write).map(|(object, answer)| Self::unknown(answer, object));
        Self::find_all(description).into_iter().chain(unknown).take(MAX_REFUSALS).collect()
    }

    fn unknown(message: &str, object: Named) -> Self {
        let plain = Unescaped::new(message);
        // The error of a patch quotes the whole object, and gives its reason after it.
        let reason = PATCHED.first(plain.as_str()).map_or(plain.as_str(), |quoted| quoted.after());
        let text = shortened(secrets::without_values(reason, &object).trim(), MAX_TEXT);
        Self { object, cause: RefusalKind::Other, manager: None, text }
    }

    /// A quick test on raw bytes: false means that [`Refusal::find_all`] finds nothing.
    pub fn may_be_in(bytes: &[u8]) -> bool {
        messages::may_hold_one(bytes)
    }

    /// The fields that the message names.
    pub fn fields(&self) -> Vec<FieldPath> {
        match &self.cause {
            RefusalKind::Invalid(errors) => errors.iter().flat_map(FieldError::paths).collect(),
            RefusalKind::ApplyConflict(conflicts) => conflicts.iter().map(|conflict| conflict.path.clone()).collect(),
            _ => Vec::new(),
        }
    }

    /// Whether the server says that a field cannot change. A CEL rule may say so in any words.
    pub fn is_immutable(&self) -> bool {
        matches!(&self.cause, RefusalKind::Invalid(errors) if errors.iter().any(|error| error.problem == FieldProblem::Immutable))
    }
}

impl RefusalKind {
    fn covers(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Invalid(known), Self::Invalid(errors)) => {
                errors.iter().all(|error| error.path.is_root() || known.iter().any(|known| known.path == error.path))
            }
            (Self::Denied { by: known, .. }, Self::Denied { by, .. }) => known == by,
            _ => self == other,
        }
    }

    fn without_values(self) -> Self {
        match self {
            Self::Invalid(errors) => Self::Invalid(errors.into_iter().map(FieldError::without_values).collect()),
            other => other,
        }
    }
}
