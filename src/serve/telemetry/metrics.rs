//! Berth's metrics and spans. Every label comes from a short fixed list: none is a node, a pod or a caller's text.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Gauge, Histogram, Meter};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanKind, Status, Tracer};
use opentelemetry_http::HeaderExtractor;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, Span};
use tonic::Code;

use crate::index::Coverage;
use crate::kinds::Kind;
use crate::serve::http::status_of;
use crate::source::store::{Event, Observer, State, Store};

const SECONDS: [f64; 16] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 2.5, 10.0, 60.0];

#[derive(Clone)]
pub struct Metrics(Arc<Instruments>);

struct Instruments {
    tracer: Option<SdkTracer>,
    duration: Histogram<f64>,
    queries: Counter<u64>,
    admission_reviews: Counter<u64>,
    refused: Counter<u64>,
    events: Counter<u64>,
    lag: Histogram<f64>,
    reloads: Counter<u64>,
    config_valid: Gauge<u64>,
}

impl Metrics {
    pub(super) fn new(meter: &Meter, tracer: Option<SdkTracer>, store: &Store) -> Self {
        observe_state(meter, store);
        let counter = |name: &'static str, help: &'static str| meter.u64_counter(name).with_description(help).build();
        let seconds = |name: &'static str, help: &'static str| {
            meter.f64_histogram(name).with_description(help).with_unit("s").with_boundaries(SECONDS.into()).build()
        };
        Self(Arc::new(Instruments {
            tracer,
            duration: seconds("berth.request.duration", "Time to answer a request"),
            queries: counter("berth.queries", "Filter and Score queries"),
            admission_reviews: counter("berth.admission.reviews", "Writes that the webhook has allowed"),
            refused: counter("berth.connections.refused", "Connections turned away or dropped"),
            events: counter("berth.watch.events", "Lists, changes and failures that the watches have seen"),
            lag: seconds("berth.watch.lag", "Time from receiving a watch event to answering with it"),
            reloads: counter("berth.config.loads", "Attempts to load the policy or the certificates"),
            config_valid: meter
                .u64_gauge("berth.config.valid")
                .with_description("0 while the file on disk is bad and an older one is in use")
                .build(),
        }))
    }

    /// Continues the caller's W3C trace, if it sent one.
    pub fn begin(&self, method: &'static str, headers: &HeaderMap) -> Call<'_> {
        let span = self.0.tracer.as_ref().map(|tracer| {
            let parent = TraceContextPropagator::new().extract(&HeaderExtractor(headers));
            let name =
                if method.starts_with('/') { format!("POST {method}") } else { format!("berth.v1.Placement/{method}") };
            tracer.span_builder(name).with_kind(SpanKind::Server).start_with_context(tracer, &parent)
        });
        Call { metrics: self, method, started: Instant::now(), span, code: Code::Cancelled }
    }

    pub fn queries(&self, all: usize, failed: usize) {
        for (outcome, count) in
            [("answered", all - failed), ("refused", failed)].into_iter().filter(|(_, count)| *count > 0)
        {
            self.0.queries.add(count as u64, &[KeyValue::new("outcome", outcome)]);
        }
    }

    pub fn admission_reviewed(&self, outcome: &'static str) {
        self.0.admission_reviews.add(1, &[KeyValue::new("outcome", outcome)]);
    }

    pub fn refused(&self, listener: &'static str, reason: &'static str) {
        self.0.refused.add(1, &[KeyValue::new("listener", listener), KeyValue::new("reason", reason)]);
    }

    pub fn config_loaded<T, E>(&self, config: &'static str, loaded: Result<T, E>) -> Result<T, E> {
        let is_valid = loaded.is_ok();
        let outcome = KeyValue::new("outcome", if is_valid { "ok" } else { "error" });
        self.0.reloads.add(1, &[KeyValue::new("config", config), outcome]);
        self.0.config_valid.record(is_valid.into(), &[KeyValue::new("config", config)]);
        loaded
    }
}

impl Observer for Metrics {
    fn received(&self, kind: Kind, event: &Event) {
        let event = match event {
            Event::Listed(_) => "list",
            Event::Changed(..) => "change",
            Event::Broken => "error",
            Event::CaughtUp => "resume",
            Event::Release(_) => return,
            Event::Forbidden => "forbidden",
            Event::NotServed => "not_served",
        };
        let kind = if kind == Kind::FinishedPod { "failedpods" } else { kind.plural() };
        self.0.events.add(1, &[KeyValue::new("kind", kind), KeyValue::new("event", event)]);
    }

    fn published(&self, lag: Duration) {
        self.0.lag.record(lag.as_secs_f64(), &[]);
    }
}

fn observe_state(meter: &Meter, store: &Store) {
    let gauge = |name: &'static str, help: &'static str, read: fn(&State) -> f64| {
        let (store, builder) = (store.clone(), meter.f64_observable_gauge(name).with_description(help));
        builder.with_callback(move |gauge| gauge.observe(read(&store.state()), &[])).build()
    };
    gauge("berth.synced", "1 once every kind has been listed", |state| state.is_synced().into());
    gauge("berth.stale", "1 while a watch is broken", |state| state.is_stale().into());
    gauge("berth.staleness.seconds", "How long a watch has been broken", |state| state.stale_for().as_secs_f64());
    gauge("berth.index.nodes", "Nodes in the index", |state| state.cluster.nodes().len() as f64);
    gauge("berth.index.pods", "Unfinished pods in the index", |state| state.cluster.pods().len() as f64);
    gauge("berth.index.unreadable", "Objects that could not be read", |state| {
        state.cluster.catalog().unreadable().count() as f64
    });
    gauge("berth.watch.forbidden", "Kinds that RBAC does not let Berth list", |state| {
        Kind::ALL.iter().filter(|&&kind| state.cluster.coverage(kind) == Coverage::Forbidden).count() as f64
    });
}

/// One request. Dropped before `end`, it counts as cancelled by the caller.
pub struct Call<'a> {
    metrics: &'a Metrics,
    method: &'static str,
    started: Instant,
    span: Option<Span>,
    code: Code,
}

impl Call<'_> {
    pub fn end(mut self, code: Code) {
        self.code = code;
    }
}

impl Drop for Call<'_> {
    fn drop(&mut self) {
        let code = if self.code == Code::Ok { "OK" } else { status_of(self.code).1 };
        let labels = [KeyValue::new("code", code), KeyValue::new("method", self.method)];
        self.metrics.0.duration.record(self.started.elapsed().as_secs_f64(), &labels);
        if let Some(span) = &mut self.span {
            span.set_attributes(labels);
            span.set_status(if self.code == Code::Ok { Status::Unset } else { Status::error(code) });
        }
    }
}
