//! Splits text into objects: YAML documents, JSON streams and the items of lists.

use super::builder::{Builder, Document, SyntaxError};
use super::window::Window;
use super::{json_stream, yaml_stream};

pub fn for_each_document(text: &str, visit: &mut dyn FnMut(Document)) -> Result<(), SyntaxError> {
    read(Window::new(text, None), visit)
}

pub(super) fn read(mut window: Window<'_>, visit: &mut dyn FnMut(Document)) -> Result<(), SyntaxError> {
    let mut builder = Builder::new(visit);
    if !matches!(window.next_visible(0).1, Some(b'{' | b'[')) {
        return yaml_stream::parse(&mut window, &mut builder);
    }
    let Err(failure) = json_stream::parse(&mut window, &mut builder) else { return Ok(()) };
    if !failure.may_be_yaml {
        return Err(failure.error);
    }
    // Flow-style YAML starts like JSON, and JSON documents may be joined by `---`.
    let rest = window.text();
    let is_json = rest.trim_start().starts_with(['{', '['])
        && rest.trim_start_matches(['{', '[', ' ', '\t', '\r', '\n']).starts_with('"');
    builder.return_to((0, 0));
    yaml_stream::parse(&mut window, &mut builder).map_err(|error| if is_json { failure.error } else { error })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::manifest::yaml::{self, Lines};
    use crate::manifest::yaml_block;

    /// Each document with all its lines, or `None` for a fault.
    fn seen(read: impl FnOnce(&mut dyn FnMut(Document)) -> Result<(), SyntaxError>) -> Option<Vec<String>> {
        let mut documents = Vec::new();
        read(&mut |document| {
            let shown =
                format!("{:?} {:?} {} {}", document.tree, document.item_kind, document.is_list, document.is_open_ended);
            // An empty block scalar has no line of its own.
            let parts = shown.split(", value: Text(\"\")");
            documents.push(parts.map(|part| part.trim_end_matches(char::is_numeric)).collect::<Vec<_>>().join("''"));
        })
        .ok()?;
        Some(documents)
    }

    fn in_blocks(text: &str, size: usize) -> Option<Vec<String>> {
        let characters: Vec<char> = text.chars().collect();
        let mut blocks = characters.chunks(size).map(String::from_iter);
        seen(|visit| read(Window::new("", Some(&mut blocks)), visit))
    }

    fn by_whole_parser(text: &str) -> Option<Vec<String>> {
        seen(|visit| yaml::parse(text, Lines::from(1), &mut Builder::new(visit)))
    }

    const DUMP: &str = "apiVersion: v1\nitems:\n- kind: Pod\n  metadata:\n    annotations:\n      last: |\n        {\"a\": 1}\n\n          more\n      note: a long\n        folded line\n      quoted: 'it''s: long\n        too'\n      text: \"a\\nb\"\n    name: é\n  spec:\n    args:\n    - --flag=x\n    - \"1\"\n    - a: 1\n      b: []\n    empty:\n    none: {}\n- kind: Node\n  f:x: yes\nkind: List\n---\n# Source: x\nkind: Job\nspec:\n  list:\n    - |-\n      a\n";

    #[test]
    fn the_fast_reader_takes_what_kubectl_writes() {
        let list = DUMP.split("---").next().unwrap();
        assert!(yaml_block::document(list, 1, &mut Builder::new(&mut |_| {})).is_some());
        assert_eq!(in_blocks(DUMP, 7).unwrap(), by_whole_parser(DUMP).unwrap());
    }

    /// Small edits by lines and by characters, which is how files get damaged or written by hand.
    fn edited(text: &'static str, pieces: &'static [&'static str]) -> impl Strategy<Value = String> {
        let edit = (any::<prop::sample::Index>(), prop::sample::select(pieces), 0..3_usize, any::<bool>());
        prop::collection::vec(edit, 0..4).prop_map(move |edits| {
            let mut characters: Vec<char> = text.chars().collect();
            for (place, piece, removed, at_line_start) in edits {
                let mut at = place.index(characters.len());
                while at_line_start && at > 0 && characters[at - 1] != '\n' {
                    at -= 1;
                }
                characters.splice(at..(at + removed).min(characters.len()), piece.chars());
            }
            String::from_iter(characters)
        })
    }

    const PIECES: &[&str] = &[
        "",
        " ",
        "  ",
        "\n",
        "\r\n",
        "\t",
        ":",
        ": ",
        "- ",
        "-",
        "#",
        " # c",
        "'",
        "\"",
        "\\",
        "|",
        ">",
        "&a ",
        "*a",
        "<<: ",
        "[",
        "]",
        "{",
        "}",
        ",",
        "? ",
        "!",
        "---\n",
        "...\n",
        "items:\n",
        "kind: X\n",
        "- x\n",
        "  - y: 1\n",
        "%YAML 1.1\n",
        "1",
        "null",
    ];
    const JSON: &str = "{\"kind\": \"PodList\",\n \"items\": [{\"a\": 12.5, \"é\": [true, null]},\n{\"b\": \"\\u00e9\"}], \"n\": 123}\n[{\"kind\": \"X\"}] 456";

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn yaml_in_pieces_reads_as_the_whole_parser_reads_it(text in edited(DUMP, PIECES), size in 1..200_usize) {
            prop_assume!(!text.trim_start().starts_with(['{', '[']));
            prop_assert_eq!(in_blocks(&text, size), by_whole_parser(&text));
        }

        #[test]
        fn json_reads_alike_wherever_its_blocks_end(text in edited(JSON, PIECES), size in 1..40_usize) {
            prop_assert_eq!(in_blocks(&text, size), seen(|visit| for_each_document(&text, visit)));
        }
    }
}
