//! The `berth` binary, as a command and as a server.

use std::process::Command;
use std::sync::LazyLock;

use super::text_if_any;
use crate::support::message;
use berth::diagnose::Code;
use berth::latest;
use berth::latest::placement_client::PlacementClient;
use berth::latest::query::Subject;
use serde_json::Value;
use tonic::transport::Channel;

use super::objects::list;
use super::process::{Folder, Output, Process, run};
use super::{eventually, items, text, until};

pub static RUNTIME: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| tokio::runtime::Runtime::new().unwrap());

/// With no way to find a cluster but those that the test gives it.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command
        .env("KUBECONFIG", "/dev/null")
        .env_remove("KUBERNETES_SERVICE_HOST")
        .env_remove("CLICOLOR_FORCE")
        .env_remove("COLUMNS")
        .env_remove("RUST_LOG");
    command.current_dir(env!("CARGO_MANIFEST_DIR"));
    command
}

pub fn berth(args: &[&str], stdin: impl AsRef<[u8]>) -> Output {
    run(command().args(args), stdin)
}

/// Runs a command with `-o json` on a cluster made of `objects`.
pub fn on(objects: &[Value], args: &[&str], stdin: impl AsRef<[u8]>) -> Output {
    let folder = Folder::new();
    run(
        command().args(args).args(["-o", "json", "--from", &folder.write("cluster.json", list(objects).to_string())]),
        stdin,
    )
}

pub fn check(cluster: &[Value], input: &[Value]) -> Output {
    on(cluster, &["check", "-f", "-"], list(input).to_string())
}

pub fn what_if(cluster: &[Value], command: &str) -> Output {
    on(cluster, &[&["whatif"], &command.split(' ').collect::<Vec<_>>()[..]].concat(), "")
}

/// Each as `NAME SECONDS OUTCOME`.
pub fn evictions(report: &Value) -> Vec<String> {
    items(&report["evictions"])
        .iter()
        .map(|entry| format!("{} {} {}", text(&entry["name"]), entry["afterSeconds"], text(&entry["outcome"])))
        .collect()
}

/// Each workload's verdict, and how many of its replicas are placeable.
pub fn outcomes(report: &Value) -> Vec<(&str, u64)> {
    items(&report["workloads"])
        .iter()
        .map(|workload| (text(&workload["verdict"]), workload["placeable"].as_u64().unwrap()))
        .collect()
}

/// Those of the first workload.
pub fn unchecked_rules(report: &Value) -> Vec<&str> {
    items(&report["workloads"][0]["notChecked"]).iter().map(|gap| text(&gap["rule"])).collect()
}

/// The messages of all that the first workload's pools refuse it for, and their hints.
pub fn reasons(report: &Value) -> String {
    let reasons = items(&report["workloads"][0]["pools"]).iter().flat_map(|pool| items(&pool["reasons"]));
    reasons.map(|reason| format!("{} {}\n", text(&reason["message"]), text_if_any(&reason["hint"]))).collect()
}

#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| text.contains(part)), "wanted {parts:?} in: {text}");
}

/// The findings of a report that have `code`. A misspelt code would always be absent, so it fails the test.
#[track_caller]
pub fn findings<'a>(report: &'a Value, code: &str) -> Vec<&'a Value> {
    assert!(Code::ALL.iter().any(|known| known.as_str() == code), "no finding has the code {code}");
    items(&report["findings"]).iter().filter(|finding| finding["code"] == code).collect()
}

/// The message of the one finding that has `code`, after its object.
#[track_caller]
pub fn finding(report: &Value, code: &str) -> String {
    let [only] = findings(report, code)[..] else { panic!("wanted one {code} in {:#}", report["findings"]) };
    format!("{}: {}", text(&only["object"]), text(&only["message"]))
}

pub fn manifest(object: &Value) -> latest::Query {
    message!(latest::Query { subject: Some(Subject::Manifest(object.to_string())), candidates: None })
}

pub fn typed(pod: latest::Pod) -> latest::Query {
    message!(latest::Query { subject: Some(Subject::Pod(pod)), candidates: None })
}

pub struct Server {
    pub process: Process,
    pub grpc: String,
    pub extender: String,
    pub ops: String,
    /// Each is empty unless it was asked for.
    pub web: String,
    pub webhook: String,
    _folder: Folder,
}

impl Server {
    pub fn start(args: &[&str]) -> Self {
        Self::start_with(command().arg("serve").args(args))
    }

    pub fn ready(args: &[&str]) -> Self {
        let server = Self::start(args);
        server.wait_until_ready();
        server
    }

    pub fn of(objects: &[Value], args: &[&str]) -> Self {
        let folder = Folder::new();
        Self::ready(&[&["--from", &folder.write("cluster.json", list(objects).to_string())], args].concat())
    }

    /// Each address that `command` does not set gets a port of the system's choosing.
    pub fn start_with(command: &mut Command) -> Self {
        for flag in ["--grpc-addr", "--extender-addr", "--ops-addr"] {
            if !command.get_args().any(|argument| argument.to_string_lossy().starts_with(flag)) {
                command.args([flag, "127.0.0.1:0"]);
            }
        }
        let folder = Folder::new();
        let mut process = Process::start(command, folder.path().join("berth.log"));
        let listening: Value = eventually("berth to listen", || {
            process.assert_running();
            process
                .log()
                .lines()
                .filter_map(|line| serde_json::from_str::<Value>(line).ok())
                .find(|entry| entry["message"] == "listening")
        });
        let address = |name: &str| listening[name].as_str().unwrap_or_default().to_owned();
        Self {
            process,
            grpc: address("grpc"),
            extender: address("extender"),
            ops: address("ops"),
            web: address("web"),
            webhook: address("webhook"),
            _folder: folder,
        }
    }

    pub fn wait_until_ready(&self) {
        until("berth to be ready", || self.get("/readyz").0 == 200);
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.grpc)
    }

    pub fn channel(&self) -> Channel {
        RUNTIME.block_on(Channel::from_shared(self.url()).unwrap().connect()).unwrap()
    }

    pub fn client(&self) -> PlacementClient<Channel> {
        PlacementClient::new(self.channel()).max_decoding_message_size(usize::MAX)
    }

    pub fn filter(&self, request: latest::FilterRequest) -> Result<latest::FilterResponse, tonic::Status> {
        RUNTIME.block_on(self.client().filter(request)).map(tonic::Response::into_inner)
    }

    pub fn score(&self, request: latest::ScoreRequest) -> Result<latest::ScoreResponse, tonic::Status> {
        RUNTIME.block_on(self.client().score(request)).map(tonic::Response::into_inner)
    }

    /// The answer for one object under all rules, and whether it is stale.
    pub fn fits(&self, object: &Value) -> (latest::FilterResult, bool) {
        let request = message!(latest::FilterRequest {
            queries: vec![manifest(object)],
            all_nodes: true,
            rules: latest::Rules::All.into(),
            limit: None,
        });
        let mut response = self.filter(request).unwrap();
        (response.results.remove(0), response.stale)
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        http_get(&format!("http://{}{path}", self.ops)).unwrap()
    }

    pub fn post(&self, path: &str, body: impl AsRef<[u8]>) -> (u16, Value) {
        let mut response = agent().post(format!("http://{}{path}", self.extender)).send(body.as_ref()).unwrap();
        (
            response.status().as_u16(),
            serde_json::from_slice(&response.body_mut().with_config().limit(u64::MAX).read_to_vec().unwrap()).unwrap(),
        )
    }

    /// A call as JSON.
    pub fn call(&self, route: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> (u16, Value) {
        post_json(&format!("http://{}/v1/{route}", self.web), headers, body)
    }

    /// The sum of the series whose line starts with `prefix`, of which there must be one.
    #[track_caller]
    pub fn metric(&self, prefix: &str) -> f64 {
        self.try_metric(prefix).unwrap_or_else(|| panic!("no series starts with {prefix}"))
    }

    /// A counter has no series until it first counts.
    pub fn try_metric(&self, prefix: &str) -> Option<f64> {
        sum_of_series(&self.get("/metrics").1, prefix)
    }
}

pub fn sum_of_series(exposition: &str, prefix: &str) -> Option<f64> {
    exposition
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .reduce(|sum, value| sum + value)
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

pub fn post_json(url: &str, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> (u16, Value) {
    let request = headers.iter().fold(agent().post(url), |request, (name, value)| request.header(*name, *value));
    let mut response = request.send(body.as_ref()).unwrap();
    let body = response.body_mut().with_config().limit(u64::MAX).read_to_vec().unwrap();
    (response.status().as_u16(), serde_json::from_slice(&body).unwrap())
}

pub fn http_get(url: &str) -> Option<(u16, String)> {
    let mut response = agent().get(url).call().ok()?;
    Some((response.status().as_u16(), response.body_mut().read_to_string().ok()?))
}

/// A Score request of today for one object.
pub fn score_latest(
    server: &Server,
    object: &Value,
    change: impl FnOnce(&mut latest::ScoreRequest),
) -> Result<latest::ScoreResponse, tonic::Status> {
    let mut request = message!(latest::ScoreRequest { queries: vec![manifest(object)] });
    change(&mut request);
    let mut client = latest::placement_client::PlacementClient::new(server.channel());
    RUNTIME.block_on(client.score(request)).map(tonic::Response::into_inner)
}
