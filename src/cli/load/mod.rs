//! `berth load`: an open-loop load generator that checks the answers it gets.

mod extender;
pub mod grpc;
pub mod open_loop;
mod pods;

use anyhow::Context;

use self::open_loop::{Summary, run};
use super::args::{ClusterArgs, Format, LoadArgs, OutputArgs};
use super::output::{print_json, print_page};
use super::remote::Remote;
use crate::advise::MAX_RESPONSE_BYTES;
use crate::api::latest::placement_client::PlacementClient;
use crate::render::Page;

pub(super) fn command(cluster: &ClusterArgs, output: &OutputArgs, args: &LoadArgs) -> anyhow::Result<bool> {
    anyhow::ensure!(output.format != Format::Sarif, "load has no findings to put in SARIF; use -o json");
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let remote = Remote::new(cluster)?;
    let (client, names) = runtime.block_on(async {
        let mut client = PlacementClient::new(remote.connect().await?).max_decoding_message_size(MAX_RESPONSE_BYTES);
        let names = grpc::node_names(&mut client).await.map_err(|status| remote.explain(status))?;
        anyhow::Ok((client, names))
    })?;
    anyhow::ensure!(!names.is_empty(), "the server's cluster has no nodes");
    let probes = pods::probes(&names);
    let summary = match &args.extender {
        Some(address) => {
            let target = extender::ExtenderLoad::new(&cluster.tls, address, args.filter, &probes, &names)
                .context("cannot use --extender")?;
            run(runtime.handle(), target, args.rate, args.duration)
        }
        None => {
            let cases =
                probes.iter().map(|probe| grpc::Case { pod: probe.typed(), only: probe.only.clone() }).collect();
            let load = grpc::GrpcLoad::new(client, cases, args.batch as usize, args.filter);
            run(runtime.handle(), load, args.rate, args.duration)
        }
    };
    if output.format == Format::Json {
        print_json(&summary)?;
    } else {
        print_page(output, &|page| table(page, &summary))?;
    }
    Ok(summary.errors == 0 && summary.wrong_answers == 0)
}

fn table(page: &mut Page, summary: &Summary) {
    let Summary { sent, errors, wrong_answers, achieved_rate, latency_ms, .. } = summary;
    page.line(
        0,
        format!(
            "{sent} requests, {achieved_rate:.0} answered a second; {errors} errors, {wrong_answers} wrong answers"
        ),
    );
    summary.first_problem.iter().for_each(|problem| page.line(0, format!("first problem: {problem}")));
    page.gap();
    let quantiles = [latency_ms.p50, latency_ms.p90, latency_ms.p99, latency_ms.p999, latency_ms.max];
    page.table(0, &["P50", "P90", "P99", "P99.9", "MAX"], [quantiles.iter().map(|ms| format!("{ms:.3} ms")).collect()]);
    page.gap();
    let tallest = summary.histogram.iter().map(|bucket| bucket.count).max().unwrap_or(0).max(1);
    let row = |bucket: &open_loop::Bucket| {
        vec![
            format!("{:.3} ms", bucket.up_to_ms),
            bucket.count.to_string(),
            "#".repeat((bucket.count * 40).div_ceil(tallest) as usize),
        ]
    };
    page.table(0, &["UP TO", "REQUESTS", ""], summary.histogram.iter().map(row));
}
