//! The handler that posts one consumer's events to its URL.

use std::time::Duration;

use anyhow::Result;
use reqwest::Client;
use tokio::sync::watch;
use tower_webhook::internal::{Causes, Throttle};
use tower_webhook::{BoxError, Event};
use tower_webhook_inbox::Retry;

use super::destination::Destination;
use super::reachability::{CONNECT_TIMEOUT, Reachability};
use super::{reply, request};
use crate::{output, send};

pub(super) struct Forwarder {
    pub(super) destination: Destination,
    pub(super) reachability: Reachability,
    client: Client,
    failure_log: Throttle,
    /// Closed when a shutdown can wait no longer.
    patience: watch::Receiver<()>,
}

impl Forwarder {
    pub(super) fn new(destination: Destination, patience: watch::Receiver<()>) -> Result<Self> {
        // A proxy would see unsigned events that were meant for this machine alone.
        let client = send::client(&destination.url)
            .no_proxy()
            .connect_timeout(CONNECT_TIMEOUT.min(destination.timeout / 2))
            .timeout(destination.timeout)
            .build()?;
        let reachability = Reachability::new(&destination.name);
        Ok(Self { destination, reachability, client, failure_log: Throttle::default(), patience })
    }

    pub(super) async fn forward(&self, event: &Event, attempt: u32) -> Result<(), BoxError> {
        let mut patience = self.patience.clone();
        tokio::select! {
            biased;
            result = self.post(event, attempt) => result,
            // The event goes back, and uses no attempt.
            _ = patience.changed() => Err(Retry::snooze(Duration::ZERO).into()),
        }
    }

    async fn post(&self, event: &Event, attempt: u32) -> Result<(), BoxError> {
        let request = request::build(&self.destination, event, attempt)?;
        let reply = match self.client.execute(request).await.map_err(reqwest::Error::without_url) {
            Ok(reply) => reply,
            // Nothing was sent, so it cannot be this event's fault.
            Err(error) if error.is_connect() => {
                self.reachability.could_not_connect(&error);
                return Err(Retry::snooze(Duration::ZERO).into());
            }
            Err(error) if error.is_timeout() => {
                let error = format!("the app did not answer within {:?}", self.destination.timeout);
                self.log_failure(event, &error);
                return Err(error.into());
            }
            Err(error) => {
                self.log_failure(event, &Causes(&error).to_string());
                return Err(error.into());
            }
        };
        self.reachability.answered();
        let status = reply.status();
        if self.destination.is_announced {
            let event_type = event.event_type().unwrap_or("-");
            output::note(output::plain(&format!("{event_type}  {}  {status}", event.id())));
        } else if !status.is_success() {
            self.log_failure(event, &status.to_string());
        }
        reply::judge(reply, attempt).await
    }

    /// The worker logs no handler's error, which may quote the payload. This much of it cannot.
    fn log_failure(&self, event: &Event, error: &str) {
        if self.failure_log.admit().is_some() {
            let (endpoint, id) = (&self.destination.name, event.id());
            tracing::warn!(endpoint, id, error, "the destination did not take an event");
        }
    }
}
