//! Keeps a machine's other users out of `berth ui`, since all of them can reach its loopback.
//!
//! The token is the first segment of every path. A cookie would also go to every other port of 127.0.0.1.

use hyper::{Request, Uri};
use sha2::{Digest, Sha256};

#[derive(Clone)]
pub(super) struct Token(String);

impl Token {
    pub fn random() -> anyhow::Result<Self> {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|cause| anyhow::anyhow!("cannot make a random token: {cause}"))?;
        Ok(Self(format!("{:032x}", u128::from_le_bytes(bytes))))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Takes the token out of the request's path. Returns whether it was there.
    pub fn take_from<B>(&self, request: &mut Request<B>) -> bool {
        let target = request.uri().path_and_query().map_or("", |target| target.as_str());
        let Some((given, rest)) = target.trim_start_matches('/').split_once('/') else { return false };
        // Comparing digests takes a time that tells nothing of the token.
        if Sha256::digest(given) != Sha256::digest(&self.0) {
            return false;
        }
        let mut parts = request.uri().clone().into_parts();
        parts.path_and_query = format!("/{rest}").parse().ok();
        Uri::from_parts(parts).map(|uri| *request.uri_mut() = uri).is_ok()
    }
}
