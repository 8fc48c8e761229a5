//! From a visit to its question, and from the answer to a view.

use std::sync::Arc;

use maud::{Markup, html};

use super::answer::Answer;
use super::findings::{audit, explain, findings};
use super::{check, what_if};
use crate::advise::overview::{node_detail, overview};
use crate::advise::{self, Context, Error};
use crate::render::html::frame::View;
use crate::render::html::parts::{self, search, search_in_answer};
use crate::render::html::{Visit, cluster, flags, node, questions, report, workloads};

/// The views that a namespace narrows.
const BY_NAMESPACE: [&str; 3] = ["node", "workloads", "findings"];

/// A question that is refused still has its view, so that its form can be put right. The error comes with it.
pub(super) fn draw(context: Context<'_>, visit: Arc<Visit>) -> Result<(View, Option<Error>), Error> {
    let (visit, namespace) = (&*visit, visit.get("namespace"));
    let (title, tab, form, answer): (String, _, _, Answer) = match visit.path.as_str() {
        "" => {
            let body = overview(context, namespace).map(|overview| cluster::picture(visit, &overview));
            ("Cluster".to_owned(), "./", search(visit, "A pool, a node, a label or a taint"), body.into())
        }
        "nodes" => {
            let within =
                [("pool", " of pool "), ("zone", " in zone ")].into_iter().filter(|(field, _)| visit.has(field));
            let title = within.fold("Nodes".to_owned(), |title, (field, words)| title + words + visit.get(field));
            let body = overview(context, namespace).map(|overview| cluster::nodes(visit, &overview));
            (title, "./", search(visit, "A node, a label or a taint"), body.into())
        }
        "node" => {
            let body = node_detail(context, namespace, visit.get("name")).map(|detail| node::node(visit, &detail));
            (format!("Node {}", visit.get("name")), "./", search(visit, "One of its pods"), body.into())
        }
        "workloads" => {
            let body = audit(context, namespace).map(|report| workloads::grid(visit, &report));
            let form = search(visit, "A workload, a kind, or a pool that it may run in");
            ("Workloads by pools".to_owned(), "workloads", form, body.into())
        }
        "why" => {
            let title = format!("{} in {}", visit.get("workload"), visit.get("pool"));
            (title, "workloads", search_in_answer(visit), why(context, visit).into())
        }
        "findings" => {
            let (title, form) = (
                "Workloads that are not running, and findings",
                search(visit, "A pod, a workload, a code or any words"),
            );
            (title.to_owned(), "findings", form, findings(context, visit).into())
        }
        "explain" => {
            let title = format!("Where {} can run", visit.get("pod"));
            (title, "workloads", search_in_answer(visit), explain(context, visit).into())
        }
        "check" => {
            ("Check a manifest".to_owned(), "check", questions::check_form(visit), check::answer(context, visit))
        }
        "whatif" => {
            let overview = overview(context, "")?;
            let form = questions::what_if_form(visit, &overview);
            ("What if".to_owned(), "whatif", form, what_if::answer(context, visit, &overview))
        }
        _ => return Err(Error::NotFound("there is no such page".to_owned())),
    };
    let (shown, error) = match answer.body {
        Ok(body) => (html! { (parts::scope(visit, BY_NAMESPACE.contains(&visit.path.as_str()))) (body) }, None),
        Err(error @ (Error::Unseen(_) | Error::Cancelled)) => return Err(error),
        Err(error) => (parts::error(&error.to_string()), Some(error)),
    };
    let body = html! { (answer.question) (shown) (flags::legend(visit, &shown)) (answer.after) };
    Ok((View { title, tab, form, body }, error))
}

fn why(context: Context<'_>, visit: &Visit) -> Result<Markup, Error> {
    let (namespace, owner) = check::workload(visit)?;
    let cell = advise::cell(context, &namespace, &owner, visit.get("pool"))?;
    let everywhere = visit.link("explain", &[("pod", &format!("{namespace}/{}/{}", owner.kind, owner.name))]);
    Ok(html! {
        (report(visit, "from", &|page| workloads::cell(page, visit.get("workload"), visit.get("pool"), &cell)))
        p.actions { a.button href=(everywhere) { "Its pods on all pools, with fixes for room too" } }
    })
}
