//! Whether a Job replaces an evicted pod. The live suite holds the table to the real Job controller.

use serde_json::{Value, json};

use super::objects::workload;
use super::{merged, yaml};

const IGNORE: &str =
    "{backoffLimit: 0, podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}}";
const FAIL: &str = "{podFailurePolicy: {rules: [{action: FailJob, onPodConditions: [{type: DisruptionTarget}]}]}}";

/// More of a Job's spec, the command that evicts its one pod from NODE, and whether the pod is replaced.
pub const JOB_EVICTIONS: [(&str, &str, bool); 10] = [
    ("{}", "drain NODE", true),
    ("{backoffLimit: 1}", "drain NODE", true),
    ("{backoffLimit: 0}", "drain NODE", false),
    ("{backoffLimit: 0}", "taint nodes NODE k:NoExecute", false),
    (IGNORE, "drain NODE", true),
    (IGNORE, "taint nodes NODE k:NoExecute", true),
    (IGNORE, "drain NODE --disable-eviction", false),
    (FAIL, "drain NODE", false),
    ("{completionMode: Indexed, completions: 1, backoffLimitPerIndex: 0}", "drain NODE", false),
    ("{completionMode: Indexed, completions: 1, backoffLimitPerIndex: 1}", "drain NODE", true),
];

pub fn job(name: &str, job_spec: &str, pod_spec: Value) -> Value {
    merged(workload("Job", name, 1, pod_spec), &json!({"spec": yaml(job_spec)}))
}
