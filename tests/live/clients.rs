//! Other people's tools, on Berth's API and as its host.

use serde_json::json;

use crate::support::berth::Server;
use crate::support::process::{Folder, run};
use crate::support::{project_file, tools};

#[test]
fn buf_finds_nothing_to_lint() {
    run(tools::command("buf").arg("lint").current_dir(project_file("proto")), "").succeeded();
}

#[test]
fn buf_finds_no_break_since_the_release() {
    let mut buf = tools::command("buf");
    run(buf.args(["breaking", "--against", "../tests/released/api.binpb"]).current_dir(project_file("proto")), "")
        .succeeded();
}

#[test]
fn grpcurl_works_by_reflection_alone() {
    let server = Server::ready(&["--demo"]);
    let call = |method: &str, request: serde_json::Value| {
        run(tools::command("grpcurl").args(["-plaintext", "-d", &request.to_string(), &server.grpc, method]), "")
            .succeeded()
            .json()
    };
    let pod = json!({"tolerations": [{"operator": "Exists"}], "nodeSelector": {"pool": "gpu"}});
    let scored = call("berth.v1.Placement/Score", json!({"queries": [{"pod": pod}], "limit": 1}));
    assert_eq!(scored["results"], json!([{"feasibleNodes": 3, "nodes": [{"name": "gpu-a", "score": 300}]}]));
    assert_eq!(
        call("berth.v1.Placement/Explain", json!({}))["workloads"][0]["fixes"][0]["patch"]["spec"]["template"]["spec"]
            ["tolerations"][0]["value"],
        "present"
    );
    assert_eq!(call("grpc.health.v1.Health/Check", json!({"service": "berth.v1.Placement"}))["status"], "SERVING");
}

#[test]
fn a_python_client_generated_from_the_protos_works() {
    let (server, generated) = (Server::ready(&["--demo"]), Folder::new());
    let protos = ["placement", "pod", "report"].map(|name| format!("berth/v1/{name}.proto"));
    let outputs = ["python_out", "grpc_python_out"].map(|kind| format!("--{kind}={}", generated.path().display()));
    run(
        tools::command("python")
            .args(["-m", "grpc_tools.protoc", "-I."])
            .args(outputs)
            .args(protos)
            .current_dir(project_file("proto")),
        "",
    )
    .succeeded();
    // The example in the manual is the client.
    let manual = std::fs::read_to_string(project_file("docs/api.md")).unwrap();
    let client = manual
        .split("```python\n")
        .nth(1)
        .unwrap()
        .split("```")
        .next()
        .unwrap()
        .replace("127.0.0.1:50051", &server.grpc);
    let output = run(tools::command("python").arg("-").current_dir(generated.path()), client).succeeded();
    assert_eq!(output.stdout, "gen-a 300\ngen-b 300\ngen-c 300\nspot-a 0\n");
}

#[test]
fn kubectl_runs_berth_as_a_plugin() {
    let folder = Folder::new();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_berth"), folder.file("kubectl-berth")).unwrap();
    let output = run(
        tools::command("kubectl")
            .args(["berth", "explain", "--demo", "-n", "default", "-o", "json"])
            .env("PATH", folder.path()),
        "",
    );
    assert_eq!((output.code, &output.json()["workloads"][0]["name"]), (1, &json!("trainer-0")));
}
