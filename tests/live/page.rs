//! Every view of the page, in a real browser.

use rustix::process::Signal;
use serde_json::json;

use crate::developers::developer;
use crate::support::berth::{Server, berth};
use crate::support::browser::{Browser, DOWN, ENTER, RIGHT, TAB, Ui};
use crate::support::objects::*;
use crate::support::plane::Plane;
use crate::support::pools::selecting;
use crate::support::process::Folder;
use crate::support::relay::Relay;
use crate::support::{merged, project_file, text, until};

const DEMO_VIEWS: [&str; 13] = [
    "",
    "nodes",
    "node?name=spot-a",
    "workloads",
    "why?workload=Deployment/default/trainer&pool=gpu",
    "explain?pod=default/trainer-0",
    "findings",
    "check",
    "whatif",
    "whatif?change=remove&zone=a",
    "whatif?change=drain&each=node",
    "whatif?change=remove&zone=a&from=0",
    "check?workload=Deployment/default/trainer&fixes=kubectl+taint+nodes+gpu-a+nvidia.com/gpu:NoSchedule-",
];

#[test]
fn the_demo_opens_from_its_pools_down_to_a_pod_and_a_fix() {
    let (ui, browser) = (Ui::start(&["--demo"]), Browser::start());
    browser.open(&format!("{}/", ui.url));
    browser.shows(&["Snapshot", "Zone a", "dedicated=db:NoExecute", "burst", "can scale", "a node could come"]);
    browser.follow("spot");
    browser.shows(&["Nodes of pool spot", "spot-a", "spot-b"]);
    browser.follow("spot-a");
    browser.shows(&["Node spot-a", "shop/search-0", "StatefulSet/search", "pool=spot"]);
    browser.follow("What if it is drained?");
    browser.shows(&["search-0", "stranded", "The cluster was not changed"]);

    browser.follow("Workloads");
    browser.shows(&["runs here", "could run", "after a scale-up", "cannot"]);
    browser.click("a[href*='trainer&pool=gpu']");
    browser.shows(&["It cannot run in gpu", "nvidia.com/gpu=present:NoSchedule is not tolerated", "value: present"]);
    browser.click(".copy");
    until("the fix to be copied", || ["Copied", "Selected"].iter().any(|word| browser.text().contains(word)));

    browser.follow("Findings");
    browser.shows(&["trainer-0", "etl-0", "burst", "cart", "quota"]);
    browser.type_in("input[name=q]", &format!("nothing-is-called-this{ENTER}"));
    browser.shows(&["Nothing matches."]);
    for (search, found) in
        [("findings?q=toleration", "trainer-0"), ("?q=burst%3Dtrue", "can scale"), ("workloads?q=spot", "search")]
    {
        browser.open(&format!("{}/{search}", ui.url));
        browser.shows(&[found]);
    }
    browser.open(&format!("{}/node?name=absent", ui.url));
    assert!(text(&browser.eval("document.querySelector('#live [role=alert]').innerText")).contains("absent"));
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn the_demo_checks_manifests_and_follows_a_runbook() {
    let (ui, browser) = (Ui::start(&["--demo"]), Browser::start());
    let check = format!("{}/check", ui.url);
    browser.open(&check);
    browser.type_in("input[type=file]", project_file("examples/trainer.yaml").to_str().unwrap());
    browser.shows(&["unschedulable", "near-miss-toleration", "The lines at fault", "value: present"]);
    assert!(text(&browser.eval("document.querySelector('.listing mark').innerText")).contains("15"));

    browser.open(&check);
    let dropped = json!(std::fs::read_to_string(project_file("examples/urgent.yaml")).unwrap());
    browser.eval(&format!(
        "(data => (data.items.add(new File([{dropped}], 'a.yaml')), document.querySelector('textarea')\
         .dispatchEvent(new DragEvent('drop', {{dataTransfer: data, bubbles: true}}))))(new DataTransfer())"
    ));
    browser.shows(&["hotfix", "preempt", "data/backfill-"]);

    browser.open(&check);
    browser.type_in("textarea", "kind: [");
    browser.click("button.primary");
    browser.shows(&["<manifest>:1"]);
    assert_eq!(browser.eval("document.querySelector('textarea').value"), "kind: [");

    browser.follow("What if");
    browser.type_in("input[name=zone]", "a");
    browser.click("option[value=remove]");
    browser.click("button.primary");
    browser.shows(&["web-0", "pay-0", "stranded", "After 300 s"]);
    assert!(browser.eval("document.querySelectorAll('.timeline .item').length").as_u64().unwrap() > 1);
    browser.type_in(".in-answer input[name=q]", &format!("pay-0{ENTER}"));
    browser.shows(&["Only what matches pay-0", "default/pay-0"]);
    assert!(!browser.text().contains("web-0"));

    browser.click("summary");
    browser.type_in("textarea", "kubectl cordon gen-b\nkubectl drain gen-a --ignore-daemonsets");
    browser.click("details button.primary");
    browser.shows(&["kubectl drain gen-a", "Deployment/default/web"]);
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn every_view_works_by_keyboard_in_light_and_dark_and_on_a_narrow_window() {
    let (ui, browser) = (Ui::start(&["--demo"]), Browser::start());
    browser.open(&format!("{}/", ui.url));
    browser.press(&format!("{TAB}{TAB}{TAB}{ENTER}"));
    browser.shows(&["Workloads by pools"]);
    browser.press(&format!("/StatefulSet{ENTER}"));
    until("the search", || browser.eval("document.querySelectorAll('.grid tbody tr').length") == 2);
    browser.eval("document.querySelector('.grid tbody a').focus()");
    browser.press(&format!("{DOWN}{RIGHT}{ENTER}"));
    browser.shows(&["StatefulSet/shop/search in "]);

    let mut papers = Vec::new();
    for (width, scheme) in [(360, "light"), (500, "dark")] {
        browser.emulate(width, scheme);
        for view in DEMO_VIEWS {
            browser.open(&format!("{}/{view}", ui.url));
            let found = browser.eval(
                "({overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth, \
                 cut: [...document.querySelectorAll('.report')].filter(own => own.scrollWidth > own.parentNode.clientWidth).length, \
                 fetched: performance.getEntriesByType('resource').length, alerts: document.querySelectorAll('#live [role=alert]').length, \
                 unlabelled: [...document.querySelectorAll('input:not([type=hidden]), select, textarea')].filter(own => !own.labels.length).length})",
            );
            assert_eq!(found, json!({"overflow": 0, "cut": 0, "fetched": 0, "alerts": 0, "unlabelled": 0}), "{view}");
        }
        papers.push(browser.eval("getComputedStyle(document.body).backgroundColor"));
    }
    assert_ne!(papers[0], papers[1]);
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn the_views_follow_a_live_cluster_and_say_when_it_is_stale() {
    let (plane, browser) = (Plane::start(), Browser::start());
    let relay = Relay::to(&plane.url);
    let ui = Ui::start(&["--kubeconfig", &plane.kubeconfig_through(&relay)]);
    let open = |view: &str| browser.open(&format!("{}/{view}", ui.url));
    let member = |name: &str, pool: &str| node(name, json!({"pool": pool, ZONE: "east"}), &[]);
    let kubectl = |line: &str| plane.kubectl(&Vec::from_iter(line.split(' ')), "").succeeded();
    open("");
    browser.shows(&["Live", "This cluster has no nodes."]);
    plane.api.create(&member("first", "blue"));
    browser.shows(&["blue", "first", "Zone east"]);

    open("nodes?pool=blue");
    browser.type_in("input[name=q]", "half typed");
    plane.api.create(&member("second", "blue"));
    browser.shows(&["second"]);
    assert_eq!(browser.eval("document.activeElement.value"), "half typed");

    open("node?name=first");
    plane.api.create(&running("web", "first", json!({})));
    kubectl("label node first rack=r7");
    browser.shows(&["default/web", "rack=r7"]);

    open("findings");
    browser.shows(&["No pod is Pending."]);
    plane.api.create(&pod("waiting", selecting(json!({"pool": "green"}))));
    browser.shows(&["waiting", "no node takes it"]);

    open("workloads");
    plane.api.create(&member("third", "green"));
    browser.shows(&["green", "waiting"]);
    browser.click("a[href*='waiting&pool=green']");
    browser.shows(&["It could run in green"]);
    kubectl("taint node third kept=yes:NoSchedule");
    browser.shows(&["It cannot run in green", "kept=yes:NoSchedule is not tolerated"]);

    open("explain?pod=default/waiting");
    browser.shows(&["no node takes it"]);
    kubectl("taint node third kept-");
    browser.shows(&["though a node fits"]);

    open("check");
    browser.type_in("textarea", &deployment("new", 1, selecting(json!({"pool": "red"}))).to_string());
    browser.click("button.primary");
    browser.shows(&["0 of 1 workload fit"]);
    plane.api.create(&member("fourth", "red"));
    browser.shows(&["1 of 1 workload fit"]);

    open("whatif?change=remove&pool=red");
    browser.shows(&["0 pods evicted"]);
    plane.api.create(&running("lonely", "fourth", json!({})));
    browser.shows(&["lonely", "lost"]);

    open("");
    relay.set_down(true);
    browser.shows(&["Stale: Berth has lost its watch", "fourth"]);
    kubectl("delete node fourth");
    relay.set_down(false);
    until("the page to catch up", || ["Stale", "fourth"].iter().all(|word| !browser.text().contains(word)));
    drop(ui);
    browser.shows(&["Berth cannot be reached", "first"]);
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn the_page_shows_a_developer_their_own_namespace_alone() {
    let (plane, browser) = (Plane::start(), Browser::start());
    let (kubeconfig, token) = developer(&plane, "shop");
    plane.api.create_all([node("a", json!({"pool": "blue"}), &[]), namespace("canary-space", json!({}))]);
    plane.api.create_all([
        in_namespace("canary-space", running("canary-pod", "a", cpu("3"))),
        in_namespace("canary-space", pod("canary-waiting", cpu("9"))),
        in_namespace("shop", running("web", "a", json!({}))),
        in_namespace("shop", pod("big", cpu("2"))),
    ]);
    let server =
        Server::ready(&["--kubeconfig", &plane.kubeconfig, "--authorize", "kubernetes", "--web-addr", "127.0.0.1:0"]);
    assert_eq!(crate::support::berth::http_get(&format!("http://{}/", server.web)).unwrap().0, 401);
    let relayed = Ui::start(&["--remote", &server.url(), "--kubeconfig", &kubeconfig, "--send-token"]);
    for url in [format!("http://anyone:{token}@{}", server.web), relayed.url.clone()] {
        for (view, shown) in [
            ("?", "blue"),
            ("nodes?", "blue"),
            ("node?name=a&", "1 pod of other namespaces"),
            ("workloads?", "big"),
            ("why?workload=Pod/shop/big&pool=blue&", "allow it in blue, but 0 of"),
            ("findings?", "big"),
            ("explain?pod=shop/big&", "no node takes it"),
            ("explain?pod=canary-space/x&", "Not for this account"),
            ("whatif?change=drain&nodes=a&", "Not for this account"),
        ] {
            browser.open(&format!("{url}/{view}namespace=shop"));
            browser.shows(&[shown]);
            let source = browser.eval("document.documentElement.outerHTML");
            assert!(view.contains("canary") || !text(&source).contains("canary"), "{view}: {source}");
        }
        browser.open(&format!("{url}/workloads"));
        browser.shows(&["Not for this account"]);
    }
}

#[test]
fn names_full_of_markup_stay_text_in_a_browser() {
    let name = "<img src=x onerror=alert(1)>\"'</textarea></title></script><u>&amp;";
    let stranger = deployment(name, 1, selecting(json!({"pool": name})));
    let cluster = [
        vec![
            node(name, json!({"pool": name, ZONE: name}), &[]),
            node("b", json!({}), &[&format!("k={name}:NoSchedule")]),
        ],
        deployed(&stranger, &[name]),
        vec![pod(name, cpu("9"))],
    ];
    let (folder, browser) = (Folder::new(), Browser::start());
    let file = folder.write("cluster.json", list(&cluster.concat()).to_string());
    let ui = Ui::start(&["--from", &file]);
    let is_text = |place: &str| {
        browser.shows(&[name]);
        assert_eq!(browser.eval("document.querySelectorAll('img, u').length"), 0, "{place}");
    };
    let quoted = String::from_iter(form_urlencoded::byte_serialize(name.as_bytes()));
    for view in
        ["?q=@", "nodes?pool=@", "node?name=@", "workloads", "findings", "whatif?change=remove&zone=@", "why?pool=@"]
    {
        browser.open(&format!("{}/{}", ui.url, view.replace('@', &quoted)));
        is_text(view);
    }
    browser.open(&format!("{}/check", ui.url));
    browser.type_in("textarea", &stranger.to_string());
    browser.click("button.primary");
    is_text("check");
    assert_eq!(browser.eval("document.querySelector('textarea').value"), stranger.to_string());
    for command in [&["audit"][..], &["explain"], &["whatif", "remove", "--all"]] {
        let report = berth(&[command, &["--from", &file, "-o", "html"]].concat(), "").stdout;
        browser.open(&format!("file://{}", folder.write("report.html", report)));
        is_text(command[0]);
    }
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn the_badge_says_live_only_over_a_fresh_answer() {
    let (plane, browser) = (Plane::start(), Browser::start());
    plane.api.create(&node("only", json!({}), &[]));
    let (relay, folder) = (Relay::to(&plane.url), Folder::new());
    relay.set_down(true);
    let ui = Ui::start(&["--kubeconfig", &plane.kubeconfig_through(&relay)]);
    browser.open(&format!("{}/check", ui.url));
    browser.shows(&["Not ready", "No answer"]);
    relay.set_down(false);
    browser.shows(&["Check a manifest", "Live, "]);

    let long = format!("# {}\n{}\n", "x".repeat(30_000), deployment("web", 1, json!({})));
    browser.type_in("input[type=file]", &folder.write("long.yaml", &long));
    browser.shows(&["1 of 1 workload fit"]);
    plane.kubectl(&["cordon", "only"], "").succeeded();
    browser.shows(&["0 of 1 workload fit"]);
    browser.follow("Cluster");
    browser.eval("history.back()");
    browser.shows(&["0 of 1 workload fit"]);
    assert!(text(&browser.eval("document.querySelector('textarea').value")).ends_with(&long));

    browser.eval("getSelection().selectAllChildren(document.querySelector('h1'))");
    browser.shows(&["Paused, "]);
    browser.eval("getSelection().removeAllRanges()");
    browser.shows(&["Live, "]);
    ui.process.signal(Signal::STOP);
    browser.shows(&["Waiting, 1"]);
    ui.process.signal(Signal::CONT);
    plane.kubectl(&["uncordon", "only"], "").succeeded();
    browser.shows(&["Live, ", "1 of 1 workload fit"]);
    assert_eq!(browser.faults(), [""; 0]);
}

#[test]
fn an_answer_stands_under_its_own_question() {
    let (ui, browser) = (Ui::start(&["--demo"]), Browser::start());
    browser.open(&format!("{}/whatif?change=cordon&nodes=gen-a", ui.url));
    browser.click("option[value=drain]");
    browser.click("button.primary");
    browser.shows(&["What if the nodes gen-a are drained?"]);
    browser.eval("history.back()");
    browser.shows(&["What if the nodes gen-a are cordoned?"]);
    until("the form to follow", || browser.eval("document.querySelector('select[name=change]').value") == "cordon");
    browser.type_in("input[name=spec]", &format!("gpu=yes:NoExecute{ENTER}"));
    browser.shows(&["would play no part"]);

    browser.follow("Check");
    for name in ["first", "second"] {
        browser.eval(&format!(
            "document.querySelector('textarea').value = {}",
            json!(deployment(name, 1, json!({})).to_string())
        ));
        browser.click("button.primary");
        browser.shows(&[&format!("Deployment/default/{name}")]);
    }
    browser.eval("history.back()");
    browser.shows(&["Deployment/default/first"]);
    assert!(text(&browser.eval("document.querySelector('textarea').value")).contains("first"));
}

#[test]
fn the_cluster_shows_closed_nodes_gpus_and_gauges_in_eight_zones() {
    let member = |zone: usize| {
        let taints: &[&str] = if zone == 0 { &["node.kubernetes.io/disk-pressure:NoSchedule"] } else { &[] };
        let node = node(&format!("n{zone}"), json!({"pool": "gpu", ZONE: format!("z{zone}")}), taints);
        merged(node, &json!({"status": {"allocatable": {"nvidia.com/gpu": "2"}}}))
    };
    let (folder, browser, nodes) = (Folder::new(), Browser::start(), Vec::from_iter((0..8).map(member)));
    let trainer = running(
        "trainer",
        "n1",
        json!({"containers": [container(json!({"resources": {"requests": {"nvidia.com/gpu": "1"}}}))]}),
    );
    let ui =
        Ui::start(&["--from", &folder.write("cluster.json", list(&[&nodes[..], &[trainer]].concat()).to_string())]);
    browser.open(&format!("{}/?namespace=typo", ui.url));
    browser.shows(&["short of disk", "closed to new pods", "pod is in namespace typo"]);
    assert_eq!(browser.eval("document.querySelector('[data-zone=z1] [aria-label=gpu]').value"), 50);
    assert_eq!(browser.eval("[...document.querySelectorAll('progress')].every(own => own.offsetWidth > 40)"), true);

    let without_pods = Ui::start(&["--from", &folder.write("nodes.json", list(&nodes).to_string())]);
    for view in ["workloads", "findings"] {
        browser.open(&format!("{}/{view}?namespace=shop", without_pods.url));
        browser.shows(&["None that Berth can see."]);
    }
}
