//! The real programs that the live suite and the benchmarks run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, OnceLock};

const PACKAGES: [&str; 12] = [
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd",
    "kubernetes-helm",
    "grpcurl",
    "buf",
    "prometheus",
    "grpcio-tools",
    "kustomize",
    "actionlint",
    "jq",
    "gh",
];

/// From `KUBEBUILDER_ASSETS` if it is there; else from conda-forge, installed once under the target folder.
pub fn path(program: &str) -> PathBuf {
    let supplied = std::env::var_os("KUBEBUILDER_ASSETS").map(|folder| Path::new(&folder).join(program));
    supplied
        .filter(|path| path.is_file() && program != "python")
        .unwrap_or_else(|| installed().join("bin").join(program))
}

pub fn command(program: &str) -> Command {
    Command::new(path(program))
}

/// A server program of another release than that of `PACKAGES`.
pub fn command_of(release: &str, program: &str) -> Command {
    command_from(&format!("kubernetes-server={release}"), program)
}

/// A program of a package that is installed by itself.
pub fn command_from(package: &str, program: &str) -> Command {
    static INSTALLING: Mutex<()> = Mutex::new(());
    let _alone = INSTALLING.lock();
    Command::new(install(&package.replace('=', "-"), &[package]).join("bin").join(program))
}

fn installed() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| install("tools", &PACKAGES))
}

fn install(folder: &str, packages: &[&str]) -> PathBuf {
    let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    let (stamp, wanted) = (prefix.join("berth-packages"), packages.join(" "));
    if std::fs::read_to_string(&stamp).is_ok_and(|found| found == wanted) {
        return prefix;
    }
    std::fs::remove_dir_all(&prefix).ok();
    let create = |installer: &&str| {
        let arguments = ["create", "-y", "-q", "--override-channels", "-c", "conda-forge", "-p"];
        Command::new(installer).args(arguments).arg(&prefix).args(packages).output().ok()
    };
    let output = ["micromamba", "mamba", "conda"].iter().find_map(create).unwrap_or_else(|| {
        panic!(
            "this test needs these conda-forge packages: {wanted}. Install micromamba (https://mamba.readthedocs.io) \
             and run it again. KUBEBUILDER_ASSETS may name a folder with the programs of Kubernetes 1.34 and the other tools"
        )
    });
    assert!(output.status.success(), "cannot install {wanted}: {}", String::from_utf8_lossy(&output.stderr));
    std::fs::write(stamp, wanted).unwrap();
    prefix
}
