//! Generates the `berth.v1` API with protox, so that building needs no protoc.

use std::path::PathBuf;

const CODEC: &str = "crate::api::codec::SliceCodec";

/// The messages that `-o json` prints, with the fields that are left out when they hold nothing.
const REPORTS: &[(&str, &[&str])] = &[
    ("CheckResponse", &[]),
    ("WhatIfResponse", &[]),
    ("AuditResponse", &[]),
    ("NotChecked", &[]),
    ("Finding", &["file", "line", "excerpt", "source"]),
    ("WorkloadReport", &["scheduler_message", "daemon_set", "file", "line", "source"]),
    ("NodeReport", &[]),
    ("Reason", &["key", "hint", "nodes"]),
    ("PoolReport", &["score"]),
    ("Fix", &["patch", "yaml", "command", "caution"]),
    ("DaemonCoverage", &[]),
    ("NodeGroup", &[]),
    ("Eviction", &["to_node", "detail"]),
    ("AffectedPod", &[]),
    ("WorkloadChange", &[]),
    ("GridRow", &[]),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_file("berth/v1/placement.proto")?;
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    std::fs::write(out_dir.join("berth.v1.descriptors"), compiler.encode_file_descriptor_set())?;

    let skip_if = |test: &str| format!("#[serde(skip_serializing_if = \"{test}\")]");
    let mut builder = tonic_prost_build::configure()
        .btree_map(".")
        .codec_path(CODEC)
        .build_server(false)
        .field_attribute(".berth.v1.Fix.patch", "#[serde(serialize_with = \"crate::api::patch::serialize\")]")
        .field_attribute(".berth.v1.NodeReport.scores", skip_if("std::collections::BTreeMap::is_empty"));
    // `nodes` comes only on request, and a report is the same from files, a live cluster and a server.
    builder = builder.field_attribute(".berth.v1.WorkloadReport.nodes", skip_if("Vec::is_empty"));
    for response in ["CheckResponse", "WhatIfResponse", "AuditResponse"] {
        builder = builder
            .field_attribute(format!(".berth.v1.{response}.revision"), "#[serde(skip)]")
            .field_attribute(format!(".berth.v1.{response}.stale"), skip_if("std::ops::Not::not"));
    }
    for (message, optional_fields) in REPORTS {
        let path = format!(".berth.v1.{message}");
        builder = builder.message_attribute(&path, "#[derive(serde::Serialize)] #[serde(rename_all = \"camelCase\")]");
        for field in *optional_fields {
            builder = builder.field_attribute(format!("{path}.{field}"), skip_if("Option::is_none"));
        }
    }
    builder.compile_fds(compiler.file_descriptor_set())?;

    // The server is generated apart, with its own view of the batch messages; src/serve/wire.rs says why.
    std::fs::create_dir_all(out_dir.join("server"))?;
    let mut server =
        tonic_prost_build::configure().codec_path(CODEC).build_client(false).out_dir(out_dir.join("server"));
    for (call, part) in ["Filter", "Score"].into_iter().flat_map(|call| [(call, "Request"), (call, "Response")]) {
        server = server.extern_path(format!(".berth.v1.{call}{part}"), format!("crate::serve::wire::Batch{part}"));
    }
    Ok(server.extern_path(".berth.v1", "crate::api::v1").compile_fds(compiler.file_descriptor_set())?)
}
