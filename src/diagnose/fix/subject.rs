//! What is to be fixed, and how a version of it fares.

use serde_json::Value as Json;
use serde_json::json;

use super::edits::Draft;
use super::harm::{Risk, Untouchable};
use super::merge_patch;
use crate::api::latest::Fix;
use crate::api::latest::Target;
use crate::api::patch;
use crate::diagnose::pools::Pools;
use crate::index::{Cluster, SlotSet};
use crate::kinds::{Link, PodGroup};
use crate::manifest::{Tree, repeats_nothing_private};
use crate::model::WorkloadKind;
use crate::place::Fit;
use crate::simulate::Branch;

/// The index keeps only a part of their items, so a merge patch that repeated one would lose the rest.
const PRUNED_LISTS: [&str; 3] = ["containers", "initContainers", "volumes"];

/// How a workload fares.
pub struct Evaluation {
    /// The cluster with its replicas placed.
    pub cluster: Cluster,
    /// For the first replica that is left over, or the last one.
    pub next: Fit,
    pub feasible: SlotSet,
    pub placeable: u32,
}

/// What brings a change to the pods of an object that is in a cluster.
pub trait Applier {
    /// Makes any further change that it takes to get there, and says what that is.
    fn amend(&self, edited: &mut Json) -> Option<String>;
    /// Adds the command, and what else running it does.
    fn finish(&self, fix: Fix) -> Fix;
}

/// The object to fix.
pub struct Subject<'a> {
    /// The object as written, or for an operator's resource, one group of its pods in the shape of a workload.
    pub object: Json,
    pub kind: &'a WorkloadKind,
    /// For such a group: the resource as written, and how the group comes from it.
    pub resource: Option<(Json, &'a PodGroup)>,
    pub target: Target,
    /// For an object of the cluster, whose JSON here has only its placement fields.
    pub applier: Option<&'a dyn Applier>,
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

    /// The edits of `draft` as a patch, and what came of them in `trial`.
    pub(super) fn tried(&self, draft: &Draft<'_>, summary: String, trial: &Evaluation) -> Fix {
        Fix { feasible_nodes: trial.feasible.len() as u32, placeable: trial.placeable, ..self.fix(draft, summary) }
    }

    /// The edits of `draft` as a patch. What comes of them is left to fill in.
    pub(super) fn fix(&self, draft: &Draft<'_>, summary: String) -> Fix {
        let cautions: Vec<&str> = draft.risks.iter().rev().filter_map(|risk| risk.caution()).collect();
        let lead = if draft.worst_risk() >= Risk::Loosens { "last resort: " } else { "" };
        let caution = (!cautions.is_empty()).then(|| format!("{lead}{}", cautions.join("; ")));
        let is_correction = draft.corrected.is_some()
            && draft.worst_risk() < Risk::Loosens
            && draft.risks.range(Risk::Guess..=Risk::OtherUnit).next().is_none();
        let mut fix = Fix { summary, caution, is_correction, target: Some(self.target.clone()), ..Fix::default() };
        let (old, mut new) = (self.as_written(&self.object), self.as_written(&draft.object));
        fix.summary.extend(self.applier.and_then(|applier| applier.amend(&mut new)).map(|step| format!("; {step}")));
        let changes = merge_patch::between(&old, &new);
        let tree = Tree::from_json(&changes.clone().into());
        let spec = tree.at(self.kind.template_path()).and_then(|template| template.get("spec"));
        let pruned = PRUNED_LISTS
            .iter()
            .filter(|list| self.applier.is_some() && spec.is_some_and(|spec| spec.get(list).is_some()));
        let guards = Vec::from_iter(pruned.flat_map(|list| self.name_tests(&old, list)));
        if guards.is_empty() && repeats_nothing_private(&tree, !self.is_rendered) {
            fix.patch = Some(patch::to_struct(&changes));
            fix.yaml = Some(merge_patch::to_yaml(&changes));
        } else if let Ok(Json::Array(operations)) = serde_json::to_value(json_patch::diff(&old, &new)) {
            let is_needed = |guard: &&Json| {
                let item = guard["path"].as_str().unwrap_or_default().trim_end_matches("name");
                operations.iter().any(|operation| operation["path"].as_str().is_some_and(|path| path.starts_with(item)))
            };
            let all = guards.iter().filter(is_needed).chain(&operations);
            fix.json_patch = all.filter_map(Json::as_object).map(patch::to_struct).collect();
        }
        match self.applier {
            Some(applier) => applier.finish(fix),
            None => fix,
        }
    }

    /// The object that is patched may have its containers in another order than the one that was read.
    fn name_tests(&self, object: &Json, list: &str) -> Vec<Json> {
        let pointer = format!("/{}/{list}", self.kind.spec_path().replace('.', "/"));
        let items = object.pointer(&pointer).and_then(Json::as_array).into_iter().flatten().enumerate();
        items.map(|(position, item)| json!({"op": "test", "path": format!("{pointer}/{position}/name"), "value": item["name"]})).collect()
    }
}
