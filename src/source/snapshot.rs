//! The snapshot file: a list of pruned Kubernetes objects, which kinds it is complete for, and which fields it holds.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::index::{Cluster, Coverage};
use crate::kinds;
use crate::kinds::Kind;
use crate::manifest::Tree;
use crate::manifest::field::read_with;
use crate::model::well_known::{SNAPSHOT_API_VERSION, SNAPSHOT_KIND};
use crate::model::{Capabilities, Key, Problem};

const LISTED: &str = "listed";
const FORBIDDEN: &str = "forbidden";
const MISSING_PODS: &str = "missingPods";
const NOT_SERVED: &str = "notServed";

#[derive(Default)]
pub struct Snapshot {
    items: BTreeMap<(Kind, Key), String>,
}

impl Snapshot {
    pub fn add(&mut self, kind: Kind, tree: &Tree) {
        self.items.insert((kind, kind.key_of(tree, kinds::DEFAULT_NAMESPACE)), kind.snapshot_item(tree).to_string());
    }

    /// One object to a line, in a fixed order, so that two snapshots can be compared.
    pub fn write(&self, cluster: &Cluster, out: &mut impl Write) -> io::Result<()> {
        let word = |kind: &Kind| match cluster.coverage(*kind) {
            Coverage::Listed => Some((kind.as_str(), LISTED)),
            Coverage::Forbidden => Some((kind.as_str(), FORBIDDEN)),
            Coverage::NotServed => Some((kind.as_str(), NOT_SERVED)),
            Coverage::Absent | Coverage::Skipped => None,
        };
        let coverage: serde_json::Value = Kind::ALL.iter().filter_map(word).collect();
        let listed = Kind::ALL.iter().filter(|&&kind| cluster.coverage(kind) == Coverage::Listed);
        let fields: serde_json::Value = listed.map(|&kind| (kind.as_str(), cluster.field_revision(kind))).collect();
        write!(out, r#"{{"apiVersion":"{SNAPSHOT_API_VERSION}","kind":"{SNAPSHOT_KIND}","#)?;
        let Capabilities { kube_version, api_versions, .. } = cluster.capabilities();
        let (kube_version, api_versions) = (serde_json::json!(kube_version), serde_json::json!(api_versions));
        write!(out, r#""kubeVersion":{kube_version},"apiVersions":{api_versions},"#)?;
        if let Some(why) = cluster.missing_pods() {
            write!(out, r#""{MISSING_PODS}":{},"#, serde_json::json!(why))?;
        }
        write!(out, r#""coverage":{coverage},"fields":{fields},"items":["#)?;
        // A list that had to start again may have seen objects that have gone since.
        for (index, (_, item)) in self.items.iter().filter(|((kind, key), _)| cluster.holds(*kind, key)).enumerate() {
            write!(out, "{}\n{item}", if index == 0 { "" } else { "," })?;
        }
        writeln!(out, "\n]}}")
    }
}

pub(super) fn is_header(tree: &Tree) -> bool {
    tree.text_at(&["kind"]) == Some(SNAPSHOT_KIND)
        && tree.text_at(&["apiVersion"]).is_some_and(|version| version.starts_with("berth/"))
}

/// The first snapshots say nothing of these.
pub(super) fn add_capabilities(header: &Tree, capabilities: &mut Capabilities) {
    if let Some(version) = header.text_at(&["kubeVersion"]) {
        capabilities.kube_version = Some(version.to_owned());
    }
    let served = header.get("apiVersions").map_or(&[][..], Tree::items);
    capabilities.api_versions.extend(served.iter().filter_map(|entry| entry.text_at(&[])).map(str::to_owned));
}

/// For a snapshot of a support bundle.
pub(super) fn missing_pods(header: &Tree) -> Option<String> {
    header.text_at(&[MISSING_PODS]).map(str::to_owned)
}

/// What a snapshot says of one kind.
pub(super) struct Holding {
    pub kind: Kind,
    pub coverage: Coverage,
    pub field_revision: u8,
}

pub(super) fn holdings(header: &Tree) -> Result<Vec<Holding>, Problem> {
    let (holdings, problems) = read_with(header, |header| {
        let version = header.get("apiVersion").text();
        if version != SNAPSHOT_API_VERSION {
            header.refuse(
                "apiVersion",
                format!("this snapshot is {version}, and this Berth reads {SNAPSHOT_API_VERSION}; use a newer Berth"),
            );
        }
        let mut holdings = Vec::new();
        let fields = header.get("fields");
        for (name, word) in header.get("coverage").entries() {
            // A newer Berth may write kinds that this one has no use for.
            let Some(kind) = Kind::named(name) else { continue };
            let coverage = match word.one_of(&[LISTED, FORBIDDEN, NOT_SERVED]) {
                Some(LISTED) => Coverage::Listed,
                Some(FORBIDDEN) => Coverage::Forbidden,
                Some(_) => Coverage::NotServed,
                None => continue,
            };
            // The first snapshots have no `fields`.
            let field_revision = fields.get(kind.as_str()).integer().unwrap_or(1);
            holdings.push(Holding { kind, coverage, field_revision });
        }
        holdings
    });
    problems.into_iter().next().map_or(Ok(holdings), Err)
}
