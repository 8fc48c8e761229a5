//! The arguments of `berth serve`.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use super::args::{ClusterArgs, LogFormat, ServeArgs};
use super::backend::Needs;
use crate::model::Release;
use crate::serve::tls::TlsFiles;
use crate::serve::{self, Addresses, Options, Source, WebhookOptions, telemetry};

pub(super) fn run(cluster: &ClusterArgs, args: ServeArgs) -> anyhow::Result<bool> {
    cluster.check_one_source()?;
    let identity = cluster.tls.identity()?;
    anyhow::ensure!(
        identity.is_some() || args.tls_client_ca.is_none(),
        "--tls-client-ca needs --tls-cert and --tls-key"
    );
    anyhow::ensure!(
        cluster.tls.tls_ca.is_none(),
        "--tls-ca is for clients; to require client certificates, use --tls-client-ca"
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
        }),
        authorizes: args.authorize.is_some(),
        grpc_addr: args.grpc_addr,
        extender_addr: args.extender_addr,
        ops_addr: args.ops_addr,
        policy: cluster.policy.clone(),
        plugins: cluster.admission_plugins,
        release: cluster.kube_version.as_deref().and_then(Release::parse),
        scheduler_config: cluster.scheduler_config()?.map(|(_, config)| config.into()),
        given_pools: cluster.given_pools()?.into(),
        tls: identity.map(|(cert, key)| files(cert.into(), key.into(), args.tls_client_ca)),
        allow_unauthenticated: args.allow_unauthenticated,
        drain_delay: args.drain_delay,
    };
    options.check_exposure()?;
    telemetry::init_logs(args.log_format.map_or(!std::io::stderr().is_terminal(), |format| format == LogFormat::Json));
    let source = if cluster.is_live() {
        Source::Watch(cluster.access(), cluster.rules())
    } else {
        Source::Fixed(Box::new(cluster.load(&Needs::new(cluster.rules(), &[]), &mut |_, _| {})?))
    };
    serve::run(source, &options, |addresses| {
        if cluster.demo && options.tls.is_none() {
            std::io::stdout().write_all(what_to_try(addresses).as_bytes()).ok();
        }
    })?;
    Ok(true)
}

fn what_to_try(Addresses { grpc, extender, ops, .. }: Addresses) -> String {
    let program = std::env::args()
        .next()
        .and_then(|path| shlex::try_quote(&path).ok().map(String::from))
        .unwrap_or_else(|| "berth".to_owned());
    format!(
        r#"
Berth is serving its demo cluster: 12 nodes in 5 pools. In another terminal, try:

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
