//! A check with some fixes made first: to the input, to a workload that is deployed, or to a copy of the cluster.

use std::collections::BTreeMap;
use std::mem::take;

use crate::advise::request::{Context, Error, Settings, fail, require_sight};
use crate::api::latest::CheckRequest;
use crate::diagnose::Allowed;
use crate::diagnose::fix::{ObjectPatch, Remedy, patched_workload};
use crate::index::Cluster;
use crate::kinds::Identity;
use crate::lint::Submission;
use crate::manifest::{Document, InputError};
use crate::model::{Name, Owner, WorkloadKind};
use crate::place::Rules;
use crate::simulate::Held;

const MAX_LINES: usize = 100;
/// What errors call the lines.
const FIXES: &str = "fixes";

#[derive(Default)]
pub struct Trial<'a> {
    /// The kubectl lines of fixes.
    pub lines: &'a str,
    /// A workload of the cluster, with its namespace, that is checked whether or not a line changes it.
    pub workload: Option<(Name, Owner)>,
}

impl Trial<'_> {
    /// Returns the cluster and the input as the fixes leave them.
    pub(super) fn make(
        &self,
        context: Context<'_>,
        request: &mut CheckRequest,
        namespace: &str,
        held: &mut Held,
    ) -> Result<(Cluster, Submission), Error> {
        let remedies = self.remedies(namespace)?;
        let (mut is_for_input, mut failure) = (vec![false; remedies.len()], None);
        let mut edit = |document: &mut Document| {
            for ((line, remedy), is_for_input) in remedies.iter().zip(&mut is_for_input) {
                let Remedy::Patch(patch) = remedy else { continue };
                if is_target(patch, document, namespace) {
                    let mut object = document.tree.to_json();
                    failure = failure.take().or(patch.apply(&mut object).err().map(|cause| at(*line, cause)));
                    (document.tree, *is_for_input) = (document.tree.edited(&object), true);
                }
            }
        };
        let (documents, allowed) = (take(&mut request.documents), Allowed::default());
        let mut submission = Submission::read_edited(documents, Vec::new(), namespace, &allowed, held, &mut edit)?;
        failure.map_or(Ok(()), Err)?;

        let namespaces = remedies.iter().map(|(_, remedy)| remedy.namespace());
        let asked = self.workload.iter().map(|(namespace, _)| namespace.as_str());
        require_sight(context.cluster, submission.namespaces().chain(namespaces).chain(asked))?;
        let mut branch = context.branch(Rules::All, Settings::default())?;
        let mut patches: BTreeMap<(Name, Owner), Vec<&ObjectPatch>> =
            self.workload.iter().map(|workload| (workload.clone(), Vec::new())).collect();
        for ((line, remedy), _) in remedies.iter().zip(is_for_input).filter(|(_, is_for_input)| !is_for_input) {
            context.allowance.check()?;
            let Some(patch) = remedy.apply(&mut branch).map_err(|cause| at(*line, cause))? else { continue };
            let kind = WorkloadKind::all_built_in().find(|kind| patch.object.is_of_kind(kind.as_ref()));
            let kind = kind.ok_or_else(|| at(*line, patch.not_found()))?;
            let owner = Owner { kind: kind.as_ref().into(), name: patch.object.name.as_str().into() };
            patches.entry((patch.namespace.as_str().into(), owner)).or_default().push(patch);
        }
        for ((namespace, owner), patches) in patches {
            if !submission.entries.iter().any(|entry| entry.workload.id() == owner.id(&namespace)) {
                let workload = patched_workload(context.cluster, &namespace, &owner, &patches);
                submission.deployed.push(workload.map_err(Error::Refused)?);
            }
        }
        if submission.entries.is_empty() && submission.deployed.is_empty() {
            fail!(Refused, "these fixes change no workload; give the manifest that they are for too");
        }
        Ok((branch.cluster().clone(), submission))
    }

    /// Each with its line.
    fn remedies(&self, namespace: &str) -> Result<Vec<(u32, Remedy)>, Error> {
        let mut remedies = Vec::new();
        for (line, text) in (1..).zip(self.lines.lines()) {
            let parsed = Remedy::parse(text, namespace).map_err(|cause| at(line, cause))?;
            remedies.extend(parsed.into_iter().map(|remedy| (line, remedy)));
            if remedies.len() > MAX_LINES {
                fail!(TooLarge, "that is more than Berth's limit of {MAX_LINES} fixes at a time");
            }
        }
        Ok(remedies)
    }
}

fn at(line: u32, message: String) -> Error {
    InputError { file: FIXES.to_owned(), line: Some(line), message }.into()
}

/// `namespace` is for an object that names none.
fn is_target(patch: &ObjectPatch, document: &Document, namespace: &str) -> bool {
    let field = |key: &str| document.tree.text_at(&["metadata", key]).filter(|text| !text.is_empty());
    let Some(identity) = Identity::of(document) else { return false };
    patch.object.is_of_kind(identity.kind)
        && field("name").or_else(|| field("generateName")) == Some(&patch.object.name)
        && (identity.is_cluster_scoped() || field("namespace").unwrap_or(namespace) == patch.namespace)
}
