//! The real programs that the live suite and the benchmarks run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

const PACKAGES: [&str; 8] = [
    "kubernetes-server=1.34.3",
    "kubernetes-client=1.34.3",
    "etcd",
    "kubernetes-helm",
    "grpcurl",
    "buf",
    "prometheus",
    "grpcio-tools",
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

fn installed() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("tools");
        let stamp = prefix.join("berth-packages");
        if std::fs::read_to_string(&stamp).is_ok_and(|packages| packages == PACKAGES.join(" ")) {
            return prefix;
        }
        std::fs::remove_dir_all(&prefix).ok();
        let create = |installer: &&str| Command::new(installer).args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", "-p"]).arg(&prefix).args(PACKAGES).output().ok();
        let output = ["micromamba", "mamba", "conda"].iter().find_map(create).unwrap_or_else(|| {
            panic!(
                "this test needs real Kubernetes binaries. Install micromamba (https://mamba.readthedocs.io) and run it again, \
                 or point KUBEBUILDER_ASSETS at a folder with the programs of these conda-forge packages: {}",
                PACKAGES.join(" ")
            )
        });
        assert!(output.status.success(), "cannot install {PACKAGES:?}: {}", String::from_utf8_lossy(&output.stderr));
        std::fs::write(stamp, PACKAGES.join(" ")).unwrap();
        prefix
    })
}
