//! What is to be fixed, and how a version of it fares.

use serde_json::Value as Json;

use super::edits::Draft;
use super::harm::{Risk, Untouchable};
use super::merge_patch;
use crate::api::latest::Fix;
use crate::api::patch;
use crate::diagnose::pools::Pools;
use crate::index::{Cluster, SlotSet};
use crate::kinds::{Link, PodGroup};
use crate::manifest::{Tree, repeats_nothing_private};
use crate::model::WorkloadKind;
use crate::place::Fit;
use crate::simulate::Branch;

/// How a workload fares.
pub struct Evaluation {
    /// The cluster with its replicas placed.
    pub cluster: Cluster,
    /// For the first replica that is left over, or the last one.
    pub next: Fit,
    pub feasible: SlotSet,
    pub placeable: u32,
}

/// The object to fix.
pub struct Subject<'a> {
    /// The object as written, or for an operator's resource, one group of its pods in the shape of a workload.
    pub object: Json,
    pub kind: &'a WorkloadKind,
    /// For such a group: the resource as written, and how the group comes from it.
    pub resource: Option<(Json, &'a PodGroup)>,
    pub untouchable: Untouchable,
    /// It comes from a chart, where even an image may have been given with `--set`.
    pub is_rendered: bool,
    /// Before it is placed.
    pub branch: &'a Branch<'a>,
    pub pools: &'a Pools,
    pub replicas: u32,
    /// Tries a version of the object as written, on `branch` or on a fork with changed nodes; `None` if it would be refused.
    pub evaluate: &'a dyn Fn(&Json, Option<&Branch<'_>>) -> Option<Evaluation>,
}

impl Subject<'_> {
    /// What was written, with the edits that make `object` into `edited`.
    pub(super) fn as_written(&self, edited: &Json) -> Json {
        let Some((resource, group)) = &self.resource else { return edited.clone() };
        let mut resource = resource.clone();
        let changed: Vec<&Link> =
            group.links.iter().filter(|link| self.object.pointer(&link.to) != edited.pointer(&link.to)).collect();
        for link in changed.iter().filter(|link| !changed.iter().any(|other| other.is_within(link))) {
            merge_patch::carry_over(&mut resource, &link.from, self.object.pointer(&link.to), edited.pointer(&link.to));
        }
        resource
    }

    /// The edits of `draft` as a patch. What comes of them is left to fill in.
    pub(super) fn fix(&self, draft: &Draft<'_>, summary: String) -> Fix {
        let cautions: Vec<&str> = draft.risks.iter().rev().filter_map(|risk| risk.caution()).collect();
        let lead = if draft.worst_risk() >= Risk::Loosens { "last resort: " } else { "" };
        let caution = (!cautions.is_empty()).then(|| format!("{lead}{}", cautions.join("; ")));
        let mut fix = Fix { summary, caution, ..Fix::default() };
        let (old, new) = (self.as_written(&self.object), self.as_written(&draft.object));
        let changes = merge_patch::between(&old, &new);
        if repeats_nothing_private(&Tree::from_json(&changes.clone().into()), !self.is_rendered) {
            fix.patch = Some(patch::to_struct(&changes));
            fix.yaml = Some(merge_patch::to_yaml(&changes));
        } else if let Ok(Json::Array(operations)) = serde_json::to_value(json_patch::diff(&old, &new)) {
            fix.json_patch = operations.iter().filter_map(Json::as_object).map(patch::to_struct).collect();
        }
        fix
    }
}
