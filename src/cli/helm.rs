//! Runs the real `helm`, and gathers the values that it rendered from.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use anyhow::Context;

use super::args::InputArgs;
use crate::api::latest::{CheckRequest, Document};
use crate::manifest::{Input, Secrets};
use crate::model::{Capabilities, DEFAULT_KUBE_VERSION};

pub(super) struct Chart<'a> {
    name: &'a str,
    args: &'a InputArgs,
    cluster: Capabilities,
}

fn flags<'v>(name: &str, values: impl IntoIterator<Item = &'v String>) -> Vec<OsString> {
    values.into_iter().map(|value| format!("--{name}={value}").into()).collect()
}

impl<'a> Chart<'a> {
    /// `None` without `--chart`.
    pub fn new(
        cluster: &super::args::ClusterArgs,
        args: &'a InputArgs,
        mut capabilities: Capabilities,
    ) -> Option<Self> {
        capabilities.kube_version = cluster.kube_version.clone().or(capabilities.kube_version);
        Some(Self { name: args.chart.as_ref()?, args, cluster: capabilities })
    }

    /// Adds its manifests to `request`. Its own values go before the files, and the `--set` flags after them.
    pub fn add_to(&self, request: CheckRequest, is_upgrade: bool) -> anyhow::Result<CheckRequest> {
        let rendered = self.render(request, is_upgrade);
        rendered.map_err(|cause| anyhow::anyhow!("{}", self.secrets().remove_from(&format!("{cause:#}"))))
    }

    /// The values of the `--set` flags, which helm and the API server may quote.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let flags = [&self.args.set, &self.args.set_string, &self.args.set_json].into_iter().flatten();
        for assignment in flags.flat_map(|flag| flag.split(',')) {
            secrets.add(assignment.split_once('=').map_or(assignment, |(_, value)| value));
        }
        secrets
    }

    fn render(&self, mut request: CheckRequest, is_upgrade: bool) -> anyhow::Result<CheckRequest> {
        let Self { name, args, cluster } = self;
        let sets = [flags("set", &args.set), flags("set-string", &args.set_string), flags("set-json", &args.set_json)]
            .concat();
        let version = flags("version", &args.chart_version);
        let files = args.values.iter().flat_map(|path| [OsString::from("--values"), path.into()]);
        let mut options: Vec<OsString> = files.chain(sets.clone()).chain(version.clone()).collect();
        options.push(format!("--namespace={}", request.namespace).into());
        options
            .push(format!("--kube-version={}", cluster.kube_version.as_deref().unwrap_or(DEFAULT_KUBE_VERSION)).into());
        options.extend(flags("api-versions", &cluster.api_versions));
        options.extend(is_upgrade.then(|| "--is-upgrade".into()));

        let document = |input: Input| Document { name: input.name, text: input.text };
        let manifests = helm(&["template"], &options, &[args.release.as_ref(), name.as_ref()])?;
        request.documents.push(document(Input::read(format!("<helm template {name}>"), manifests.as_slice())?));
        let defaults = helm(&["show", "values"], &version, &[name.as_ref()])?;
        request.values.insert(
            0,
            document(Input::read(format!("{}/values.yaml", name.trim_end_matches('/')), defaults.as_slice())?),
        );
        if !sets.is_empty() {
            request.values.push(document(parse_sets(&sets)?));
        }
        Ok(request)
    }
}

/// Has helm itself read the `--set` syntax, through a chart that prints its values.
fn parse_sets(sets: &[OsString]) -> anyhow::Result<Input> {
    let chart = tempfile::tempdir().context("cannot make a temporary folder")?;
    std::fs::create_dir(chart.path().join("templates"))?;
    std::fs::write(chart.path().join("Chart.yaml"), "apiVersion: v2\nname: values\nversion: 0.0.0\n")?;
    std::fs::write(chart.path().join("templates/values.yaml"), "values: {{ toYaml .Values | nindent 2 }}")?;
    let printed = String::from_utf8(helm(&["template"], sets, &[chart.path().as_os_str()])?)?;
    let values: Vec<&str> = printed.lines().filter_map(|line| line.strip_prefix("  ")).collect();
    Ok(Input::new("--set", values.join("\n")))
}

fn helm(verb: &[&str], options: &[OsString], operands: &[&OsStr]) -> anyhow::Result<Vec<u8>> {
    // As a helm plugin, Berth is told which helm called it.
    let program = std::env::var_os("HELM_BIN").unwrap_or_else(|| "helm".into());
    let output = Command::new(program).args(verb).args(options).arg("--").args(operands).stdin(Stdio::null()).output();
    let output = output.context("--chart needs helm on the PATH; see https://helm.sh/docs/intro/install/")?;
    anyhow::ensure!(
        output.status.success(),
        "helm {} failed: {}",
        verb.join(" "),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(output.stdout)
}
