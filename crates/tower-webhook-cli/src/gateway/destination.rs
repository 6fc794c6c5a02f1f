//! Where one consumer's events go, and how fast.

use std::time::Duration;

use anyhow::{Result, ensure};
use reqwest::Url;
use tower_webhook::{Secret, Sender, Signer, StandardWebhooks};
use tower_webhook_inbox::Worker;
use tower_webhook_inbox::backend::Backend;
use tower_webhook_recovery::internal::is_loopback;

use crate::arguments::http_url;

const SECRET_VARIABLE: &str = "WEBHOOK_FORWARD_SECRET";
/// Within the time that a shutdown waits.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// Short, so that a gateway which was killed catches up soon. Forwarding never blocks its renewal.
const LEASE: Duration = Duration::from_secs(10);

/// So many events in so much time.
pub(super) type Rate = (u32, Duration);

pub(super) struct Destination {
    /// The consumer's name in the inbox.
    pub(super) name: String,
    /// Whose events it gets.
    pub(super) sender: Sender,
    pub(super) url: Url,
    pub(super) signer: Option<Signer>,
    pub(super) timeout: Duration,
    pub(super) max_attempts: Option<u32>,
    pub(super) concurrency: Option<u32>,
    pub(super) group_concurrency: Option<u32>,
    pub(super) rate: Option<Rate>,
    pub(super) group_rate: Option<Rate>,
    pub(super) keep_finished: Option<Duration>,
    /// Whether each reply is shown, for someone who watches a terminal.
    pub(super) is_announced: bool,
}

impl Destination {
    /// With every limit at its default.
    pub(super) fn new(
        name: &str,
        sender: Sender,
        url: &str,
        signer: Option<Signer>,
    ) -> Result<Self> {
        let url = Url::parse(&http_url(url)?)?;
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "a URL must hold no user or password; the app can check the signature that {SECRET_VARIABLE} makes"
        );
        ensure!(
            signer.is_some() || is_loopback(&url),
            "an app on another machine could not tell forwarded events from forged ones; set \
             {SECRET_VARIABLE} to a secret such as `whsec_$(openssl rand -base64 32)`, and verify it there"
        );
        Ok(Self {
            name: name.into(),
            sender,
            url,
            signer,
            timeout: DEFAULT_TIMEOUT,
            max_attempts: None,
            concurrency: None,
            group_concurrency: None,
            rate: None,
            group_rate: None,
            keep_finished: None,
            is_announced: false,
        })
    }

    pub(super) fn limit<B: Backend>(&self, mut worker: Worker<B>) -> Worker<B> {
        // The request's own timeout comes first, and says more. A reload waits for it too.
        let longest = self.timeout + Duration::from_secs(5);
        worker = worker.handler_timeout(longest).shutdown_timeout(longest).lease(LEASE);
        worker = self.max_attempts.into_iter().fold(worker, Worker::max_attempts);
        worker = self.keep_finished.into_iter().fold(worker, Worker::keep_finished);
        worker = self.group_concurrency.into_iter().fold(worker, Worker::group_concurrency);
        if let Some(events) = self.concurrency {
            worker = worker.concurrency(events as usize).total_concurrency(events);
        }
        if let Some((events, period)) = self.rate {
            worker = worker.rate(events, period);
        }
        if let Some((events, period)) = self.group_rate {
            worker = worker.group_rate(events, period);
        }
        worker
    }
}

pub(super) fn signer(secret: Secret) -> Result<Signer> {
    Ok(Signer::new(StandardWebhooks, secret)?)
}

/// The signer for the secret in the variable, if that is set.
pub(super) fn default_signer() -> Result<Option<Signer>> {
    let secret = std::env::var_os(SECRET_VARIABLE);
    let signer = secret.map(|secret| signer(secret.to_string_lossy().into_owned().into()));
    signer.transpose().map_err(|error| error.context(format!("{SECRET_VARIABLE} cannot sign")))
}
