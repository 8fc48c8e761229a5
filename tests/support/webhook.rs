//! A Berth that serves its webhook, called as an API server would call it.

use serde_json::{Value, json};

use super::api::Api;
use super::berth::Server;
use super::certificates::Authority;
use super::items_if_any;
use super::process::Folder;
use super::{merged, text};

pub struct Webhook {
    pub server: Server,
    pub api: Api,
    _folder: Folder,
}

impl Webhook {
    pub fn of(cluster: &[Value], flags: &[&str]) -> Self {
        let folder = Folder::new();
        let [cert, key, _] = Authority::new().issue(&folder, "webhook");
        let addresses = ["--webhook-addr", "127.0.0.1:0", "--webhook-cert", &cert, "--webhook-key", &key];
        let server = Server::of(cluster, &[&addresses, flags].concat());
        Self { api: Api::new(&format!("https://{}", server.webhook), ""), server, _folder: folder }
    }

    /// The warnings, one to a line. It must allow the write, and change nothing.
    pub fn review(&self, request: Value) -> String {
        let request =
            merged(json!({"uid": "1", "namespace": "default", "userInfo": {"username": "someone"}}), &request);
        let review = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request});
        let mut reply = self.api.try_send("POST", "/validate?timeout=2s", Some(&review)).unwrap();
        let warnings = reply["response"].as_object_mut().unwrap().remove("warnings").unwrap_or_default();
        assert_eq!(
            reply,
            json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": {"uid": "1", "allowed": true}})
        );
        assert!(
            items_if_any(&warnings).len() <= 2
                && items_if_any(&warnings).iter().all(|own| !text(own).contains(char::is_control))
        );
        items_if_any(&warnings).iter().map(|own| format!("{}\n", text(own))).collect()
    }

    pub fn create(&self, object: Value) -> String {
        self.review(json!({"object": object}))
    }
}
