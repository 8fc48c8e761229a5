//! The view Check: pasted manifests, and the fixes that are tried on them or on a workload of the cluster.

use maud::Markup;

use super::answer::Answer;
use crate::advise::{self, Context, Error, Trial};
use crate::api::latest::{CheckRequest, CheckResponse, Document};
use crate::lint::NO_WORKLOADS_FLAGS;
use crate::manifest::InputError;
use crate::model::{Name, Owner};
use crate::render::html::parts::empty;
use crate::render::html::{Visit, listing, questions, report};
use crate::render::reports;

pub(super) fn answer(context: Context<'_>, visit: &Visit) -> Answer {
    if !["manifest", "fixes", "workload"].iter().any(|field| visit.has(field)) {
        let advice = "Berth says where each workload can land, why not, and what would fix it. Nothing is applied.";
        return Ok(empty("Will it all run?", advice)).into();
    }
    let documents = listing::documents(visit.text("manifest"));
    let (body, after) = match check(context, visit, &documents) {
        Ok(answer) => (
            Ok(report(visit, "from", &|page| reports::check(page, &answer, "The input has no workloads."))),
            listing::of_findings(&documents, &answer.findings),
        ),
        Err(Error::Unreadable(error)) => {
            let (lines, message) =
                (listing::of_error(&documents, &error), error.message.replace(NO_WORKLOADS_FLAGS, ""));
            (Err(InputError { message, ..error }.into()), lines)
        }
        Err(error) => (Err(error), Markup::default()),
    };
    Answer { question: questions::asked_check(visit, &documents), body, after }
}

fn check(context: Context<'_>, visit: &Visit, documents: &[Document]) -> Result<CheckResponse, Error> {
    let request = CheckRequest {
        documents: documents.to_vec(),
        namespace: visit.get("namespace").to_owned(),
        create_namespace: visit.has("create"),
        ..Default::default()
    };
    if !visit.has("fixes") && !visit.has("workload") {
        return advise::check(context, request);
    }
    let workload = visit.has("workload").then(|| workload(visit)).transpose()?;
    advise::check_with_fixes(context, request, &Trial { lines: visit.get("fixes"), workload })
}

/// The field `workload`, with its namespace.
pub(super) fn workload(visit: &Visit) -> Result<(Name, Owner), Error> {
    let [kind, namespace, name] = visit.get("workload").splitn(3, '/').collect::<Vec<_>>()[..] else {
        return Err(Error::Refused("write the workload as KIND/NAMESPACE/NAME".to_owned()));
    };
    if namespace.is_empty() {
        return Err(Error::Refused("the workload's namespace is missing".to_owned()));
    }
    Ok((namespace.into(), Owner { kind: kind.into(), name: name.into() }))
}
