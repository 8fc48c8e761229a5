//! The files that a runbook applies. They are read once, before any step is played.

use crate::advise::request::Error;
use crate::advise::request::fail;
use crate::api::latest::Document;
use crate::diagnose::{Allowed, Code};
use crate::kinds::{Kind, Object};
use crate::lint::Submission;
use crate::model::{Key, Problem};
use crate::simulate::Held;

use super::runbook::ApplyArgs;
use crate::manifest::InputError;

/// What one `kubectl apply` has.
pub(super) struct Manifests {
    pub submission: Submission,
    /// A check has no use for these, and a drain has. Each has its position among the objects.
    pub budgets: Vec<(usize, Key, Object)>,
}

impl Manifests {
    /// For the namespace that the command itself names.
    pub fn check_namespace(&self, namespace: &str) -> Result<(), Error> {
        let workloads = self.submission.entries.iter().map(|entry| entry.workload.key());
        match workloads.chain(self.budgets.iter().map(|(_, key, _)| key.clone())).find(|key| key.namespace != namespace)
        {
            Some(key) => Err(Error::Refused(format!(
                "kubectl refuses {}, whose namespace does not match -n {namespace}",
                key.unhidden()
            ))),
            None => Ok(()),
        }
    }
}

/// A file in a folder is among `files` under the folder's name, a slash and its own.
pub(super) fn read(args: &ApplyArgs, files: &[Document], namespace: &str, held: &mut Held) -> Result<Manifests, Error> {
    let mut documents = Vec::new();
    for path in &args.filename {
        let (folder, before) = (format!("{}/", path.trim_end_matches('/')), documents.len());
        let is_inside = |name: &str| {
            name.strip_prefix(&folder).is_some_and(|rest| args.recursive == Some(true) || !rest.contains('/'))
        };
        documents.extend(files.iter().filter(|file| file.name == *path || is_inside(&file.name)).cloned());
        if documents.len() == before {
            fail!(NotFound, "{path} is not among the plan's files, or is a folder with no manifest directly in it");
        }
    }
    let allowed = Allowed::parse([Code::NoWorkloads.as_str()]).map_err(Error::Refused)?;
    let only_file = (documents.len() == 1).then(|| documents[0].name.clone());
    let submission = Submission::read(documents, namespace, &allowed, held)?;
    if let Some(file) = only_file.filter(|_| submission.objects.is_empty()) {
        return Err(InputError { file, line: None, message: "holds no object to apply".to_owned() }.into());
    }
    let mut budgets = Vec::new();
    for (position, given) in submission.objects.iter().enumerate() {
        let at = |problem: Problem| given.source.input().error_in(&given.tree, &problem);
        if given.is(Kind::Node) {
            return Err(at(Problem::invalid("kind", "a plan adds nodes with `berth add`, or --add-nodes")).into());
        } else if given.is(Kind::PodDisruptionBudget) {
            let budget = Kind::PodDisruptionBudget.read(&given.key, &given.tree).map_err(at)?;
            budgets.extend(budget.map(|budget| (position, given.key.clone(), budget)));
        }
    }
    Ok(Manifests { submission, budgets })
}
