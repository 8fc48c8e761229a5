//! What a server is told, and the settings that would show the cluster to strangers.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::tls::TlsFiles;
use crate::index::Cluster;
use crate::place::Rules;
use crate::source::access::Access;

pub struct Source {
    /// With what the flags say of it. It is empty if it is to be watched.
    pub cluster: Cluster,
    pub watched: Option<(Access, Rules)>,
    pub policy: Option<PathBuf>,
}

pub struct Options {
    pub grpc_addr: SocketAddr,
    pub extender_addr: SocketAddr,
    pub ops_addr: SocketAddr,
    pub web_addr: Option<SocketAddr>,
    pub webhook: Option<WebhookOptions>,
    pub tls: Option<TlsFiles>,
    /// The API server says who calls gRPC and JSON, and what they may see.
    pub authorizes: bool,
    pub token_audiences: Vec<String>,
    pub allow_unauthenticated: bool,
    /// How long to go on serving after SIGTERM, while load balancers notice that readiness has dropped.
    pub drain_delay: Duration,
}

pub struct WebhookOptions {
    pub address: SocketAddr,
    pub tls: TlsFiles,
    /// It holds what must follow `/validate/`, which only the API server is told.
    pub secret_file: Option<PathBuf>,
    /// Its warnings name nothing of the cluster, so anyone may hear them.
    pub is_terse: bool,
}

impl Options {
    /// Taints, pod names and placement are not public.
    pub fn check_exposure(&self) -> anyhow::Result<()> {
        let has_client_ca = self.tls.as_ref().is_some_and(|tls| tls.client_ca.is_some());
        let listeners = [
            ("--grpc-addr", Some(self.grpc_addr), self.authorizes),
            ("--web-addr", self.web_addr, self.authorizes),
            ("--extender-addr", Some(self.extender_addr), false),
        ];
        for (flag, address, takes_tokens) in listeners {
            let Some(address) = address.filter(|address| !address.ip().is_loopback()) else { continue };
            anyhow::ensure!(
                !takes_tokens || self.tls.is_some(),
                "{flag} {address} would take callers' tokens in plain text; give --tls-cert and --tls-key"
            );
            anyhow::ensure!(
                takes_tokens || has_client_ca || self.allow_unauthenticated,
                "{flag} {address} would show the cluster's taints and pods to anyone who can reach it; \
                 require client certificates with --tls-cert, --tls-key and --tls-client-ca, or pass --allow-unauthenticated"
            );
        }
        if let Some(WebhookOptions { address, secret_file: None, is_terse: false, .. }) = &self.webhook {
            anyhow::ensure!(
                address.ip().is_loopback() || self.allow_unauthenticated,
                "--webhook-addr {address} would let anyone who can reach it pose as the API server, and learn the names of pods; \
                 give --webhook-secret or --webhook-terse, or pass --allow-unauthenticated"
            );
        }
        Ok(())
    }
}
