//! What a kubelet rejects once the scheduler has bound the pod.

use crate::admit::{Admitted, Ground, Refusal};
use crate::index::Cluster;
use crate::model::well_known::OS;
use crate::model::{NotChecked, Problem, Rule};
use crate::place::node_rules;

/// The scheduler ignores `spec.os`, and a kubelet of another system fails the pod (`rejectPodAdmissionBasedOnOSField`).
pub(super) fn judge_os(cluster: &Cluster, admitted: &mut Admitted) {
    let Some(wanted) = admitted.pod.spec.os.as_deref() else { return };
    let nodes = cluster.nodes();
    let allowed = node_rules::feasible(nodes, admitted.pod.steering());
    let foreign = allowed.iter().filter(|&slot| nodes.node(slot).label(OS).unwrap_or("linux") != wanted).count();
    let advice = format!("add nodeSelector {OS}: {wanted}");
    if foreign == 0 {
        return;
    } else if foreign < allowed.len() {
        let message = format!("the scheduler may pick a node whose kubelet rejects a {wanted} pod; {advice}");
        return admitted.not_checked.push(NotChecked::new(Rule::Kubelet, message));
    }
    let message = format!(
        "no node that the pod may enter runs {wanted}, so it is bound, and its kubelet then rejects it; {advice}"
    );
    admitted.refusals.push(Refusal { problem: Problem::invalid("os.name", message), ground: Ground::Kubelet });
}
