//! What the questions ask of a live API server. They do no I/O themselves, so the command brings the connection.

use serde_json::Value as Json;

use crate::lint::ServerSide;
use crate::manifest::strategic_merge::PatchType;
use crate::model::Name;

pub trait ApiServer {
    /// A reply for each call, in order. Every write goes as a dry run.
    fn send(&self, calls: &[Call]) -> Vec<Reply>;
}

pub struct Call {
    pub api_version: Name,
    pub plural: String,
    /// Empty for a kind that has none.
    pub namespace: Name,
    pub verb: Verb,
    /// An unknown field is refused, as it is for kubectl.
    pub is_strict: bool,
}

impl Call {
    pub fn new(api_version: &str, plural: &str, namespace: &str, verb: Verb) -> Self {
        let (api_version, plural, namespace) = (api_version.into(), plural.into(), namespace.into());
        Self { api_version, plural, namespace, verb, is_strict: false }
    }
}

pub enum Verb {
    Get { name: Name },
    Create { object: Json },
    Patch { name: Name, patch_type: PatchType, patch: Json },
    Apply { name: Name, server_side: ServerSide, object: Json },
}

#[derive(Clone)]
pub enum Reply {
    Object(Json),
    Refused(Status),
    /// With the cause.
    NoAnswer(String),
}

#[derive(Clone)]
pub struct Status {
    pub code: u16,
    pub message: String,
    /// Each field at fault, and its message.
    pub causes: Vec<(String, String)>,
}

impl Status {
    pub const NOT_FOUND: u16 = 404;
    pub const CONFLICT: u16 = 409;

    /// Whether it is about the caller's rights, and not about the object.
    pub fn is_unauthorized(&self) -> bool {
        let is_about_rights = (self.message.contains("forbidden: User \"") && self.message.contains("\" cannot "))
            || self.message.contains("is attempting to grant RBAC permissions");
        self.code == 401 || (self.code == 403 && is_about_rights && !self.message.starts_with("admission webhook"))
    }

    /// The webhook that could not be called or did not answer in time, or that takes no dry run.
    pub fn silent_webhook(&self) -> Option<&str> {
        let message = &self.message;
        let rest = message.split_once("failed calling webhook \"").map(|(_, rest)| rest);
        let rest = rest.or_else(|| {
            message.strip_prefix("admission webhook \"").filter(|_| message.ends_with("does not support dry run"))
        });
        Some(rest?.split_once('"')?.0)
    }
}
