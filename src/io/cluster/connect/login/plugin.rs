//! Running a kubeconfig's login plugin.
//!
//! kube would run it three times for each client, let it read the terminal under the UI, and quote
//! its output, token included, in errors.

use std::io::IsTerminal;
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use base64::prelude::*;
use serde_json::{Value, json};

use super::{Chosen, ClientIdentity, LoginResult, Plugin, kuberc};
use crate::model::object::{items, timestamp};
use crate::model::yaml;

/// If `interactive`, the plugin may show a prompt or a code, and may read the terminal.
pub(super) fn run(plugin: &Plugin, chosen: &Chosen, interactive: bool) -> anyhow::Result<LoginResult> {
    let name = plugin.command.display().to_string();
    ensure!(!name.is_empty(), "the kubeconfig's login plugin has no command");
    let cannot_run = || match plugin.install_hint.split_whitespace().collect::<Vec<_>>().join(" ").as_str() {
        "" => format!("cannot run the login plugin {name}"),
        hint => format!("cannot run the login plugin {name} ({hint})"),
    };
    // Found on our PATH and not on the plugin's, and on Windows also as a .cmd file, as kubectl finds it.
    let program = which::which(&plugin.command).with_context(cannot_run)?;
    kuberc::permit(&program, chosen.kuberc.as_deref())?;

    let reads = interactive && plugin.interactive_mode != "Never" && std::io::stdin().is_terminal();
    let mut info = json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": reads}});
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = cluster_info(chosen)?;
    }
    let mut command = Command::new(program);
    command.args(&plugin.args).envs(plugin.env.iter().map(|variable| (&variable.name, &variable.value)));
    command.env("KUBERNETES_EXEC_INFO", info.to_string());
    if reads {
        command.stdin(Stdio::inherit());
    }
    if interactive {
        command.stderr(Stdio::inherit());
    }
    let output = command.output().with_context(cannot_run)?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        let last = complaint.lines().rfind(|line| !line.trim().is_empty()).map(|line| format!(": {}", line.trim()));
        bail!("the login plugin {name} failed ({}){}; log in again", output.status, last.unwrap_or_default());
    }
    let answer = yaml::documents(&output.stdout).into_iter().next().and_then(Result::ok);
    let status = answer.map(|document| document.value["status"].clone()).unwrap_or_default();
    let given = |name: &str| status[name].as_str().filter(|text| !text.is_empty());
    let mut credentials = given("token").map(|token| LoginResult::bearer(token, None)).transpose()?.unwrap_or_default();
    if let Some((certificate, key)) = given("clientCertificateData").zip(given("clientKeyData")) {
        credentials.identity = Some(ClientIdentity { certificate: certificate.into(), key: key.into() });
    } else if credentials.authorization.is_none() {
        bail!("the login plugin {name} printed no credentials");
    }
    Ok(LoginResult { expires: timestamp(&status["expirationTimestamp"]), ..credentials })
}

fn cluster_info(chosen: &Chosen) -> anyhow::Result<Value> {
    let cluster = &chosen.cluster;
    let extension =
        items(&cluster.extensions).iter().find(|entry| entry["name"] == "client.authentication.k8s.io/exec");
    let mut info = json!({
        "server": cluster.server,
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": BASE64_STANDARD.encode(chosen.authority()?.unwrap_or_default()),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
        "config": extension.map(|entry| &entry["extension"]),
    });
    if let Some(fields) = info.as_object_mut() {
        fields.retain(|_, value| *value != "" && *value != false);
    }
    Ok(info)
}
