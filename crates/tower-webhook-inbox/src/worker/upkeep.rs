//! What a worker does beside running jobs.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, select_all};
use tokio::time::{Instant, sleep, timeout};
use tower_webhook::internal::lock;

use super::endpoint::Endpoint;
use super::settings::Settings;
use super::telemetry::{self, log_outage};
use crate::Error;
use crate::backend::{Backend, Lease, MOST_CRASHES};

const MINUTE: Duration = Duration::from_secs(60);

/// All of one worker's endpoints. There is at least one.
pub(super) struct Upkeep<'a, B: Backend>(pub(super) &'a [Arc<Endpoint<B>>]);

impl<B: Backend> Upkeep<'_, B> {
    pub(super) async fn run(&self) -> ! {
        let poll = self.shortest(|settings| settings.poll_interval);
        let prune = self.shortest(|settings| settings.keep_finished.max(poll).min(MINUTE));
        let recover = self.shortest(Settings::renewal_period);
        tokio::select! {
            never = self.keep_renewing() => never,
            never = self.repeat(poll, "could not look for events", || self.poll()) => never,
            never = self.repeat(recover, "could not take back leases", || self.recover()) => never,
            never = self.repeat(MINUTE, "could not announce the worker", || self.announce()) => never,
            never = self.repeat(prune, "could not prune finished events", || self.prune()) => never,
            never = self.repeat(
                Duration::from_secs(15),
                "could not measure the backlog",
                || telemetry::measure_backlog(self.0),
            ) => never,
        }
    }

    pub(super) async fn keep_renewing(&self) -> ! {
        select_all(self.0.iter().map(|endpoint| Box::pin(keep_renewing(endpoint)))).await.0
    }

    /// Takes back the events of workers that have died.
    pub(super) async fn recover(&self) -> Result<(), Error> {
        let worker = &self.0[0].worker;
        // Otherwise this worker could take back the very events whose results it is trying to record.
        worker.gate.all_recorded().await;
        loop {
            let mut counts = BTreeMap::<_, u32>::new();
            for name in worker.backend().recover(&self.names(), MOST_CRASHES).await? {
                *counts.entry(name).or_default() += 1;
            }
            if counts.is_empty() {
                return Ok(());
            }
            for (endpoint, events) in counts {
                tracing::warn!(endpoint, events, "took back events whose worker stopped");
                worker.inbox.wake(&endpoint);
            }
        }
    }

    /// One query looks after all endpoints, so that idle ones cost next to nothing.
    async fn poll(&self) -> Result<(), Error> {
        let due = self.0[0].worker.backend().due(&self.names()).await?;
        let due: HashSet<_> = due.iter().map(String::as_str).collect();
        for endpoint in self.0.iter().filter(|endpoint| due.contains(endpoint.name())) {
            endpoint.wake.notify_one();
        }
        Ok(())
    }

    async fn announce(&self) -> Result<(), Error> {
        let served: Vec<_> =
            self.0.iter().map(|e| (e.name(), e.settings.limits.is_set())).collect();
        let worker = &self.0[0].worker;
        worker.backend().announce(&served).await?;
        worker.inbox.keep_up();
        Ok(())
    }

    async fn prune(&self) -> Result<(), Error> {
        let inbox = &self.0[0].worker.inbox;
        let is_due = |endpoint: &&Arc<Endpoint<B>>| *lock(&endpoint.prune_at) <= Instant::now();
        let due: Vec<_> = self.0.iter().filter(is_due).collect();
        if due.is_empty() {
            return Ok(());
        }
        let now = inbox.now().await?;
        for endpoint in due {
            let age = endpoint.settings.keep_finished;
            if inbox.prune_endpoint(endpoint.name(), now, age, drop).await? == 0 {
                // Hundreds of idle endpoints must not cost a query each, every minute.
                *lock(&endpoint.prune_at) = Instant::now() + (age / 100).min(60 * MINUTE);
            }
        }
        Ok(())
    }

    async fn repeat<F: Future<Output = Result<(), Error>>>(
        &self,
        period: Duration,
        failure: &str,
        chore: impl Fn() -> F,
    ) -> ! {
        loop {
            if let Err(error) = chore().await {
                telemetry::log_worker_outage(&self.0[0].worker, None, &error, failure);
            }
            sleep(period).await;
        }
    }

    fn names(&self) -> Vec<&str> {
        self.0.iter().map(|endpoint| endpoint.name()).collect()
    }

    fn shortest(&self, period: impl Fn(&Settings) -> Duration) -> Duration {
        self.0.iter().map(|endpoint| period(&endpoint.settings)).min().unwrap_or(MINUTE)
    }
}

async fn keep_renewing<B: Backend>(endpoint: &Endpoint<B>) -> ! {
    let period = endpoint.settings.renewal_period();
    loop {
        sleep(period).await;
        let mut partitions = BTreeMap::<_, Vec<_>>::new();
        for &lease in lock(&endpoint.leases).keys() {
            partitions.entry(endpoint.worker.backend().partition(lease)).or_default().push(lease);
        }
        let renew = |leases| timeout(2 * period, renew(endpoint, leases));
        let late = |_| Err(Error::new("the database did not answer in time"));
        for renewed in join_all(partitions.into_values().map(renew)).await {
            if let Err(error) = renewed.unwrap_or_else(late) {
                log_outage(endpoint, &error, "could not renew leases");
            }
        }
    }
}

async fn renew<B: Backend>(endpoint: &Endpoint<B>, leases: Vec<Lease>) -> Result<(), Error> {
    let (asked_at, duration) = (Instant::now(), endpoint.settings.lease);
    let kept = endpoint.worker.backend().renew(&leases, duration).await?;
    let kept: HashSet<_> = kept.into_iter().collect();
    let mut held = lock(&endpoint.leases);
    for lease in leases {
        let until = if kept.contains(&lease) { asked_at + duration } else { asked_at };
        held.entry(lease).and_modify(|ours_until| *ours_until = until);
    }
    Ok(())
}
