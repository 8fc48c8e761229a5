//! Traces `tolerations` lists from Helm values to the workloads that got them, or did not.

use std::sync::Arc;

use super::against_cluster::near_miss_tolerations;
use super::entry::Entry;
use super::given::locate;
use super::submission::inputs;
use crate::api::latest::Document;
use crate::diagnose::{Code, Finding, Miss, Remark, Severity};
use crate::index::NodeIndex;
use crate::kinds;
use crate::manifest::{InputError, ShownWords, SourceMap, Tree, Value};
use crate::model::words::count;
use crate::model::{Problem, Steering, Toleration, Workload};
use crate::place::{Cause, node_rules};

/// One `tolerations` list in one values file.
struct List {
    key: String,
    /// A map with the list under `tolerations`.
    holder: Tree,
    tolerations: Vec<Toleration>,
    problems: Vec<Problem>,
    source: Arc<SourceMap>,
    /// A later file has the same key, and Helm replaces lists whole.
    is_replaced: bool,
}

impl List {
    fn origin(&self) -> String {
        format!("{} in {}", self.key, self.source.input().name)
    }

    fn reached(&self, workload: &Workload) -> bool {
        let received = &workload.template.spec.steering.tolerations;
        !self.tolerations.is_empty() && self.tolerations.iter().all(|toleration| received.contains(toleration))
    }
}

pub struct Values(Vec<List>);

impl Values {
    pub fn read(documents: Vec<Document>) -> Result<Self, InputError> {
        let mut values = Self(Vec::new());
        for input in inputs(documents) {
            let source = Arc::new(SourceMap::new(input));
            source.input().for_each_document(&mut |document| values.collect(&document.tree, "", &source))?;
        }
        Ok(values)
    }

    fn collect(&mut self, tree: &Tree, path: &str, source: &Arc<SourceMap>) {
        for (name, child) in tree.entries() {
            let key = Tree::join_path(path, name);
            let is_list = matches!(child.value, Value::List(_) | Value::Null);
            if !(is_list && (name == "tolerations" || name.ends_with("Tolerations"))) {
                self.collect(child, &key, source);
                continue;
            }
            self.0.iter_mut().filter(|earlier| earlier.key == key).for_each(|earlier| earlier.is_replaced = true);
            let holder = Tree { line: child.line, value: Value::Map(vec![("tolerations".into(), child.clone())]) };
            let (tolerations, problems) = kinds::read_tolerations(&holder);
            self.0.push(List { key, holder, tolerations, problems, source: Arc::clone(source), is_replaced: false });
        }
    }

    /// For a workload that a taint keeps out: the list that would have let it in, and the one that it got instead.
    pub fn not_received(&self, workload: &Workload, misses: &[Miss]) -> Option<Remark> {
        let only_tainted =
            misses.iter().filter(|miss| miss.causes.iter().all(|cause| matches!(cause, Cause::TaintToleration(_))));
        let taints = only_tainted
            .flat_map(|miss| &miss.causes)
            .filter_map(|cause| if let Cause::TaintToleration(taint) = cause { Some(taint) } else { None });
        let reached = self.0.iter().filter(|list| !list.is_replaced && list.reached(workload));
        let received = reached.max_by_key(|list| (list.tolerations.len(), names_it(list, workload)));
        // The likeliest source: an earlier value of the key that it got, then a global one.
        let likelihood = |list: &&List| {
            (received.is_some_and(|got| got.key == list.key), list.key.starts_with("global."), !list.is_replaced)
        };
        let (taint, held) = taints.into_iter().find_map(|taint| {
            let holding =
                self.0.iter().filter(|list| list.tolerations.iter().any(|toleration| toleration.tolerates(taint)));
            Some((taint, holding.max_by_key(likelihood)?))
        })?;
        let winner = self.0.iter().find(|list| list.key == held.key && !list.is_replaced).filter(|_| held.is_replaced);
        let instead = match (winner, received) {
            (Some(winner), _) => format!("{} replaces that list", winner.origin()),
            (None, Some(got)) => format!("it received {} instead, and lists are not merged", got.origin()),
            (None, None) => "its template does not pass that list on".to_owned(),
        };
        let message = format!("{} tolerates {taint}, which keeps this workload out, but {instead}", held.origin());
        Some(Remark::new(Code::TolerationNotReceived, "tolerations", message).under(&workload.kind.spec_path()))
    }

    /// Lists that reach no rendered workload may be for pods that the chart makes at run time.
    pub fn unrendered(&self, nodes: &NodeIndex, entries: &[Entry]) -> Vec<Finding> {
        let in_effect = self.0.iter().filter(|list| !list.is_replaced && !list.tolerations.is_empty());
        // A workload that got exactly some other list has this one's items by chance.
        let is_source = |list: &List, workload: &Workload| {
            let is_whole = |list: &List| list.tolerations == workload.template.spec.steering.tolerations;
            list.reached(workload) && (is_whole(list) || !self.0.iter().any(is_whole))
        };
        let unreached = in_effect.filter(|list| !entries.iter().any(|entry| is_source(list, &entry.workload)));
        let findings = |list: &List| {
            let shown = ShownWords::of(&list.holder);
            let locate = |remark: Remark| {
                locate(&list.source, &shown, list.holder.line_of(&remark.field), remark, format!("Values/{}", list.key))
            };
            alone(nodes, list).into_iter().map(locate).collect::<Vec<_>>()
        };
        unreached.flat_map(findings).collect()
    }
}

/// Whether the list's key has a word of the workload's name in it, to choose among lists that are alike.
fn names_it(list: &List, workload: &Workload) -> bool {
    let key = list.key.to_lowercase();
    workload.name.split('-').any(|word| word.len() > 2 && key.contains(word))
}

fn alone(nodes: &NodeIndex, list: &List) -> Vec<Remark> {
    if !list.problems.is_empty() {
        let remark = |problem: &Problem| {
            Remark::new(Code::InvalidField, problem.field.clone(), format!("{}: {problem}", list.key))
        };
        return list.problems.iter().map(remark).collect();
    }
    let open = |tolerations: &[Toleration]| {
        node_rules::feasible(nodes, &Steering { tolerations: tolerations.to_vec(), ..Steering::default() }).len()
    };
    let (with, without) = (open(&list.tolerations), open(&[]));
    let (severity, effect) = match with {
        0 => (Severity::Error, "could enter no node".to_owned()),
        _ if with == without => {
            (Severity::Warning, format!("could enter only the {} that need no toleration", count(with, "node")))
        }
        _ => (
            Severity::Note,
            format!("could enter {with} of {}, {} of them thanks to it", count(nodes.len(), "node"), with - without),
        ),
    };
    let message = format!("{} reaches no rendered workload; a pod made with it at run time {effect}", list.key);
    let mut remarks = vec![Remark::new(Code::UnrenderedTolerations, "tolerations", message).with_severity(severity)];
    remarks.extend(near_miss_tolerations(nodes, &list.tolerations));
    remarks
}
