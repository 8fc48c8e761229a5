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

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;
    use std::time::Duration;

    use crate::index::Cluster;
    use crate::kinds::Kind;
    use crate::source::store::{Event, Observer, Store};

    struct Faulty;

    impl Observer for Faulty {
        fn received(&self, _: Kind, _: &Event) {
            panic!("a fault in the writer");
        }

        fn published(&self, _: Duration) {}
    }

    /// Runs itself again as the process that has to end.
    #[test]
    fn a_panic_in_the_writer_aborts_the_process() {
        const IS_CHILD: &str = "BERTH_TEST_IS_CHILD";
        if std::env::var_os(IS_CHILD).is_some() {
            let feed = Store::new(Cluster::default(), &[]).feed(Faulty).unwrap();
            tokio::runtime::Runtime::new().unwrap().block_on(feed.send(Kind::Node, Event::Broken));
            return std::thread::sleep(Duration::from_secs(60));
        }
        let mut child = Command::new(std::env::current_exe().unwrap());
        // A core dump, where the system writes one, goes with the folder.
        let folder = tempfile::tempdir().unwrap();
        let output = child.arg("a_panic_in_the_writer").env(IS_CHILD, "1").current_dir(&folder).output().unwrap();
        assert_eq!(output.status.signal(), Some(rustix::process::Signal::ABORT.as_raw()), "{output:?}");
    }
}
