//! The events that say why a pod is not made, or gets no node. All others are dropped.

use std::sync::LazyLock;

use k8s_openapi::jiff::Timestamp;

use super::info::Info;
use super::keep::Keep;
use super::workload::REFUSER_FIELD;
use crate::manifest::Tree;
use crate::manifest::field::Field;
use crate::model::{Event, EventReason, Key, Owner, Refuser};

/// Where a snapshot holds the scheduler's message. That of a controller may quote an environment, and is dropped.
const SCHEDULER_MESSAGE: &str = "schedulerMessage";

pub(super) static INFO: Info = Info {
    kind: "Event",
    plural: "events",
    api_versions: &["v1"],
    is_namespaced: true,
    supports_workloads: false,
    field_revision: 1,
    snapshot_fields: LazyLock::new(|| {
        Keep::fields(&["reason", "lastTimestamp", "eventTime"])
            .with("metadata", Keep::name())
            .with("involvedObject", Keep::fields(&["kind", "name"]))
            .with("series", Keep::fields(&["lastObservedTime"]))
            .with(
                REFUSER_FIELD,
                Keep::Derived(|event| {
                    Some(Refuser::of(message_for(event, EventReason::FailedCreate)?).into_str().into())
                }),
            )
            .with(
                SCHEDULER_MESSAGE,
                Keep::Derived(|event| Some(message_for(event, EventReason::FailedScheduling)?.into())),
            )
    }),
};

fn message_for(event: &Tree, reason: EventReason) -> Option<&str> {
    let message = event.text_at(&["message"]).or_else(|| event.text_at(&[SCHEDULER_MESSAGE]));
    message.filter(|_| event.text_at(&["reason"]) == Some(reason.into_str()))
}

pub(super) fn read(object: Field<'_>, _: &Key) -> Option<Event> {
    let event = object.tree()?;
    let reason = event.text_at(&["reason"])?.parse().ok()?;
    let [kind, name] = ["kind", "name"].map(|field| event.text_at(&["involvedObject", field]));
    let times = [&["series", "lastObservedTime"][..], &["lastTimestamp"], &["eventTime"]];
    let last_seen = times.into_iter().find_map(|path| event.text_at(path)?.parse::<Timestamp>().ok());
    Some(Event {
        reason,
        object: Owner { kind: kind?.into(), name: name?.into() },
        message: message_for(event, reason).unwrap_or_default().into(),
        refuser: event
            .text_at(&[REFUSER_FIELD])
            .and_then(|name| name.parse().ok())
            .or_else(|| message_for(event, EventReason::FailedCreate).map(Refuser::of)),
        last_seen: last_seen.map(Timestamp::as_second),
    })
}
