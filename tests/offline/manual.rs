//! Keeps the manual true.

use berth::diagnose::Code;
use berth::model::Rule;
use pulldown_cmark::{Event, Parser, Tag};

use crate::support::berth::berth;
use crate::support::project_file;

fn read(path: &str) -> String {
    std::fs::read_to_string(project_file(path)).unwrap()
}

/// By their paths in the project.
fn pages() -> Vec<String> {
    let mut pages = Vec::new();
    for folder in [".", "docs", "docs/guides"] {
        for entry in std::fs::read_dir(project_file(folder)).unwrap() {
            pages.push(format!("{folder}/{}", entry.unwrap().file_name().to_str().unwrap()));
        }
    }
    pages.retain(|page| page.ends_with(".md"));
    pages
}

#[test]
fn the_output_in_the_manual_is_what_the_commands_print() {
    let manual = String::from_iter(pages().iter().map(|page| read(page)));
    let examples: Vec<&str> =
        manual.split("```console\n$ berth ").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 8);
    for (command, shown) in examples.iter().map(|example| example.split_once('\n').unwrap()) {
        let words = shlex::split(command).unwrap();
        assert_eq!(berth(&Vec::from_iter(words.iter().map(String::as_str)), "").stdout, shown, "berth {command}");
    }
}

#[test]
fn every_link_leads_to_a_file_and_its_heading() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .replace(|own: char| !own.is_alphanumeric() && !" -".contains(own), "");
        kept.to_lowercase().replace(' ', "-")
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        for event in Parser::new(&text) {
            let Event::Start(Tag::Link { dest_url: link, .. } | Tag::Image { dest_url: link, .. }) = event else {
                continue;
            };
            let (path, wanted) = link.split_once('#').unwrap_or((&link, ""));
            let file = if path.is_empty() { project_file(&page) } else { project_file(&page).with_file_name(path) };
            let has_heading = || {
                let target = std::fs::read_to_string(&file).unwrap();
                target.lines().any(|line| line.starts_with('#') && anchor(line) == wanted)
            };
            if !link.starts_with("https://") && !(file.exists() && (wanted.is_empty() || has_heading())) {
                broken.push(format!("{page}: {link}"));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn the_chart_and_the_manual_have_the_crates_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert!(read("deploy/chart/Chart.yaml").ends_with(&format!("version: {version}\nappVersion: {version}\n")));
    assert!(read("CHANGELOG.md").contains(&format!("## {version}\n")));
    assert!(read("docs/install.md").contains(&format!("berth_{version}_linux_amd64.tar.gz")));
}

#[test]
fn every_finding_code_is_documented_with_its_severity() {
    let page = read("docs/findings.md");
    for code in Code::ALL {
        assert!(page.contains(&format!("| `{}` | {}", code.as_str(), code.severity().into_str())), "{}", code.as_str());
    }
    assert_eq!(page.lines().filter(|line| line.starts_with("| `")).count(), Code::ALL.len());
}

#[test]
fn every_rule_that_can_go_unchecked_is_documented() {
    let page = read("docs/not-checked.md");
    for rule in <Rule as strum::VariantArray>::VARIANTS {
        assert!(page.contains(&format!("`{}`", rule.into_str())), "{}", rule.into_str());
    }
}
