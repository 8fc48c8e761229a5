//! `--authorize kubernetes`: who calls, and which namespaces they may know of. Any failure refuses the call.

use std::collections::BTreeSet;
use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::AUTHORIZATION;
use hyper::http::request::Parts;
use tonic::Status;
use x509_parser::prelude::{FromDer, X509Certificate};

use super::listener::Peer;
use crate::advise::Error;
use crate::model::words::listing;
use crate::model::{Name, Sight};
use crate::source::connection::Failure;
use crate::source::reviews::{Reviews, User};

/// For a caller who may not list the pods of all namespaces, each namespace costs a SubjectAccessReview.
const MAX_NAMESPACES: usize = 100;
const MAX_TOKEN_BYTES: usize = 64 << 10;

#[derive(Clone)]
pub(super) struct Caller {
    user: Arc<User>,
    reviews: Arc<Reviews>,
}

impl Caller {
    /// A token comes before a certificate.
    pub async fn identify(reviews: &Arc<Reviews>, head: &Parts) -> Result<Self, Status> {
        let certificate = head.extensions.get::<Peer>().and_then(|peer| peer.certificate.as_deref());
        let user = match (head.headers.get(AUTHORIZATION), certificate) {
            (Some(header), _) => {
                let token = token_of(header.to_str().unwrap_or_default())
                    .filter(|token| (1..=MAX_TOKEN_BYTES).contains(&token.len()));
                let token =
                    token.ok_or_else(|| Status::unauthenticated("write the Authorization header as `Bearer TOKEN`"))?;
                let user = reviews.user_of(&token).await.map_err(closed)?;
                user.ok_or_else(|| {
                    Status::unauthenticated(match reviews.audiences() {
                        [] => "the API server does not accept this token".to_owned(),
                        audiences => {
                            format!("this server takes only a valid token for the audience {}", audiences.join(" or "))
                        }
                    })
                })?
            }
            (None, Some(certificate)) => user_of(certificate)
                .ok_or_else(|| Status::unauthenticated("the client certificate has no common name"))?,
            (None, None) => {
                return Err(Status::unauthenticated("send your Kubernetes token as `Authorization: Bearer TOKEN`"));
            }
        };
        Ok(Self { user: user.into(), reviews: Arc::clone(reviews) })
    }

    pub fn name(&self) -> &str {
        &self.user.username
    }

    /// Before the request has been read: all namespaces, or none yet.
    pub async fn sight(&self) -> Result<Sight, Status> {
        let sees_all = self.reviews.may_list_pods(&self.user, "").await.map_err(closed)?;
        Ok(if sees_all { Sight::All } else { Sight::of([]) })
    }

    /// For a request that has turned out to be about `namespaces`.
    pub async fn sight_of(&self, namespaces: BTreeSet<Name>) -> Result<Sight, Status> {
        let name = &self.user.username;
        if namespaces.is_empty() {
            return Err(Status::permission_denied(format!("{name}: {}", Error::Unseen(namespaces))));
        } else if namespaces.len() > MAX_NAMESPACES {
            let message = format!("the request is about more than Berth's limit of {MAX_NAMESPACES} namespaces");
            return Err(Status::resource_exhausted(message));
        }
        let reviews = namespaces.iter().map(|namespace| self.reviews.may_list_pods(&self.user, namespace));
        let rights = futures::future::try_join_all(reviews).await.map_err(closed)?;
        let denied =
            Vec::from_iter(namespaces.iter().zip(rights).filter(|(_, may)| !may).map(|(namespace, _)| namespace));
        if !denied.is_empty() {
            let message = format!("{name} may not list pods in namespace {}", listing(denied, 3));
            return Err(Status::permission_denied(String::from_iter(message.chars().take(1000))));
        }
        Ok(Sight::Only(namespaces.into()))
    }
}

/// A browser cannot send a bearer token, so it sends the token as a password.
fn token_of(header: &str) -> Option<String> {
    match header.split_once(' ')? {
        (scheme, token) if scheme.eq_ignore_ascii_case("bearer") => Some(token.trim().to_owned()),
        (scheme, pair) if scheme.eq_ignore_ascii_case("basic") => Some(
            String::from_utf8(BASE64_STANDARD.decode(pair.trim()).ok()?).ok()?.split_once(':')?.1.trim().to_owned(),
        ),
        _ => None,
    }
}

/// As the API server reads a certificate.
fn user_of(der: &[u8]) -> Option<User> {
    let (_, certificate) = X509Certificate::from_der(der).ok()?;
    let subject = certificate.subject();
    let username = subject.iter_common_name().last()?.as_str().ok().filter(|name| !name.is_empty())?.to_owned();
    let groups =
        subject.iter_organization().filter_map(|attribute| attribute.as_str().ok()).chain(["system:authenticated"]);
    Some(User { username, groups: groups.map(str::to_owned).collect(), ..User::default() })
}

/// The cause may name Berth's own account and namespace, so only the log has it.
fn closed(failure: Failure) -> Status {
    tracing::warn!(cause = %failure, "a review failed, so a call was refused");
    Status::unavailable("Berth could not ask the API server who you are and what you may see; its log says why")
}
