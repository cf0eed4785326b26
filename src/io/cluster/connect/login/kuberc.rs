//! Which login plugins kubectl's preferences allow.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use crate::io::cluster::connect::{kubeconfig, variable};
use crate::model::object::{items, text};
use crate::model::yaml;

/// Fails if `program`, as found on PATH, may not run. `flag` is the value of `--kuberc`.
pub(super) fn permit(program: &Path, flag: Option<&str>) -> anyhow::Result<()> {
    let Some(file) = locate(flag) else { return Ok(()) };
    let content = kubeconfig::read_file(&file)?;
    check(program, &content)
        .with_context(|| format!("{} does not let the login plugin {} run", file.display(), program.display()))
}

fn locate(flag: Option<&str>) -> Option<PathBuf> {
    if let Some(file) = flag.filter(|file| !file.is_empty()) {
        return Some(file.into());
    }
    let is_disabled = variable("KUBECTL_KUBERC").is_some_and(|value| value.eq_ignore_ascii_case("false"));
    match variable("KUBERC").as_deref() {
        _ if is_disabled => None,
        Some("off") => None,
        Some(file) => Some(file.into()),
        None => Some(kubeconfig::folder()?.join("kuberc")).filter(|file| file.exists()),
    }
}

fn check(program: &Path, content: &[u8]) -> anyhow::Result<()> {
    let is_known = |document: &Value| {
        document["kind"] == "Preference" && text(&document["apiVersion"]).starts_with("kubectl.config.k8s.io/")
    };
    let Some(preferences) = yaml::documents(content).into_iter().flatten().map(|found| found.value).find(is_known)
    else {
        // A typing mistake must not lift a policy.
        ensure!(!String::from_utf8_lossy(content).contains("credentialPlugin"), "it is not a valid kuberc");
        return Ok(());
    };
    let (policy, allowlist) = (&preferences["credentialPluginPolicy"], &preferences["credentialPluginAllowlist"]);
    if policy == "Allowlist" {
        // `name` is what kubectl 1.35 called `command`.
        let mut commands =
            items(allowlist).iter().filter_map(|entry| entry["command"].as_str().or(entry["name"].as_str()));
        let is_listed = commands.any(|command| which::which(command).is_ok_and(|found| found == program));
        ensure!(is_listed, "it is not in credentialPluginAllowlist");
    } else if !(policy.is_null() || policy == "" || policy == "AllowAll") {
        bail!("credentialPluginPolicy is {policy}");
    } else if !allowlist.is_null() {
        bail!("credentialPluginAllowlist needs the credentialPluginPolicy Allowlist");
    }
    Ok(())
}
