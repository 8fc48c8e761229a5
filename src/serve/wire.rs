//! The server's side of `berth.v1.Placement`.
//!
//! On the wire a message field is only bytes, so here the queries of a batch stay encoded. Each is then decoded,
//! answered and encoded by one core while it is still in that core's cache, and large batches use all cores for all three.

include!(concat!(env!("OUT_DIR"), "/server/berth.v1.rs"));

/// A `FilterRequest` or a `ScoreRequest`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BatchRequest {
    #[prost(bytes = "bytes", repeated, tag = "1")]
    pub queries: Vec<bytes::Bytes>,
    #[prost(uint32, optional, tag = "2")]
    pub limit: Option<u32>,
    #[prost(bool, tag = "3")]
    pub all_nodes: bool,
    #[prost(int32, tag = "4")]
    pub rules: i32,
    #[prost(string, tag = "5")]
    pub admission_plugins: String,
    #[prost(string, tag = "6")]
    pub kube_version: String,
    #[prost(string, tag = "7")]
    pub scheduler_config: String,
    #[prost(int32, tag = "8")]
    pub scores: i32,
}

impl BatchRequest {
    pub fn settings(&self) -> crate::advise::Settings {
        crate::advise::Settings {
            admission_plugins: self.admission_plugins.clone(),
            kube_version: self.kube_version.clone(),
            scheduler_config: self.scheduler_config.clone(),
            ..Default::default()
        }
    }
}

/// A `FilterResponse` or a `ScoreResponse`, without the results, which are sent packed.
#[derive(Clone, PartialEq, prost::Message)]
pub struct BatchResponse {
    #[prost(string, tag = "2")]
    pub revision: String,
    #[prost(bool, tag = "3")]
    pub stale: bool,
    #[prost(message, optional, tag = "5")]
    pub scheduler: Option<crate::api::latest::Scheduler>,
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use prost_types::FileDescriptorSet;
    use prost_types::field_descriptor_proto::Type;

    use super::*;

    /// The fields of `message` in the protos that `Mirror` drops.
    fn dropped<Mirror: Message + Default>(message: &str) -> Vec<String> {
        let files = FileDescriptorSet::decode(crate::api::DESCRIPTORS).unwrap().file;
        let descriptor =
            files.iter().flat_map(|file| &file.message_type).find(|known| known.name() == message).unwrap();
        let mut dropped = Vec::new();
        for field in &descriptor.field {
            let mut bytes = Vec::new();
            match field.r#type() {
                Type::Message => prost::encoding::bytes::encode(field.number() as u32, &Vec::new(), &mut bytes),
                Type::String => {
                    prost::encoding::bytes::encode(field.number() as u32, &vec![b'x'], &mut bytes);
                }
                _ => prost::encoding::uint32::encode(field.number() as u32, &1, &mut bytes),
            }
            if Mirror::decode(bytes.as_slice()).map(|mirror| mirror.encode_to_vec()) != Ok(bytes) {
                dropped.push(field.name().to_owned());
            }
        }
        dropped
    }

    #[test]
    fn the_batch_messages_have_every_field_of_the_protos() {
        for call in ["Filter", "Score"] {
            assert_eq!(dropped::<BatchRequest>(&format!("{call}Request")), [""; 0]);
            assert_eq!(dropped::<BatchResponse>(&format!("{call}Response")), ["results", "admission_plugins"]);
        }
        assert!(dropped::<BatchRequest>("CheckRequest").contains(&"scheduler_config".to_owned()));
    }
}
