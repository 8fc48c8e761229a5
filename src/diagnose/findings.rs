//! The codes of findings. They are part of the interface: add to them, and never rename one.

use crate::api::latest;
use crate::model::{Key, Pod, Problem, Rule};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case", const_into_str)]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Severity {
    /// A report from a server carries it as text.
    pub fn of(finding: &latest::Finding) -> Self {
        finding.severity.parse().unwrap_or(Self::Note)
    }
}

macro_rules! codes {
    ($($variant:ident: $name:literal, $severity:ident;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Code { $($variant),* }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// The severity that it has unless the case is graver.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }
        }
    };
}

codes! {
    InvalidField: "invalid-field", Error;
    WrongType: "wrong-type", Error;
    MisplacedField: "misplaced-field", Error;
    UnknownField: "unknown-field", Error;
    DuplicateKey: "duplicate-key", Warning;
    DuplicateObject: "duplicate-object", Warning;
    ContradictoryTerms: "contradictory-terms", Warning;
    TermMatchesNothing: "term-matches-nothing", Warning;
    TermsAreAlternatives: "terms-are-alternatives", Warning;
    RedundantTerm: "redundant-term", Warning;
    UnscorablePreference: "unscorable-preference", Warning;
    UselessPreference: "useless-preference", Warning;
    EqualWeights: "equal-weights", Note;
    SpreadMissesSelf: "spread-misses-self", Warning;
    ToleratesEverything: "tolerates-everything", Warning;
    TolerationWithoutAffinity: "toleration-without-affinity", Warning;
    AffinityWithoutToleration: "affinity-without-toleration", Warning;
    NearMissToleration: "near-miss-toleration", Warning;
    UnknownLabel: "unknown-label", Warning;
    DeprecatedLabel: "deprecated-label", Warning;
    NodeNameBypass: "node-name-bypass", Warning;
    MissingReference: "missing-reference", Error;
    PodRefused: "pod-refused", Error;
    ObjectRefused: "object-refused", Error;
    KubeletRejects: "kubelet-rejects", Error;
    NearMissScheduler: "near-miss-scheduler", Error;
    KeptByApply: "kept-by-apply", Note;
    QuotaExceeded: "quota-exceeded", Error;
    NeverAdmitted: "never-admitted", Error;
    QueueWaits: "queue-waits", Warning;
    AdmittedWithoutRoom: "admitted-without-room", Warning;
    GangWaits: "gang-waits", Error;
    DeviceTaintEvicts: "device-taint-evicts", Warning;
    ClaimRefused: "claim-refused", Error;
    ClaimNeverBinds: "claim-never-binds", Error;
    MultiAttach: "multi-attach", Error;
    PodsNotCreated: "pods-not-created", Error;
    PodsNotReady: "pods-not-ready", Error;
    PodFailed: "pod-failed", Error;
    JobFailed: "job-failed", Error;
    WantsNoPods: "wants-no-pods", Note;
    MixedArchitectures: "mixed-architectures", Warning;
    VolumeMatchFields: "volume-match-fields", Warning;
    NoWorkloads: "no-workloads", Error;
    NoOsSelector: "no-os-selector", Warning;
    SpreadSkewsOnRollout: "spread-skews-on-rollout", Warning;
    BudgetBlocksDrain: "budget-blocks-drain", Warning;
    StopsWorkload: "stops-workload", Error;
    UnusedException: "unused-exception", Note;
    NeedsPriority: "needs-priority", Note;
    Preempts: "preempts", Note;
    PreferenceOutvoted: "preference-outvoted", Warning;
    FeatureGate: "feature-gate", Warning;
    AutoscalerMaximum: "autoscaler-maximum", Note;
    AutoscaledReplicas: "autoscaled-replicas", Note;
    Injected: "injected", Note;
    Assumed: "assumed", Note;
    LimitReached: "limit-reached", Note;
    OperatorPods: "operator-pods", Note;
    SkippedCustomResources: "skipped-custom-resources", Note;
    RolloutStalls: "rollout-stalls", Warning;
    PodsKept: "pods-kept", Note;
    Suspended: "suspended", Note;
    OrderDependent: "order-dependent", Note;
    SoftTaintedOnly: "soft-tainted-only", Note;
    Autoscaler: "autoscaler", Note;
    NeedsScaleUp: "needs-scale-up", Note;
    NoPodsKnown: "no-pods-known", Note;
    TolerationNotReceived: "toleration-not-received", Warning;
    UnrenderedTolerations: "unrendered-tolerations", Note;
    PlacedHere: "placed-here", Note;
    CannotReturn: "cannot-return", Warning;
    NowhereToGo: "nowhere-to-go", Warning;
    LosesReplicas: "loses-replicas", Error;
    BudgetBypassed: "budget-bypassed", Warning;
    EvictionLoop: "eviction-loop", Error;
    ComesBack: "comes-back", Warning;
    DrainWaits: "drain-waits", Note;
    DrainHangs: "drain-hangs", Error;
    DrainRefused: "drain-refused", Error;
    LocalDataLost: "local-data-lost", Note;
    NoChange: "no-change", Warning;
    PoolOpened: "pool-opened", Warning;
    DaemonSetChange: "daemon-set-change", Warning;
    TimesAreLowerBounds: "times-are-lower-bounds", Note;
    WaitsForNodeDeletion: "waits-for-node-deletion", Warning;
    StepBlocked: "step-blocked", Error;
    StepRefused: "step-refused", Error;
    NeverEnds: "never-ends", Error;
    SetByHand: "set-by-hand", Warning;
    ReplicasUnplaced: "replicas-unplaced", Error;
    PodsWait: "pods-wait", Warning;
    MovesTwice: "moves-twice", Warning;
    MoreNodes: "more-nodes", Note;
    SingleNode: "single-node", Warning;
    SingleZone: "single-zone", Warning;
    PendingPod: "pending-pod", Error;
    PoolOpenToOthers: "pool-open-to-others", Warning;
    UntoleratedTaint: "untolerated-taint", Warning;
    MissingPoolLabel: "missing-pool-label", Warning;
    DaemonSetMissesPool: "daemon-set-misses-pool", Warning;
    PoolNearLimit: "pool-near-limit", Warning;
    PoolCannotScale: "pool-cannot-scale", Warning;
    PoolUnusable: "pool-unusable", Warning;
    SpreadImpossible: "spread-impossible", Warning;
    BlocksNodeRemoval: "blocks-node-removal", Note;
}

impl Code {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.as_str() == name)
    }

    /// Whether it sums up what the blocked pods of a report each say of themselves.
    pub fn is_about_drain(self) -> bool {
        matches!(self, Self::DrainRefused | Self::DrainHangs)
    }

    /// A finding about `object`, with no place in a file.
    pub fn about(self, object: impl Into<String>, message: impl Into<String>) -> Finding {
        let (object, message) = (object.into(), message.into());
        Finding {
            code: self,
            severity: self.severity(),
            object,
            message,
            names: Box::default(),
            pod: None,
            location: None,
        }
    }

    pub fn about_pod(self, pod: &Pod, message: impl Into<String>) -> Finding {
        Finding { pod: Some(pod.key().into()), ..self.about(format!("Pod/{}/{}", pod.namespace, pod.name), message) }
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub object: String,
    /// The `object`, if that is a pod of the cluster.
    pub pod: Option<Box<Key>>,
    pub message: String,
    /// All that the `message` sums up as "a, b, c and 27 more".
    pub names: Box<[String]>,
    pub location: Option<Box<Location>>,
}

/// A place in the input.
#[derive(Clone, Debug)]
pub struct Location {
    pub file: String,
    pub line: u32,
    pub excerpt: String,
    /// The chart's template that wrote the line.
    pub template: Option<String>,
}

impl Finding {
    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// For a message that lists only the first three of `names`, or a few more.
    pub fn naming(self, names: impl IntoIterator<Item = impl ToString>) -> Self {
        let names: Box<[String]> = names.into_iter().map(|name| name.to_string()).collect();
        if names.len() > 3 { Self { names, ..self } } else { self }
    }

    pub fn at(self, location: &Location) -> Self {
        Self { location: Some(location.clone().into()), ..self }
    }

    fn into_message(self) -> latest::Finding {
        let mut message = latest::Finding {
            code: self.code.as_str().to_owned(),
            severity: self.severity.into_str().to_owned(),
            message: self.message,
            object: self.object,
            names: self.names.into(),
            ..latest::Finding::default()
        };
        if let Some(location) = self.location {
            (message.file, message.line) = (Some(location.file), Some(location.line));
            (message.excerpt, message.source) = (Some(location.excerpt), location.template);
        }
        message
    }
}

/// A finding about a field of some workload, before it is traced to a file.
#[derive(Clone, Debug)]
pub struct Remark {
    pub code: Code,
    pub severity: Severity,
    /// From the object's root.
    pub field: String,
    pub message: String,
}

impl Remark {
    pub fn new(code: Code, field: impl Into<String>, message: impl Into<String>) -> Self {
        Self { code, severity: code.severity(), field: field.into(), message: message.into() }
    }

    pub fn of(code: Code, problem: &Problem) -> Self {
        Self::new(code, &problem.field, problem.to_string())
    }

    pub fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }

    pub fn about(self, object: impl Into<String>) -> Finding {
        self.code.about(object, self.message).with_severity(self.severity)
    }

    /// The same remark, where its field was given from the pod spec at `spec_path`.
    pub fn under(self, spec_path: &str) -> Self {
        Self { field: format!("{spec_path}.{}", self.field), ..self }
    }
}

/// The codes that the user has silenced.
#[derive(Clone, Debug, Default)]
pub struct Allowed(Vec<Code>);

impl Allowed {
    /// A rule of `notChecked` is taken too. It silences nothing, and only `--strict` minds it.
    pub fn parse<'a>(names: impl IntoIterator<Item = &'a str>) -> Result<Self, String> {
        let code = |name: &str| Code::named(name).ok_or_else(|| format!("{name:?} is not a finding code"));
        let codes = names.into_iter().map(str::trim).filter(|name| !name.is_empty() && name.parse::<Rule>().is_err());
        codes.map(code).collect::<Result<_, _>>().map(Self)
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.0.extend(&other.0);
        self
    }

    pub fn has(&self, code: Code) -> bool {
        self.0.contains(&code)
    }

    /// The findings that are not silenced, as a report carries them.
    pub fn report(&self, findings: Vec<Finding>) -> Vec<latest::Finding> {
        findings.into_iter().filter(|finding| !self.has(finding.code)).map(Finding::into_message).collect()
    }
}
