//! An `AdmissionReview`, and what of it is worth judging.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::kinds::{self, Identity, Kind};
use crate::lint::for_each_object;
use crate::manifest::{Document, Input};
use crate::model::{Name, Node, Owner, Workload};
use crate::source::reviews::User;

/// Nobody reads the warnings that these get.
const CONTROLLERS: [&str; 4] =
    ["system:kube-controller-manager", "system:kube-scheduler", "system:node:", "system:serviceaccount:kube-system:"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Review<'a> {
    pub api_version: String,
    #[serde(borrow)]
    pub request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Request<'a> {
    pub uid: String,
    #[serde(default)]
    pub user_info: User,
    #[serde(default)]
    resource: Resource,
    #[serde(default)]
    sub_resource: String,
    #[serde(default)]
    namespace: String,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
struct Resource {
    resource: String,
}

/// Just enough to tell whether an update changes anything of ours.
#[derive(Deserialize)]
struct Outline<'a> {
    #[serde(borrow)]
    spec: Option<&'a RawValue>,
}

pub(super) enum Subject {
    /// With its text.
    Workload(Box<Workload>, String),
    Scale {
        namespace: Name,
        workload: Owner,
        replicas: u32,
    },
    /// As it is, and as it is to be.
    Node(Box<[Node; 2]>),
}

impl Request<'_> {
    /// `None` for a write that Berth has nothing to say of, or cannot read.
    pub fn subject(&self) -> Option<Subject> {
        let (object, namespace) = (self.object?, self.namespace.as_str());
        if CONTROLLERS.iter().any(|name| self.user_info.username.starts_with(name)) {
            return None;
        }
        let document = parse(object)?;
        let (identity, tree) = (Identity::of(&document)?, &document.tree);
        if identity.cluster_kind() == Some(Kind::Node) && self.sub_resource.is_empty() {
            let old = kinds::read_node(&parse(self.old_object?)?.tree).ok()?;
            return Some(Subject::Node(Box::new([old, kinds::read_node(tree).ok()?])));
        } else if self.old_object.is_some_and(|old| spec_of(old) == spec_of(object)) {
            return None;
        } else if self.sub_resource == "scale" {
            let kind = Kind::ALL.iter().find(|kind| kind.plural() == self.resource.resource)?;
            let workload = Owner { kind: kind.as_str().into(), name: tree.text_at(&["metadata", "name"])?.into() };
            let replicas = tree.at(&["spec", "replicas"])?.to_json().as_u64()?.try_into().ok()?;
            return Some(Subject::Scale { namespace: namespace.into(), workload, replicas });
        }
        let kind = identity.workload_kind(tree).filter(|_| !identity.is_custom() && self.sub_resource.is_empty())?;
        let (workload, problems) = kinds::read_submitted(tree, &kind, namespace);
        // The pods that these have stay as they are.
        let is_fixed = self.old_object.is_some() && matches!(identity.cluster_kind(), Some(Kind::Pod));
        let is_judged = problems.is_empty() && workload.owner.is_none() && !is_fixed;
        is_judged.then(|| Subject::Workload(workload.into(), object.get().to_owned()))
    }
}

fn parse(object: &RawValue) -> Option<Document> {
    let mut only = None;
    for_each_object(&Input::new("object", object.get().to_owned()), |document| {
        only = Some(document);
        Ok(())
    })
    .ok()?;
    only
}

/// The API server writes equal values alike.
fn spec_of(object: &RawValue) -> Option<&str> {
    Some(serde_json::from_str::<Outline<'_>>(object.get()).ok()?.spec?.get())
}
