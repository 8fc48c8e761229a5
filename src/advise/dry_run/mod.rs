//! Asks a live API server what admission makes of an input's objects and of their pods. Nothing is stored.

mod api_server;
mod objects;
mod pods;
mod session;
mod stand_in;
mod trust;
mod words;

pub use api_server::{ApiServer, Call, Reply, Status, Verb};
pub(super) use objects::ask_about_objects;
pub(super) use pods::{ask_about_input_pods, ask_about_replacements};
pub use session::Live;
pub(super) use session::{Input, Session};
