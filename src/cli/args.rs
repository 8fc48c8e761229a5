//! The command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::advise::kubectl::{DrainArgs, EditArgs, NodeArgs};
use crate::model::Amount;
use crate::model::Plugins;

const CLUSTER: &str = "Cluster";
const OUTPUT: &str = "Output";
const HELM: &str = "Helm";

/// Where a Kubernetes workload can land, why not, and what a taint or drain would do. Berth never changes a cluster.
#[derive(Parser)]
#[command(name = "berth", version, max_term_width = 110)]
#[command(
    after_help = "Exit status: 0 all is well; 1 something does not fit, or an error finding; 2 unusable input or no cluster."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub cluster: ClusterArgs,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Say whether workloads fit, why not, and what would fix it
    Check(CheckArgs),
    /// Find mistakes in placement fields, with no cluster
    Lint(InputArgs),
    /// Say why workloads are not running, or why a pod is where it is
    Explain(ExplainArgs),
    /// Say what a change to nodes, or a whole runbook, would do, without making it
    Whatif(WhatIfArgs),
    /// Say how many more replicas fit, and what stops the next one
    Capacity(CapacityArgs),
    /// Find what is waiting to go wrong
    Audit(AuditArgs),
    /// Show the cluster, its workloads and what-ifs in a browser
    Ui(UiArgs),
    /// Write what placement needs of the cluster to standard output, for --from
    Snapshot,
    /// Show the profiles of --scheduler-config, with the extender weight that is strict for each
    Profiles,
    /// Serve gRPC, JSON, the kube-scheduler extender API and a webhook that warns
    Serve(ServeArgs),
    /// Send load to a running `berth serve`, and check its answers
    Load(LoadArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args, Clone)]
pub struct ClusterArgs {
    /// Read the cluster from `kubectl get -o yaml` or `-o json` output, a snapshot or a support bundle; repeatable
    #[arg(long, global = true, value_name = "PATH", help_heading = CLUSTER)]
    pub from: Vec<PathBuf>,
    /// Ask a running `berth serve`, such as http://127.0.0.1:50051
    #[arg(long, global = true, value_name = "URL", help_heading = CLUSTER)]
    pub remote: Option<String>,
    /// With --remote, send the kubeconfig's token, with which that server could act as you; only over TLS or loopback
    #[arg(long, global = true, help_heading = CLUSTER)]
    pub send_token: bool,
    /// With --remote, send the token in this file, such as one for the server's own audience
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "send_token", help_heading = CLUSTER)]
    pub token_file: Option<PathBuf>,
    /// Use a small built-in cluster
    #[arg(long, global = true, help_heading = CLUSTER)]
    pub demo: bool,
    /// As for kubectl; with none of these sources, Berth finds a live cluster as kubectl does
    #[arg(long, global = true, value_name = "FILE", help_heading = CLUSTER)]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME", help_heading = CLUSTER)]
    pub context: Option<String>,
    /// The kubeconfig's cluster to use
    #[arg(long = "cluster", global = true, value_name = "NAME", help_heading = CLUSTER, hide_short_help = true)]
    pub kube_cluster: Option<String>,
    /// The kubeconfig's user to use
    #[arg(long, global = true, value_name = "NAME", help_heading = CLUSTER, hide_short_help = true)]
    pub user: Option<String>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER", help_heading = CLUSTER, hide_short_help = true)]
    pub impersonate: Option<String>,
    /// A group to impersonate; repeatable
    #[arg(long = "as-group", global = true, value_name = "GROUP", help_heading = CLUSTER, hide_short_help = true)]
    pub impersonate_groups: Vec<String>,
    /// How long to wait for each answer [default: 30s from an API server, 5m from --remote]
    #[arg(long, global = true, value_name = "DURATION", value_parser = duration, help_heading = CLUSTER, hide_short_help = true)]
    pub request_timeout: Option<Duration>,
    /// The namespace of objects that name none [default: the context's, else "default"]
    #[arg(short, long, global = true, help_heading = CLUSTER)]
    pub namespace: Option<String>,
    /// `node` keeps to cordons, taints, nodeName, selectors and node affinity, and reads nodes alone
    #[arg(long, global = true, value_enum, default_value = "all", help_heading = CLUSTER)]
    pub rules: Rules,
    /// A policy file, which weighs soft taints and adds preferred terms
    #[arg(long, global = true, value_name = "FILE", help_heading = CLUSTER)]
    pub policy: Option<PathBuf>,
    /// The optional admission plugins that are on, with commas between them, or `none` [default: the platform's]
    #[arg(long, global = true, value_name = "LIST", help_heading = CLUSTER)]
    pub admission_plugins: Option<Plugins>,
    /// The Kubernetes release to follow, and to render a chart for [default: the cluster's, else 1.34]
    #[arg(long, global = true, value_name = "VERSION", value_parser = kube_version, help_heading = CLUSTER)]
    pub kube_version: Option<String>,
    /// A KubeSchedulerConfiguration, whose profiles pods choose by their schedulerName
    #[arg(long, global = true, value_name = "FILE", help_heading = CLUSTER)]
    pub scheduler_config: Option<PathBuf>,
    /// Node groups, as eksctl, aws, gcloud or az write them; repeatable
    #[arg(long, global = true, value_name = "FILE", help_heading = CLUSTER)]
    pub pools: Vec<PathBuf>,
    /// A cloud's list of machine types, as aws, gcloud or az print it; repeatable
    #[arg(long, global = true, value_name = "FILE", help_heading = CLUSTER)]
    pub instance_types: Vec<PathBuf>,
    #[command(flatten)]
    pub tls: TlsArgs,
    #[arg(skip)]
    pub connection: std::sync::OnceLock<crate::source::connection::Connection>,
    /// The latest time that the files of `--from` show, once they are read.
    #[arg(skip)]
    pub saved_at: std::sync::Arc<std::sync::OnceLock<u32>>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "TLS")]
pub struct TlsArgs {
    /// The server's certificate for `serve`, or the client's with --remote (PEM)
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub tls_cert: Option<PathBuf>,
    /// The key of --tls-cert (PEM)
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub tls_key: Option<PathBuf>,
    /// With --remote, the authority to trust in place of the system's (PEM)
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub tls_ca: Option<PathBuf>,
    /// With --remote, the name to expect in the server's certificate
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Rules {
    Node,
    All,
}

#[derive(Args, Clone)]
pub struct OutputArgs {
    /// How to print the result
    #[arg(short = 'o', long = "output", global = true, value_enum, default_value = "table", help_heading = OUTPUT)]
    pub format: Format,
    /// Exit 1 on warnings and on anything not checked, too
    #[arg(long, global = true, help_heading = OUTPUT)]
    pub strict: bool,
    /// Leave out findings with this code, or let --strict pass with this rule not checked; repeatable, or comma-separated
    #[arg(long, global = true, value_name = "CODE|RULE", value_delimiter = ',', help_heading = OUTPUT)]
    pub allow: Vec<String>,
    /// Exit 0 where every replica would run with this help, or with this loss
    #[arg(long, global = true, value_name = "HELP", value_enum, value_delimiter = ',', help_heading = OUTPUT)]
    pub accept: Vec<Help>,
    #[arg(skip)]
    pub files: super::sarif::Files,
    #[arg(skip)]
    pub origin: crate::render::html::Origin,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// What is wrong first, cut to a screen
    Table,
    /// The table with nothing left out
    Wide,
    Json,
    Sarif,
    /// One file that needs nothing else, with nothing left out
    Html,
    /// A comment for a pull request, within GitHub's limit
    Markdown,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Help {
    /// An autoscaler brings nodes. In a what-if, replacements then go to those
    ScaleUp,
    /// The scheduler evicts pods of lower priority
    Preemption,
    /// In a what-if, workloads may lose replicas if they end up running and within their budgets
    Degraded,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Scores {
    /// TaintToleration and NodeAffinity
    Steering,
    /// Every plugin of the profile, and the nodes that tie for first
    All,
}

#[derive(Args, Clone)]
pub struct InputArgs {
    /// Manifests: a file, a folder, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// A kustomization's folder, to build with kubectl or kustomize
    #[arg(short = 'k', long, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// Let helm download the charts of HelmReleases and Applications
    #[arg(long, help_heading = HELM)]
    pub fetch_charts: bool,
    /// Accepted as kubectl accepts it; folders are always read to any depth
    #[arg(short = 'R', long, hide = true)]
    pub recursive: bool,
    /// A chart to render with `helm template`
    #[arg(long, help_heading = HELM)]
    pub chart: Option<String>,
    /// A values file, later ones winning; with -f, the values that the input was rendered from
    #[arg(long, value_name = "FILE", help_heading = HELM)]
    pub values: Vec<PathBuf>,
    /// Passed to helm
    #[arg(long, value_name = "KEY=VALUE", requires = "chart", help_heading = HELM)]
    pub set: Vec<String>,
    /// Passed to helm
    #[arg(long, value_name = "KEY=VALUE", requires = "chart", help_heading = HELM)]
    pub set_string: Vec<String>,
    /// Passed to helm
    #[arg(long, value_name = "KEY=JSON", requires = "chart", help_heading = HELM)]
    pub set_json: Vec<String>,
    /// The release's name; give the real one, so that its running pods are recognised [default: release-name]
    #[arg(long, value_name = "NAME", help_heading = HELM)]
    pub release: Option<String>,
    /// The chart's version
    #[arg(long, value_name = "VERSION", requires = "chart", help_heading = HELM)]
    pub chart_version: Option<String>,
    /// As for `helm upgrade`, which does this by itself when it is given no values
    #[arg(long, requires = "chart", help_heading = HELM, hide_short_help = true)]
    pub reuse_values: bool,
    /// As for `helm upgrade`
    #[arg(long, requires = "chart", help_heading = HELM, hide_short_help = true)]
    pub reset_values: bool,
    /// As for `helm upgrade`
    #[arg(long, requires = "chart", help_heading = HELM, hide_short_help = true)]
    pub reset_then_reuse_values: bool,
    /// As for `helm upgrade`
    #[arg(long, requires = "chart", help_heading = HELM, hide_short_help = true)]
    pub force_conflicts: bool,
    /// As for `helm upgrade`
    #[arg(long, requires = "chart", help_heading = HELM, hide_short_help = true)]
    pub take_ownership: bool,
}

#[derive(Args, Clone)]
pub struct CheckArgs {
    /// Report on every node
    #[arg(long)]
    pub nodes: bool,
    /// Which scores to report
    #[arg(long, value_enum, default_value = "steering")]
    pub scores: Scores,
    /// Nodes that you mean to add; repeatable
    #[arg(long, value_name = "FILE")]
    pub add_nodes: Vec<PathBuf>,
    /// Do not ask a live API server what its admission makes of each object and pod
    #[arg(long)]
    pub no_dry_run: bool,
    /// The namespace of -n will be created if it is missing, as with helm's flag
    #[arg(long)]
    pub create_namespace: bool,
    /// A git revision. What is gone since then is deleted, and only what is new or worse fails
    #[arg(long, value_name = "REVISION", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub base: Option<String>,
    /// The file with the targets [default: with no input, the nearest .berth.yaml]
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Check only this target of that file; repeatable
    #[arg(long, value_name = "NAME")]
    pub target: Vec<String>,
    #[command(flatten)]
    pub input: InputArgs,
}

#[derive(Args)]
pub struct ExplainArgs {
    /// A pod, or a workload such as deploy/web; without it, all that is not running
    #[arg(value_name = "POD|KIND/NAME")]
    pub pod: Option<String>,
    /// Choose the pods by label
    #[arg(short = 'l', long, conflicts_with = "pod")]
    pub selector: Option<String>,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Report on every node
    #[arg(long)]
    pub nodes: bool,
    /// Which scores to report
    #[arg(long, value_enum, default_value = "steering")]
    pub scores: Scores,
}

#[derive(Args)]
pub struct AuditArgs {
    /// Look in every namespace, as is the default without -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
}

#[derive(Args)]
pub struct WhatIfArgs {
    #[command(subcommand)]
    pub change: Change,
    /// Nodes that join before the change; repeatable
    #[arg(long, global = true, value_name = "FILE")]
    pub add_nodes: Vec<PathBuf>,
    /// Do not ask a live API server whether it would admit the replacements, and what a runbook applies
    #[arg(long, global = true)]
    pub no_dry_run: bool,
}

#[derive(Subcommand)]
pub enum Change {
    /// As `kubectl taint`: NODE... key=value:Effect... or key:Effect-...
    Taint(EditArgs),
    /// As `kubectl label`: NODE... key=value... or key-...
    Label(EditArgs),
    /// As `kubectl cordon`
    Cordon(NodeArgs),
    /// As `kubectl drain`
    Drain {
        #[command(flatten)]
        args: DrainArgs,
        #[command(flatten)]
        each: EachArgs,
    },
    /// Lose nodes, a pool or a zone
    Remove {
        #[command(flatten)]
        nodes: NodeArgs,
        /// The Node objects go too, as a cloud controller has it
        #[arg(long)]
        deleted: bool,
        #[command(flatten)]
        each: EachArgs,
    },
    /// Follow a whole shell script; nothing in it is run
    Plan {
        /// The runbook, or - for standard input
        file: PathBuf,
        /// Its own arguments; put -- before any that start with a dash
        arguments: Vec<String>,
    },
    /// Replace the nodes of some pools, as their cloud would
    Upgrade(UpgradeArgs),
    /// Which nodes can go together, and what keeps each of the others
    ScaleDown(ScaleDownArgs),
}

#[derive(Args)]
pub struct UpgradeArgs {
    /// The pools, one after another
    #[arg(value_name = "POOL", required_unless_present = "all", conflicts_with = "all")]
    pub pool_names: Vec<String>,
    /// Every pool but the control plane's
    #[arg(long)]
    pub all: bool,
    /// How many more nodes a zone may have meanwhile, or a percentage of the pool [default: the pool's own, or its platform's]
    #[arg(long, value_name = "N")]
    pub max_surge: Option<Amount>,
    /// How many fewer it may have
    #[arg(long, value_name = "N")]
    pub max_unavailable: Option<Amount>,
    /// The machine type of the new nodes
    #[arg(long, value_name = "TYPE")]
    pub instance_type: Option<String>,
}

#[derive(Args)]
#[command(next_help_heading = "cluster-autoscaler's flags, if yours are not the defaults")]
pub struct ScaleDownArgs {
    /// A node stays if more of its cpu or memory is requested [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    pub scale_down_utilization_threshold: Option<f64>,
    /// The same for the GPUs of a node that has some [default: 0.5]
    #[arg(long, value_name = "SHARE")]
    pub scale_down_gpu_utilization_threshold: Option<f64>,
    /// Leave DaemonSets' pods out of that share
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ignore_daemonsets_utilization: Option<bool>,
    /// Leave static pods out of that share
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub ignore_mirror_pods_utilization: Option<bool>,
    /// A pod in kube-system with no budget keeps its node [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_system_pods: Option<bool>,
    /// A pod with a hostPath or an emptyDir keeps its node [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_local_storage: Option<bool>,
    /// A pod of an operator's own kind keeps its node [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub skip_nodes_with_custom_controller_pods: Option<bool>,
    /// Pods under this priority keep no node and use no room [default: -10]
    #[arg(long, value_name = "PRIORITY", allow_negative_numbers = true)]
    pub expendable_pods_priority_cutoff: Option<i32>,
}

#[derive(Args)]
pub struct EachArgs {
    /// Try every node, pool or zone in turn, among the chosen nodes or else among all
    #[arg(long, value_enum, value_name = "UNIT")]
    pub each: Option<Each>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Each {
    Node,
    Pool,
    Zone,
}

#[derive(Args)]
pub struct CapacityArgs {
    /// A workload of the cluster, such as deploy/web
    #[arg(value_name = "KIND/NAME", required_unless_present_any = ["files", "kustomize"], conflicts_with_all = ["files", "kustomize"])]
    pub workload: Option<String>,
    /// Manifests: a file, a folder, or - for standard input; repeatable
    #[arg(short = 'f', long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// A kustomization's folder, to build with kubectl or kustomize
    #[arg(short = 'k', long, value_name = "DIR")]
    pub kustomize: Option<PathBuf>,
    /// Nodes that you mean to add; repeatable
    #[arg(long, value_name = "FILE")]
    pub add_nodes: Vec<PathBuf>,
}

#[derive(Args)]
pub struct UiArgs {
    /// A loopback address; to share the page, use `berth serve --web-addr`
    #[arg(long, default_value = "127.0.0.1:8780", value_name = "ADDRESS")]
    pub addr: SocketAddr,
}

#[derive(Args)]
pub struct ServeArgs {
    /// For berth.v1.Placement, health and reflection
    #[arg(long, default_value = "127.0.0.1:50051", value_name = "ADDRESS")]
    pub grpc_addr: SocketAddr,
    /// For kube-scheduler: /filter and /prioritize
    #[arg(long, default_value = "127.0.0.1:8888", value_name = "ADDRESS")]
    pub extender_addr: SocketAddr,
    /// For /healthz, /readyz and /metrics
    #[arg(long, default_value = "127.0.0.1:9464", value_name = "ADDRESS")]
    pub ops_addr: SocketAddr,
    /// For the page, and for every call as JSON: POST /v1/check and so on [default: off]
    #[arg(long, value_name = "ADDRESS")]
    pub web_addr: Option<SocketAddr>,
    /// For the API server: an admission webhook at /validate, which only warns [default: off]
    #[arg(long, value_name = "ADDRESS", requires_all = ["webhook_cert", "webhook_key"])]
    pub webhook_addr: Option<SocketAddr>,
    /// The webhook's certificate (PEM)
    #[arg(long, value_name = "FILE", requires = "webhook_addr")]
    pub webhook_cert: Option<PathBuf>,
    /// The key of --webhook-cert (PEM)
    #[arg(long, value_name = "FILE", requires = "webhook_addr")]
    pub webhook_key: Option<PathBuf>,
    /// A file with a secret that only the API server is told; the webhook is then at /validate/SECRET
    #[arg(long, value_name = "FILE", requires = "webhook_addr")]
    pub webhook_secret: Option<PathBuf>,
    /// Warn without naming any node, taint or pod, so that the webhook needs no secret
    #[arg(long, requires = "webhook_addr")]
    pub webhook_terse: bool,
    /// Answer gRPC and JSON callers only for the namespaces where the cluster lets them list pods
    #[arg(long, value_enum, value_name = "MODE")]
    pub authorize: Option<Authorize>,
    /// Take only tokens for this audience, which are of no use at the API server; repeatable
    #[arg(long, value_name = "AUDIENCE", requires = "authorize", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    pub token_audience: Vec<String>,
    /// Require gRPC, JSON and extender clients to show a certificate from this authority (PEM)
    #[arg(long, value_name = "FILE")]
    pub tls_client_ca: Option<PathBuf>,
    /// Serve beyond loopback with nothing to tell who calls
    #[arg(long)]
    pub allow_unauthenticated: bool,
    /// How long to go on serving after SIGTERM, with readiness down
    #[arg(long, default_value = "2s", value_name = "DURATION", value_parser = duration)]
    pub drain_delay: Duration,
    /// [default: text on a terminal, else json]
    #[arg(long, value_enum)]
    pub log_format: Option<LogFormat>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Authorize {
    /// By the caller's bearer token or client certificate
    Kubernetes,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Args)]
pub struct LoadArgs {
    /// Requests a second, sent on schedule whether or not earlier ones were answered
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rate: u32,
    /// How long to send for
    #[arg(long, default_value = "10s", value_parser = duration)]
    pub duration: Duration,
    /// Queries in each gRPC call
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    pub batch: u32,
    /// Call Filter, or /filter, rather than Score or /prioritize
    #[arg(long)]
    pub filter: bool,
    /// Load this extender address, such as http://127.0.0.1:8888; --remote then gives the node names
    #[arg(long, value_name = "URL")]
    pub extender: Option<String>,
}

fn kube_version(text: &str) -> Result<String, String> {
    crate::model::Release::parse(text)
        .map(|_| text.to_owned())
        .ok_or_else(|| "write a version such as 1.31 or v1.31.4".to_owned())
}

/// `30`, `30s`, `500ms`, `5m` or `1h`, up to a day.
fn duration(text: &str) -> Result<Duration, String> {
    let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0), ("", 1.0)];
    let seconds =
        units.into_iter().find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale));
    let seconds = seconds.filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds
        .map(Duration::from_secs_f64)
        .ok_or_else(|| "write a duration of up to a day, such as 30s, 500ms or 5m".to_owned())
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_collide() {
        crate::cli::flags::command().debug_assert();
    }
}
