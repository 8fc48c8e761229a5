pub mod admit;
pub mod advise;
pub mod api;
pub mod index;
pub mod manifest;
pub mod model;
pub mod place;
