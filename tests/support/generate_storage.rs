//! Seeded classes, volumes, claims and attachment limits, and pods that use them.

use serde_json::{Value, json};

use super::generate::Generator;
use super::merged;
use super::objects::{HOSTNAME, ZONE, all, expression, pod, running};
use super::storage::{DISK, claim, claim_spec, csi_node, ephemeral, storage_class, volume};

const LVM: &str = "lvm.example.invalid";
const EBS: &str = "ebs.csi.aws.com";
const DELAYED: [&str; 6] = ["standard", "two-zones", "local", "local", "lvm", "gp2"];
const SIZES: [&str; 4] = ["1Gi", "5Gi", "10Gi", "11G"];
const BOUND: usize = 10;
const UNBOUND: usize = 14;

impl Generator {
    /// As they are once the PersistentVolume controller has seen them.
    pub fn storage(&mut self) -> Vec<Value> {
        let mut objects = self.classes();
        for index in 0..self.size {
            let node = format!("n{index}");
            let mut drivers = Vec::new();
            for driver in [DISK, EBS, LVM] {
                if self.chance(75) {
                    drivers.push((driver, self.chance(80).then(|| self.random.u32(..4))));
                }
            }
            if self.chance(90) {
                objects.push(csi_node(&node, &drivers));
            }
            if self.chance(60) {
                objects.push(self.capacity(&node));
            }
        }
        for index in 0..self.random.usize(..=3 * self.size.min(30)) {
            objects.push(self.free_volume(&format!("free-{index}")));
        }
        for index in 0..BOUND {
            objects.extend(self.bound_pair(index));
        }
        for index in 0..UNBOUND {
            objects.push(self.unbound_claim(&format!("unbound-{index}")));
        }
        for index in 0..self.random.usize(..4) {
            let source = json!({"persistentVolumeName": format!("bound-{}", self.random.usize(..BOUND))});
            let spec = json!({"attacher": DISK, "nodeName": self.some_node(), "source": source});
            objects.push(json!({"apiVersion": "storage.k8s.io/v1", "kind": "VolumeAttachment", "metadata": {"name": format!("left-{index}")}, "spec": spec}));
        }
        objects
    }

    fn some_node(&mut self) -> String {
        format!("n{}", self.random.usize(..self.size))
    }

    fn classes(&mut self) -> Vec<Value> {
        let zones = |values: &[&str]| json!({"matchLabelExpressions": [{"key": ZONE, "values": values}]});
        let default = json!({"metadata": {"annotations": {"storageclass.kubernetes.io/is-default-class": self.pick(&["true", "true", "false"])}}});
        let immediate = json!({"volumeBindingMode": "Immediate"});
        vec![
            merged(storage_class("standard", DISK), &default),
            merged(
                storage_class("two-zones", DISK),
                &json!({"allowedTopologies": [zones(&["a"]), zones(&["b", "z"])]}),
            ),
            storage_class("local", "kubernetes.io/no-provisioner"),
            merged(storage_class("lvm", LVM), &self.maybe(30, |_| json!({"allowedTopologies": [zones(&["a", "c"])]}))),
            storage_class("gp2", "kubernetes.io/aws-ebs"),
            merged(storage_class("at-once", DISK), &immediate),
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIDriver", "metadata": {"name": LVM}, "spec": {"storageCapacity": self.chance(85)}}),
        ]
    }

    fn capacity(&mut self, node: &str) -> Value {
        let topology = match self.random.u8(..10) {
            0 => Value::Null,
            1 => json!({"matchExpressions": [expression(ZONE, "In", &[self.pick(&["a", "b"])])]}),
            _ => json!({"matchLabels": {HOSTNAME: node}}),
        };
        all(&[
            json!({"apiVersion": "storage.k8s.io/v1", "kind": "CSIStorageCapacity", "metadata": {"name": node, "namespace": "default"}}),
            json!({"storageClassName": self.pick(&["lvm", "lvm", "lvm", "standard"]), "nodeTopology": topology}),
            self.maybe(90, |this| json!({"capacity": this.pick(&SIZES)})),
            self.maybe(30, |this| json!({"maximumVolumeSize": this.pick(&SIZES)})),
        ])
    }

    fn affinity(&mut self) -> Value {
        let expression = match self.random.u8(..10) {
            0 | 1 => return json!({}),
            2..=4 => expression(ZONE, "In", &[self.pick(&["a", "b", "c"])]),
            _ => expression(HOSTNAME, "In", &[&self.some_node()]),
        };
        json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression]}]}}}})
    }

    /// No two have one size, since the scheduler breaks ties in no order.
    fn free_volume(&mut self, name: &str) -> Value {
        let size = format!("{}", (self.pick(&[1_u64, 5, 10, 10, 20]) << 30) + name[5..].parse::<u64>().unwrap());
        all(&[
            volume(name, self.pick(&["local", "local", "local", "lvm", "two-zones"]), &size),
            self.affinity(),
            self.maybe(30, |_| json!({"metadata": {"labels": {"speed": "fast"}}})),
            self.maybe(25, |_| json!({"spec": {"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}})),
            self.maybe(10, |_| json!({"spec": {"volumeMode": "Block"}})),
            self.maybe(8, |_| json!({"spec": {"claimRef": {"namespace": "default", "name": "another"}}})),
        ])
    }

    fn bound_pair(&mut self, index: usize) -> [Value; 2] {
        let name = format!("bound-{index}");
        let source = match index % 5 {
            0 => json!({"csi": null, "awsElasticBlockStore": {"volumeID": name}}),
            1 => json!({"csi": {"driver": EBS}}),
            // Two claims can stand for one disk.
            2 => json!({"csi": {"volumeHandle": "twice"}}),
            _ => json!({}),
        };
        let reference = json!({"claimRef": {"namespace": "default", "name": name}});
        let affinity = self.maybe(35, Self::affinity);
        let volume = all(&[
            volume(&name, "standard", "1Gi"),
            json!({"spec": source}),
            json!({"spec": reference}),
            affinity,
            json!({"status": {"phase": "Bound"}}),
        ]);
        let bound = json!({"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "spec": {"volumeName": name}, "status": {"phase": "Bound"}});
        [volume, merged(claim(&name, Some("standard"), "1Gi"), &bound)]
    }

    fn wants(&mut self, class: Option<&str>) -> Value {
        all(&[
            claim_spec(class, self.pick(&SIZES)),
            self.maybe(15, |_| json!({"accessModes": ["ReadWriteMany"]})),
            self.maybe(8, |_| json!({"volumeMode": "Block"})),
            self.maybe(12, |_| json!({"selector": {"matchLabels": {"speed": "fast"}}})),
        ])
    }

    fn unbound_claim(&mut self, name: &str) -> Value {
        let class = match self.random.u8(..20) {
            0 => Some(self.pick(&["at-once", "gone", ""])),
            1 | 2 => None,
            _ => Some(self.pick(&DELAYED)),
        };
        let is_delayed = class.is_some_and(|class| DELAYED.contains(&class));
        all(&[
            claim(name, None, "1Gi"),
            json!({"spec": self.wants(class), "status": {"phase": "Pending"}}),
            self.maybe(if is_delayed && class != Some("local") { 12 } else { 0 }, |this| {
                json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": format!("n{}", this.random.usize(..=this.size))}}})
            }),
        ])
    }

    fn mount(&mut self, index: usize, unbound_share: u8) -> Value {
        let claim = match self.random.u8(..100) {
            0 => "missing".to_owned(),
            1..=5 => {
                return json!({"name": format!("v{index}"), "awsElasticBlockStore": {"volumeID": format!("bound-{}", 5 * index)}});
            }
            _ if self.chance(unbound_share) => format!("unbound-{}", self.random.usize(..UNBOUND)),
            _ => format!("bound-{}", self.random.usize(..BOUND)),
        };
        json!({"name": format!("v{index}"), "persistentVolumeClaim": {"claimName": claim}})
    }

    pub fn storage_tenants(&mut self) -> Vec<Value> {
        let tenant = |index: usize, this: &mut Self| {
            let volumes: Vec<Value> = (0..this.random.usize(1..=2)).map(|index| this.mount(index, 10)).collect();
            running(&format!("tenant-{index}"), &this.some_node(), json!({"volumes": volumes}))
        };
        (0..self.random.usize(..=self.size.min(30))).map(|index| tenant(index, self)).collect()
    }

    /// It tolerates every taint, so that its volumes decide.
    pub fn pod_with_volumes(&mut self, name: &str) -> Value {
        let mut volumes: Vec<Value> = Vec::new();
        for index in 0..self.pick(&[1, 1, 2, 2, 3]) {
            let class = Some(self.pick(&DELAYED));
            let volume = if self.chance(15) {
                ephemeral(&format!("v{index}"), self.wants(class))
            } else {
                self.mount(index, 60)
            };
            let claim = volume.get("persistentVolumeClaim");
            if claim.is_none() || volumes.iter().all(|other| other.get("persistentVolumeClaim") != claim) {
                volumes.push(volume);
            }
        }
        pod(name, json!({"volumes": volumes, "tolerations": [{"operator": "Exists"}]}))
    }
}
