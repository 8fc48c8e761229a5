//! The order in which the workloads of an input get their room.

use std::collections::BTreeMap;

use super::checker::{Checker, Stage};
use super::draft::Checked;
use super::remarks;
use crate::admit::quota::Charge;
use crate::advise::packed::Packed;
use crate::advise::request::Error;
use crate::diagnose::{Code, Remark, limits, nearest_miss};
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::lint::{Entry, Phase};
use crate::model::{Workload, WorkloadKind};
use crate::simulate::controllers::replicas::Placed;
use crate::simulate::controllers::{horizontal_pod_autoscaler, rollout};
use crate::simulate::{Branch, Cancelled, Held};

pub(super) struct Release<'a> {
    pub entries: &'a [Entry],
    pub is_upgrade: bool,
    pub checker: Checker<'a>,
    /// For the hooks that run before the other objects of the input are there.
    pub early_base: &'a Branch<'a>,
}

pub(super) fn is_deployed(cluster: &Cluster, entry: &Entry) -> bool {
    let workload = &entry.workload;
    entry.hook().is_none()
        && (cluster.catalog().workload(&workload.namespace, &workload.as_owner()).is_some()
            || !cluster.pods_of_workload(workload).is_empty())
}

/// What has been found so far. Each report is packed at once, since there may be thousands, each with hundreds of pools.
pub(super) struct Outcomes {
    pub packed: Packed,
    /// By the position of the entry.
    pub remarks: BTreeMap<usize, Vec<Remark>>,
    held: Held,
}

impl Outcomes {
    fn add(&mut self, position: usize, Checked { report, remarks, placed }: Checked) -> Result<Option<Placed>, Error> {
        self.packed.add_report(position, report)?;
        // Each becomes a finding, with a line of the file, and then a message.
        self.held.add(remarks.iter().map(|remark| 1000 + 3 * remark.message.len()).sum())?;
        self.remarks.insert(position, remarks);
        Ok(placed)
    }
}

impl Release<'_> {
    pub fn check(&self) -> Result<Outcomes, Error> {
        let mut phases: BTreeMap<Option<Phase>, Vec<usize>> = BTreeMap::new();
        for (position, entry) in self.entries.iter().enumerate() {
            phases.entry(entry.hook().map(|hook| hook.phase(self.is_upgrade))).or_default().push(position);
        }
        let mut take = |phase: Option<Phase>| phases.remove(&phase).unwrap_or_default();
        let (mut stage, allowance) = (Stage::new(self.checker.base), self.checker.base.allowance());
        let mut checked = Outcomes { packed: Packed::new(allowance), remarks: BTreeMap::new(), held: allowance.hold() };

        // A hook has the room that there is in its own phase, and holds none after it.
        let (early, mut early_stage) = (Checker { base: self.early_base, ..self.checker }, Stage::new(self.early_base));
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
        let deployed = entries().filter(|(_, entry)| has_quota(entry) && is_deployed(cluster, entry));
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
                None => growing.extend(
                    checked.add(position, outcome)?.filter(Placed::is_complete).map(|placed| (position, placed)),
                ),
            }
        }
        for (position, placed) in growing {
            checked.remarks.entry(position).or_default().extend(growth(
                &mut stage.branch,
                &self.entries[position].workload,
                &placed,
            )?);
        }
        Ok(deferred)
    }

    /// A Job that has ended still counts against a quota on Jobs, until it is deleted.
    fn keep_job(&self, position: usize, stage: &mut Stage<'_>) {
        let (entry, catalog) = (&self.entries[position], self.checker.base.cluster().catalog());
        let Workload { kind, namespace, name, .. } = &entry.workload;
        if *kind == WorkloadKind::Job
            && entry.hook().is_some_and(|hook| !hook.is_deleted)
            && catalog.object(Kind::Job, namespace, name).is_none()
        {
            stage.branch.charge_quota(namespace, &[Charge::Object(Kind::Job)], 1);
        }
    }
}

/// What stops a rollout or a scale-up, in the room that the whole input leaves.
fn growth(branch: &mut Branch<'_>, workload: &Workload, placed: &Placed) -> Result<Vec<Remark>, Cancelled> {
    let mut remarks = Vec::new();
    if let Some(stall) = rollout::stall(branch, workload, placed, nearest_miss)? {
        remarks.extend(remarks::stall(branch.cluster(), &stall, placed));
    }
    let next = |branch: &Branch<'_>| Some(placed.deployed.create_pod(branch, workload, placed.replicas).pod);
    let target = (&workload.namespace, &workload.as_owner());
    if let Some(shortfall) = horizontal_pod_autoscaler::shortfall(branch, target, placed.replicas, next, nearest_miss)?
    {
        remarks.push(limits::shortfall(branch.cluster(), &shortfall));
    }
    Ok(remarks)
}
