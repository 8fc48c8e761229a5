//! The chart on a real API server. No container runs: each program is started here with the arguments, files and
//! identity that its pod would have.

use serde_json::{Value, json};

use super::api::collection;
use super::berth::{self, Server};
use super::items_if_any;
use super::plane::Plane;
use super::process::{Output, run};
use super::{items, merged, name, project_file, text, tools};

pub const NAMESPACE: &str = "berth";
pub const WEBHOOK: &str = "ValidatingWebhookConfiguration";

pub fn helm_template(flags: &[&str]) -> Output {
    run(
        tools::command("helm")
            .args(["template", "berth", "--namespace", NAMESPACE])
            .arg(project_file("deploy/chart"))
            .args(flags),
        "",
    )
}

pub fn render(flags: &[&str]) -> Vec<Value> {
    serde_saphyr::from_multiple(&helm_template(flags).succeeded().stdout).unwrap()
}

pub fn find<'a>(objects: &'a [Value], kind: &str, object_name: &str) -> &'a Value {
    objects
        .iter()
        .find(|object| object["kind"] == kind && name(object) == object_name)
        .unwrap_or_else(|| panic!("no {kind} {object_name}"))
}

/// Installs into a namespace that enforces the restricted level, which only pods are held to.
pub fn install(plane: &Plane, objects: &[Value]) {
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    plane
        .api
        .create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE, "labels": labels}}));
    // Its Service leads nowhere here; see `webhook_at`.
    for object in objects.iter().filter(|object| object["kind"] != WEBHOOK) {
        assert!(
            object["metadata"]["namespace"] == NAMESPACE || text(&object["kind"]).starts_with("Cluster"),
            "{object}"
        );
        plane.api.try_send("POST", &format!("{}?fieldValidation=Strict", collection(object)), Some(object)).unwrap();
        if object["kind"] == "Deployment" {
            let pod = merged(
                object["spec"]["template"].clone(),
                &json!({"metadata": {"name": "trial", "namespace": NAMESPACE}}),
            );
            plane.api.try_send("POST", &format!("{}?dryRun=All", collection(&pod)), Some(&pod)).unwrap();
        }
    }
}

/// Writes a Deployment's volumes to files. Returns a kubeconfig for its service account, and a way to point text at the files.
pub fn mount(plane: &Plane, deployment: &Value) -> (String, impl Fn(&str) -> String + use<>) {
    let (own_name, spec) = (name(deployment), &deployment["spec"]["template"]["spec"]);
    for mount in items_if_any(&spec["containers"][0]["volumeMounts"]) {
        let volume = items(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]).unwrap();
        let (kind, source, decode) = match volume.get("secret") {
            Some(secret) => ("secret", text(&secret["secretName"]), " | base64decode"),
            None => ("configmap", text(&volume["configMap"]["name"]), ""),
        };
        for key in plane.api.get(&format!("/api/v1/namespaces/{NAMESPACE}/{kind}s/{source}"))["data"]
            .as_object()
            .unwrap()
            .keys()
        {
            let contents = plane.kubectl(
                &[
                    "get",
                    kind,
                    source,
                    "-n",
                    NAMESPACE,
                    "-o",
                    &format!("go-template={{{{index .data {key:?}{decode}}}}}"),
                ],
                "",
            );
            plane.folder.write(&format!("{own_name}{}/{key}", text(&mount["mountPath"])), contents.succeeded().stdout);
        }
    }
    let token = plane.api.token_for(NAMESPACE, text(&spec["serviceAccountName"]));
    let root = plane.folder.file(own_name);
    (plane.kubeconfig_for(own_name, json!({"token": token})), move |text: &str| {
        text.replace("/etc/berth", &format!("{root}/etc/berth"))
    })
}

pub fn start_berth(plane: &Plane, objects: &[Value]) -> Server {
    let deployment = find(objects, "Deployment", "berth");
    let (kubeconfig, relocate) = mount(plane, deployment);
    let args =
        items(&deployment["spec"]["template"]["spec"]["containers"][0]["args"]).iter().map(|arg| relocate(text(arg)));
    let on_loopback =
        |arg: String| arg.split_once("-addr=").map_or(arg.clone(), |(flag, _)| format!("{flag}-addr=127.0.0.1:0"));
    let server = Server::start_with(berth::command().args(args.map(on_loopback)).env("KUBECONFIG", kubeconfig));
    server.wait_until_ready();
    server
}

/// The chart's configuration, with `address` in place of the Service, which only a cluster with a network has.
pub fn webhook_at(objects: &[Value], address: &str) -> Value {
    let mut configuration = find(objects, WEBHOOK, "berth-berth").clone();
    for webhook in configuration["webhooks"].as_array_mut().unwrap() {
        let client = webhook["clientConfig"].as_object_mut().unwrap();
        let service = client.remove("service").unwrap();
        client.insert("url".to_owned(), format!("https://{address}{}", text(&service["path"])).into());
    }
    configuration
}
