//! VolumeBinding: a node must reach the volume of each bound claim, and find or be able to get one for each of the others.

use super::filter::{Attempt, Coupling, DependsOn, Description, EarlierPods, Filter, Prepare, Reason, Refused};
use crate::index::{Cluster, Slot, SlotSet};
use crate::kinds::{Kind, PersistentVolumeClaim};
use crate::model::words::listing;
use crate::model::{Feature, Name, NotChecked, Pod, Rule, Volume, format_bytes};
use crate::place::Rules;
use crate::place::volumes::{self, Binding, Candidate, Claim, Landing, Provisioner, Unbound};

const UNBOUND_IMMEDIATE: &str = "pod has unbound immediate PersistentVolumeClaims";

#[derive(Clone, Debug, Default)]
pub struct VolumeBinding {
    /// Each with the nodes that it refuses.
    refusals: Vec<(BindingCause, SlotSet)>,
    /// The claims that get a volume with no regard to the pod, and where that may be.
    pub landings: Vec<(Name, Vec<Landing>)>,
    /// The classes of the claims whose volumes are chosen by the pods that come first, this one or earlier ones.
    pub contested_classes: Vec<Name>,
    /// How many `Coupling::CountsAgainst` that amounts to.
    couplings: usize,
    /// Each replica uses up volumes that exist already.
    takes_volumes: bool,
}

/// All but `Veto` have the name of a claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum BindingCause {
    /// The scheduler's words when it refuses the pod before it looks at any node.
    Veto(String),
    Unbound(Name, Unbound),
    /// Its volume cannot be reached from the node.
    Unreachable(Name),
    /// It is being provisioned for this other node.
    Promised(Name, Name),
    /// No free volume suits it, and its class makes none.
    NoVolume(Name),
    OutsideTopology(Name),
    NoRoom(Name),
}

impl Filter for VolumeBinding {
    /// A position in `refusals`.
    type Part = usize;
    type Cause = BindingCause;

    const PLUGIN: &'static str = "VolumeBinding";
    const DEPENDS_ON: DependsOn = DependsOn::Objects;
    const GIVES_EVERY_REASON: bool = true;

    fn prepare(prepare: &mut Prepare<'_>) -> Option<Self> {
        let Attempt { cluster, pod, .. } = prepare.attempt;
        if !pod.spec.has_storage() {
            return None;
        }
        let (mut filter, bindings) = (Self::default(), volumes::bindings(cluster, pod));
        filter
            .refusals
            .extend(vetoes(cluster, pod, &bindings).into_iter().map(|cause| (cause, cluster.nodes().all().clone())));
        let mut delayed = Vec::new();
        for (claim, binding) in &bindings {
            let is_settled =
                matches!(binding, Binding::Bound(bound) if !(claim.is_new() && bound.volume.node_affinity.is_some()));
            if !is_settled {
                filter.contested_classes.push(cluster.catalog().class_of(claim.spec));
            }
            match binding {
                Binding::Bound(bound) if bound.volume.node_affinity.is_some() => {
                    filter.keep_to(cluster, claim, &volumes::in_affinity(cluster.nodes(), bound.volume));
                }
                Binding::Matched(tied) => filter.add_matched(cluster, claim, tied),
                Binding::Provisioned(provisioner) => filter.add_landings(cluster, claim, provisioner.landings(cluster)),
                Binding::Delayed(provisioner) => delayed.push((claim, provisioner)),
                Binding::Bound(_) | Binding::Dangling(_) | Binding::Unbound(_) | Binding::Unknown(_) => {}
            }
        }
        if !delayed.is_empty() {
            filter.add_delayed(cluster, pod, delayed);
        }
        (!filter.refusals.is_empty() || !filter.contested_classes.is_empty()).then_some(filter)
    }

    fn refusals(&self) -> impl Iterator<Item = (usize, Refused<'_>)> {
        self.refusals.iter().map(|(_, refused)| Refused::Inside(refused)).enumerate()
    }

    fn reason(&self, attempt: Attempt<'_>, part: usize) -> Reason {
        match &self.refusals[part].0 {
            BindingCause::Veto(words) => Reason::Veto(words.clone()),
            BindingCause::Unbound(..) => Reason::Veto(UNBOUND_IMMEDIATE.to_owned()),
            BindingCause::Unreachable(_) if !attempt.cluster.release().has(Feature::NamesPersistentVolumeAffinity) => {
                Reason::nodes("node(s) had volume node affinity conflict")
            }
            BindingCause::Unreachable(_) => Reason::nodes("node(s) didn't match PersistentVolume's node affinity"),
            BindingCause::Promised(..) | BindingCause::NoVolume(_) | BindingCause::OutsideTopology(_) => {
                Reason::nodes("node(s) didn't find available persistent volumes to bind")
            }
            BindingCause::NoRoom(_) => Reason::nodes("node(s) did not have enough free storage"),
        }
    }

    fn causes(&self, _: Attempt<'_>, part: usize, _: Slot, causes: &mut Vec<BindingCause>) {
        causes.push(self.refusals[part].0.clone());
    }

    fn describe(&self, Attempt { cluster, pod, .. }: Attempt<'_>, cause: &BindingCause, _: &[Slot]) -> Description {
        let name = match cause {
            BindingCause::Veto(words) => return Description::new(words),
            BindingCause::Unbound(name, _)
            | BindingCause::Unreachable(name)
            | BindingCause::Promised(name, _)
            | BindingCause::NoVolume(name)
            | BindingCause::OutsideTopology(name)
            | BindingCause::NoRoom(name) => name,
        };
        let own = volumes::bindings(cluster, pod).into_iter().find(|(claim, _)| claim.name == *name);
        let message = own.map(|(claim, binding)| describe(cluster, cause, &claim, &binding));
        Description::keyed(name, message.unwrap_or_else(|| format!("claim {name} has no volume here")))
    }

    fn distance(_: &BindingCause) -> u32 {
        30
    }

    fn not_checked(Attempt { cluster, pod, rules }: Attempt<'_>, not_checked: &mut Vec<NotChecked>) {
        if !pod.spec.has_storage() {
            return;
        }
        let messages = match rules {
            Rules::Node => vec!["the pod has volumes, and only the node rules were asked for".to_owned()],
            Rules::All => doubts(cluster, pod),
        };
        not_checked.extend(messages.into_iter().map(|message| NotChecked::new(Rule::VolumeBinding, message)));
    }

    fn couplings(&self) -> Vec<Coupling<'_>> {
        vec![Coupling::CountsAgainst; self.couplings]
    }

    fn capacity(&self, _: Attempt<'_>, _: Slot) -> Option<u64> {
        // It may be more, and too low a number only costs a proof.
        self.takes_volumes.then_some(1)
    }

    fn is_related_to(&self, Attempt { cluster, pod, .. }: Attempt<'_>, earlier: &EarlierPods) -> bool {
        if self.contested_classes.is_empty() || earlier.volumes == 0 {
            return false;
        }
        let competes = |other: &Pod, claim: Claim<'_>| {
            let is_shared =
                other.namespace == pod.namespace && claim.stored.is_some() && pod.spec.volumes.contains(claim.volume);
            is_shared
                || (self.takes_volumes && self.contested_classes.contains(&cluster.catalog().class_of(claim.spec)))
        };
        earlier.all.iter().any(|other| volumes::claims(cluster, other).any(|claim| competes(other, claim)))
    }
}

impl VolumeBinding {
    fn refuse(&mut self, cause: BindingCause, slots: SlotSet) {
        if !slots.is_empty() {
            self.refusals.push((cause, slots));
        }
    }

    fn keep_to(&mut self, cluster: &Cluster, claim: &Claim<'_>, reached: &SlotSet) {
        self.refuse(BindingCause::Unreachable(claim.name.clone()), cluster.nodes().all().without(reached));
    }

    fn add_matched(&mut self, cluster: &Cluster, claim: &Claim<'_>, tied: &[Candidate<'_>]) {
        let landing = |candidate: &Candidate<'_>| Landing {
            place: format!("volume {}", candidate.name),
            nodes: volumes::reach_of(cluster.nodes(), candidate.volume),
        };
        let mut landings: Vec<Landing> = tied.iter().map(landing).collect();
        landings.dedup_by(|a, b| a.nodes == b.nodes);
        self.takes_volumes |= claim.stored.is_none();
        self.add_landings(cluster, claim, landings);
    }

    fn add_landings(&mut self, cluster: &Cluster, claim: &Claim<'_>, landings: Vec<Landing>) {
        let mut reached = SlotSet::default();
        for landing in &landings {
            reached.union_with(&landing.nodes);
        }
        self.keep_to(cluster, claim, &reached);
        if landings.len() > 1 {
            self.landings.push((claim.name.clone(), landings));
        }
    }

    /// Upstream's FindPodVolumes. A node is refused for the first claim that fails there.
    fn add_delayed(&mut self, cluster: &Cluster, pod: &Pod, mut delayed: Vec<(&Claim<'_>, &Provisioner<'_>)>) {
        let nodes = cluster.nodes();
        let promise = |claim: &Claim<'_>| claim.stored.and_then(|stored| stored.selected_node.clone());
        delayed.sort_by_key(|(claim, _)| promise(claim).is_none().then_some(claim.spec.storage));
        let mut undecided = nodes.all().clone();
        let mut candidates: Vec<Vec<Candidate<'_>>> = Vec::new();
        for (claim, _) in &delayed {
            let Some(node) = promise(claim) else {
                candidates.push(volumes::candidates(cluster, pod, claim));
                continue;
            };
            let others = undecided.without(&nodes.set_of(nodes.slot_of(&node)));
            undecided.subtract(&others);
            self.refuse(BindingCause::Promised(claim.name.clone(), node), others);
            candidates.push(Vec::new());
        }
        for (((claim, provisioner), unmatched), candidates) in
            delayed.iter().zip(volumes::unmatched(nodes, &candidates)).zip(&candidates)
        {
            self.add_couplings(cluster, claim, provisioner, candidates);
            let mut needy = unmatched.intersection(&undecided);
            let mut require = |cause: fn(Name) -> BindingCause, passing: &SlotSet| {
                let failing = needy.without(passing);
                needy.subtract(&failing);
                undecided.subtract(&failing);
                self.refuse(cause(claim.name.clone()), failing);
            };
            if provisioner.class.provisioner.is_none() {
                require(BindingCause::NoVolume, &SlotSet::default());
                continue;
            }
            require(BindingCause::OutsideTopology, &provisioner.allowed_nodes(cluster));
            if let Some(roomy) = provisioner.nodes_with_room(cluster, claim.spec) {
                require(BindingCause::NoRoom, &roomy);
            }
        }
    }

    /// Two couplings are what no proof gets past.
    fn add_couplings(
        &mut self,
        cluster: &Cluster,
        claim: &Claim<'_>,
        provisioner: &Provisioner<'_>,
        candidates: &[Candidate<'_>],
    ) {
        let is_anywhere = |candidate: &Candidate<'_>| candidate.volume.node_affinity.is_none();
        if claim.stored.is_some() {
            // The first replica chooses the volume for all the others.
            let is_tied = |key: &Name| cluster.nodes().label(key).is_some_and(|column| column.value_count() > 1);
            let may_be_tied =
                provisioner.class.provisioner.is_some() && provisioner.topology_keys(cluster).iter().any(is_tied);
            self.couplings += if may_be_tied || !candidates.iter().all(is_anywhere) { 2 } else { 0 };
            return;
        }
        self.takes_volumes |= provisioner.class.provisioner.is_none() || !candidates.is_empty();
        if !candidates.iter().all(|candidate| volumes::only_node(cluster.nodes(), candidate.volume).is_some()) {
            self.couplings += if candidates.iter().all(is_anywhere) { 1 } else { 2 };
        }
    }
}

/// In the order in which the PreFilters of VolumeRestrictions, VolumeBinding and VolumeZone find them.
fn vetoes(cluster: &Cluster, pod: &Pod, bindings: &[(Claim<'_>, Binding<'_>)]) -> Vec<BindingCause> {
    if let Some(name) = volumes::missing_claims(cluster, pod).next() {
        return vec![BindingCause::Veto(format!("persistentvolumeclaim {name:?} not found"))];
    }
    if let Some(words) = pod.spec.volumes.iter().find_map(|volume| why_unusable(cluster, pod, volume)) {
        return vec![BindingCause::Veto(words)];
    }
    let mut causes = Vec::new();
    for (claim, binding) in bindings {
        if let Binding::Unbound(why) = binding {
            causes.push(BindingCause::Unbound(claim.name.clone(), why.clone()));
        }
    }
    for (_, binding) in bindings {
        if let Binding::Dangling(volume) = binding {
            causes.push(BindingCause::Veto(format!("persistentvolume {volume:?} not found")));
        }
    }
    causes
}

/// Upstream's podHasPVCs.
fn why_unusable(cluster: &Cluster, pod: &Pod, volume: &Volume) -> Option<String> {
    let name = volume.claim_name(&pod.name).filter(|_| volume.template().is_none() || pod.is_stored())?;
    match cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, &name) {
        None if pod.node.is_none() && cluster.why_unknown(Kind::PersistentVolumeClaim).is_none() => {
            Some(format!("waiting for ephemeral volume controller to create the persistentvolumeclaim {name:?}"))
        }
        Some(claim) if claim.is_lost => {
            let volume = claim.spec.volume_name.as_deref().unwrap_or("");
            Some(format!("persistentvolumeclaim {name:?} bound to non-existent persistentvolume {volume:?}"))
        }
        Some(claim) if claim.is_terminating => Some(format!("persistentvolumeclaim {name:?} is being deleted")),
        _ => None,
    }
}

fn describe(cluster: &Cluster, cause: &BindingCause, claim: &Claim<'_>, binding: &Binding<'_>) -> String {
    let (name, class) = (&claim.name, cluster.catalog().class_of(claim.spec));
    let size = format_bytes(claim.spec.storage.unwrap_or_default());
    match (cause, binding) {
        (BindingCause::Unbound(_, why), _) => why.explain(cluster, claim),
        (BindingCause::Promised(_, node), _) => format!("the volume of claim {name} is being made for {node}"),
        (BindingCause::NoVolume(_), _) => {
            format!("no free volume of {size} here suits claim {name}, and StorageClass {class} has no provisioner")
        }
        (BindingCause::NoRoom(_), _) => {
            format!("StorageClass {class} reports no room here for the {size} of claim {name}")
        }
        (_, Binding::Delayed(provisioner) | Binding::Provisioned(provisioner))
            if !provisioner.class.allowed_topologies.is_empty() =>
        {
            format!(
                "StorageClass {class} makes the volume of claim {name} only for {}",
                listing(&provisioner.class.allowed_topologies, 2)
            )
        }
        (_, Binding::Bound(bound)) => {
            format!("the volume of claim {name} is tied to {}", volumes::ties(cluster.nodes(), bound.volume))
        }
        (_, Binding::Matched(tied)) => {
            format!(
                "claim {name} binds at once to {}, which is tied to {}",
                tied[0].name,
                volumes::ties(cluster.nodes(), tied[0].volume)
            )
        }
        _ => format!("the volume of claim {name} cannot be reached from here"),
    }
}

fn doubts(cluster: &Cluster, pod: &Pod) -> Vec<String> {
    let mut doubts = Vec::new();
    for volume in &pod.spec.volumes {
        let Some(name) = volume.claim_name(&pod.name) else { continue };
        let why = match volume {
            Volume::FutureClaim(_) if !pod.is_stored() => cluster.why_withheld(Kind::PersistentVolumeClaim),
            Volume::Ephemeral(_) if !pod.is_stored() => None,
            _ if cluster.catalog().get::<PersistentVolumeClaim>(&pod.namespace, &name).is_some() => None,
            _ => cluster.why_unknown(Kind::PersistentVolumeClaim),
        };
        doubts.extend(why.map(|why| format!("claim {name} was not looked up: {why}")));
    }
    for (claim, binding) in volumes::bindings(cluster, pod) {
        match binding {
            Binding::Unknown(why) => doubts.push(why),
            Binding::Unbound(why) if !why.is_for_ever() => {
                doubts.push(format!("{}, which may yet happen", why.explain(cluster, &claim)));
            }
            Binding::Delayed(provisioner) | Binding::Provisioned(provisioner) => {
                doubts.extend(
                    provisioner
                        .doubt(cluster, claim.spec)
                        .map(|why| format!("claim {} has no volume yet, and {why}", claim.name)),
                );
            }
            Binding::Bound(_) | Binding::Matched(_) | Binding::Dangling(_) | Binding::Unbound(_) => {}
        }
    }
    doubts
}
