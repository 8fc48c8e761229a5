//! The API server's syntax for label keys, label values and object names.

const MAX_PART: usize = 63;
const MAX_SUBDOMAIN: usize = 253;

pub const LABEL_KEY_RULE: &str = "a key is an optional lower-case DNS prefix and '/', then 1 to 63 letters, digits, \
     '-', '_' or '.', starting and ending with a letter or digit";
pub const LABEL_VALUE_RULE: &str =
    "a value is at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit";
pub const SUBDOMAIN_RULE: &str = "a name is at most 253 lower-case letters, digits, '-' or '.', each part starting and ending with a letter or digit";

pub const DNS_LABEL_RULE: &str =
    "it has at most 63 lower-case letters, digits or '-', starting and ending with a letter or digit";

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
    let is_part = |part: &[u8]| has_alphanumeric_ends(part) && all_are(part, IN_SUBDOMAIN);
    name.len() <= MAX_SUBDOMAIN && name.as_bytes().split(|&byte| byte == b'.').all(is_part)
}

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= MAX_PART && !name.contains('.') && is_subdomain(name)
}

fn is_name_part(name: &str) -> bool {
    name.len() <= MAX_PART && has_alphanumeric_ends(name.as_bytes()) && all_are(name.as_bytes(), IN_NAME)
}

fn has_alphanumeric_ends(text: &[u8]) -> bool {
    text.first().is_some_and(u8::is_ascii_alphanumeric) && text.last().is_some_and(u8::is_ascii_alphanumeric)
}

const IN_NAME: u8 = 1;
const IN_SUBDOMAIN: u8 = 2;

/// Every key and value of every query passes through here, so it is one look-up for each byte and no branch.
fn all_are(text: &[u8], class: u8) -> bool {
    static CLASSES: [u8; 256] = {
        let (mut classes, mut byte) = ([0; 256], 0);
        while byte < 256 {
            classes[byte] = match byte as u8 {
                b'a'..=b'z' | b'0'..=b'9' | b'-' => IN_NAME | IN_SUBDOMAIN,
                b'A'..=b'Z' | b'_' | b'.' => IN_NAME,
                _ => 0,
            };
            byte += 1;
        }
        classes
    };
    text.iter().fold(class, |class, &byte| class & CLASSES[usize::from(byte)]) != 0
}
