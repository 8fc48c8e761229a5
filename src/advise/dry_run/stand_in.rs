//! A dry run needs a namespace that exists. For one that the input creates or relabels, another stands in: one that the
//! same webhooks and policies select. Pod Security, LimitRanges and quotas are then left to the model.

use std::cmp::Reverse;

use crate::admit::interceptors::{self, Request};
use crate::index::Cluster;
use crate::kinds::{DEFAULT_NAMESPACE, Kind, Namespace};
use crate::model::Name;

/// The namespaces of `cluster` where `request` meets no webhook or policy that it would not meet in `after`, best first.
pub(super) fn candidates<'c>(cluster: &'c Cluster, after: &Cluster, request: Request<'_>) -> Vec<&'c Name> {
    let wanted = interceptors::matching(after, request);
    let mut ranked = Vec::new();
    for (name, _) in
        cluster.catalog().list::<Namespace>("").into_iter().filter(|(_, namespace)| !namespace.is_terminating)
    {
        let met = interceptors::matching(cluster, Request { namespace: name, ..request });
        if met.iter().all(|found| wanted.iter().any(|other| other.interceptor.name == found.interceptor.name)) {
            // Many webhooks pass over the system's namespaces, whatever their selectors say.
            let is_system = name.starts_with("kube-") || name.starts_with("openshift");
            let has_limits =
                [Kind::LimitRange, Kind::ResourceQuota].iter().any(|&kind| cluster.catalog().has(kind, name));
            let is_other = (name != request.namespace, name != DEFAULT_NAMESPACE);
            ranked.push((Reverse(met.len()), is_system, has_limits, is_other, name));
        }
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., name)| name).collect()
}
