//! Runs one job's handler, and ends its transaction.

use std::any::Any;
use std::future::poll_fn;
use std::panic::AssertUnwindSafe;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::task::Poll;
use std::time::UNIX_EPOCH;

use futures_util::FutureExt;
use tokio::time::{Instant, timeout_at};
use tower_webhook::BoxError;
use tower_webhook::internal::Causes;
use tracing::Instrument;

use super::job::{Job, Work};
use super::lease::Lease;
use super::settle::Verdict;
use super::slots::Begun;
use super::transaction::Transaction;
use super::{Retry, telemetry};
use crate::database::storable;

const LONGEST_ERROR: usize = 4096;

enum Failure {
    Returned(BoxError),
    Panicked(Box<dyn Any + Send>),
    /// The handler was stopped, so one of its statements may still be running.
    Interrupted(&'static str),
    Uncommitted(crate::Error),
    Outlived,
}

/// Takes the slot's begun transaction, and may leave another in its place.
pub(super) async fn run(lease: &Lease, work: Work, begun: &mut Begun) -> Verdict {
    let start = Instant::now();
    if lease.ours_until() <= start {
        return Verdict::NotStarted;
    }
    let span = tracing::info_span!(
        "webhook_job",
        endpoint = lease.endpoint.name,
        id = ?work.event.id(),
        timestamp = work.event.signed_at().and_then(|time| Some(time.duration_since(UNIX_EPOCH).ok()?.as_secs())),
        attempt = work.attempt,
    );
    let attempt = async {
        let work = Arc::new(Work { begun: begun.take().into(), ..work });
        let (handled, asks_at_once) = {
            let call = async { (lease.endpoint.handler)(Job(work.clone())).await };
            let mut handler = pin!(AssertUnwindSafe(call).catch_unwind());
            let returned = poll_fn(|context| Poll::Ready(handler.as_mut().poll(context))).await;
            // A handler that waits for something else first must not hold a connection meanwhile.
            Transaction::abandon(work.take_begun());
            let asks_at_once = work.has_asked.load(SeqCst);
            match returned {
                Poll::Ready(returned) => (Ok(returned), asks_at_once),
                Poll::Pending => (supervise(lease, handler, start).await, asks_at_once),
            }
        };
        let handled = handled
            .and_then(|returned| returned.map_err(Failure::Panicked)?.map_err(Failure::Returned));
        let next = (asks_at_once && lease.endpoint.slots.has_line()).then_some(begun);
        let verdict =
            end(lease, work, handled, next).await.unwrap_or_else(|failure| judge(lease, failure));
        telemetry::count_attempt(&lease.endpoint.name, &verdict, start);
        verdict
    };
    attempt.instrument(span).await
}

const LOST: Failure = Failure::Interrupted("the worker could not renew its lease");

async fn supervise<F: Future>(
    lease: &Lease,
    mut handler: Pin<&mut F>,
    start: Instant,
) -> Result<F::Output, Failure> {
    let settings = &lease.endpoint.worker.settings;
    let deadline = start + settings.handler_timeout;
    loop {
        // A handler must not go on while another worker may have its event, or the next in its lane.
        let next_look = lease.ours_until().min(Instant::now() + settings.renewal_period());
        match timeout_at(deadline.min(next_look), handler.as_mut()).await {
            Ok(returned) => return Ok(returned),
            Err(_) if Instant::now() >= deadline => {
                return Err(Failure::Interrupted("the handler timed out"));
            }
            Err(_) if Instant::now() >= lease.ours_until() => return Err(LOST),
            Err(_) => {}
        }
    }
}

async fn end(
    lease: &Lease,
    work: Arc<Work>,
    handled: Result<(), Failure>,
    next: Option<&mut Begun>,
) -> Result<Verdict, Failure> {
    work.is_over.store(true, SeqCst);
    let work = match Arc::try_unwrap(work) {
        Ok(work) => work,
        Err(leaked) => {
            if let Some(transaction) = leaked.transaction.get() {
                Box::pin(transaction.abort()).await;
            }
            return handled.and(Err(Failure::Outlived));
        }
    };
    let Some(transaction) = work.transaction.into_inner() else {
        return handled.map(|()| Verdict::Done);
    };
    match handled {
        Ok(()) if Instant::now() >= lease.ours_until() => Err(LOST),
        Ok(()) => {
            let commit = Box::pin(transaction.commit(lease, next));
            commit.await.map_err(Failure::Uncommitted)?;
            Ok(Verdict::Committed)
        }
        // Dropping it closes the connection, where a rollback would wait behind that statement.
        Err(failure @ Failure::Interrupted(_)) => Err(failure),
        Err(failure) => {
            Box::pin(transaction.roll_back()).await;
            Err(failure)
        }
    }
}

fn judge(lease: &Lease, failure: Failure) -> Verdict {
    let settings = &lease.endpoint.worker.settings;
    let failures = lease.failures + 1;
    let delay = match failure.retry() {
        _ if failures >= settings.max_attempts => None,
        Some(retry) => retry.delay,
        None => Some((settings.backoff)(failures)),
    };
    // The error's text may quote the payload, so it goes to the event's row and not to the log.
    let reason = failure.reason();
    match delay {
        Some(delay) => {
            tracing::warn!(reason, retry_in = ?delay, "an attempt failed; the event has its error")
        }
        None => tracing::error!(
            reason,
            "an event failed for good; it has its error, and waits for an operator"
        ),
    }
    Verdict::Failed { delay, error: storable(&failure.describe(), LONGEST_ERROR) }
}

impl Failure {
    fn retry(&self) -> Option<&Retry> {
        let Self::Returned(error) = self else { return None };
        let error: &(dyn std::error::Error + 'static) = &**error;
        std::iter::successors(Some(error), |error| error.source())
            .find_map(|error| error.downcast_ref())
    }

    fn reason(&self) -> &'static str {
        match self {
            Self::Returned(_) => "the handler returned an error",
            Self::Panicked(_) => "the handler panicked",
            Self::Interrupted(reason) => reason,
            Self::Uncommitted(error) if error.is_after_failed_statement() => {
                "the handler ignored an SQL error"
            }
            Self::Uncommitted(_) => "the commit failed",
            Self::Outlived => "the Job outlived its handler; await every task that it is moved to",
        }
    }

    fn describe(&self) -> String {
        let reason = self.reason();
        match self {
            Self::Returned(error) => Causes(&**error).to_string(),
            Self::Panicked(panic) => {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                format!("{reason}: {}", message.unwrap_or("no message"))
            }
            Self::Uncommitted(error) => format!("{reason}: {error}"),
            Self::Interrupted(_) | Self::Outlived => reason.into(),
        }
    }
}
