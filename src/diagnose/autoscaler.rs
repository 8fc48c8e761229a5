//! Signs that nodes may come which are not there yet. A pool scaled to zero is the usual false alarm.

use std::cell::OnceCell;

use super::findings::{Code, Remark};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::model::Effect;

pub struct Autoscaler<'a> {
    cluster: &'a Cluster,
    sign: OnceCell<Option<String>>,
}

impl<'a> Autoscaler<'a> {
    pub fn new(cluster: &'a Cluster) -> Self {
        Self { cluster, sign: OnceCell::new() }
    }

    /// What to add to a verdict that not all replicas fit.
    pub fn remark(&self) -> Option<Remark> {
        let sign = self.sign.get_or_init(|| sign(self.cluster)).as_ref()?;
        let message = format!(
            "the cluster seems to have an autoscaler ({sign}), which may bring a node that fits. \
             To count a pool that is scaled to zero, describe its node in a file for `check --add-nodes`"
        );
        Some(Remark::new(Code::Autoscaler, "", message))
    }
}

fn sign(cluster: &Cluster) -> Option<String> {
    let nodes = cluster.nodes();
    let is_autoscalers = |key: &str| {
        ["karpenter.", "cluster-autoscaler"].iter().any(|word| key.contains(word)) || key.ends_with("ClusterAutoscaler")
    };
    let taints = Effect::ALL.into_iter().flat_map(|effect| nodes.taint_keys(effect)).map(|(key, _)| key);
    if let Some(key) = nodes.label_keys().chain(taints).filter(|key| is_autoscalers(key)).min() {
        return Some(format!("nodes carry {key}"));
    }
    if nodes.all().iter().any(|slot| nodes.node(slot).autoscaler_annotated) {
        return Some("nodes carry its annotations".to_owned());
    }
    let deployments = cluster.catalog().workloads(Kind::Deployment).map(|(_, name, _)| name);
    let names = deployments.chain(cluster.pods().iter().map(|pod| &pod.name));
    names
        .filter(|name| name.contains("cluster-autoscaler") || name.starts_with("karpenter"))
        .min()
        .map(|name| format!("{name} runs in it"))
}
