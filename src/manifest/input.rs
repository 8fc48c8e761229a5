//! One file or stream of text, and errors that point into it.

use std::fmt;
use std::io::{self, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Tree;
use super::{Document, SyntaxError, diagnose, for_each_document};
use crate::model::Problem;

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

    pub fn read(name: impl Into<String>, bytes: impl Read) -> io::Result<Self> {
        let mut text = String::new();
        decoded(bytes).read_to_string(&mut text)?;
        Ok(Self::new(name, text))
    }

    /// Hands each object to `visit` as soon as it is parsed.
    pub fn for_each_document(&self, visit: &mut dyn FnMut(Document)) -> Result<(), InputError> {
        self.parse(|visit| for_each_document(&self.text, visit), visit)
    }

    pub(super) fn parse(
        &self,
        parser: impl FnOnce(&mut dyn FnMut(Document)) -> Result<(), SyntaxError>,
        visit: &mut dyn FnMut(Document),
    ) -> Result<(), InputError> {
        let mut visit = |document: Document| {
            if !is_helm_preamble(&document.tree) {
                visit(document);
            }
        };
        parser(&mut visit).map_err(|error| {
            let (line, message) = diagnose(&self.text).unwrap_or((error.line, error.message));
            self.error(Some(line), message)
        })
    }

    /// At the line of `tree` that has the field at fault.
    pub fn error_in(&self, tree: &Tree, problem: &Problem) -> InputError {
        self.error(Some(tree.line_of(&problem.field)), problem.to_string())
    }

    pub fn error(&self, line: Option<u32>, message: impl Into<String>) -> InputError {
        InputError { file: self.name.clone(), line, message: message.into() }
    }
}

/// As kubectl decodes: UTF-8 unless a byte order mark says UTF-16, with U+FFFD for what is neither.
pub(super) fn decoded(bytes: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(bytes)
}

/// helm prints `Pulled:` and `Digest:` before the manifests of a chart from a registry.
fn is_helm_preamble(tree: &Tree) -> bool {
    tree.get("Pulled").is_some() && tree.entries().iter().all(|(key, _)| key == "Pulled" || key == "Digest")
}
