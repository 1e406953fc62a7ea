//! Taints and tolerations, in kubectl's spelling.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};

use crate::core::name::Text;
use crate::core::scalar::{FromScalar, scalar_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Effect {
    NoSchedule,
    /// A preference, which keeps no task away.
    PreferNoSchedule,
    NoExecute,
}

impl Effect {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl FromStr for Effect {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let mut all = [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute].into_iter();
        all.find(|effect| effect.as_str() == text)
            .ok_or_else(|| format!("the effect {text:?} is not NoSchedule, PreferNoSchedule or NoExecute"))
    }
}

/// Written `gpu=true:NoSchedule`, or with no value `gpu:NoSchedule`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: Text,
    pub value: Text,
    pub effect: Effect,
}

/// Written as a taint is. A part that is left out matches anything, and so does the key `*`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    pub key: Option<Text>,
    /// `None` is Kubernetes' operator `Exists`.
    pub value: Option<Text>,
    pub effect: Option<Effect>,
}

/// What Kubernetes puts on a cordoned node.
const CORDON: &str = "node.kubernetes.io/unschedulable";
/// The starts of the keys that mark a node which is still being set up.
const STARTUP: [&str; 6] = [
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "karpenter.sh/unregistered",
];
/// How Cilium's and the CSI drivers' start-up taints end.
const AGENT_NOT_READY: &str = "/agent-not-ready";
/// The starts of the keys that tell of one node's condition.
const CONDITIONS: [&str; 7] = [
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ToBeDeletedByClusterAutoscaler",
    "DeletionCandidateOfClusterAutoscaler",
    "karpenter.sh/disrupt",
    "aws-node-termination-handler/",
];

impl Taint {
    pub(crate) fn cordon() -> Self {
        Self { key: CORDON.parse().unwrap_or_default(), value: Text::default(), effect: Effect::NoSchedule }
    }

    pub(crate) fn is_for_startup(&self) -> bool {
        self.key.ends_with(AGENT_NOT_READY) || STARTUP.iter().any(|start| self.key.starts_with(start))
    }

    /// Whether it is known to say nothing of the other nodes of a group.
    pub(crate) fn is_transient(&self) -> bool {
        self.is_for_startup() || CONDITIONS.iter().any(|start| self.key.starts_with(start))
    }

    /// Whether it keeps away a task with these tolerations.
    pub fn repels(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !tolerations.iter().any(|own| own.tolerates(self))
    }
}

impl Toleration {
    const ANY_KEY: &str = "*";

    /// Its key and value beside a taint's, in the order in which taints sort. What it leaves open is equal.
    pub(crate) fn compare_with(&self, taint: &Taint) -> Ordering {
        let Some(key) = &self.key else { return Ordering::Equal };
        key.cmp(&taint.key)
            .then_with(|| self.value.as_ref().map_or(Ordering::Equal, |value| value.cmp(&taint.value)))
    }

    fn tolerates(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}

impl FromStr for Toleration {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let (pair, effect) =
            text.rsplit_once(':').map_or((text, None), |(pair, effect)| (pair, Some(effect)));
        let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value)));
        if key.is_empty() {
            return Err(format!("{text:?} has no key"));
        }
        Ok(Self {
            key: (key != Self::ANY_KEY).then(|| key.parse()).transpose()?,
            value: value.map(str::parse).transpose()?,
            effect: effect.map(str::parse).transpose()?,
        })
    }
}

impl FromStr for Taint {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse()? {
            Toleration { key: Some(key), value, effect: Some(effect) } => {
                Ok(Self { key, value: value.unwrap_or_default(), effect })
            }
            _ => Err(format!("{text:?} is not {}", Self::EXPECTED)),
        }
    }
}

impl fmt::Display for Toleration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.key.as_deref().unwrap_or(Self::ANY_KEY))?;
        self.value.iter().try_for_each(|value| write!(f, "={value}"))?;
        self.effect.iter().try_for_each(|effect| write!(f, ":{}", effect.as_str()))
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

impl Serialize for Taint {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl Serialize for Toleration {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

impl FromScalar for Taint {
    const EXPECTED: &str = "a taint such as gpu=true:NoSchedule";
}
scalar_type!(Taint, "string");

impl FromScalar for Toleration {
    const EXPECTED: &str = "a toleration such as gpu=true:NoSchedule, gpu or *";
}
scalar_type!(Toleration, "string");
