//! Changes to a pod, or to a NodePool, after which a pool brings a node.

use serde_json::{Value as Json, json};

use super::edits::Draft;
use super::harm::Risk;
use super::subject::Subject;
use crate::api::latest::Fix;
use crate::api::latest::Target;
use crate::diagnose::near_miss;
use crate::kinds::Kind;
use crate::kinds::NodePool;
use crate::model::autoscaling::ValueSet;
use crate::model::words::listing;
use crate::model::{MEMORY, Name, format_amount};
use crate::place::Fit;
use crate::simulate::pools::{Obstacle, PoolId};
use crate::simulate::{Branch, PoolAnswer, autoscaler};

/// How many of the nearest pools a change is sought for, and how many changes are offered.
const MAX_POOLS: usize = 3;
const MAX_FIXES: usize = 3;
const CHANGES_POOL: &str = "changes the pool for every workload; make the change where the pool is defined too";
const DRIFTS: &str = "Karpenter replaces the pool's nodes that lack the label";

/// Pods that the autoscalers left without a node.
pub struct Refused<'r, 'a> {
    /// The branch before the pods were placed, and after. Autoscalers act on both.
    pub before: &'r Branch<'a>,
    pub after: &'r Branch<'a>,
    pub next: &'r Fit,
    pub answers: &'r [PoolAnswer],
    pub placeable: u32,
    /// Places a version of the object as written, and returns how many replicas have a node.
    pub place: &'r dyn Fn(&Json, &mut Branch<'_>) -> Option<u32>,
}

/// Fixes that place every replica come first, and of those the most harmless.
pub fn scale_up_fixes(subject: &Subject<'_>, refused: &Refused<'_, '_>) -> Vec<Fix> {
    let is_definite = |obstacle: &Obstacle| obstacle.is_sure() || obstacle.is_passing();
    let mut nearest =
        Vec::from_iter(refused.answers.iter().filter(|answer| answer.obstacle().is_some_and(is_definite)));
    nearest.sort_by_key(|answer| answer.distance());
    let mut fixes: Vec<(Risk, Fix)> = Vec::new();
    for answer in nearest.into_iter().take(MAX_POOLS).take_while(|_| refused.before.go_on().is_ok()) {
        let of_pool = to_pool(subject, refused, answer).map(|fix| (Risk::Dedicated, fix));
        for (risk, fix) in to_pod(subject, refused, answer).into_iter().chain(of_pool) {
            if fixes.iter().all(|(_, known)| !known.is_same_change(&fix)) {
                fixes.push((risk, fix));
            }
        }
    }
    fixes.sort_by_key(|(risk, fix)| (!fix.is_correction, fix.placeable < subject.replicas, *risk));
    fixes.into_iter().take(MAX_FIXES).map(|(_, fix)| fix).collect()
}

/// The edits that would let the pod onto the node that this pool comes nearest to bringing.
fn to_pod(subject: &Subject<'_>, refused: &Refused<'_, '_>, answer: &PoolAnswer) -> Option<(Risk, Fix)> {
    if answer.obstacles.iter().any(Obstacle::is_passing) {
        return None;
    }
    let mut branch = refused.after.fork();
    let slot = autoscaler::add_nearest_node(&mut branch, answer.pool, refused.next.pod())?;
    let fit = branch.fit(refused.next.pod().clone());
    let mut draft = Draft::new(subject.object.clone(), subject.kind, &subject.untouchable);
    draft.edit_for(branch.cluster(), &fit, slot)?;
    let mut trial = refused.before.fork();
    let placeable = (refused.place)(&subject.as_written(&draft.object), &mut trial)
        .filter(|placeable| *placeable > refused.placeable)?;
    let launches = &trial.scale_ups.launches;
    let pool = trial.scaling()?.pools(trial.cluster()).name(launches.last()?.pool);
    let fix = subject.fix(&draft, format!("{}, for which {pool} brings a node", draft.summary()));
    Some((draft.worst_risk(), Fix { placeable, feasible_nodes: launches.len() as u32, ..fix }))
}

/// A NodePool with some edits made.
struct PoolDraft {
    spec: NodePool,
    operations: Vec<Json>,
    steps: Vec<String>,
    drifts: bool,
}

fn to_pool(subject: &Subject<'_>, refused: &Refused<'_, '_>, answer: &PoolAnswer) -> Option<Fix> {
    let PoolId::Karpenter(index) = answer.pool else { return None };
    let (cluster, scaling) = (refused.before.cluster(), refused.before.scaling()?);
    let (known, object) = (scaling.pools(cluster), subject.as_written(&subject.object));
    let pool = &known.node_pools[index];
    let run = |spec: &NodePool| {
        let mut trial =
            refused.before.with_scaling(Some(scaling.with_pools(known.with_node_pool(cluster, index, spec))));
        let placeable = (refused.place)(&object, &mut trial).filter(|placeable| *placeable > refused.placeable)?;
        Some((trial, placeable))
    };
    let mut draft = PoolDraft { spec: pool.spec.clone(), operations: Vec::new(), steps: Vec::new(), drifts: false };
    let is_slip = |key: &Name, wanted: &ValueSet| {
        let values = Vec::from_iter(wanted.listed().into_iter().flatten().map(ToString::to_string));
        let is_near_in = |pool: &NodePool| match pool.offers.get(key).and_then(ValueSet::listed) {
            Some(offered) => {
                offered.iter().any(|real| values.iter().any(|value| near_miss::is_mistyped(key, value, real)))
            }
            None => {
                near_miss::name(key, pool.requirement_keys.iter().chain(&pool.label_keys).map(Name::as_str)).is_some()
            }
        };
        near_miss::meant_label(cluster.nodes(), key, &values).is_some_and(|meant| meant.is_sure)
            || known.node_pools.iter().any(|pool| is_near_in(&pool.spec))
    };
    let mut is_limited = false;
    for obstacle in &answer.obstacles {
        match obstacle {
            Obstacle::Undeclared { key, wanted } | Obstacle::Requirement { key, wanted, .. }
                if is_slip(key, wanted) =>
            {
                return None;
            }
            Obstacle::Undeclared { key, wanted } => draft.declare(key, wanted)?,
            Obstacle::Requirement { key, wanted, .. } => draft.allow(key, wanted)?,
            Obstacle::VolumeElsewhere { key, wanted, .. } => draft.allow(key, wanted)?,
            Obstacle::Topology { key, open, .. } if !open.is_empty() => draft.allow(key, &ValueSet::of(open))?,
            Obstacle::Limit { .. } => is_limited = true,
            _ => return None,
        }
    }
    if is_limited {
        // The nodes that would come without limits show what the limits have to be.
        let mut unlimited = draft.spec.clone();
        unlimited.limits.values_mut().for_each(|limit| *limit = i64::MAX);
        let (trial, _) = run(&unlimited)?;
        for (resource, limit) in &pool.spec.limits {
            let needed = trial.scaling()?.used(index, resource);
            if needed > *limit {
                draft.raise(resource, needed);
            }
        }
    }
    let (trial, placeable) = run(&draft.spec)?;
    let operations = Json::from(draft.operations).to_string();
    let mut caution = if draft.drifts { format!("{CHANGES_POOL}; {DRIFTS}") } else { CHANGES_POOL.to_owned() };
    // An explain asks the autoscalers for one pod at a time.
    if is_limited && subject.applier.is_some() && subject.replicas > placeable {
        caution = format!("this is enough for one more pod, and others that are Pending may need more; {caution}");
    }
    Some(Fix {
        target: Some(Target::new(Kind::NodePool.as_str(), "", &pool.name)),
        summary: format!("in NodePool {}, {}", pool.name, draft.steps.join("; ")),
        command: Some(format!(
            "kubectl patch nodepool --type=json -p {}",
            shlex::try_join([&operations, "--", &pool.name]).ok()?
        )),
        caution: Some(caution),
        feasible_nodes: trial.scale_ups.launches.len() as u32,
        placeable,
        ..Fix::default()
    })
}

impl PoolDraft {
    const REQUIREMENTS: &str = "/spec/template/spec/requirements";

    fn declare(&mut self, key: &Name, wanted: &ValueSet) -> Option<()> {
        let values = wanted.listed()?;
        let requirement =
            json!({"key": key.as_str(), "operator": "In", "values": Vec::from_iter(values.iter().map(Name::as_str))});
        self.operations.push(if self.spec.requirement_keys.is_empty() {
            json!({"op": "add", "path": Self::REQUIREMENTS, "value": [requirement]})
        } else {
            json!({"op": "add", "path": format!("{}/-", Self::REQUIREMENTS), "value": requirement})
        });
        self.spec.requirement_keys.push(key.clone());
        self.spec.offers.add(key, wanted.clone());
        self.steps.push(format!("add the requirement {key} {wanted}"));
        self.drifts = true;
        Some(())
    }

    /// Only where one `In` requirement says all that the pool says of `key`.
    fn allow(&mut self, key: &Name, wanted: &ValueSet) -> Option<()> {
        let mut positions = (0..).zip(&self.spec.requirement_keys).filter(|(_, required)| *required == key);
        let (position, _): (usize, _) =
            positions.next().filter(|_| positions.next().is_none() && !self.spec.label_keys.contains(key))?;
        let (offered, wanted) =
            (self.spec.offers.get(key)?.listed().filter(|values| !values.is_empty())?, wanted.listed()?);
        let (added, all) = (Vec::from_iter(wanted.difference(offered)), ValueSet::of(offered.union(wanted)));
        // The pool that is patched may have its requirements in another order than the one that was read.
        self.operations.push(
            json!({"op": "test", "path": format!("{}/{position}/key", Self::REQUIREMENTS), "value": key.as_str()}),
        );
        for value in &added {
            let path = format!("{}/{position}/values/-", Self::REQUIREMENTS);
            self.operations.push(json!({"op": "add", "path": path, "value": value.as_str()}));
        }
        self.steps.push(format!("add {} to the values of {key}", listing(added, 4)));
        self.spec.offers.set(key, all);
        Some(())
    }

    fn raise(&mut self, resource: &Name, needed: i64) {
        let unit: i64 = if resource == MEMORY { 1 << 30 } else { 1 };
        let limit = needed.saturating_add(unit - 1) / unit * unit;
        let (amount, step) = (format_amount(resource, limit), resource.replace('~', "~0").replace('/', "~1"));
        self.operations.push(json!({"op": "replace", "path": format!("/spec/limits/{step}"), "value": amount}));
        self.steps.push(format!("raise the {resource} limit to {amount}"));
        self.spec.limits.insert(resource.clone(), limit);
    }
}
