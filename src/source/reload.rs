//! Follows files by their contents, which also catches the symlink swaps of ConfigMap and Secret volumes.

use std::path::PathBuf;
use std::time::Duration;

const INTERVAL: Duration = Duration::from_secs(1);

/// The contents of some files when they were last looked at.
pub struct Followed {
    paths: Vec<PathBuf>,
    contents: Vec<Option<Vec<u8>>>,
}

impl Followed {
    /// Call this before reading the files, so that no change can fall in between.
    pub fn new(paths: Vec<PathBuf>) -> Self {
        let mut followed = Self { paths, contents: Vec::new() };
        followed.has_changed();
        followed
    }

    pub fn on_change(mut self, mut reload: impl FnMut() + Send + 'static) -> std::io::Result<()> {
        super::vital::spawn("reload", move || {
            loop {
                std::thread::sleep(INTERVAL);
                if self.has_changed() {
                    reload();
                }
            }
        })
    }

    fn has_changed(&mut self) -> bool {
        let now: Vec<_> = self.paths.iter().map(|path| std::fs::read(path).ok()).collect();
        std::mem::replace(&mut self.contents, now) != self.contents
    }
}
