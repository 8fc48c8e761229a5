//! Long answers, tried fixes and pasted text in a real browser, by each way that leads to the page.

use serde_json::{Value, json};

use crate::developers::developer;
use crate::support::berth::{Server, assert_mentions, berth};
use crate::support::browser::{Browser, ENTER, Ui};
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::pools::selecting;
use crate::support::process::Folder;
use crate::support::relay::Relay;
use crate::support::{merged, project_file, text, until};

const PODS: usize = 120;

fn box_text(browser: &Browser, name: &str) -> String {
    text(&browser.eval(&format!("document.querySelector('textarea[name={name}]').value"))).to_owned()
}

/// Node a holds pods that nothing recreates, and node b takes no pod without a toleration.
fn crowded() -> Vec<Value> {
    let roomy = merged(node("a", json!({"pool": "blue"}), &[]), &json!({"status": {"allocatable": {"pods": "500"}}}));
    let pods = (0..PODS).map(|number| running(&format!("bare-{number:03}"), "a", json!({})));
    [roomy, node("b", json!({"pool": "red"}), &["kept=yes:NoSchedule"])].into_iter().chain(pods).collect()
}

#[test]
fn long_answers_and_fixes_work_alone_behind_remote_and_with_authorization() {
    let (plane, browser, folder) = (Plane::start(), Browser::start(), Folder::new());
    plane.api.create_all(crowded());
    let (kubeconfig, token) = developer(&plane, "shop");
    plane.api.create(&in_namespace("shop", pod("waiting", selecting(json!({"pool": "red"})))));
    let server =
        Server::ready(&["--kubeconfig", &plane.kubeconfig, "--authorize", "kubernetes", "--web-addr", "127.0.0.1:0"]);
    let relayed =
        |kubeconfig: &str| Ui::start(&["--remote", &server.url(), "--kubeconfig", kubeconfig, "--send-token"]);
    let (alone, as_admin, as_developer) =
        (Ui::start(&["--kubeconfig", &plane.kubeconfig]), relayed(&plane.kubeconfig), relayed(&kubeconfig));

    for url in [&alone.url, &as_admin.url] {
        browser.open(&format!("{url}/whatif?change=remove&nodes=a"));
        browser.shows(&["120 lost", "Live, "]);
        assert!(!browser.text().contains("bare-119"));
        browser.type_in(".in-answer input[name=q]", &format!("bare-119{ENTER}"));
        browser.shows(&["What if the nodes a are lost?", "120 lost", "default/bare-119", "Only what matches bare-119"]);

        browser.follow("What if");
        browser.click("summary");
        browser.type_in("input[type=file]", &folder.write("night.sh", "kubectl drain a --force\n"));
        browser.shows(&["What would the runbook night.sh of 1 line do?", "ends badly"]);
        browser.press_button("List everything");
        browser.shows(&["1 to 100 of"]);
        browser.press_button("Next →");
        browser.shows(&["101 to ", "default/bare-119"]);
        browser.press_button("← Previous");
        browser.shows(&["1 to 100 of"]);
        browser.type_in(".in-answer input[name=q]", &format!("bare-118{ENTER}"));
        browser.shows(&["Only what matches bare-118", "default/bare-118", "ends badly", "night.sh"]);
        assert_eq!(browser.eval("document.querySelectorAll('.move').length"), 1);
        assert_eq!(box_text(&browser, "runbook"), "kubectl drain a --force\n");
    }

    let manifest = format!(
        "# Mine\n{}",
        serde_saphyr::to_string(&in_namespace("shop", deployment("new", 2, selecting(json!({"pool": "red"})))))
            .unwrap()
    );
    let (file, elsewhere) = (folder.write("new.yaml", &manifest), "check?workload=Pod/default/bare-000");
    let signed_in = format!("http://anyone:{token}@{}", server.web);
    browser.open(&signed_in);
    // A page whose address holds a password may fetch nothing. The browser remembers the password.
    for url in [&alone.url, &as_developer.url, &format!("http://{}", server.web)] {
        browser.open(&format!("{url}/check?namespace=shop"));
        browser.type_in("input[type=file]", &file);
        browser.shows(&["Would new.yaml run, in namespace shop", "0 of 1 workload fit"]);
        browser.press_button("Try this fix");
        browser.shows(&["Would new.yaml run with 1 fix, in namespace shop", "1 of 1 workload fit"]);
        assert!(box_text(&browser, "manifest").ends_with(&manifest));
        assert_mentions(&box_text(&browser, "fixes"), &["kubectl patch deployment new -n shop"]);
        browser.eval("history.back()");
        browser.shows(&["Would new.yaml run, in namespace shop", "0 of 1 workload fit"]);

        browser.open(&format!("{url}/findings?namespace=shop"));
        browser.follow("Try this fix");
        browser.shows(&["Would Pod/shop/waiting run with 1 fix?", "1 of 1 workload fit"]);
        browser.open(&format!("{url}/{elsewhere}"));
        assert_eq!(browser.text().contains("Not for this account"), *url != alone.url);
    }
    browser.open(&format!("{}/whatif?namespace=shop", as_developer.url));
    browser.shows(&["moves the pods of every namespace"]);
    assert!(
        !browser.text().contains("with -n") && plane.api.get("/api/v1/nodes/b")["spec"]["taints"][0]["key"] == "kept"
    );
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn text_that_was_typed_outlives_a_dropped_file_and_another_view() {
    let (ui, browser) = (Ui::start(&["--demo"]), Browser::start());
    let typed = deployment("typed", 1, json!({})).to_string();
    browser.open(&format!("{}/check", ui.url));
    browser.type_in("textarea", &typed);
    browser.follow("Cluster");
    browser.eval("history.back()");
    browser.shows(&["Check a manifest"]);
    until("the text to be back", || box_text(&browser, "manifest") == typed);
    browser.type_in("input[type=file]", project_file("examples/trainer.yaml").to_str().unwrap());
    browser.shows(&[
        "Would the pasted text of 1 line, trainer.yaml run",
        "Deployment/default/typed",
        "trainer.yaml:15",
    ]);

    browser.open(&format!("{}/check", ui.url));
    browser.type_in("textarea", "kind: Pod\nspec: a: b\n");
    browser.click("button.primary");
    browser.shows(&["<manifest>:2", "▶   2  spec: a: b"]);
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn text_outlives_a_reload_before_it_is_sent_and_a_berth_that_is_down() {
    let (plane, browser) = (Plane::start(), Browser::start());
    plane.api.create(&node("a", json!({}), &[]));
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig, "--web-addr", "127.0.0.1:0"]);
    let relay = Relay::to(&format!("http://{}", server.web));
    let type_and_reload = |name: &str, keys: &str| {
        browser.type_in(&format!("textarea[name={name}]"), keys);
        let typed = box_text(&browser, name);
        let is_kept = format!("history.state?.drafts?.some(([, text]) => text == {})", json!(typed));
        until("the draft to be kept", || browser.eval(&is_kept) == true);
        browser.eval("(document.body.append('not reloaded'), location.reload())");
        until("the reload", || browser.text().contains("Live, ") && !browser.text().contains("not reloaded"));
        assert_eq!(box_text(&browser, name), typed);
    };
    browser.open(&format!("http://{}/whatif", relay.address));
    browser.click("summary");
    type_and_reload("runbook", "kubectl cordon a");
    browser.follow("Check");
    let typed = deployment("typed", 1, json!({})).to_string();
    type_and_reload("manifest", &typed);

    relay.set_down(true);
    browser.click("button.primary");
    browser.shows(&["Berth cannot be reached"]);
    assert_eq!(box_text(&browser, "manifest"), typed);
    relay.set_down(false);
    browser.shows(&["1 of 1 workload fit"]);
    type_and_reload("manifest", "\n# An edit");
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn the_badge_of_a_snapshot_or_a_broken_watch_gives_its_age() {
    let (folder, browser, plane) = (Folder::new(), Browser::start(), Plane::start());
    let three_days_ago = k8s_openapi::jiff::Timestamp::now() - std::time::Duration::from_secs(3 * 86_400 + 60);
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": three_days_ago.to_string()});
    let old = merged(node("a", json!({}), &[]), &json!({"status": {"conditions": [ready]}}));
    for (node, badge) in [(old, "Snapshot, up to 3 days old"), (node("a", json!({}), &[]), "Snapshot, of unknown age")]
    {
        let ui = Ui::start(&["--from", &folder.write("cluster.json", node.to_string())]);
        browser.open(&format!("{}/", ui.url));
        browser.shows(&[badge]);
    }

    let relay = Relay::to(&plane.url);
    let server = Server::ready(&["--kubeconfig", &plane.kubeconfig_through(&relay)]);
    let ui = Ui::start(&["--remote", &server.url()]);
    relay.set_down(true);
    until("the watch to be broken for a while", || server.metric("berth_staleness_seconds") >= 3.0);
    browser.open(&format!("{}/", ui.url));
    let age =
        || browser.text().split_once("Stale, ").and_then(|(_, rest)| rest.split_once(" s old")?.0.parse::<u32>().ok());
    let first = age().unwrap();
    assert!(first >= 3, "{first}");
    until("the age to grow, though Berth answers", || age().is_some_and(|later| later > first + 3));
}

#[test]
fn a_saved_report_is_searched_whole_and_a_plans_remedy_comes_first() {
    let (folder, browser) = (Folder::new(), Browser::start());
    let report = berth(&["explain", "-A", "--demo", "-o", "html"], "").stdout;
    browser.open(&format!("file://{}", folder.write("report.html", report)));
    browser.shows(&["berth explain -A --demo -o html", "demo", "UTC", "Deployment/shop/cart"]);
    browser.type_in(".filter input", "trainer toleration");
    browser.shows(&["The search finds ", "Deployment/default/trainer", "kubectl patch deployment trainer", "stuck"]);
    assert!(!browser.text().contains("cart"), "{}", browser.text());

    let ui = Ui::start(&["--demo"]);
    browser.open(&format!("{}/whatif?runbook=kubectl+drain+gen-b+--ignore-daemonsets", ui.url));
    let shown = browser.text();
    assert!(shown.find("would mend it").unwrap() < shown.find("Timeline").unwrap(), "{shown}");
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn a_large_search_names_its_nodes_and_a_pools_head_leads_to_them() {
    let nodes = Vec::from_iter((0..700).map(|number| {
        node(&format!("node-{number}"), json!({"pool": format!("p{}", number % 40), ZONE: "east"}), &[])
    }));
    let (folder, browser) = (Folder::new(), Browser::start());
    let ui = Ui::start(&[
        "--from",
        &folder.write("cluster.json", list(&[&nodes[..], &[running("web", "node-1", json!({}))]].concat()).to_string()),
    ]);
    browser.open(&format!("{}/?q=node-4", ui.url));
    browser.shows(&["node-42", "node-499"]);
    browser.follow("Workloads");
    browser.follow("p1");
    browser.shows(&["Only what matches p1", "18 nodes"]);
    browser.open(&format!("{}/nodes?from=650", ui.url));
    browser.follow("← Previous");
    browser.shows(&["551 to 650 of 700 nodes"]);
}
