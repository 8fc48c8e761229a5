//! Certificates and keys from PEM files, for the server and for Berth's own clients.

use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use hyper_rustls::ConfigBuilderExt;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};
use tonic::transport::{Certificate, ClientTlsConfig, Identity};

/// The provider that kube and tonic use too.
#[allow(deprecated, reason = "ring has no post-quantum key exchange, but aws-lc is a far larger C build")]
pub(super) fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

pub fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    anyhow::ensure!(!certificates.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(certificates)
}

pub fn private_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path).with_context(|| format!("cannot read a PEM private key from {}", path.display()))
}

pub fn roots(path: &Path) -> anyhow::Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    for certificate in certificates(path)? {
        roots
            .add(certificate)
            .with_context(|| format!("{} holds a certificate that cannot be used", path.display()))?;
    }
    Ok(roots)
}

/// What one of Berth's clients trusts, and the certificate and key that it shows.
pub struct ClientFiles<'a> {
    pub authority: Option<&'a Path>,
    pub identity: Option<(&'a Path, &'a Path)>,
}

impl ClientFiles<'_> {
    pub fn for_grpc(&self) -> anyhow::Result<ClientTlsConfig> {
        let read = |path: &Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let tls = match self.authority {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        let Some((certificate, key)) = self.identity else { return Ok(tls) };
        Ok(tls.identity(Identity::from_pem(read(certificate)?, read(key)?)))
    }

    pub fn for_http(&self) -> anyhow::Result<ClientConfig> {
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        // A machine with no trusted roots can still reach a server in plain text.
        let no_roots = builder.clone().with_root_certificates(RootCertStore::empty());
        let builder = match self.authority {
            Some(path) => builder.with_root_certificates(roots(path)?),
            None => builder.with_native_roots().unwrap_or(no_roots),
        };
        let Some((certificate, key)) = self.identity else { return Ok(builder.with_no_client_auth()) };
        Ok(builder.with_client_auth_cert(certificates(certificate)?, private_key(key)?)?)
    }
}
