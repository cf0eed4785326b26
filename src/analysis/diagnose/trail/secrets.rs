//! Any program may print the password that it was given, in its log or to a probe.

use crate::analysis::desired::spec;
use crate::analysis::diagnose::{Context, words};
use crate::model::object::{Credentials, GroupKind, Object, ObjectKey, secret};
use crate::model::text::Pattern;

static WORD: Pattern = Pattern::new(r"[A-Za-z0-9]{12,}");

/// What a Pod's container said, without the values of its Secrets. It is masked before it is cut.
pub fn quoted(context: &Context, pod: &Object, said: &str) -> String {
    let (mut credentials, mut has_secrets) = (Credentials::default(), false);
    credentials.learn_object(pod);
    spec::walk(&context.value(pod)["spec"], &mut |path, value| {
        let name = match spec::name_of(path) {
            "secretKeyRef" | "secretRef" | "secret" => value["name"].as_str().or(value["secretName"].as_str()),
            _ => None,
        };
        has_secrets |= name.is_some();
        let key = name.map(|name| ObjectKey::new(GroupKind::core("Secret"), pod.namespace(), name));
        if let Some(secret) = key.and_then(|key| context.view.get(&key).found()) {
            credentials.learn_object(&secret);
        }
    });
    let mut masked = credentials.masked(said).into_owned();
    // A Secret may not be readable, and a program may print only a part of a value.
    if has_secrets && !secret::is_shown() {
        let spans: Vec<_> =
            WORD.all(&masked).filter(|word| !word.before().ends_with("<masked ")).map(|word| word.span()).collect();
        for span in spans.into_iter().rev() {
            if let Some(mask) = masked
                .get(span.clone())
                .filter(|word| is_random(word) && !pod.uid.contains(word))
                .map(|word| secret::mask_for(word.as_bytes()))
            {
                masked.replace_range(span, &mask);
            }
        }
    }
    words::quoted(&masked)
}

/// A word that was generated changes between digits, capitals and small letters far more often than a name does.
fn is_random(word: &str) -> bool {
    let class = |byte: &u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let bytes = word.as_bytes();
    // A capital before a small letter only begins a part of a name.
    let is_change = |(one, next): &(&u8, &u8)| {
        class(one) != class(next) && !(one.is_ascii_uppercase() && next.is_ascii_lowercase())
    };
    bytes.iter().zip(bytes.iter().skip(1)).filter(is_change).count() * 10 >= bytes.len() * 3
}

#[cfg(test)]
mod tests {
    use super::is_random;

    #[test]
    fn a_generated_word_is_told_from_a_name() {
        assert!(["Zq8vTk29LmXw", "9f86d081884c7d659a2feaa0c55ad015"].into_iter().all(is_random));
        let names = ["X509CertificateException", "featureCompatibilityVersion", "CrashLoopBackOff", "Location4926900"];
        assert!(!names.into_iter().any(is_random));
    }
}
