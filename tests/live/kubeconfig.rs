//! Kubeconfigs, proxies and credential plugins. Where kubectl reaches the cluster, Berth does.

use serde_json::json;

use crate::support::berth::command;
use crate::support::objects::{node, pod};
use crate::support::plane::Plane;
use crate::support::process::{free_port, run};
use crate::support::relay::Relay;
use crate::support::tools;

const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "NO_PROXY", "no_proxy"];

#[test]
fn berth_reaches_the_cluster_exactly_where_kubectl_does() {
    let plane = Plane::start();
    plane.api.create(&node("a", json!({}), &[]));
    let (socks, tunnel) = (Relay::socks5(&plane.url), Relay::tunnel(&plane.url));
    let [socks, tunnel] = [format!("socks5://{}", socks.address), format!("http://{}", tunnel.address)];
    let dead = format!("http://127.0.0.1:{}", free_port());
    // Only a proxy can reach this name.
    let hidden = |name: &str, proxy: Option<&str>| {
        let cluster =
            json!({"server": "https://cluster.invalid:6443", "tls-server-name": "127.0.0.1", "proxy-url": proxy});
        plane.kubeconfig_with(name, json!({"token": plane.token}), &cluster)
    };
    let [by_socks, by_tunnel, by_variable] =
        [hidden("socks", Some(&socks)), hidden("tunnel", Some(&tunnel)), hidden("bare", None)];
    let with_absent = format!("{}::{}", plane.folder.file("absent"), plane.kubeconfig);
    let with_broken = format!("{}:{}", plane.kubeconfig, plane.folder.write("broken", "clusters: 3"));
    let token_file = plane.kubeconfig_for(
        "file",
        json!({"token": "old", "tokenFile": plane.folder.write("token", format!("{}\n", plane.token))}),
    );
    let empty = json!({"token": plane.token, "client-certificate-data": "", "client-key-data": "", "client-key": "", "tokenFile": ""});
    let cluster = json!({"tls-server-name": "", "proxy-url": ""});
    let sparse = plane.kubeconfig_with("sparse", empty, &cluster);
    let no_scheme = plane.kubeconfig_with(
        "no-scheme",
        json!({"token": plane.token}),
        &json!({"server": plane.url.trim_start_matches("https://")}),
    );
    let after_blank = format!(
        "{}:{}",
        plane.folder.write("blank", "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\n"),
        plane.kubeconfig
    );
    let cases = [
        ("a token file that ends in a newline, beside an old token", &token_file, vec![], true),
        ("empty fields", &sparse, vec![], true),
        ("a server with no scheme, which is plain HTTP", &no_scheme, vec![], false),
        ("an empty current context in the first file", &after_blank, vec![], true),
        (
            "only its subdomains exempt",
            &by_variable,
            vec![("HTTPS_PROXY", tunnel.as_str()), ("NO_PROXY", ".cluster.invalid")],
            true,
        ),
        ("an absent file in the list", &with_absent, vec![], true),
        ("a broken file in the list", &with_broken, vec![], false),
        ("loopback, with a dead proxy", &plane.kubeconfig, vec![("HTTPS_PROXY", dead.as_str())], true),
        ("SOCKS5 in the kubeconfig", &by_socks, vec![], true),
        (
            "the kubeconfig's proxy before the variables",
            &by_tunnel,
            vec![("HTTPS_PROXY", &dead), ("NO_PROXY", "*")],
            true,
        ),
        ("SOCKS5 in the variable", &by_variable, vec![("HTTPS_PROXY", &socks)], true),
        ("a proxy with no scheme, in lower case", &by_variable, vec![("https_proxy", &tunnel[7..])], true),
        (
            "another host exempt",
            &by_variable,
            vec![("HTTPS_PROXY", &tunnel), ("NO_PROXY", "other.invalid,cluster.invalid:1")],
            true,
        ),
        ("a dead proxy", &by_variable, vec![("HTTPS_PROXY", &dead)], false),
    ];
    for (case, kubeconfig, variables, reaches) in cases {
        let (mut kubectl, mut berth) = (tools::command("kubectl"), command());
        for program in [kubectl.args(["get", "--raw", "/api/v1/nodes"]), berth.args(["audit", "--rules", "node"])] {
            for name in PROXY_VARIABLES {
                program.env_remove(name);
            }
            let output = run(program.env("KUBECONFIG", kubeconfig).envs(variables.clone()), "");
            assert!(
                (output.code == 0) == reaches && !output.stderr.contains("panicked"),
                "{case}, {:?}: {output:#?}",
                program.get_program()
            );
        }
    }
    let mut bare = crate::support::yaml(&std::fs::read_to_string(&plane.kubeconfig).unwrap());
    bare["current-context"] = "".into();
    let flags =
        ["--kubeconfig", &plane.folder.write("no-context", bare.to_string()), "--cluster", "admin", "--user", "admin"];
    run(tools::command("kubectl").args(["get", "--raw", "/api/v1/nodes"]).args(flags), "").succeeded();
    run(command().arg("audit").args(flags), "").succeeded();
}

#[test]
fn a_credential_plugin_runs_once_and_is_told_what_kubectl_tells_it() {
    let plane = Plane::start();
    plane.api.create(&node("a", json!({}), &[]));
    let (log, version) = (plane.folder.file("plugin.log"), "client.authentication.k8s.io/v1");
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": plane.token}});
    let script = format!("echo \"$KUBERNETES_EXEC_INFO\" >> {log}; echo '{credential}'");
    let plugin =
        json!({"apiVersion": version, "command": "sh", "args": ["-c", script], "interactiveMode": "IfAvailable"});
    let kubeconfig = plane.kubeconfig_for("plugin", json!({"exec": plugin}));
    run(tools::command("kubectl").args(["get", "--raw", "/api/v1/nodes", "--kubeconfig", &kubeconfig]), "").succeeded();
    let commands: [&[&str]; 3] = [&["check", "-f", "-"], &["snapshot"], &["explain"]];
    for args in commands {
        run(command().args(args).args(["--kubeconfig", &kubeconfig]), pod("asked", json!({})).to_string()).succeeded();
    }
    let log = std::fs::read_to_string(log).unwrap();
    let told: Vec<serde_json::Value> =
        serde_json::Deserializer::from_str(&log).into_iter().map(Result::unwrap).collect();
    assert_eq!(told, vec![told[0].clone(); 1 + commands.len()]);
}
