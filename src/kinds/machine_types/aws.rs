//! EC2 instance types, from the built-in table or from `aws ec2 describe-instance-types`.

use std::sync::{Arc, LazyLock};

use super::fields::{amount, name};
use crate::manifest::field::Field;
use crate::model::autoscaling::{Cloud, MachineType};

/// The figures that Karpenter reads of a type. One that it lacks is 0 or empty.
struct Figures<'a> {
    name: &'a str,
    arch: &'a str,
    cpus: i64,
    memory_mib: i64,
    interfaces: i64,
    addresses: i64,
    cpu_maker: &'a str,
    cpu_mhz: i64,
    hypervisor: &'a str,
    ebs_mbps: i64,
    network_mbps: i64,
    encrypts: bool,
    nvme_gb: i64,
    efas: i64,
    gpu_maker: &'a str,
    gpu: &'a str,
    gpus: i64,
    gpu_mib: i64,
    neuron: &'a str,
    neurons: i64,
    cores_per_neuron: i64,
}

pub fn aws_machine_types() -> &'static [Arc<MachineType>] {
    static TYPES: LazyLock<Vec<Arc<MachineType>>> = LazyLock::new(|| {
        let rows = include_str!("aws.csv").lines().filter(|line| !line.starts_with('#'));
        rows.map(|row| Arc::new(of_row(row).machine_type())).collect()
    });
    &TYPES
}

fn of_row(row: &str) -> Figures<'_> {
    let cells: Vec<&str> = row.split(',').collect();
    let text = |column: usize| cells.get(column).copied().unwrap_or("");
    let number = |column: usize| text(column).parse().unwrap_or(0);
    Figures {
        name: text(0),
        arch: text(1),
        cpus: number(2),
        memory_mib: number(3),
        interfaces: number(4),
        addresses: number(5),
        cpu_maker: text(6),
        cpu_mhz: number(7),
        hypervisor: text(8),
        ebs_mbps: number(9),
        network_mbps: number(10),
        encrypts: number(11) == 1,
        nvme_gb: number(12),
        efas: number(13),
        gpu_maker: text(14),
        gpu: text(15),
        gpus: number(16),
        gpu_mib: number(17),
        neuron: text(18),
        neurons: number(19),
        cores_per_neuron: number(20),
    }
}

pub(super) fn described(entry: Field<'_>) -> MachineType {
    let number = |field: Field<'_>| field.integer::<u32>().map_or(0, i64::from);
    let thousandths = |field: Field<'_>| field.integer::<f64>().map_or(0, |amount| (amount * 1000.0).round() as i64);
    let (processor, network) = (entry.get("ProcessorInfo"), entry.get("NetworkInfo"));
    let (card, storage) = (network.get("NetworkCards").first(), entry.get("InstanceStorageInfo"));
    let (gpu, neuron) = (entry.at(&["GpuInfo", "Gpus"]).first(), entry.at(&["NeuronInfo", "NeuronDevices"]).first());
    let is_arm = processor.get("SupportedArchitectures").items().any(|arch| arch.text().starts_with("arm64"));
    let has_many_cards = network.get("NetworkCards").items().count() > 1;
    let has_nvme = storage.get("NvmeSupport").text() != "unsupported";
    let figures = Figures {
        name: name(entry, "InstanceType"),
        arch: if is_arm { "arm64" } else { "amd64" },
        cpus: amount(entry, &["VCpuInfo", "DefaultVCpus"]),
        memory_mib: amount(entry, &["MemoryInfo", "SizeInMiB"]),
        interfaces: number(card.set().unwrap_or(network).get("MaximumNetworkInterfaces")),
        addresses: number(network.get("Ipv4AddressesPerInterface")),
        cpu_maker: processor.get("Manufacturer").text(),
        cpu_mhz: thousandths(processor.get("SustainedClockSpeedInGhz")),
        hypervisor: entry.get("Hypervisor").text(),
        ebs_mbps: number(entry.at(&["EbsInfo", "EbsOptimizedInfo", "MaximumBandwidthInMbps"])),
        network_mbps: if has_many_cards {
            total_mbps(network.get("NetworkPerformance").text())
        } else {
            thousandths(card.get("BaselineBandwidthInGbps"))
        },
        encrypts: network.get("EncryptionInTransitSupported").flag(),
        nvme_gb: if has_nvme { number(storage.get("TotalSizeInGB")) } else { 0 },
        efas: number(network.at(&["EfaInfo", "MaximumEfaInterfaces"])),
        gpu_maker: gpu.get("Manufacturer").text(),
        gpu: gpu.get("Name").text(),
        gpus: number(gpu.get("Count")),
        gpu_mib: number(gpu.at(&["MemoryInfo", "SizeInMiB"])),
        neuron: neuron.get("Name").text(),
        neurons: number(neuron.get("Count")),
        cores_per_neuron: number(neuron.at(&["CoreInfo", "Count"])),
    };
    figures.machine_type()
}

/// Of `200 Gigabit` or `4x 100 Gigabit`. The cards of one machine share less than their own figures add up to.
fn total_mbps(performance: &str) -> i64 {
    let factors = performance.split(['x', ' ']).filter_map(|word| word.parse::<i64>().ok());
    factors.reduce(i64::saturating_mul).unwrap_or(0).saturating_mul(1000)
}

impl Figures<'_> {
    /// As `computeRequirements` and `computeCapacity` of Karpenter's AWS provider have it.
    fn machine_type(&self) -> MachineType {
        let as_label = |name: &str| name.to_lowercase().replace(' ', "-");
        let mut machine = MachineType::new(Some(Cloud::Aws), self.name, self.arch, self.cpus, self.memory_mib);
        // Each interface keeps one address for itself, and two pods use the host's network.
        machine.max_pods = (self.addresses > 0).then(|| self.interfaces.min(1000) * (self.addresses.min(1000) - 1) + 2);
        machine.local_disk_gb = self.nvme_gb;
        machine.set("karpenter.k8s.aws/instance-hypervisor", self.hypervisor);
        machine.set("karpenter.k8s.aws/instance-encryption-in-transit-supported", self.encrypts);
        machine.set("karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz", self.cpu_mhz);
        if !self.cpu_maker.is_empty() {
            machine.set("karpenter.k8s.aws/instance-cpu-manufacturer", as_label(self.cpu_maker));
        }
        for (key, figure) in [
            ("karpenter.k8s.aws/instance-ebs-bandwidth", self.ebs_mbps),
            ("karpenter.k8s.aws/instance-network-bandwidth", self.network_mbps),
            ("karpenter.k8s.aws/instance-local-nvme", self.nvme_gb),
        ] {
            if figure > 0 {
                machine.set(key, figure);
            }
        }
        if !self.gpu.is_empty() {
            machine.set("karpenter.k8s.aws/instance-gpu-name", as_label(self.gpu));
            machine.set("karpenter.k8s.aws/instance-gpu-manufacturer", as_label(self.gpu_maker));
            machine.set("karpenter.k8s.aws/instance-gpu-count", self.gpus);
            machine.set("karpenter.k8s.aws/instance-gpu-memory", self.gpu_mib);
        }
        if !self.neuron.is_empty() {
            machine.set("karpenter.k8s.aws/instance-accelerator-name", as_label(self.neuron));
            machine.set("karpenter.k8s.aws/instance-accelerator-manufacturer", "aws");
            machine.set("karpenter.k8s.aws/instance-accelerator-count", self.neurons);
        }
        let gpu_resource = match self.gpu_maker {
            "AMD" => "amd.com/gpu",
            "Habana" => "habana.ai/gaudi",
            _ => "nvidia.com/gpu",
        };
        let devices = [
            (gpu_resource, self.gpus),
            ("aws.amazon.com/neuron", self.neurons),
            ("aws.amazon.com/neuroncore", self.neurons.saturating_mul(self.cores_per_neuron)),
            ("vpc.amazonaws.com/efa", self.efas),
        ];
        machine
            .devices
            .extend(devices.into_iter().filter(|(_, count)| *count > 0).map(|(name, count)| (name.into(), count)));
        machine
    }
}
