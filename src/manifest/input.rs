use std::fmt;

use super::{Document, diagnose, for_each_document};

/// A file's text, or text that arrived some other way, with the name to report it under.
#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub text: String,
}

/// Input that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputError {
    pub file: String,
    pub line: Option<u32>,
    pub message: String,
}

impl fmt::Display for InputError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(f, "{}:{line}: {}", self.file, self.message),
            None => write!(f, "{}: {}", self.file, self.message),
        }
    }
}

impl std::error::Error for InputError {}

impl Input {
    pub fn new(name: impl Into<String>, mut text: String) -> Self {
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        // Files joined by `cat` keep their byte order marks.
        if text.contains("\n\u{feff}") {
            text = text.replace("\n\u{feff}", "\n");
        }
        Self { name: name.into(), text }
    }

    /// Reads UTF-8, or UTF-16 as PowerShell writes it.
    pub fn decode(name: impl Into<String>, bytes: Vec<u8>) -> Result<Self, InputError> {
        let name = name.into();
        let text = match bytes.as_slice() {
            [0x1f, 0x8b, ..] => Err((None, "this is gzip data; unpack it first, or pass a packed chart to --chart")),
            [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => utf16(&bytes, u16::from_le_bytes),
            [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => utf16(&bytes, u16::from_be_bytes),
            _ => String::from_utf8(bytes).map_err(|error| {
                let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
                let line = memchr::memchr_iter(b'\n', valid).count() as u32 + 1;
                (Some(line), "this is not UTF-8 or UTF-16 text; save it as UTF-8")
            }),
        };
        match text {
            Ok(text) => Ok(Self::new(name, text)),
            Err((line, message)) => Err(InputError { file: name, line, message: message.to_owned() }),
        }
    }

    /// Hands each object to `visit` as soon as it is parsed, so that a large dump is never whole in memory.
    pub fn for_each_document(&self, visit: &mut dyn FnMut(Document)) -> Result<(), InputError> {
        for_each_document(&self.text, visit).map_err(|error| {
            let (line, message) = diagnose(&self.text).unwrap_or((error.line, error.message));
            self.error(Some(line), message)
        })
    }

    pub fn error(&self, line: Option<u32>, message: impl Into<String>) -> InputError {
        InputError { file: self.name.clone(), line, message: message.into() }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<String, (Option<u32>, &'static str)> {
    let (pairs, odd) = bytes.as_chunks::<2>();
    let text = char::decode_utf16(pairs.iter().copied().map(unit)).collect::<Result<String, _>>();
    text.ok().filter(|_| odd.is_empty()).ok_or((None, "this is damaged UTF-16 text; save it as UTF-8"))
}
