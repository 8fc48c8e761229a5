//! Container images, known only by a digest of their names.

use std::fmt;

use sha2::{Digest, Sha256};

/// Stands for an image's name. Snapshots store these, so what is hashed can never change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ImageId(u64);

impl ImageId {
    /// For a name in a node's status.
    pub fn of_name(name: &str) -> Self {
        Self(Sha256::digest(name)[..8].iter().fold(0, |id, &byte| id << 8 | u64::from(byte)))
    }

    /// For the image of a container. Upstream's normalizedImageName adds a tag, and no registry.
    pub fn of_container(image: &str) -> Self {
        if image.rfind(':') > image.rfind('/') {
            Self::of_name(image)
        } else {
            Self::of_name(&format!("{image}:latest"))
        }
    }

    /// Reads what `Display` writes.
    pub fn parse(digest: &str) -> Option<Self> {
        u64::from_str_radix(digest, 16).ok().map(Self)
    }
}

impl fmt::Display for ImageId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}
