//! A control plane with the admission of a production cluster, and an audit log of what Berth sends it.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::{Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::berth::RUNTIME;
use super::certificates::Authority;
use super::objects::{in_namespace, list, pod};
use super::plane::{Plane, WORKLOAD_CONTROLLERS};
use super::process::{Folder, Output, Process};
use super::text_if_any;
use super::{items, merged, text, until};

/// A webhook on loopback. `/inject` adds a sidecar of 500m, `/deny` refuses in words that quote the environment, and
/// `/slow` never answers.
pub struct Webhooks {
    url: String,
    authority: String,
    task: tokio::task::JoinHandle<()>,
}

impl Webhooks {
    #[allow(deprecated, reason = "ring is the provider that Berth is built with")]
    pub fn start() -> Self {
        let folder = Folder::new();
        let [cert, key, authority] = Authority::new().issue(&folder, "webhook");
        let chain = vec![CertificateDer::from_pem_file(cert).unwrap()];
        let provider = Arc::new(tokio_rustls::rustls::crypto::ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivateKeyDer::from_pem_file(key).unwrap());
        let acceptor = TlsAcceptor::from(Arc::new(config.unwrap()));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("https://{}", listener.local_addr().unwrap());
        let task = RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                let handshake = acceptor.accept(stream);
                tokio::spawn(async move {
                    let stream = TokioIo::new(handshake.await.ok()?);
                    let builder = hyper::server::conn::http1::Builder::new();
                    builder.serve_connection(stream, hyper::service::service_fn(review)).await.ok()
                });
            }
        });
        Self { url, authority: BASE64_STANDARD.encode(std::fs::read(authority).unwrap()), task }
    }

    /// For the pods of the namespaces that have the label `path=on`.
    pub fn configuration(&self, path: &str) -> Value {
        let kind = if path == "inject" { "MutatingWebhookConfiguration" } else { "ValidatingWebhookConfiguration" };
        let webhook = json!({
            "name": format!("{path}.example.com"), "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "timeoutSeconds": if path == "slow" { 1 } else { 30 },
            "clientConfig": {"url": format!("{}/{path}", self.url), "caBundle": self.authority},
            "namespaceSelector": {"matchLabels": {path: "on"}},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}],
        });
        json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": path}, "webhooks": [webhook]})
    }
}

impl Drop for Webhooks {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn review(request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let path = request.uri().path().to_owned();
    let review: Value = serde_json::from_slice(&request.into_body().collect().await.unwrap().to_bytes()).unwrap();
    let mut response = json!({"uid": review["request"]["uid"], "allowed": true});
    if path == "/inject" {
        let context = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
        let sidecar = json!({"name": "proxy", "image": "example.invalid/proxy:1", "securityContext": context, "resources": {"requests": {"cpu": "500m"}}});
        let patch = json!([{"op": "add", "path": "/spec/containers/0", "value": sidecar}]);
        response =
            merged(response, &json!({"patchType": "JSONPatch", "patch": BASE64_STANDARD.encode(patch.to_string())}));
    } else if path == "/deny" {
        let message = format!("not with {}", review["request"]["object"]["spec"]["containers"][0]["env"]);
        response = merged(response, &json!({"allowed": false, "status": {"message": message}}));
    } else {
        tokio::time::sleep(Duration::from_secs(60)).await;
    }
    let answer = json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response});
    Ok(Response::builder().header("content-type", "application/json").body(answer.to_string().into()).unwrap())
}

pub fn labelled_namespace(name: &str, labels: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
}

pub fn enforcing(name: &str, level: &str) -> Value {
    labelled_namespace(name, json!({"pod-security.kubernetes.io/enforce": level}))
}

pub fn service_account(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": "default"}})
}

/// A ValidatingAdmissionPolicy that denies what fails `expression`, and its binding for every namespace.
pub fn policy(name: &str, resource: &str, expression: &str, message: &str) -> [Value; 2] {
    let rule =
        json!({"apiGroups": ["*"], "apiVersions": ["*"], "resources": [resource], "operations": ["CREATE", "UPDATE"]});
    let object = |kind: &str, spec: Value| json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": name}, "spec": spec});
    [
        object(
            "ValidatingAdmissionPolicy",
            json!({"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": expression, "message": message}]}),
        ),
        object("ValidatingAdmissionPolicyBinding", json!({"policyName": name, "validationActions": ["Deny"]})),
    ]
}

pub fn no_latest_policy() -> [Value; 2] {
    policy(
        "pinned-images",
        "pods",
        "object.spec.containers.all(c, !c.image.endsWith(':latest'))",
        "pin the image's tag",
    )
}

pub struct Governed {
    pub plane: Plane,
    pub webhooks: Webhooks,
    log: Folder,
    _controllers: Process,
}

impl Governed {
    /// With the ServiceAccount plugin, the controllers, the three webhooks and `no_latest_policy`.
    pub fn start() -> Self {
        let log = Folder::new();
        let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": [
            {"level": "Metadata", "users": ["admin"], "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
            {"level": "Metadata", "users": ["admin"], "resources": [{"resources": ["secrets"]}]},
        ]});
        let plane = Plane::start_with_accounts(&[
            &format!("--audit-policy-file={}", log.write("policy.json", policy.to_string())),
            &format!("--audit-log-path={}", log.file("audit.log")),
        ]);
        let controllers = plane.controllers(&format!("{WORKLOAD_CONTROLLERS},serviceaccount,resourcequota"), &[]);
        let (webhooks, api) = (Webhooks::start(), &plane.api);
        api.create_all(no_latest_policy().into_iter().chain(["deny", "slow"].map(|path| webhooks.configuration(path))));
        let governed = Self { plane, webhooks, log, _controllers: controllers };
        governed.plane.api.create(&governed.webhooks.configuration("inject"));
        governed.add_namespace(&labelled_namespace("probe", json!({"inject": "on"})));
        let latest = pod("probe", json!({"containers": [{"name": "app", "image": "example.invalid/app:latest"}]}));
        until("the policy and the injector to take effect", || {
            let injected = governed.try_pod(&in_namespace("probe", pod("probe", json!({}))));
            injected.is_ok_and(|pod| items(&pod["spec"]["containers"]).len() == 2)
                && governed.try_pod(&in_namespace("probe", latest.clone())).is_err()
        });
        governed.await_default_account("default");
        governed
    }

    pub fn add_namespace(&self, namespace: &Value) {
        self.plane.api.create(namespace);
        self.await_default_account(super::name(namespace));
    }

    fn await_default_account(&self, namespace: &str) {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/default");
        until("the default account", || self.plane.api.try_get_text(&path).is_ok());
    }

    /// A dry run of the test's own.
    pub fn try_pod(&self, pod: &Value) -> Result<Value, kube::Error> {
        self.plane.api.try_send("POST", &format!("{}?dryRun=All", super::api::collection(pod)), Some(pod))
    }

    pub fn check(&self, objects: &[Value], flags: &[&str]) -> Output {
        self.plane.berth(&[&["check", "-f", "-"], flags].concat(), list(objects).to_string())
    }

    pub fn apply(&self, objects: &[Value]) -> Output {
        self.plane.kubectl(&["apply", "-f", "-"], &list(objects).to_string())
    }

    /// What programs of this name have written, or asked of Secrets, each as `VERB URI`.
    pub fn requests_of(&self, program: &str) -> Vec<String> {
        let log = std::fs::read_to_string(self.log.file("audit.log")).unwrap();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let own = entries.filter(|entry| text_if_any(&entry["userAgent"]).to_lowercase().starts_with(program));
        own.map(|entry| format!("{} {}", text(&entry["verb"]), text(&entry["requestURI"]))).collect()
    }

    #[track_caller]
    pub fn assert_berth_stored_nothing(&self) {
        let requests = self.requests_of("berth/");
        assert!(!requests.is_empty(), "the audit log has no dry run");
        for request in requests {
            assert!(request.contains("?dryRun=All&") && !request.contains("/secrets"), "{request}");
        }
    }
}
