//! What a live cluster says of the workloads that are not running. It is read after the rest, and only where it can help.

use super::connection::Connection;
use super::list::{Scope, list_in};
use crate::index::{Cluster, Coverage, Interner};
use crate::kinds::Kind;
use crate::model::Sight;
use crate::model::{Key, Reference};
use crate::simulate::not_running;

/// What is asked about.
#[derive(Clone, Default)]
pub struct Question {
    /// Empty for all.
    pub namespace: String,
    pub named: Option<Reference>,
}

/// A list that fails, for want of rights or otherwise, is done without.
pub async fn load(connection: &Connection, cluster: &mut Cluster, question: &Question) {
    let namespace = match cluster.sight() {
        // A caller who may read one namespace may list nothing in all.
        Sight::Read(readable) if question.namespace.is_empty() => readable.first().cloned().unwrap_or_default(),
        _ => question.namespace.as_str().into(),
    };
    let namespace = namespace.as_str();
    let is_in_scope = |other: &str| namespace.is_empty() || other == namespace;
    let of = |kind: Kind| Scope { namespace, ..Scope::all(kind) };
    let mut scopes = vec![of(Kind::CronJob), Scope { may_lag: true, ..of(Kind::FinishedPod) }];
    if not_running::lacks_pods(cluster, is_in_scope) {
        scopes.push(of(Kind::Event));
    }
    // A pod's own condition says the same as its events, once the scheduler has written it.
    if cluster.pods().pending().any(|pod| is_in_scope(&pod.namespace) && pod.scheduler_message.is_none()) {
        scopes.push(Scope { field_selector: "reason=FailedScheduling", ..of(Kind::Event) });
    }
    let pod = question.named.as_ref().filter(|named| named.is_of_kind(Kind::Pod.as_str()));
    let absent = pod.filter(|pod| cluster.pods().get(&Key::new(namespace, &pod.name)).is_none());
    let by_name = absent.map(|pod| format!("metadata.name={}", pod.name));
    scopes.extend(by_name.as_deref().map(|field_selector| Scope { field_selector, ..of(Kind::FinishedPod) }));

    let interner = Interner::default();
    let list = async |scope: &Scope<'_>| list_in(connection, *scope, &interner, &|_| {}).await;
    let listings = futures::future::join_all(scopes.iter().map(list)).await;
    let mut edit = cluster.edit();
    for (scope, listing) in scopes.iter().zip(listings) {
        edit.cover(scope.kind, if listing.is_ok() { Coverage::Listed } else { Coverage::Forbidden });
        for (key, object) in listing.into_iter().flat_map(|listing| listing.objects) {
            edit.set(scope.kind, &key, Some(object));
        }
    }
}
