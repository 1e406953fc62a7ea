//! Nomad's `version` and `semver` operators. The `semver` crate cannot stand in: Nomad takes any
//! number of segments, as in a kernel's `5.15.0.1-aws`, and has its own rules for pre-releases.

use std::cmp::Ordering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dialect {
    /// A pre-release meets only a bound that is a pre-release of the same version.
    Version,
    /// A pre-release is simply lower than its release. There is no `~>`.
    Semver,
}

/// Bounds that must all hold, such as `>= 1.2, < 2`.
#[derive(Clone, Debug)]
pub(super) struct VersionRange {
    dialect: Dialect,
    bounds: Vec<(Comparison, Version)>,
}

#[derive(Clone, Copy, Debug)]
enum Comparison {
    Equal(bool),
    Order(fn(Ordering) -> bool),
    /// `~> 1.2` allows only the last stated segment to rise.
    Pessimistic,
}

/// Longer signs come first, so that `>=` is not read as `>`.
const SIGNS: [(&str, Comparison); 7] = [
    (">=", Comparison::Order(Ordering::is_ge)),
    ("<=", Comparison::Order(Ordering::is_le)),
    ("!=", Comparison::Equal(false)),
    ("~>", Comparison::Pessimistic),
    (">", Comparison::Order(Ordering::is_gt)),
    ("<", Comparison::Order(Ordering::is_lt)),
    ("=", Comparison::Equal(true)),
];

#[derive(Clone, Debug)]
struct Version {
    segments: Vec<u64>,
    prerelease: Vec<Identifier>,
}

/// Numbers sort before words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Identifier {
    Number(u64),
    Word(String),
}

impl VersionRange {
    pub(super) fn parse(text: &str, dialect: Dialect) -> Result<Self, String> {
        let bound = |bound: &str| {
            let bound = bound.trim();
            let signed =
                SIGNS.iter().find_map(|(sign, comparison)| Some((*comparison, bound.strip_prefix(sign)?)));
            match signed.unwrap_or((Comparison::Equal(true), bound)) {
                (Comparison::Pessimistic, _) if dialect == Dialect::Semver => None,
                (comparison, version) => Some((comparison, Version::parse(version.trim_start())?)),
            }
        };
        let bounds = text.split(',').map(bound).collect::<Option<_>>();
        let bounds =
            bounds.ok_or_else(|| format!("{text:?} is not a range of versions such as \">= 1.2, < 2\""))?;
        Ok(Self { dialect, bounds })
    }

    pub(super) fn contains(&self, text: &str) -> bool {
        let Some(version) = Version::parse(text) else { return false };
        self.bounds.iter().all(|(comparison, bound)| {
            let is_comparable = self.dialect == Dialect::Semver
                || version.is_release()
                || !bound.is_release() && version.compare_segments(bound).is_eq();
            let order = version.compare(bound);
            match comparison {
                Comparison::Equal(wanted) => order.is_eq() == *wanted,
                Comparison::Order(holds) => is_comparable && holds(order),
                Comparison::Pessimistic => {
                    let mut fixed = 0..bound.segments.len() - 1;
                    is_comparable
                        && version.is_release() == bound.is_release()
                        && order.is_ge()
                        && fixed.all(|at| version.segment(at) == bound.segment(at))
                }
            }
        })
    }
}

impl Version {
    fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix('v').unwrap_or(text);
        let text = text.split_once('+').map_or(text, |(version, _build)| version);
        let (numbers, suffix) =
            text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
        let identifier = |part: &str| {
            let is_legal =
                !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || "-~".contains(c));
            is_legal.then(|| part.parse().map_or_else(|_| Identifier::Word(part.into()), Identifier::Number))
        };
        let prerelease = match suffix {
            "" => Vec::new(),
            _ => suffix
                .strip_prefix('-')
                .unwrap_or(suffix)
                .split('.')
                .map(identifier)
                .collect::<Option<_>>()?,
        };
        let segments = numbers.split('.').map(|segment| segment.parse().ok()).collect::<Option<_>>()?;
        Some(Self { segments, prerelease })
    }

    fn is_release(&self) -> bool {
        self.prerelease.is_empty()
    }

    fn segment(&self, at: usize) -> u64 {
        self.segments.get(at).copied().unwrap_or(0)
    }

    fn compare_segments(&self, other: &Self) -> Ordering {
        let places = 0..self.segments.len().max(other.segments.len());
        places.clone().map(|at| self.segment(at)).cmp(places.map(|at| other.segment(at)))
    }

    fn compare(&self, other: &Self) -> Ordering {
        self.compare_segments(other)
            .then_with(|| (self.is_release(), &self.prerelease).cmp(&(other.is_release(), &other.prerelease)))
    }
}
