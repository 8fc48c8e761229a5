//! The pods that `berth load` asks about. Their answers can be checked knowing only the nodes' names.

use crate::api::latest;
use crate::model::NAME_FIELD;
use crate::model::well_known::{HOSTNAME, ZONE};

const PROBES: usize = 256;

pub(super) struct Probe {
    /// It tolerates everything, so that it fits every node that it allows.
    is_tolerant: bool,
    /// The one node that it allows, if not all.
    pub only: Option<String>,
    preferred: Vec<(i32, &'static str, String)>,
}

pub(super) fn probes(names: &[String]) -> Vec<Probe> {
    let mut random = fastrand::Rng::with_seed(1);
    let probe = |index: usize| {
        let mut any = || names[random.usize(..names.len())].clone();
        let only = index.is_multiple_of(4).then(&mut any);
        let preferred = vec![
            (50, HOSTNAME, any()),
            (20, "kubernetes.io/arch", "arm64".to_owned()),
            (index as i32 % 100 + 1, ZONE, "a".to_owned()),
        ];
        Probe { is_tolerant: index.is_multiple_of(2), only, preferred }
    };
    (0..PROBES).map(probe).collect()
}

impl Probe {
    pub fn typed(&self) -> latest::Pod {
        let is = |key: &str, value: &str| {
            vec![latest::NodeSelectorRequirement {
                key: key.to_owned(),
                operator: "In".to_owned(),
                values: vec![value.to_owned()],
            }]
        };
        let named = |name: &String| latest::NodeSelector {
            node_selector_terms: vec![latest::NodeSelectorTerm {
                match_fields: is(NAME_FIELD, name),
                ..Default::default()
            }],
        };
        let preferred = |(weight, key, value): &(i32, &str, String)| latest::PreferredSchedulingTerm {
            weight: *weight,
            preference: Some(latest::NodeSelectorTerm { match_expressions: is(key, value), ..Default::default() }),
        };
        let node_affinity = latest::NodeAffinity {
            required_during_scheduling_ignored_during_execution: self.only.as_ref().map(named),
            preferred_during_scheduling_ignored_during_execution: self.preferred.iter().map(preferred).collect(),
        };
        let tolerations = Vec::from_iter(
            self.is_tolerant.then(|| latest::Toleration { operator: "Exists".to_owned(), ..Default::default() }),
        );
        let affinity = Some(latest::Affinity { node_affinity: Some(node_affinity) });
        latest::Pod { tolerations, affinity, ..Default::default() }
    }
}
