//! `berth profiles`: what Berth makes of a scheduler's configuration.

use serde_json::{Value as Json, json};

use super::args::{ClusterArgs, Format, OutputArgs};
use super::output::{print_json, print_page};
use crate::model::{Extender, FILTER_PLUGINS, Profile};
use crate::render::Page;

pub(super) fn print_all(cluster: &ClusterArgs, output: &OutputArgs) -> anyhow::Result<bool> {
    anyhow::ensure!(
        output.format != Format::Sarif,
        "profiles have no findings, so -o sarif does not apply; use -o json"
    );
    let (profiles, extenders) = match cluster.scheduler_config()? {
        Some((_, config)) => (config.profiles, config.extenders),
        None => (vec![Profile::default()], Vec::new()),
    };
    let strict_weight = profiles.iter().map(Profile::strict_weight).max().unwrap_or(0);
    if output.format == Format::Json {
        let profiles = Vec::from_iter(profiles.iter().map(|profile| as_json(profile, &extenders)));
        print_json(&json!({"profiles": profiles, "strictWeight": strict_weight}))?;
        return Ok(true);
    }
    let mut page = Page::whole();
    for profile in &profiles {
        let scores =
            Vec::from_iter(profile.scores.iter().map(|(plugin, weight)| format!("{} {weight}", plugin.into_str())));
        page.line(0, &profile.name);
        page.line(2, format!("filters: {}", or_none(filters(profile).join(", "))));
        page.line(2, format!("scores: {}", or_none(scores.join(", "))));
        page.line(2, format!("scoring strategy: {}", profile.strategy.into_str()));
        page.line(2, format!("preemption: {}", if profile.preempts { "on" } else { "off" }));
        for unknown in not_checked(profile, &extenders) {
            page.line(2, format!("not checked: {unknown}"));
        }
        for stray in &profile.strays {
            page.line(2, format!("ignored: {stray}"));
        }
        page.line(2, format!("strict weight: {}", profile.strict_weight()));
        page.gap();
    }
    let proviso = if extenders.iter().any(|extender| extender.scores) { ", if no other extender scores" } else { "" };
    let message =
        format!("As an extender of weight {strict_weight}, Berth's best tier wins in every profile{proviso}.");
    page.line(0, message);
    print_page(output, &|drawn| drawn.blocks.clone_from(&page.blocks)).map(|()| true)
}

fn not_checked(profile: &Profile, extenders: &[Extender]) -> Vec<String> {
    let mut unknowns = profile.unknowns.clone();
    for extender in extenders.iter().filter(|extender| extender.may_refuse || extender.scores) {
        let does = if extender.may_refuse { "may refuse a pod" } else { "adds to the scores" };
        unknowns.push(format!("the extender at {}, which {does}", extender.url));
    }
    unknowns
}

fn filters(profile: &Profile) -> &[&'static str] {
    profile.filters.as_deref().unwrap_or(&FILTER_PLUGINS)
}

fn or_none(list: String) -> String {
    if list.is_empty() { "none".to_owned() } else { list }
}

fn as_json(profile: &Profile, extenders: &[Extender]) -> Json {
    let scores: Json = profile.scores.iter().map(|(plugin, weight)| (plugin.into_str(), *weight)).collect();
    json!({
        "name": profile.name.as_str(),
        "filters": filters(profile),
        "scores": scores,
        "scoringStrategy": profile.strategy.into_str(),
        "preempts": profile.preempts,
        "notChecked": not_checked(profile, extenders),
        "ignored": profile.strays,
        "strictWeight": profile.strict_weight(),
    })
}
