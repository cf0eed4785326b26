//! What a file is, by where must-gather, troubleshoot.sh, OpenShift Insights and sos put it.

use std::sync::LazyLock;

use regex::Regex;

use super::catalog;
use super::redaction::Redactor;
use crate::analysis::store::LogSource;
use crate::model::object::{GroupKind, split_api_version};

/// The paths of logs. One with no `container` is of the Pod's default container.
const LOGS: &[&str] = &[
    // must-gather
    r"{namespace}/pods/{pod}/[^/]+/{container}/logs/(current|(?<previous>previous))\.log",
    // troubleshoot.sh
    r"pods/logs/{namespace}/{pod}/{container}(?<previous>-previous)?\.log",
    // Insights
    r"config/pod/{namespace}/logs/{pod}/({container}_(current|(?<previous>previous))|errors|messages)\.log",
    r"namespaces/{namespace}/pods/{pod}/containers/{container}/logs(?<previous>-previous)?/last-[0-9]+-lines\.log",
    r"namespaces/{namespace}/pods/{pod}/{container}/(current|(?<previous>previous))\.log",
    // sos, with its plugins kubernetes and openshift
    r"[^/]*_--namespace_{namespace}_logs_{pod}(_-c_{container})?(\.tailed)?",
    r"podlogs/oc_logs_--namespace_{namespace}_{pod}(?<previous>_-p)?(\.tailed)?",
];

/// The folders of a sosreport that are copies of the host's. Its manifests are not the cluster's objects.
const HOST: &[&str] = &["boot", "etc", "home", "lib", "opt", "proc", "root", "run", "snap", "sys", "usr", "var"];

pub(super) fn log(path: &[String]) -> Option<LogSource> {
    static PATTERNS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
        let pattern = |log: &&str| log.replace('{', "(?<").replace('}', ">[^/_]+?)");
        LOGS.iter().filter_map(|log| Regex::new(&format!(r"(^|/){}(\.gz|\.xz)?$", pattern(log))).ok()).collect()
    });
    if has_object_ending(path) {
        return None;
    }
    let path = path.join("/");
    let found = PATTERNS.iter().find_map(|pattern| pattern.captures(&path))?;
    let part = |name| found.name(name).map_or("", |part| part.as_str()).into();
    let previous = found.name("previous").is_some();
    Some(LogSource { namespace: part("namespace"), pod: part("pod"), container: part("container"), previous })
}

pub(super) fn is_beside_the_point(path: &[String]) -> bool {
    let is_of_host = |pair: &[String]| pair[0].starts_with("sosreport-") && HOST.contains(&&*pair[1]);
    // Insights saves some values of ConfigMaps as files. A manifest among them is no object.
    let is_value = matches!(path, [.., top, kind, _, _, _] if top == "config" && kind == "configmaps");
    // macOS stores a file's attributes under its name with this prefix.
    file_name(path).starts_with("._") || is_value || path.windows(2).any(is_of_host)
}

/// must-gather holds the Insights operator's earlier archives. They would bring back objects that are gone.
pub(super) fn is_earlier_archive(path: &[String]) -> bool {
    path.iter().skip(1).any(|folder| folder == "insights-data")
}

pub(super) fn has_object_ending(path: &[String]) -> bool {
    let name = file_name(path).to_lowercase();
    let name = name.trim_end_matches(".gz").trim_end_matches(".xz");
    [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending))
}

pub(super) fn is_named_as_log(path: &[String]) -> bool {
    [".log", "_logs_", "journal"].iter().any(|part| file_name(path).contains(part))
}

/// sos names a file after the command that wrote it.
pub(super) fn is_from_kubectl(path: &[String]) -> bool {
    let name = file_name(path);
    (name.contains("kubectl_") || name.starts_with("oc_")) && (name.contains("_get_") || name.contains("_describe_"))
}

/// sos keeps only the end of a long output.
pub(super) fn lacks_its_start(path: &[String]) -> bool {
    is_from_kubectl(path) && file_name(path).ends_with(".tailed")
}

pub(super) fn redactor(path: &[String]) -> Redactor {
    if is_from_kubectl(path) { Redactor::Sos } else { Redactor::Any }
}

/// The apiVersion and kind of the objects in a file. Insights and old support bundles leave them out.
pub(super) fn kind(path: &[String]) -> Option<(&'static str, &'static str)> {
    let path: Vec<_> = path.iter().map(|part| part.trim_end_matches(".json")).collect();
    let word = match path[..] {
        [.., "config", "clusteroperator", group, word, _] => {
            return catalog::of_insights(word).filter(|(api_version, _)| split_api_version(api_version).0 == group);
        }
        [.., "conditional", "namespaces", _, word, _]
        | [.., "conditional", "namespaces", _, word, _, _]
        | [.., "cluster-scoped-resources", _, word, _]
        | [.., "config", "storage", word, _]
        | [.., "config", word @ ("pod" | "pdbs"), _, _]
        | [.., "config" | "cluster-resources", word, _]
        | [.., "cluster-resources", word] => word,
        [.., "config", word] => return catalog::of_insights(word),
        _ => return None,
    };
    catalog::named(&word.replace('-', ""))
}

/// The namespace of which a typed list in this file holds every object of the kind. `cluster-info dump` writes such
/// lists as `NAMESPACE/KINDs.json`, and must-gather as `namespaces/NAMESPACE/GROUP/KINDs.yaml`. `kubectl get` writes
/// only untyped lists, which may have been filtered.
pub(super) fn whole_list<'a>(path: &'a [String], kind: &GroupKind, is_empty: bool) -> Option<&'a str> {
    let (namespace, file) = match path {
        [.., top, namespace, _, file] if top == "namespaces" => (namespace, file),
        [.., namespace, file] if !is_empty => (namespace, file),
        _ => return None,
    };
    (file.split('.').next()?.replace('-', "") == catalog::plural_of(&kind.kind)).then_some(namespace)
}

fn file_name(path: &[String]) -> &str {
    path.last().map_or("", String::as_str)
}
