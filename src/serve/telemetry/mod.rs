//! OpenTelemetry: metrics for Prometheus always, and metrics and traces over OTLP when `OTEL_*` asks for them.

mod metrics;
mod otlp;

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::Registry;
use tracing_subscriber::EnvFilter;

pub(super) use self::metrics::Metrics;
use crate::source::store::Store;

/// A dead collector must not hold up the exit.
const FLUSH_WITHIN: Duration = Duration::from_secs(1);

/// Logs go to standard error, at the level that `RUST_LOG` gives.
pub fn init_logs(as_json: bool) {
    let filter =
        EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("warn,berth=info,kube_client=off"));
    let has_colour = anstream::AutoStream::choice(&std::io::stderr()) != anstream::ColorChoice::Never;
    let builder = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if as_json { builder.json().flatten_event(true).init() } else { builder.with_ansi(has_colour).init() }
}

pub(super) struct Telemetry {
    pub registry: Registry,
    meters: SdkMeterProvider,
    tracers: Option<SdkTracerProvider>,
    pub metrics: Metrics,
}

impl Telemetry {
    /// Must be called inside the runtime that exports will use.
    pub fn from_env(store: &Store) -> anyhow::Result<Self> {
        let mut resource =
            Resource::builder().with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        if otlp::variable("OTEL_SERVICE_NAME").is_none()
            && !otlp::variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="))
        {
            resource = resource.with_service_name("berth");
        }
        let resource = resource.build();
        let registry = Registry::new();
        let scraped =
            opentelemetry_prometheus::exporter().with_registry(registry.clone()).scope_info_enabled(false).build()?;
        let mut meters = SdkMeterProvider::builder().with_resource(resource.clone()).with_reader(scraped);
        if let Some(exporter) = otlp::metric_exporter() {
            meters = meters.with_periodic_exporter(exporter);
        }
        let meters = meters.build();
        let tracers = otlp::span_exporter()
            .map(|exporter| SdkTracerProvider::builder().with_resource(resource).with_batch_exporter(exporter).build());
        let metrics =
            Metrics::new(&meters.meter("berth"), tracers.as_ref().map(|tracers| tracers.tracer("berth")), store);
        Ok(Self { registry, meters, tracers, metrics })
    }

    pub fn flush(self) {
        let (done, waiter) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            self.tracers.inspect(|tracers| drop(tracers.shutdown()));
            self.meters.shutdown().ok();
            drop(done);
        });
        waiter.recv_timeout(FLUSH_WITHIN).ok();
    }
}
