//! All of a long answer is within reach on the page, and its fixes can be tried there.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use crate::support::berth::{Server, agent, assert_mentions, berth, http_get, on};
use crate::support::governed::service_account;
use crate::support::objects::*;
use crate::support::pools::*;
use crate::support::process::Folder;
use crate::support::{items, merged, project_file};

struct Page(Server);

impl Page {
    fn of(objects: &[Value]) -> Self {
        Self(Server::of(objects, &["--web-addr", "127.0.0.1:0"]))
    }

    /// What stands below the form.
    fn get(&self, view: &str) -> String {
        answer(&http_get(&format!("http://{}/{view}", self.0.web)).unwrap().1)
    }

    fn post(&self, view: &str, fields: &[(&str, &str)]) -> String {
        let mut response =
            agent().post(format!("http://{}/{view}", self.0.web)).send_form(fields.iter().copied()).unwrap();
        answer(&response.body_mut().read_to_string().unwrap())
    }
}

fn answer(page: &str) -> String {
    page.split_once("id=\"live\"").unwrap().1.split_once("</main>").unwrap().0.to_owned()
}

/// The `attribute` of each link or button whose label starts with `label`.
fn controls(page: &str, label: &str, attribute: &str) -> Vec<String> {
    let value = |(end, _): (usize, &str)| {
        let value =
            page[..end].rsplit_once('<').unwrap().1.split_once(&format!("{attribute}=\""))?.1.split('"').next()?;
        Some(value.replace("&quot;", "\"").replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))
    };
    page.match_indices(&format!(">{label}")).filter_map(value).collect()
}

/// Each pod has a reason of its own to stay, so that no two share a row.
fn stranding(pods: usize, name_length: usize) -> (Vec<Value>, Vec<String>) {
    let names = Vec::from_iter((0..pods).map(|number| format!("{}{number:04}x", "w".repeat(name_length))));
    let labels = Value::from_iter(names.iter().map(|name| (name.clone(), "yes")));
    let roomy = merged(node("a", labels, &[]), &json!({"status": {"allocatable": {"pods": "1000"}}}));
    let workloads =
        names.iter().flat_map(|name| deployed(&deployment(name, 1, selecting(json!({name: "yes"}))), &["a"]));
    ([roomy, node("b", json!({}), &[])].into_iter().chain(workloads).collect(), names)
}

#[test]
fn every_stranded_pod_is_on_some_page_and_previous_skips_none() {
    for (pods, name_length) in [(1, 1), (49, 1), (80, 5), (330, 50)] {
        let (cluster, names) = stranding(pods, name_length);
        let page = Page::of(&cluster);
        let digest = page.get("whatif?change=drain&nodes=a");
        let (mut view, mut last) = (controls(&digest, "List everything", "href").pop(), String::new());
        for label in ["Next", "← Previous"] {
            let mut seen = BTreeSet::new();
            while let Some(address) = view {
                let shown = page.get(&address);
                assert_mentions(&shown, &[&format!("{pods} stranded")]);
                seen.extend(names.iter().filter(|name| shown.contains(&format!(">default/{name}-0</td>"))));
                (view, last) = (controls(&shown, label, "href").pop(), address);
            }
            assert_eq!(seen.len(), pods, "by {label}");
            view = Some(last.clone());
        }
    }
}

#[test]
fn a_search_finds_what_the_digest_left_out_and_keeps_the_verdict() {
    let (cluster, names) = stranding(80, 5);
    let (page, last) = (Page::of(&cluster), format!("default/{}-0", names[79]));
    let runbook = ("runbook", "kubectl drain a");
    let digests = [page.get("whatif?change=drain&nodes=a"), page.post("whatif", &[runbook])];
    assert!(digests.iter().all(|digest| !digest.contains(&last)));
    let in_plan = |words: &str| page.post("whatif", &[runbook, ("q", words)]);
    let in_drain = |words: &str| page.get(&format!("whatif?change=drain&nodes=a&q={words}"));
    for (search, verdict) in [(&in_drain as &dyn Fn(&str) -> String, "80 stranded"), (&in_plan, "ends badly")] {
        let found = search(&names[79].to_uppercase());
        assert_mentions(&found, &[&last, ">stranded<", verdict]);
        assert!(!found.contains(&format!("{}-0", names[78])), "{found}");
        assert_mentions(&search("nothing-is-called-this"), &["Nothing matches.", verdict, "summary error"]);
    }
    // What a list leaves out is a link to all of that list.
    let rest = page.get(&controls(&digests[0], "… and 68 more<", "href")[0]);
    assert!(names.iter().all(|name| rest.contains(&format!("default/{name}-0"))));
}

#[test]
fn a_search_finds_each_pod_that_a_finding_only_counts() {
    let roomy = |name: &str, pool: &str| node(name, json!({"pool": pool}), &[]);
    let tied = deployed(&deployment("tied", 9, selecting(json!({"pool": "old"}))), &["a"; 9]);
    let bare = (0..5).map(|number| running(&format!("bare-{number}"), "b", json!({})));
    let foreign = deployed(&deployment("foreign", 1, json!({"schedulerName": "other"})), &["c"]);
    let nodes = vec![roomy("a", "old"), roomy("b", "new"), roomy("c", "spare")];
    let cluster = [nodes, tied, bare.collect(), foreign].concat();
    let page = Page::of(&cluster);
    for (question, pod, code) in [
        ("change=remove&each=pool", "tied-8", "loses-replicas"),
        ("change=drain&each=node", "tied-8", "loses-replicas"),
        ("change=drain&each=node", "bare-4", "drain-refused"),
        ("change=drain&each=node", "foreign-0", "Not known for node c"),
        ("change=cordon&nodes=a", "tied-8", "nowhere-to-go"),
    ] {
        assert_mentions(&page.get(&format!("whatif?{question}&q={pod}")), &[pod, code]);
    }
    assert_mentions(&page.post("whatif", &[("runbook", "kubectl cordon a"), ("q", "tied-8")]), &["nowhere-to-go"]);
    let report = on(&cluster, &["whatif", "cordon", "a"], "").json();
    assert_eq!(report["findings"][0]["names"], json!(Vec::from_iter((0..9).map(|number| format!("tied-{number}")))));
}

#[test]
fn a_saved_report_gives_the_age_of_a_snapshot() {
    let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": "2025-03-04T05:06:07Z"});
    let dated = merged(node("a", json!({}), &[]), &json!({"status": {"conditions": [ready]}}));
    for (node, age) in [(dated, "nothing after 2025-03-04 05:06:07 UTC"), (node("a", json!({}), &[]), "of unknown age")]
    {
        assert_mentions(&berth(&["audit", "--from", "-", "-o", "html"], node.to_string()).stdout, &[age]);
    }
}

#[test]
fn a_search_shows_a_fix_whole_and_no_other_workloads_card() {
    let page = Page::of(&[node("a", json!({}), &["kept=yes:NoSchedule"])]);
    let input = list(&[deployment("first", 1, json!({})), deployment("second", 1, json!({}))]).to_string();
    let found = page.post("check", &[("manifest", &input), ("q", "second tolerations")]);
    assert_mentions(
        &found,
        &["Deployment/default/second", "caution", "key: kept", "Try this fix", "0 of 2 workloads fit"],
    );
    assert!(!found.contains("Deployment/default/first"), "{found}");
}

#[test]
fn a_saved_report_leaves_nothing_out_and_says_which_it_is() {
    let nodes =
        Vec::from_iter((0..9).map(|number| node(&format!("n{number}"), json!({"pool": format!("p{number}")}), &[])));
    let input = list(&[workload("DaemonSet", "agent", 1, json!({})), deployment("big", 1, cpu("99"))]).to_string();
    let folder = Folder::new();
    let file = folder.write("cluster.json", list(&[nodes, vec![running("web", "n0", json!({}))]].concat()).to_string());
    for command in ["whatif remove --all", "whatif cordon --all", "whatif drain --all --each node", "check -f -"] {
        let report = berth(&Vec::from_iter(format!("{command} -o html --from {file}").split(' ')), &input).stdout;
        let report = report.split_once("<main").unwrap().1.split_once("</main>").unwrap().0;
        assert_mentions(report, &[&format!("<code>berth {command}"), "<dt>Cluster</dt>", " UTC, by Berth ", "n8"]);
        let cuts = report
            .match_indices(" more")
            .filter(|(end, _)| report[..*end].trim_end_matches(char::is_numeric).ends_with("and "));
        assert_eq!(cuts.count(), 0, "{command}: {report}");
    }
    let report = berth(&["whatif", "plan", "-", "MARKER", "--demo", "-o", "html"], "kubectl cordon gen-a").stdout;
    assert!(report.contains("berth whatif plan - … --demo -o html") && !report.contains("MARKER"));
}

/// The cluster, and a Deployment of two replicas that the one kind of fix which `lead` starts lets in.
fn cases_of_fixes() -> Vec<(&'static str, Vec<Value>, Value)> {
    let (open, web) = (|| node("a", json!({"disk": "hdd"}), &[]), |spec: Value| deployment("web", 2, spec));
    let tainted = vec![node("a", json!({}), &["kept=yes:NoSchedule"])];
    let limited = node_pool("burst", &[of_types(&["m5.large"])], &[pool_spec(json!({"limits": {"cpu": "0"}}))]);
    let private = json!({"containers": [container(json!({"args": ["x"], "resources": {"requests": {"cpu": "9"}}}))]});
    vec![
        ("kubectl patch deployment web -n default --type=merge", tainted.clone(), web(json!({}))),
        (
            "kubectl patch deployment web -n default --type=json",
            vec![open(), running("other", "a", json!({}))],
            web(private),
        ),
        ("kubectl taint", tainted, web(json!({}))),
        ("kubectl label", vec![open()], web(selecting(json!({"rack": "r1"})))),
        ("kubectl uncordon", vec![merged(open(), &json!({"spec": {"unschedulable": true}}))], web(json!({}))),
        ("kubectl patch nodepool", full_cluster(&[limited]), web(cpu("1"))),
    ]
}

#[test]
fn each_kind_of_fix_for_a_manifest_is_tried_on_a_copy() {
    for (lead, cluster, workload) in cases_of_fixes() {
        let (page, manifest) = (Page::of(&cluster), serde_saphyr::to_string(&workload).unwrap());
        let before = page.post("check", &[("manifest", &manifest)]);
        let fixes = controls(&before, "Try this fix", "value");
        let fix = fixes.iter().find(|fix| fix.starts_with(lead)).unwrap_or_else(|| panic!("no {lead} in {fixes:?}"));
        let after = page.post("check", &[("manifest", &manifest), ("fixes", ""), ("fixes", fix)]);
        let verdict = if lead.ends_with("nodepool") { "1 more after scale-up" } else { "1 of 1 workload fit" };
        assert_mentions(&after, &["with 1 fix", verdict]);
        assert!(!before.contains(verdict) && page.post("check", &[("manifest", &manifest)]) == before, "{lead}");
    }
}

#[test]
fn each_kind_of_fix_for_what_is_deployed_is_tried_from_its_finding() {
    let pending = |workload: &Value| {
        let unbound = json!({"spec": {"nodeName": null}, "status": {"phase": "Pending"}});
        let objects = deployed(workload, &["", ""]).into_iter();
        Vec::from_iter(objects.map(|object| if object["kind"] == "Pod" { merged(object, &unbound) } else { object }))
    };
    let mut cases = Vec::from_iter(
        cases_of_fixes().into_iter().map(|(lead, cluster, workload)| (lead, [cluster, pending(&workload)].concat())),
    );
    let (open, tainted) = (node("a", json!({}), &[]), node("a", json!({}), &["kept=yes:NoSchedule"]));
    let other = || in_namespace("other", running("other", "a", json!({})));
    let as_account = deployment("web", 2, json!({"serviceAccountName": "reports"}));
    cases.extend([
        (
            "kubectl patch resourcequota",
            vec![open.clone(), other(), quota("few", json!({"pods": "0"})), deployment("web", 2, json!({}))],
        ),
        ("kubectl create serviceaccount", vec![open, other(), service_account("default"), as_account]),
        ("kubectl patch pod", vec![tainted.clone(), pod("bare", json!({}))]),
        ("kubectl patch job", [vec![tainted.clone()], pending(&workload("Job", "web", 2, json!({})))].concat()),
        (
            "kubectl patch statefulset",
            [vec![tainted.clone()], pending(&workload("StatefulSet", "web", 2, json!({})))].concat(),
        ),
        // With no Deployment in the files, its pods stand for its template.
        ("kubectl patch deployment", [&[tainted][..], &pending(&deployment("web", 2, json!({})))[..2]].concat()),
    ]);
    for (lead, cluster) in cases {
        let page = Page::of(&cluster);
        let (links, encoded) =
            (controls(&page.get("findings"), "Try this fix", "href"), lead.replace(' ', "+").replace('=', "%3D"));
        let link =
            links.iter().find(|link| link.contains(&encoded)).unwrap_or_else(|| panic!("no {lead} in {links:?}"));
        let verdict = if lead.ends_with("nodepool") { "; 1 after scale-up" } else { "1 of 1 workload fit" };
        assert_eq!(page.get("findings").contains("enough for one more pod"), lead.ends_with("nodepool"));
        assert_mentions(&page.get(link), &["with 1 fix", verdict, "0 errors"]);
        let without_it = page.get(link.split("&fixes").next().unwrap());
        assert!(!without_it.contains(verdict) && without_it.contains("0 of 1 workload"), "{lead}: {without_it}");
    }
}

#[test]
fn a_tried_fix_places_as_many_replicas_as_it_promised() {
    let page = Page(Server::ready(&["--demo", "--web-addr", "127.0.0.1:0"]));
    let manifest = std::fs::read_to_string(project_file("examples/trainer.yaml")).unwrap();
    let report = berth(&["check", "--demo", "-f", "-", "-o", "json"], &manifest).json();
    let fixes = controls(&page.post("check", &[("manifest", &manifest)]), "Try this fix", "value");
    let promised = items(&report["workloads"][0]["fixes"]);
    assert!(fixes.len() == promised.len() && fixes.len() > 2);
    for (fix, promise) in fixes.iter().zip(promised) {
        let after = page.post("check", &[("manifest", &manifest), ("fixes", fix)]);
        assert_mentions(&after, &[&format!(": {} of 2 replicas placeable", promise["placeable"])]);
    }
}

#[test]
fn fixes_add_up_and_a_line_that_is_none_is_refused_with_its_number() {
    let page =
        Page::of(&[merged(node("a", json!({}), &["kept=yes:NoSchedule"]), &json!({"spec": {"unschedulable": true}}))]);
    let manifest = deployment("web", 1, json!({})).to_string();
    let with = |second: &str| {
        page.post("check", &[("manifest", &manifest), ("fixes", "kubectl uncordon a"), ("fixes", second)])
    };
    assert_mentions(&with(""), &["with 1 fix", "0 of 1 workload fit"]);
    assert_mentions(&with("kubectl taint nodes a kept:NoSchedule-"), &["with 2 fixes", "1 of 1 workload fit"]);
    for (line, cause) in [
        ("kubectl drain a", "fixes:2: this is not the line of a fix"),
        ("kubectl taint nodes a kept=no:NoExecute", "fixes:2: this is not the line of a fix"),
        ("kubectl uncordon 'a", "fixes:2: a quote is not closed"),
        ("kubectl uncordon b", "fixes:2: node &quot;b&quot; not found"),
        ("kubectl patch deployment web -p {}", "fixes:2: a patch needs --type=merge"),
        ("kubectl patch deployment other --type=merge -p {}", "Deployment/default/other is in neither"),
        (
            r#"kubectl patch deploy web --type=json -p '[{"op":"remove","path":"/x"}]'"#,
            "fixes:2: the patch does not apply",
        ),
    ] {
        assert_mentions(&with(line), &[cause, "summary error"]);
    }
}

#[test]
fn lines_are_those_of_the_command_line() {
    let page = Page::of(&[node("a", json!({}), &["kept=yes:NoSchedule"])]);
    let slip = |name: &str| {
        let tolerations = json!({"tolerations": [{"effect": "NoSchedule", "key": "kept", "value": "yse"}]});
        serde_saphyr::to_string(&deployment(name, 1, tolerations)).unwrap()
    };
    let rendered = String::from_iter(
        ["one", "two"].map(|name| format!("---\n# Source: chart/templates/{name}.yaml\n{}", slip(name))),
    );
    let place = |finding: &Value| format!("{}:{}", finding["file"].as_str().unwrap(), finding["line"]);
    let report = on(&[node("a", json!({}), &["kept=yes:NoSchedule"])], &["check", "-f", "-"], &rendered).json();
    let line = report["findings"][1]["line"].as_u64().unwrap();
    let shown = page.post("check", &[("manifest", &rendered)]);
    assert_eq!(place(&report["findings"][1]), format!("chart/templates/two.yaml:{line}"));
    assert_mentions(&shown, &[&place(&report["findings"][0]), &place(&report["findings"][1])]);
    assert_eq!(shown.matches(&format!("<mark>▶{:>4}          value: yse</mark>", line + 2)).count(), 2, "{shown}");

    let files = format!(
        "--- # File: a.yaml\n{}--- # File: b.json\n{}\n",
        slip("one"),
        deployment("two", 1, json!({"nodeSelectr": {}}))
    );
    assert_mentions(
        &page.post("check", &[("manifest", &files)]),
        &["Would a.yaml, b.json run", &format!("a.yaml:{line}"), "b.json:1"],
    );
    let broken =
        page.post("check", &[("manifest", &format!("{files}--- # File: c.yaml\nkind: Pod\nspec: [\n  a: b: c\n"))]);
    assert_mentions(&broken, &["c.yaml:3", "<mark>▶   3    a: b: c</mark>"]);
    let runbook = page.post("whatif", &[("runbook", "kubectl cordon a\nfi\n"), ("file", "night.sh")]);
    assert_mentions(&runbook, &["the runbook night.sh of 2 lines", "night.sh:2", "<mark>▶   2  fi</mark>"]);
}

#[test]
fn a_flag_that_an_answer_names_has_a_box_that_does_the_same() {
    let stuck = json!({"metadata": {"deletionTimestamp": "2024-01-01T00:00:00Z"}});
    let unreachable = node("c", json!({}), &["node.kubernetes.io/unreachable:NoExecute"]);
    let mut cluster =
        vec![node("a", json!({}), &[]), running("bare", "a", json!({})), namespace("default", json!({})), unreachable];
    cluster.extend(
        deployed(&deployment("web", 1, json!({})), &["c"])
            .into_iter()
            .map(|own| if own["kind"] == "Pod" { merged(own, &stuck) } else { own }),
    );
    let page = Page::of(&cluster);
    let manifest = String::from_iter(form_urlencoded::byte_serialize(
        in_namespace("new", deployment("new", 1, json!({}))).to_string().as_bytes(),
    ));
    for (view, flag, field) in [
        ("whatif?change=drain&nodes=a".to_owned(), "--force", "force"),
        ("whatif?change=drain&nodes=c".to_owned(), "--skip-wait-for-delete-timeout", "skip"),
        (format!("check?namespace=new&manifest={manifest}"), "--create-namespace", "create"),
    ] {
        assert_mentions(&page.get(&view), &[&format!("On this page, <code>{flag}</code> is the box")]);
        assert!(!page.get(&format!("{view}&{field}=on")).contains(flag), "{flag}");
    }
    let no_workload = page.post("check", &[("manifest", &service_account("a").to_string())]);
    assert!(no_workload.contains("no workload to check") && !no_workload.contains("--"), "{no_workload}");
}

#[test]
fn a_workload_of_no_replicas_opens_from_the_grid() {
    let idle = ["Deployment", "StatefulSet"].map(|kind| workload(kind, &kind.to_lowercase(), 0, json!({})));
    let page =
        Page::of(&[&[node("a", json!({"pool": "blue"}), &[]), running("web", "a", json!({}))][..], &idle].concat());
    let grid = page.get("workloads");
    let links =
        [controls(&grid, "deployment", "href"), controls(&grid, "statefulset", "href"), controls(&grid, "○", "href")]
            .concat();
    assert_eq!(links.len(), 4, "{grid}");
    for link in links {
        assert_eq!(http_get(&format!("http://{}/{link}", page.0.web)).unwrap().0, 200, "{link}");
    }
}
