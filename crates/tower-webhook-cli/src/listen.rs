use std::process::ExitCode;

use anyhow::{Result, ensure};
use axum::Router;
use clap::Args;
use http::StatusCode;
use tower_webhook::{VerifiedEvent, Verifier, WebhookLayer};

use crate::arguments::ProviderArgs;
use crate::database::{DEFAULT_FILE, DatabaseArgs};
use crate::printer::Printer;
use crate::{gateway, public_keys, server};

/// Receive webhooks on every path, and print or forward each new event
///
/// Events go to standard output, one to a line: readable on a terminal, and JSON otherwise. Without
/// a database they are deduplicated in memory.
///
/// With --forward they are stored instead, in webhooks.db unless a database is given, and posted to
/// your app until it answers 2xx. With WEBHOOK_FORWARD_SECRET they are signed as Standard Webhooks.
#[derive(Args)]
pub(crate) struct Listen {
    #[command(flatten)]
    provider: ProviderArgs,
    /// Where to listen. Port 0 picks a free one
    #[arg(long, default_value = "127.0.0.1:4242")]
    addr: String,
    /// The URL that the sender calls, for those that sign it
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
    /// Deduplicate or store in the database, under this endpoint name
    #[arg(long, value_parser = endpoint_name, required_if_eq("inbox", "true"))]
    name: Option<String>,
    /// Only store events in the inbox, for a worker to run
    #[arg(long)]
    inbox: bool,
    /// Store each event, and post it to this URL with retries
    #[arg(long, value_name = "URL", conflicts_with = "inbox")]
    forward: Option<String>,
    #[command(flatten)]
    database: DatabaseArgs,
}

impl Listen {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        ensure!(
            self.name.is_some() || self.forward.is_some() || self.database.database_url.is_none(),
            "--database-url needs --name, the endpoint's name in that database"
        );
        let sender = self.provider.sender(self.public_url.as_deref(), "--public-url")?;
        let (sender_name, success) = (sender.name(), sender.success_status());
        let mut layer = WebhookLayer::new(Verifier::new(sender.clone(), self.provider.secrets()?)?);
        if self.provider.keys.has_test_key() {
            public_keys::warn_of_test_key(sender_name);
        }
        if let Some(forward_to) = &self.forward {
            // DATABASE_URL alone is more likely the app's own database than a choice.
            let is_chosen = self.name.is_some() || self.database.database_url.is_some();
            let url = self.database.url().filter(|_| is_chosen);
            let database = self.database.at(url.as_deref().unwrap_or(DEFAULT_FILE))?;
            let (name, address) = (self.name.as_deref().unwrap_or(sender_name), &self.addr);
            return gateway::Listen { name, sender, layer, address, forward_to, database }
                .run()
                .await;
        }
        let (printer, output_failure) = Printer::start();
        let app = match &self.name {
            Some(name) if self.inbox => {
                let inbox = self.database.database()?.inbox().await?;
                Router::new().fallback_service(inbox.receiver(name, layer.clone()))
            }
            name => {
                if let Some(name) = name {
                    layer = self.database.database()?.store(name, layer).await?;
                }
                let printer = printer.clone();
                // An event that nobody saw must not be acknowledged.
                let print = async move |event: VerifiedEvent| match printer.print(&event).await {
                    true => success,
                    false => StatusCode::SERVICE_UNAVAILABLE,
                };
                Router::new().fallback(print).layer(layer.clone())
            }
        };
        let listener = server::bind(&self.addr).await?;
        let failure = server::serve(listener, app, output_failure, layer.drained()).await?;
        if let Some(Ok(error)) = failure {
            return Err(anyhow::Error::from(error).context("cannot print events"));
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub(crate) fn endpoint_name(name: &str) -> Result<String> {
    Ok(tower_webhook::internal::endpoint_name(name)?.into())
}
