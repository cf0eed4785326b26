//! What a resource that gives a reason of its own waits on: only what that reason names.

use std::collections::HashSet;

use crate::analysis::desired::spec;
use crate::analysis::diagnose::trail::references;
use crate::analysis::diagnose::trail::references::Dependency;
use crate::analysis::diagnose::{Context, facts};
use crate::analysis::family::pod_spec_path;
use crate::analysis::finding::Goal;
use crate::model::fields::FieldPath;
use crate::model::object::{Object, ObjectKey, State};
use crate::model::text::{Pattern, names_in};

static PODS: Pattern = Pattern::new(r"(?i)\b(?:pod|replica|container|rollout|workload|member|node|instance)s?\b");
static WAITING: Pattern = Pattern::new(
    r"(?i)\b(?:(?:un|not)?(?:ready|available|healthy)|readiness|running|wait(?:s|ing)?|start(?:ed|ing)?|progress(?:ing)?|tim(?:ed ?|e)out|crash\w*|pending|down)\b",
);
/// A wait that ran out, with no word of what it was for.
static GAVE_UP: Pattern =
    Pattern::new(r"(?i)timed? ?out (?:while )?waiting|(?:context|progress) ?deadline ?exceeded|\bwaiting for \S+ to\b");

/// The most exact naming counts: by name, else by kind or field, else by speaking of Pods, else by only saying that it waits.
pub fn named_in(context: &Context, resource: &Object, said: &str, is_failure: bool) -> Vec<Goal> {
    let lower = said.to_lowercase();
    let words: HashSet<_> = names_in(&lower).collect();
    let has_word = |word: &str| words.contains(word) || words.contains(format!("{word}s").as_str());
    let members = facts::near_below(context, &resource.key)
        .map(|member| Dependency { key: member.key.clone(), field: FieldPath::root() });
    let all: Vec<_> = references::of(context.view, resource).into_iter().chain(members).collect();

    let has_kind = |key: &ObjectKey| key.kind != *resource.kind() && has_word(&key.kind.kind.to_lowercase());
    // Children often share their resource's name.
    let by_name =
        |one: &Dependency| words.contains(&*one.key.name) && (*one.key.name != *resource.name() || has_kind(&one.key));
    // `Source artifact not found` is about the sourceRef, and `Issuing` about the issuerRef.
    let by_kind = |one: &Dependency| {
        let first = spec::first_word_of(&one.field);
        let stem = first.trim_end_matches('s').trim_end_matches("er");
        has_kind(&one.key) || (stem.len() > 3 && words.iter().any(|word| word.starts_with(stem)))
    };
    let tells_of_pods = PODS.is_in(said) && (!is_failure || WAITING.is_in(said));
    let by_pods = |one: &Dependency| tells_of_pods && pod_spec_path(&one.key.kind).is_some();
    let is_waiting = if is_failure {
        GAVE_UP.is_in(said) && !lower.contains("://") && !lower.contains("dial ")
    } else {
        resource.health.state == State::Progressing || WAITING.is_in(said)
    };
    let tests: [&dyn Fn(&Dependency) -> bool; 4] = [&by_name, &by_kind, &by_pods, &|_| is_waiting];
    let fits = tests.into_iter().find(|fits| all.iter().any(fits));
    let named = all.iter().filter(|one| fits.is_some_and(|fits| fits(one)));
    let goals = named.flat_map(|one| [Goal::Ready(one.key.clone()), Goal::Write(one.key.clone())]);
    [Goal::CleanStatus(resource.key.clone())].into_iter().chain(goals).collect()
}
