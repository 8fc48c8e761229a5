//! Follows files by their contents, which also catches the symlink swaps of ConfigMap and Secret volumes.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;

const INTERVAL: Duration = Duration::from_secs(1);

/// What `load` makes of `paths`, now and whenever they change. Files that do not load, as a set that is half replaced
/// does not, leave the last good value in use. `what` names it in the log.
pub fn follow<T: Send + Sync + 'static>(
    what: &'static str,
    paths: Vec<PathBuf>,
    load: impl Fn() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<Arc<ArcSwap<T>>> {
    let read = move || Vec::from_iter(paths.iter().map(|path| std::fs::read(path).ok()));
    // The contents are read before they are loaded, so that no change can fall in between.
    let (mut contents, value) = (read(), Arc::new(ArcSwap::from_pointee(load()?)));
    let current = Arc::clone(&value);
    super::vital::spawn("reload", move || {
        loop {
            std::thread::sleep(INTERVAL);
            if std::mem::replace(&mut contents, read()) != contents {
                match load().map(|loaded| current.store(Arc::new(loaded))) {
                    Ok(()) => tracing::info!("reloaded the {what}"),
                    Err(error) => tracing::error!(cause = ?format!("{error:#}"), "keeping the last good {what}"),
                }
            }
        }
    })?;
    Ok(value)
}
