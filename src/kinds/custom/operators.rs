//! Reads `operators.yaml`, which says how the fields of some operators' resources become pods.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;
use serde_json::Value as Json;

use super::group::{Link, PodGroup, map, whole_number, workload_tree};
use crate::kinds::identity::Identity;
use crate::manifest::{Tree, Value};

static TABLE: LazyLock<Table> =
    LazyLock::new(|| serde_saphyr::from_str(include_str!("operators.yaml")).expect("the tests read this table"));

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Table {
    /// By `Kind.group`.
    resources: BTreeMap<String, Vec<GroupRow>>,
    no_pods: Vec<String>,
    parents: BTreeMap<String, ParentRow>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct ParentRow {
    kind: String,
    name: String,
    spec: String,
    fields: Vec<String>,
    extras: Vec<String>,
    merges_from: MergesFrom,
}

/// From when a child takes a nested field though it has a map of its own above that.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct MergesFrom {
    api_version: String,
    release: String,
}

/// The resource that another takes fields from.
pub struct Parent {
    pub kind: &'static str,
    pub name: String,
    row: &'static ParentRow,
}

impl Parent {
    pub fn of(identity: Identity<'_>, object: &Tree) -> Option<Self> {
        let row = TABLE.parents.get(&format!("{}.{}", identity.kind, identity.group()?))?;
        Some(Self { kind: &row.kind, name: Scope { object, item: String::new() }.text(&row.name)?, row })
    }

    /// A field of `spec` that `child` would take from its parent.
    pub fn needed_by(&self, child: &Tree) -> Option<&'static str> {
        self.row.fields.iter().find(|field| in_spec(child, field).is_none()).map(String::as_str)
    }

    /// Adds to the `spec` of `child` what it takes from `parent`, and returns the paths of those fields.
    pub fn pass_on(&self, parent: &Tree, child: &mut Tree) -> Vec<&'static str> {
        let source = parent.pointer(&Scope { object: parent, item: String::new() }.pointer(&self.row.spec));
        let mut taken = Vec::new();
        for field in self.row.fields.iter().chain(&self.row.extras) {
            let value = source.and_then(|source| source.at(&Vec::from_iter(field.split('.'))));
            if let Some(value) = value.filter(|_| in_spec(child, field).is_none()) {
                // By way of JSON, since its lines may be those of another file.
                let nested = field.rsplit('.').fold(value.to_json(), |inner, key| serde_json::json!({key: inner}));
                merge(child, Tree::from_json(&serde_json::json!({"spec": nested})));
                taken.push(field.as_str());
            }
        }
        taken
    }

    /// Why `child`, as it is written, may not get a field that it has `taken`.
    pub fn doubt(&self, child: &Tree, taken: &[&str]) -> Option<String> {
        let MergesFrom { api_version, release } = &self.row.merges_from;
        let is_merged =
            |field: &&&str| field.rsplit_once('.').is_some_and(|(above, _)| in_spec(child, above).is_some());
        let field = taken.iter().find(is_merged).filter(|_| child.text_at(&["apiVersion"]) != Some(api_version))?;
        Some(format!("it takes spec.{field} from {} {} only with {release} or later", self.kind, self.name))
    }
}

/// `path` has dots between its keys.
pub fn in_spec<'a>(object: &'a Tree, path: &str) -> Option<&'a Tree> {
    object.get("spec")?.at(&Vec::from_iter(path.split('.')))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct GroupRow {
    name: String,
    each: Option<String>,
    #[serde(default)]
    when: BTreeMap<String, String>,
    replicas: Vec<String>,
    labels: BTreeMap<String, String>,
    #[serde(default)]
    understood: Vec<String>,
    /// Fields that bear on the pods in ways that the table cannot say.
    #[serde(default)]
    unread: Vec<String>,
    parts: Vec<Part>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Part {
    each: Option<String>,
    #[serde(default)]
    when: BTreeMap<String, String>,
    pod: Option<Json>,
    claims: Option<Json>,
    /// By container, the `resources` that it gets if it has none at all.
    #[serde(default)]
    resources: BTreeMap<String, Json>,
}

/// A resource, and the JSON pointer of the part of it that `@` stands for.
struct Scope<'a> {
    object: &'a Tree,
    item: String,
}

pub fn is_parent(identity: Identity<'_>) -> bool {
    TABLE.parents.iter().any(|(child, row)| {
        row.kind == identity.kind && child.split_once('.').map(|(_, group)| group) == identity.group()
    })
}

pub fn makes_no_pods(identity: Identity<'_>) -> bool {
    let group = identity.group().unwrap_or("");
    let is_under =
        |entry: &String| group.strip_suffix(entry.as_str()).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    TABLE.no_pods.iter().any(|entry| is_under(entry) || *entry == format!("{}.{group}", identity.kind))
}

/// `None` for a kind that is not in the table.
pub(super) fn groups(identity: Identity<'_>, object: &Tree) -> Option<Vec<PodGroup>> {
    let rows = TABLE.resources.get(&format!("{}.{}", identity.kind, identity.group()?))?;
    let whole = Scope { object, item: "/spec".to_owned() };
    let scopes = rows
        .iter()
        .flat_map(|row| whole.each(row.each.as_deref(), &row.when).into_iter().map(|scope| scope.group(row)));
    Some(scopes.collect())
}

impl<'a> Scope<'a> {
    fn group(&self, row: &GroupRow) -> PodGroup {
        let line = self.object.pointer(&self.item).filter(|_| row.each.is_some()).unwrap_or(self.object).line;
        let labels: BTreeMap<String, String> =
            row.labels.iter().filter_map(|(key, value)| Some((key.clone(), self.text(value)?))).collect();
        let (mut spec, mut links) = (map(line, []), Vec::new());
        for part in &row.parts {
            for scope in self.each(part.each.as_deref(), &part.when) {
                let fields = serde_json::json!({"template": part.pod, "volumeClaimTemplates": part.claims});
                if let Some(filled) = scope.fill(&fields, "/spec", line, &mut links) {
                    merge(&mut spec, filled);
                }
                for (name, resources) in &part.resources {
                    let containers = spec.at(&["template", "spec", "containers"]).map_or(&[][..], Tree::items);
                    let own = containers
                        .iter()
                        .find(|tree| tree.text_at(&["name"]) == Some(name))
                        .and_then(|tree| tree.get("resources"));
                    if own.is_none_or(|tree| tree.entries().is_empty()) {
                        let default = serde_json::json!({"template": {"spec": {"containers": [{"name": name, "resources": resources}]}}});
                        merge(&mut spec, Tree::from_json(&default));
                    }
                }
            }
        }
        let own_labels = serde_json::json!({"template": {"metadata": {"labels": labels}}});
        merge(&mut spec, Tree::from_json(&own_labels));
        let mut unread = row.unread.iter().map(|path| self.pointer(path));
        let mut uncounted =
            unread.find(|pointer| self.object.pointer(pointer).is_some()).map(|pointer| super::group::dotted(&pointer));
        let mut replicas: u64 = 1;
        for factor in &row.replicas {
            match self.text(factor).and_then(|text| text.parse().ok()) {
                Some(count) => replicas = replicas.saturating_mul(count),
                None => {
                    uncounted =
                        Some(factor.trim_matches(['{', '}', '@', '.']).split('|').next().unwrap_or("").to_owned());
                }
            }
        }
        PodGroup {
            name: self.text(&row.name).unwrap_or_default(),
            tree: workload_tree(self.object, spec, replicas),
            links,
            selector: Some(labels),
            understood: row.understood.iter().map(|path| self.pointer(path)).collect(),
            uncounted,
        }
    }

    /// A scope for each item of the list at `path`, or for the one value there, in which the conditions hold.
    fn each(&self, path: Option<&str>, when: &BTreeMap<String, String>) -> Vec<Self> {
        let pointer = path.map_or_else(|| self.item.clone(), |path| self.pointer(path));
        let items = match self.object.pointer(&pointer).map(|tree| &tree.value) {
            Some(Value::List(items)) => (0..items.len()).map(|index| format!("{pointer}/{index}")).collect(),
            None if path.is_some() => Vec::new(),
            _ => vec![pointer],
        };
        let scopes = items.into_iter().map(|item| Self { object: self.object, item });
        scopes.filter(|scope| when.iter().all(|(path, wanted)| scope.holds(path, wanted))).collect()
    }

    fn holds(&self, path: &str, wanted: &str) -> bool {
        if let Some(unwanted) = wanted.strip_prefix('!') {
            return !self.holds(path, unwanted);
        }
        self.object.pointer(&self.pointer(path)).is_some_and(|tree| {
            let mut values = std::iter::once(tree).chain(tree.items()).filter_map(scalar);
            wanted == "*" || values.any(|value| wanted.split('|').any(|choice| choice == value))
        })
    }

    fn pointer(&self, path: &str) -> String {
        let (mut pointer, rest) =
            path.strip_prefix('@').map_or((String::new(), path), |rest| (self.item.clone(), rest));
        let (plain, bracketed) =
            rest.split_once('[').map_or((rest, None), |(plain, key)| (plain, key.strip_suffix(']')));
        for step in plain.split('.').filter(|step| !step.is_empty()).chain(bracketed) {
            pointer += &format!("/{}", step.replace('/', "~1"));
        }
        pointer
    }

    /// `pattern` with each `{path}` or `{path|...|default}` filled in, unless one has no value.
    fn text(&self, pattern: &str) -> Option<String> {
        let Some((before, rest)) = pattern.split_once('{') else { return Some(pattern.to_owned()) };
        let (field, after) = rest.split_once('}')?;
        let (paths, default) = field.rsplit_once('|').map_or((field, None), |(paths, default)| (paths, Some(default)));
        let value = match paths.split('|').find_map(|path| self.object.pointer(&self.pointer(path))) {
            Some(tree) => scalar(tree)?,
            None => default?.to_owned(),
        };
        Some(format!("{before}{value}{}", self.text(after)?))
    }

    /// `to` is where `pattern` will stand in the group's tree.
    fn fill(&self, pattern: &Json, to: &str, line: u32, links: &mut Vec<Link>) -> Option<Tree> {
        let value = match pattern {
            Json::Null => return None,
            Json::String(text) if let Some(path) = whole_field(text) => {
                links.push(Link { from: self.pointer(path), to: to.to_owned() });
                return self.object.pointer(&self.pointer(path)).cloned();
            }
            Json::String(text) => Value::Text(self.text(text)?.into()),
            Json::Array(items) => Value::List(
                items
                    .iter()
                    .enumerate()
                    .filter_map(|(index, item)| self.fill(item, &format!("{to}/{index}"), line, links))
                    .collect(),
            ),
            Json::Object(fields) => {
                let filled = fields.iter().filter_map(|(key, field)| {
                    Some((key.into(), self.fill(field, &format!("{to}/{key}"), line, links)?))
                });
                let filled: Vec<_> = filled.collect();
                // An empty selector, say, means something else than none.
                if filled.is_empty() {
                    return None;
                }
                Value::Map(filled)
            }
            Json::Bool(_) | Json::Number(_) => Tree::from_json(pattern).value,
        };
        Some(Tree { line, value })
    }
}

/// The path in `{path}`, which stands for a value of any type.
fn whole_field(text: &str) -> Option<&str> {
    text.strip_prefix('{')?.strip_suffix('}').filter(|path| !path.contains(['{', '|']))
}

fn scalar(tree: &Tree) -> Option<String> {
    match &tree.value {
        Value::Bool(flag) => Some(flag.to_string()),
        Value::Text(text) => Some(text.to_string()),
        _ => whole_number(tree).map(|number| number.to_string()),
    }
}

/// As a strategic merge does it: maps by key, and lists by the names of their items.
fn merge(target: &mut Tree, patch: Tree) {
    fn name(item: &Tree) -> Option<&str> {
        item.text_at(&["name"]).or_else(|| item.text_at(&["metadata", "name"]))
    }
    match (&mut target.value, patch.value) {
        (Value::Map(entries), Value::Map(changes)) => {
            for (key, change) in changes {
                match entries.iter_mut().find(|(held_key, _)| *held_key == key) {
                    Some((_, tree)) => merge(tree, change),
                    None => entries.push((key, change)),
                }
            }
        }
        (Value::List(items), Value::List(changes)) => {
            for change in changes {
                match items.iter_mut().find(|tree| name(tree).is_some() && name(tree) == name(&change)) {
                    Some(tree) => merge(tree, change),
                    None => items.push(change),
                }
            }
        }
        (_, Value::Null) => {}
        (_, value) => *target = Tree { line: patch.line, value },
    }
}
