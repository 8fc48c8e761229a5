//! Generates the `berth.v1` API with protox, so that building needs no protoc.

use std::path::{Path, PathBuf};

use protox::prost_reflect::prost_types::DescriptorProto;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};
use tonic_prost_build::Builder;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

const CODEC: &str = "crate::api::codec::ProtobufCodec";

/// The fields that JSON leaves out while they are empty, besides those that are optional. Each has its test for that.
const LEFT_OUT_IF: [(&str, &str); 14] = [
    ("Case.unknown_pods", "Vec::is_empty"),
    ("CheckResponse.is_upgrade", "std::ops::Not::not"),
    ("Finding.names", "Vec::is_empty"),
    ("Fix.is_correction", "std::ops::Not::not"),
    ("Fix.json_patch", "Vec::is_empty"),
    ("GridRow.after_scale_up", "Vec::is_empty"),
    ("NodeReport.scores", "std::collections::BTreeMap::is_empty"),
    ("PlanResponse.upgrades", "Vec::is_empty"),
    ("PlanStep.is_handled", "std::ops::Not::not"),
    ("ScoredNode.scores", "std::collections::BTreeMap::is_empty"),
    ("WhatIfResponse.accepts_scale_up", "std::ops::Not::not"),
    ("WhatIfResponse.added_nodes", "Vec::is_empty"),
    ("WorkloadReport.nodes", "Vec::is_empty"),
    ("WorkloadReport.not_evaluated", "std::ops::Not::not"),
];

fn main() -> Outcome<()> {
    println!("cargo::rerun-if-changed=proto");
    let out_dir = PathBuf::from(std::env::var("OUT_DIR")?);
    let mut compiler = protox::Compiler::new(["proto"])?;
    compiler.include_imports(true).include_source_info(true).open_file("berth/v1/placement.proto")?;
    std::fs::write(out_dir.join("berth.v1.descriptors"), compiler.encode_file_descriptor_set())?;

    let files = compiler.file_descriptor_set();
    let mut client = builder(&out_dir.join("client"))?
        .btree_map(".")
        .build_server(false)
        .type_attribute(".", "#[non_exhaustive] #[derive(serde::Serialize)] #[serde(rename_all = \"camelCase\")]")
        .field_attribute(".berth.v1.Fix.patch", "#[serde(serialize_with = \"crate::api::patch::serialize\")]")
        .field_attribute(".berth.v1.Fix.json_patch", "#[serde(serialize_with = \"crate::api::patch::serialize_all\")]")
        .field_attribute(".berth.v1.PlanStep.report", "#[serde(flatten)]");
    for (field, test) in LEFT_OUT_IF {
        client = client.field_attribute(format!(".berth.v1.{field}"), skip_if(test));
    }
    for message in files.file.iter().filter(|file| file.package() == "berth.v1").flat_map(|file| &file.message_type) {
        client = with_json_fields(client, message);
    }
    client.compile_fds(files)?;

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

fn with_json_fields(mut builder: Builder, message: &DescriptorProto) -> Builder {
    // The report of a command is the same from files, a live cluster and a server.
    let is_report = message.field.iter().any(|field| field.name() == "findings");
    for field in &message.field {
        let is_in_oneof = field.oneof_index.is_some() && !field.proto3_optional();
        let is_single_message = field.r#type() == Type::Message && field.label() != Label::Repeated;
        let attribute = match field.name() {
            "revision" if is_report => "#[serde(skip)]".to_owned(),
            "stale" if is_report => skip_if("std::ops::Not::not"),
            "absent_kinds" => skip_if("Vec::is_empty"),
            _ if field.proto3_optional() || (is_single_message && !is_in_oneof) => skip_if("Option::is_none"),
            _ => continue,
        };
        builder = builder.field_attribute(format!(".berth.v1.{}.{}", message.name(), field.name()), attribute);
    }
    builder
}

fn skip_if(test: &str) -> String {
    format!("#[serde(skip_serializing_if = \"{test}\")]")
}
