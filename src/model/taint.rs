//! Taints and tolerations.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::EnumString, strum::IntoStaticStr)]
#[strum(const_into_str)]
pub enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub const ALL: [Self; 3] = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute];
    pub const CHOICES: &str = "NoSchedule, PreferNoSchedule or NoExecute";

    /// Whether the effect keeps pods off a node, rather than lowering its score.
    pub fn is_hard(self) -> bool {
        self != Self::PreferNoSchedule
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: Effect) -> Self {
        Self { key: key.to_owned(), value: value.to_owned(), effect }
    }

    /// A node holds at most one taint for each key and effect.
    pub fn collides_with(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.into_str())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, strum::EnumString, strum::AsRefStr)]
pub enum TolerationOperator {
    #[default]
    #[strum(serialize = "", to_string = "Equal")]
    Equal,
    Exists,
    /// The taint's value is a greater number than the toleration's.
    Gt,
    Lt,
    /// A mistake in a user's file; from a cluster, perhaps a newer Kubernetes.
    #[strum(default, transparent)]
    Unknown(String),
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum TolerationEffect {
    #[default]
    Any,
    Only(Effect),
    Unknown(String),
}

impl TolerationEffect {
    pub fn parse(text: &str) -> Self {
        match text.parse::<Effect>().ok() {
            Some(effect) => Self::Only(effect),
            None if text.is_empty() => Self::Any,
            None => Self::Unknown(text.to_owned()),
        }
    }

    pub fn covers(&self, effect: Effect) -> bool {
        match self {
            Self::Any => true,
            Self::Only(only) => *only == effect,
            Self::Unknown(_) => false,
        }
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Any => "",
            Self::Only(effect) => effect.into_str(),
            Self::Unknown(text) => text,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    /// Empty for every key.
    pub key: String,
    pub operator: TolerationOperator,
    pub value: String,
    pub effect: TolerationEffect,
    pub seconds: Option<i64>,
    /// Its `operator` is left out. That means `Equal`, though not to admission's comparisons.
    pub is_operator_implied: bool,
}

impl Toleration {
    pub fn exists(key: &str, effect: Effect) -> Self {
        let effect = TolerationEffect::Only(effect);
        Self { key: key.to_owned(), operator: TolerationOperator::Exists, effect, ..Self::default() }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.matches(&taint.key, &taint.value, taint.effect)
    }

    pub fn matches(&self, key: &str, value: &str, effect: Effect) -> bool {
        self.effect.covers(effect) && (self.key.is_empty() || self.key == key) && self.matches_value(value)
    }

    pub fn matches_value(&self, value: &str) -> bool {
        let numbers = || decimal(value).zip(decimal(&self.value));
        match self.operator {
            TolerationOperator::Equal => self.value == value,
            TolerationOperator::Exists => true,
            TolerationOperator::Gt => numbers().is_some_and(|(taint, tolerated)| taint > tolerated),
            TolerationOperator::Lt => numbers().is_some_and(|(taint, tolerated)| taint < tolerated),
            TolerationOperator::Unknown(_) => false,
        }
    }

    /// Whether its operator is `Gt` or `Lt`.
    pub fn compares(&self) -> bool {
        matches!(self.operator, TolerationOperator::Gt | TolerationOperator::Lt)
    }

    /// Upstream's isSuperset, by which admission merges tolerations and holds them to an allow-list.
    pub fn is_superset_of(&self, other: &Self) -> bool {
        self == other
            || (self.covers(other) && (self.operator == TolerationOperator::Exists || !other.is_operator_implied))
    }

    /// Whether `other` adds nothing beside this toleration.
    pub fn covers(&self, other: &Self) -> bool {
        let any_value = self.operator == TolerationOperator::Exists;
        let lasts_as_long = match self.seconds {
            Some(seconds) => other.seconds.is_some_and(|others| others <= seconds),
            None => true,
        };
        (self.key == other.key || (self.key.is_empty() && any_value))
            && (self.effect == TolerationEffect::Any || self.effect == other.effect)
            && lasts_as_long
            && (any_value || (self.operator == other.operator && self.value == other.value))
    }
}

/// Upstream's IsDecimalInteger allows no plus sign and no leading zero.
pub(super) fn decimal(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}
