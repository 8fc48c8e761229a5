//! The files of a release in `dist/`, as their users would take them.

#[path = "../support/mod.rs"]
mod support;

mod image;

use std::process::Command;

use sha2::{Digest, Sha256};

use self::image::{ARCHITECTURE, VERSION, released};
use self::support::berth::assert_mentions;
use self::support::process::{Folder, run};
use self::support::{chart, items, text, tools, yaml};

fn checksum(name: &str) -> String {
    format!("{:x}", Sha256::digest(std::fs::read(released(name)).unwrap()))
}

fn unpacked(archive: &str) -> Folder {
    let folder = Folder::new();
    run(Command::new("tar").arg("-xzf").arg(released(archive)).current_dir(folder.path()), "").succeeded();
    folder
}

#[test]
fn the_archives_binary_runs_the_demo_with_no_other_file() {
    let folder = unpacked(&format!("berth_{VERSION}_linux_{ARCHITECTURE}.tar.gz"));
    let berth =
        |args: &[&str]| run(Command::new(folder.file("berth")).env_clear().current_dir("/").args(args), "").stdout;
    assert_eq!(berth(&["--version"]), format!("berth {VERSION}\n"));
    for command in ["explain -A", "audit", "whatif remove --each zone", "whatif upgrade general"] {
        let args = Vec::from_iter(command.split(' ').chain(["--demo", "-o", "json"]));
        let report = berth(&args);
        assert!(report.len() > 1000 && report == support::berth::berth(&args, "").stdout, "{command}");
    }
}

#[test]
fn the_checksums_cover_each_archive_the_chart_and_the_image() {
    let listed = std::fs::read_to_string(released("checksums.txt")).unwrap();
    for (sum, name) in listed.lines().map(|line| line.split_once("  ").unwrap()) {
        assert_eq!(checksum(name), sum, "{name}");
    }
    assert_mentions(&listed, &["linux_amd64", "linux_arm64", "_image.tar", &format!("berth-{VERSION}.tgz")]);
}

#[test]
fn the_krew_manifest_names_each_archive_and_its_binary() {
    let plugin = yaml(&std::fs::read_to_string(released("berth-krew.yaml")).unwrap());
    let archives = std::fs::read_to_string(released("checksums.txt")).unwrap().matches(".tar.gz").count();
    assert_eq!(
        (text(&plugin["spec"]["version"]), items(&plugin["spec"]["platforms"]).len()),
        (&*format!("v{VERSION}"), archives)
    );
    for platform in items(&plugin["spec"]["platforms"]) {
        let labels = &platform["selector"]["matchLabels"];
        let archive = format!("berth_{VERSION}_{}_{}.tar.gz", text(&labels["os"]), text(&labels["arch"]));
        assert!(text(&platform["uri"]).ends_with(&format!("/v{VERSION}/{archive}")), "{platform}");
        assert_eq!(platform["sha256"], checksum(&archive));
        assert!(unpacked(&archive).path().join(text(&platform["bin"])).is_file());
    }
}

#[test]
fn the_packaged_chart_is_the_checkouts_and_names_the_releases_image() {
    let mut helm = tools::command("helm");
    helm.args(["template", "berth", "--namespace", chart::NAMESPACE]).arg(released(&format!("berth-{VERSION}.tgz")));
    let rendered = run(&mut helm, "").succeeded().stdout;
    assert_eq!(rendered, chart::helm_template(&[]).stdout);
    assert_mentions(&rendered, &[&format!("image: \"kube-berth:{VERSION}\"")]);
}
