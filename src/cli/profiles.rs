//! `berth profiles`: what Berth makes of a scheduler's configuration.

use serde_json::{Value as Json, json};

use super::args::{ClusterArgs, Format, OutputArgs};
use super::output::{print, print_json};
use super::render::Page;
use crate::model::{FILTER_PLUGINS, Profile};

pub(super) fn print_all(cluster: &ClusterArgs, output: &OutputArgs) -> anyhow::Result<bool> {
    anyhow::ensure!(
        output.format != Format::Sarif,
        "profiles have no findings, so -o sarif does not apply; use -o json"
    );
    let profiles = cluster.scheduler_config()?.map_or_else(|| vec![Profile::default()], |(_, config)| config.profiles);
    let strict_weight = profiles.iter().map(Profile::strict_weight).max().unwrap_or(0);
    if output.format == Format::Json {
        print_json(&json!({"profiles": Vec::from_iter(profiles.iter().map(as_json)), "strictWeight": strict_weight}))?;
        return Ok(true);
    }
    let mut page = Page::new(true);
    for profile in &profiles {
        let scores =
            Vec::from_iter(profile.scores.iter().map(|(plugin, weight)| format!("{} {weight}", plugin.as_str())));
        page.line(0, &profile.name);
        page.line(2, format!("filters: {}", or_none(filters(profile).join(", "))));
        page.line(2, format!("scores: {}", or_none(scores.join(", "))));
        page.line(2, format!("preemption: {}", if profile.preempts { "on" } else { "off" }));
        for unknown in &profile.unknowns {
            page.line(2, format!("not checked: {unknown}"));
        }
        page.line(2, format!("strict weight: {}", profile.strict_weight()));
        page.gap();
    }
    page.line(0, format!("As an extender of weight {strict_weight}, Berth's best tier wins in every profile."));
    print(page.text().as_bytes()).map(|()| true)
}

fn filters(profile: &Profile) -> &[&'static str] {
    profile.filters.as_deref().unwrap_or(&FILTER_PLUGINS)
}

fn or_none(list: String) -> String {
    if list.is_empty() { "none".to_owned() } else { list }
}

fn as_json(profile: &Profile) -> Json {
    let scores: Json = profile.scores.iter().map(|(plugin, weight)| (plugin.as_str(), *weight)).collect();
    json!({
        "name": profile.name.as_str(),
        "filters": filters(profile),
        "scores": scores,
        "preempts": profile.preempts,
        "notChecked": profile.unknowns,
        "strictWeight": profile.strict_weight(),
    })
}
