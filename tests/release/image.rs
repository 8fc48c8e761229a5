//! The image, run as the chart's pod would be. bubblewrap stands for the container runtime, and the pod's address is loopback.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::berth::{Server, berth};
use crate::support::chart::{NAMESPACE, find, install, mount, render};
use crate::support::objects::{deployment, node};
use crate::support::plane::Plane;
use crate::support::process::{Folder, run};
use crate::support::{items, project_file, text, tools, until};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";

pub fn released(name: &str) -> PathBuf {
    let path = project_file("dist").join(name);
    assert!(path.is_file(), "this test needs dist/{name}. Run scripts/release and then scripts/release-image");
    path
}

/// One architecture of the image, unpacked.
struct Image {
    folder: Folder,
    config: Value,
}

impl Image {
    fn unpack(architecture: &str) -> Self {
        let folder = Folder::new();
        let untar = |archive: PathBuf, into: &str| {
            std::fs::create_dir_all(folder.file(into)).unwrap();
            run(Command::new("tar").arg("-xpf").arg(archive).current_dir(folder.file(into)), "").succeeded();
        };
        untar(released(&format!("berth_{VERSION}_image.tar")), "oci");
        let read = |path: PathBuf| serde_json::from_slice::<Value>(&std::fs::read(path).unwrap()).unwrap();
        let blob = |entry: &Value| folder.path().join("oci/blobs").join(text(&entry["digest"]).replace(':', "/"));
        let index = read(blob(&read(folder.path().join("oci/index.json"))["manifests"][0]));
        let platform = json!({"os": "linux", "architecture": architecture});
        let is_wanted =
            |entry: &&Value| ["os", "architecture"].iter().all(|key| entry["platform"][key] == platform[key]);
        let manifest = read(blob(items(&index["manifests"]).iter().find(is_wanted).unwrap()));
        for layer in items(&manifest["layers"]) {
            untar(blob(layer), "root");
        }
        let config = read(blob(&manifest["config"]))["config"].take();
        Self { folder, config }
    }

    /// With a read-only root, no capabilities and no variables, as `user`. `mounts` pairs a folder with its place in the image.
    fn command(&self, user: &str, mounts: &[(String, &str)], variables: &[(&str, &str)]) -> Command {
        let mut command = tools::command_from("bubblewrap", "bwrap");
        command.args([
            "--unshare-user",
            "--uid",
            user,
            "--gid",
            user,
            "--unshare-pid",
            "--as-pid-1",
            "--die-with-parent",
        ]);
        command.args(["--cap-drop", "ALL", "--clearenv", "--ro-bind", &self.folder.file("root"), "/"]);
        command.args(["--chdir", "/", "--proc", "/proc", "--dev", "/dev"]);
        for place in mounts.iter().map(|(_, place)| *place).chain(["/proc", "/dev"]) {
            std::fs::create_dir_all(self.folder.file(&format!("root{place}"))).unwrap();
        }
        for (folder, place) in mounts {
            command.args(["--ro-bind", folder, place]);
        }
        for (name, value) in variables {
            command.args(["--setenv", name, value]);
        }
        command.args(items(&self.config["Entrypoint"]).iter().map(text));
        command
    }
}

#[test]
fn each_architecture_has_its_own_binary_and_files_that_any_user_may_read() {
    // ELF's numbers for the two machines.
    for (architecture, machine) in [("amd64", 62), ("arm64", 183)] {
        let image = Image::unpack(architecture);
        assert_eq!(std::fs::read(image.folder.file("root/berth")).unwrap()[18], machine);
        assert_eq!(image.config["User"], "65532:65532");
        // In the sandbox the user owns the files, and in a pod root does.
        for (path, wanted) in [("berth", 0o5), ("etc/ssl/certs", 0o5), ("etc/ssl/certs/ca-certificates.crt", 0o4)] {
            let mode = std::fs::metadata(image.folder.file(&format!("root/{path}"))).unwrap().permissions().mode();
            assert_eq!(mode & 0o7, wanted, "{path}");
        }
    }
}

#[test]
fn the_image_passes_the_charts_probes_answers_and_stops_in_good_order() {
    let everything = ["--set", "access=kubernetes,web.enabled=true,webhook.enabled=true"];
    for values in [&[][..], &everything] {
        let (plane, objects, image) = (Plane::start(), render(values), Image::unpack(ARCHITECTURE));
        plane.api.create(&node("a", json!({}), &[]));
        install(&plane, &objects);
        let own_deployment = find(&objects, "Deployment", "berth");
        let pod = &own_deployment["spec"]["template"]["spec"];
        let (container, (_, relocate)) = (&pod["containers"][0], mount(&plane, own_deployment));
        std::fs::create_dir_all(relocate("/etc/berth")).unwrap();
        plane.folder.write("account/token", plane.api.token_for(NAMESPACE, text(&pod["serviceAccountName"])));
        plane.folder.write("account/namespace", NAMESPACE);
        plane.folder.write("account/ca.crt", std::fs::read(plane.folder.file("certs/apiserver.crt")).unwrap());
        let mounts = [(plane.folder.file("account"), ACCOUNT), (relocate("/etc/berth"), "/etc/berth")];
        let service = [
            ("KUBERNETES_SERVICE_HOST", "127.0.0.1"),
            ("KUBERNETES_SERVICE_PORT", plane.url.rsplit(':').next().unwrap()),
        ];
        let mut command = image.command(&pod["securityContext"]["runAsUser"].to_string(), &mounts, &service);
        for argument in items(&container["args"]).iter().map(text) {
            command.arg(
                argument
                    .split_once("-addr=")
                    .map_or(argument.to_owned(), |(flag, _)| format!("{flag}-addr=127.0.0.1:0")),
            );
        }
        let mut server = Server::start_with(&mut command);
        let probe = |server: &Server, probe: &str| server.get(text(&container[probe]["httpGet"]["path"])).0;
        assert_eq!(probe(&server, "livenessProbe"), 200);
        until("the readiness probe", || probe(&server, "readinessProbe") == 200);
        assert_eq!((server.metric("berth_index_nodes"), server.metric("berth_watch_forbidden")), (1.0, 0.0));

        let (url, authority) = (format!("https://{}", server.grpc), relocate("/etc/berth/tls/ca.crt"));
        let with_token = [&url, "--tls-ca", &authority, "--tls-server-name", "berth.berth.svc", "--send-token"];
        let remote = if values.is_empty() { &[&*server.grpc][..] } else { &with_token };
        let check =
            [&["check", "-f", "-", "-o", "json", "--kubeconfig", &plane.kubeconfig, "--remote"], remote].concat();
        let report = berth(&check, deployment("web", 2, json!({})).to_string()).json();
        assert_eq!(report["workloads"][0]["placeable"], 2, "{report}");

        // The kernel gives the first process of a container no signal that it has not asked for.
        let sandbox = server.process.id();
        let inside = std::fs::read_to_string(format!("/proc/{sandbox}/task/{sandbox}/children")).unwrap();
        kill_process(Pid::from_raw(inside.trim().parse().unwrap()).unwrap(), Signal::TERM).unwrap();
        until("readiness to drop", || probe(&server, "readinessProbe") == 503);
        assert!(server.process.wait().success(), "{}", server.process.log());
    }
}
