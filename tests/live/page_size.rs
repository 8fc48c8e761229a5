//! What the page sends for 5,000 nodes and 150,000 pods.

use crate::fleet::{NODES, fleet_node, mixed};
use crate::support::berth::{agent, http_get};
use crate::support::browser::{Browser, Ui};
use crate::support::objects::{cpu, deployment, list};
use crate::support::process::Folder;
use crate::support::{name, until};

#[test]
fn no_view_of_a_large_cluster_sends_more_than_500_kb() {
    let nodes = Vec::from_iter((0..NODES).map(fleet_node));
    let (folder, one) = (Folder::new(), name(&nodes[0]).to_owned());
    let lines = String::from_iter(mixed::objects(&nodes).iter().chain(&nodes).map(|object| format!("{object}\n")));
    let file = folder.write("cluster.json", lines);
    let ui = Ui::start(&["--from", &file]);
    until("the cluster to load", || http_get(&format!("{}/check", ui.url)).is_some_and(|(status, _)| status == 200));
    let assert_small = |view: &str, (status, page): (u16, String), shown: &str| {
        assert!(status == 200 && page.contains(shown), "{view}: {status} {}", page.split_once("<main").unwrap().1);
        assert!(page.len() <= 500_000, "{view} sends {} bytes", page.len());
    };
    for (view, shown) in [
        ("", "pool-59"),
        ("nodes", "of 5000 nodes"),
        (&format!("node?name={one}"), "DaemonSet/agent-0"),
        ("workloads", "of 15003 workloads"),
        ("why?workload=DaemonSet/default/agent-0&pool=pool-1", "pods in pool-1"),
        ("explain?pod=default/DaemonSet/agent-0", "agent-0"),
        ("findings", "Not running"),
        ("whatif?change=remove&zone=europe-west1-b", "pods evicted"),
        ("whatif?change=remove&each=node&pool=pool-1", "nodes"),
    ] {
        assert_small(view, http_get(&format!("{}/{view}", ui.url)).unwrap(), shown);
    }
    let too_large = Vec::from_iter((0..40).map(|number| deployment(&format!("new-{number}"), 1, cpu("500"))));
    for (view, field, text, shown) in [
        ("check", "manifest", list(&too_large).to_string(), "0 of 40 workloads fit"),
        ("whatif", "runbook", format!("kubectl delete nodes -l {}=pool-1", crate::fleet::POOL), "pool-1"),
    ] {
        let mut response = agent().post(format!("{}/{view}", ui.url)).send_form([(field, text)]).unwrap();
        assert_small(view, (response.status().as_u16(), response.body_mut().read_to_string().unwrap()), shown);
    }

    let browser = Browser::start();
    browser.open(&format!("{}/?q=pool-7", ui.url));
    browser.click(".box a");
    browser.shows(&["Nodes of pool pool-7 in zone"]);
    browser.click("tbody a");
    browser.shows(&["DaemonSet/agent-0"]);
}
