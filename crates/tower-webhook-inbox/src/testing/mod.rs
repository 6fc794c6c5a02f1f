//! The conformance suite, for authors of back ends.
//!
//! Implement [`Storage`] in your tests, and give [`Conformance`] a way to make an empty one:
//!
//! ```
//! use tower_webhook_inbox::testing::{Conformance, Part, Storage};
//!
//! # async fn example<S: Storage>(empty_storage: impl AsyncFn() -> S) {
//! Conformance::new(empty_storage).without([Part::Search]).run().await.unwrap();
//! # }
//! ```
//!
//! No check depends on speed, so a slow machine cannot fail one.

mod checks;
mod handlers;
mod rig;

use std::any::Any;
use std::error::Error;
use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, StreamExt, stream};
use tokio::time::timeout;
use tower_webhook::{BoxError, DedupeStore};

use self::checks::Check;
use self::rig::Rig;
use crate::Inbox;
use crate::backend::Backend;

/// Most checks spend their time waiting.
const CHECKS_AT_ONCE: usize = 4;
const LONGEST_CHECK: Duration = Duration::from_secs(180);

/// One database of the back end under test. Its methods panic if they fail.
pub trait Storage: Sized + 'static {
    /// The back end.
    type Backend: Backend<Job: Send + Sync + 'static, Batch: Send + Sync + 'static>;

    /// A new handle on it, as another process would have.
    fn open(&self) -> impl Future<Output = Inbox<Self::Backend>>;

    /// The store that shares its keys.
    fn store(&self) -> impl Future<Output = Arc<dyn DedupeStore>>;

    /// Writes the job's id to a ledger, in the transaction that completes the job. It may commit at
    /// once, or leave that to the worker. The ledger must take an id twice.
    ///
    /// Only [`Part::Transactions`] needs this method and the next two.
    fn credit(_job: &JobOf<Self>) -> impl Future<Output = Result<(), BoxError>> + Send {
        async { Err("Storage::credit is not implemented".into()) }
    }

    /// Like [`credit`](Self::credit), for each job of a batch.
    fn credit_all(_batch: &BatchOf<Self>) -> impl Future<Output = Result<(), BoxError>> + Send {
        async { Err("Storage::credit_all is not implemented".into()) }
    }

    /// The ids in the ledger, in any order.
    fn ledger(&self) -> impl Future<Output = Vec<String>> {
        async { Vec::new() }
    }
}

/// What a storage's handlers are given.
pub type JobOf<S> = <<S as Storage>::Backend as Backend>::Job;
/// What a storage's batch handlers are given.
pub type BatchOf<S> = <<S as Storage>::Backend as Backend>::Batch;

/// A group of checks that a back end may leave out. These are finer than the
/// [capabilities](crate::operator::Capability) that it reports to users.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Ordering keys and marks.
    Ordering,
    /// Turns between groups.
    Groups,
    /// Turns between retries and fresh jobs, and its old place for a job that is handed back.
    Turns,
    /// Limits on concurrency and rate that hold across workers.
    Limits,
    /// [`Job::enqueue`](crate::Job::enqueue).
    FollowUps,
    /// A transaction that commits a handler's writes together with "done".
    Transactions,
    /// Filters on anything but an endpoint, an id, a number and a status.
    Search,
    /// Finished events that are kept, to be read, replayed and pruned.
    Archive,
    /// Each event's history, and why it waits.
    Stories,
    /// Erasing events.
    Erasure,
    /// Activity by period, and the counts of deliveries.
    Activity,
}

/// Checks that a back end keeps the contract in [`backend`](crate::backend), and that an [`Inbox`] on
/// it behaves as users are told.
#[must_use = "the suite does nothing until it is run"]
pub struct Conformance<F> {
    empty_storage: F,
    lacks: Vec<Part>,
    only: String,
    at_once: usize,
}

impl<S: Storage, F: AsyncFn() -> S> Conformance<F> {
    /// Each check gets its own storage from `empty_storage`, and drops it afterwards.
    pub fn new(empty_storage: F) -> Self {
        Self { empty_storage, lacks: Vec::new(), only: String::new(), at_once: CHECKS_AT_ONCE }
    }

    /// Leaves out the checks that need any of these parts.
    pub fn without(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.lacks.extend(parts);
        self
    }

    /// Runs only the checks whose names hold this text, such as `ordering::`.
    pub fn only(mut self, text: &str) -> Self {
        self.only = text.into();
        self
    }

    /// Runs this many checks side by side, for a storage that is slow to set up. The default is 4.
    pub fn at_once(mut self, checks: usize) -> Self {
        self.at_once = checks.max(1);
        self
    }

    /// Runs the checks, on Tokio.
    ///
    /// # Errors
    ///
    /// Names each check that failed, and says why.
    ///
    /// # Panics
    ///
    /// If no check is left to run.
    pub async fn run(&self) -> Result<(), Violations> {
        let mut checks = checks::all::<S>();
        checks.retain(|check| check.name.contains(&self.only));
        checks.retain(|check| !check.needs.iter().any(|part| self.lacks.contains(part)));
        assert!(!checks.is_empty(), "no check is left whose name holds {:?}", self.only);

        let results = stream::iter(checks).map(|check| self.violation_of(check));
        let results: Vec<_> = results.buffer_unordered(self.at_once).collect().await;
        let violations: Vec<_> = results.into_iter().flatten().collect();
        if violations.is_empty() { Ok(()) } else { Err(Violations(violations)) }
    }

    async fn violation_of(&self, check: Check<S>) -> Option<(&'static str, String)> {
        let run = async { (check.run)(&Rig::on((self.empty_storage)().await).await).await };
        match timeout(LONGEST_CHECK, AssertUnwindSafe(run).catch_unwind()).await {
            Ok(Ok(())) => None,
            Ok(Err(panic)) => Some((check.name, message_of(&*panic).into())),
            Err(_) => Some((check.name, format!("it did not end within {LONGEST_CHECK:?}"))),
        }
    }
}

impl<F> fmt::Debug for Conformance<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conformance").field("lacks", &self.lacks).finish_non_exhaustive()
    }
}

fn message_of(panic: &(dyn Any + Send)) -> &str {
    let message = panic.downcast_ref::<String>().map(String::as_str);
    message.or(panic.downcast_ref().copied()).unwrap_or("it panicked")
}

/// The checks that a back end failed.
pub struct Violations(Vec<(&'static str, String)>);

impl Violations {
    /// Their names.
    pub fn checks(&self) -> impl Iterator<Item = &'static str> {
        self.0.iter().map(|(check, _)| *check)
    }
}

impl fmt::Display for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the back end failed these checks:")?;
        self.0.iter().try_for_each(|(check, why)| write!(f, "\n- {check}: {why}"))
    }
}

// So that `unwrap` prints one check on each line.
impl fmt::Debug for Violations {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Error for Violations {}
