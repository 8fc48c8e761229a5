//! What `kubectl cluster-info dump` prints. For each namespace it has a list of events, some lists of controllers, a
//! list of pods, and then the logs of each pod.

use smol_str::SmolStr;

use crate::manifest::{Document, Input, InputError};

const LOG_START: &str = "\n==== START logs for container ";
/// The kinds that come between a namespace's events and its pods.
const BEFORE_PODS: [&str; 5] = ["ReplicationController", "Service", "DaemonSet", "Deployment", "ReplicaSet"];

/// How far one file has come in that order. In any other file nothing is ever found missing.
#[derive(Default)]
pub(super) struct Sections {
    has_events: bool,
    last_list: Option<SmolStr>,
    /// Each as `namespace/name`.
    last_pod: Option<String>,
    last_logged_pod: Option<String>,
}

impl Sections {
    /// Blanks the logs in `input`, and keeps the numbers of the other lines.
    pub fn take_logs(input: &mut Input) -> Result<Self, InputError> {
        let (mut sections, mut kept) = (Self::default(), String::new());
        let mut rest = input.text.as_str();
        while let Some(at) = rest.find(LOG_START) {
            let (before, section) = rest.split_at(at + 1);
            kept.push_str(before);
            let closing = section.lines().next().unwrap_or("").replacen("START", "END", 1);
            let Some(end) = section.find(&closing) else {
                let line = kept.matches('\n').count() as u32 + 1;
                return Err(input.error(Some(line), "this log has no end, so the dump is cut short; save it again"));
            };
            sections.last_logged_pod = closing.split(' ').nth_back(1).map(str::to_owned);
            kept.extend(section[..end].matches('\n'));
            rest = &section[end + closing.len()..];
        }
        let last_line = rest.trim_end().rsplit('\n').next().unwrap_or("");
        if last_line.starts_with("Cluster info dumped to ") {
            rest = &rest[..rest.trim_end().len() - last_line.len()];
        }
        if rest.len() < input.text.len() {
            input.text = kept + rest;
        }
        Ok(sections)
    }

    pub fn add(&mut self, document: &Document) {
        let text = |field: &str| document.tree.text_at(&["metadata", field]).unwrap_or("");
        if document.is_list {
            self.last_list.clone_from(&document.item_kind);
            self.has_events |= document.item_kind.as_deref() == Some("Event");
        } else if self.last_logged_pod.is_some() && document.tree.at(&["spec", "containers"]).is_some() {
            self.last_pod = Some(format!("{}/{}", text("namespace"), text("name")));
        }
    }

    pub fn check(&self, input: &Input) -> Result<(), InputError> {
        let missing = match self.last_list.as_deref() {
            Some(kind) if self.has_events && BEFORE_PODS.contains(&kind) => "the pods",
            Some("Pod") if self.has_events && self.last_pod != self.last_logged_pod => "the last logs",
            _ => return Ok(()),
        };
        Err(input
            .error(None, format!("this dump ends before {missing} of a namespace, so it is cut short; save it again")))
    }
}
