//! Records how an attempt ended, and reports it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tower_webhook::internal::{Causes, bounded, lock};

use super::attempt::{Attempted, Verdict};
use super::endpoint::{Endpoint, Held};
use super::failure::Failure;
use super::gate::Pass;
use super::retry::When;
use super::{FailedAttempt, Tally, telemetry};
use crate::Error;
use crate::backend::{Backend, Disposition, Leased, Settlement, Write};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A job that is waiting to be settled.
pub(super) struct Ended {
    pub(super) held: Held,
    pub(super) attempted: Attempted,
    /// Its part of the time that its batch took.
    pub(super) share: Duration,
    pub(super) _pass: Option<Pass>,
}

impl Ended {
    pub(super) fn unstarted(held: Held) -> Self {
        Self { held, attempted: Verdict::HandedBack.into(), share: Duration::ZERO, _pass: None }
    }
}

impl<B: Backend> Write<B> for Settlement {
    type Answer = bool;

    async fn commit(backend: &B, settlements: &[&Self]) -> Result<Vec<bool>, Error> {
        backend.settle(settlements).await
    }
}

/// Gives the size of the job's body, which is now free, and how it ended.
pub(super) async fn settle<B: Backend>(
    endpoint: Arc<Endpoint<B>>,
    ended: Ended,
) -> (usize, Result<Tally, Error>) {
    let (job, Attempted { verdict, took, followed_by }) = (&*ended.held.job, &ended.attempted);
    let outcome = match verdict {
        Verdict::Done { is_committed: false } => Disposition::Done,
        Verdict::Done { is_committed: true } => Disposition::Committed,
        Verdict::Failed(failure) => {
            Disposition::Failed { delay: delay(&endpoint, job, failure), error: failure.describe() }
        }
        Verdict::Snoozed(delay) => Disposition::Snoozed(*delay),
        Verdict::HandedBack => Disposition::HandedBack,
    };
    let holds_others_up = job.event.ordering_key().is_some() || endpoint.settings.limits.is_set();
    let is_awaited = holds_others_up || !followed_by.is_empty();
    let settlement = Settlement { lease: job.lease, outcome, took: *took, is_awaited };
    let is_done = record(&endpoint, job, &settlement).await;
    lock(&endpoint.leases).remove(&job.lease);

    // The next in its lane, or one that a limit held back, may be due now.
    if holds_others_up {
        endpoint.wake.notify_one();
    }
    followed_by.iter().for_each(|name| endpoint.worker.inbox.wake(name));
    let tally = is_done.map(|is_done| report(&endpoint, job, verdict, settlement, is_done));
    (job.event.body().len(), tally)
}

/// `None` if there is to be no further attempt.
fn delay<B: Backend>(endpoint: &Endpoint<B>, job: &Leased, failure: &Failure) -> Option<Duration> {
    let failures = job.failures + 1;
    match failure.advice() {
        _ if failures >= endpoint.settings.max_attempts => None,
        Some(When::Never) => None,
        Some(When::After(delay) | When::Snooze(delay)) => Some(delay),
        None => Some(bounded((endpoint.settings.backoff)(failures))),
    }
}

/// Keeps trying, since a result that is lost makes its handler run again.
async fn record<B: Backend>(
    endpoint: &Endpoint<B>,
    job: &Leased,
    settlement: &Settlement,
) -> Result<bool, Error> {
    let worker = &endpoint.worker;
    let (mut pause, mut shut) = (FIRST_PAUSE, None);
    loop {
        let error = match worker.settlements.write(settlement.clone()).await {
            Ok(is_done) => return Ok(is_done),
            Err(error) => error,
        };
        if error.is_permanent() || (worker.runs_until_idle && pause >= LONGEST_PAUSE) {
            tracing::error!(
                endpoint = endpoint.name(), id = ?job.event.id(), error = %Causes(&error),
                "could not record an attempt; its lease will run out"
            );
            return Err(error);
        }
        if !error.is_busy() {
            shut.get_or_insert_with(|| worker.gate.shut());
            telemetry::log_outage(
                endpoint,
                &error,
                "could not record an attempt, and starts no more",
            );
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

fn report<B: Backend>(
    endpoint: &Endpoint<B>,
    job: &Leased,
    verdict: &Verdict,
    Settlement { outcome, took, .. }: Settlement,
    is_done: bool,
) -> Tally {
    let mut tally = Tally::default();
    let (result, count) = match &outcome {
        _ if is_done => ("done", &mut tally.done),
        Disposition::Done | Disposition::Committed => ("done", &mut tally.done),
        Disposition::Failed { delay: Some(_), .. } => ("retried", &mut tally.retried),
        Disposition::Failed { delay: None, .. } => ("failed", &mut tally.failed),
        Disposition::Snoozed(_) => ("snoozed", &mut tally.snoozed),
        Disposition::HandedBack => return tally,
    };
    *count += 1;
    telemetry::count_attempt(endpoint.name(), result, took);

    if let (Verdict::Failed(failure), Disposition::Failed { delay, error }) = (verdict, outcome) {
        let attempt = FailedAttempt {
            endpoint: endpoint.name(),
            event: &job.event,
            attempt: job.attempt,
            error: &*failure.error,
            retry_in: delay.filter(|_| !is_done),
        };
        telemetry::log_failure(endpoint, &attempt, failure.reason, is_done);
        if let Some(hook) = &endpoint.settings.on_error {
            // Rust has printed the panic, and a broken hook must not stop the work.
            let _ = catch_unwind(AssertUnwindSafe(|| hook(&attempt)));
        }
        tally.errors.push(format!("{} {}: {error}", endpoint.name(), job.event.id()));
    }
    tally
}
