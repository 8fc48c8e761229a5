//! Listing the objects of a cluster, page by page.

use std::cell::RefCell;

use futures::FutureExt;

use super::connection::{Connection, Failure, JSON};
use super::{convert, discovery};
use crate::index::{Cluster, Coverage, Interner};
use crate::kinds::{Kind, Object, STATUS_NAME, STATUS_NAMESPACE};
use crate::manifest::{Tree, for_each_document};
use crate::model::{Capabilities, Key};

/// A list whose continue token expires starts again with larger pages. 0 is no limit, as client-go falls back to.
const PAGE_SIZES: [u32; 3] = [500, 5000, 0];
/// The scheduler's own selector.
const UNFINISHED: &str = "status.phase!=Succeeded,status.phase!=Failed";
pub(super) const EXPIRED: u16 = 410;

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
        Some(403) => Some(Coverage::Forbidden),
        Some(404) => Some(Coverage::NotServed),
        _ => None,
    }
}

/// Lists `kinds` once. One that is forbidden or not served is left unknown; only nodes are indispensable.
pub async fn load(
    connection: &Connection,
    kinds: &[Kind],
    observe: &mut dyn FnMut(Kind, &Tree),
) -> anyhow::Result<Cluster> {
    connection.authenticate().await?;
    let (interner, observe) = (Interner::default(), RefCell::new(observe));
    let one = async |kind: Kind| match list(connection, kind, &interner, &|tree| observe.borrow_mut()(kind, tree)).await
    {
        Ok(listing) => Ok((kind, Coverage::Listed, listing.objects)),
        Err(failure) => match coverage_after(&failure, kind) {
            Some(coverage) => Ok((kind, coverage, Vec::new())),
            None => Err(anyhow::anyhow!("cannot list {} from {}: {failure}", kind.plural(), connection.url())),
        },
    };
    let listings = futures::future::try_join_all(kinds.iter().map(|&kind| one(kind)));
    let (listings, kube_version) = futures::future::try_join(listings, discovery::version(connection).map(Ok)).await?;
    let mut cluster = super::skipping_all_but(kinds);
    cluster.set_capabilities(Capabilities { kube_version, ..Capabilities::default() });
    let mut edit = cluster.edit();
    for (kind, coverage, objects) in listings {
        edit.cover(kind, coverage);
        edit.replace(kind, objects);
    }
    drop(edit);
    Ok(cluster)
}

/// Lists `kind` in the newest of its versions that the server has.
pub(super) async fn list(
    connection: &Connection,
    kind: Kind,
    interner: &Interner,
    observe: &impl Fn(&Tree),
) -> Result<Listing, Failure> {
    let (mut versions, mut page_sizes) = (kind.info().api_versions, &PAGE_SIZES[..]);
    loop {
        let outcome = pages(connection, (kind, versions[0]), page_sizes[0], interner, observe).await;
        match outcome.as_ref().err().and_then(Failure::code) {
            Some(404) if versions.len() > 1 => versions = &versions[1..],
            Some(EXPIRED) if page_sizes.len() > 1 => page_sizes = &page_sizes[1..],
            _ => return outcome,
        }
    }
}

async fn pages(
    connection: &Connection,
    (kind, api_version): (Kind, &'static str),
    page_size: u32,
    interner: &Interner,
    observe: &impl Fn(&Tree),
) -> Result<Listing, Failure> {
    let mut listing = Listing { objects: Vec::new(), api_version, resource_version: String::new() };
    let mut continuation = String::new();
    loop {
        let page = connection
            .get(&path(kind, api_version, &[("limit", &page_size.to_string()), ("continue", &continuation)]), JSON)
            .await?;
        let mut metadata = None;
        let text =
            std::str::from_utf8(&page).map_err(|cause| Failure::Broken(format!("the answer is not text: {cause}")))?;
        let parsed = for_each_document(text, &mut |document| {
            if document.is_list {
                metadata = document.tree.get("metadata").cloned();
            } else if let (key, Some(object)) = convert(kind, &document.tree, interner) {
                observe(&document.tree);
                listing.objects.push((key, object));
            }
        });
        let metadata =
            parsed.ok().and(metadata).ok_or_else(|| Failure::Broken("the answer is not a Kubernetes list".into()))?;
        metadata.text_at(&["resourceVersion"]).unwrap_or("").clone_into(&mut listing.resource_version);
        metadata.text_at(&["continue"]).unwrap_or("").clone_into(&mut continuation);
        if continuation.is_empty() {
            return Ok(listing);
        }
    }
}

/// For a list or a watch. No rule reads a finished pod: quotas and Jobs count those in their own status.
pub(super) fn path(kind: Kind, api_version: &str, parameters: &[(&str, &str)]) -> String {
    let mut query = form_urlencoded::Serializer::new(String::new());
    query.extend_pairs(parameters.iter().filter(|(_, value)| !value.is_empty()));
    if kind == Kind::Pod {
        query.append_pair("fieldSelector", UNFINISHED);
    }
    let mut scope = String::new();
    // RBAC can allow a list of one name, where the request selects that name.
    if kind == Kind::ConfigMap {
        query.append_pair("fieldSelector", &format!("metadata.name={STATUS_NAME}"));
        scope = format!("namespaces/{STATUS_NAMESPACE}/");
    }
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    format!("/{root}/{api_version}/{scope}{}?{}", kind.plural(), query.finish())
}
