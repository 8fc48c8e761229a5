//! The rows of an explain for pods that share one answer.

use std::borrow::Cow;

use serde::ser::{Error, Serialize, Serializer};

use super::latest::{CheckResponse, ScaleUp, WorkloadReport};

/// `whole` without its long parts, for which it refers to the pod `first`.
pub fn brief(whole: &WorkloadReport, first: &str) -> WorkloadReport {
    let scale_up = whole.scale_up.clone().map(|scale_up| ScaleUp { pools: Vec::new(), fixes: Vec::new(), ..scale_up });
    let (pools, nodes, fixes) = Default::default();
    WorkloadReport { pools, nodes, fixes, scale_up, same_as: Some(first.to_owned()), ..whole.clone() }
}

/// The reverse of `brief`.
fn whole(brief: &WorkloadReport, first: &WorkloadReport) -> WorkloadReport {
    let mut row =
        WorkloadReport { pools: first.pools.clone(), nodes: first.nodes.clone(), same_as: None, ..brief.clone() };
    if row.fixes.is_empty() {
        row.fixes.clone_from(&first.fixes);
    }
    if let Some((own, first)) = row.scale_up.as_mut().zip(first.scale_up.as_ref()) {
        own.pools.clone_from(&first.pools);
        if own.fixes.is_empty() {
            own.fixes.clone_from(&first.fixes);
        }
    }
    row
}

/// Each row, with the one that has its whole answer.
pub fn with_firsts(rows: &[WorkloadReport]) -> impl Iterator<Item = (&WorkloadReport, &WorkloadReport)> {
    rows.chunk_by(|_, next| next.same_as.is_some()).flat_map(|twins| twins.iter().map(|row| (row, &twins[0])))
}

/// The rows that `is_kept`, which gets what `with_firsts` gives. The first of each set of twins is still whole.
pub fn filtered(
    rows: &[WorkloadReport],
    mut is_kept: impl FnMut(&WorkloadReport, &WorkloadReport) -> bool,
) -> Vec<WorkloadReport> {
    let (mut kept, mut latest_first) = (Vec::new(), None);
    for (row, first) in with_firsts(rows).filter(|(row, first)| is_kept(row, first)) {
        let has_first = latest_first.replace(first).is_some_and(|latest| std::ptr::eq(latest, first));
        kept.push(if has_first { row.clone() } else { whole(row, first) });
    }
    kept
}

/// A report as JSON in which every row is whole. It holds only one such row at a time.
pub struct Unshared<'a>(pub &'a CheckResponse);

impl Serialize for Unshared<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        struct Rows<'a>(&'a [WorkloadReport]);
        impl Serialize for Rows<'_> {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                let row = |(row, first)| match row {
                    &WorkloadReport { same_as: Some(_), .. } => Cow::Owned(whole(row, first)),
                    _ => Cow::Borrowed(row),
                };
                serializer.collect_seq(with_firsts(self.0).map(row))
            }
        }
        with_rows(&CheckResponse { workloads: Vec::new(), ..self.0.clone() }, Rows(&self.0.workloads))
            .map_err(S::Error::custom)?
            .serialize(serializer)
    }
}

/// The JSON of `rest`, with these `workloads` in place of its own.
pub fn with_rows<R: Serialize>(rest: &CheckResponse, workloads: R) -> serde_json::Result<impl Serialize + use<R>> {
    #[derive(serde::Serialize)]
    struct Report<R> {
        workloads: R,
        #[serde(flatten)]
        rest: serde_json::Map<String, serde_json::Value>,
    }
    let mut rest: serde_json::Map<_, _> = serde_json::from_value(serde_json::to_value(rest)?)?;
    rest.remove("workloads");
    Ok(Report { workloads, rest })
}
