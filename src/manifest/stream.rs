//! A file that is read a block at a time, however large it is.

use std::io::{self, BufRead, BufReader, Read};

use super::builder::Document;
use super::documents;
use super::input::{Input, InputError, decoded};
use super::window::Window;

const BLOCK_BYTES: u64 = 256 << 10;

pub struct Stream<'a> {
    /// Its name and its first block, which shows what kind of file it is.
    pub head: Input,
    rest: Box<dyn BufRead + 'a>,
}

impl From<Input> for Stream<'_> {
    fn from(head: Input) -> Self {
        Self { head, rest: Box::new(io::empty()) }
    }
}

impl<'a> Stream<'a> {
    pub fn read(name: String, bytes: impl Read + 'a) -> io::Result<Self> {
        let mut rest = Box::new(BufReader::with_capacity(BLOCK_BYTES as usize, decoded(bytes)));
        Ok(Self { head: Input { name, text: next_block(&mut rest)? }, rest })
    }

    /// Each block passes through `edit`, and then `visit` gets the objects in it, with the stream's head.
    pub fn for_each_document(
        mut self,
        edit: &mut dyn FnMut(String) -> String,
        visit: &mut dyn FnMut(&Input, Document),
    ) -> Result<Input, InputError> {
        self.head.text = edit(self.head.text);
        let mut failure = None;
        let mut blocks = std::iter::from_fn(|| {
            let block = next_block(&mut self.rest).map_err(|cause| failure = Some(cause)).ok();
            block.filter(|block| !block.is_empty()).map(&mut *edit)
        });
        let window = Window::new(&self.head.text, Some(&mut blocks));
        let outcome =
            self.head.parse(|visit| documents::read(window, visit), &mut |document| visit(&self.head, document));
        match failure {
            Some(cause) => Err(self.head.error(None, cause.to_string())),
            None => outcome.map(|()| self.head),
        }
    }
}

/// It ends with a line, unless that line is longer than a block.
fn next_block(text: &mut dyn BufRead) -> io::Result<String> {
    let mut block = Vec::with_capacity(BLOCK_BYTES as usize + 1024);
    text.take(BLOCK_BYTES).read_to_end(&mut block)?;
    text.take(BLOCK_BYTES).read_until(b'\n', &mut block)?;
    let continues_character = |byte: &u8| byte & 0xc0 == 0x80;
    while let Some(&byte) = text.fill_buf()?.first().filter(|byte| continues_character(byte)) {
        block.push(byte);
        text.consume(1);
    }
    Ok(Input::new("", String::from_utf8(block).map_err(io::Error::other)?).text)
}
