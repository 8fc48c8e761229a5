//! The files that `--pools` takes: node groups as each cloud's tools write them, and cluster-autoscaler's status.

mod aks;
mod eks;
mod fields;
mod gke;

use super::autoscaler_status::{self, TEXT_START, is_status_body};
use crate::manifest::field::{Field, read_strictly};
use crate::manifest::{Input, InputError, Tree};
use crate::model::Problem;
use crate::model::autoscaling::{GivenPools, NodeGroup};

const FORMATS: &str = "pass an eksctl ClusterConfig, or what `aws eks describe-nodegroup`, \
                       `gcloud container node-pools list --format json` or `az aks nodepool list` prints";

/// Adds what `input` says to `pools`. A group that comes twice is taken as it comes last.
pub fn read_pools(input: &Input, pools: &mut GivenPools) -> Result<(), InputError> {
    if input.text.trim_start().starts_with(TEXT_START) {
        pools.status = Some(autoscaler_status::parse(&input.text).map_err(|cause| input.error(None, cause))?);
        return Ok(());
    }
    let (mut found, mut fault) = (false, None);
    input.for_each_document(&mut |document| {
        if document.is_list || fault.is_some() {
            return;
        }
        match add(&document.tree, pools) {
            Ok(is_any) => found |= is_any,
            Err(problem) => fault = Some(input.error_in(&document.tree, &problem)),
        }
    })?;
    match fault {
        None if !found => Err(input.error(None, format!("holds no node group; {FORMATS}"))),
        fault => fault.map_or(Ok(()), Err),
    }
}

/// Returns whether `tree` said anything.
fn add(tree: &Tree, pools: &mut GivenPools) -> Result<bool, Problem> {
    if is_status_body(tree) {
        pools.status = Some(autoscaler_status::from_yaml(tree)?);
        return Ok(true);
    }
    if let Some(text) = tree.text_at(&["data", "status"]) {
        pools.status = Some(autoscaler_status::parse(text).map_err(|cause| Problem::invalid("data.status", cause))?);
        return Ok(true);
    }
    let groups = read_strictly(tree, groups_in)?;
    let is_any = !groups.is_empty();
    for group in groups {
        pools.groups.insert(group.name.clone(), group);
    }
    Ok(is_any)
}

fn groups_in(document: Field<'_>) -> Vec<NodeGroup> {
    let has = |key: &str| document.get(key).is_set();
    match document.get("kind").text() {
        "ClusterConfig" => eks::of_eksctl(document),
        _ if has("nodegroup") => vec![eks::of_api(document.get("nodegroup"))],
        _ if has("nodegroupName") => vec![eks::of_api(document)],
        _ if has("nodePools") => document.get("nodePools").items().map(gke::group).collect(),
        _ if has("config") => vec![gke::group(document)],
        _ if has("agentPoolProfiles") => document.get("agentPoolProfiles").items().map(aks::group).collect(),
        _ if has("vmSize") => vec![aks::group(document)],
        kind if has("apiVersion") => {
            let advice = "pass Kubernetes objects with the cluster (--from), or with the input that is checked";
            document.refuse("kind", format!("a {kind} is not a node group; {advice}"));
            Vec::new()
        }
        _ => {
            document.refuse("", format!("this is not a node group; {FORMATS}"));
            Vec::new()
        }
    }
}
