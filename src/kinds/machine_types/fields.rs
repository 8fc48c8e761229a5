//! The fields that every cloud's list of machine types has, under names of its own.

use crate::manifest::Value;
use crate::manifest::field::Field;

pub(super) fn name<'a>(entry: Field<'a>, key: &str) -> &'a str {
    if entry.get(key).name().is_none() {
        entry.refuse(key, "is required");
    }
    entry.get(key).text()
}

pub(super) fn amount(entry: Field<'_>, path: &[&str]) -> i64 {
    whole_number(entry.at(path)).map_or_else(
        || {
            entry.refuse(&path.join("."), "is required");
            0
        },
        i64::from,
    )
}

/// Google's tools write some numbers as strings.
pub(in crate::kinds) fn whole_number(field: Field<'_>) -> Option<u32> {
    match &field.tree()?.value {
        Value::Text(text) => text.parse().map_err(|_| field.refuse("", "must be a whole number")).ok(),
        _ => field.integer(),
    }
}
