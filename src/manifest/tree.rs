//! A JSON or YAML value, with the line of each part.

use serde_json::Value as Json;
use smol_str::SmolStr;

/// A YAML or JSON value and the line where it starts. A field starts at its key.
#[derive(Clone, Debug)]
pub struct Tree {
    pub line: u32,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Bool(bool),
    /// In decimal, as JSON would spell it.
    Number(SmolStr),
    Text(SmolStr),
    List(Vec<Tree>),
    Map(Vec<(SmolStr, Tree)>),
}

impl Tree {
    /// The field `key`, unless it is missing or null.
    pub fn get(&self, key: &str) -> Option<&Self> {
        self.entry(key).filter(|tree| !matches!(tree.value, Value::Null))
    }

    fn entry(&self, key: &str) -> Option<&Self> {
        self.entries().iter().find(|(name, _)| name == key).map(|(_, tree)| tree)
    }

    pub fn at(&self, keys: &[&str]) -> Option<&Self> {
        keys.iter().try_fold(self, |tree, key| tree.get(key))
    }

    /// What a JSON pointer leads to, unless that is missing or null.
    pub fn pointer(&self, pointer: &str) -> Option<&Self> {
        pointer.split('/').skip(1).try_fold(self, |tree, step| {
            tree.get(&step.replace("~1", "/")).or_else(|| tree.items().get(step.parse::<usize>().ok()?))
        })
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.as_text()
    }

    pub fn as_text(&self) -> Option<&str> {
        if let Value::Text(text) = &self.value { Some(text) } else { None }
    }

    pub fn entries(&self) -> &[(SmolStr, Self)] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    pub fn items(&self) -> &[Self] {
        if let Value::List(items) = &self.value { items } else { &[] }
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let entries = self.entries().iter().map(|(key, child)| size_of_val(key) + key.len() + child.bytes());
        size_of::<Self>()
            + self.as_text().map_or(0, str::len)
            + entries.chain(self.items().iter().map(Self::bytes)).sum::<usize>()
    }

    pub fn is_map(&self) -> bool {
        matches!(self.value, Value::Map(_))
    }

    /// The line of the field at `path`, or of its nearest ancestor that exists.
    pub fn line_of(&self, path: &str) -> u32 {
        let mut tree = self;
        let mut rest = path;
        while !rest.is_empty() {
            let (step, after) = match rest.strip_prefix('[') {
                Some(inner) => inner.split_once(']').unwrap_or((inner, "")),
                None => rest.split_at(rest.find(['.', '[']).unwrap_or(rest.len())),
            };
            let by_index = || tree.items().get(step.parse::<usize>().ok()?);
            let Some(child) = tree.entry(step).or_else(by_index) else { break };
            tree = child;
            rest = after.strip_prefix('.').unwrap_or(after);
        }
        tree.line
    }

    /// The path of `target`, which is part of this very tree.
    pub fn path_of(&self, target: &Self) -> Option<String> {
        if std::ptr::eq(self, target) {
            return Some(String::new());
        }
        let join = |step: String, rest: String| {
            let dot = if rest.is_empty() || rest.starts_with('[') { "" } else { "." };
            format!("{step}{dot}{rest}")
        };
        let in_entry = |(key, child): &(SmolStr, Self)| {
            let rest = child.path_of(target)?;
            Some(join(Self::join_path("", key), rest))
        };
        let in_item =
            |(index, child): (usize, &Self)| child.path_of(target).map(|rest| join(format!("[{index}]"), rest));
        self.entries().iter().find_map(in_entry).or_else(|| self.items().iter().enumerate().find_map(in_item))
    }

    pub fn join_path(parent: &str, key: &str) -> String {
        match (parent, key.contains(['.', '/', '['])) {
            (_, true) => format!("{parent}[{key}]"),
            ("", false) => key.to_owned(),
            (_, false) => format!("{parent}.{key}"),
        }
    }

    pub fn to_json(&self) -> Json {
        match &self.value {
            Value::Null => Json::Null,
            Value::Bool(flag) => Json::Bool(*flag),
            Value::Number(text) => text.parse().map_or_else(|_| text.as_str().into(), Json::Number),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, tree)| (key.as_str(), tree.to_json())).collect(),
        }
    }

    /// `json`, which is an edited copy of this. Each part has the line that it had, and a new one that of its parent.
    pub fn edited(&self, json: &Json) -> Self {
        let new = Self { line: self.line, value: Value::Null };
        let value = match json {
            Json::Array(items) => {
                let old = self.items().iter().chain(std::iter::repeat(&new));
                Value::List(items.iter().zip(old).map(|(json, old)| old.edited(json)).collect())
            }
            Json::Object(map) => {
                let old = foldhash::HashMap::from_iter(self.entries().iter().map(|(key, tree)| (key.as_str(), tree)));
                let entry =
                    |(key, json): (&String, _)| (key.into(), old.get(key.as_str()).unwrap_or(&&new).edited(json));
                Value::Map(map.iter().map(entry).collect())
            }
            scalar => Self::from_json(scalar).value,
        };
        Self { line: self.line, value }
    }

    pub fn from_json(json: &Json) -> Self {
        let value = match json {
            Json::Null => Value::Null,
            Json::Bool(flag) => Value::Bool(*flag),
            Json::Number(number) => Value::Number(number.to_string().into()),
            Json::String(text) => Value::Text(text.into()),
            Json::Array(items) => Value::List(items.iter().map(Self::from_json).collect()),
            Json::Object(map) => {
                Value::Map(map.iter().map(|(key, json)| (key.into(), Self::from_json(json))).collect())
            }
        };
        Self { line: 0, value }
    }
}
