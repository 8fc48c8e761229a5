//! The dry runs of one question, and what could not be asked.

use std::collections::BTreeSet;

use super::api_server::{ApiServer, Call, Reply, Status, Verb};
use crate::api::latest;
use crate::index::Cluster;
use crate::kinds::Kind;
use crate::lint::Given;
use crate::manifest::Secrets;
use crate::model::Refuser;
use crate::model::words::listing;
use crate::place::Rules;

/// The cluster's API server, where the command has a connection to it.
pub struct Live<'a> {
    pub api_server: &'a dyn ApiServer,
    /// What must be taken out of its answers, besides each object's own secrets.
    pub secrets: &'a Secrets,
}

pub(in crate::advise) struct Session<'a> {
    pub(super) live: &'a Live<'a>,
    /// The cluster as the API server has it.
    pub(super) cluster: Cluster,
    pub(super) objects_asked: u32,
    pub(super) pods_asked: u32,
    forbidden: BTreeSet<String>,
    silent_webhooks: BTreeSet<String>,
    other_gaps: Vec<String>,
}

/// What is applied together with the objects that are asked about, or before them.
#[derive(Clone, Copy)]
pub(in crate::advise) struct Input<'a> {
    pub objects: &'a [&'a Given],
    /// The cluster once it has them.
    pub after: &'a Cluster,
}

impl<'a> Session<'a> {
    /// Or else the report on why none is made.
    pub fn open(
        live: Option<&'a Live<'a>>,
        cluster: &Cluster,
        rules: Rules,
        is_declined: bool,
    ) -> Result<Self, latest::DryRun> {
        let reason = match live {
            _ if is_declined => "--no-dry-run was given",
            None => "only the command makes one, on a live cluster",
            Some(_) if rules == Rules::Node => "only the node rules were asked for",
            Some(live) => {
                let (objects_asked, pods_asked, forbidden, silent_webhooks, other_gaps) = Default::default();
                let cluster = cluster.clone();
                return Ok(Self { live, cluster, objects_asked, pods_asked, forbidden, silent_webhooks, other_gaps });
            }
        };
        Err(latest::DryRun { reason: Some(reason.to_owned()), ..latest::DryRun::default() })
    }

    /// `None` for a call that says nothing of its object, which is noted.
    pub(super) fn send(&mut self, calls: &[Call]) -> Vec<Option<Result<serde_json::Value, Status>>> {
        let mut answers = Vec::new();
        for (call, reply) in calls.iter().zip(self.live.api_server.send(calls)) {
            answers.push(match reply {
                Reply::Object(object) => Some(Ok(object)),
                Reply::Refused(status) if status.is_unauthorized() => {
                    let verb = if matches!(call.verb, Verb::Get { .. }) { "read" } else { "write" };
                    self.forbidden.insert(format!("{verb} {}", call.plural));
                    None
                }
                Reply::Refused(status) if status.silent_webhook().is_some() => {
                    self.silent_webhooks.extend(status.silent_webhook().map(str::to_owned));
                    Some(Err(status))
                }
                // A webhook or a plugin may refuse with any code, and the server's own faults have these.
                Reply::Refused(status)
                    if matches!(status.code, 405 | 429 | 502..) && Refuser::of(&status.message) == Refuser::Other =>
                {
                    self.note_gap(format!("the API server answered with status {}", status.code));
                    None
                }
                Reply::Refused(status) => Some(Err(status)),
                Reply::NoAnswer(cause) => {
                    self.note_gap(format!("the API server gave {cause}"));
                    None
                }
            });
        }
        answers
    }

    pub(super) fn note_gap(&mut self, gap: String) {
        if !self.other_gaps.contains(&gap) {
            self.other_gaps.push(gap);
        }
    }

    pub fn report(opened: Result<Self, latest::DryRun>) -> latest::DryRun {
        opened.map_or_else(|unasked| unasked, |session| session.summary())
    }

    fn summary(&self) -> latest::DryRun {
        let mut gaps = Vec::new();
        if !self.forbidden.is_empty() {
            gaps.push(format!("you may not {}", listing(&self.forbidden, 4)));
        }
        if !self.silent_webhooks.is_empty() {
            gaps.push(format!("no answer came from the webhook {}", listing(&self.silent_webhooks, 3)));
        }
        gaps.extend(self.other_gaps.iter().take(3).cloned());
        let asked = self.objects_asked + self.pods_asked > 0;
        if !asked && gaps.is_empty() {
            gaps.push("there was nothing to ask about".to_owned());
        }
        let reason = (!gaps.is_empty()).then(|| gaps.join("; "));
        latest::DryRun { asked, reason, objects: self.objects_asked, pods: self.pods_asked }
    }
}

/// Whether the input adds or changes an object of `kind` in `namespace`.
pub(super) fn changes(cluster: &Cluster, input: Input<'_>, kind: Kind, namespace: &str) -> bool {
    input.objects.iter().filter(|given| given.is(kind) && given.key.namespace == namespace).any(|given| {
        let [before, after] =
            [cluster, input.after].map(|cluster| cluster.catalog().object(kind, namespace, &given.key.name));
        before != after
    })
}
