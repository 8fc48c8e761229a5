//! The GitHub Action and the GitLab job. Their scripts run for real, and a server of the test's stands in for the comments.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::support::berth::assert_mentions;
use crate::support::objects::*;
use crate::support::oracle::serve_requests;
use crate::support::process::{Folder, run};
use crate::support::repository::{Repository, path_with};
use crate::support::{project_file, text, tools, yaml};

fn shipped(name: &str) -> String {
    std::fs::read_to_string(project_file("deploy/gate").join(name)).unwrap()
}

#[test]
fn actionlint_passes_the_workflow_with_the_action() {
    let repository = Repository::new();
    repository.write("gate/action.yml", shipped("action.yml"));
    let lint = |workflow: String| {
        repository.write(".github/workflows/berth.yml", workflow);
        run(tools::command("actionlint").current_dir(repository.folder.path()), "")
    };
    let workflow = shipped("github-workflow.yml");
    lint(workflow.clone()).succeeded();
    // It reads an action's own file only where the action is in the repository.
    let local = workflow.replace("OWNER/berth/deploy/gate@main", "./gate\n        with: {args: --fetch-charts}");
    lint(local.clone()).succeeded();
    assert_mentions(&lint(local.replace("args:", "flags:")).stdout, &["\"flags\" is not defined in action \"Berth\""]);
}

/// Keeps comments as both GitHub and GitLab do. Returns its address.
fn forge(comments: Arc<Mutex<Vec<String>>>) -> String {
    serve_requests(move |head, body| {
        let mut comments = comments.lock().unwrap();
        let from_form = || form_urlencoded::parse(&body).next().unwrap_or_default().1.into_owned();
        let comment =
            serde_json::from_slice(&body).map_or_else(|_| from_form(), |sent: Value| text(&sent["body"]).to_owned());
        match head.method.as_str() {
            "GET" => {}
            "POST" => comments.push(comment),
            _ => comments[head.uri.path().rsplit('/').next().unwrap().parse::<usize>().unwrap()] = comment,
        }
        Value::from_iter(comments.iter().enumerate().map(|(id, body)| json!({"id": id, "body": body})))
            .to_string()
            .into()
    })
}

#[test]
fn each_job_exits_as_berth_does_and_keeps_one_comment_for_each_cluster() {
    let (repository, own) = (Repository::new(), Folder::new());
    for cluster in ["eu.json", "us.json"] {
        repository.write(cluster, list(&two_zones()).to_string());
    }
    repository.write_objects("web.yaml", &[deployment("web", 1, cpu("1"))]);
    repository.commit();
    symlink(env!("CARGO_BIN_EXE_berth"), own.file("berth")).unwrap();
    let path = format!("{}:{}", own.path().display(), path_with(&["jq", "gh"]).display());
    let gitlab = yaml(&shipped("gitlab-ci.yml"))["berth"]["script"][0].take();
    let (action, gitlab) = (project_file("deploy/gate/action.sh"), own.write("gitlab.sh", text(&gitlab)));
    for script in [action.to_str().unwrap(), &gitlab] {
        let comments = Arc::default();
        let address = forge(Arc::clone(&comments));
        let job = |cluster: &str, replicas: u32| {
            repository.write_objects("web.yaml", &[deployment("web", replicas, cpu("1"))]);
            let mut shell = Command::new("bash");
            shell
                .arg("-e")
                .arg(script)
                .current_dir(repository.folder.path())
                .env_clear()
                .env("PATH", &path)
                .env("HOME", own.path());
            shell
                .env("BERTH_ARGS", format!("-f web.yaml\n--from {cluster}"))
                .env("GITHUB_STEP_SUMMARY", own.file("summary"));
            // gh speaks plain HTTP to this one name, which it reaches through the proxy.
            shell.envs([
                ("GH_HOST", "github.localhost"),
                ("HTTP_PROXY", &address),
                ("GITHUB_REPOSITORY", "team/deploy"),
                ("GH_TELEMETRY", "false"),
            ]);
            shell.envs([
                ("BERTH_BASE", "HEAD"),
                ("BERTH_TOKEN", "test"),
                ("BERTH_PULL_REQUEST", "7"),
                ("BERTH_GITLAB_TOKEN", "test"),
            ]);
            shell.envs([("CI_API_V4_URL", &*address), ("CI_MERGE_REQUEST_DIFF_BASE_SHA", "HEAD")]);
            run(shell.envs([("CI_MERGE_REQUEST_PROJECT_ID", "1"), ("CI_MERGE_REQUEST_IID", "7")]), "").code
        };
        assert_eq!(
            [job("eu.json", 9), job("us.json", 9), job("eu.json", 2), job("absent.json", 2)],
            [1, 1, 0, 2],
            "{script}"
        );
        let comments = comments.lock().unwrap();
        assert_eq!(comments.len(), 2, "{script}: {comments:?}");
        assert_mentions(&comments[0], &["eu.json", "1 of 1 workload fit"]);
        assert_mentions(&comments[1], &["us.json", "0 of 1 workload fit"]);
    }
}
