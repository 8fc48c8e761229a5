//! `kubectl drain`, and the eviction API behind it.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use super::budgets::Budgets;
use super::jobs::Exit;
use super::replay::{Replay, affected, pod_id};
use crate::advise::{Code, Error, count, listing};
use crate::api::latest::Drain;
use crate::index::{Cluster, Coverage, Slot};
use crate::kinds::Kind;
use crate::model::{LabelSelector, NotChecked, Pod, Rule, Volume};

enum Treatment {
    Evict,
    Leave(&'static str),
    Refuse(&'static str),
}

/// kubectl's filters, in its order.
fn treatment(cluster: &Cluster, pod: &Pod, flags: &Drain) -> Treatment {
    if let Some(owner) = pod.owner.as_ref().filter(|owner| owner.kind == Kind::DaemonSet.as_str()) {
        let is_orphan = cluster.coverage(Kind::DaemonSet) == Coverage::Listed
            && cluster.catalog().workload(&pod.namespace, owner).is_none();
        match (is_orphan, flags) {
            (true, Drain { force: false, .. }) => {
                return Treatment::Refuse("its DaemonSet no longer exists (use --force to delete it)");
            }
            (true, _) => {}
            (false, Drain { ignore_daemonsets: true, .. }) => {
                return Treatment::Leave("a DaemonSet's pod, which drain leaves running");
            }
            (false, _) => {
                return Treatment::Refuse("a DaemonSet manages it (use --ignore-daemonsets to leave it running)");
            }
        }
    }
    if pod.is_mirror {
        Treatment::Leave("a static pod, which drain leaves running")
    } else if has_local_data(pod) && !flags.delete_emptydir_data {
        Treatment::Refuse("it has local storage in an emptyDir (use --delete-emptydir-data to lose it)")
    } else if pod.owner.is_none() && !flags.force {
        Treatment::Refuse("it has no controller (use --force to delete it for good)")
    } else {
        Treatment::Evict
    }
}

fn has_local_data(pod: &Pod) -> bool {
    pod.spec.volumes.contains(&Volume::EmptyDir)
}

pub(super) fn run(replay: &mut Replay<'_>, slots: &[Slot], flags: &Drain) -> Result<(), Error> {
    let before = replay.before;
    let is_unseen = !flags.disable_eviction && before.coverage(Kind::Pod) == Coverage::Listed;
    replay.gaps.extend(
        before
            .why_unknown(Kind::PodDisruptionBudget)
            .filter(|_| is_unseen)
            .map(|why| NotChecked::new(Rule::PodDisruptionBudget, why)),
    );
    let selector = match flags.pod_selector.as_str() {
        "" => LabelSelector::default(),
        text => LabelSelector::parse(text).map_err(|cause| Error::Refused(format!("--pod-selector: {cause}")))?,
    };
    let mut drainer = Drainer {
        budgets: Budgets::new(before),
        unreplaced: HashMap::default(),
        asks_budgets: !flags.disable_eviction,
    };
    for &slot in slots {
        let node = &before.nodes().node(slot).name;
        let (mut leaving, mut refused) = (Vec::new(), Vec::new());
        for pod in replay.residents(slot) {
            match treatment(before, pod, flags) {
                _ if !selector.matches(&pod.labels) => {
                    if !pod.is_terminating {
                        replay.staying.push(affected(pod, node, "--pod-selector does not match it"));
                    }
                }
                Treatment::Refuse(_) if pod.is_terminating && flags.skip_wait_for_delete_timeout > 0 => {
                    let seconds = flags.skip_wait_for_delete_timeout;
                    let message = format!(
                        "kubectl refuses over {} unless it has been terminating for more than {seconds} s",
                        pod.key()
                    );
                    replay.gaps.push(NotChecked::new(Rule::Drain, message));
                }
                // It meets kubectl's filters like any other, but is on its way out already.
                Treatment::Evict | Treatment::Leave(_) if pod.is_terminating => {}
                Treatment::Evict => leaving.push(pod),
                Treatment::Leave(reason) => replay.staying.push(affected(pod, node, reason)),
                Treatment::Refuse(reason) => refused.push(affected(pod, node, reason)),
            }
        }
        if refused.is_empty() {
            drainer.drain(replay, node, leaving)?;
            continue;
        }
        let mut message = format!(
            "kubectl refuses over {}, so it cordons the node and evicts nothing",
            listing(refused.iter().map(|pod| &pod.name), 3)
        );
        if let Some((pod, cause)) = leaving.iter().find_map(|pod| Some((pod, drainer.objection(replay, pod)?))) {
            message += &format!(". Beyond that, {} is held: {cause}", pod.name);
        }
        replay.findings.push(Code::DrainRefused.about(format!("Node/{node}"), message));
        replay.blocked.extend(refused);
    }
    if flags.disable_eviction {
        let deleted = replay.departures.iter().map(|departure| vec![departure.pod]);
        replay.findings.extend(Budgets::new(before).bypassed("--disable-eviction deletes", deleted));
    }
    replay.retry_stuck()
}

struct Drainer<'a> {
    budgets: Budgets<'a>,
    /// For each budget, the departures whose replacements have yet to give it its health back.
    unreplaced: HashMap<usize, Vec<usize>>,
    /// Whether pods go through the eviction API, rather than being deleted.
    asks_budgets: bool,
}

impl Drainer<'_> {
    /// kubectl retries each refused eviction, so a budget that recovers only delays it.
    fn drain<'a>(&mut self, replay: &mut Replay<'a>, node: &str, mut pods: Vec<&'a Arc<Pod>>) -> Result<(), Error> {
        let mut delayed = BTreeSet::new();
        let mut rounds = 0;
        loop {
            let (count, reason): (usize, Arc<str>) = (
                pods.len(),
                if rounds == 0 {
                    "drained".into()
                } else {
                    format!("drained in round {}, once its budget allows", rounds + 1).into()
                },
            );
            pods.retain(|pod| {
                let is_held = self.objection(replay, pod).is_some();
                if !is_held {
                    delayed.extend(self.budgets.covering(pod).first().copied().filter(|_| rounds > 0));
                    self.evict(replay, pod, Arc::clone(&reason));
                }
                is_held
            });
            if pods.len() < count {
                rounds += 1;
                replay.replace_waiting()?;
            } else if !self.retry_for(replay, &pods)? {
                break;
            }
        }
        let object = format!("Node/{node}");
        if !delayed.is_empty() {
            let names = listing(delayed.into_iter().map(|budget| self.budgets.get(budget).key.to_string()), 3);
            let message = format!(
                "the drain takes {}, each waiting for replacements to be Ready, because of PodDisruptionBudget {names}",
                count(rounds, "round")
            );
            replay.findings.push(Code::DrainWaits.about(&object, message));
        }
        if !pods.is_empty() {
            let message = format!("the drain hangs for ever on {}", listing(pods.iter().map(|pod| &pod.name), 3));
            replay.findings.push(Code::DrainHangs.about(&object, message));
        }
        let blocked: Vec<_> =
            pods.iter().filter_map(|pod| Some(affected(pod, node, self.objection(replay, pod)?))).collect();
        replay.blocked.extend(blocked);
        Ok(())
    }

    /// Tries once more the replacements that the budgets of `held` pods wait for. Returns whether any got a node.
    fn retry_for(&mut self, replay: &mut Replay<'_>, held: &[&Arc<Pod>]) -> Result<bool, Error> {
        let budgets: BTreeSet<usize> = held.iter().flat_map(|pod| self.budgets.covering(pod).to_vec()).collect();
        let unreplaced = budgets.iter().filter_map(|budget| self.unreplaced.get(budget)).flatten().copied();
        let awaited: Vec<usize> = unreplaced.filter(|&index| replay.departures[index].is_waiting).collect();
        replay.try_placing(&awaited)?;
        Ok(awaited.iter().any(|&index| replay.departures[index].to.is_some()))
    }

    /// Why the eviction API would refuse now.
    fn objection(&mut self, replay: &Replay<'_>, pod: &Pod) -> Option<String> {
        if !self.asks_budgets {
            return None;
        }
        let covering = self.budgets.covering(pod).to_vec();
        let [budget] = covering[..] else {
            let names = listing(covering.iter().map(|&budget| self.budgets.get(budget).key.name.clone()), 3);
            return (pod.has_started && covering.len() > 1).then(|| {
                format!("more than one PodDisruptionBudget selects it ({names}), which the eviction API refuses")
            });
        };
        self.recover(replay, budget);
        let status = self.budgets.get(budget);
        let is_dispensable = !pod.is_ready
            && (status.always_allows_unhealthy || (status.healthy >= status.desired && status.desired > 0));
        (pod.has_started && !is_dispensable && status.allowed() == 0).then(|| {
            format!(
                "PodDisruptionBudget {} allows no disruption: {} healthy, and it needs {}",
                status.key.name, status.healthy, status.desired
            )
        })
    }

    fn evict<'a>(&mut self, replay: &mut Replay<'a>, pod: &'a Pod, reason: Arc<str>) {
        if let Some(&budget) = self.budgets.covering(pod).first().filter(|_| pod.is_ready) {
            let status = self.budgets.get(budget);
            status.healthy = status.healthy.saturating_sub(1);
            self.unreplaced.entry(budget).or_default().push(replay.departures.len());
        }
        if has_local_data(pod) {
            replay
                .findings
                .push(Code::LocalDataLost.about(pod_id(pod), format!("{} loses the data in its emptyDir", pod.name)));
        }
        replay.evict(pod, 0, reason, if self.asks_budgets { Exit::Evicted } else { Exit::Deleted });
    }

    /// The replacement of a Ready pod is taken to become Ready once it has a node.
    fn recover(&mut self, replay: &Replay<'_>, budget: usize) {
        let Some(unreplaced) = self.unreplaced.get_mut(&budget) else { return };
        let replaced = unreplaced.extract_if(.., |index| replay.departures[*index].to.is_some());
        self.budgets.get(budget).healthy += replaced.count() as u32;
    }
}
