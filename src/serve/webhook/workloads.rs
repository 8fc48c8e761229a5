//! The warnings for a workload that is applied or scaled: why it will not all run, and the fix.

use super::review::Subject;
use crate::advise::{self, Context, Warning};
use crate::api::latest::{CheckRequest, Document};
use crate::index::Cluster;
use crate::kinds::MAX_REPLICAS;
use crate::model::Workload;

/// With the name of the workload.
pub(super) fn warning(context: Context<'_>, subject: &Subject) -> Option<(String, Warning)> {
    let scaled = scaled(context.cluster, subject);
    let workload = if let Subject::Workload(workload, _) = subject { workload } else { scaled.as_ref()? };
    let warning = advise::warning(context, workload).ok()??;
    Some((format!("{}/{}", workload.kind.as_ref().to_lowercase(), workload.name), warning))
}

/// A Scale has no template, so that comes from the index.
fn scaled(cluster: &Cluster, subject: &Subject) -> Option<Workload> {
    let Subject::Scale { namespace, workload, replicas } = subject else { return None };
    let stored = cluster.catalog().workload(namespace, workload).filter(|workload| workload.owner.is_none())?;
    (*replicas <= MAX_REPLICAS).then(|| Workload { replicas: Some(*replicas), ..Workload::clone(stored) })
}

/// The first fix that `berth check` has for the object itself, which it has checked again with the change made.
pub(super) fn fix(context: Context<'_>, subject: &Subject) -> Option<String> {
    let Subject::Workload(workload, text) = subject else { return None };
    let documents = vec![Document { name: "object".to_owned(), text: text.clone() }];
    let request = CheckRequest { documents, namespace: workload.namespace.to_string(), ..CheckRequest::default() };
    let report = advise::check(context, request).ok()?.workloads.pop()?;
    let fixes = report.fixes.into_iter().chain(report.scale_up.into_iter().flat_map(|scale_up| scale_up.fixes));
    let fix = fixes.filter(|fix| fix.placeable == report.replicas).min_by_key(|fix| fix.command.is_some())?;
    let caution = fix.caution.map(|caution| format!(" (caution: {caution})"));
    Some(fix.summary + &caution.unwrap_or_default())
}
