//! Machine types, as a cloud's command-line tool lists them. No Kubernetes object holds them.

mod aws;
mod fields;

use std::sync::Arc;

pub use aws::aws_machine_types;
pub(super) use fields::whole_number;
use fields::{amount, name};

use crate::manifest::field::{Field, read_strictly};
use crate::manifest::{Input, InputError};
use crate::model::autoscaling::{Cloud, MachineType};

const FORMATS: &str = "pass the JSON that `aws ec2 describe-instance-types`, `gcloud compute machine-types list` or \
                       `az vm list-skus` prints";

pub fn read_machine_types(input: &Input) -> Result<Vec<Arc<MachineType>>, InputError> {
    let (mut types, mut fault) = (Vec::new(), None);
    input.for_each_document(&mut |document| {
        if document.is_list || fault.is_some() {
            return;
        }
        match read_strictly(&document.tree, listed_in) {
            Ok(listed) => types.extend(listed.into_iter().map(Arc::new)),
            Err(problem) => fault = Some(input.error_in(&document.tree, &problem)),
        }
    })?;
    if types.is_empty() {
        return Err(fault.unwrap_or_else(|| input.error(None, format!("holds no machine type; {FORMATS}"))));
    }
    fault.map_or(Ok(types), Err)
}

fn listed_in(document: Field<'_>) -> Vec<MachineType> {
    if let Some(list) = document.get("InstanceTypes").set() {
        list.items().map(aws::described).collect()
    } else if document.get("InstanceType").is_set() {
        vec![aws::described(document)]
    } else if document.get("guestCpus").is_set() {
        vec![of_gcloud(document)]
    } else if document.get("numberOfCores").is_set() {
        let memory = if document.get("memoryInMB").is_set() { "memoryInMB" } else { "memoryInMb" };
        let (cpus, memory) = (amount(document, &["numberOfCores"]), amount(document, &[memory]));
        vec![of_azure(name(document, "name"), cpus, memory)]
    } else if let Some(kind) = document.get("resourceType").name() {
        // The list has disks and hosts too, and sizes that this subscription cannot have.
        let is_withheld = document.get("restrictions").items().any(|field| field.get("type").text() == "Location");
        Vec::from_iter((kind == "virtualMachines" && !is_withheld).then(|| of_azure_sku(document)))
    } else {
        document.refuse("", format!("this is not a machine type; {FORMATS}"));
        Vec::new()
    }
}

fn of_gcloud(entry: Field<'_>) -> MachineType {
    let name = name(entry, "name");
    let is_arm = entry.get("architecture").text() == "ARM64" || is_google_arm(name);
    let (cpus, memory) = (amount(entry, &["guestCpus"]), amount(entry, &["memoryMb"]));
    let mut machine = MachineType::new(Some(Cloud::Google), name, if is_arm { "arm64" } else { "amd64" }, cpus, memory);
    if let Some(gpu) = entry.get("accelerators").items().next() {
        machine.devices.insert("nvidia.com/gpu".into(), amount(gpu, &["guestAcceleratorCount"]));
        machine.set("cloud.google.com/gke-accelerator", gpu.get("guestAcceleratorType").text());
    }
    machine
}

/// A series on Arm ends in `a`, as `t2a` and `c4a` do.
pub(super) fn is_google_arm(machine_type: &str) -> bool {
    machine_type.split('-').next().is_some_and(|series| series.ends_with('a'))
}

/// A `p` among the small letters of a size stands for Arm.
fn of_azure(name: &str, cpus: i64, memory_mib: i64) -> MachineType {
    let is_arm = name.split('_').nth(1).is_some_and(|size| size.contains('p'));
    MachineType::new(Some(Cloud::Azure), name, if is_arm { "arm64" } else { "amd64" }, cpus, memory_mib)
}

fn of_azure_sku(entry: Field<'_>) -> MachineType {
    let capability = |wanted: &str| {
        let found = entry.get("capabilities").items().find(|field| field.get("name").text() == wanted);
        found
            .and_then(|field| field.get("value").text().parse::<f32>().ok())
            .filter(|amount| (0.0..1e6).contains(amount))
    };
    let (Some(cpus), Some(memory)) = (capability("vCPUsAvailable").or(capability("vCPUs")), capability("MemoryGB"))
    else {
        entry.refuse("capabilities", "must have vCPUs and MemoryGB");
        return of_azure("", 0, 0);
    };
    let mut machine = of_azure(name(entry, "name"), cpus as i64, (memory * 1024.0) as i64);
    if let Some(gpus) = capability("GPUs").filter(|gpus| *gpus >= 1.0) {
        machine.devices.insert("nvidia.com/gpu".into(), gpus as i64);
        machine.set("karpenter.azure.com/sku-gpu-count", gpus as i64);
    }
    machine
}
