//! The YAML parser's events, with comments placed as kubectl allows them.

use granit_parser::input::{SkipTabs, WhitespaceResult};
use granit_parser::{BorrowedInput, ErrorKind, Event, Input, Parser, ScanError, Span, StrInput};

type Parsed<'t> = Result<(Event<'t>, Span), ScanError>;

pub(super) struct Events<'t> {
    text: &'t str,
    events: Box<dyn Iterator<Item = Parsed<'t>> + 't>,
    taken: usize,
    is_lenient: bool,
}

impl<'t> Events<'t> {
    pub(super) fn new(text: &'t str) -> Self {
        Self { text, events: Box::new(Parser::new_from_str(text).filter(is_content)), taken: 0, is_lenient: false }
    }

    pub(super) fn next(&mut self) -> Option<Parsed<'t>> {
        let mut event = self.events.next();
        // go-yaml takes `"x"# comment`, which the standard forbids. The lenient input has none of the parser's
        // fast paths, so it takes over only in a text that needs it.
        if !self.is_lenient && matches!(&event, Some(Err(error)) if *error.kind() == ErrorKind::CommentNotSeparated) {
            self.is_lenient = true;
            self.events = Box::new(Parser::new(Lenient(StrInput::new(self.text))).filter(is_content));
            event = self.events.nth(self.taken);
        }
        self.taken += 1;
        event
    }
}

fn is_content(event: &Parsed<'_>) -> bool {
    !matches!(event, Ok((Event::Comment(..), _)))
}

/// Tells the parser that a space stood before each comment.
struct Lenient<'t>(StrInput<'t>);

impl Input for Lenient<'_> {
    fn skip_ws_to_eol_blanks(&mut self, skip_tabs: SkipTabs) -> (usize, WhitespaceResult) {
        let (skipped, found) = self.0.skip_ws_to_eol_blanks(skip_tabs);
        if self.0.look_ch() == '#' {
            (skipped, WhitespaceResult::new(found.found_tabs(), true))
        } else {
            (skipped, found)
        }
    }

    fn lookahead(&mut self, count: usize) {
        self.0.lookahead(count);
    }

    fn buflen(&self) -> usize {
        self.0.buflen()
    }

    fn bufmaxlen(&self) -> usize {
        self.0.bufmaxlen()
    }

    fn raw_read_ch(&mut self) -> char {
        self.0.raw_read_ch()
    }

    fn raw_read_non_breakz_ch(&mut self) -> Option<char> {
        self.0.raw_read_non_breakz_ch()
    }

    fn skip(&mut self) {
        self.0.skip();
    }

    fn skip_n(&mut self, count: usize) {
        self.0.skip_n(count);
    }

    fn peek(&self) -> char {
        self.0.peek()
    }

    fn peek_nth(&self, n: usize) -> char {
        self.0.peek_nth(n)
    }
}

impl<'t> BorrowedInput<'t> for Lenient<'t> {
    fn slice_borrowed(&self, start: usize, end: usize) -> Option<&'t str> {
        self.0.slice_borrowed(start, end)
    }
}
