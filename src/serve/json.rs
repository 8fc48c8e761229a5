//! Between JSON and the protobuf of each call.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use serde::Serialize;
use tonic::Status;

use super::gate::MAX_FIELDS;
use crate::api::{self, latest};

static PROTOS: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(api::DESCRIPTORS).expect("the build script wrote them"));

pub(super) struct Route {
    /// After `/v1/`.
    pub path: &'static str,
    pub method: &'static str,
    pub write: fn(&[u8]) -> Result<Vec<u8>, Status>,
}

pub(super) const ROUTES: [Route; 10] = [
    route::<latest::FilterResponse>("filter", "Filter"),
    route::<latest::ScoreResponse>("score", "Score"),
    route::<latest::CheckResponse>("check", "Check"),
    route::<latest::CheckResponse>("explain", "Explain"),
    route::<latest::WhatIfResponse>("whatif", "WhatIf"),
    route::<latest::EachResponse>("whatifeach", "WhatIfEach"),
    route::<latest::PlanResponse>("plan", "Plan"),
    route::<latest::CapacityResponse>("capacity", "Capacity"),
    route::<latest::AuditResponse>("audit", "Audit"),
    route::<latest::CapabilitiesResponse>("capabilities", "Capabilities"),
];

impl Route {
    pub fn at(path: &str) -> Option<&'static Self> {
        ROUTES.iter().find(|route| route.path.eq_ignore_ascii_case(path))
    }
}

const fn route<R: Message + Default + Serialize>(path: &'static str, method: &'static str) -> Route {
    Route { path, method, write: write::<R> }
}

fn write<R: Message + Default + Serialize>(response: &[u8]) -> Result<Vec<u8>, Status> {
    let too_deep = |cause| Status::resource_exhausted(format!("a fix is too deeply nested to report: {cause}"));
    let mut json = serde_json::to_vec(&R::decode(response).map_err(too_deep)?)
        .map_err(|cause| Status::internal(cause.to_string()))?;
    json.push(b'\n');
    Ok(json)
}

/// The request of `method`, from protobuf's own JSON form. An empty body is an empty request.
pub(super) fn read(method: &str, body: &[u8]) -> Result<Vec<u8>, Status> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii();
    if body.is_empty() {
        return Ok(Vec::new());
    } else if body.len() > 2 * MAX_FIELDS && count_values(body) > MAX_FIELDS {
        return Err(super::gate::too_many_fields());
    }
    let mut methods = PROTOS.services().flat_map(|service| Vec::from_iter(service.methods()));
    let request =
        methods.find(|described| described.name() == method).ok_or_else(|| Status::unimplemented(method))?.input();
    let mut json = serde_json::Deserializer::from_slice(body);
    let message =
        DynamicMessage::deserialize(request.clone(), &mut json).and_then(|message| json.end().map(|()| message));
    message.map(|message| message.encode_to_vec()).map_err(|cause| {
        let cause = String::from_iter(cause.to_string().chars().take(500));
        Status::invalid_argument(format!("the body is not the JSON of a {}: {cause}", request.full_name()))
    })
}

/// About as many as there are, without building any.
fn count_values(json: &[u8]) -> usize {
    let (mut count, mut is_text, mut bytes) = (0, false, json.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => _ = bytes.next(),
            b'"' => is_text = !is_text,
            b',' | b'{' | b'[' if !is_text => count += 1,
            _ => {}
        }
    }
    count
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_call_has_a_route() {
        let methods = Vec::from_iter(super::PROTOS.services().flat_map(|service| Vec::from_iter(service.methods())));
        assert_eq!(Vec::from_iter(methods.iter().map(|method| method.name())), super::ROUTES.map(|route| route.method));
    }
}
