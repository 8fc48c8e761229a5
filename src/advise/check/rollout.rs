//! Whether a rolling update can get from the old pods to the new ones. The end state may fit and the way there not.

use std::sync::Arc;

use super::placement::{Placed, Site};
use crate::admit::{self, Replica};
use crate::advise::findings::Remark;
use crate::advise::why::nearest_miss;
use crate::advise::{Code, Error, Severity, count};
use crate::index::Cluster;
use crate::model::{Pod, Strategy, Workload, WorkloadKind};
use crate::place::{Fit, Order, Placer, Rules};

/// `cluster` holds the pods of `placed`.
pub(super) fn stall(
    site: Site<'_>,
    cluster: &Cluster,
    workload: &Workload,
    placed: &Placed,
) -> Result<Option<Remark>, Error> {
    let Strategy::Rolling { max_surge, max_unavailable } = workload.strategy else { return Ok(None) };
    if site.rules == Rules::Node || !placed.is_complete() || placed.replicas == 0 {
        return Ok(None);
    }
    // If this input changes the template, the old pods are the running ones. If not, the next change will find these.
    let is_due = placed.deployed.is_changed && !placed.deployed.running.is_empty();
    let mut start = cluster.clone();
    let mut old: Vec<Arc<Pod>> = placed.pods.iter().filter_map(|key| cluster.pods().get(key)).cloned().collect();
    if is_due {
        old.iter().for_each(|pod| drop(start.remove_pod(&pod.key())));
        old.clone_from(&placed.deployed.running);
        old.iter().for_each(|pod| start.put_pod(Arc::clone(pod)));
    }
    let new = Arc::new(admit::admit(&start, workload, Replica { index: 0, revision: "next" }).pod);

    let (field, cause) = if workload.kind == WorkloadKind::DaemonSet {
        ("spec.updateStrategy", (!max_surge.is_zero()).then(|| crowded_daemon(&start, &old, new)).flatten())
    } else {
        let surge = max_surge.rounded_up(placed.replicas);
        let unavailable = max_unavailable.rounded_down(placed.replicas).max(u32::from(surge == 0));
        let rollout = Rollout { site, start: &start, old: &old, new, replicas: placed.replicas, surge };
        ("spec.strategy", rollout.diagnose(unavailable)?)
    };
    let (when, severity) =
        if is_due { ("this update", Severity::Error) } else { ("the next update", Severity::Warning) };
    Ok(cause.map(|cause| {
        Remark::new(Code::RolloutStalls, field, format!("all replicas fit, but {when} will stall: {cause}"))
            .with_severity(severity)
    }))
}

fn crowded_daemon(cluster: &Cluster, old: &[Arc<Pod>], new: Arc<Pod>) -> Option<String> {
    let mut spec = (*new.spec).clone();
    spec.spread.clear();
    let fit = Fit::new(cluster, Arc::new(Pod { spec: Arc::new(spec), ..(*new).clone() }), Rules::All);
    let hosts = cluster.nodes().set_of(old.iter().filter_map(|pod| cluster.slot_under(pod)));
    let crowded = hosts.intersection(fit.allowed()).without(&fit.feasible()).len();
    (crowded > 0).then(|| {
        format!(
            "on {} the surge pod does not fit beside the old one. Set maxSurge: 0 and maxUnavailable: 1",
            count(crowded, "node")
        )
    })
}

struct Rollout<'a> {
    site: Site<'a>,
    start: &'a Cluster,
    old: &'a [Arc<Pod>],
    new: Arc<Pod>,
    replicas: u32,
    surge: u32,
}

impl Rollout<'_> {
    /// Why it stalls and what to change, if it does.
    fn diagnose(&self, unavailable: u32) -> Result<Option<String>, Error> {
        let Some(stuck) = self.run(unavailable)? else { return Ok(None) };
        let why = nearest_miss(&stuck, &Fit::new(&stuck, Arc::clone(&self.new), Rules::All));
        let mut advice = "Use strategy.type: Recreate, or make room".to_owned();
        let doublings = std::iter::successors(unavailable.checked_add(1), |more| more.checked_mul(2));
        for more in doublings.take_while(|more| *more <= self.replicas) {
            if self.run(more)?.is_none() {
                advice = format!("Set strategy.rollingUpdate.maxUnavailable: {more}");
                break;
            }
        }
        Ok(Some(format!(
            "the surge pod has no node ({why}), and with maxUnavailable at {unavailable} no old pod may leave. {advice}"
        )))
    }

    /// Does what the Deployment controller would, and returns the cluster where it gets stuck.
    fn run(&self, unavailable: u32) -> Result<Option<Cluster>, Error> {
        let mut cluster = self.start.clone();
        let (mut old, mut updated) = (self.old, 0_u32);
        loop {
            let mut placer = Placer::new(&cluster, Arc::clone(&self.new), Rules::All, self.site.policy, Order::Likely);
            let allowed = self.replicas.min(self.replicas.saturating_add(self.surge).saturating_sub(old.len() as u32));
            while updated < allowed && placer.place(&mut cluster, None, None).is_some() {
                self.site.cancel.check()?;
                updated += 1;
            }
            if updated == self.replicas || old.is_empty() {
                return Ok(None);
            }
            let spare = (old.len() as u32 + updated).saturating_sub(self.replicas.saturating_sub(unavailable));
            let (leaving, staying) = old.split_at(old.len().min(spare as usize));
            if leaving.is_empty() {
                return Ok(Some(cluster));
            }
            leaving.iter().for_each(|pod| drop(cluster.remove_pod(&pod.key())));
            old = staying;
        }
    }
}
