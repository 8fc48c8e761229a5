//! What the requests of all questions have in common.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use super::dry_run::Live;
use crate::api::latest;
use crate::diagnose::Allowed;
use crate::diagnose::{Code, Finding, scheduler};
use crate::diagnose::{reports, scale_up};
use crate::index::Cluster;
use crate::kinds::{Kind, Object, read_machine_types, read_pools, read_scheduler_config};
use crate::manifest::{Input, InputError};
use crate::model::autoscaling::GivenPools;
use crate::model::words::listing;
use crate::model::{Name, Reference, Release, Sight, Workload};
use crate::place::{Policy, Rules};
use crate::simulate::{Allowance, Branch, Cancelled};

pub const ONE_NAMESPACE: &str = "; only explain and audit can keep to one, with -n";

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
    /// The request is about these namespaces, not all of which are in the caller's sight. With none, it is about all.
    #[error("{}", unseen(.0))]
    Unseen(BTreeSet<Name>),
    #[error("the caller stopped waiting")]
    Cancelled,
}

/// Returns an `Error` of this variant, with a message as `format!` takes it.
macro_rules! fail {
    ($variant:ident, $($message:tt)*) => { return Err($crate::advise::Error::$variant(format!($($message)*))) };
}
pub(super) use fail;

fn unseen(namespaces: &BTreeSet<Name>) -> String {
    if namespaces.is_empty() {
        return format!("this needs the right to list pods in all namespaces{ONE_NAMESPACE}");
    }
    format!("this needs the right to list pods in namespace {}", listing(namespaces, 3))
}

/// Refuses a request about any of `namespaces` that the caller may not ask about.
pub(super) fn require_sight<'n>(cluster: &Cluster, namespaces: impl IntoIterator<Item = &'n str>) -> Result<(), Error> {
    let namespaces: BTreeSet<&str> = namespaces.into_iter().filter(|namespace| !namespace.is_empty()).collect();
    if namespaces.iter().all(|namespace| cluster.sight().admits(namespace)) {
        return Ok(());
    }
    Err(Error::Unseen(namespaces.into_iter().map(Name::from).collect()))
}

/// For a request whose answer may name the pods of any namespace.
pub(super) fn require_full_sight(cluster: &Cluster) -> Result<(), Error> {
    if matches!(cluster.sight(), Sight::All | Sight::Read(_)) { Ok(()) } else { Err(Error::Unseen(BTreeSet::new())) }
}

/// For a request about one namespace, or with none about all.
pub(super) fn require_scope(cluster: &Cluster, namespace: &str) -> Result<(), Error> {
    if namespace.is_empty() { require_full_sight(cluster) } else { require_sight(cluster, [namespace]) }
}

/// What a request is answered from.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub policy: &'a Policy,
    pub allowance: &'a Allowance,
    /// With it, the questions that can ask for dry runs do, unless their request declines them.
    pub live: Option<&'a Live<'a>>,
}

impl From<Cancelled> for Error {
    fn from(_: Cancelled) -> Self {
        Self::Cancelled
    }
}

impl<'a> Context<'a> {
    pub fn new(cluster: &'a Cluster, policy: &'a Policy, allowance: &'a Allowance) -> Self {
        Self { cluster, policy, allowance, live: None }
    }

    /// What every report ends with, once its work is done: what was assumed of the scheduler, and the limits that were reached.
    pub(super) fn caveats(&self, cluster: &Cluster) -> Vec<Finding> {
        let limits = self.allowance.limits_reached().into_iter().map(|what| Code::LimitReached.about("", what));
        scheduler::assumptions(cluster).into_iter().chain(limits).collect()
    }

    pub(super) fn branch(&self, rules: Rules, settings: Settings) -> Result<Branch<'a>, Error> {
        Ok(Branch::new(&*settings.apply(self.cluster)?, rules, self.policy, self.allowance))
    }
}

/// What a request says of the cluster. Each is empty where it says nothing.
#[derive(Clone, Default)]
pub struct Settings {
    pub admission_plugins: String,
    pub kube_version: String,
    pub scheduler_config: String,
    pub pools: Vec<latest::Document>,
    pub instance_types: Vec<latest::Document>,
}

pub trait Request {
    fn settings(&self) -> Settings;
    fn with_settings(self, settings: Settings) -> Self;
}

macro_rules! requests {
    ($($request:ident),*) => {$(
        impl Request for latest::$request {
            fn settings(&self) -> Settings {
                Settings {
                    admission_plugins: self.admission_plugins.clone(),
                    kube_version: self.kube_version.clone(),
                    scheduler_config: self.scheduler_config.clone(),
                    pools: self.pools.clone(),
                    instance_types: self.instance_types.clone(),
                }
            }

            fn with_settings(self, settings: Settings) -> Self {
                let Settings { admission_plugins, kube_version, scheduler_config, pools, instance_types } = settings;
                Self { admission_plugins, kube_version, scheduler_config, pools, instance_types, ..self }
            }
        }
    )*};
}

requests!(
    CheckRequest,
    ExplainRequest,
    WhatIfRequest,
    AuditRequest,
    PlanRequest,
    CapacityRequest,
    ScaleDownRequest,
    UpgradeRequest
);

impl Settings {
    pub fn apply(self, cluster: &Cluster) -> Result<Cow<'_, Cluster>, Error> {
        let mut cluster = Cow::Borrowed(cluster);
        if !self.admission_plugins.is_empty() {
            let plugins = self.admission_plugins.parse();
            cluster
                .to_mut()
                .set_plugins(plugins.map_err(|cause| Error::Refused(format!("admission_plugins: {cause}")))?);
        }
        if let Some(release) = self.release()? {
            cluster.to_mut().set_release(release);
        }
        if !self.scheduler_config.is_empty() {
            let config = read_scheduler_config(&Input::new("scheduler_config", self.scheduler_config.clone()))?;
            cluster.to_mut().set_scheduler_config(config.into());
        }
        if !self.pools.is_empty() || !self.instance_types.is_empty() {
            let given = self.given_pools(cluster.given_pools())?;
            cluster.to_mut().set_given_pools(given.into());
        }
        Ok(cluster)
    }

    /// Its pools, and its machine types, each in place of those that are `known`.
    fn given_pools(&self, known: &GivenPools) -> Result<GivenPools, InputError> {
        let input = |document: &latest::Document| Input::new(&document.name, document.text.clone());
        let mut given = if self.pools.is_empty() { known.clone() } else { GivenPools::default() };
        for document in &self.pools {
            read_pools(&input(document), &mut given)?;
        }
        given.machine_types = if self.instance_types.is_empty() { known.machine_types.clone() } else { Vec::new() };
        for document in &self.instance_types {
            given.machine_types.extend(read_machine_types(&input(document))?);
        }
        Ok(given)
    }

    pub(super) fn release(&self) -> Result<Option<Release>, Error> {
        let refusal = || Error::Refused("kube_version: write a version such as 1.31 or v1.31.4".to_owned());
        (!self.kube_version.is_empty()).then(|| Release::parse(&self.kube_version).ok_or_else(refusal)).transpose()
    }
}

/// A response that says how Berth took the cluster to be set up.
pub(super) trait Report {
    fn with_settings_of(self, cluster: &Cluster) -> Self;
}

macro_rules! reports {
    ($($response:ident),*) => {$(
        impl Report for latest::$response {
            fn with_settings_of(self, cluster: &Cluster) -> Self {
                let (admission, absent_kinds) = (reports::admission(cluster), reports::absent_kinds(cluster));
                let (scheduler, given_pools) = (reports::scheduler(cluster), scale_up::given_pools(cluster));
                Self { admission, absent_kinds, scheduler, given_pools, ..self }
            }
        }
    )*};
}

reports!(CheckResponse, WhatIfResponse, EachResponse, PlanResponse, CapacityResponse, AuditResponse, ScaleDownResponse);

/// Whether `wire` asks for every score.
pub(super) fn all_scores(wire: i32, rules: Rules) -> Result<bool, Error> {
    match (latest::Scores::try_from(wire), rules) {
        (Ok(latest::Scores::Unspecified), _) => Ok(false),
        (Ok(latest::Scores::All), Rules::All) => Ok(true),
        (Ok(latest::Scores::All), Rules::Node) => {
            Err(Error::Refused("scores: all scores need all rules, since most of them look at other pods".to_owned()))
        }
        (Err(_), _) => Err(Error::Refused(format!("scores: unknown value {wire}; use SCORES_ALL"))),
    }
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
        fail!(Refused, "namespace: a namespace's name has at most 63 characters");
    }
    Ok(namespace_or_default(namespace))
}

pub(super) fn namespace_or_default(namespace: &str) -> &str {
    if namespace.is_empty() { crate::kinds::DEFAULT_NAMESPACE } else { namespace }
}

/// The workload that `reference` names, which must be of one of `kinds`. With no name, all of its kind.
pub(super) fn workloads_named(
    cluster: &Cluster,
    namespace: &str,
    reference: &Reference,
    kinds: &[Kind],
) -> Result<Vec<Arc<Workload>>, Error> {
    require_sight(cluster, [namespace])?;
    let Some(&kind) = kinds.iter().find(|kind| reference.is_of_kind(kind.as_str())) else {
        let kinds = listing(kinds.iter().map(|kind| kind.as_str()), usize::MAX);
        fail!(Refused, "the kind must be one of {kinds}, and not {:?}", reference.kind);
    };
    let is_named = |name: &str| reference.name.is_empty() || name == reference.name;
    let named = || cluster.catalog().of_kind(kind).filter(|(_, name, _)| is_named(name));
    let in_namespace = named().filter(|(its_namespace, ..)| *its_namespace == namespace);
    let mut workloads = Vec::from_iter(in_namespace.filter_map(|(.., object)| {
        if let Object::Workload(workload) = object { Some(Arc::clone(workload)) } else { None }
    }));
    workloads.sort_by(|a, b| a.name.cmp(&b.name));
    if workloads.is_empty() {
        let other = named().map(|(other, ..)| other).filter(|other| cluster.sight().shows(other)).min();
        let elsewhere = other.map(|other| format!("there is one in {other}"));
        let why = cluster.why_unknown(kind).or(elsewhere).map(|why| format!("; {why}")).unwrap_or_default();
        let name = if reference.name.is_empty() { String::new() } else { format!(" {:?}", reference.name) };
        fail!(NotFound, "no {}{name} is in namespace {namespace}{why}", kind.as_str());
    }
    Ok(workloads)
}
