//! What the autoscalers would do.

use crate::api::latest::{ScaleUp, ScaleUpPool};
use crate::diagnose::scale_up::ScaleUpOutcome;
use crate::model::words::count;
use crate::render::page::{Page, Tone};

const MOST_POOLS: usize = 5;

/// `total` says what all the pods are: `10 replicas`.
pub fn draw_scale_up(page: &mut Page, indent: usize, scale_up: &ScaleUp, total: &str) {
    let outcome = ScaleUpOutcome::parse(&scale_up.outcome);
    let (style, label) = match outcome {
        ScaleUpOutcome::Yes if !scale_up.pools.iter().any(is_used) && scale_up.placeable > 0 => {
            (Tone::Good, "with no new node")
        }
        ScaleUpOutcome::Yes => (Tone::Good, "with a scale-up"),
        ScaleUpOutcome::Unknown => (Tone::Warning, "a scale-up may help"),
        ScaleUpOutcome::No if scale_up.pools.iter().any(is_used) => (Tone::Error, "a scale-up is not enough"),
        ScaleUpOutcome::No => (Tone::Error, "no new node would help"),
    };
    page.styled(indent, style, label, &format!(": {} of {total} placeable", scale_up.placeable));
    let shown = Vec::from_iter(
        scale_up.pools.iter().filter(|pool| page.is_wide() || outcome != ScaleUpOutcome::Yes || is_used(pool)),
    );
    let mut told: Vec<&String> = Vec::new();
    for pool in page.some_of(&shown, MOST_POOLS) {
        let refusal =
            pool.reasons.iter().map(|reason| format!("{}{}", if is_used(pool) { "then " } else { "" }, reason.message));
        let parts = Vec::from_iter(nodes(page, pool).into_iter().chain(refusal));
        let said = if parts.is_empty() { "could bring a node too".to_owned() } else { parts.join("; ") };
        page.line(indent + 2, format!("{}: {said}", pool.name));
        let hints = pool.reasons.iter().filter_map(|reason| reason.hint.as_ref());
        for remark in hints.chain(&pool.assumptions) {
            if !told.contains(&remark) {
                page.line(indent + 4, remark);
                told.push(remark);
            }
        }
    }
    page.and_more(indent + 2, &shown, MOST_POOLS, "pool");
}

fn is_used(pool: &ScaleUpPool) -> bool {
    pool.replicas > 0 || pool.new_nodes > 0
}

fn nodes(page: &Page, pool: &ScaleUpPool) -> Option<String> {
    let types = if pool.instance_types.is_empty() {
        String::new()
    } else {
        format!(", such as {}", page.listing(&pool.instance_types, 3))
    };
    let new = (pool.new_nodes > 0)
        .then(|| format!("{} will try to add {}{types}", pool.autoscaler, count(pool.new_nodes, "node")));
    let arriving =
        (pool.arriving_nodes > 0).then(|| format!("{} will come in any case", count(pool.arriving_nodes, "node")));
    let parts = Vec::from_iter(arriving.into_iter().chain(new));
    if parts.is_empty() {
        return is_used(pool).then(|| "the nodes that come for other pods have room".to_owned());
    }
    Some(parts.join(", and "))
}
