//! The manifest of a query.

use std::sync::Arc;

use dashmap::DashMap;

use crate::kinds::{DEFAULT_NAMESPACE, Identity};
use crate::lint::{for_each_object, read_workload};
use crate::manifest::{Input, why_not_an_object};
use crate::model::{Problem, Workload};

const MAX_MANIFEST_BYTES: usize = 3 << 20;

/// Manifests that were read before. Reading one costs far more than answering it.
#[derive(Debug, Default)]
pub struct ManifestCache(DashMap<String, Arc<Workload>, foldhash::fast::RandomState>);

impl ManifestCache {
    const MAX_ENTRIES: usize = 2048;
    const MAX_TEXT_BYTES: usize = 16 << 10;

    pub(super) fn read(&self, text: String) -> Result<Arc<Workload>, Problem> {
        if let Some(workload) = self.0.get(&text) {
            return Ok(Arc::clone(&workload));
        }
        let input = Input::new("manifest", text);
        let workload = Arc::new(read_manifest(&input)?);
        if input.text.len() <= Self::MAX_TEXT_BYTES {
            if self.0.len() >= Self::MAX_ENTRIES {
                self.0.clear();
            }
            self.0.insert(input.text, Arc::clone(&workload));
        }
        Ok(workload)
    }
}

fn read_manifest(input: &Input) -> Result<Workload, Problem> {
    if input.text.len() > MAX_MANIFEST_BYTES {
        return Err(Problem::too_large("", input.text.len(), MAX_MANIFEST_BYTES));
    }
    let mut only = None;
    let read = for_each_object(input, |document| match only.replace(document) {
        Some(_) => Err(input.error(None, "holds more than one object; send one query for each, or call Check")),
        None => Ok(()),
    });
    read.map_err(|error| {
        Problem::invalid(
            "",
            error.line.map_or_else(|| error.message.clone(), |line| format!("line {line}: {}", error.message)),
        )
    })?;
    let document = only.ok_or_else(|| Problem::invalid("", "is empty"))?;
    let identity = Identity::of(&document).ok_or_else(|| Problem::invalid("", why_not_an_object(&document.tree)))?;
    let kind = identity.workload_kind(&document.tree);
    let kind = kind.ok_or_else(|| Problem::invalid("kind", format!("a {} has no pod template", identity.kind)))?;
    if let Some(fault) = identity.kind_fault(&document.tree).or_else(|| identity.version_fault(&kind)) {
        return Err(fault);
    }
    let (workload, remarks) = read_workload(&document.tree, &kind, DEFAULT_NAMESPACE)?;
    match remarks.into_iter().next() {
        Some(remark) => Err(Problem::invalid(remark.field, remark.message)),
        None => Ok(workload),
    }
}
