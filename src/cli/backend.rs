//! Who answers a command: this process, from a cluster that it has loaded, or a running server.

use std::io::{IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use super::args::{self, ClusterArgs};
use super::output::note;
use super::remote::{Remote, runtime};
use crate::advise::{self, Context, Error};
use crate::advise::{ApiServer, Call, Live, Reply, Settings};
use crate::api::latest;
use crate::index::Cluster;
use crate::kinds::EVIDENCE_KINDS;
use crate::kinds::{DEFAULT_NAMESPACE, Kind, read_scheduler_config};
use crate::manifest::Tree;
use crate::manifest::{Input, Secrets};
use crate::model::words::count;
use crate::model::{Capabilities, Name, SchedulerConfig, Sight};
use crate::place::{Policy, Rules};
use crate::serve::Budget;
use crate::simulate::Allowance;
use crate::source::access::Access;
use crate::source::connection::Connection;
use crate::source::evidence::{self, Question};
use crate::source::saved;
use crate::source::{self, discovery, dry_run, dump, files, list, policy_file};

const API_SERVER_TIMEOUT: Duration = Duration::from_secs(30);
/// What an answer may take, beside the cluster.
const MEMORY_BYTES: usize = (8_u64 << 30) as usize;
/// Work that ends sooner shows no progress.
pub(super) const QUIET_FOR: Duration = Duration::from_millis(500);

impl ClusterArgs {
    pub(super) fn check_one_source(&self) -> anyhow::Result<()> {
        // With --remote they give the namespace, and perhaps the token.
        let is_live = (self.kubeconfig.is_some() || self.context.is_some()) && self.remote.is_none();
        anyhow::ensure!(!self.send_token || self.remote.is_some(), "--send-token is for --remote");
        let sources = [
            (!self.from.is_empty(), "--from"),
            (self.remote.is_some(), "--remote"),
            (self.demo, "--demo"),
            (is_live, "--kubeconfig or --context"),
        ];
        let given: Vec<&str> = sources.into_iter().filter_map(|(is_given, flag)| is_given.then_some(flag)).collect();
        anyhow::ensure!(given.len() <= 1, "{} each name a cluster; give one", given.join(" and "));
        Ok(())
    }

    /// `paths` are those of the command's own flags.
    pub(super) fn check_stdin<'a>(&'a self, paths: impl IntoIterator<Item = &'a Vec<PathBuf>>) -> anyhow::Result<()> {
        let lists = paths.into_iter().chain([&self.from, &self.pools, &self.instance_types]);
        let all = lists.flatten().chain(&self.scheduler_config);
        let readers = all.filter(|path| *path == Path::new("-")).count();
        anyhow::ensure!(readers <= 1, "standard input can be read only once; give `-` for one flag");
        Ok(())
    }

    /// What people call the cluster.
    pub(super) fn name(&self) -> String {
        match (&self.remote, self.from.first()) {
            (Some(url), _) => url.rsplit(['@', '/']).find(|part| !part.is_empty()).unwrap_or_default().to_owned(),
            (None, Some(path)) => path.display().to_string(),
            (None, None) if self.demo => "demo".to_owned(),
            (None, None) => self.access().context_name().unwrap_or_else(|| "in-cluster".to_owned()),
        }
    }

    pub(super) fn is_live(&self) -> bool {
        self.from.is_empty() && self.remote.is_none() && !self.demo
    }

    pub(super) fn rules(&self) -> Rules {
        if self.rules == args::Rules::Node { Rules::Node } else { Rules::All }
    }

    pub(super) fn wire_rules(&self) -> i32 {
        if self.rules == args::Rules::Node { latest::Rules::Node } else { latest::Rules::All }.into()
    }

    /// The scheduler's configuration is read here first, so that a fault is told with the file's name.
    pub(super) fn settings(&self) -> anyhow::Result<Settings> {
        Ok(Settings {
            admission_plugins: self.admission_plugins.map(|plugins| plugins.to_string()).unwrap_or_default(),
            kube_version: self.kube_version.clone().unwrap_or_default(),
            scheduler_config: self.scheduler_config()?.map(|(text, _)| text).unwrap_or_default(),
            pools: documents(&self.pools)?,
            instance_types: documents(&self.instance_types)?,
        })
    }

    /// With its text.
    pub(super) fn scheduler_config(&self) -> anyhow::Result<Option<(String, SchedulerConfig)>> {
        let Some(path) = &self.scheduler_config else { return Ok(None) };
        let input = files::read(path)?;
        let config = read_scheduler_config(&input)?;
        Ok(Some((input.text, config)))
    }

    /// Of the cluster that `load` has returned.
    pub(super) fn capabilities(&self, cluster: &Cluster) -> anyhow::Result<Capabilities> {
        if self.is_live() && cluster.capabilities().resources.is_empty() {
            return runtime()?.block_on(discovery::capabilities(self.connection()?));
        }
        Ok(cluster.capabilities())
    }

    pub(super) fn access(&self) -> Access {
        Access {
            kubeconfig: self.kubeconfig.clone(),
            context: self.context.clone(),
            cluster: self.kube_cluster.clone(),
            user: self.user.clone(),
            impersonate: self.impersonate.clone(),
            impersonate_groups: self.impersonate_groups.clone(),
            request_timeout: self.request_timeout.filter(|timeout| !timeout.is_zero()).unwrap_or(API_SERVER_TIMEOUT),
        }
    }

    /// One connection for the whole command, so that a credential plugin runs once.
    fn connection(&self) -> anyhow::Result<&Connection> {
        if let Some(connection) = self.connection.get() {
            return Ok(connection);
        }
        let connection = runtime()?.block_on(Connection::open(self.access()))?;
        Ok(self.connection.get_or_init(|| connection))
    }

    /// Whether kubectl with these flags would reach the same API server, and default to the same namespace.
    pub(super) fn is_reached_by(&self, kubeconfig: Option<&str>, context: Option<&str>) -> anyhow::Result<bool> {
        let kubeconfig = kubeconfig.map(PathBuf::from).or(self.kubeconfig.clone());
        let access =
            Access { kubeconfig, context: context.map(str::to_owned), cluster: None, user: None, ..self.access() };
        let (connection, Ok(other)) = (self.connection()?, runtime()?.block_on(Connection::open(access))) else {
            return Ok(false);
        };
        Ok(connection.url == other.url && (self.namespace.is_some() || connection.namespace == other.namespace))
    }

    /// The namespace of objects that name none.
    pub(super) fn namespace(&self) -> anyhow::Result<String> {
        match &self.namespace {
            Some(namespace) => Ok(namespace.clone()),
            None if self.is_live() => Ok(self.connection()?.namespace.clone()),
            None if self.remote.is_some() => {
                Ok(self.access().namespace()?.unwrap_or_else(|| DEFAULT_NAMESPACE.to_owned()))
            }
            None => Ok(DEFAULT_NAMESPACE.to_owned()),
        }
    }

    /// Reads the cluster once. `observe` sees each object.
    pub(super) fn load(&self, needs: &Needs, observe: &mut dyn FnMut(Kind, &Tree)) -> anyhow::Result<Cluster> {
        let Needs { rules, ref unused, ref namespaces, needs_apis, ref question } = *needs;
        self.check_one_source()?;
        let progress = ProgressBar::new_spinner()
            .with_style(ProgressStyle::with_template("{spinner} reading the cluster: {human_pos} objects")?);
        let mut seen = 0;
        let mut observe = |kind: Kind, tree: &Tree| {
            seen += 1;
            if seen % 100 == 0 && progress.elapsed() > QUIET_FOR {
                progress.set_position(seen);
            }
            observe(kind, tree);
        };
        let cluster = if self.demo {
            dump::load([Ok(source::demo().into())], rules, &mut observe).map_err(Into::into)
        } else if self.is_live() {
            let kinds: Vec<Kind> = source::kinds(rules).iter().copied().filter(|kind| !unused.contains(kind)).collect();
            let connection = self.connection()?;
            runtime()?.block_on(async {
                let mut cluster = list::load(connection, &kinds, namespaces, needs_apis, &mut observe).await?;
                if let Some(question) = question.as_ref().filter(|_| rules == Rules::All) {
                    evidence::load(connection, &mut cluster, question).await;
                }
                Ok(cluster)
            })
        } else {
            let (cluster, skipped) = saved::load(&self.from, rules, &mut observe)?;
            self.saved_at.get_or_init(|| cluster.now());
            if skipped > 0 {
                progress.suspend(|| {
                    note(&format!("skipped {} of the bundle, with nothing that Berth reads", count(skipped, "file")));
                });
            }
            Ok(cluster)
        };
        progress.finish_and_clear();
        cluster
    }
}

/// How much of the cluster a command needs.
#[derive(Clone)]
pub(super) struct Needs {
    rules: Rules,
    /// A live cluster is not asked for these.
    unused: Vec<Kind>,
    /// The namespaces that will do where the whole cluster may not be listed.
    namespaces: Vec<Name>,
    /// It applies objects, whose kinds the cluster may not serve.
    needs_apis: bool,
    /// It says what is not running, for which some events and failed pods are read.
    question: Option<Question>,
}

impl Needs {
    pub fn whole(rules: Rules) -> Self {
        Self { rules, unused: Vec::new(), namespaces: Vec::new(), needs_apis: false, question: None }
    }

    pub fn new(rules: Rules, unused: &[Kind]) -> Self {
        Self { unused: [unused, &EVIDENCE_KINDS].concat(), ..Self::whole(rules) }
    }

    pub fn with_evidence(self, question: Question) -> Self {
        Self { question: Some(question), ..self }
    }

    pub fn with(mut self, kind: Kind) -> Self {
        self.unused.retain(|unused| *unused != kind);
        self
    }

    pub fn with_apis(self) -> Self {
        Self { needs_apis: true, ..self }
    }

    pub fn or_only(self, namespace: &str) -> Self {
        Self { namespaces: vec![namespace.into()], ..self }
    }
}

pub(super) enum Backend<'a> {
    Local(Box<Local<'a>>),
    Remote(Box<Remote>),
}

pub(super) struct Local<'a> {
    args: &'a ClusterArgs,
    needs: Needs,
    /// The process soon ends, and taking a large index apart would only delay that.
    cluster: ManuallyDrop<Cluster>,
    policy: Policy,
    /// These are taken out of the API server's answers.
    secrets: Secrets,
}

impl Local<'_> {
    fn ask<Q: Clone, R>(&self, request: Q, answer: impl Fn(Context<'_>, Q) -> Result<R, Error>) -> anyhow::Result<R> {
        let live = self.args.is_live().then_some(Live { api_server: self.args, secrets: &self.secrets });
        let ask = |cluster: &Cluster, request: Q| {
            within_budget(|allowance| {
                answer(Context { cluster, policy: &self.policy, allowance, live: live.as_ref() }, request)
            })
        };
        let again = (*self.cluster.sight() != Sight::All).then(|| request.clone());
        match (ask(&self.cluster, request)?, again) {
            // Only reading the manifests shows which namespaces they are for.
            (Err(Error::Unseen(all)), Some(request)) if !all.is_empty() => {
                let needs = Needs { namespaces: all.into_iter().collect(), ..self.needs.clone() };
                Ok(ask(&self.args.load(&needs, &mut |_, _| {})?, request)??)
            }
            (answer, _) => Ok(answer?),
        }
    }
}

/// Work that was stopped may have passed over a part, so what it returns then is no answer.
pub(super) fn within_budget<T>(work: impl FnOnce(&Allowance) -> T) -> anyhow::Result<T> {
    let budget = Budget::start(MEMORY_BYTES)?;
    let allowance = budget.allowance(None);
    let outcome = work(&allowance);
    match allowance.refusal() {
        Some(why) => anyhow::bail!("{why}"),
        None => Ok(outcome),
    }
}

impl ApiServer for ClusterArgs {
    fn send(&self, calls: &[Call]) -> Vec<Reply> {
        let sent =
            self.connection().and_then(|connection| Ok(runtime()?.block_on(dry_run::send_all(connection, calls))));
        sent.unwrap_or_else(|cause| vec![Reply::NoAnswer(format!("no answer: {cause:#}")); calls.len()])
    }
}

macro_rules! calls {
    ($($call:ident($request:ident) -> $response:ident;)*) => {
        $(pub fn $call(&self, request: latest::$request) -> anyhow::Result<latest::$response> {
            match self {
                Self::Local(local) => local.ask(request, advise::$call),
                Self::Remote(remote) => remote.call(request, async |client, request| client.$call(request).await),
            }
        })*
    };
}

impl<'a> Backend<'a> {
    pub fn open(args: &'a ClusterArgs, needs: Needs) -> anyhow::Result<Self> {
        args.check_one_source()?;
        if args.remote.is_some() {
            anyhow::ensure!(args.policy.is_none(), "--policy has no effect with --remote: the server applies its own");
            return Ok(Self::Remote(Box::new(Remote::new(args)?)));
        }
        let policy = args.policy.as_deref().map(policy_file::load).transpose()?.unwrap_or_default();
        let cluster = ManuallyDrop::new(args.load(&needs, &mut |_, _| {})?);
        Ok(Self::Local(Box::new(Local { args, needs, cluster, policy, secrets: Secrets::default() })))
    }

    /// Gives back the cluster's memory, for a process that goes on to another.
    pub fn close(self) {
        if let Self::Local(local) = self {
            ManuallyDrop::into_inner(local.cluster);
        }
    }

    pub fn has_only_own_pods(&self) -> bool {
        matches!(self, Self::Local(local) if local.cluster.has_only_own_pods())
    }

    pub fn capabilities(&self) -> anyhow::Result<Capabilities> {
        match self {
            Self::Local(local) => local.args.capabilities(&local.cluster),
            Self::Remote(remote) => remote.capabilities(),
        }
    }

    /// A server tells no `progress`.
    pub fn each(
        &self,
        request: latest::EachRequest,
        progress: &(dyn Fn(usize, usize) + Sync),
    ) -> anyhow::Result<latest::EachResponse> {
        match self {
            Self::Local(local) => local.ask(request, |context, request| advise::each(context, request, progress)),
            Self::Remote(remote) => remote.call(request, async |client, request| client.what_if_each(request).await),
        }
    }

    pub fn hide(&mut self, secrets: Secrets) {
        if let Self::Local(local) = self {
            local.secrets = secrets;
        }
    }

    calls! {
        check(CheckRequest) -> CheckResponse;
        what_if(WhatIfRequest) -> WhatIfResponse;
        plan(PlanRequest) -> PlanResponse;
        upgrade(UpgradeRequest) -> PlanResponse;
        scale_down(ScaleDownRequest) -> ScaleDownResponse;
        capacity(CapacityRequest) -> CapacityResponse;
        explain(ExplainRequest) -> CheckResponse;
        audit(AuditRequest) -> AuditResponse;
    }
}

pub(super) fn documents(paths: &[PathBuf]) -> anyhow::Result<Vec<latest::Document>> {
    if paths.iter().any(|path| path == Path::new("-")) && std::io::stdin().is_terminal() {
        writeln!(std::io::stderr(), "reading manifests from standard input; end them with Ctrl-D").ok();
    }
    files::expand(paths)?.iter().map(|path| Ok(document(files::read(path)?))).collect()
}

fn document(input: Input) -> latest::Document {
    latest::Document { name: input.name, text: input.text }
}
