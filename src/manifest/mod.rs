//! From text to a tree with line numbers, and typed access to its fields.

mod builder;
pub mod damage;
mod diagnose;
mod documents;
pub mod field;
mod input;
pub mod json;
mod json_stream;
mod misplaced;
mod privacy;
pub mod protobuf;
mod source_map;
pub mod strategic_merge;
mod stream;
mod tree;
mod window;
mod yaml;
mod yaml_block;
mod yaml_events;
mod yaml_stream;

pub use builder::{Document, MAX_DEPTH, MAX_VALUES, SyntaxError};
pub use diagnose::{KUSTOMIZATION, diagnose, is_kustomization, is_kustomization_file, why_not_an_object};
pub use documents::for_each_document;
pub use input::{Input, InputError};
pub use misplaced::{Stray, placement_field_in, stray_fields};
pub use privacy::{Secrets, ShownWords, repeats_nothing_private};
pub use source_map::{Place, SourceMap};
pub use stream::Stream;
pub use tree::{Tree, Value};
