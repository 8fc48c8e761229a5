//! TLS for the listeners, with certificates that are reloaded when their files change.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use arc_swap::ArcSwap;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::server::WebPkiClientVerifier;

use super::pem::{certificates, private_key, provider, roots};
use super::telemetry::Metrics;
use crate::source::reload::follow;

#[derive(Clone, Debug)]
pub struct TlsFiles {
    pub cert: PathBuf,
    pub key: PathBuf,
    /// When set, a client needs a certificate that this authority signed.
    pub client_ca: Option<PathBuf>,
    /// Or it may show none, and say who it is in another way.
    pub admits_anonymous: bool,
}

#[derive(Clone)]
pub(super) struct ServerTls(Arc<ArcSwap<ServerConfig>>);

impl ServerTls {
    pub fn follow(name: &'static str, files: TlsFiles, metrics: Metrics) -> anyhow::Result<Self> {
        let paths = [&files.cert, &files.key].into_iter().chain(&files.client_ca).cloned().collect();
        follow("certificates", paths, move || metrics.config_loaded(name, server_config(&files))).map(Self)
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.0.load_full().into()
    }
}

fn server_config(files: &TlsFiles) -> anyhow::Result<ServerConfig> {
    let builder = ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    let builder = match &files.client_ca {
        Some(path) => {
            let verifier = WebPkiClientVerifier::builder_with_provider(roots(path)?.into(), provider());
            builder.with_client_cert_verifier(
                if files.admits_anonymous { verifier.allow_unauthenticated() } else { verifier }.build()?,
            )
        }
        None => builder.with_no_client_auth(),
    };
    let config = builder.with_single_cert(certificates(&files.cert)?, private_key(&files.key)?);
    let mut config =
        config.with_context(|| format!("{} is not the key of {}", files.key.display(), files.cert.display()))?;
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(config)
}
