//! The `serve` command: many endpoints from one file, which SIGHUP reads again.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Result;
use axum::Router;
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use clap::Args;
use http::StatusCode;
use tokio::sync::watch;
use tower_service::Service;
use tower_webhook::internal::Throttle;
use tower_webhook::store::{Enqueued, Queue, StoreError, async_trait};
use tower_webhook::{Event, Receiver};

use super::{Forwarders, admin, config, run_until_stopped, storage};
use crate::database::{DEFAULT_FILE, Database, DatabaseArgs};
use crate::log::LogFormat;
use crate::output::{self, note};
use crate::{dashboard, server};

/// Whether the file was valid when it was last read.
const LOADED: &str = "webhook_settings_loaded";
const UNKNOWN_PATHS: &str = "webhook_unknown_paths_total";

static UNKNOWN_PATH_LOG: LazyLock<Throttle> = LazyLock::new(Throttle::default);

type Routes = watch::Receiver<HashMap<String, Receiver>>;

/// Store the webhooks of many endpoints, and forward them to your apps with retries
///
/// Events are stored in webhooks.db unless a database is given. SIGHUP reads the file and its secret
/// files again. With WEBHOOK_FORWARD_SECRET, forwarded requests are signed as Standard Webhooks.
#[derive(Args)]
#[command(after_help = r#"A whole file:
  [endpoints.billing]
  path = "/stripe"
  sender = "stripe"
  secret_env = "STRIPE_WEBHOOK_SECRET"
  forward.url = "http://localhost:3000/webhooks""#)]
pub(crate) struct Serve {
    /// The file that describes the endpoints
    #[arg(long, value_name = "FILE", default_value = "webhooks.toml")]
    config: PathBuf,
    /// Only check the file and its secrets
    #[arg(long)]
    check: bool,
    /// Where senders connect. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:4242")]
    addr: String,
    /// Where /health, /ready, /metrics and the dashboard are. Keep it private
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:4243")]
    admin_addr: String,
    /// How the log is written
    #[arg(long, value_enum, default_value_t)]
    pub(crate) log_format: LogFormat,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Serve {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        // From the start, since an unwatched SIGHUP ends a process.
        let mut hang_up = hang_ups()?;
        let url = self.database.url();
        let database = self.database.at(url.as_deref().unwrap_or(DEFAULT_FILE))?;
        // Before anything is opened, so that a mistake leaves nothing behind.
        let summary = self.check(&database)?;
        let access = dashboard::access_from_variables()?;
        if self.check {
            output::print(format_args!("{} is valid: {summary}", self.config.display()))?;
            return Ok(ExitCode::SUCCESS);
        }
        let public = server::bind(&self.addr).await?;
        let private = server::bind(&self.admin_addr).await?;
        let storage = storage::open(&database).await?;
        admin::start(private, storage.clone(), access)?;

        let (routes, mut forwarders) = (watch::Sender::default(), Forwarders::new(storage.clone()));
        let load = |forwarders: &mut Forwarders| {
            let config = config::load(&self.config, &database, &|name, layer| {
                storage.receiver(name, layer)
            })?;
            let summary = config.to_string();
            forwarders.replace(config.destinations)?;
            // A request in progress keeps the receiver that it began with.
            routes.send_replace(config.receivers);
            metrics::gauge!(LOADED).set(1);
            anyhow::Ok(summary)
        };
        load(&mut forwarders)?;
        let reload = async |forwarders: &mut Forwarders| {
            loop {
                hang_up().await;
                match load(forwarders) {
                    Ok(summary) => {
                        note(format_args!("reloaded {}: {summary}", self.config.display()))
                    }
                    Err(error) => {
                        metrics::gauge!(LOADED).set(0);
                        let error = format!("{error:#}");
                        tracing::error!(error, "not reloaded; the old settings stay");
                    }
                }
            }
        };
        let app = Router::new().fallback(receive).with_state(routes.subscribe());
        run_until_stopped(public, app, forwarders, reload).await
    }

    /// Says what the file describes.
    fn check(&self, database: &Database) -> Result<String> {
        Ok(config::load(&self.config, database, &|name, layer| {
            Receiver::new(name, layer, NoQueue)
        })?
        .to_string())
    }
}

async fn receive(State(routes): State<Routes>, request: Request) -> Response {
    let receiver = routes.borrow().get(request.uri().path().trim_end_matches('/')).cloned();
    match receiver {
        Some(mut receiver) => receiver.call(request).await.into_response(),
        None => {
            metrics::counter!(UNKNOWN_PATHS).increment(1);
            // The path is left out, since it may hold a secret.
            if UNKNOWN_PATH_LOG.admit().is_some() {
                tracing::warn!("no endpoint has a request's path; check the URL at the sender");
            }
            (StatusCode::NOT_FOUND, "No endpoint has this path.").into_response()
        }
    }
}

/// Each call waits for the next SIGHUP.
fn hang_ups() -> Result<impl AsyncFnMut()> {
    #[cfg(unix)]
    let mut signal = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?;
    Ok(async move || {
        #[cfg(unix)]
        signal.recv().await;
        #[cfg(not(unix))]
        std::future::pending::<()>().await;
    })
}

/// Stands in for the inbox while a file is only checked.
struct NoQueue;

#[async_trait]
impl Queue for NoQueue {
    async fn enqueue(&self, _: &str, _: &Event) -> Result<Enqueued, StoreError> {
        Err(StoreError::new("no database is open"))
    }
}
