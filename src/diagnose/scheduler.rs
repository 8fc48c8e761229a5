//! What a report took for granted about the scheduler.

use super::findings::{Code, Finding};
use crate::index::Cluster;
use crate::model::{DEFAULT_SCHEDULER, Release};

pub fn assumptions(cluster: &Cluster) -> Vec<Finding> {
    let (release, mut messages) = (cluster.release(), Vec::new());
    if !release.is_in_table() {
        let nearest = release.clamp(Release::OLDEST, Release::NEWEST);
        messages.push(format!("Berth does not know Kubernetes {release}, so it was taken to do as {nearest} does"));
    }
    if let Some(config) = cluster.scheduler_config() {
        if config.profile(None).is_none() {
            messages.push(format!(
                "the scheduler's configuration has no profile {DEFAULT_SCHEDULER}, so a stock scheduler was taken to run beside it"
            ));
        }
        for profile in &config.profiles {
            messages.extend(profile.strays.iter().map(|stray| format!("the profile {} has {stray}", profile.name)));
        }
    }
    messages.into_iter().map(|message| Code::Assumed.about("", message)).collect()
}
