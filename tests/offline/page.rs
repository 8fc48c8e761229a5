//! The page over plain HTTP. The live suite has it in a browser.

use serde_json::json;

use crate::support::berth::{Server, agent, assert_mentions, berth, http_get};
use crate::support::browser::Ui;
use crate::support::objects::*;
use crate::support::pools::selecting;

fn status_with(url: &str, header: &str, value: &str) -> u16 {
    agent().get(url).header(header, value).call().unwrap().status().as_u16()
}

#[test]
fn every_way_to_the_page_refuses_other_sites_and_sets_a_policy() {
    let server = Server::ready(&["--demo", "--web-addr", "127.0.0.1:0"]);
    let (alone, relayed) = (Ui::start(&["--demo"]), Ui::start(&["--remote", &server.url()]));
    for url in [&format!("http://{}", server.web), &alone.url, &relayed.url] {
        let origin = &url.split('/').take(3).collect::<Vec<_>>().join("/");
        let url = &format!("{url}/");
        let mut response = agent().get(url).call().unwrap();
        let policy = response.headers()["content-security-policy"].to_str().unwrap().to_owned();
        assert_mentions(&policy, &["default-src 'none'", "frame-ancestors 'none'"]);
        assert!(!policy.contains("unsafe"), "{policy}");
        assert_mentions(&response.body_mut().read_to_string().unwrap(), &["gen-a", "burst"]);
        for (header, value, status) in [
            ("host", "localhost:1234", 200),
            ("host", "berth.example.com", 403),
            ("host", "localhost.example.com", 403),
            ("origin", origin, 200),
            ("origin", "http://example.com", 403),
            ("origin", "http://127.0.0.1:1", 403),
            ("origin", "null", 403),
        ] {
            assert_eq!(status_with(url, header, value), status, "{url} with {header}: {value}");
        }
    }
    assert_eq!(server.call("audit", &[("origin", "http://example.com")], "{}").0, 403);
}

#[test]
fn a_question_that_cannot_be_answered_says_why() {
    let ui = Ui::start(&["--demo"]);
    for (view, status, words) in [
        ("absent", 404, "no such page"),
        ("node?name=absent", 404, "absent"),
        ("why?workload=web", 400, "KIND/NAMESPACE/NAME"),
        ("why?workload=Deployment/default/web&pool=absent", 404, "absent"),
        ("whatif?change=drain", 400, "choose some nodes"),
        ("whatif?change=scale-down&threshold=half", 400, "not a share"),
        ("whatif?change=scale-down&threshold=0.9", 200, "can go together"),
        ("whatif?change=upgrade&pool=spot&surge=many", 400, "many"),
        ("whatif?change=taint&nodes=gen-a", 400, "which taint"),
        ("whatif?change=drain&pool=absent", 404, "no node is in that pool"),
        (&format!("?q={}", "a".repeat(2000)), 400, "1000 bytes"),
        ("workloads?namespace=absent", 200, "There are no workloads."),
        ("nodes?from=99999", 200, "gen-a"),
    ] {
        let found = http_get(&format!("{}/{view}", ui.url)).unwrap();
        assert!(
            found.0 == status && found.1.contains(words),
            "{view}: {} {}",
            found.0,
            found.1.split_once("<main").unwrap().1
        );
    }
}

#[test]
fn the_page_alone_stays_on_loopback() {
    berth(&["ui", "--demo", "--addr", "192.0.2.1:8780"], "").refused(&["anyone who can reach it", "--web-addr"]);
}

#[test]
fn the_demo_shows_storage_a_quota_preemption_and_a_node_pool() {
    let said = |line: &str| berth(&Vec::from_iter(format!("{line} --demo -o wide").split(' ')), "").stdout;
    assert_mentions(&said("whatif drain spot-b --ignore-daemonsets"), &["search-1", "stranded", "data-search-1"]);
    assert_mentions(&said("explain -n shop"), &["cart", "quota", "requests.memory"]);
    assert_mentions(&said("check -f examples/urgent.yaml"), &["preempt", "data/backfill-"]);
    assert!(!said("check -f examples/urgent.yaml").contains("with no new node"));
    assert_mentions(&said("explain -n data"), &["etl-0", "scale-up", "burst"]);
}

#[test]
fn a_view_gives_no_all_clear_that_the_report_does_not() {
    let ui = Ui::start(&["--demo"]);
    let view = |view: &str| http_get(&format!("{}/{view}", ui.url)).unwrap().1;
    assert_mentions(&view("findings?namespace=typo"), &["has no workloads"]);
    for search in ["pending-pod", "error", "present"] {
        assert_mentions(&view(&format!("findings?q={search}")), &["trainer-0"]);
    }
    assert_mentions(
        &view("whatif?runbook=kubectl+cordon+gen-a"),
        &["nowhere-to-go", "1 warning on the way", "summary warning"],
    );
}

#[test]
fn a_cell_accounts_for_every_node_and_its_fix_goes_where_there_is_room() {
    let member = |name: &str, taints: &[&str]| node(name, json!({"pool": "blue"}), taints);
    let wanting = |name: &str, cores: &str| pod(name, all(&[cpu(cores), selecting(json!({"x": "y"}))]));
    let nodes = [member("a", &[]), member("b", &[]), member("c", &["k:NoSchedule"])];
    let filling =
        [("a", "4"), ("b", "2"), ("c", "2")].map(|(node, cores)| running(&format!("on-{node}"), node, cpu(cores)));
    let pods =
        [&filling[..], &[wanting("small", "1"), wanting("large", "3"), wanting("huge", "9"), pod("free", cpu("1"))]]
            .concat();
    let server = Server::of(&[&nodes[..], &pods].concat(), &["--web-addr", "127.0.0.1:0"]);
    let cell =
        |pod: &str| http_get(&format!("http://{}/why?workload=Pod/default/{pod}&pool=blue", server.web)).unwrap().1;
    assert_mentions(&cell("free"), &["1 of the pool's 3 nodes", "needs 1 cpu", "k:NoSchedule"]);
    assert_mentions(&cell("small"), &["nodes b "]);
    assert!(!cell("small").contains("It would still wait") && cell("large").contains("It would still wait"));
    assert_mentions(&cell("huge"), &["no node there has all that it requests", "needs 9 cpu", "k:NoSchedule"]);
    assert!(!cell("huge").contains("What would let it in"));
}

#[test]
fn a_cell_warns_of_gpu_nodes_only_for_a_pod_that_uses_no_gpu() {
    let ui = Ui::start(&["--demo"]);
    let cell = |workload: &str| http_get(&format!("{}/why?workload={workload}&pool=gpu", ui.url)).unwrap().1;
    let (plain, trainer) = (cell("Deployment/default/web"), cell("Deployment/default/trainer"));
    assert_mentions(&plain, &["uses no GPU"]);
    assert_mentions(&trainer, &["tolerations:"]);
    assert!(!trainer.contains("uses no GPU"), "{trainer}");
}

#[test]
fn the_page_of_any_cluster_but_the_demo_needs_the_token_in_its_address() {
    let server = Server::ready(&["--demo"]);
    let sources = [["--from", "tests/released/snapshot.json"], ["--remote", &server.url()]];
    let mut tokens = Vec::new();
    for source in sources {
        let ui = Ui::start(&source);
        let (root, token) = ui.url.rsplit_once('/').unwrap();
        let (status, page) = http_get(&format!("{}/findings", ui.url)).unwrap();
        assert!(status == 200 && page.contains("trainer-0") && !page.contains(token), "{status} {page}");
        for path in ["", "findings", "v1/audit", &format!("{}/", &token[1..]), &format!("x{token}/findings")] {
            let (status, page) = http_get(&format!("{root}/{path}")).unwrap();
            assert!(status == 403 && page.contains("Open the address") && !page.contains(token), "{path}: {page}");
        }
        assert_eq!(agent().post(format!("{root}/v1/audit")).send("{}").unwrap().status(), 403);
        tokens.push(token.to_owned());
    }
    assert!(tokens[0].len() == 32 && tokens[0] != tokens[1], "{tokens:?}");
    assert_eq!(Ui::start(&["--demo"]).url.matches('/').count(), 2);
}
