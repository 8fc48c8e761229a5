//! Listing the objects of a cluster, page by page.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::sync::LazyLock;

use futures::FutureExt;

use super::connection::PROTOBUF_OR_JSON;
use super::connection::{Connection, Failure, JSON};
use super::{convert, discovery};
use crate::index::{Cluster, Coverage, Interner};
use crate::kinds::POD_SCHEMA;
use crate::kinds::{AUTOSCALER_KINDS, Kind, Object, STATUS_NAME, STATUS_NAMESPACE};
use crate::manifest::protobuf::{self, Shape};
use crate::manifest::{Tree, for_each_document};
use crate::model::{Capabilities, Key, Name, Sight};

/// A list whose continue token expires starts again with larger pages. 0 is no limit, as client-go falls back to.
const PAGE_SIZES: [u32; 3] = [500, 5000, 0];
/// The scheduler's own selector.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
pub(super) const EXPIRED: u16 = 410;
const FORBIDDEN: u16 = 403;
const ASK_FOR_NODES: &str = "
Every answer needs the nodes. Ask the cluster's admin for the right to list them:
  kubectl create clusterrole list-nodes --verb=list --resource=nodes
  kubectl create clusterrolebinding list-nodes --clusterrole=list-nodes --group=YOUR_GROUP
Or ask for the address of a `berth serve --authorize kubernetes`, and pass --remote URL --send-token";

/// All objects of one kind, at one version.
pub struct Listing {
    pub objects: Vec<(Key, Object)>,
    pub api_version: &'static str,
    pub resource_version: String,
}

/// What is known of `kind` after this failure to list it, if Berth can go on without it.
pub(super) fn coverage_after(failure: &Failure, kind: Kind) -> Option<Coverage> {
    match failure.code() {
        _ if kind == Kind::Node => None,
        Some(FORBIDDEN) => Some(Coverage::Forbidden),
        Some(404) => Some(Coverage::NotServed),
        _ => None,
    }
}

/// Lists `kinds` once. One that is forbidden is read in `namespaces` alone, and else left unknown, as is one that is not
/// served. Only nodes are indispensable.
pub async fn load(
    connection: &Connection,
    kinds: &[Kind],
    namespaces: &[Name],
    needs_apis: bool,
    observe: &mut dyn FnMut(Kind, &Tree),
) -> anyhow::Result<Cluster> {
    connection.authenticate().await?;
    let (interner, observe, is_any_in_part) = (Interner::default(), RefCell::new(observe), Cell::new(false));
    let one = async |kind: Kind| {
        let observe = |tree: &Tree| observe.borrow_mut()(kind, tree);
        let failure = match list(connection, kind, &interner, &observe).await {
            Ok(listing) => return Ok((kind, Coverage::Listed, Some(listing.objects))),
            Err(failure) => failure,
        };
        let fail = |failure: Failure| {
            let advice = if failure.code() == Some(FORBIDDEN) { ASK_FOR_NODES } else { "" };
            anyhow::anyhow!("cannot list {} from {}: {failure}{advice}", kind.plural(), connection.url)
        };
        let coverage = coverage_after(&failure, kind).ok_or_else(|| fail(failure))?;
        if coverage != Coverage::Forbidden || namespaces.is_empty() || !is_of_use_in_part(kind) {
            return Ok((kind, coverage, None));
        }
        is_any_in_part.set(true);
        match list_within(connection, kind, namespaces, &interner).await {
            // Only these two kinds matter to the workloads of other namespaces than their own.
            Ok(objects) if matches!(kind, Kind::Pod | Kind::DaemonSet) => Ok((kind, coverage, Some(objects))),
            Ok(objects) => Ok((kind, Coverage::Listed, Some(objects))),
            Err(failure) if coverage_after(&failure, kind).is_some() => Ok((kind, coverage, None)),
            Err(failure) => Err(fail(failure)),
        }
    };
    let listings = futures::future::try_join_all(kinds.iter().map(|&kind| one(kind)));
    let capabilities = async {
        if needs_apis && let Ok(capabilities) = discovery::capabilities(connection).await {
            return capabilities;
        }
        Capabilities { kube_version: discovery::version(connection).await, ..Capabilities::default() }
    };
    let (listings, capabilities) = futures::future::try_join(listings, capabilities.map(Ok)).await?;
    let mut cluster = super::skipping_all_but(kinds);
    cluster.set_capabilities(capabilities);
    if listings.iter().any(|listing| matches!(listing, (Kind::Pod, Coverage::Forbidden, Some(_)))) {
        cluster.set_has_own_pods();
    }
    if is_any_in_part.get() {
        cluster.set_sight(Sight::Read(Arc::new(namespaces.iter().cloned().collect())));
    }
    let mut edit = cluster.edit();
    for (kind, coverage, objects) in listings {
        edit.cover(kind, coverage);
        edit.replace(kind, objects.unwrap_or_default());
    }
    drop(edit);
    Ok(cluster)
}

/// Whether the objects of `kind` in a workload's own namespace say anything of it.
fn is_of_use_in_part(kind: Kind) -> bool {
    let is_local = kind.info().is_namespaced && kind != Kind::CSIStorageCapacity && !AUTOSCALER_KINDS.contains(&kind);
    is_local || kind == Kind::Namespace
}

async fn list_within(
    connection: &Connection,
    kind: Kind,
    namespaces: &[Name],
    interner: &Interner,
) -> Result<Vec<(Key, Object)>, Failure> {
    let mut objects = Vec::new();
    for namespace in namespaces {
        if kind != Kind::Namespace {
            objects
                .extend(list_in(connection, Scope { namespace, ..Scope::all(kind) }, interner, &|_| {}).await?.objects);
            continue;
        }
        // A RoleBinding can allow reading its own namespace, and never listing it.
        let answer = connection.get(&format!("/api/v1/namespaces/{}", escaped(namespace)), JSON).await?;
        let json = serde_json::from_slice(&answer).map_err(|cause| Failure::Broken(cause.to_string()))?;
        let (key, object) = convert(kind, &Tree::from_json(&json), interner);
        objects.extend(object.map(|object| (key, object)));
    }
    Ok(objects)
}

/// Lists `kind` in the newest of its versions that the server has.
pub(super) async fn list(
    connection: &Connection,
    kind: Kind,
    interner: &Interner,
    observe: &impl Fn(&Tree),
) -> Result<Listing, Failure> {
    list_in(connection, Scope::all(kind), interner, observe).await
}

pub(super) async fn list_in(
    connection: &Connection,
    scope: Scope<'_>,
    interner: &Interner,
    observe: &impl Fn(&Tree),
) -> Result<Listing, Failure> {
    let (mut versions, mut page_sizes) = (scope.kind.info().api_versions, &PAGE_SIZES[..]);
    loop {
        let outcome = pages(connection, (scope, versions[0]), page_sizes[0], interner, observe).await;
        match outcome.as_ref().err().and_then(Failure::code) {
            Some(404) if versions.len() > 1 => versions = &versions[1..],
            Some(EXPIRED) if page_sizes.len() > 1 => page_sizes = &page_sizes[1..],
            _ => return outcome,
        }
    }
}

async fn pages(
    connection: &Connection,
    (scope, api_version): (Scope<'_>, &'static str),
    page_size: u32,
    interner: &Interner,
    observe: &impl Fn(&Tree),
) -> Result<Listing, Failure> {
    let mut listing = Listing { objects: Vec::new(), api_version, resource_version: String::new() };
    let mut continuation = String::new();
    loop {
        let version = if scope.may_lag && continuation.is_empty() { "0" } else { "" };
        let path = scope.path(
            api_version,
            &[("limit", &page_size.to_string()), ("continue", &continuation), ("resourceVersion", version)],
        );
        let page = connection.get(&path, if scope.kind == Kind::Pod { PROTOBUF_OR_JSON } else { JSON }).await?;
        let metadata = read_page(&page, &mut |item| {
            if let (key, Some(object)) = convert(scope.kind, item, interner) {
                observe(item);
                listing.objects.push((key, object));
            }
        });
        let metadata = metadata.ok_or_else(|| Failure::Broken("the answer is not a Kubernetes list".into()))?;
        metadata.text_at(&["resourceVersion"]).unwrap_or("").clone_into(&mut listing.resource_version);
        metadata.text_at(&["continue"]).unwrap_or("").clone_into(&mut continuation);
        if continuation.is_empty() {
            return Ok(listing);
        }
    }
}

/// Returns the list's metadata. Only pods are ever asked for as protobuf.
fn read_page(page: &[u8], visit: &mut dyn FnMut(&Tree)) -> Option<Tree> {
    if let Some(list) = protobuf::unwrap(page) {
        let list = list.ok()?;
        for item in protobuf::parts(list, 2) {
            visit(&protobuf::parse(item.ok()?, POD_SCHEMA).ok()?);
        }
        return protobuf::parse(
            protobuf::parts(list, 1).next()?.ok()?,
            &[(2, "resourceVersion", Shape::Text), (3, "continue", Shape::Text)],
        )
        .ok();
    }
    let mut metadata = None;
    let parsed = for_each_document(std::str::from_utf8(page).ok()?, &mut |document| {
        if document.is_list {
            metadata = document.tree.get("metadata").cloned();
        } else {
            visit(&document.tree);
        }
    });
    parsed.ok().and(metadata)
}

fn escaped(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect()
}

/// Which objects a list or a watch is for.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub kind: Kind,
    /// Empty for all.
    pub namespace: &'a str,
    pub field_selector: &'a str,
    /// The server may answer from its cache, and need not go through all pods in etcd for the few that are selected.
    pub may_lag: bool,
}

impl Scope<'_> {
    /// All that Berth reads of `kind`. No rule reads a finished pod: quotas and Jobs count those in their own status.
    pub fn all(kind: Kind) -> Self {
        static STATUS: LazyLock<String> = LazyLock::new(|| format!("metadata.name={STATUS_NAME}"));
        let (namespace, field_selector) = match kind {
            Kind::Pod => ("", UNFINISHED),
            Kind::FinishedPod => ("", "status.phase=Failed"),
            Kind::Event => ("", "reason=FailedCreate"),
            // RBAC can allow a list of one name, where the request selects that name.
            Kind::ConfigMap => (STATUS_NAMESPACE, STATUS.as_str()),
            _ => ("", ""),
        };
        Self { kind, namespace, field_selector, may_lag: false }
    }

    pub fn path(self, api_version: &str, parameters: &[(&str, &str)]) -> String {
        let (mut query, selector) =
            (form_urlencoded::Serializer::new(String::new()), ("fieldSelector", self.field_selector));
        query.extend_pairs(parameters.iter().chain([&selector]).filter(|(_, value)| !value.is_empty()));
        let scope =
            if self.namespace.is_empty() { String::new() } else { format!("namespaces/{}/", escaped(self.namespace)) };
        let root = if self.kind.group().is_empty() { "api" } else { "apis" };
        format!("/{root}/{api_version}/{scope}{}?{}", self.kind.plural(), query.finish())
    }
}
