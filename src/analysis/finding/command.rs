//! The commands in next steps. Each names the cluster that the finding is about, whatever the current context is.

use crate::analysis::plan::command::quoted;
use crate::analysis::projects::helm::MANAGER;
use crate::analysis::store::{Question, View};
use crate::model::object::{items, text};

/// kubectl's flags, and Helm's for the same. One that Helm lacks stays as it is: Helm then refuses the command,
/// which is better than running it on another cluster.
const HELM_FLAGS: &[(&str, &str)] = &[
    ("--context", "--kube-context"),
    ("--server", "--kube-apiserver"),
    ("--certificate-authority", "--kube-ca-file"),
    ("--tls-server-name", "--kube-tls-server-name"),
    ("--insecure-skip-tls-verify", "--kube-insecure-skip-tls-verify"),
    ("--as", "--kube-as-user"),
    ("--as-group", "--kube-as-group"),
];

/// A dump has none, and a recording has those that it was made with.
pub fn flags(view: &View) -> Vec<String> {
    let Ok(reply) = view.ask(Question::KubectlFlags) else { return Vec::new() };
    items(&reply.body).iter().map(|flag| text(flag).to_owned()).collect()
}

pub fn kubectl(view: &View, words: &[&str], namespace: Option<&str>) -> String {
    line("kubectl", words, namespace, &flags(view))
}

pub fn helm(view: &View, words: &[&str], namespace: &str) -> String {
    let respelled = |flag: String| {
        let own = flag.split_once('=').and_then(|(name, value)| {
            let (_, own) = HELM_FLAGS.iter().find(|(kubectls, _)| *kubectls == name)?;
            Some(format!("{own}={value}"))
        });
        own.unwrap_or(flag)
    };
    line(MANAGER, words, Some(namespace), &flags(view).into_iter().map(respelled).collect::<Vec<_>>())
}

fn line(program: &str, words: &[&str], namespace: Option<&str>, flags: &[String]) -> String {
    let place = namespace.into_iter().flat_map(|namespace| ["-n", namespace]);
    quoted([program].iter().chain(words).copied().chain(place).chain(flags.iter().map(String::as_str)))
}
