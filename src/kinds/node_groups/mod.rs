//! The files that `--pools` takes: node groups as each cloud's tools write them, and cluster-autoscaler's status.

mod aks;
mod eks;
mod gke;

use super::autoscaler_status::{self, TEXT_START, is_status_body};
use super::machine_types::whole_number;
use crate::manifest::field::{Field, read_strictly};
use crate::manifest::{Input, InputError, Tree};
use crate::model::autoscaling::{GivenPools, GroupSize, NodeGroup};
use crate::model::{Effect, Labels, Name, Problem, Taint, validate};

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
            Err(problem) => fault = Some(input.error(Some(document.tree.line_of(&problem.field)), problem.to_string())),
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
            let advice = "pass Kubernetes objects with the cluster (--cluster), or with the input that is checked";
            document.refuse("kind", format!("a {kind} is not a node group; {advice}"));
            Vec::new()
        }
        _ => {
            document.refuse("", format!("this is not a node group; {FORMATS}"));
            Vec::new()
        }
    }
}

fn required_name(entry: Field<'_>, key: &str) -> Name {
    entry.get(key).name().unwrap_or_else(|| {
        entry.refuse(key, "is required");
        Name::default()
    })
}

fn size(entry: Field<'_>, min: u32, max: u32) -> GroupSize {
    if min > max {
        entry.refuse("", format!("its minimum size, {min}, is more than its maximum, {max}"));
    }
    GroupSize { min, max }
}

fn labels(map: Field<'_>) -> Labels {
    for (key, value) in map.entries() {
        if let Some(fault) = validate::key_fault(key).or_else(|| validate::value_fault(value.text())) {
            value.refuse("", fault);
        }
    }
    map.labels()
}

/// With the effects as the APIs of EKS and GKE spell them.
fn api_taints(list: Field<'_>) -> Vec<Taint> {
    let taint = |entry: Field<'_>| {
        let effect = match entry.get("effect").text() {
            "NO_SCHEDULE" => Effect::NoSchedule,
            "PREFER_NO_SCHEDULE" => Effect::PreferNoSchedule,
            "NO_EXECUTE" => Effect::NoExecute,
            other => {
                entry.refuse(
                    "effect",
                    format!("unknown effect {other:?}; use NO_SCHEDULE, PREFER_NO_SCHEDULE or NO_EXECUTE"),
                );
                return None;
            }
        };
        Some(Taint::new(&required_name(entry, "key"), entry.get("value").text(), effect))
    };
    list.items().filter_map(taint).collect()
}

fn gib(field: Field<'_>) -> Option<i64> {
    whole_number(field).filter(|size| *size > 0).map(|size| i64::from(size) << 30)
}

impl NodeGroup {
    fn label(&mut self, key: &str, value: &str) {
        self.labels.insert(key.to_owned(), value.to_owned());
    }
}
