//! Where a dry run differs from the request that will really come, so that its answer may not hold.

use super::session::{Input, changes};
use crate::admit::interceptors::{self, Match, Request};
use crate::index::Cluster;
use crate::kinds::{DYNAMIC_ADMISSION_KINDS, Kind, Topic};
use crate::lint::Given;
use crate::model::{Name, Refuser, Rule};

const LEFT_OUT: &str = "it was sent without an account or a class that the input creates";
const STOOD_IN: &str = "it had to be asked in another namespace";
const CHANGED: &str = "the input changes the policy, its parameters, or whom it applies to";

#[derive(Clone, Copy)]
pub(super) struct Rehearsal<'a> {
    /// As the API server has it.
    pub cluster: &'a Cluster,
    pub input: Input<'a>,
    pub asked: Request<'a>,
    pub real: Request<'a>,
    /// The rules of the references that were taken out of a pod.
    pub left_out: &'a [Rule],
}

impl<'a> Rehearsal<'a> {
    /// The webhooks and policies that would say the same of the real request.
    pub fn witnesses(self) -> impl Iterator<Item = Match<'a>> {
        interceptors::matching(self.cluster, self.asked)
            .into_iter()
            .filter(move |found| self.why_unsure(found).is_none())
    }

    /// Why the refusal in `message` may not hold for the real request.
    pub fn why_in_doubt(self, message: &str) -> Option<&'static str> {
        let lower_case = message.to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
        let is_named = |given: &Given| !given.key.name.is_empty() && message.contains(given.key.name.as_str());
        let is_other = |given: &Given| self.real.name != Some(&given.key.name) || given.plural() != self.real.resource;
        let is_to_come = |given: &&Given| given.exists != Some(true) && is_named(given) && is_other(given);
        if mentions(&["not found", "does not exist", "doesn't exist"]) && self.input.objects.iter().any(is_to_come) {
            return Some("it may only miss an object that the input creates");
        }
        let refuser = Refuser::of(message);
        if !matches!(refuser, Refuser::AdmissionWebhook | Refuser::AdmissionPolicy) {
            return None;
        }
        let still_matching: Vec<&Name> =
            interceptors::matching(self.input.after, self.real).iter().map(|found| &found.interceptor.name).collect();
        for found in interceptors::matching(self.cluster, self.asked) {
            if !message.contains(found.interceptor.name.as_str()) {
                continue;
            } else if !still_matching.contains(&&found.interceptor.name) {
                return Some(CHANGED);
            } else if let Some(why) = self.why_unsure(&found) {
                return Some(why);
            }
        }
        // What a webhook reads is not known, and nor is it for a policy that could not be listed. Its words may tell.
        let is_edited = |given: &&Given| {
            given.tracked_kind().is_some_and(|kind| DYNAMIC_ADMISSION_KINDS.contains(&kind)) && is_named(given)
        };
        let is_about = |rule: &Rule| match rule {
            Rule::ServiceAccount => mentions(&["account"]),
            _ => mentions(&["class", "priority"]),
        };
        if self.input.objects.iter().any(is_edited) {
            Some(CHANGED)
        } else if self.left_out.iter().any(is_about) {
            Some(LEFT_OUT)
        } else if self.is_stood_in() && mentions(&["namespace", self.asked.namespace]) {
            Some(STOOD_IN)
        } else if self.real.resource == "pods"
            && changes(self.cluster, self.input, Kind::LimitRange, self.real.namespace)
        {
            Some("the input's LimitRange will add defaults")
        } else {
            None
        }
    }

    fn is_stood_in(self) -> bool {
        self.asked.namespace != self.real.namespace
    }

    fn why_unsure(self, found: &Match<'_>) -> Option<&'static str> {
        let is_parameter = |given: &&Given| {
            found.interceptor.parameter_kind == given.kind
                && found.parameter_name.is_none_or(|name| *name == given.key.name)
        };
        if self.input.objects.iter().any(is_parameter) {
            return Some(CHANGED);
        }
        let is_by_controller = self.real.resource == "pods" && self.real.name.is_none();
        found.interceptor.topics.iter().find_map(|topic| match topic {
            Topic::Caller if is_by_controller => Some("it asks who creates the pod, and a controller will"),
            Topic::DryRun => Some("it asks whether the request is a dry run"),
            Topic::Namespace if self.is_stood_in() => Some(STOOD_IN),
            Topic::Reference(rule) if self.left_out.contains(rule) => Some(LEFT_OUT),
            _ => None,
        })
    }
}
