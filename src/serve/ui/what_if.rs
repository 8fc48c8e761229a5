//! From the what-if form to its question.

use maud::{Markup, html};

use super::answer::Answer;
use crate::advise::overview::Overview;
use crate::advise::{self, Context, Error};
use crate::api::latest::what_if_request::Change;
use crate::api::latest::{
    Cordon, Document, Drain, Each, EachRequest, EditNodes, PlanRequest, Remove, ScaleDownRequest, UpgradeRequest,
    WhatIfRequest,
};
use crate::render::html::parts::empty;
use crate::render::html::{Visit, listing, questions, report};
use crate::render::reports;

/// For pods that stay Terminating, any wait comes to the same.
const SKIP_WAIT_SECONDS: u32 = 1;

pub(super) fn answer(context: Context<'_>, visit: &Visit, overview: &Overview) -> Answer {
    if !visit.has("runbook") && matches!(visit.get("change"), "" | "runbook") {
        let advice = "Pick nodes and a change, or paste a runbook. The cluster is never changed.";
        return Ok(empty("Who would move where, and when?", advice)).into();
    }
    let name = if visit.has("file") { visit.get("file") } else { "runbook" };
    let runbook = Document { name: name.to_owned(), text: visit.text("runbook").to_owned() };
    let body = report_on(context, visit, overview, &runbook);
    let after = if let Err(Error::Unreadable(error)) = &body {
        listing::of_error(&[runbook], error)
    } else {
        html! {}
    };
    Answer { question: questions::asked_what_if(visit), body, after }
}

fn report_on(context: Context<'_>, visit: &Visit, overview: &Overview, runbook: &Document) -> Result<Markup, Error> {
    let accept_scale_up = visit.has("scale");
    if visit.has("runbook") {
        let arguments = shlex::split(visit.get("arguments"))
            .ok_or_else(|| Error::Refused("a quote in the arguments is not closed".to_owned()))?;
        let request = PlanRequest {
            plan: Some(runbook.clone()),
            arguments,
            namespace: visit.get("namespace").to_owned(),
            accept_scale_up,
            ..Default::default()
        };
        let answer = advise::plan(context, request)?;
        return Ok(report(visit, "from", &|page| reports::plan(page, &answer)));
    } else if visit.get("change") == "upgrade" {
        let amount = |field: &str| match visit.get(field) {
            "" => Ok(None),
            written => written.parse().map(Some).map_err(|cause| Error::Refused(format!("{field}: {cause}"))),
        };
        let pool_names = Vec::from_iter(Some(visit.get("pool").to_owned()).filter(|name| !name.is_empty()));
        let (all, instance_type) = (pool_names.is_empty(), visit.get("type").to_owned());
        let request = UpgradeRequest { pool_names, all, instance_type, accept_scale_up, ..Default::default() };
        let answer = advise::upgrade(context, request.with_limits(amount("surge")?, amount("unavailable")?))?;
        return Ok(report(visit, "from", &|page| reports::plan(page, &answer)));
    } else if visit.get("change") == "scale-down" {
        let threshold = match visit.get("threshold") {
            "" => None,
            written => Some(
                written
                    .parse()
                    .map_err(|_| Error::Refused(format!("the threshold {written:?} is not a share such as 0.5")))?,
            ),
        };
        let answer = advise::scale_down(
            context,
            ScaleDownRequest { scale_down_utilization_threshold: threshold, ..Default::default() },
        )?;
        return Ok(report(visit, "from", &|page| reports::scale_down(page, &answer)));
    }
    change_of_nodes(context, visit, overview)
}

fn change_of_nodes(context: Context<'_>, visit: &Visit, overview: &Overview) -> Result<Markup, Error> {
    let (nodes, change, accept_scale_up) = (nodes(visit, overview)?, change(visit)?, visit.has("scale"));
    let (verb, is_partial) = (if matches!(change, Change::Drain(_)) { "drained" } else { "lost" }, !nodes.is_empty());
    if visit.has("each") && !matches!(change, Change::Drain(_) | Change::Remove(_)) {
        return Err(Error::Refused(
            "only a drain or a loss is tried one at a time; choose \"all together\"".to_owned(),
        ));
    }
    let request = WhatIfRequest { nodes, change: Some(change), accept_scale_up, ..Default::default() };
    let each = match visit.get("each") {
        "" if !is_partial => return Err(Error::Refused("choose some nodes, a pool or a zone".to_owned())),
        "" => {
            return advise::what_if(context, request)
                .map(|answer| report(visit, "from", &|page| reports::what_if(page, &answer)));
        }
        "node" => Each::Node,
        "pool" => Each::Pool,
        "zone" => Each::Zone,
        other => return Err(Error::Refused(format!("each: use node, pool or zone, and not {other:?}"))),
    };
    let answer = advise::each(context, EachRequest { what_if: Some(request), each: each.into() }, &|_, _| {})?;
    Ok(report(visit, "from", &|page| {
        reports::each(page, &answer, visit.get("each"), verb, is_partial && each != Each::Node);
    }))
}

fn words<'v>(visit: &'v Visit, field: &str) -> Vec<&'v str> {
    visit.get(field).split([',', ' ']).filter(|word| !word.is_empty()).collect()
}

/// The nodes that all three fields allow. None if all three are empty.
fn nodes(visit: &Visit, overview: &Overview) -> Result<Vec<String>, Error> {
    let (names, pool, zone) = (words(visit, "nodes"), visit.get("pool"), visit.get("zone"));
    if pool.is_empty() && zone.is_empty() {
        return Ok(names.into_iter().map(str::to_owned).collect());
    }
    let of_pool =
        overview.pools.iter().filter(|summary| pool.is_empty() || summary.name == pool).flat_map(|pool| &pool.nodes);
    let within = Vec::from_iter(
        of_pool.filter(|summary| zone.is_empty() || summary.zone == zone).map(|summary| summary.node.name.as_str()),
    );
    match names.iter().find(|name| !within.contains(name)) {
        _ if within.is_empty() => Err(Error::NotFound("no node is in that pool and zone".to_owned())),
        Some(name) => Err(Error::NotFound(format!("no node {name:?} is in that pool and zone"))),
        None => Ok(if names.is_empty() { within } else { names }.into_iter().map(str::to_owned).collect()),
    }
}

fn change(visit: &Visit) -> Result<Change, Error> {
    let edit = || match words(visit, "spec") {
        specs if specs.is_empty() => {
            Err(Error::Refused("say which taint or label, such as maintenance=true:NoExecute or pool=new".to_owned()))
        }
        specs => Ok(EditNodes { specs: specs.into_iter().map(str::to_owned).collect(), overwrite: true }),
    };
    if visit.has("spec") && !matches!(visit.get("change"), "taint" | "label") {
        let advice = "to try it, choose \"get the taint\" or \"get the label\", and else leave that field empty";
        return Err(Error::Refused(format!("{:?} would play no part in this change; {advice}", visit.get("spec"))));
    }
    let force = visit.has("force");
    Ok(match visit.get("change") {
        "drain" => Change::Drain(Drain {
            ignore_daemonsets: true,
            force,
            delete_emptydir_data: force,
            skip_wait_for_delete_timeout: if visit.has("skip") { SKIP_WAIT_SECONDS } else { 0 },
            ..Drain::default()
        }),
        "remove" => Change::Remove(Remove { deleted: false }),
        "delete" => Change::Remove(Remove { deleted: true }),
        "cordon" => Change::Cordon(Cordon {}),
        "taint" => Change::Taint(edit()?),
        "label" => Change::Label(edit()?),
        other => return Err(Error::Refused(format!("there is no change {other:?}"))),
    })
}
