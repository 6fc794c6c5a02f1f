//! The second address: health, readiness, metrics and the dashboard.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::routing::get;
use http::StatusCode;
use http::header::CONTENT_TYPE;
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::net::TcpListener;
use tower_webhook::internal::Causes;
use tower_webhook_dashboard::{Access, Dashboard};
use tower_webhook_inbox::backend::Capability;

use super::storage::Storage;
use crate::dashboard::{NO_DASHBOARD, PASSWORD_VARIABLE};
use crate::output::note;

/// They must not take the descriptors that senders need.
const CONNECTIONS: usize = 64;
const BUCKETS_IN_SECONDS: &[f64] = &[0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.0, 60.0];
const UPKEEP_EVERY: Duration = Duration::from_secs(5);
const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Serves until the process ends, and records this process's metrics from now on.
pub(super) fn start(
    listener: TcpListener,
    storage: Arc<dyn Storage>,
    access: Option<Access>,
) -> Result<()> {
    let recorder = PrometheusBuilder::new().set_buckets(BUCKETS_IN_SECONDS)?.install_recorder()?;
    let upkeep = recorder.clone();
    // Without this, timings pile up in memory while nothing scrapes them.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(UPKEEP_EVERY).await;
            upkeep.run_upkeep();
        }
    });

    let has_archive = storage.operator().has(Capability::Archive);
    let served = match access {
        Some(_) if has_archive => "health, metrics and the dashboard",
        _ => "health and metrics",
    };
    let dashboard = match access {
        _ if !has_archive => Router::new().fallback(async || (StatusCode::NOT_FOUND, NO_DASHBOARD)),
        Some(access) => Router::new().fallback_service(Dashboard::new(storage.operator(), access)),
        // A random password would end up in a service's log.
        None => Router::new().fallback(async || {
            (StatusCode::NOT_FOUND, format!("Set {PASSWORD_VARIABLE} to turn the dashboard on.\n"))
        }),
    };
    let ready = async move || match storage.ready().await {
        Ok(()) => (StatusCode::OK, "ready\n".into()),
        Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", Causes(&error))),
    };
    let metrics = async move || ([(CONTENT_TYPE, PROMETHEUS_TEXT)], recorder.render());
    let app = dashboard
        .route("/health", get(async || "ok\n"))
        .route("/ready", get(ready))
        .route("/metrics", get(metrics));
    let address = listener.local_addr()?;
    note(format_args!("{served} are on http://{address}/"));
    tokio::spawn(tower_webhook::serve(listener, app).max_connections(CONNECTIONS).into_future());
    Ok(())
}
