//! A blocking client for a real API server, over plain JSON.

use futures::StreamExt;
use hyper::Request;
use serde_json::{Value, json};

use super::berth::RUNTIME;
use super::items_if_any;
use super::{items, name, text};

#[derive(Clone)]
pub struct Api(kube::Client);

impl Api {
    /// For servers on loopback that made their own certificates.
    pub fn new(url: &str, token: &str) -> Self {
        let mut config = kube::Config::new(url.parse().unwrap());
        config.accept_invalid_certs = true;
        config.default_retry = false;
        config.auth_info.token = Some(token.to_owned().into());
        Self(RUNTIME.block_on(async { kube::Client::try_from(config) }).unwrap())
    }

    pub async fn send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<String, kube::Error> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(method).uri(path).header("content-type", content_type);
        self.0
            .request_text(request.body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default()).unwrap())
            .await
    }

    pub fn try_get_text(&self, path: &str) -> Result<String, kube::Error> {
        RUNTIME.block_on(self.send("GET", path, None))
    }

    pub fn try_send(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Value, kube::Error> {
        RUNTIME.block_on(self.send(method, path, body)).map(|text| serde_json::from_str(&text).unwrap())
    }

    pub fn get(&self, path: &str) -> Value {
        self.try_send("GET", path, None).unwrap()
    }

    pub fn pods(&self) -> Vec<Value> {
        items(&self.get("/api/v1/pods")["items"]).to_vec()
    }

    pub fn pods_of(&self, app: &str) -> Vec<Value> {
        items(&self.get(&format!("/api/v1/pods?labelSelector=app%3D{app}"))["items"]).to_vec()
    }

    #[track_caller]
    pub fn create(&self, object: &Value) -> Value {
        self.try_send("POST", &collection(object), Some(object)).unwrap_or_else(|error| panic!("{error}\n{object}"))
    }

    /// Several at once, so in no particular order.
    pub fn create_all(&self, objects: impl IntoIterator<Item = Value>) {
        let create = async |object: Value| {
            self.send("POST", &collection(&object), Some(&object))
                .await
                .unwrap_or_else(|error| panic!("{error}\n{object}"))
        };
        RUNTIME.block_on(futures::stream::iter(objects).map(create).buffer_unordered(16).count());
    }

    pub fn patch(&self, object: &Value, patch: &Value) -> Value {
        self.try_send("PATCH", &path(object), Some(patch)).unwrap()
    }

    pub fn delete(&self, object: &Value) {
        self.try_send("DELETE", &path(object), Some(&json!({"gracePeriodSeconds": 0}))).unwrap();
    }

    pub fn delete_all(&self, collection: &str) {
        self.try_send("DELETE", collection, Some(&json!({"gracePeriodSeconds": 0}))).unwrap();
    }

    pub fn token_for(&self, namespace: &str, account: &str) -> String {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token");
        text(&self.try_send("POST", &path, Some(&json!({"spec": {}}))).unwrap()["status"]["token"]).to_owned()
    }
}

/// An item of a list of pods has no kind.
pub fn collection(object: &Value) -> String {
    let (version, kind) =
        (object["apiVersion"].as_str().unwrap_or("v1"), object["kind"].as_str().unwrap_or("Pod").to_lowercase());
    let plural = match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None => format!("{kind}{}", if kind.ends_with('s') { "es" } else { "s" }),
    };
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"]
        .as_str()
        .map(|namespace| format!("namespaces/{namespace}/"))
        .unwrap_or_default();
    format!("/{root}/{version}/{scope}{plural}")
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), name(object))
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn is_terminating(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

/// The scheduler's reason and message, once it has tried the pod and not bound it.
pub fn refusal(pod: &Value) -> Option<(&str, &str)> {
    let condition = items_if_any(&pod["status"]["conditions"])
        .iter()
        .find(|condition| condition["type"] == "PodScheduled" && condition["status"] == "False")?;
    Some((text(&condition["reason"]), text(&condition["message"])))
}
