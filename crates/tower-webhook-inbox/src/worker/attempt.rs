//! One call of a handler, and the end of its transaction.

use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::time::{Instant, sleep_until};
use tower_webhook::internal::lock;
use tracing::Instrument;

use super::endpoint::{Endpoint, Held, Phase};
use super::failure::Failure;
use super::job::Work;
use super::retry::When;
use super::telemetry;
use crate::backend::{Attempt, Backend};

/// How long a job waits after the database failed its handler.
const PAUSE_AFTER_OUTAGE: Duration = Duration::from_secs(1);
const LEASE_LOST: &str = "the worker could not renew its lease";

/// How a call ended, for all of its jobs.
#[derive(Clone)]
pub(super) enum Verdict {
    Done { is_committed: bool },
    Failed(Arc<Failure>),
    Snoozed(Duration),
    HandedBack,
}

#[derive(Clone)]
pub(super) struct Attempted {
    pub(super) verdict: Verdict,
    pub(super) took: Duration,
    /// The endpoints of its follow-ups.
    pub(super) followed_by: Vec<String>,
}

impl From<Verdict> for Attempted {
    fn from(verdict: Verdict) -> Self {
        Self { verdict, took: Duration::ZERO, followed_by: Vec::new() }
    }
}

enum Ending {
    Returned(Result<(), Failure>),
    /// One of its statements may still be running.
    Stopped(Verdict),
}

pub(super) async fn run<B: Backend>(endpoint: &Endpoint<B>, jobs: &[Held]) -> Attempted {
    let start = Instant::now();
    if endpoint.ours_until(jobs) <= start || *endpoint.phase.borrow() != Phase::Working {
        return Verdict::HandedBack.into();
    }
    let leases = jobs.iter().map(|held| held.job.lease).collect();
    let (name, timeout) = (&endpoint.handler.name, endpoint.settings.handler_timeout);
    let work = Arc::new(Work {
        jobs: jobs.iter().map(|held| held.job.clone()).collect(),
        attempt: endpoint.worker.backend().attempt(name, leases, timeout),
        is_over: false.into(),
        notes: Default::default(),
    });
    let attempt = async {
        let ending = supervise(endpoint, jobs, &work, start).await;
        work.is_over.store(true, SeqCst);
        // The rest stays, since a task that has kept its job may still be waiting for the back end.
        let (backend_failed, followed_by) = {
            let mut notes = lock(&work.notes);
            (notes.backend_failed, std::mem::take(&mut notes.followed_by))
        };
        let verdict = match end(endpoint, jobs, work, ending).await {
            Verdict::Failed(failure) => match failure.advice() {
                Some(When::Snooze(delay)) => Verdict::Snoozed(delay),
                None if backend_failed => {
                    telemetry::log_outage(endpoint, &*failure.error, "put off a job");
                    Verdict::Snoozed(PAUSE_AFTER_OUTAGE)
                }
                _ => Verdict::Failed(failure),
            },
            verdict => verdict,
        };
        Attempted { verdict, took: start.elapsed(), followed_by }
    };
    attempt.instrument(telemetry::span(name, jobs)).await
}

/// Runs the handler for as long as it may.
async fn supervise<B: Backend>(
    endpoint: &Endpoint<B>,
    jobs: &[Held],
    work: &Arc<Work<B>>,
    start: Instant,
) -> Ending {
    let call = async { (endpoint.handler.call)(work.clone()).await };
    let mut handler = pin!(AssertUnwindSafe(call).catch_unwind());
    let stopped = |reason| Ending::Stopped(Verdict::Failed(Failure::new(reason).into()));
    let deadline = || start + endpoint.settings.handler_timeout + lock(&work.notes).waited();
    loop {
        // A handler must not go on while another worker may have its event, or the next in its lane.
        let next_look = async {
            let renewed = Instant::now() + endpoint.settings.renewal_period();
            sleep_until(deadline().min(endpoint.ours_until(jobs)).min(renewed)).await;
        };
        tokio::select! {
            biased;
            returned = &mut handler => {
                let returned = returned.map_err(Failure::panicked);
                return Ending::Returned(returned.and_then(|result| result.map_err(Failure::returned)));
            }
            () = endpoint.reached(Phase::Stopping) => return Ending::Stopped(Verdict::HandedBack),
            () = next_look => {}
        }
        if Instant::now() >= deadline() {
            return stopped("the handler timed out");
        }
        if Instant::now() >= endpoint.ours_until(jobs) {
            return stopped(LEASE_LOST);
        }
    }
}

async fn end<B: Backend>(
    endpoint: &Endpoint<B>,
    jobs: &[Held],
    work: Arc<Work<B>>,
    ending: Ending,
) -> Verdict {
    let failure = match (Arc::try_unwrap(work), ending) {
        (Err(leaked), ending) => {
            Box::pin(leaked.attempt.abort()).await;
            match ending {
                Ending::Stopped(verdict) => return verdict,
                Ending::Returned(returned) => returned.err().unwrap_or_else(|| {
                    Failure::new(
                        "the Job outlived its handler; await every task that it is moved to",
                    )
                }),
            }
        }
        (Ok(_), Ending::Stopped(verdict)) => return verdict,
        (Ok(work), Ending::Returned(Err(failure))) => {
            Box::pin(work.attempt.roll_back()).await;
            failure
        }
        (Ok(work), Ending::Returned(Ok(()))) => {
            let is_ours = Instant::now() < endpoint.ours_until(jobs);
            match work.attempt.commit().await {
                Ok(is_committed) => return Verdict::Done { is_committed },
                Err(error) if !error.is_permanent() => {
                    telemetry::log_outage(endpoint, &error, "put off a job");
                    return Verdict::Snoozed(PAUSE_AFTER_OUTAGE);
                }
                Err(_) if !is_ours => Failure::new(LEASE_LOST),
                Err(error) => Failure::uncommitted(error),
            }
        }
    };
    Verdict::Failed(failure.into())
}
