//! A response that is encoded as it is made. That takes a quarter of the memory, and lets equal reports share their bytes.

use std::collections::BTreeMap;

use bytes::Bytes;
use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::request::Error;
use crate::advise::request::fail;
use crate::api::latest::CheckResponse;
use crate::api::latest::WorkloadReport;
use crate::diagnose::WorkloadOutcome;
use crate::simulate::{Allowance, Held};

/// A quarter of its memory is what a server sends at most, and what its clients take.
pub const MAX_RESPONSE_BYTES: usize = 256 << 20;
/// The number of `CheckResponse.workloads`.
pub const WORKLOADS: u32 = 1;
/// What a decoded report takes, for each of its bytes.
pub const DECODED_GROWTH: usize = 6;
/// For each piece: its handle, and its place in the maps.
const OVERHEAD: usize = 128;

/// Protobuf messages that are joined read as one, so the pieces are sent as they are.
#[derive(Debug)]
pub struct Packed {
    /// By their place in the response.
    pieces: BTreeMap<(usize, u8), Bytes>,
    bodies: foldhash::HashSet<Bytes>,
    length: usize,
    limit: usize,
    held: Held,
}

/// A workload's report without its kind, namespace and name.
pub(super) struct ReportBody(Bytes);

impl Packed {
    pub fn new(allowance: &Allowance) -> Self {
        let limit = allowance.memory_limit() / 4;
        Self { pieces: BTreeMap::new(), bodies: Default::default(), length: 0, limit, held: allowance.hold() }
    }

    /// Every finished report passes through here, and gets its `outcome`.
    pub(super) fn body(&mut self, report: WorkloadReport) -> Result<ReportBody, Error> {
        let outcome = WorkloadOutcome::decide(&report).into_str().to_owned();
        let (kind, namespace, name) = Default::default();
        let bytes = WorkloadReport { kind, namespace, name, outcome, ..report }.encode_to_vec();
        if let Some(known) = self.bodies.get(bytes.as_slice()) {
            return Ok(ReportBody(known.clone()));
        }
        self.held.add(bytes.len())?;
        let bytes = Bytes::from(bytes);
        self.bodies.insert(bytes.clone());
        Ok(ReportBody(bytes))
    }

    /// `own` has the kind, the namespace, the name, and whatever else is not in the body.
    pub(super) fn add_workload(
        &mut self,
        position: usize,
        own: WorkloadReport,
        ReportBody(body): &ReportBody,
    ) -> Result<(), Error> {
        let mut head = Vec::new();
        encode_key(WORKLOADS, WireType::LengthDelimited, &mut head);
        encode_varint((own.encoded_len() + body.len()) as u64, &mut head);
        own.encode_raw(&mut head);
        self.held.add(head.len() + 2 * OVERHEAD)?;
        self.put((position, 0), head.into())?;
        self.put((position, 1), body.clone())
    }

    pub(super) fn add_report(&mut self, position: usize, report: WorkloadReport) -> Result<(), Error> {
        let [kind, namespace, name] = [&report.kind, &report.namespace, &report.name].map(String::clone);
        let body = self.body(report)?;
        self.add_workload(position, WorkloadReport { kind, namespace, name, ..WorkloadReport::default() }, &body)
    }

    /// Fields that are encoded already. They follow the workloads, in the order of these calls.
    pub fn add_bytes(&mut self, bytes: Bytes) -> Result<(), Error> {
        self.held.add(bytes.len() + OVERHEAD)?;
        self.put((usize::MAX / 2 + self.pieces.len(), 0), bytes)
    }

    /// With the other fields of the response.
    pub fn with(mut self, rest: &impl Message) -> Result<Self, Error> {
        self.make_room(rest.encoded_len())?;
        self.add_bytes(rest.encode_to_vec().into()).map(|()| self)
    }

    fn make_room(&self, more: usize) -> Result<(), Error> {
        if self.length + more > self.limit {
            let limit = self.limit >> 20;
            fail!(TooLarge, "the response would be larger than Berth's limit of {limit} MiB; ask for less at a time");
        }
        Ok(())
    }

    fn put(&mut self, place: (usize, u8), piece: Bytes) -> Result<(), Error> {
        self.make_room(piece.len())?;
        self.length += piece.len();
        self.pieces.insert(place, piece);
        Ok(())
    }

    pub fn length(&self) -> usize {
        self.length
    }

    pub fn pieces(&self) -> impl Iterator<Item = &Bytes> {
        self.pieces.values()
    }

    /// The result counts against the allowance for as long as that lives.
    pub fn unpack(self) -> Result<CheckResponse, Error> {
        let (allowance, mut response, mut field) = (self.held.allowance(), CheckResponse::default(), Vec::new());
        allowance.keep(DECODED_GROWTH * self.length)?;
        let mut pieces = self.pieces.iter().peekable();
        while let Some(((position, _), piece)) = pieces.next() {
            field.extend_from_slice(piece);
            if pieces.peek().is_none_or(|((next, _), _)| next != position) {
                allowance.check()?;
                response
                    .merge(field.as_slice())
                    .map_err(|cause| Error::TooLarge(format!("a fix is too deeply nested to report: {cause}")))?;
                field.clear();
            }
        }
        Ok(response)
    }
}
