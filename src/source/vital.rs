//! Threads that the server cannot do without.

/// Runs `work` on a thread whose panic ends the process. A server that outlived it would go on answering from a
/// frozen view, ready and seemingly fresh. Other panics still unwind, so that one request cannot end the rest.
pub(super) fn spawn(name: &'static str, work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        let _guard = AbortOnPanic(name);
        work();
    })?;
    Ok(())
}

struct AbortOnPanic(&'static str);

impl Drop for AbortOnPanic {
    fn drop(&mut self) {
        if std::thread::panicking() {
            tracing::error!(thread = self.0, "a thread that keeps the answers fresh has died; stopping");
            std::process::abort();
        }
    }
}
