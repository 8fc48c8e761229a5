//! The snapshot file: a list of pruned Kubernetes objects, and which kinds it is complete for.

use std::collections::BTreeMap;
use std::io::{self, Write};

use crate::index::{Cluster, Coverage};
use crate::manifest::field::read_with;
use crate::manifest::{SNAPSHOT_API_VERSION, SNAPSHOT_KIND, Tree, read, snapshot_item};
use crate::model::{Key, Kind, Problem};

const LISTED: &str = "listed";
const FORBIDDEN: &str = "forbidden";

#[derive(Default)]
pub struct Snapshot {
    items: BTreeMap<(Kind, Key), String>,
}

impl Snapshot {
    pub fn add(&mut self, kind: Kind, tree: &Tree) {
        self.items
            .insert((kind, read::key_of(kind, tree, read::DEFAULT_NAMESPACE)), snapshot_item(kind, tree).to_string());
    }

    /// One object to a line, in a fixed order, so that two snapshots can be compared.
    pub fn write(&self, cluster: &Cluster, out: &mut impl Write) -> io::Result<()> {
        let word = |kind: &Kind| match cluster.coverage(*kind) {
            Coverage::Listed => Some((kind.as_str(), LISTED)),
            Coverage::Forbidden => Some((kind.as_str(), FORBIDDEN)),
            Coverage::Absent | Coverage::Skipped => None,
        };
        let coverage: serde_json::Value = Kind::ALL.iter().filter_map(word).collect();
        write!(
            out,
            r#"{{"apiVersion":"{SNAPSHOT_API_VERSION}","kind":"{SNAPSHOT_KIND}","coverage":{coverage},"items":["#
        )?;
        for (index, item) in self.items.values().enumerate() {
            write!(out, "{}\n{item}", if index == 0 { "" } else { "," })?;
        }
        writeln!(out, "\n]}}")
    }
}

pub(super) fn is_header(tree: &Tree) -> bool {
    tree.text_at(&["kind"]) == Some(SNAPSHOT_KIND)
        && tree.text_at(&["apiVersion"]).is_some_and(|version| version.starts_with("berth/"))
}

pub(super) fn coverage(header: &Tree) -> Result<Vec<(Kind, Coverage)>, Problem> {
    let (coverage, problems) = read_with(header, |header| {
        let version = header.get("apiVersion").text();
        if version != SNAPSHOT_API_VERSION {
            header.refuse(
                "apiVersion",
                format!("this snapshot is {version}, and this Berth reads {SNAPSHOT_API_VERSION}; use a newer Berth"),
            );
        }
        let entries = header
            .get("coverage")
            .entries()
            .filter_map(|(kind, word)| Some((Kind::named(kind)?, word.one_of(&[LISTED, FORBIDDEN])?)));
        entries
            .map(|(kind, word)| (kind, if word == LISTED { Coverage::Listed } else { Coverage::Forbidden }))
            .collect()
    });
    problems.into_iter().next().map_or(Ok(coverage), Err)
}
