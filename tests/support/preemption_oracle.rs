//! Asks the real kube-scheduler whom it would evict, and lets it evict nobody.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::api::{path, refusal};
use super::objects::pod;
use super::oracle::serve_http;
use super::plane::Plane;
use super::process::Process;
use super::{eventually, items, merged, name, text};

const ACCOUNT: &str = "no-deletes";

/// Makes the account that the scheduler runs as, and returns its kubeconfig. It may do all but delete.
pub fn account(plane: &Plane) -> String {
    let object = |version: &str, kind: &str, fields: Value| {
        merged(json!({"apiVersion": version, "kind": kind, "metadata": {"name": ACCOUNT}}), &fields)
    };
    let (rbac, verbs) = ("rbac.authorization.k8s.io/v1", ["get", "list", "watch", "create", "update", "patch"]);
    let binding = json!({
        "roleRef": {"kind": "ClusterRole", "name": ACCOUNT},
        "subjects": [{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": "default"}],
    });
    plane.api.create_all([
        object("v1", "ServiceAccount", json!({"metadata": {"namespace": "default"}})),
        object(rbac, "ClusterRole", json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": verbs}]})),
        object(rbac, "ClusterRoleBinding", binding),
    ]);
    plane.kubeconfig_for(ACCOUNT, json!({"token": plane.api.token_for("default", ACCOUNT)}))
}

pub struct PreemptionOracle<'a> {
    plane: &'a Plane,
    _scheduler: Process,
    /// By pod name, what its first attempt sent to the extender.
    candidates: Arc<Mutex<BTreeMap<String, Value>>>,
}

impl<'a> PreemptionOracle<'a> {
    /// An extender is sent the victims of every candidate; this one notes them, changes none, and refuses to bind.
    pub fn start(plane: &'a Plane, kubeconfig: &str) -> Self {
        let candidates = Arc::new(Mutex::new(BTreeMap::new()));
        let noted = Arc::clone(&candidates);
        let url = serve_http(move |verb, body| {
            if verb == "/bind" {
                return json!({"Error": "only asking"}).to_string();
            }
            let request: Value = serde_json::from_slice(&body).unwrap();
            let victims = &request["NodeNameToMetaVictims"];
            noted.lock().unwrap().entry(name(&request["Pod"]).to_owned()).or_insert_with(|| victims.clone());
            json!({"NodeNameToMetaVictims": victims}).to_string()
        });
        let config = json!({
            "clientConnection": {"kubeconfig": kubeconfig}, "podInitialBackoffSeconds": 600, "podMaxBackoffSeconds": 600,
            "extenders": [{"urlPrefix": url, "preemptVerb": "preempt", "bindVerb": "bind", "nodeCacheCapable": true, "httpTimeout": "60s"}],
        });
        Self { plane, _scheduler: plane.spawn_scheduler(&config, &["--secure-port=0"]), candidates }
    }

    /// The scheduler notes the nomination of a gated pod only when it sees that pod change.
    pub fn remind_of(&self, nominees: &[Value]) {
        // Once this is answered, it has listed the pods, and takes what follows for a change.
        self.ask(&[pod("first", json!({"nodeSelector": {"no": "such"}}))]);
        for nominee in nominees {
            self.plane.api.patch(nominee, &json!({"metadata": {"annotations": {"seen": "again"}}}));
        }
    }

    /// By pod name: the `node` that it is nominated to, and the sorted `victims` of each candidate.
    pub fn ask(&self, pods: &[Value]) -> Value {
        let (api, mut answers) = (&self.plane.api, json!({}));
        let names: BTreeMap<String, String> =
            api.pods().iter().map(|pod| (text(&pod["metadata"]["uid"]).to_owned(), name(pod).to_owned())).collect();
        for pod in pods {
            api.create(pod);
            let tried = eventually("the scheduler's verdict", || {
                Some(api.get(&path(pod))).filter(|pod| refusal(pod).is_some())
            });
            api.delete(pod);
            let mut answer = json!({"node": tried["status"]["nominatedNodeName"], "victims": {}});
            let candidates = self.candidates.lock().unwrap().get(name(pod)).cloned().unwrap_or_default();
            for (node, victims) in candidates.as_object().into_iter().flatten() {
                let mut victims =
                    Vec::from_iter(items(&victims["Pods"]).iter().map(|victim| &names[text(&victim["UID"])]));
                victims.sort();
                answer["victims"][node] = json!(victims);
            }
            answers[name(pod)] = answer;
        }
        answers
    }
}
