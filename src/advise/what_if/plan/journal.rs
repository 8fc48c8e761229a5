//! What is noted of each step for the report.

use std::collections::{BTreeMap, BTreeSet};

use super::ending::{WorkloadId, id_of, is_forced};
use super::player::Played;
use crate::advise::request::Error;
use crate::advise::what_if::{next_restart, report, scale_up};
use crate::api::latest::{MovedPod, PlanStep};
use crate::diagnose::{Allowed, Code, Finding, Location, Severity, doubt_entry, fates, limits};
use crate::index::Cluster;
use crate::model::words::{count, listing};
use crate::model::{Key, NotChecked, Pod, Rule};
use crate::simulate::{Departure, Doubt, Fate, Held, Loss, Managed, Reason};

pub(super) struct Journal<'a> {
    pub file: &'a str,
    pub allowed: &'a Allowed,
    pub held: Held,
    pub steps: Vec<PlanStep>,
    /// For each workload, its fewest Ready pods and the line where it first has so few.
    pub lowest: BTreeMap<WorkloadId, (u32, u32)>,
    /// By the name that each pod had at first.
    pub moves: BTreeMap<Key, MovedPod>,
    /// Why each blocked step is, and what else of a step matters to the whole plan.
    pub faults: Vec<Finding>,
    /// Each workload that has lost a pod for good, and each that lacks some after the latest step.
    pub losses: BTreeMap<WorkloadId, Finding>,
    pub wants: BTreeMap<WorkloadId, Finding>,
    /// The first step that left each workload short.
    pub first_wants: BTreeMap<WorkloadId, Location>,
    /// The workloads with a pod whose fate is not known.
    pub unsure: BTreeSet<WorkloadId>,
    pub not_checked: Vec<NotChecked>,
}

pub(super) fn id_text((namespace, owner): &WorkloadId) -> String {
    owner.id(namespace)
}

impl<'a> Journal<'a> {
    pub fn new(file: &'a str, allowed: &'a Allowed, held: Held) -> Self {
        let (steps, lowest, moves, faults, losses, wants, first_wants, unsure, not_checked) = Default::default();
        Self { file, allowed, held, steps, lowest, moves, faults, losses, wants, first_wants, unsure, not_checked }
    }

    pub fn add(&mut self, mut played: Played<'_>) -> Result<(), Error> {
        let (before, step) = (played.before, played.origin.take());
        let (line, excerpt) = match (&step, self.steps.last()) {
            (Some(step), _) => (step.line, step.command.clone()),
            (None, last) => last.map(|last| (last.line, last.command.clone())).unwrap_or_default(),
        };
        let place = Location { file: self.file.to_owned(), line, excerpt, template: None };
        self.not_checked.extend(report::not_checked(before.cluster(), &played.outcome));
        let (later, unchecked) = if played.leaves_pods_running {
            next_restart::findings(before, &played.outcome)?
        } else {
            Default::default()
        };
        played.outcome.doubts.extend(unchecked.into_iter().map(Doubt::NotChecked));
        let (mut report, mut findings) =
            report::report(before, &mut played.budgets, &played.outcome, std::mem::take(&mut played.notices));
        report.accepts_scale_up = before.scaling().is_some();
        scale_up::add(&mut report, &played.outcome);
        let earlier = std::mem::take(&mut self.wants);
        self.note_departures(&played, &place);
        for managed in played.backlog.managed.iter().filter(|managed| !managed.is_met()) {
            let (id, finding) = (id_of(managed), shortfall(managed));
            findings.extend((!earlier.contains_key(&id)).then(|| finding.clone()));
            self.note_want(id, finding, &place);
        }
        self.note_lowest(&mut played, line);
        let Some(step) = step else { return Ok(()) };
        findings.extend(later);

        let errors = || findings.iter().filter(|finding| finding.severity == Severity::Error);
        if played.is_blocked {
            let held =
                report.blocked.first().map(|pod| format!("{}/{} blocks it: {}", pod.namespace, pod.name, pod.reason));
            let why = held.or_else(|| {
                let first =
                    errors().chain(findings.iter().filter(|finding| finding.severity == Severity::Warning)).next()?;
                Some(if first.object.is_empty() {
                    first.message.clone()
                } else {
                    format!("{}: {}", first.object, first.message)
                })
            });
            let (end, severity) = if played.is_handled {
                ("; the script expects that it may not", Severity::Warning)
            } else if step.stops_on_failure {
                ("; under set -e no later step runs", Severity::Error)
            } else {
                ("", Severity::Error)
            };
            let message = format!("this step does not go through: {}{end}", why.unwrap_or_default());
            self.faults.push(Code::StepBlocked.about("", message).with_severity(severity).at(&place));
        }
        self.faults.extend(
            errors()
                .filter(|finding| [Code::EvictionLoop, Code::BudgetBypassed].contains(&finding.code))
                .map(|finding| finding.clone().at(&place)),
        );
        let is_about_manifest = |finding: &Finding| finding.code == Code::NowhereToGo && finding.location.is_some();
        let notes = findings.iter().filter(|finding| {
            [Code::AutoscaledReplicas, Code::Assumed].contains(&finding.code) || is_about_manifest(finding)
        });
        self.faults.extend(notes.map(|finding| finding.clone().at(&place)));
        let shortfalls = [Code::LosesReplicas, Code::ReplicasUnplaced, Code::RolloutStalls, Code::EvictionLoop];
        let is_short = errors().any(|finding| shortfalls.contains(&finding.code));
        let status = if played.is_blocked {
            "blocked"
        } else if is_forced(&played.outcome) {
            "forced"
        } else if is_short {
            "strands"
        } else {
            "ok"
        };
        (report.nodes, report.findings) = (played.nodes, self.allowed.report(findings));
        let status = status.to_owned();
        let step = PlanStep {
            line: step.line,
            command: step.command.clone(),
            status,
            exact: true,
            is_handled: played.is_handled,
            report: Some(report),
        };
        self.held.add_message(&step)?;
        self.steps.push(step);
        Ok(())
    }

    fn note_want(&mut self, id: WorkloadId, finding: Finding, place: &Location) {
        let since = self.first_wants.entry(id.clone()).or_insert_with(|| place.clone());
        self.wants.insert(id, finding.at(since));
    }

    fn note_departures(&mut self, Played { before, outcome, .. }: &Played<'_>, place: &Location) {
        let (cluster, after) = (before.cluster(), outcome.after.cluster());
        let mut stranded: BTreeMap<WorkloadId, Vec<&Departure<'_>>> = BTreeMap::new();
        for (position, departure) in outcome.departures.iter().enumerate() {
            let (pod, id) = (departure.pod, (departure.pod.namespace.clone(), cluster.top_owner(departure.pod)));
            let detail = || fates::detail(after, departure).unwrap_or_default();
            if let Fate::Replaced { doubt: Some(_), .. } = departure.fate {
                self.unsure.insert(id.clone());
            }
            match &departure.fate {
                Fate::Stranded(_) if id.1.kind != "DaemonSet" => {
                    stranded.entry(id.clone()).or_default().push(departure);
                }
                Fate::Replaced { doubt: Some(doubt), .. } if doubt_entry(cluster, doubt).is_none() => {
                    self.not_checked.push(NotChecked::new(Rule::Controller, format!("{}: {}", id_text(&id), detail())));
                }
                Fate::Lost(loss) if *loss != Loss::DaemonSetIsShutOut => {
                    let finding =
                        Code::LosesReplicas.about(id_text(&id), format!("loses {} for good: {}", pod.name, detail()));
                    self.losses.entry(id.clone()).or_insert_with(|| finding.at(place));
                }
                _ => {}
            }
            if id.1.kind != "DaemonSet" {
                let name = pod.first_name();
                let first = || MovedPod {
                    namespace: pod.namespace.to_string(),
                    name: name.to_string(),
                    nodes: pod.node.iter().map(ToString::to_string).collect(),
                    lines: Vec::new(),
                };
                let moved = self.moves.entry(Key::new(&pod.namespace, name)).or_insert_with(first);
                moved.lines.extend((position >= outcome.carried).then_some(place.line));
                moved.nodes.extend(departure.to().map(|slot| after.nodes().name(slot).to_string()));
            }
        }
        for (id, departures) in stranded {
            let all = departures.iter().map(|departure| &departure.pod.name);
            let names = listing(all.clone(), 3);
            let why = fates::detail(after, departures[0]).unwrap_or_default();
            let message = format!("ends with no node for {} ({names}): {why}", count(departures.len(), "replica"));
            self.note_want(id.clone(), Code::LosesReplicas.about(id_text(&id), message).naming(all), place);
        }
    }

    /// kubectl waits for no replacement, so all pods that a step evicts may be down at once, as far as budgets allow.
    fn note_lowest(&mut self, played: &mut Played<'_>, line: u32) {
        let (before, outcome) = (played.before.cluster(), &played.outcome);
        let (budgets, mut down) = (&mut played.budgets, BTreeMap::<WorkloadId, (u32, BTreeMap<usize, u32>)>::new());
        for Departure { pod, reason, .. } in &outcome.departures[outcome.carried..] {
            let (unguarded, by_budget) = down.entry((pod.namespace.clone(), before.top_owner(pod))).or_default();
            if !pod.is_ready {
                continue;
            }
            let is_asked = played.asks_budgets && matches!(reason, Reason::Drain { .. });
            match budgets.covering(pod).first().copied().filter(|_| is_asked) {
                Some(budget) => {
                    let taken = by_budget.entry(budget).or_default();
                    *taken = budgets.get(budget).allowed().max(1).min(*taken + 1);
                }
                None => *unguarded += 1,
            }
        }
        let mut floors = Vec::new();
        for (id, (unguarded, by_budget)) in down {
            floors.push((ready(before, &id).saturating_sub(unguarded + by_budget.values().sum::<u32>()), id));
        }
        floors
            .extend(outcome.shifts.iter().map(|(namespace, owner, _)| (u32::MAX, (namespace.clone(), owner.clone()))));
        for managed in &played.backlog.managed {
            floors.push((managed.fewest_ready.unwrap_or(u32::MAX), id_of(managed)));
        }
        floors.sort_unstable_by(|a, b| (&a.1, a.0).cmp(&(&b.1, b.0)));
        floors.dedup_by(|a, b| a.1 == b.1);
        for (floor, id) in floors {
            let now = (floor.min(ready(outcome.after.cluster(), &id)), line);
            let at_first = (ready(before, &id), 0);
            let lowest = self.lowest.entry(id).or_insert(at_first);
            if now.0 < lowest.0 {
                *lowest = now;
            }
        }
    }
}

fn ready(cluster: &Cluster, (namespace, owner): &WorkloadId) -> u32 {
    let is_ready = |pod: &Pod| pod.is_running() && pod.is_ready;
    cluster.pods_of(namespace, owner).iter().filter(|pod| is_ready(pod)).count() as u32
}

fn shortfall(Managed { rollout, stuck, .. }: &Managed) -> Finding {
    let (id, status) = (rollout.workload.id(), rollout.status);
    let mut why = stuck.as_ref().map_or("is never made".to_owned(), limits::limit);
    why.extend(stuck.as_ref().and_then(limits::end_of_wait).map(|advice| format!("; {advice}")));
    if status.outdated > 0 {
        let message = format!("its update stalls with {} left: the next {why}", count(status.outdated, "old pod"));
        Code::RolloutStalls.about(id, message).with_severity(Severity::Error)
    } else {
        let wanted = count(status.replicas, "replica");
        Code::ReplicasUnplaced.about(id, format!("it lacks {} of {wanted}: the next {why}", status.missing))
    }
}
