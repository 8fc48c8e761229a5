//! Which module may name which.

use std::path::{Path, PathBuf};

use syn::UseTree;
use syn::visit::{self, Visit};

use crate::support::project_file;

const LAYERS: [&str; 10] =
    ["model", "manifest", "kinds", "index", "admit", "place", "advise", "source", "serve", "cli"];
/// The layers before `source` do no I/O.
const TRANSPORTS: [&str; 6] = ["kube", "tonic", "tokio", "hyper", "std::fs", "std::net"];

/// Every path that a file imports or spells out.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn add_tree(&mut self, mut prefix: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(path) => {
                prefix.push(path.ident.to_string());
                return self.add_tree(prefix, &path.tree);
            }
            UseTree::Group(group) => return group.items.iter().for_each(|item| self.add_tree(prefix.clone(), item)),
            UseTree::Name(name) => prefix.push(name.ident.to_string()),
            UseTree::Rename(rename) => prefix.push(rename.ident.to_string()),
            UseTree::Glob(_) => {}
        }
        self.0.push(prefix);
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    /// The parser leaves a macro's arguments as tokens.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let words = text.split(|character: char| !character.is_alphanumeric() && !"_:".contains(character));
        self.0
            .extend(words.filter(|word| word.contains("::")).map(|path| path.split("::").map(String::from).collect()));
    }
}

/// The paths in the `source` of `module`, with `super` resolved.
fn paths_in(module: &str, source: &str) -> Vec<String> {
    let mut paths = Paths::default();
    paths.visit_file(&syn::parse_file(source).unwrap());
    let resolve = |path: Vec<String>| {
        let levels = path.iter().take_while(|segment| *segment == "super").count();
        if levels == 0 {
            return path.join("::");
        }
        let parent = module.rsplitn(levels + 1, "::").last().unwrap();
        format!("{parent}::{}", path[levels..].join("::"))
    };
    paths.0.into_iter().map(resolve).collect()
}

fn files_below(path: &Path) -> Vec<PathBuf> {
    let Ok(entries) = std::fs::read_dir(path) else { return vec![path.to_owned()] };
    entries.flat_map(|entry| files_below(&entry.unwrap().path())).collect()
}

fn forbidden_paths(module: &str, source: &str) -> Vec<String> {
    let position = |layer: &str| LAYERS.iter().position(|known| *known == layer).unwrap();
    let layer = position(module.split("::").nth(1).unwrap());
    let mut forbidden: Vec<String> = LAYERS[layer + 1..].iter().map(|later| format!("crate::{later}")).collect();
    if layer < position("source") {
        forbidden.extend(TRANSPORTS.map(String::from));
    }
    let mut paths = paths_in(module, source);
    paths.retain(|path| forbidden.iter().any(|root| format!("{path}::").starts_with(&format!("{root}::"))));
    paths
}

#[test]
fn each_module_knows_only_those_before_it_and_the_core_knows_no_transport() {
    let root = project_file("src");
    for file in LAYERS.iter().flat_map(|layer| files_below(&root.join(layer))) {
        let Some(name) = file.strip_prefix(&root).unwrap().to_str().unwrap().strip_suffix(".rs") else { continue };
        let module = format!("crate::{}", name.trim_end_matches("/mod").replace('/', "::"));
        assert_eq!(forbidden_paths(&module, &std::fs::read_to_string(&file).unwrap()), [""; 0], "in {module}");
    }
}

#[test]
fn a_later_layer_is_seen_however_it_is_named() {
    let sources = [
        "use crate::{advise, model};",
        "use super::super::advise::check as go;",
        "use std::{fmt, fs::read};",
        "fn f() { crate::cli::run() }",
        "fn f() { println!(\"{}\", crate::serve::NAME) }",
    ];
    for source in sources {
        assert_eq!(forbidden_paths("crate::place::fit", source).len(), 1, "{source}");
    }
}
