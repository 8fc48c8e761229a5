//! Runs the real `helm`, and gathers the values that it rendered from.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Stdio};

use anyhow::Context;

use super::args::InputArgs;
use crate::manifest::Input;
use crate::model::{Capabilities, DEFAULT_KUBE_VERSION};

pub(super) struct Rendered {
    pub manifests: Input,
    /// The chart's own values, which every values file overrides.
    pub defaults: Input,
    /// What the `--set` flags say, which overrides every values file.
    pub overrides: Option<Input>,
}

pub(super) fn render(
    chart: &str,
    args: &InputArgs,
    namespace: &str,
    cluster: &Capabilities,
) -> anyhow::Result<Rendered> {
    let flags = |name: &str, values: &[String]| {
        values.iter().map(|value| OsString::from(format!("--{name}={value}"))).collect::<Vec<_>>()
    };
    let sets =
        [flags("set", &args.set), flags("set-string", &args.set_string), flags("set-json", &args.set_json)].concat();
    let version = flags("version", args.chart_version.as_slice());
    let files = args.values.iter().flat_map(|path| [OsString::from("--values"), path.into()]);
    let mut options: Vec<OsString> = files.chain(sets.clone()).chain(version.clone()).collect();
    options.push(format!("--namespace={namespace}").into());
    options.push(format!("--kube-version={}", cluster.kube_version.as_deref().unwrap_or(DEFAULT_KUBE_VERSION)).into());
    options.extend(flags("api-versions", &Vec::from_iter(cluster.api_versions.iter().cloned())));
    let manifests = helm(&["template"], &options, &[args.release.as_ref(), chart.as_ref()])?;
    let defaults = helm(&["show", "values"], &version, &[chart.as_ref()])?;
    Ok(Rendered {
        manifests: Input::read(format!("<helm template {chart}>"), manifests.as_slice())?,
        defaults: Input::read(format!("{}/values.yaml", chart.trim_end_matches('/')), defaults.as_slice())?,
        overrides: (!sets.is_empty()).then(|| parse_sets(&sets)).transpose()?,
    })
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
