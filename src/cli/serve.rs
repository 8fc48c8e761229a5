//! The arguments of `berth serve` and `berth ui`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use hyper::header::HeaderValue;

use super::args::{ClusterArgs, LogFormat, ServeArgs, UiArgs};
use super::backend::Needs;
use super::remote::{Remote, runtime};
use crate::render::html::Visit;
use crate::serve::tls::TlsFiles;
use crate::serve::{self, Addresses, Options, Source, WebhookOptions, local_ui, telemetry};
use crate::source::{kinds, skipping_all_but};

pub(super) fn run(cluster: &ClusterArgs, args: ServeArgs) -> anyhow::Result<bool> {
    cluster.check_one_source()?;
    let identity = cluster.tls.files()?.identity;
    anyhow::ensure!(
        identity.is_some() || args.tls_client_ca.is_none(),
        "--tls-client-ca needs --tls-cert and --tls-key"
    );
    let files = |cert: PathBuf, key: PathBuf, client_ca: Option<PathBuf>| TlsFiles {
        cert,
        key,
        client_ca,
        admits_anonymous: false,
    };
    let webhook = args.webhook_addr.zip(args.webhook_cert.zip(args.webhook_key));
    let options = Options {
        web_addr: args.web_addr,
        webhook: webhook.map(|(address, (cert, key))| WebhookOptions {
            address,
            tls: files(cert, key, None),
            secret_file: args.webhook_secret,
            is_terse: args.webhook_terse,
        }),
        authorizes: args.authorize.is_some(),
        token_audiences: args.token_audience,
        grpc_addr: args.grpc_addr,
        extender_addr: args.extender_addr,
        ops_addr: args.ops_addr,
        tls: identity.map(|(cert, key)| files(cert.into(), key.into(), args.tls_client_ca)),
        allow_unauthenticated: args.allow_unauthenticated,
        drain_delay: args.drain_delay,
    };
    options.check_exposure()?;
    telemetry::init_logs(args.log_format.map_or(!std::io::stderr().is_terminal(), |format| format == LogFormat::Json));
    serve::run(source(cluster)?, &options, |addresses| {
        if cluster.demo && options.tls.is_none() {
            std::io::stdout().write_all(what_to_try(addresses).as_bytes()).ok();
        }
    })?;
    Ok(true)
}

pub(super) fn ui(cluster: &ClusterArgs, args: &UiArgs) -> anyhow::Result<bool> {
    cluster.check_one_source()?;
    anyhow::ensure!(
        args.addr.ip().is_loopback(),
        "--addr {} would show the cluster to anyone who can reach it; `berth serve --web-addr` can ask who they are",
        args.addr
    );
    let announce = |url: String| {
        let link = Visit::default().link("", &[("namespace", cluster.namespace.as_deref().unwrap_or_default())]);
        writeln!(std::io::stdout(), "Berth is at {url}{link}\nCtrl-C stops it.").ok();
    };
    if cluster.remote.is_some() {
        let remote = Remote::new(cluster)?;
        runtime()?.block_on(remote.connect())?;
        let token =
            remote.authorization.as_ref().map(|header| HeaderValue::from_bytes(header.as_bytes())).transpose()?;
        local_ui::relay(&remote.endpoint, token, args.addr, announce)?;
    } else {
        telemetry::init_logs(false);
        local_ui::run(source(cluster)?, args.addr, !cluster.demo, announce)?;
    }
    Ok(true)
}

fn source(args: &ClusterArgs) -> anyhow::Result<Source> {
    let (settings, watched) = (args.settings()?, args.is_live().then(|| (args.access(), args.rules())));
    let cluster = match watched {
        Some((_, rules)) => skipping_all_but(kinds(rules)),
        None => args.load(&Needs::new(args.rules(), &[]), &mut |_, _| {})?,
    };
    Ok(Source { cluster: settings.apply(&cluster)?.into_owned(), watched, policy: args.policy.clone() })
}

fn what_to_try(Addresses { grpc, extender, ops, .. }: Addresses) -> String {
    let program = std::env::args()
        .next()
        .and_then(|path| shlex::try_quote(&path).ok().map(String::from))
        .unwrap_or_else(|| "berth".to_owned());
    format!(
        r#"
Berth is serving its demo cluster: 12 nodes in 5 pools, and a NodePool that has none yet. In another terminal, try:

  {program} ui --remote http://{grpc}
  {program} explain --remote http://{grpc}
  {program} whatif drain gen-a --ignore-daemonsets --remote http://{grpc}
  {program} audit --remote http://{grpc}
  grpcurl -plaintext -d '{{"queries": [{{"pod": {{}}}}]}}' {grpc} berth.v1.Placement/Score
  curl -d '{{"Pod": {{}}, "NodeNames": ["gen-a", "spot-a"]}}' http://{extender}/prioritize
  curl http://{ops}/metrics

Ctrl-C stops it.
"#
    )
}
