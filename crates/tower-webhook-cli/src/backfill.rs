use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use clap::{ArgGroup, Args, Subcommand};
use tower_webhook_recovery::{BackfillReport, EventTypes, StripeApi};

use crate::arguments::{SecretArgs, http_url};
use crate::progress;
use crate::time;

/// Fetch past events from their sender, and post them to your endpoint
#[derive(Args)]
pub(crate) struct Backfill {
    #[command(subcommand)]
    sender: Sender,
}

#[derive(Subcommand)]
enum Sender {
    Stripe(Stripe),
}

/// List events with STRIPE_API_KEY, and post them oldest first, signed with WEBHOOK_SECRET
///
/// The endpoint skips the events that it remembers, so this is safe to run twice. It ends with the
/// counts of new, duplicate and failed events, and fails if any did.
#[derive(Args)]
#[command(group = ArgGroup::new("which").required(true).args(["types", "all_types"]))]
struct Stripe {
    /// The earliest events: an age such as 36h or 2d, a date (UTC), or an RFC 3339 time
    #[arg(long, value_name = "TIME", value_parser = time::since)]
    since: SystemTime,
    /// The latest events [default: now]
    #[arg(long, value_name = "TIME", value_parser = time::until)]
    until: Option<SystemTime>,
    /// Your endpoint
    #[arg(long, value_name = "URL", value_parser = endpoint_url, required_unless_present = "dry_run")]
    to: Option<String>,
    /// Event types, such as invoice.paid or 'customer.*'
    #[arg(long = "type", value_name = "TYPE", num_args = 1.., value_delimiter = ',')]
    types: Vec<String>,
    /// Every snapshot event, even of types that the endpoint is not subscribed to
    #[arg(long)]
    all_types: bool,
    /// List this connected account's events, not the platform's own. An organization's key needs it
    #[arg(long, value_name = "ID")]
    account: Option<String>,
    /// Print the events, and post none
    #[arg(long)]
    dry_run: bool,
    /// Where Stripe's API is
    #[arg(long, value_name = "URL", default_value = StripeApi::BASE)]
    api_base: String,
    #[command(flatten)]
    secret: SecretArgs,
}

impl Backfill {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let Sender::Stripe(stripe) = self.sender;
        let (backfill, show) = (stripe.backfill()?, progress::show("Stripe"));
        let (counts, report) = match stripe.to.filter(|_| !stripe.dry_run) {
            Some(url) => {
                let report = backfill.run(&url, stripe.secret.one()?, show).await?;
                let BackfillReport { new, duplicate, ignored, failed, .. } = report;
                let ignored =
                    if ignored > 0 { format!(", {ignored} ignored") } else { String::new() };
                (format!("{new} new, {duplicate} duplicate, {failed} failed{ignored}"), report)
            }
            None => {
                let report = backfill.dry_run(show).await?;
                (format!("dry run: {} would be posted", report.found), report)
            }
        };
        progress::finish(counts, report.failed, report.stopped_by)
    }
}

impl Stripe {
    fn backfill(&self) -> Result<tower_webhook_recovery::Backfill> {
        // The variable's own error would quote its value.
        let key = std::env::var("STRIPE_API_KEY").ok().context("no API key: set STRIPE_API_KEY")?;
        let api = StripeApi::with_api_base(key, &self.api_base)?;
        let types = if self.all_types { EventTypes::all() } else { EventTypes::only(&self.types)? };
        let mut backfill = tower_webhook_recovery::Backfill::new(api, types, self.since);
        if let Some(until) = self.until {
            backfill = backfill.until(until);
        }
        if let Some(account) = &self.account {
            backfill = backfill.account(account);
        }
        Ok(backfill)
    }
}

/// Real events leave this machine unencrypted only if the URL says `http://`.
fn endpoint_url(text: &str) -> Result<String> {
    let host = text.trim().split('/').next().unwrap_or_default();
    let is_local = host.starts_with("localhost:")
        || host.parse().is_ok_and(|address: SocketAddr| address.ip().is_loopback());
    ensure!(is_local || text.contains("://"), "the URL must start with https:// or http://");
    http_url(text)
}
