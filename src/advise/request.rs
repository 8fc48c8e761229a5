//! What the requests of all questions have in common.

use std::borrow::Cow;

use crate::api::latest;
use crate::diagnose::Allowed;
use crate::index::Cluster;
use crate::manifest::InputError;
use crate::place::{Policy, Rules};
use crate::simulate::{Allowance, Branch, Cancelled};

/// Why a request has no report.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Unreadable(#[from] InputError),
    /// An argument that kubectl would refuse too.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    TooLarge(String),
    #[error("the caller stopped waiting")]
    Cancelled,
}

/// What a request is answered from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub allowance: &'a Allowance,
}

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl<'a> Context<'a> {
    /// `plugins` is the request's `admission_plugins`.
    pub(super) fn branch(&self, rules: Rules, plugins: &str) -> Result<Branch<'a>, Error> {
        let cluster = with_plugins(self.cluster, plugins)?;
        Ok(Branch::new(&cluster, rules, self.policy, self.allowance))
    }
}

/// `cluster` with the admission plugins that a request names, if it names any.
pub fn with_plugins<'a>(cluster: &'a Cluster, list: &str) -> Result<Cow<'a, Cluster>, Error> {
    let mut cluster = Cow::Borrowed(cluster);
    if !list.is_empty() {
        cluster
            .to_mut()
            .set_plugins(list.parse().map_err(|cause| Error::Refused(format!("admission_plugins: {cause}")))?);
    }
    Ok(cluster)
}

pub(super) fn allowed(codes: &[String]) -> Result<Allowed, Error> {
    Allowed::parse(codes.iter().map(String::as_str)).map_err(|cause| Error::Refused(format!("allow: {cause}")))
}

pub(super) fn rules_or(default: Rules, wire: i32) -> Result<Rules, Error> {
    match latest::Rules::try_from(wire) {
        Ok(latest::Rules::Unspecified) => Ok(default),
        Ok(latest::Rules::Node) => Ok(Rules::Node),
        Ok(latest::Rules::All) => Ok(Rules::All),
        Err(_) => Err(Error::Refused(format!("rules: unknown value {wire}; use RULES_NODE or RULES_ALL"))),
    }
}

/// The namespace for objects that name none. Each of them gets a copy of it.
pub(super) fn namespace_of_input(namespace: &str) -> Result<&str, Error> {
    if namespace.len() > 63 {
        return Err(Error::Refused("namespace: a namespace's name has at most 63 characters".into()));
    }
    Ok(namespace_or_default(namespace))
}

pub(super) fn namespace_or_default(namespace: &str) -> &str {
    if namespace.is_empty() { crate::kinds::DEFAULT_NAMESPACE } else { namespace }
}
