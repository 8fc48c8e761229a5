//! The order in which the workloads of an input get their room.

use std::collections::BTreeMap;

use super::checker::{Checker, Stage};
use super::draft::{Checked, Growing};
use super::remarks;
use crate::admit::quota::Charge;
use crate::advise::packed::Packed;
use crate::advise::request::Error;
use crate::diagnose::{Code, Remark, limits, nearest_miss};
use crate::kinds::Kind;
use crate::lint::{Entry, Phase};
use crate::model::{Workload, WorkloadKind};
use crate::simulate::controllers::horizontal_pod_autoscaler::{self, Limit};
use crate::simulate::controllers::rollout::{self, Stall};
use crate::simulate::{Branch, Cancelled, Held, Scaling};

pub(super) struct Release<'a> {
    pub entries: &'a [Entry],
    pub is_upgrade: bool,
    pub checker: Checker<'a>,
    /// For the hooks that run before the other objects of the input are there.
    pub early_base: &'a Branch<'a>,
}

/// What has been found so far. Each report is packed at once, since there may be thousands, each with hundreds of pools.
pub(super) struct Outcomes {
    pub packed: Packed,
    /// By the position of the entry.
    pub remarks: BTreeMap<usize, Vec<Remark>>,
    held: Held,
}

impl Outcomes {
    fn add(
        &mut self,
        position: usize,
        Checked { report, remarks, growing }: Checked,
    ) -> Result<Option<Growing>, Error> {
        self.packed.add_report(position, report)?;
        // Each becomes a finding, with a line of the file, and then a message.
        self.held.add(remarks.iter().map(|remark| 1000 + 3 * remark.message.len()).sum())?;
        self.remarks.insert(position, remarks);
        Ok(growing)
    }
}

impl Release<'_> {
    pub fn check(&self) -> Result<Outcomes, Error> {
        let mut phases: BTreeMap<Option<Phase>, Vec<usize>> = BTreeMap::new();
        for (position, entry) in self.entries.iter().enumerate() {
            phases.entry(entry.hook.as_ref().map(|hook| hook.phase(self.is_upgrade))).or_default().push(position);
        }
        let mut take = |phase: Option<Phase>| phases.remove(&phase).unwrap_or_default();
        let (mut stage, allowance) = (Stage::new(self.checker.base), self.checker.base.allowance());
        let mut checked = Outcomes { packed: Packed::new(allowance), remarks: BTreeMap::new(), held: allowance.hold() };

        // A hook has the room that there is in its own phase, and holds none after it.
        let scaling = &Scaling::new(self.early_base.cluster(), &[]);
        let (early, mut early_stage) =
            (Checker { base: self.early_base, scaling, ..self.checker }, Stage::new(self.early_base));
        for position in take(Some(Phase::Before)) {
            checked.add(position, early.check(&self.entries[position], position, &mut early_stage.fork())?)?;
            self.keep_job(position, &mut early_stage);
            self.keep_job(position, &mut stage);
        }
        let refused = self.place(&take(None), true, &mut stage, &mut checked)?;
        self.place(&refused, false, &mut stage, &mut checked)?;
        for position in take(Some(Phase::After)) {
            checked.add(position, self.checker.check(&self.entries[position], position, &mut stage.fork())?)?;
            self.keep_job(position, &mut stage);
        }
        for position in take(Some(Phase::Never)) {
            let mut outcome = self.checker.check(&self.entries[position], position, &mut stage.fork())?;
            if self.entries[position].is_valid() {
                outcome.excuse();
            }
            checked.add(position, outcome)?;
        }
        Ok(checked)
    }

    /// A controller whose pods a quota refuses tries again, and a later workload may give room back by then. With
    /// `may_defer`, such workloads are returned, and not placed.
    fn place(
        &self,
        positions: &[usize],
        may_defer: bool,
        stage: &mut Stage<'_>,
        checked: &mut Outcomes,
    ) -> Result<Vec<usize>, Error> {
        let cluster = self.checker.base.cluster();
        let has_quota =
            |entry: &Entry| may_defer && cluster.catalog().has(Kind::ResourceQuota, &entry.workload.namespace);
        let entries = || positions.iter().map(|&position| (position, &self.entries[position]));
        let deployed = entries().filter(|(_, entry)| has_quota(entry) && entry.is_deployed(cluster));
        let last_deployed: BTreeMap<_, _> =
            deployed.map(|(position, entry)| (&entry.workload.namespace, position)).collect();
        let (mut deferred, mut growing) = (Vec::new(), Vec::new());
        for (position, entry) in entries() {
            let may_gain = entry.workload.kind != WorkloadKind::Pod
                && last_deployed.get(&entry.workload.namespace) > Some(&position);
            let before = may_gain.then(|| stage.fork());
            let outcome = self.checker.check(entry, position, stage)?;
            match before.filter(|_| outcome.remarks.iter().any(|remark| remark.code == Code::QuotaExceeded)) {
                Some(before) => {
                    *stage = before;
                    deferred.push(position);
                }
                None => growing.extend(checked.add(position, outcome)?.map(|own| (position, own))),
            }
        }
        let mut scaling = stage.scaling(self.checker.scaling);
        for (position, own) in growing {
            let remarks = growth(&mut stage.branch, scaling.as_mut(), &self.entries[position].workload, &own)?;
            checked.remarks.entry(position).or_default().extend(remarks);
        }
        Ok(deferred)
    }

    /// A Job that has ended still counts against a quota on Jobs, until it is deleted.
    fn keep_job(&self, position: usize, stage: &mut Stage<'_>) {
        let (entry, catalog) = (&self.entries[position], self.checker.base.cluster().catalog());
        let Workload { kind, namespace, name, .. } = &entry.workload;
        if *kind == WorkloadKind::Job
            && entry.hook.as_ref().is_some_and(|hook| !hook.is_deleted)
            && catalog.object(Kind::Job, namespace, name).is_none()
        {
            stage.branch.charge_quota(namespace, &[Charge::object(Kind::Job)], 1);
        }
    }
}

/// What stops a rollout or a scale-up, in the room that the whole input leaves. On `scaling`, autoscalers act.
fn growth<'a>(
    branch: &mut Branch<'a>,
    scaling: Option<&mut Branch<'a>>,
    workload: &Workload,
    Growing { placed, is_scaled }: &Growing,
) -> Result<Vec<Remark>, Cancelled> {
    let mut remarks = Vec::new();
    let mut stall = if *is_scaled { None } else { rollout::stall(branch, workload, placed, nearest_miss)? };
    let lacks_a_node = matches!(stall, Some(Stall::NoSurge { limit: Limit::NoNode(_), .. }));
    let branch = scaling.unwrap_or(branch);
    if branch.scaling().is_some() && (lacks_a_node || *is_scaled) {
        stall = rollout::stall(branch, workload, placed, nearest_miss)?;
        if lacks_a_node && !matches!(stall, Some(Stall::NoSurge { .. })) {
            let message = "the surge pod of an update has no node, so each update waits for an autoscaler to bring one";
            remarks.push(Remark::new(Code::NeedsScaleUp, "spec.strategy", message));
        }
    }
    remarks.extend(stall.iter().flat_map(|stall| remarks::stall(branch.cluster(), stall, placed)));
    let next = |branch: &Branch<'_>| Some(placed.deployed.create_pod(branch, workload, placed.replicas).pod);
    let target = (&workload.namespace, &workload.as_owner());
    remarks.extend(
        horizontal_pod_autoscaler::shortfall(branch, target, placed.replicas, next, nearest_miss)?
            .map(|own| limits::shortfall(branch.cluster(), &own)),
    );
    Ok(remarks)
}
