//! Any program may print the password that it was given, in its log or to a probe.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::analysis::store::View;
use crate::model::object::{Credentials, GroupKind, Name, Object, ObjectKey, items, secret};
use crate::model::text::{Match, Pattern};

static WORD: Pattern = Pattern::new(r"[A-Za-z0-9]{12,}");

/// What a Pod was given.
pub struct PodSecrets {
    credentials: Credentials,
    uid: Name,
    /// For each of its Secrets, None if it cannot be read.
    pub stamps: Vec<Option<u64>>,
}

impl PodSecrets {
    pub fn of(view: &View, pod: &Object) -> Self {
        let mut credentials = Credentials::default();
        credentials.learn_object(pod);
        let learn = |name| {
            let secret = view.get(&ObjectKey::new(GroupKind::core("Secret"), pod.namespace(), name)).found()?;
            credentials.learn_object(&secret);
            Some(secret.content_stamp())
        };
        let stamps = secret_names(&pod.value()["spec"]).into_iter().map(learn).collect();
        Self { credentials, uid: pod.uid.clone(), stamps }
    }

    /// For a whole log, whose ids should stay readable. Only an unread Secret makes every generated word suspect.
    pub fn masked(&mut self, said: &str) -> String {
        self.masking(said, self.stamps.contains(&None))
    }

    /// For a line that is passed on. A program may print only a part of a value.
    pub fn masked_for_quoting(&mut self, said: &str) -> String {
        self.masking(said, !self.stamps.is_empty())
    }

    fn masking(&mut self, said: &str, generated_too: bool) -> String {
        let mut masked = self.credentials.masked(said).into_owned();
        if !generated_too || secret::is_shown() {
            return masked;
        }
        let is_generated = |word: &Match| {
            is_random(word.whole()) && !word.before().ends_with("<masked ") && !self.uid.contains(word.whole())
        };
        let masks: Vec<_> = WORD
            .all(&masked)
            .filter(is_generated)
            .map(|word| (word.span(), secret::mask_for(word.whole().as_bytes())))
            .collect();
        masks.into_iter().rev().for_each(|(span, mask)| masked.replace_range(span, &mask));
        masked
    }
}

/// The Secrets whose values a Pod's containers get.
fn secret_names(spec: &Value) -> BTreeSet<&str> {
    let (mut names, mut stack) = (BTreeSet::new(), vec![spec]);
    while let Some(value) = stack.pop() {
        let references = ["secretKeyRef", "secretRef", "secret"].map(|field| &value[field]);
        names.extend(references.iter().filter_map(|found| found["name"].as_str().or(found["secretName"].as_str())));
        stack.extend(value.as_object().into_iter().flat_map(|fields| fields.values()).chain(items(value)));
    }
    names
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
