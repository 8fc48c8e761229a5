//! From arguments to a request, and from its report to output. Each returns whether all is well.

use std::io::{BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};

use super::args::{
    AuditArgs, Change, CheckArgs, ClusterArgs, EditArgs, ExplainArgs, Format, InputArgs, NodeArgs, OutputArgs,
};
use super::backend::Backend;
use super::helm;
use super::output::{ignoring_broken_pipe, print, print_json};
use super::render::{self, Page};
use crate::advise::{self};
use crate::api::latest::{self, Finding, NotChecked, what_if_request};
use crate::diagnose::{EvictionOutcome, Severity, Verdict};
use crate::manifest::Input;
use crate::place::Rules;
use crate::source::files;
use crate::source::snapshot::Snapshot;

pub(super) fn check(cluster: &ClusterArgs, output: &OutputArgs, args: CheckArgs) -> anyhow::Result<bool> {
    let is_stdin = |path: &&PathBuf| *path == Path::new("-");
    let readers =
        [&cluster.from, &args.input.files, &args.add_nodes, &args.input.values].into_iter().flatten().filter(is_stdin);
    anyhow::ensure!(readers.count() <= 1, "standard input can be read only once; give `-` for one flag");
    cluster.check_one_source()?;
    let request = latest::CheckRequest {
        rules: cluster.wire_rules(),
        nodes: args.nodes,
        add_nodes: documents(&args.add_nodes)?,
        ..submission(&args.input, cluster.namespace()?, output)?
    };
    report_workloads(&Backend::open(cluster, cluster.rules())?.check(request)?, output)
}

pub(super) fn lint(cluster: &ClusterArgs, output: &OutputArgs, args: InputArgs) -> anyhow::Result<bool> {
    let namespace = cluster.namespace.clone().unwrap_or_else(|| crate::kinds::DEFAULT_NAMESPACE.to_owned());
    let (findings, skipped) = advise::lint(submission(&args, namespace, output)?)?;
    let json = serde_json::json!({"findings": findings, "skipped": skipped});
    emit(output, &json, || findings.clone(), |page| render::lint(page, &findings, skipped))?;
    Ok(is_clean(&findings, &[], output))
}

pub(super) fn explain(cluster: &ClusterArgs, output: &OutputArgs, args: ExplainArgs) -> anyhow::Result<bool> {
    let request = latest::ExplainRequest {
        pod: args.pod.unwrap_or_default(),
        namespace: cluster.namespace()?,
        all_namespaces: args.all_namespaces,
        rules: cluster.wire_rules(),
        nodes: args.nodes,
        allow: output.allow.clone(),
    };
    // Whatever the rules, the pods to explain must be read.
    report_workloads(&Backend::open(cluster, Rules::All)?.explain(request)?, output)
}

fn report_workloads(report: &latest::CheckResponse, output: &OutputArgs) -> anyhow::Result<bool> {
    emit(output, report, || render::sarif::with_verdicts(report), |page| render::check(page, report))?;
    let passes = |workload: &latest::WorkloadReport| match Verdict::of(workload) {
        Some(Verdict::Fits) => true,
        Some(Verdict::Unknown) => !output.strict,
        Some(Verdict::Partial | Verdict::Unschedulable | Verdict::Invalid) | None => false,
    };
    let is_fresh = heed_staleness(report.stale, output);
    Ok(is_fresh && report.workloads.iter().all(passes) && is_clean(&report.findings, &[], output))
}

pub(super) fn what_if(cluster: &ClusterArgs, output: &OutputArgs, change: Change) -> anyhow::Result<bool> {
    let (nodes, change) = match change {
        Change::Taint(args) => split_edit(args, advise::is_taint_spec, what_if_request::Change::Taint)?,
        Change::Label(args) => split_edit(args, advise::is_label_spec, what_if_request::Change::Label)?,
        Change::Cordon(nodes) => (nodes, what_if_request::Change::Cordon(latest::Cordon {})),
        Change::Remove(nodes) => (nodes, what_if_request::Change::Remove(latest::Remove {})),
        Change::Drain(args) => {
            let flags = latest::Drain {
                ignore_daemonsets: args.ignore_daemonsets,
                delete_emptydir_data: args.delete_emptydir_data,
                force: args.force,
                pod_selector: args.pod_selector.unwrap_or_default(),
                disable_eviction: args.disable_eviction,
                skip_wait_for_delete_timeout: args.skip_wait_for_delete_timeout.try_into().unwrap_or(0),
            };
            (args.nodes, what_if_request::Change::Drain(flags))
        }
    };
    let echo = advise::echo_of(&change);
    let request = latest::WhatIfRequest {
        nodes: node_names(nodes.words),
        selector: nodes.selector.unwrap_or_default(),
        all: nodes.all,
        change: Some(change),
        rules: cluster.wire_rules(),
        allow: output.allow.clone(),
    };
    let report = Backend::open(cluster, cluster.rules())?.what_if(request)?;
    anyhow::ensure!(
        report.drain == echo,
        "the server is an older Berth, which ignores --pod-selector, --disable-eviction and --skip-wait-for-delete-timeout"
    );
    emit(output, &report, || report.findings.clone(), |page| render::what_if(page, &report))?;
    let is_harmless = |eviction: &latest::Eviction| match EvictionOutcome::of(eviction) {
        Some(EvictionOutcome::Rescheduled) => true,
        Some(EvictionOutcome::Unknown) => !output.strict,
        Some(EvictionOutcome::Stranded | EvictionOutcome::Lost) | None => false,
    };
    let is_safe = report.blocked.is_empty() && report.evictions.iter().all(is_harmless);
    let is_fresh = heed_staleness(report.stale, output);
    Ok(is_fresh && is_safe && is_clean(&report.findings, &report.not_checked, output))
}

/// As for kubectl, the nodes come first.
fn split_edit(
    args: EditArgs,
    is_spec: fn(&str) -> bool,
    change: fn(latest::EditNodes) -> what_if_request::Change,
) -> anyhow::Result<(NodeArgs, what_if_request::Change)> {
    let mut nodes = args.nodes;
    let specs = nodes.words.split_off(nodes.words.iter().position(|word| is_spec(word)).unwrap_or(nodes.words.len()));
    if let Some(late) = specs.iter().find(|word| !is_spec(word)) {
        anyhow::bail!("all nodes must be named before the changes: {late}");
    }
    anyhow::ensure!(
        !specs.is_empty(),
        "give at least one change: key=value:Effect or key- for a taint, key=value or key- for a label"
    );
    Ok((nodes, change(latest::EditNodes { specs, overwrite: args.overwrite })))
}

/// Takes `nodes a b` and `node/a` as kubectl does.
fn node_names(mut words: Vec<String>) -> Vec<String> {
    const RESOURCE: [&str; 3] = ["nodes", "node", "no"];
    if words.first().is_some_and(|word| RESOURCE.contains(&word.as_str())) {
        words.remove(0);
    }
    let bare = |word: &String| {
        word.split_once('/')
            .filter(|(kind, _)| RESOURCE.contains(kind))
            .map_or(word.as_str(), |(_, name)| name)
            .to_owned()
    };
    words.iter().map(bare).collect()
}

pub(super) fn audit(cluster: &ClusterArgs, output: &OutputArgs, args: &AuditArgs) -> anyhow::Result<bool> {
    let namespace = cluster.namespace.clone().filter(|_| !args.all_namespaces).unwrap_or_default();
    let request = latest::AuditRequest { namespace, rules: cluster.wire_rules(), allow: output.allow.clone() };
    let report = Backend::open(cluster, cluster.rules())?.audit(request)?;
    emit(output, &report, || report.findings.clone(), |page| render::audit(page, &report))?;
    let is_fresh = heed_staleness(report.stale, output);
    Ok(is_fresh && is_clean(&report.findings, &report.not_checked, output))
}

pub(super) fn snapshot(args: &ClusterArgs) -> anyhow::Result<bool> {
    let mut snapshot = Snapshot::default();
    let cluster = args.load(args.rules(), &mut |kind, tree| snapshot.add(kind, tree))?;
    let mut out = BufWriter::new(std::io::stdout().lock());
    ignoring_broken_pipe(snapshot.write(&cluster, &mut out).and_then(|()| out.flush())).map(|()| true)
}

fn submission(args: &InputArgs, namespace: String, output: &OutputArgs) -> anyhow::Result<latest::CheckRequest> {
    let mut request = latest::CheckRequest {
        documents: documents(&args.files)?,
        values: documents(&args.values)?,
        allow: output.allow.clone(),
        ..Default::default()
    };
    if let Some(chart) = &args.chart {
        let rendered = helm::render(chart, args, &namespace)?;
        request.documents.push(document(rendered.manifests));
        request.values.insert(0, document(rendered.defaults));
        request.values.extend(rendered.overrides.map(document));
    }
    Ok(latest::CheckRequest { namespace, ..request })
}

fn documents(paths: &[PathBuf]) -> anyhow::Result<Vec<latest::Document>> {
    if paths.iter().any(|path| path == Path::new("-")) && std::io::stdin().is_terminal() {
        writeln!(std::io::stderr(), "reading manifests from standard input; end them with Ctrl-D").ok();
    }
    files::expand(paths)?.iter().map(|path| Ok(document(files::read(path)?))).collect()
}

fn document(input: Input) -> latest::Document {
    latest::Document { name: input.name, text: input.text }
}

fn emit(
    output: &OutputArgs,
    report: &impl serde::Serialize,
    findings: impl FnOnce() -> Vec<Finding>,
    table: impl FnOnce(&mut Page),
) -> anyhow::Result<()> {
    match output.format {
        Format::Json => print_json(report),
        Format::Sarif => print_json(&render::sarif::log(&findings())),
        Format::Table | Format::Wide => {
            let mut page = Page::new(output.format == Format::Wide);
            table(&mut page);
            print(page.text().as_bytes())
        }
    }
}

fn is_clean(findings: &[Finding], not_checked: &[NotChecked], output: &OutputArgs) -> bool {
    let tolerated = if output.strict { Severity::Note } else { Severity::Warning };
    findings.iter().all(|finding| Severity::of(finding) >= tolerated) && (not_checked.is_empty() || !output.strict)
}

/// Warns of a stale answer, and returns whether it may still pass.
fn heed_staleness(is_stale: bool, output: &OutputArgs) -> bool {
    if is_stale {
        writeln!(
            std::io::stderr(),
            "warning: the server has lost its watch, and answered from the cluster as it last saw it"
        )
        .ok();
    }
    !(is_stale && output.strict)
}
