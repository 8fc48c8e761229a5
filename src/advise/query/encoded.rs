//! A typed query read straight from its bytes, and a result written straight to them. The generated messages would
//! cost as much as answering does.

use prost::Message;
use prost::encoding::{encode_varint, encoded_len_varint};

use super::typed_pod::TypedPod;
use crate::api::latest::ScoreResult;
use crate::model::{NodeTerm, Operator, Requirement, Steering, Toleration, TolerationEffect, TolerationOperator};

const VARINT: u8 = 0;
const BYTES: u8 = 2;

const fn key(number: u8, wire_type: u8) -> u8 {
    number << 3 | wire_type
}

/// A message that is read field by field, in the order of their numbers, as every encoder writes them.
struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    fn has(&self, number: u8) -> bool {
        self.0.first() == Some(&key(number, BYTES))
    }

    fn varint(&mut self) -> Option<u64> {
        if let [small @ ..0x80, rest @ ..] = self.0 {
            self.0 = rest;
            return Some((*small).into());
        }
        prost::encoding::decode_varint(&mut self.0).ok()
    }

    fn number(&mut self, number: u8) -> Option<Option<u64>> {
        let Some(rest) = self.0.strip_prefix(&[key(number, VARINT)]) else { return Some(None) };
        self.0 = rest;
        self.varint().map(Some)
    }

    /// Empty where the field is not next.
    fn bytes(&mut self, number: u8) -> Option<&'a [u8]> {
        let Some(rest) = self.0.strip_prefix(&[key(number, BYTES)]) else { return Some(&[]) };
        self.0 = rest;
        let length = self.varint()?.try_into().ok()?;
        self.0.split_off(..length)
    }

    fn text(&mut self, number: u8) -> Option<&'a str> {
        std::str::from_utf8(self.bytes(number)?).ok()
    }

    fn text_into(&mut self, number: u8, text: &mut String) -> Option<()> {
        self.text(number).map(|read| read.clone_into(text))
    }

    fn message(&mut self, number: u8, read: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let mut inner = Self(self.bytes(number)?);
        read(&mut inner).filter(|()| inner.0.is_empty())
    }

    /// Reads each occurrence of a field over an item of `list`.
    fn repeated<T: Default>(
        &mut self,
        number: u8,
        list: &mut Vec<T>,
        read: impl Fn(&mut Self, &mut T) -> Option<()>,
    ) -> Option<()> {
        let mut count = 0;
        while self.has(number) {
            if count == list.len() {
                list.push(T::default());
            }
            read(self, &mut list[count])?;
            count += 1;
        }
        list.truncate(count);
        Some(())
    }

    fn messages<T: Default>(
        &mut self,
        number: u8,
        list: &mut Vec<T>,
        read: impl Fn(&mut Self, &mut T) -> Option<()>,
    ) -> Option<()> {
        self.repeated(number, list, |outer, item| outer.message(number, |inner| read(inner, item)))
    }
}

/// Reads `query` over `pod`, whose strings and lists are used again. Returns false for a query that has more than a pod,
/// or anything unusual in it. prost reads those.
pub(super) fn read_plain_pod(query: &[u8], pod: &mut TypedPod) -> bool {
    let mut fields = Fields(query);
    fields.has(1) && fields.message(1, |inner| read_pod(inner, pod)).is_some() && fields.0.is_empty()
}

fn read_pod(fields: &mut Fields<'_>, pod: &mut TypedPod) -> Option<()> {
    let (steering, mut labels) = (&mut pod.steering, Vec::new());
    fields.text_into(1, &mut pod.namespace)?;
    fields.messages(2, &mut labels, entry)?;
    pod.labels = labels.into_iter().collect();
    fields.messages(3, &mut steering.tolerations, toleration)?;
    fields.messages(4, &mut steering.node_selector, entry)?;
    steering.node_selector.sort_unstable();
    fields.message(5, |affinity| affinity.message(1, |inner| node_affinity(inner, steering)))?;
    steering.node_name = Some(fields.text(6)?).filter(|name| !name.is_empty()).map(str::to_owned);
    steering.node_selector.windows(2).all(|pair| pair[0].0 != pair[1].0).then_some(())
}

fn entry(fields: &mut Fields<'_>, (key, value): &mut (String, String)) -> Option<()> {
    fields.text_into(1, key)?;
    fields.text_into(2, value)
}

fn toleration(fields: &mut Fields<'_>, toleration: &mut Toleration) -> Option<()> {
    fields.text_into(1, &mut toleration.key)?;
    let operator = fields.text(2)?;
    (toleration.operator, toleration.is_operator_implied) = (TolerationOperator::from(operator), operator.is_empty());
    fields.text_into(3, &mut toleration.value)?;
    toleration.effect = TolerationEffect::parse(fields.text(4)?);
    toleration.seconds = fields.number(5)?.map(|seconds| seconds as i64);
    Some(())
}

fn node_affinity(fields: &mut Fields<'_>, steering: &mut Steering) -> Option<()> {
    if fields.has(1) {
        fields.message(1, |selector| selector.messages(1, steering.required.get_or_insert_default(), term))?;
    } else {
        steering.required = None;
    }
    fields.messages(2, &mut steering.preferred, |inner, preferred| {
        preferred.weight = inner.number(1)?.unwrap_or(0) as i32;
        inner.message(2, |inner| term(inner, &mut preferred.term))
    })
}

fn term(fields: &mut Fields<'_>, term: &mut NodeTerm) -> Option<()> {
    fields.messages(1, &mut term.expressions, requirement)?;
    fields.messages(2, &mut term.fields, requirement)
}

fn requirement(fields: &mut Fields<'_>, requirement: &mut Requirement) -> Option<()> {
    let (mut key, mut values) = std::mem::take(requirement).into_key_and_values();
    fields.text_into(1, &mut key)?;
    let operator = Operator::from(fields.text(2)?);
    fields.repeated(3, &mut values, |outer, value| outer.text_into(3, value))?;
    *requirement = Requirement::new(key, operator, values);
    Some(())
}

/// Adds one entry of a response's `results`: `rest` with these nodes. A Filter's have no score.
pub(super) fn write_result<'n>(
    rest: &ScoreResult,
    nodes: impl Iterator<Item = (&'n [u8], Option<u32>)> + Clone,
    out: &mut Vec<u8>,
) {
    let field_len = |length: usize| 1 + encoded_len_varint(length as u64) + length;
    let score_len = |score: u32| if score == 0 { 0 } else { 1 + encoded_len_varint(score.into()) };
    let node_len = |(name, score): (&[u8], Option<u32>)| {
        score.map_or(name.len(), |score| field_len(name.len()) + score_len(score))
    };
    let begin = |number: u8, length: usize, out: &mut Vec<u8>| {
        out.push(key(number, BYTES));
        encode_varint(length as u64, out);
    };
    begin(1, rest.encoded_len() + nodes.clone().map(|node| field_len(node_len(node))).sum::<usize>(), out);
    rest.encode_raw(out);
    for node @ (name, score) in nodes {
        begin(2, node_len(node), out);
        if score.is_some() {
            begin(1, name.len(), out);
        }
        out.extend_from_slice(name);
        if let Some(score @ 1..) = score {
            out.push(key(2, VARINT));
            encode_varint(score.into(), out);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::latest::query::Subject;
    use crate::api::latest::{self};

    fn full_query() -> Vec<u8> {
        let requirement = latest::NodeSelectorRequirement {
            key: "k".into(),
            operator: "In".into(),
            values: vec!["a".into(), String::new()],
        };
        let term = latest::NodeSelectorTerm {
            match_expressions: vec![requirement.clone(); 2],
            match_fields: vec![requirement],
        };
        let affinity = latest::NodeAffinity {
            required_during_scheduling_ignored_during_execution: Some(latest::NodeSelector {
                node_selector_terms: vec![term.clone(); 2],
            }),
            preferred_during_scheduling_ignored_during_execution: vec![latest::PreferredSchedulingTerm {
                weight: -7,
                preference: Some(term),
            }],
        };
        let toleration = latest::Toleration {
            key: "t".into(),
            operator: "Equal".into(),
            value: "v".into(),
            effect: "NoExecute".into(),
            toleration_seconds: Some(0),
        };
        let pod = latest::Pod {
            namespace: "n".into(),
            labels: [("a".into(), "1".into()), ("b".into(), String::new())].into(),
            tolerations: vec![toleration, latest::Toleration::default()],
            node_selector: [("x".into(), "1".into()), ("y".into(), "2".into())].into(),
            affinity: Some(latest::Affinity { node_affinity: Some(affinity) }),
            node_name: "node".into(),
        };
        latest::Query { subject: Some(Subject::Pod(pod)), candidates: None }.encode_to_vec()
    }

    #[test]
    fn a_pod_is_read_as_prost_reads_it_whatever_byte_is_changed() {
        let (whole, mut taken, mut fast) = (full_query(), 0, TypedPod::default());
        assert!(read_plain_pod(&whole, &mut fast));
        assert!(read_plain_pod(&[key(1, BYTES), 0], &mut fast) && fast == TypedPod::default());
        for (place, byte) in (0..whole.len()).flat_map(|place| (0..=255).map(move |byte| (place, byte))) {
            let mut bytes = whole.clone();
            bytes[place] = byte;
            if read_plain_pod(&bytes, &mut fast) {
                let Ok(latest::Query { subject: Some(Subject::Pod(pod)), candidates: None }) =
                    latest::Query::decode(bytes.as_slice())
                else {
                    panic!("{bytes:?}")
                };
                assert_eq!(fast, pod.into());
                taken += 1;
            }
        }
        assert!(taken > 5000);
    }
}
