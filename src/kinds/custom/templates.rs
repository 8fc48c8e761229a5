//! Pod templates at any depth of a custom resource, with the counts that stand beside and above them.

use super::group::{Link, PodGroup, dotted, map, whole_number, workload_tree};
use crate::manifest::Tree;

/// The counts on the way to a template are multiplied, as a JobSet's `replicas` and its Job's `parallelism` are.
const COUNTS: [&str; 5] = ["replicas", "instances", "count", "parallelism", "numOfHosts"];
/// An autoscaler of the resource's own keeps at least this many.
const MINIMUMS: [&str; 4] = ["minReplicas", "minReplicaCount", "minRunners", "minInstances"];
const KNATIVE_MINIMUMS: [&str; 2] = ["autoscaling.knative.dev/min-scale", "autoscaling.knative.dev/minScale"];
/// It is a number of pods in some resources, and something else in others.
const DOUBTFUL_COUNT: &str = "size";
const CLAIMS: &str = "volumeClaimTemplates";

/// What the maps above a template say of it.
#[derive(Clone, Default)]
struct Above {
    pointer: String,
    name: String,
    counts: Vec<(String, u64)>,
    doubtful_count: Option<String>,
    /// The `volumeClaimTemplates` of the nearest map that has some.
    claims: Option<String>,
}

pub(super) fn groups(object: &Tree) -> Vec<PodGroup> {
    let mut found = Vec::new();
    if let Some(spec) = object.get("spec") {
        // Such a kind has a pod for each node.
        let doubtful_count =
            object.text_at(&["kind"]).filter(|kind| kind.ends_with("DaemonSet")).map(|_| "its kind".to_owned());
        search(spec, Above { pointer: "/spec".to_owned(), doubtful_count, ..Above::default() }, &mut found);
    }
    if let [(_, only)] = &found[..]
        && only.pointer == "/spec/template"
        && only.claims.is_none()
        && only.doubtful_count.is_none()
        && only.counts.iter().all(|(field, _)| field == "replicas")
    {
        return Vec::new();
    }
    found.into_iter().map(|(tree, above)| group(object, tree, above)).collect()
}

fn search<'a>(tree: &'a Tree, mut above: Above, found: &mut Vec<(&'a Tree, Above)>) {
    if is_pod_spec(tree) || tree.get("spec").is_some_and(is_pod_spec) {
        if is_pod_spec(tree) {
            above.add_counts(tree);
        }
        let annotated =
            KNATIVE_MINIMUMS.iter().find_map(|key| whole_number(tree.at(&["metadata", "annotations", key])?));
        above.counts.extend(annotated.filter(|least| *least > 1).map(|least| ("min-scale".to_owned(), least)));
        return found.push((tree, above));
    }
    above.add_counts(tree);
    for (index, item) in tree.items().iter().enumerate().filter(|(_, item)| item.is_map()) {
        let given = ["name", "groupName"].iter().find_map(|key| item.text_at(&[key]));
        let name = given.map_or_else(|| format!("{}-{index}", above.name), str::to_owned);
        search(item, Above { pointer: format!("{}/{index}", above.pointer), name, ..above.clone() }, found);
    }
    // A key with a slash is a label or a file's name, and would break the pointer.
    for (key, child) in
        tree.entries().iter().filter(|(key, child)| !key.contains('/') && (child.is_map() || !child.items().is_empty()))
    {
        let is_nameless = matches!(key.as_str(), "spec" | "template" | "podTemplate" | "podSpec");
        let name = if is_nameless && !above.name.is_empty() { above.name.clone() } else { key.to_string() };
        search(child, Above { pointer: format!("{}/{key}", above.pointer), name, ..above.clone() }, found);
    }
}

impl Above {
    fn add_counts(&mut self, tree: &Tree) {
        let least = MINIMUMS.iter().filter_map(|key| whole_number(tree.get(key)?)).max().unwrap_or(0);
        for key in COUNTS {
            match tree.get(key).and_then(whole_number) {
                count if key == "replicas" && least > count.unwrap_or(1) => {
                    self.counts.push((MINIMUMS[0].to_owned(), least));
                }
                number => self.counts.extend(number.map(|count| (key.to_owned(), count))),
            }
        }
        if tree.get(CLAIMS).is_some_and(|claims| !claims.items().is_empty()) {
            self.claims = Some(format!("{}/{CLAIMS}", self.pointer));
        }
        if tree.get(DOUBTFUL_COUNT).and_then(whole_number).is_some() {
            self.doubtful_count = Some(dotted(&format!("{}/{DOUBTFUL_COUNT}", self.pointer)));
        }
    }
}

/// A list of containers with no image only changes some that the operator makes.
fn is_pod_spec(tree: &Tree) -> bool {
    tree.get("containers")
        .is_some_and(|containers| containers.items().iter().any(|container| container.get("image").is_some()))
}

fn group(object: &Tree, found: &Tree, above: Above) -> PodGroup {
    let (template, to) = if is_pod_spec(found) {
        (map(found.line, [("spec", found.clone())]), "/spec/template/spec")
    } else {
        (found.clone(), "/spec/template")
    };
    let claims = above.claims.as_ref().and_then(|pointer| Some((CLAIMS, object.pointer(pointer)?.clone())));
    let replicas = above.counts.iter().fold(1, |product: u64, (_, count)| product.saturating_mul(*count));
    PodGroup {
        name: above.name,
        tree: workload_tree(object, map(found.line, [("template", template)].into_iter().chain(claims)), replicas),
        links: vec![Link { from: above.pointer, to: to.to_owned() }],
        selector: None,
        understood: Vec::new(),
        uncounted: above.doubtful_count,
    }
}

/// The path of a field which suggests that an operator makes pods for `object`, though it has no template.
pub fn shows_signs_of_pods(object: &Tree) -> Option<String> {
    fn find(tree: &Tree) -> Option<&Tree> {
        let asks = |side: &str| ["cpu", "memory"].iter().any(|name| tree.at(&["resources", side, name]).is_some());
        let count = ["replicas", "instances"]
            .iter()
            .find_map(|key| tree.get(key).filter(|count| whole_number(count).is_some()));
        let mut children = tree.entries().iter().map(|(_, child)| child).chain(tree.items());
        let part = || {
            ["podTemplate", "containers"]
                .iter()
                .find_map(|key| tree.get(key))
                .or_else(|| tree.at(&["resource", "memory"]))
        };
        count
            .or_else(part)
            .or_else(|| tree.get("resources").filter(|_| asks("requests") || asks("limits")))
            .or_else(|| children.find_map(find))
    }
    object.path_of(find(object.get("spec")?)?)
}
