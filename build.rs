//! Generates the `berth.v1` API with protox, so that building needs no protoc.

use std::path::{Path, PathBuf};

use protox::prost::Message;
use protox::prost_reflect::prost_types::FileDescriptorSet;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use tonic_prost_build::Builder;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const CODEC: &str = "crate::api::codec::ProtobufCodec";
/// The API as it was first released. `berth::v1` comes from it, and `buf breaking` holds the protos to it.
const RELEASED: &str = "proto/released.binpb";

/// The messages that `-o json` prints.
const REPORTS: &[&str] = &[
    "CheckResponse",
    "WhatIfResponse",
    "AuditResponse",
    "NotChecked",
    "Finding",
    "WorkloadReport",
    "NodeReport",
    "Reason",
    "PoolReport",
    "Fix",
    "DaemonCoverage",
    "NodeGroup",
    "Eviction",
    "AffectedPod",
    "WorkloadChange",
    "GridRow",
];
/// Those that only `berth::latest` prints, or that the server sends as JSON.
const LATER_REPORTS: &[&str] = &[
    "Drain",
    "UpdateReport",
    "Admission",
    "DryRun",
    "Scheduler",
    "Profile",
    "Preemption",
    "Victim",
    "ScaleUp",
    "ScaleUpPool",
    "NewNodes",
    "ReplacementScaleUp",
    "GivenPools",
    "Remove",
    "EachResponse",
    "Case",
    "FailureCause",
    "PlanResponse",
    "PlanStep",
    "PlanWorkload",
    "MovedPod",
    "MoreNodes",
    "CapacityResponse",
    "WorkloadCapacity",
    "CapacityPool",
    "CapacityScaleUp",
    "FilterResponse",
    "FilterResult",
    "ScoreResponse",
    "ScoreResult",
    "ScoredNode",
    "QueryError",
    "CapabilitiesResponse",
];

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed=proto");
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_file("berth/v1/placement.proto")?;
    std::fs::write(out_dir.join("berth.v1.descriptors"), compiler.encode_file_descriptor_set())?;

    let released = FileDescriptorSet::decode(std::fs::read(RELEASED)?.as_slice())?;
    client(&out_dir.join("v1"), &released, REPORTS)?.compile_fds(released)?;

    let latest = compiler.file_descriptor_set();
    let mut latest_client = client(&out_dir.join("latest"), &latest, &[REPORTS, LATER_REPORTS].concat())?;
    for question in ["Check", "WhatIf", "Each", "Plan", "Capacity", "Audit"] {
        latest_client = latest_client
            .field_attribute(format!(".berth.v1.{question}Response.absent_kinds"), skip_if("Vec::is_empty"));
    }
    latest_client
        .type_attribute(".", "#[non_exhaustive]")
        .field_attribute(".berth.v1.WorkloadReport.not_evaluated", skip_if("std::ops::Not::not"))
        .field_attribute(".berth.v1.CheckResponse.is_upgrade", skip_if("std::ops::Not::not"))
        .field_attribute(".berth.v1.WhatIfResponse.accepts_scale_up", skip_if("std::ops::Not::not"))
        .field_attribute(".berth.v1.GridRow.after_scale_up", skip_if("Vec::is_empty"))
        .field_attribute(".berth.v1.WhatIfResponse.added_nodes", skip_if("Vec::is_empty"))
        .field_attribute(".berth.v1.ScoredNode.scores", skip_if("std::collections::BTreeMap::is_empty"))
        .field_attribute(".berth.v1.Fix.json_patch", skip_if("Vec::is_empty"))
        .field_attribute(".berth.v1.Fix.json_patch", "#[serde(serialize_with = \"crate::api::patch::serialize_all\")]")
        .field_attribute(".berth.v1.PlanStep.report", "#[serde(flatten)]")
        .compile_fds(latest)?;

    // The server is generated apart, with its own view of the batch messages; src/serve/wire.rs says why.
    let mut server = builder(&out_dir.join("server"))?.build_client(false);
    for (call, part) in ["Filter", "Score"].into_iter().flat_map(|call| [(call, "Request"), (call, "Response")]) {
        server = server.extern_path(format!(".berth.v1.{call}{part}"), format!("crate::serve::wire::Batch{part}"));
    }
    Ok(server.extern_path(".berth.v1", "crate::api::latest").compile_fds(compiler.file_descriptor_set())?)
}

fn builder(out_dir: &Path) -> Outcome<Builder> {
    std::fs::create_dir_all(out_dir)?;
    Ok(tonic_prost_build::configure().codec_path(CODEC).out_dir(out_dir))
}

/// The client and the messages, of which `reports` can be written as JSON.
fn client(out_dir: &Path, files: &FileDescriptorSet, reports: &[&str]) -> Outcome<Builder> {
    let mut builder = builder(out_dir)?
        .btree_map(".")
        .build_server(false)
        .field_attribute(".berth.v1.Fix.patch", "#[serde(serialize_with = \"crate::api::patch::serialize\")]")
        .field_attribute(".berth.v1.NodeReport.scores", skip_if("std::collections::BTreeMap::is_empty"));
    // `nodes` comes only on request, and a report is the same from files, a live cluster and a server.
    builder = builder.field_attribute(".berth.v1.WorkloadReport.nodes", skip_if("Vec::is_empty"));
    let is_of_a_command = |name: &str| !["Filter", "Score", "Capabilities"].iter().any(|call| name.starts_with(call));
    for response in reports.iter().filter(|name| name.ends_with("Response") && is_of_a_command(name)) {
        builder = builder
            .field_attribute(format!(".berth.v1.{response}.revision"), "#[serde(skip)]")
            .field_attribute(format!(".berth.v1.{response}.stale"), skip_if("std::ops::Not::not"));
    }
    let messages = files.file.iter().flat_map(|file| &file.message_type);
    for message in messages.filter(|message| reports.contains(&message.name())) {
        let path = format!(".berth.v1.{}", message.name());
        builder = builder.message_attribute(&path, "#[derive(serde::Serialize)] #[serde(rename_all = \"camelCase\")]");
        for field in &message.field {
            if field.proto3_optional() || (field.r#type() == Type::Message && field.label() != Label::Repeated) {
                builder = builder.field_attribute(format!("{path}.{}", field.name()), skip_if("Option::is_none"));
            }
        }
    }
    Ok(builder)
}

fn skip_if(test: &str) -> String {
    format!("#[serde(skip_serializing_if = \"{test}\")]")
}
