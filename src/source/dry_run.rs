//! Sends the dry runs of a command. Every write that leaves here has `dryRun=All`.

use std::cell::RefCell;
use std::collections::BTreeMap;

use futures::StreamExt;
use hyper::Method;

use super::connection::{Connection, Failure, JSON};
use crate::advise::{Call, Reply, Status, Verb};
use crate::manifest::strategic_merge::PatchType;
use crate::model::Name;

const IN_FLIGHT: usize = 16;

/// Once a webhook has timed out for a resource in a namespace, the calls that have yet to start there get the same
/// reply, or each would wait as long.
pub async fn send_all(connection: &Connection, calls: &[Call]) -> Vec<Reply> {
    let stalled: RefCell<BTreeMap<(&str, &Name), Reply>> = RefCell::default();
    let stalled = &stalled;
    let replies = calls.iter().map(|call| async move {
        let place = (call.plural.as_str(), &call.namespace);
        if let Some(reply) = stalled.borrow().get(&place) {
            return reply.clone();
        }
        let reply = send(connection, call).await;
        let has_timed_out = match &reply {
            Reply::Refused(status) => {
                status.silent_webhook().is_some()
                    && ["deadline", "imeout"].iter().any(|word| status.message.contains(word))
            }
            Reply::NoAnswer(_) => true,
            Reply::Object(_) => false,
        };
        if has_timed_out {
            stalled.borrow_mut().insert(place, reply.clone());
        }
        reply
    });
    futures::stream::iter(replies).buffered(IN_FLIGHT).collect().await
}

async fn send(connection: &Connection, call: &Call) -> Reply {
    let root = if call.api_version.trim_start_matches('/').contains('/') { "apis" } else { "api" };
    let scope =
        if call.namespace.is_empty() { String::new() } else { format!("namespaces/{}/", segment(&call.namespace)) };
    let collection = format!("/{root}/{}/{scope}{}", call.api_version.trim_start_matches('/'), call.plural);
    let validation = if call.is_strict { "Strict" } else { "Ignore" };
    let options = format!("fieldManager=berth&fieldValidation={validation}");
    let answer = match &call.verb {
        Verb::Get { name } => connection.get(&format!("{collection}/{}", segment(name)), JSON).await,
        Verb::Create { object } => connection.dry_run(Method::POST, &collection, &options, JSON, object).await,
        Verb::Patch { name, patch_type, patch } => {
            let content_type = match patch_type {
                PatchType::Strategic => "application/strategic-merge-patch+json",
                PatchType::Merge => "application/merge-patch+json",
            };
            connection
                .dry_run(Method::PATCH, &format!("{collection}/{}", segment(name)), &options, content_type, patch)
                .await
        }
        Verb::Apply { name, server_side, object } => {
            let (manager, force) = (segment(&server_side.field_manager), server_side.forces_conflicts);
            let options = format!("fieldManager={manager}&force={force}&fieldValidation={validation}");
            let path = format!("{collection}/{}", segment(name));
            connection.dry_run(Method::PATCH, &path, &options, "application/apply-patch+yaml", object).await
        }
    };
    match answer {
        Ok(body) => serde_json::from_slice(&body)
            .map_or_else(|_| Reply::NoAnswer("an answer that is not JSON".to_owned()), Reply::Object),
        Err(Failure::Refused { code, message, causes, .. }) => Reply::Refused(Status { code, message, causes }),
        Err(failure @ Failure::Silent(_)) => Reply::NoAnswer(failure.to_string()),
        Err(failure) => Reply::NoAnswer(format!("no answer: {failure}")),
    }
}

/// A name must not be able to end the path, or `dryRun` would not be part of the query.
fn segment(name: &str) -> String {
    String::from_iter(form_urlencoded::byte_serialize(name.as_bytes())).replace('+', "%20")
}
