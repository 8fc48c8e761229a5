//! `ExtenderArgs`, borrowed from the request's body. Like Go, it takes keys in any letter case.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;

use serde::Deserialize;
use serde::de::{Deserializer, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use crate::model::Problem;

const MAX_CANDIDATES: usize = 200_000;

pub(super) struct Args<'a> {
    pub pod: &'a RawValue,
    pub candidates: Candidates<'a>,
}

pub(super) enum Candidates<'a> {
    Names(Vec<NodeName<'a>>),
    Nodes(Vec<&'a RawValue>),
}

/// Borrowed exactly when the body spells it without escapes.
#[derive(Deserialize)]
pub(super) struct NodeName<'a>(#[serde(borrow)] pub Cow<'a, str>);

impl<'a> Args<'a> {
    pub fn parse(body: &'a [u8]) -> Result<Self, Problem> {
        let text =
            std::str::from_utf8(body).map_err(|cause| Problem::invalid("body", format!("is not UTF-8: {cause}")))?;
        let mut fields = Fields::default();
        let mut deserializer = serde_json::Deserializer::from_str(text);
        let parsed = deserializer.deserialize_map(&mut fields).and_then(|()| deserializer.end());
        parsed.map_err(|cause| Problem::invalid(fields.current.unwrap_or("body"), cause.to_string()))?;
        let pod = fields.pod.ok_or_else(|| Problem::invalid("Pod", "is required"))?;
        let candidates = match (fields.names, fields.nodes) {
            (Some(names), _) => Candidates::Names(names.0),
            (None, Some(list)) => Candidates::Nodes(list.items.map(|items| items.0).unwrap_or_default()),
            (None, None) => return Err(Problem::invalid("NodeNames", "is required, unless Nodes is given")),
        };
        Ok(Self { pod, candidates })
    }
}

#[derive(Deserialize)]
#[serde(expecting = "a NodeList")]
struct NodeList<'a> {
    #[serde(borrow, alias = "Items")]
    items: Option<Bounded<&'a RawValue>>,
}

#[derive(Default)]
struct Fields<'a> {
    pod: Option<&'a RawValue>,
    names: Option<Bounded<NodeName<'a>>>,
    nodes: Option<NodeList<'a>>,
    /// The field being read, for an error to name.
    current: Option<&'static str>,
}

impl<'de> Visitor<'de> for &mut Fields<'de> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object with Pod, and NodeNames or Nodes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<(), A::Error> {
        while let Some(key) = access.next_key::<String>()? {
            self.current = ["Pod", "NodeNames", "Nodes"].into_iter().find(|known| known.eq_ignore_ascii_case(&key));
            match self.current {
                Some("Pod") => self.pod = access.next_value()?,
                Some("NodeNames") => self.names = access.next_value()?,
                Some(_) => self.nodes = access.next_value()?,
                None => drop(access.next_value::<IgnoredAny>()?),
            }
            self.current = None;
        }
        Ok(())
    }
}

/// A list that is refused as soon as it passes the limit.
struct Bounded<T>(Vec<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Bounded<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_seq(BoundedVisitor(PhantomData))
    }
}

struct BoundedVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for BoundedVisitor<T> {
    type Value = Bounded<T>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Bounded<T>, A::Error> {
        let mut items = Vec::with_capacity(1024);
        while let Some(item) = access.next_element()? {
            if items.len() == MAX_CANDIDATES {
                return Err(A::Error::custom(format!("more than Berth's limit of {MAX_CANDIDATES} nodes")));
            }
            items.push(item);
        }
        Ok(Bounded(items))
    }
}
