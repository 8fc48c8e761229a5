//! What `kubectl cluster-info dump` prints. For each namespace it has a list of events, some lists of controllers, a
//! list of pods, and then the logs of each pod.

use smol_str::SmolStr;

use crate::manifest::{Document, Input, InputError};

const LOG_START: &str = "==== START logs for container ";
const LAST_LINE: &str = "Cluster info dumped to ";
/// The kinds that come between a namespace's events and its pods.
const BEFORE_PODS: [&str; 5] = ["ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet"];

/// How far one file has come in that order. In any other file nothing is ever found missing.
#[derive(Default)]
pub(super) struct Sections {
    has_events: bool,
    /// The last list is of events that open a namespace. In a folder they have a file of their own.
    is_after_events: bool,
    last_list: Option<SmolStr>,
    /// As `namespace/name`.
    last_pod: Option<String>,
}

/// The logs between the lists.
#[derive(Default)]
pub(super) struct Logs {
    lines: u32,
    /// The line where a log has begun, and the words that will end it.
    open: Option<(u32, String)>,
    /// As `namespace/name`.
    last_pod: Option<String>,
}

impl Logs {
    /// Blanks the logs in the next block of a file, and keeps the numbers of the other lines.
    pub fn blank(&mut self, block: String) -> String {
        let has = |words: &str| memchr::memmem::find(block.as_bytes(), words.as_bytes()).is_some();
        if self.open.is_none() && !has(LOG_START) && !has(LAST_LINE) {
            self.lines += memchr::memchr_iter(b'\n', block.as_bytes()).count() as u32;
            return block;
        }
        let mut kept = String::new();
        for line in block.split_inclusive('\n') {
            let is_log = self.open.is_some() || line.starts_with(LOG_START);
            match &self.open {
                Some((_, closing)) if line.contains(closing) => self.open = None,
                None if is_log => {
                    self.open = Some((self.lines + 1, line.trim_end().replacen("START", "END", 1)));
                    self.last_pod = line.trim_end().split(' ').nth_back(1).map(str::to_owned);
                }
                _ => {}
            }
            kept +=
                if is_log || line.starts_with(LAST_LINE) { &line[line.trim_end_matches('\n').len()..] } else { line };
            self.lines += u32::from(line.ends_with('\n'));
        }
        kept
    }
}

impl Sections {
    pub fn add(&mut self, document: &Document) {
        let text = |field: &str| document.tree.text_at(&["metadata", field]).unwrap_or("");
        if document.is_list {
            let is_events = document.item_kind.as_deref() == Some("Event");
            self.is_after_events = is_events && (self.has_events || self.last_list.as_deref() == Some("Node"));
            self.last_list.clone_from(&document.item_kind);
            self.has_events |= is_events;
        } else if self.has_events && document.tree.at(&["spec", "containers"]).is_some() {
            self.last_pod = Some(format!("{}/{}", text("namespace"), text("name")));
        }
    }

    pub fn check(&self, logs: &Logs, input: &Input) -> Result<(), InputError> {
        if let Some((line, _)) = logs.open {
            return Err(input.error(Some(line), "this log has no end, so the dump is cut short; save it again"));
        }
        let missing = match self.last_list.as_deref() {
            Some(kind) if self.is_after_events || (self.has_events && BEFORE_PODS.contains(&kind)) => "the pods",
            Some("Pod") if self.has_events && logs.last_pod.is_some() && self.last_pod != logs.last_pod => {
                "the last logs"
            }
            _ => return Ok(()),
        };
        Err(input
            .error(None, format!("this dump ends before {missing} of a namespace, so it is cut short; save it again")))
    }
}
