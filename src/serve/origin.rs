//! Keeps other sites' pages out. A browser sends these headers, and lets no page choose them.

use std::net::IpAddr;

use hyper::Request;
use hyper::header::{HOST, ORIGIN};
use hyper::http::uri::Authority;
use tonic::Status;

/// With `is_local` nothing but the address keeps others out, so no site may reach it under a name of its own.
pub(super) fn check<B>(request: &Request<B>, is_local: bool) -> Result<(), Status> {
    let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
    let own = request.uri().authority().cloned().or_else(|| header(HOST)?.parse::<Authority>().ok());
    let host = own.as_ref().map_or("", |authority| authority.host().trim_matches(['[', ']']));
    if is_local && host != "localhost" && host.parse::<IpAddr>().is_err() {
        return Err(Status::permission_denied("the Host header must be localhost or an IP address"));
    }
    let is_own = |origin: &str| origin.split_once("://").map(|(_, rest)| rest) == own.as_ref().map(Authority::as_str);
    if !header(ORIGIN).is_none_or(is_own) {
        return Err(Status::permission_denied("Berth does not answer the pages of other sites"));
    }
    Ok(())
}
