//! The files that a runbook applies. They are read once, before any step is played.

use crate::advise::request::Error;
use crate::api::latest::Document;
use crate::diagnose::{Allowed, Code};
use crate::index::Cluster;
use crate::kinds::{Identity, Kind, Object};
use crate::lint::{Submission, for_each_object, inputs, releases, updates};
use crate::model::{Key, Problem};
use crate::simulate::Held;

use super::runbook::ApplyArgs;

/// What one `kubectl apply` has.
pub(super) struct Manifests {
    pub submission: Submission,
    /// A check has no use for these, and a drain has.
    pub budgets: Vec<(Key, Object)>,
}

impl Manifests {
    /// For the namespace that the command itself names.
    pub fn check_namespace(&self, namespace: &str) -> Result<(), Error> {
        let workloads = self.submission.entries.iter().map(|entry| entry.workload.key());
        match workloads.chain(self.budgets.iter().map(|(key, _)| key.clone())).find(|key| key.namespace != namespace) {
            Some(key) => {
                Err(Error::Refused(format!("kubectl refuses {key}, whose namespace does not match -n {namespace}")))
            }
            None => Ok(()),
        }
    }
}

/// A file in a folder is among `files` under the folder's name, a slash and its own.
pub(super) fn read(
    cluster: &Cluster,
    args: &ApplyArgs,
    files: &[Document],
    namespace: &str,
    held: &mut Held,
) -> Result<Manifests, Error> {
    let mut documents = Vec::new();
    for path in &args.filename {
        let (folder, before) = (format!("{}/", path.trim_end_matches('/')), documents.len());
        let is_inside = |name: &str| {
            name.strip_prefix(&folder).is_some_and(|rest| args.recursive == Some(true) || !rest.contains('/'))
        };
        documents.extend(files.iter().filter(|file| file.name == *path || is_inside(&file.name)).cloned());
        if documents.len() == before {
            return Err(Error::NotFound(format!(
                "{path} is not among the plan's files, or is a folder with no manifest directly in it"
            )));
        }
    }
    let mut budgets = Vec::new();
    for input in inputs(documents.clone()) {
        let mut is_empty = true;
        for_each_object(&input, |document| {
            let at = |problem: Problem| input.error(Some(document.tree.line_of(&problem.field)), problem.to_string());
            is_empty = false;
            match Identity::of(&document).and_then(Identity::cluster_kind) {
                Some(kind @ Kind::PodDisruptionBudget) => {
                    let key = kind.key_of(&document.tree, namespace);
                    budgets.extend(kind.read(&key, &document.tree).map_err(at)?.map(|object| (key, object)));
                    Ok(())
                }
                Some(Kind::Node) => {
                    Err(at(Problem::invalid("kind", "a plan adds nodes with `berth add`, or --add-nodes")))
                }
                _ => Ok(()),
            }
        })?;
        if is_empty && documents.len() == 1 {
            return Err(input.error(None, "holds no object to apply").into());
        }
    }
    let allowed = Allowed::parse([Code::NoWorkloads.as_str()]).map_err(Error::Refused)?;
    let mut submission = Submission::read(documents, namespace, &allowed, held)?;
    releases::validate(&mut submission.entries, cluster.release());
    updates::drop_owned(&mut submission.entries);
    submission.entries = updates::merge_copies(submission.entries);
    Ok(Manifests { submission, budgets })
}
