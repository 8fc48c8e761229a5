//! Runs a kubeconfig's `exec` plugin. kube's client would run it three times, and always call it interactive.

use std::io::{ErrorKind, IsTerminal};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::Context;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::config::{AuthInfo, ExecConfig, ExecInteractiveMode};
use serde::Deserialize;

#[derive(Deserialize)]
struct ExecCredential {
    status: Status,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Time>,
}

/// Puts in `user` what its plugin gives, in place of the plugin. Returns when that expires.
pub(super) fn resolve(user: &mut AuthInfo) -> anyhow::Result<Option<SystemTime>> {
    // As in client-go, any other credential wins.
    let others = [&user.token_file, &user.username, &user.client_certificate, &user.client_certificate_data];
    let has_another = user.token.is_some() || others.into_iter().any(Option::is_some);
    let Some(plugin) = user.exec.take().filter(|_| !has_another) else { return Ok(None) };
    let program = plugin.command.as_deref().context("the kubeconfig's credential plugin has no command")?;
    let status = run(program, &plugin).with_context(|| format!("cannot use the credential plugin {program}"))?;
    user.token = status.token.map(Into::into);
    user.client_certificate_data = status.client_certificate_data.map(|pem| BASE64_STANDARD.encode(pem));
    user.client_key_data = status.client_key_data.map(|pem| BASE64_STANDARD.encode(pem).into());
    Ok(status.expiration_timestamp.map(|time| time.0.into()))
}

fn run(program: &str, plugin: &ExecConfig) -> anyhow::Result<Status> {
    let is_interactive = plugin.interactive_mode != Some(ExecInteractiveMode::Never) && std::io::stdin().is_terminal();
    anyhow::ensure!(
        is_interactive || plugin.interactive_mode != Some(ExecInteractiveMode::Always),
        "it needs a terminal, and standard input is none"
    );
    let mut info = serde_json::json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": {"interactive": is_interactive}});
    if plugin.provide_cluster_info {
        info["spec"]["cluster"] = serde_json::to_value(&plugin.cluster)?;
    }
    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).env("KUBERNETES_EXEC_INFO", info.to_string());
    command.envs(plugin.env.iter().flatten().filter_map(|entry| entry.get("name").zip(entry.get("value"))));
    command.stdin(if is_interactive { Stdio::inherit() } else { Stdio::null() }).stderr(Stdio::inherit());
    let output = match (command.output(), &plugin.install_hint) {
        (Err(cause), Some(hint)) if cause.kind() == ErrorKind::NotFound => anyhow::bail!("it is not installed. {hint}"),
        (output, _) => output?,
    };
    anyhow::ensure!(output.status.success(), "it failed with {}", output.status);
    // The parser's own message could quote the token.
    let credential: ExecCredential =
        serde_saphyr::from_slice(&output.stdout).ok().context("it printed no ExecCredential")?;
    let Status { token, client_certificate_data, client_key_data, .. } = &credential.status;
    anyhow::ensure!(
        token.is_some() || (client_certificate_data.is_some() && client_key_data.is_some()),
        "it gave neither a token nor a certificate with its key"
    );
    Ok(credential.status)
}
