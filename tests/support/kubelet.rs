//! The two things that controllers wait for a kubelet to do: report pods Ready, and finish deleting them.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::api::{Api, is_terminating, node_of, path, refusal};
use super::{eventually, name};

/// A pod with this annotation starts, and fails its readiness probe.
pub const NEVER_READY: &str = "never-ready";

pub struct Kubelets {
    stop: Arc<AtomicBool>,
    thread: Option<std::thread::JoinHandle<()>>,
}

impl Kubelets {
    pub fn start(api: &Api) -> Self {
        Self::start_for(api, |_| true)
    }

    pub fn start_for(api: &Api, is_alive: impl Fn(&str) -> bool + Send + 'static) -> Self {
        Self::spawn(api, is_alive, false)
    }

    /// With the driver `DISK` beside them. A pod starts only once its disks are attached.
    pub fn with_disks(api: &Api) -> Self {
        Self::spawn(api, |_| true, true)
    }

    fn spawn(api: &Api, is_alive: impl Fn(&str) -> bool + Send + 'static, has_disks: bool) -> Self {
        let (api, stop) = (api.clone(), Arc::new(AtomicBool::new(false)));
        let stopped = Arc::clone(&stop);
        let thread = std::thread::spawn(move || {
            while !stopped.load(Ordering::Relaxed) {
                if has_disks {
                    super::csi::serve_once(&api);
                }
                // A pod may be gone by the time that we get to it.
                for pod in api.pods().iter().filter(|pod| node_of(pod).is_some_and(&is_alive)) {
                    if is_terminating(pod) {
                        // A Job with a podFailurePolicy waits to hear that the pod has stopped.
                        if pod["metadata"]["ownerReferences"][0]["kind"] == "Job" {
                            let status = json!({"status": {"phase": "Failed"}});
                            api.try_send("PATCH", &format!("{}/status", path(pod)), Some(&status)).ok();
                        }
                        api.try_send(
                            "DELETE",
                            &path(pod),
                            Some(&json!({"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}})),
                        )
                        .ok();
                    } else if pod["status"]["phase"] == "Pending" && (!has_disks || super::csi::is_attached(&api, pod))
                    {
                        let is_ready =
                            if pod["metadata"]["annotations"][NEVER_READY].is_null() { "True" } else { "False" };
                        let status = json!({"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": is_ready}]}});
                        api.try_send("PATCH", &format!("{}/status", path(pod)), Some(&status)).ok();
                    }
                }
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        Self { stop, thread: Some(thread) }
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
        self.thread.take().map(std::thread::JoinHandle::join);
    }
}

/// The pods, once there are some, each is running or refused, and nothing has changed for a while.
pub fn settled(api: &Api) -> Vec<Value> {
    let (mut last, mut since) = (Vec::new(), Instant::now());
    eventually("the pods to settle", || {
        let pods = api.pods();
        let state: Vec<_> = pods.iter().map(|pod| (name(pod).to_owned(), node_of(pod).map(str::to_owned))).collect();
        let is_done = |pod: &Value| {
            !is_terminating(pod)
                && if node_of(pod).is_some() { pod["status"]["phase"] == "Running" } else { refusal(pod).is_some() }
        };
        if state != last || pods.is_empty() || !pods.iter().all(is_done) {
            (last, since) = (state, Instant::now());
        }
        (since.elapsed() > Duration::from_secs(4)).then_some(pods)
    })
}
