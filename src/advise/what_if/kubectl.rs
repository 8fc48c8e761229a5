//! The arguments of kubectl's commands for nodes, which the command line and a runbook both take.

use clap::Args;

use super::node_edits::{is_label_spec, is_taint_spec};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{Drain, EditNodes, WhatIfRequest};

const RESOURCE: [&str; 3] = ["nodes", "node", "no"];

#[derive(Args)]
pub struct NodeArgs {
    /// Node names, and for taint and label the changes after them
    #[arg(value_name = "ARGUMENT")]
    pub words: Vec<String>,
    /// Choose the nodes by label
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Choose every node
    #[arg(long)]
    pub all: bool,
}

#[derive(Args)]
pub struct EditArgs {
    #[command(flatten)]
    pub nodes: NodeArgs,
    /// Replace what is already there
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    pub overwrite: bool,
}

#[derive(Args)]
pub struct DrainArgs {
    #[command(flatten)]
    pub nodes: NodeArgs,
    /// Leave DaemonSet pods running
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    pub ignore_daemonsets: bool,
    /// Evict pods that have an emptyDir
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    pub delete_emptydir_data: bool,
    /// Delete pods that have no controller
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    pub force: bool,
    /// Look only at the pods with these labels
    #[arg(long, value_name = "SELECTOR")]
    pub pod_selector: Option<String>,
    /// Delete the pods, which asks no PodDisruptionBudget
    #[arg(long, num_args = 0..=1, require_equals = true, default_value = "false", default_missing_value = "true", action = clap::ArgAction::Set)]
    pub disable_eviction: bool,
    /// Pass over pods that have been terminating for longer than this
    #[arg(long, value_name = "SECONDS", default_value_t = 0, allow_negative_numbers = true)]
    pub skip_wait_for_delete_timeout: i32,
    /// Accepted as kubectl accepts it; it changes no outcome
    #[arg(long, hide = true)]
    pub chunk_size: Option<u64>,
    /// With 0, pods go without waiting for their kubelet, so also from a node that is unreachable
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true)]
    pub grace_period: Option<i64>,
    /// Accepted as kubectl accepts it; it changes no outcome
    #[arg(long, hide = true)]
    pub timeout: Option<String>,
}

impl NodeArgs {
    /// Takes `nodes a b` and `node/a` as kubectl does.
    pub fn request(mut self, change: Change) -> WhatIfRequest {
        if self.words.first().is_some_and(|word| RESOURCE.contains(&word.as_str())) {
            self.words.remove(0);
        }
        let bare = |word: &String| {
            word.split_once('/')
                .filter(|(kind, _)| RESOURCE.contains(kind))
                .map_or(word.as_str(), |(_, name)| name)
                .to_owned()
        };
        let (nodes, selector) = (self.words.iter().map(bare).collect(), self.selector.unwrap_or_default());
        WhatIfRequest { nodes, selector, all: self.all, change: Some(change), ..WhatIfRequest::default() }
    }

    /// Whether it says that it is about nodes, as kubectl's commands for any kind of object must.
    pub(super) fn names_its_kind(&self) -> bool {
        self.words.first().is_some_and(|word| RESOURCE.contains(&word.split('/').next().unwrap_or(word)))
    }
}

impl EditArgs {
    pub fn taint(self) -> Result<WhatIfRequest, String> {
        self.request(is_taint_spec, Change::Taint)
    }

    pub fn label(self) -> Result<WhatIfRequest, String> {
        self.request(is_label_spec, Change::Label)
    }

    /// As for kubectl, the nodes come first.
    fn request(self, is_spec: fn(&str) -> bool, change: fn(EditNodes) -> Change) -> Result<WhatIfRequest, String> {
        let mut nodes = self.nodes;
        let specs =
            nodes.words.split_off(nodes.words.iter().position(|word| is_spec(word)).unwrap_or(nodes.words.len()));
        if let Some(late) = specs.iter().find(|word| !is_spec(word)) {
            return Err(format!("all nodes must be named before the changes: {late}"));
        }
        if specs.is_empty() {
            return Err(
                "give at least one change: key=value:Effect or key- for a taint, key=value or key- for a label"
                    .to_owned(),
            );
        }
        Ok(nodes.request(change(EditNodes { specs, overwrite: self.overwrite })))
    }
}

impl DrainArgs {
    pub fn request(self) -> WhatIfRequest {
        self.nodes.request(Change::Drain(Drain {
            ignore_daemonsets: self.ignore_daemonsets,
            delete_emptydir_data: self.delete_emptydir_data,
            force: self.force,
            pod_selector: self.pod_selector.unwrap_or_default(),
            disable_eviction: self.disable_eviction,
            skip_wait_for_delete_timeout: self.skip_wait_for_delete_timeout.try_into().unwrap_or(0),
            no_grace_period: self.grace_period == Some(0),
        }))
    }
}
