//! Pods that vary in all that Pod Security judges. Most are near a level, so that one field decides.

use serde_json::{Value, json};

use super::generate::Generator;
use super::merged;
use super::objects::pod;

const CAPABILITIES: [&str; 6] = ["NET_BIND_SERVICE", "CHOWN", "SYS_CHROOT", "NET_RAW", "SYS_TIME", "CAP_CHOWN"];
const SYSCTLS: [&str; 7] = [
    "kernel.shm_rmid_forced",
    "net.ipv4.ip_local_reserved_ports",
    "net.ipv4.tcp_keepalive_time",
    "net.ipv4.tcp_rmem",
    "net.ipv4.tcp_notsent_lowat",
    "net.core.somaxconn",
    "kernel/shm_rmid_forced",
];

impl Generator {
    pub fn secured_pod(&mut self, name: &str) -> Value {
        let (is_windows, is_hardened) = (self.chance(10), self.chance(75));
        let containers = |generator: &mut Self, prefix: &str, counts| {
            let mut number = 0;
            generator.some(counts, |generator| {
                number += 1;
                generator.secured_container(&format!("{prefix}{number}"), is_windows, is_hardened)
            })
        };
        let mut spec =
            json!({"containers": containers(self, "app", 1..=2), "initContainers": containers(self, "init", 0..=1)});
        let mut context = self.shared_context(is_windows);
        if is_hardened && self.chance(70) {
            let seccomp = if is_windows { json!({}) } else { json!({"seccompProfile": {"type": "RuntimeDefault"}}) };
            context = merged(merged(json!({"runAsNonRoot": true}), &seccomp), &context);
        }
        if is_windows {
            spec["os"] = json!({"name": "windows"});
        } else {
            spec["os"] = self.or_null(10, |_| json!({"name": "linux"}));
            context["sysctls"] =
                self.or_null(10, |generator| json!([{"name": generator.pick(&SYSCTLS), "value": "1"}]));
            for field in ["hostPID", "hostIPC"] {
                spec[field] = self.or_null(3, |_| true.into());
            }
            if self.chance(6) {
                spec["hostUsers"] = false.into();
                spec["containers"][0]["securityContext"]["procMount"] = self.pick(&["Unmasked", "Default"]).into();
            }
        }
        spec["hostNetwork"] = self.or_null(4, |_| true.into());
        if is_windows && self.chance(20) {
            spec["hostNetwork"] = true.into();
            context["windowsOptions"] = json!({"hostProcess": true});
        }
        spec["securityContext"] = context;
        spec["volumes"] =
            self.or_null(25, |generator| json!([merged(json!({"name": "data"}), &generator.volume_source())]));
        merged(pod(name, spec), &json!({"metadata": {"annotations": self.security_annotations()}}))
    }

    /// The fields that a pod and a container both have.
    fn shared_context(&mut self, is_windows: bool) -> Value {
        let mut context = json!({"runAsNonRoot": self.or_null(12, |generator| generator.chance(70).into())});
        if !is_windows {
            let profile = |generator: &mut Self| match generator.pick(&["RuntimeDefault", "Localhost", "Unconfined"]) {
                "Localhost" => json!({"type": "Localhost", "localhostProfile": "own"}),
                kind => json!({"type": kind}),
            };
            context["seccompProfile"] = self.or_null(10, profile);
            context["appArmorProfile"] = self.or_null(4, profile);
            context["runAsUser"] = self.or_null(8, |generator| generator.pick(&[0, 1000]).into());
            context["seLinuxOptions"] = self.or_null(5, |generator| {
                let (key, value) = generator.pick(&[
                    ("type", "container_t"),
                    ("type", "container_engine_t"),
                    ("type", "spc_t"),
                    ("user", "u"),
                    ("role", "r"),
                    ("level", "s0"),
                ]);
                json!({key: value})
            });
        }
        merged(json!({}), &context)
    }

    fn secured_container(&mut self, name: &str, is_windows: bool, is_hardened: bool) -> Value {
        let mut context = self.shared_context(is_windows);
        if !is_windows {
            let is_careful = |generator: &mut Self| generator.chance(if is_hardened { 95 } else { 30 });
            context["allowPrivilegeEscalation"] =
                if is_careful(self) { false.into() } else { self.or_null(50, |_| true.into()) };
            let dropped = if is_careful(self) { "ALL" } else { self.pick(&["all", "NET_RAW"]) };
            context["capabilities"] =
                json!({"drop": [dropped], "add": self.or_null(12, |generator| json!([generator.pick(&CAPABILITIES)]))});
            if self.chance(4) {
                context = merged(context, &json!({"privileged": true, "allowPrivilegeEscalation": null}));
            }
        }
        let mut container = json!({"name": name, "image": "example.invalid/app:1", "securityContext": context});
        let port = 8000 + name.bytes().map(u32::from).sum::<u32>();
        container["ports"] = self.or_null(
            15,
            |generator| json!([{"containerPort": port, "hostPort": generator.or_null(25, |_| port.into())}]),
        );
        if name.starts_with("app") && self.chance(10) {
            let handler =
                json!({self.pick(&["httpGet", "tcpSocket"]): {"port": 80, "host": self.pick(&["", "127.0.0.1"])}});
            match self.pick(&["livenessProbe", "readinessProbe", "startupProbe", "postStart", "preStop"]) {
                probe if probe.ends_with("Probe") => container[probe] = handler,
                hook => container["lifecycle"] = json!({hook: handler}),
            }
        }
        container
    }

    fn volume_source(&mut self) -> Value {
        self.pick(&[
            json!({}),
            json!({"emptyDir": {}}),
            json!({"configMap": {"name": "settings"}}),
            json!({"secret": {"secretName": "keys"}}),
            json!({"csi": {"driver": "example.com"}}),
            json!({"projected": {"sources": []}}),
            json!({"hostPath": {"path": "/"}}),
            json!({"nfs": {"server": "nfs.invalid", "path": "/"}}),
            json!({"awsElasticBlockStore": {"volumeID": "vol-1"}}),
            json!({"fc": {"wwids": ["1"]}}),
        ])
    }

    fn security_annotations(&mut self) -> Value {
        self.or_null(8, |generator| {
            let key = generator.pick(&[
                "container.apparmor.security.beta.kubernetes.io/app1",
                "container.seccomp.security.alpha.kubernetes.io/app1",
                "container.seccomp.security.alpha.kubernetes.io/absent",
                "seccomp.security.alpha.kubernetes.io/pod",
            ]);
            json!({key: generator.pick(&["unconfined", "unconfined", "runtime/default", "localhost/own"])})
        })
    }
}
