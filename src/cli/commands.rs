//! From arguments to a request, and from its report to output. Each returns whether all is well.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use super::args::{AuditArgs, CapacityArgs, ClusterArgs, Command, ExplainArgs, Format, OutputArgs, Scores};
use super::backend::{Backend, Needs, documents};
use super::input::kustomization;
use super::output::{ignoring_broken_pipe, print_json, print_page, warn};
use super::sarif;
use crate::advise::{self, Request};
use crate::api::latest::{self, Finding};
use crate::api::twins::Unshared;
use crate::diagnose::fix::in_context;
use crate::model::{Capabilities, Reference};
use crate::place::Rules;
use crate::render::{Page, reports as render};
use crate::source::evidence::Question;
use crate::source::files;
use crate::source::repository::Origins;
use crate::source::snapshot::Snapshot;

pub(super) fn explain(cluster: &ClusterArgs, output: &OutputArgs, args: ExplainArgs) -> anyhow::Result<bool> {
    let request = latest::ExplainRequest {
        pod: args.pod.unwrap_or_default(),
        selector: args.selector.clone().unwrap_or_default(),
        namespace: cluster.namespace()?,
        all_namespaces: args.all_namespaces,
        rules: cluster.wire_rules(),
        nodes: args.nodes,
        scores: wire_scores(args.scores),
        allow: output.allowed_codes(),
        share_answers: output.format != Format::Sarif,
        ..Default::default()
    }
    .with_settings(cluster.settings()?);
    let named = Some(&request.pod).filter(|text| !text.is_empty());
    let question = Question {
        namespace: if request.all_namespaces { String::new() } else { request.namespace.clone() },
        named: named.map(|text| Reference::parse(text).unwrap_or_else(|| Reference::new("pod", text))),
    };
    // Whatever the rules, the pods to explain must be read.
    let needs = Needs::new(Rules::All, &[]).or_only(&request.namespace).with_evidence(question);
    let mut report = Backend::open(cluster, needs)?.explain(request)?;
    if let Some(context) = &cluster.context {
        for row in &mut report.workloads {
            for fix in row.fixes.iter_mut().chain(row.scale_up.iter_mut().flat_map(|scale_up| &mut scale_up.fixes)) {
                fix.command = fix.command.take().and_then(|command| in_context(&command, context));
            }
        }
    }
    let advice = if args.all_namespaces { "" } else { " Use -A for every namespace, or name a pod or a workload." };
    let if_none = format!("No pod is Pending here, and Berth sees no workload that lacks pods.{advice}");
    let draw = |page: &mut Page| render::explain(page, &report, &if_none);
    emit(output, &Unshared(&report), output.passes_check(&report), || sarif::with_verdicts(&report), draw)
}

pub(super) fn wire_scores(scores: Scores) -> i32 {
    if scores == Scores::All { latest::Scores::All } else { latest::Scores::Unspecified }.into()
}

pub(super) fn capacity(cluster: &ClusterArgs, output: &OutputArgs, args: CapacityArgs) -> anyhow::Result<bool> {
    cluster.check_stdin([&args.files, &args.add_nodes])?;
    anyhow::ensure!(cluster.rules() == Rules::All, "capacity needs all rules, since the node rules count no room");
    let (mut input, mut origins) = (documents(&args.files)?, Origins::default());
    input.extend(args.kustomize.map(|folder| kustomization(&folder, &mut origins)).transpose()?);
    let request = latest::CapacityRequest {
        documents: input,
        workload: args.workload.unwrap_or_default(),
        namespace: cluster.namespace()?,
        allow: output.allowed_codes(),
        add_nodes: documents(&args.add_nodes)?,
        ..Default::default()
    }
    .with_settings(cluster.settings()?);
    let mut report = Backend::open(cluster, Needs::new(Rules::All, &[]).or_only(&request.namespace).with_apis())?
        .capacity(request)?;
    origins.relocate_findings(&mut report.findings);
    let is_checked = report.workloads.iter().all(|workload| output.passes(&[], &workload.not_checked));
    let passes = output.heed_staleness(report.stale) && output.passes(&report.findings, &[]) && is_checked;
    emit(output, &report, passes, || report.findings.clone(), |page| render::capacity(page, &report))
}

pub(super) fn audit(cluster: &ClusterArgs, output: &OutputArgs, args: &AuditArgs) -> anyhow::Result<bool> {
    let is_named = cluster.namespace.is_some() && !args.all_namespaces;
    let question =
        Question { namespace: cluster.namespace.clone().filter(|_| is_named).unwrap_or_default(), named: None };
    let (needs, own_namespace) = (Needs::new(cluster.rules(), &[]).with_evidence(question), cluster.namespace()?);
    let backend = Backend::open(cluster, if args.all_namespaces { needs } else { needs.or_only(&own_namespace) })?;
    let namespace = if is_named || backend.has_only_own_pods() { own_namespace.clone() } else { String::new() };
    let (rules, allow) = (cluster.wire_rules(), output.allowed_codes());
    let request =
        latest::AuditRequest { namespace, rules, allow, ..Default::default() }.with_settings(cluster.settings()?);
    let report = match backend.audit(request.clone()) {
        Err(error) if !args.all_namespaces && request.namespace.is_empty() && is_denied(&error) => {
            let report = backend.audit(latest::AuditRequest { namespace: own_namespace.clone(), ..request })?;
            warn(&format!("you may not list the pods of all namespaces, so this is for {own_namespace} alone"));
            report
        }
        report => report?,
    };
    let passes = output.heed_staleness(report.stale) && output.passes(&report.findings, &report.not_checked);
    emit(output, &report, passes, || report.findings.clone(), |page| render::audit(page, &report))
}

fn is_denied(error: &anyhow::Error) -> bool {
    error.is::<super::remote::Denied>() || matches!(error.downcast_ref(), Some(advise::Error::Unseen(_)))
}

pub(super) fn snapshot(args: &ClusterArgs) -> anyhow::Result<bool> {
    let mut snapshot = Snapshot::default();
    let mut cluster = args.load(&Needs::whole(args.rules()), &mut |kind, tree| snapshot.add(kind, tree))?;
    match args.capabilities(&cluster) {
        Ok(capabilities) => cluster.set_capabilities(capabilities),
        Err(cause) => {
            warn(&format!("the snapshot will not say which APIs the cluster serves: {cause:#}"));
        }
    }
    if args.kube_version.is_some() {
        cluster.set_capabilities(Capabilities { kube_version: args.kube_version.clone(), ..cluster.capabilities() });
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    ignoring_broken_pipe(snapshot.write(&cluster, &mut out).and_then(|()| out.flush())).map(|()| true)
}

pub(super) fn files(command: &Command, cluster: &ClusterArgs) -> sarif::Files {
    let input = match command {
        Command::Check(args) => Some(&args.input),
        Command::Lint(input) => Some(input),
        _ => None,
    };
    let chart = input.and_then(|input| input.chart.as_ref()).map(PathBuf::from).filter(|path| path.is_dir());
    let given =
        input.into_iter().flat_map(|input| &input.files).chain(&cluster.from).filter(|path| *path != Path::new("-"));
    let first =
        || given.into_iter().find_map(|path| files::expand(std::slice::from_ref(path)).ok()?.into_iter().next());
    let kustomization = input.and_then(|input| Some(input.kustomize.as_ref()?.join("kustomization.yaml")));
    sarif::Files { first: chart.as_ref().map(|chart| chart.join("Chart.yaml")).or(kustomization).or_else(first), chart }
}

/// Returns whether the report `passes`.
pub(super) fn emit(
    output: &OutputArgs,
    report: &impl serde::Serialize,
    passes: bool,
    findings: impl FnOnce() -> Vec<Finding>,
    draw: impl Fn(&mut Page),
) -> anyhow::Result<bool> {
    let draw = |page: &mut Page| {
        draw(page);
        page.agree_with(passes, if output.strict { "Fails under --strict" } else { "Fails without --accept" });
    };
    match output.format {
        Format::Json => print_json(report)?,
        Format::Sarif => print_json(&sarif::log(&findings(), &output.files))?,
        _ => print_page(output, &draw)?,
    }
    Ok(passes)
}
