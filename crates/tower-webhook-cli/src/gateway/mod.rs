//! The gateway: the library's receiver, inbox and worker, with a handler that forwards over HTTP.

mod admin;
mod config;
mod content_type;
mod destination;
mod file;
mod forward;
mod forwarders;
mod labels;
mod reachability;
mod reply;
mod request;
mod serve;
mod storage;

use std::future::pending;
use std::io::{self, IsTerminal};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use tokio::net::TcpListener;
use tower_webhook::{Sender, WebhookLayer};

use self::destination::Destination;
use self::forwarders::Forwarders;
pub(crate) use self::serve::Serve;
use crate::database::Database;
use crate::server;

/// For requests in progress, in both directions. Kubernetes kills a process after 30 s.
const SHUTDOWN_DEADLINE: Duration = Duration::from_secs(25);
/// For requests to apps. It leaves time to hand back the events of those that take longer.
const FORWARDING_GRACE: Duration = Duration::from_secs(22);

/// `listen --forward`: one endpoint on every path.
pub(crate) struct Listen<'a> {
    pub(crate) name: &'a str,
    pub(crate) sender: Sender,
    pub(crate) layer: WebhookLayer,
    pub(crate) address: &'a str,
    pub(crate) forward_to: &'a str,
    pub(crate) database: Database,
}

impl Listen<'_> {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let signer = destination::default_signer()?;
        let mut destination = Destination::new(self.name, self.sender, self.forward_to, signer)?;
        destination.is_announced = io::stderr().is_terminal();
        let listener = server::bind(self.address).await?;
        let storage = storage::open(&self.database).await?;
        let app = Router::new().fallback_service(storage.receiver(self.name, self.layer));
        let mut forwarders = Forwarders::new(storage);
        forwarders.replace(vec![destination])?;
        run_until_stopped(listener, app, forwarders, async |_| pending().await).await
    }
}

/// Serves and forwards until a signal comes. `tend` runs meanwhile, and never ends.
async fn run_until_stopped(
    listener: TcpListener,
    app: Router,
    mut forwarders: Forwarders,
    tend: impl AsyncFnOnce(&mut Forwarders),
) -> Result<ExitCode> {
    let tend = tend(&mut forwarders);
    let (_, server) = server::serve_until(listener, app, SHUTDOWN_DEADLINE, tend).await?;
    forwarders.stop(FORWARDING_GRACE, SHUTDOWN_DEADLINE).await;
    server.await?;
    Ok(ExitCode::SUCCESS)
}
