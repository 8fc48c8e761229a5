//! The API server's syntax for label keys, label values and object names.

const MAX_PART: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

pub const LABEL_KEY_RULE: &str = "a key is an optional lower-case DNS prefix and '/', then 1 to 63 letters, digits, \
     '-', '_' or '.', starting and ending with a letter or digit";
pub const LABEL_VALUE_RULE: &str =
    "a value is at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";
pub const SUBDOMAIN_RULE: &str = "a name is at most 253 lower-case letters, digits, '-' or '.', each part starting and ending with a letter or digit";

pub fn is_label_key(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_name_part(name),
        None => is_name_part(key),
    }
}

pub fn is_label_value(value: &str) -> bool {
    value.is_empty() || is_name_part(value)
}

pub fn is_subdomain(name: &str) -> bool {
    name.len() <= MAX_SUBDOMAIN
        && name.as_bytes().split(|&byte| byte == b'.').all(|part| {
            has_alphanumeric_ends(part)
                && part.iter().all(|&byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-')
        })
}

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= MAX_PART && !name.contains('.') && is_subdomain(name)
}

fn is_name_part(name: &str) -> bool {
    name.len() <= MAX_PART
        && has_alphanumeric_ends(name.as_bytes())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_' | b'.'))
}

fn has_alphanumeric_ends(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphanumeric) && text.last().is_some_and(u8::is_ascii_alphanumeric)
}
