//! What a replay has noted down so far.

use std::sync::Arc;

use foldhash::HashMap;

use super::outcome::{Departure, Diagnose, Doubt, Event, Fate, Stranded};
use super::readiness::Readiness;
use crate::index::{Cluster, Slot, SlotSet};
use crate::model::{Name, NotChecked, Owner, Pod};
use crate::place::{Fit, not_checked};

pub(super) struct Record<'a> {
    pub changed: SlotSet,
    pub diagnose: Diagnose,
    pub departures: Vec<Departure<'a>>,
    /// For each of `departures`.
    pub progress: Vec<Progress>,
    pub events: Vec<Event<'a>>,
    pub shifts: Vec<(Name, Owner, i64)>,
    pub doubts: Vec<Doubt>,
    /// The doubt that every replacement has.
    unreadable: Option<NotChecked>,
    pub readiness: Readiness,
    /// The departures that have been replaced, with the nodes. They are filed by node only once a victim is looked for.
    landings: Vec<(Slot, usize)>,
    landed_on: HashMap<Slot, Vec<usize>>,
}

pub(super) struct Progress {
    /// Its replacement has no node so far, and may yet get one.
    pub is_waiting: bool,
    /// Why its controller may not replace it at all.
    pub doubt: Option<Arc<Doubt>>,
    /// The departure before it is known to be of a twin.
    pub follows_a_twin: bool,
}

impl<'a> Record<'a> {
    pub fn new(before: &Cluster, changed: SlotSet, diagnose: Diagnose) -> Self {
        let unreadable = not_checked::of_cluster(before);
        Self {
            changed,
            diagnose,
            departures: Vec::new(),
            progress: Vec::new(),
            events: Vec::new(),
            shifts: Vec::new(),
            unreadable: unreadable.first().cloned(),
            doubts: unreadable.into_iter().map(Doubt::NotChecked).collect(),
            readiness: Readiness::default(),
            landings: Vec::new(),
            landed_on: HashMap::default(),
        }
    }

    pub fn set(&mut self, departure: usize, fate: Fate, is_waiting: bool) {
        self.departures[departure].fate = fate;
        self.progress[departure].is_waiting = is_waiting;
    }

    pub fn replaced(&mut self, departure: usize, to: Slot, doubt: Option<Arc<Doubt>>) {
        self.readiness.record_ready(self.departures[departure].pod);
        let doubt = self.progress[departure].doubt.clone().or(doubt);
        self.set(departure, Fate::Replaced { to, doubt }, false);
        self.landings.push((to, departure));
    }

    /// The departure that `pod`, a simulated one on `slot`, is the replacement of.
    pub fn replaced_by(&mut self, pod: &Pod, slot: Slot) -> Option<usize> {
        for (slot, departure) in self.landings.drain(..) {
            self.landed_on.entry(slot).or_default().push(departure);
        }
        let landed = self.landed_on.get_mut(&slot)?;
        let is_its = |index: &usize| {
            let departure = &self.departures[*index];
            departure.to() == Some(slot)
                && (&departure.pod.namespace, &departure.pod.owner) == (&pod.namespace, &pod.owner)
        };
        landed.iter().rposition(is_its).map(|position| landed.remove(position))
    }

    /// Notes what is not known of a successor, and returns the first of it that could keep the pod from running.
    pub fn take_doubts(&mut self, mut doubts: Vec<Doubt>, of_fit: Vec<NotChecked>) -> Option<Arc<Doubt>> {
        doubts.extend(of_fit.into_iter().map(Doubt::NotChecked));
        let first = doubts.iter().find(|doubt| doubt.bears_on_replacement()).cloned();
        self.doubts.append(&mut doubts);
        first.or_else(|| self.unreadable.clone().map(Doubt::NotChecked)).map(Arc::new)
    }

    pub fn no_node(&mut self, cluster: &Cluster, fit: &Fit) -> Fate {
        self.doubts.extend(not_checked::of_refusal(cluster, fit).map(Doubt::NotChecked));
        Fate::Stranded(Stranded::NoNode((self.diagnose)(cluster, fit)))
    }

    /// Notes it if some of the nodes that were `feasible` for `next` are among those that are being cleared.
    pub fn note_return(&mut self, cluster: &Cluster, pod: &'a Pod, next: &Pod, feasible: &SlotSet) {
        let back = feasible.intersection(&self.changed);
        let Some(&first) = cluster.nodes().first_by_name(&back, 1).first() else { return };
        let node = cluster.slot_under(pod).filter(|&own| back.contains(own)).unwrap_or(first);
        let evicted_after = next.steering().eviction_delay(cluster.nodes().node(node)).map(|delay| delay.seconds);
        self.events.push(Event::Returns { pod, node, is_certain: back == *feasible, evicted_after });
    }
}
