//! Typed access to a tree. A value of the wrong type reads as missing and is recorded as a problem.

use std::cell::RefCell;

use super::{Tree, Value};
use crate::model::{Labels, Name, Problem, ProblemKind, Quantity, ResourceList};

/// More than anyone reads, and each costs a search of the tree.
const MAX_PROBLEMS: usize = 50;

/// Runs `read` on `tree`, and returns its result with all that was wrong on the way.
pub fn read_with<T>(tree: &Tree, read: impl FnOnce(Field<'_>) -> T) -> (T, Vec<Problem>) {
    let reading = Reading { root: tree, problems: RefCell::default() };
    let result = read(Field { tree: Some(tree), reading: &reading });
    (result, reading.problems.into_inner())
}

/// Like `read_with`, where the first problem makes the result of no use.
pub fn read_strictly<T>(tree: &Tree, read: impl FnOnce(Field<'_>) -> T) -> Result<T, Problem> {
    let (result, problems) = read_with(tree, read);
    problems.into_iter().next().map_or(Ok(result), Err)
}

struct Reading<'a> {
    root: &'a Tree,
    problems: RefCell<Vec<Problem>>,
}

/// A place in a tree, which may be empty.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    tree: Option<&'a Tree>,
    reading: &'a Reading<'a>,
}

impl<'a> Field<'a> {
    pub fn tree(self) -> Option<&'a Tree> {
        self.tree
    }

    pub fn is_set(self) -> bool {
        self.tree.is_some()
    }

    /// `Some` only if there is something here.
    pub fn set(self) -> Option<Self> {
        self.tree.map(|_| self)
    }

    pub fn get(self, key: &str) -> Self {
        let map = self.expect("a map", |value| matches!(value, Value::Map(_)).then_some(()));
        Self { tree: map.and(self.tree).and_then(|tree| tree.get(key)), ..self }
    }

    pub fn at(self, keys: &[&str]) -> Self {
        keys.iter().fold(self, |field, key| field.get(key))
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        let items =
            self.expect("a list", |value| if let Value::List(items) = value { Some(items.as_slice()) } else { None });
        items.unwrap_or_default().iter().map(move |item| self.inner(item))
    }

    /// The first item of a list, which is empty if the list is.
    pub fn first(self) -> Self {
        self.items().next().unwrap_or(Self { tree: None, ..self })
    }

    pub fn entries(self) -> impl Iterator<Item = (&'a Name, Self)> {
        let entries =
            self.expect("a map", |value| if let Value::Map(map) = value { Some(map.as_slice()) } else { None });
        entries.unwrap_or_default().iter().map(move |(key, tree)| (key, self.inner(tree)))
    }

    /// Empty when missing, as in Go.
    pub fn text(self) -> &'a str {
        self.expect("a string", |value| if let Value::Text(text) = value { Some(text.as_str()) } else { None })
            .unwrap_or("")
    }

    pub fn name(self) -> Option<Name> {
        Some(self.text()).filter(|text| !text.is_empty()).map(Name::from)
    }

    pub fn strings(self) -> Vec<String> {
        self.items().map(|item| item.text().to_owned()).collect()
    }

    pub fn labels(self) -> Labels {
        self.entries().map(|(key, value)| (key.to_string(), value.text().to_owned())).collect()
    }

    pub fn flag(self) -> bool {
        self.expect("true or false", |value| if let Value::Bool(flag) = value { Some(*flag) } else { None })
            .unwrap_or(false)
    }

    pub fn integer<T: std::str::FromStr>(self) -> Option<T> {
        self.expect(
            "a whole number in range",
            |value| if let Value::Number(text) = value { text.parse().ok() } else { None },
        )
    }

    pub fn quantities(self) -> ResourceList {
        self.entries().map(|(name, amount)| (name.clone(), amount.quantity())).collect()
    }

    pub fn quantity(self) -> Quantity {
        let text = self.expect("a quantity", |value| match value {
            Value::Number(text) | Value::Text(text) => Some(text),
            _ => None,
        });
        let parsed = text.and_then(|text| text.parse().map_err(|cause: String| self.refuse("", cause)).ok());
        parsed.unwrap_or_default()
    }

    /// Which of `choices` the field holds, if it is set.
    pub fn one_of(self, choices: &[&'static str]) -> Option<&'static str> {
        let text = self.set()?.text();
        let choice = choices.iter().copied().find(|choice| *choice == text);
        if choice.is_none() {
            self.refuse("", format!("unknown value {text:?}; use {}", choices.join(" or ")));
        }
        choice
    }

    /// Refuses every field of this map but `known`.
    pub fn only(self, known: &[&str]) -> Self {
        for (_, stray) in self.entries().filter(|(key, _)| !known.contains(&key.as_str())) {
            stray.refuse("", format!("unknown field; the fields here are {}", known.join(", ")));
        }
        self
    }

    /// Records that the API server would refuse the field at `path` below this one.
    pub fn refuse(self, path: &str, message: impl Into<String>) {
        self.report(Problem::invalid(path, message));
    }

    pub fn report(self, problem: Problem) {
        let mut problems = self.reading.problems.borrow_mut();
        if problems.len() < MAX_PROBLEMS {
            let path = self.tree.and_then(|tree| self.reading.root.path_of(tree)).unwrap_or_default();
            let problem = problem.under(&path);
            if !problems.iter().any(|known| known.field == problem.field) {
                problems.push(problem);
            }
        }
    }

    /// Whether something beside, above or below `path` had the wrong type, so that a complaint about the
    /// missing value would only repeat it.
    pub fn has_problem_near(self, path: &str) -> bool {
        let problems = self.reading.problems.borrow();
        let mut mistyped = problems.iter().filter(|problem| problem.kind == ProblemKind::WrongType).peekable();
        if mistyped.peek().is_none() {
            return false;
        }
        let own = self.tree.and_then(|tree| self.reading.root.path_of(tree)).unwrap_or_default();
        let item = path.rfind("].").map_or(path, |end| &path[..=end]);
        let path = Problem::invalid(item, "").under(&own).field;
        mistyped.any(|problem| problem.field.starts_with(&path) || path.starts_with(&problem.field))
    }

    fn inner(self, tree: &'a Tree) -> Self {
        Self { tree: Some(tree), ..self }
    }

    fn expect<T>(self, wanted: &str, convert: impl FnOnce(&'a Value) -> Option<T>) -> Option<T> {
        let value = &self.tree?.value;
        let converted = convert(value);
        if converted.is_none() && !matches!(value, Value::Null) {
            self.report(Problem {
                kind: ProblemKind::WrongType,
                field: String::new(),
                message: mismatch(wanted, value),
            });
        }
        converted
    }
}

fn mismatch(wanted: &str, found: &Value) -> String {
    let quote = |kind: &str, text: &str| {
        format!("must be a string, but unquoted it is the {kind} {text}; quote it (with helm, use --set-string)")
    };
    match found {
        Value::Bool(flag) if wanted == "a string" => quote("boolean", &flag.to_string()),
        Value::Number(number) if wanted == "a string" => quote("number", number),
        Value::Map(_) if wanted == "a list" => "must be a list, not a map; start each item with `- `".to_owned(),
        Value::Bool(flag) => format!("must be {wanted}, not {flag}"),
        Value::Number(number) => format!("must be {wanted}, not {number}"),
        Value::Text(text) => {
            format!("must be {wanted}, not the string {:?}", text.chars().take(80).collect::<String>())
        }
        Value::List(_) => format!("must be {wanted}, not a list"),
        Value::Map(_) | Value::Null => format!("must be {wanted}, not a map"),
    }
}
