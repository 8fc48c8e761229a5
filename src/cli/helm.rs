//! Runs the real `helm`, and gathers the values that it rendered from.

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context;

use super::args::{ClusterArgs, InputArgs};
use crate::api::latest::{self, CheckRequest, Document};
use crate::manifest::{Input, Secrets, json};
use crate::model::{Capabilities, DEFAULT_KUBE_VERSION};

pub(super) struct Chart<'a> {
    name: &'a str,
    args: &'a InputArgs,
    cluster: Capabilities,
    /// The flags by which helm reaches the same live cluster, where there is one.
    connection: Option<Vec<OsString>>,
    release: Release,
}

enum Release {
    /// With the values that an upgrade would take from it, as JSON.
    Deployed(Option<String>),
    Absent,
    Unknown,
}

fn flags<'v>(name: &str, values: impl IntoIterator<Item = &'v String>) -> Vec<OsString> {
    values.into_iter().map(|value| format!("--{name}={value}").into()).collect()
}

impl<'a> Chart<'a> {
    /// `None` without `--chart`.
    pub fn new(cluster: &ClusterArgs, args: &'a InputArgs, mut capabilities: Capabilities) -> Option<Self> {
        capabilities.kube_version = cluster.kube_version.clone().or(capabilities.kube_version);
        Some(Self {
            name: args.chart.as_ref()?,
            args,
            cluster: capabilities,
            connection: None,
            release: Release::Unknown,
        })
    }

    /// Lets helm read the release and answer `lookup`, if the cluster is a live one that it can be told of.
    pub fn connect(&mut self, cluster: &ClusterArgs, namespace: &str) {
        if !cluster.is_live() || cluster.kube_cluster.is_some() || cluster.user.is_some() {
            return;
        }
        let mut connection = flags("kube-context", &cluster.context);
        connection.extend(flags("kube-as-user", &cluster.impersonate));
        connection.extend(flags("kube-as-group", &cluster.impersonate_groups));
        connection.extend(cluster.kubeconfig.iter().flat_map(|path| [OsString::from("--kubeconfig"), path.into()]));
        let mut options =
            [connection.clone(), vec![format!("--namespace={namespace}").into(), "--output=json".into()]].concat();
        // With --reuse-values helm also keeps the defaults of the chart that is deployed.
        options.extend(self.args.reuse_values.then(|| "--all".into()));
        self.release = match helm(&["get", "values"], &options, &[self.args.release.as_ref()]) {
            Ok(values) => {
                Release::Deployed(Some(String::from_utf8_lossy(&values).into_owned()).filter(|_| self.reuses_values()))
            }
            Err(cause) if cause.to_string().ends_with("release: not found") => Release::Absent,
            Err(_) => Release::Unknown,
        };
        // In the cluster, helm would go by the cluster's version.
        self.connection = cluster.kube_version.is_none().then_some(connection);
    }

    pub fn is_deployed(&self) -> bool {
        matches!(self.release, Release::Deployed(_))
    }

    /// `helm upgrade` takes the stored values when it is told to, and when it is given no others.
    fn reuses_values(&self) -> bool {
        let args = self.args;
        let has_values = !args.values.is_empty() || !self.sets().is_empty();
        !args.reset_values && (args.reuse_values || args.reset_then_reuse_values || !has_values)
    }

    fn stored_values(&self) -> Option<&str> {
        if let Release::Deployed(values) = &self.release { values.as_deref() } else { None }
    }

    fn sets(&self) -> Vec<OsString> {
        let args = self.args;
        [flags("set", &args.set), flags("set-string", &args.set_string), flags("set-json", &args.set_json)].concat()
    }

    /// The values of the `--set` flags and of the release, which helm and the API server may quote.
    pub fn secrets(&self) -> Secrets {
        let mut secrets = Secrets::default();
        let flags = [&self.args.set, &self.args.set_string, &self.args.set_json].into_iter().flatten();
        for assignment in flags.flat_map(|flag| flag.split(',')) {
            secrets.add(assignment.split_once('=').map_or(assignment, |(_, value)| value));
        }
        if let Some(Ok(values)) = self.stored_values().map(json::parse) {
            secrets.add_all(&values);
        }
        secrets
    }

    /// Adds its manifests to `request`. Its own values go before the files, and the `--set` flags after them.
    pub fn add_to(&self, request: CheckRequest, is_upgrade: bool) -> anyhow::Result<CheckRequest> {
        let rendered = self.render(request, is_upgrade);
        rendered.map_err(|cause| anyhow::anyhow!("{}", self.secrets().remove_from(&format!("{cause:#}"))))
    }

    fn render(&self, mut request: CheckRequest, is_upgrade: bool) -> anyhow::Result<CheckRequest> {
        let Self { name, args, cluster, .. } = self;
        let (sets, version) = (self.sets(), flags("version", &args.chart_version));
        // Only its owner can read it, where anyone can read a command line.
        let mut stored_file = tempfile::NamedTempFile::new().context("cannot make a temporary file")?;
        stored_file.write_all(self.stored_values().unwrap_or_default().as_bytes())?;
        let files = [stored_file.path()].into_iter().chain(args.values.iter().map(|path| path.as_path()));
        let files = files.flat_map(|path| [OsString::from("--values"), path.into()]);
        let mut options: Vec<OsString> = files.chain(sets.clone()).chain(version.clone()).collect();
        options.push(format!("--namespace={}", request.namespace).into());
        options
            .push(format!("--kube-version={}", cluster.kube_version.as_deref().unwrap_or(DEFAULT_KUBE_VERSION)).into());
        options.extend(flags("api-versions", &cluster.api_versions));
        // Helm creates the definitions in crds/ only when it installs.
        options.push(if is_upgrade { "--is-upgrade" } else { "--include-crds" }.into());

        let operands = [args.release.as_ref(), name.as_ref()];
        // In the cluster helm also fails over what Berth reports better, such as a kind that is not served.
        let with_lookups = self.connection.as_ref().and_then(|connection| {
            helm(&["template", "--dry-run=server"], &[&options[..], connection].concat(), &operands).ok()
        });
        request.chart = Some(latest::Chart {
            lacks_stored_values: matches!(self.release, Release::Unknown) && self.reuses_values(),
            lacks_lookups: with_lookups.is_none() && calls_lookup(&Path::new(name).join("templates")),
        });
        let manifests = with_lookups.map_or_else(|| helm(&["template"], &options, &operands), Ok)?;
        let document = |input: Input| Document { name: input.name, text: input.text };
        request.documents.push(document(Input::read(format!("<helm template {name}>"), manifests.as_slice())?));

        let defaults = helm(&["show", "values"], &version, &[name.as_ref()])?;
        let defaults = Input::read(format!("{}/values.yaml", name.trim_end_matches('/')), defaults.as_slice())?;
        let stored = self.stored_values().map(|values| Input::new("<stored values>", values.to_owned()));
        request.values.splice(0..0, [defaults].into_iter().chain(stored).map(document));
        if !sets.is_empty() {
            request.values.push(document(parse_sets(&sets)?));
        }
        Ok(request)
    }
}

/// Whether a template in `folder` looks up anything but a Secret, which charts do to keep a password that they made up.
fn calls_lookup(folder: &Path) -> bool {
    let is_lookup = |line: &str| line.contains("{{") && line.contains("lookup \"") && !line.contains("\"Secret\"");
    std::fs::read_dir(folder).into_iter().flatten().flatten().any(|entry| {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            return calls_lookup(&entry.path());
        }
        std::fs::read_to_string(entry.path()).is_ok_and(|text| text.lines().any(is_lookup))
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
