//! The names that a snapshot stores are listed in this folder, a file for each area, so that
//! none is changed by accident. They are found by walking the state's `Deserialize`.

use std::any::type_name;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fs, iter};

use evenkeel::core::state::State;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{self, DeserializeSeed, Deserializer, IntoDeserializer, Visitor};
use serde::{Deserialize, forward_to_deserialize_any};

const REGENERATE: &str = "UPDATE_SNAPSHOT_NAMES=1 cargo test --test offline snapshot_names";
const REQUIRED: &str = " (required)";
/// Users write these, and the manual and the schema state them.
const PUBLIC_FORMATS: [&str; 2] = ["::policy::", "::constraints::"];

/// A walk always ends in an error, which says what it came to.
#[derive(Debug, thiserror::Error)]
#[error("{self:?}")]
enum End {
    /// A type, and the names of its parts. Those of a tuple or a map are empty.
    Parts {
        owner: &'static str,
        names: Vec<&'static str>,
        is_struct: bool,
    },
    Missing(&'static str),
    Other,
}

impl de::Error for End {
    fn custom<T>(_: T) -> Self {
        Self::Other
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }
}

#[derive(Clone, Copy)]
enum Walk<'a> {
    /// Gives the simplest value of any type.
    Fill,
    /// Goes into the parts with these indexes. It then lists the parts there, or leaves one out.
    Seek(&'a [usize], Option<&'static str>),
}

impl<'a> Walk<'a> {
    /// The part to go into, and the rest of the walk.
    fn next<T>(self, names: &[&'static str], is_struct: bool) -> Result<(usize, Self), End> {
        match self {
            Self::Fill => Ok((0, self)),
            Self::Seek([part, rest @ ..], omitted) => Ok((*part, Self::Seek(rest, omitted))),
            Self::Seek([], _) => Err(End::Parts { owner: type_name::<T>(), names: names.into(), is_struct }),
        }
    }

    fn only_if_seeking(self) -> Option<Self> {
        matches!(self, Self::Seek(..)).then_some(self)
    }
}

impl<'de> IntoDeserializer<'de, End> for Walk<'_> {
    type Deserializer = Self;
    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! give {
    ($($method:ident => $visit:ident($($value:expr)?),)*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, End> {
            visitor.$visit($($value)?)
        })*
    };
}

impl<'de> Deserializer<'de> for Walk<'_> {
    type Error = End;

    forward_to_deserialize_any!(i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char unit_struct identifier ignored_any);
    give! {
        deserialize_any => visit_u64(1),
        deserialize_bool => visit_bool(false),
        deserialize_str => visit_str("a"),
        deserialize_string => visit_str("a"),
        deserialize_bytes => visit_bytes(&[0; 16]),
        deserialize_byte_buf => visit_bytes(&[0; 16]),
        deserialize_unit => visit_unit(),
    }

    fn is_human_readable(&self) -> bool {
        false
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, End> {
        match self {
            Self::Fill => visitor.visit_none(),
            Self::Seek(..) => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value, End> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, End> {
        visitor.visit_seq(SeqDeserializer::new(self.only_if_seeking().into_iter()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, End> {
        let (part, rest) = self.next::<V::Value>(&vec![""; len], false)?;
        visitor.visit_seq(SeqDeserializer::new((0..len).map(|at| if at == part { rest } else { Self::Fill })))
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, End> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, End> {
        let (part, rest) = self.next::<V::Value>(&["", ""], false)?;
        let entry = rest
            .only_if_seeking()
            .map(|rest| if part == 0 { (rest, Self::Fill) } else { (Self::Fill, rest) });
        visitor.visit_map(MapDeserializer::new(entry.into_iter()))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, End> {
        let omitted = match self {
            Self::Fill => None,
            Self::Seek([], Some(omitted)) => Some(omitted),
            Self::Seek(..) => {
                let (part, rest) = self.next::<V::Value>(fields, true)?;
                return visitor.visit_map(MapDeserializer::new(iter::once((fields[part], rest))));
            }
        };
        let given = fields.iter().filter(|field| Some(**field) != omitted).map(|field| (*field, Self::Fill));
        let value = visitor.visit_map(MapDeserializer::new(given))?;
        if omitted.is_some() { Err(End::Other) } else { Ok(value) }
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, End> {
        let (part, rest) = self.next::<V::Value>(variants, false)?;
        visitor.visit_enum(Variant(variants[part], rest))
    }
}

struct Variant<'a>(&'static str, Walk<'a>);

impl<'de> de::EnumAccess<'de> for Variant<'_> {
    type Error = End;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), End> {
        Ok((seed.deserialize(IntoDeserializer::<End>::into_deserializer(self.0))?, self))
    }
}

impl<'de> de::VariantAccess<'de> for Variant<'_> {
    type Error = End;

    fn unit_variant(self) -> Result<(), End> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, End> {
        seed.deserialize(self.1)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, End> {
        self.1.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, End> {
        self.1.deserialize_struct("", fields, visitor)
    }
}

type Listings = BTreeMap<&'static str, BTreeSet<String>>;

/// Lists the names at and below `path`, which spells `prefix`. `within` stops a recursive type.
fn list(path: &[usize], prefix: &str, within: &[&str], listings: &mut Listings) {
    let Err(End::Parts { owner, names, is_struct }) = State::deserialize(Walk::Seek(path, None)) else {
        return;
    };
    let is_named = names.iter().any(|name| !name.is_empty());
    let is_public = PUBLIC_FORMATS.iter().any(|module| owner.contains(module)) || owner.ends_with("::Code");
    if is_named && (is_public || within.contains(&owner)) {
        return;
    }
    for (part, name) in names.into_iter().enumerate() {
        let spelled = if is_named { format!("{prefix}.{name}") } else { prefix.into() };
        if is_named {
            let without = is_struct.then(|| State::deserialize(Walk::Seek(path, Some(name))));
            let is_required = matches!(without, Some(Err(End::Missing(field))) if field == name);
            let line = format!("{spelled}{}", if is_required { REQUIRED } else { "" });
            listings.entry(area_of(&spelled)).or_default().insert(line);
        }
        list(&[path, &[part]].concat(), &spelled, &[within, &[owner]].concat(), listings);
    }
}

fn area_of(name: &str) -> &'static str {
    match name {
        _ if name.contains(".forecasts.") => "forecasts",
        _ if name.starts_with("state.targets.pool.") => "pools",
        _ if name.starts_with("state.targets.group.") => "groups",
        _ if name.starts_with("state.targets.service.") => "services",
        _ => "targets",
    }
}

fn parent(line: &str) -> Option<&str> {
    line.rsplit_once('.').map(|(parent, _)| parent)
}

#[test]
fn a_snapshot_stores_the_listed_names() {
    let mut listings = Listings::new();
    list(&[], "state", &[], &mut listings);
    assert_eq!(listings.len(), 5, "the walk reaches every area");
    for (area, names) in listings {
        let file =
            Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/offline/snapshot_names/{area}.txt"));
        let listed: BTreeSet<String> =
            fs::read_to_string(&file).unwrap_or_default().lines().map(Into::into).collect();
        let (gone, added): (Vec<_>, Vec<_>) =
            (listed.difference(&names).collect(), names.difference(&listed).collect());

        let is_in_old_struct = |name: &str| listed.iter().any(|old| parent(old) == parent(name));
        let required = added.iter().find(|name| name.ends_with(REQUIRED) && is_in_old_struct(name));
        assert_eq!(
            required, None,
            "older snapshots lack this field: give it #[serde(default)] or its old name"
        );
        if std::env::var_os("UPDATE_SNAPSHOT_NAMES").is_some() {
            fs::write(&file, names.iter().flat_map(|name| [name, "\n"]).collect::<String>()).unwrap();
            continue;
        }
        assert!(
            gone.is_empty(),
            "older snapshots would lose {gone:#?}: keep each name with #[serde(rename)]"
        );
        assert!(added.is_empty(), "{added:#?} are not listed: if you only added them, run `{REGENERATE}`");
    }
}
