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
    /// `spare` holds the body without its names, where those are read apart.
    pub fn parse(body: &'a [u8], spare: &'a mut String) -> Result<Self, Problem> {
        let text =
            std::str::from_utf8(body).map_err(|cause| Problem::invalid("body", format!("is not UTF-8: {cause}")))?;
        if let Some((before, names, after)) = plain_names(text) {
            *spare = [before, "[]", after].concat();
            if let Ok(Args { pod, candidates: Candidates::Names(others) }) = Args::parse_json(spare)
                && others.is_empty()
            {
                return Ok(Self { pod, candidates: Candidates::Names(names) });
            }
        }
        Self::parse_json(text)
    }

    fn parse_json(text: &'a str) -> Result<Self, Problem> {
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

/// The list of `NodeNames` with the text around it, if it has no escapes and comes last, as the scheduler sends it. It is
/// most of a request, and finding its quotes is faster than parsing it.
fn plain_names(text: &str) -> Option<(&str, Vec<NodeName<'_>>, &str)> {
    const KEY: &str = "\"NodeNames\":";
    let at = memchr::memmem::find(text.as_bytes(), KEY.as_bytes())?;
    let (before, rest) = text.split_at(at + KEY.len());
    let rest = rest.trim_start_matches(' ').strip_prefix('[')?;
    let (list, after) = rest.split_at(memchr::memchr2(b']', b'\\', rest.as_bytes())?);
    let after = after.strip_prefix(']')?;
    let is_last = text[..at].trim_ascii_end().ends_with(',') && after.trim_ascii() == "}";
    if !is_last || list.bytes().fold(u8::MAX, u8::min) < b' ' {
        return None;
    }
    let (mut names, mut start) = (Vec::with_capacity(list.len() / 24), 0);
    loop {
        if list.as_bytes().get(start) != Some(&b'"') || names.len() == MAX_CANDIDATES {
            return None;
        }
        let end = start + 1 + memchr::memchr(b'"', &list.as_bytes()[start + 1..])?;
        names.push(NodeName(Cow::Borrowed(&list[start + 1..end])));
        start = match list.as_bytes()[end + 1..] {
            [] => return Some((before, names, after)),
            [b',', b' ', ..] => end + 3,
            [b',', ..] => end + 2,
            _ => return None,
        };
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

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(args: Result<Args<'_>, Problem>) -> Result<String, Problem> {
        let Args { pod, candidates } = args?;
        Ok(match candidates {
            Candidates::Names(names) => format!("{pod} {:?}", names.iter().map(|name| &name.0).collect::<Vec<_>>()),
            Candidates::Nodes(nodes) => format!("{pod} {} nodes", nodes.len()),
        })
    }

    #[test]
    fn names_are_read_as_serde_reads_them_whatever_byte_is_changed() {
        for body in [
            r#"{"Pod":{"a":1},"Nodes":null,"NodeNames":["a","b-1", ""]}"#,
            r#"{"nodeNames": [], "Pod": {}, "NodeNamez": [], "NodeNames": ["b"]}"#,
            r#"{"Pod":{"NodeNames":["a"]},"NodeNames":[]}"#,
        ] {
            for (place, byte) in (0..body.len()).flat_map(|place| (0..128_u8).map(move |byte| (place, byte))) {
                let text = format!("{}{}{}", &body[..place], byte as char, &body[place + 1..]);
                assert_eq!(
                    shown(Args::parse(text.as_bytes(), &mut String::new())),
                    shown(Args::parse_json(&text)),
                    "{text}"
                );
            }
        }
        assert!(plain_names(r#"{"Pod":{},"Nodes":null,"NodeNames":["a","b"]}"#).is_some());
    }
}
