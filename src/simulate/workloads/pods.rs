//! The pods of one workload, filed so that a controller's turn costs no pass over them all.

use std::collections::BTreeMap;

use crate::simulate::batch::{Member, Phase};

/// Whether a pod has the revision that its StatefulSet or DaemonSet wants. Other kinds have only `Latest` pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    Outdated,
    Latest,
}

/// What a controller tells apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Terminating,
    /// It is Pending or awaits a disk, and may yet start.
    Waiting,
    NotReady,
    Ready,
}

impl Age {
    pub const BOTH: [Self; 2] = [Self::Outdated, Self::Latest];
}

impl State {
    /// In the order in which a controller gives them up, as upstream's ActivePods has it.
    pub const ACTIVE: &[Self] = &[Self::Waiting, Self::NotReady, Self::Ready];
    pub const RUNNING: &[Self] = &[Self::NotReady, Self::Ready];
    pub const UNAVAILABLE: &[Self] = &[Self::Terminating, Self::Waiting, Self::NotReady];
    pub const BROKEN: &[Self] = &[Self::Waiting, Self::NotReady];
    pub const ALL: &[Self] = &[Self::Terminating, Self::Waiting, Self::NotReady, Self::Ready];

    fn of(phase: Phase) -> Self {
        match phase {
            Phase::Ready => Self::Ready,
            Phase::NotReady => Self::NotReady,
            Phase::Pending | Phase::AwaitsDisk => Self::Waiting,
            Phase::Terminating => Self::Terminating,
        }
    }
}

/// A *group* is the pods that can stand for each other: those of one ReplicaSet of a Deployment, of one index of a
/// StatefulSet, or on one node of a DaemonSet. Any other kind has only the group 0.
#[derive(Clone, Default)]
pub struct Pods {
    /// By age, state and group. No list is empty, and its last pod is the first to go.
    lists: [[BTreeMap<u32, Vec<Member>>; 4]; 2],
    totals: [[u32; 4]; 2],
}

impl Pods {
    pub fn add(&mut self, age: Age, group: u32, member: Member) {
        let state = State::of(member.phase);
        self.totals[age as usize][state as usize] += 1;
        self.lists[age as usize][state as usize].entry(group).or_default().push(member);
    }

    /// The pod of the group that is least worth keeping.
    pub fn take_least(&mut self, age: Age, group: u32) -> Option<Member> {
        let state = *State::ACTIVE.iter().find(|&&state| self.by_group(age, state).contains_key(&group))?;
        let by_group = &mut self.lists[age as usize][state as usize];
        let member = by_group.get_mut(&group)?.pop();
        if by_group[&group].is_empty() {
            by_group.remove(&group);
        }
        self.totals[age as usize][state as usize] -= 1;
        member
    }

    pub fn take_if(&mut self, states: &[State], is_taken: impl Fn(&Member) -> bool) -> Vec<(Age, u32, Member)> {
        let mut taken = Vec::new();
        for age in Age::BOTH {
            for &state in states {
                let earlier = taken.len();
                self.lists[age as usize][state as usize].retain(|&group, members| {
                    taken.extend(members.extract_if(.., |member| is_taken(member)).map(|member| (age, group, member)));
                    !members.is_empty()
                });
                self.totals[age as usize][state as usize] -= (taken.len() - earlier) as u32;
            }
        }
        taken
    }

    pub fn by_group(&self, age: Age, state: State) -> &BTreeMap<u32, Vec<Member>> {
        &self.lists[age as usize][state as usize]
    }

    pub fn iter(&self, states: &'static [State]) -> impl Iterator<Item = (Age, u32, &Member)> {
        let lists = Age::BOTH.into_iter().flat_map(move |age| states.iter().map(move |&state| (age, state)));
        lists.flat_map(|(age, state)| {
            let groups = self.by_group(age, state).iter();
            groups.flat_map(move |(&group, members)| members.iter().map(move |member| (age, group, member)))
        })
    }

    pub fn count(&self, age: Age, states: &[State], group: u32) -> u32 {
        states.iter().filter_map(|&state| self.by_group(age, state).get(&group)).map(Vec::len).sum::<usize>() as u32
    }

    pub fn has(&self, states: &[State], group: u32) -> bool {
        Age::BOTH.iter().any(|&age| self.count(age, states, group) > 0)
    }

    pub fn total_of(&self, age: Age, states: &[State]) -> u32 {
        states.iter().map(|&state| self.totals[age as usize][state as usize]).sum()
    }

    pub fn total(&self, states: &[State]) -> u32 {
        Age::BOTH.iter().map(|&age| self.total_of(age, states)).sum()
    }

    /// The lowest and the highest of the groups in `range` that have such a pod.
    pub fn span(&self, ages: &[Age], states: &[State], range: std::ops::RangeInclusive<u32>) -> Option<(u32, u32)> {
        let mut span = None;
        for &age in ages.iter().filter(|_| !range.is_empty()) {
            for &state in states {
                let mut groups = self.by_group(age, state).range(range.clone()).map(|(&group, _)| group);
                for group in [groups.next(), groups.next_back()].into_iter().flatten() {
                    let (lowest, highest) = span.unwrap_or((group, group));
                    span = Some((lowest.min(group), highest.max(group)));
                }
            }
        }
        span
    }
}
