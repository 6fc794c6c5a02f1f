//! What a back end implements. It only stores: when to lease, retry or give up is decided for it.
//!
//! - [`Backend`] is what receivers and workers need.
//! - [`Attempt`] is one run of a handler, with its transaction if it has one.
//! - [`Records`] is what operators need.
//!
//! These traits gain methods and fields as the inbox gains features, in any release. A back end
//! should depend on one exact version of this crate.
//!
//! # Words
//!
//! - A *job* is one event at one endpoint. It has a `number` that is never used again. An event
//!   with further consumers is one job for each, and they share a body.
//! - A *lease* gives one worker a job for a time. Its `token` differs from that of every other lease.
//! - A *lane* is the unfinished jobs with one ordering key. Only its *head* may be leased: the one
//!   that is running, or else the first by `occurred_at` (or arrival), then by fewest failures, then
//!   by number. A failed job is in no lane.
//! - A *mark* is the newest `occurred_at` among the done jobs of one lane and type. It is kept for
//!   as long as their keys.
//! - A job is *fresh* until it is put back by anything but [`Disposition::HandedBack`]. From then on it
//!   is a *retry*.
//!
//! All times come from the database's clock. Each method is atomic, and what it commits survives a
//! crash unless it says otherwise.

mod group_commit;
mod lease;
mod periodic;
pub(crate) mod records;
mod row;
mod wrappers;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tower_webhook::store::{DedupeStore, Enqueued};

#[doc(hidden)]
pub use self::group_commit::{GroupCommit, Write};
pub use self::lease::{Disposition, Lease, LeaseRequest, Leased, Leases, Limits, Settlement};
#[doc(hidden)]
pub use self::periodic::Periodic;
pub use self::records::{Capability, Change, Links, Pruned, Records, Selection, Walk};
pub use self::row::{Destination, EventRow, NewEvent};
pub(crate) use self::row::{LONGEST_NAME, storable};
use crate::operator::Deliveries;
pub use crate::worker::JobParts;
use crate::{Error, Job};

/// The error that a job is given when it has lost a lease while its handler ran.
pub const CRASH_ERROR: &str = "the worker stopped, or lost its lease, while it ran this event";

/// After this many lost leases in a row a job has failed. From the second on it runs alone, so the
/// fourth is its own doing.
pub const MOST_CRASHES: u32 = 4;

/// How many entries of a job's [history](crate::operator::HistoryEntry) are kept. The oldest go first.
pub const LONGEST_HISTORY: usize = 30;

/// How long the counts of [deliveries](Backend::count_deliveries) are kept.
pub const KEEP_DELIVERIES: Duration = Duration::from_hours(30 * 24);

/// For how long an endpoint counts as served after a worker [announced](Backend::announce) it.
pub const SERVED_FOR: Duration = Duration::from_mins(5);

/// Stores events and leases them to workers.
pub trait Backend: Records + Sized {
    /// One run of a handler.
    type Attempt: Attempt;
    /// What a handler is given: a [`Job`] with this back end's way to write in its transaction.
    type Job: From<Job<Self>>;
    /// What a batch handler is given.
    type Batch: From<Vec<Self::Job>> + Deref<Target = [Self::Job]>;

    /// The job inside this back end's own, for code that serves every back end.
    fn inner(job: &Self::Job) -> &Job<Self>;

    /// Stores the events in one commit, numbered in this order, and answers for each. No two of them
    /// have the same key.
    ///
    /// A key that is done or in the inbox makes a `Duplicate`, unless some of its jobs have failed:
    /// those are queued again, and the answer is `Stored`. One that a store has claimed is `InFlight`.
    /// A key does not expire while the job of its first destination is kept.
    fn enqueue(
        &self,
        events: &[&NewEvent],
    ) -> impl Future<Output = Result<Vec<Enqueued>, Error>> + Send;

    /// While no more events than this are being stored, each gets a commit of its own. That helps where
    /// a commit's time goes to waiting, and hurts where it goes to the processor.
    fn max_unbatched_writes(&self) -> usize {
        1
    }

    /// A store that shares this back end's keys.
    fn store(self: &Arc<Self>) -> Arc<dyn DedupeStore>;

    /// Those of the endpoints that are not paused and have a job that is due. Idle workers poll this.
    fn due(&self, endpoints: &[&str]) -> impl Future<Output = Result<Vec<String>, Error>> + Send;

    /// Leases due jobs of an endpoint that is not paused, and counts an attempt for each. A crash of
    /// the database may forget it.
    ///
    /// Groups take turns from one call to the next, and so do fresh jobs and retries. Within a group,
    /// jobs go by when they became due, and then by number. It gives none only if there is none that
    /// the limits allow, or if it says when to [look again](Leases::look_again_in).
    fn lease(
        &self,
        request: &LeaseRequest<'_>,
    ) -> impl Future<Output = Result<Leases, Error>> + Send;

    /// Extends the leases, and gives those that still hold their jobs.
    fn renew(
        &self,
        leases: &[Lease],
        duration: Duration,
    ) -> impl Future<Output = Result<Vec<Lease>, Error>> + Send;

    /// Where the lease is kept, if some parts of the back end can be down while others work. Each
    /// part's leases are renewed by a call of their own.
    fn partition(&self, _: Lease) -> u64 {
        0
    }

    /// Notes that a handler is about to run under these leases. For each that still holds a job which
    /// is not done, gives the lease that holds it from now on.
    ///
    /// An earlier run's commit may still be on its way. It must either fail, or store that run's
    /// follow-ups and no others. A new token sees to that. A call that is repeated, because its answer
    /// was lost, gives the same answer.
    ///
    /// A worker calls it only for jobs that have lost a lease before, and for parts of a failed batch.
    fn start(&self, leases: &[Lease]) -> impl Future<Output = Result<Vec<Lease>, Error>> + Send;

    /// Prepares one run of a handler for the jobs under these leases. It must be cheap.
    fn attempt(
        self: &Arc<Self>,
        endpoint: &Arc<str>,
        leases: Vec<Lease>,
        handler_timeout: Duration,
    ) -> Self::Attempt;

    /// Records how attempts ended, and says for each whether this lease's job is now done.
    ///
    /// A job that its handler committed is done whatever the outcome says, and keeps the outcome's
    /// error. A lease whose job was leased again, or is gone, changes nothing.
    fn settle(
        &self,
        settlements: &[&Settlement],
    ) -> impl Future<Output = Result<Vec<bool>, Error>> + Send;

    /// Takes back some of the leases that have run out, and gives the endpoint of each.
    ///
    /// A job that was committed is done. Any other is due again, as a retry. Its `crashes` go from
    /// zero to one, and beyond that only if it was [started](Self::start), in which case it gets
    /// [`CRASH_ERROR`]. At `most_crashes` it has failed.
    fn recover(
        &self,
        endpoints: &[&str],
        most_crashes: u32,
    ) -> impl Future<Output = Result<Vec<String>, Error>> + Send;

    /// Notes that a worker serves these endpoints, each with or without limits. Gives those that have
    /// due jobs, are not paused, and have not been served within [`SERVED_FOR`].
    fn announce(
        &self,
        served: &[(&str, bool)],
    ) -> impl Future<Output = Result<Vec<String>, Error>> + Send;

    /// Adds to the counts of the current hour, whatever the rows' own times say. No two rows have the
    /// same endpoint, outcome and cause.
    fn count_deliveries(
        &self,
        counts: &[Deliveries],
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// Commits a write that changes nothing which matters, to show that an event could be stored.
    fn check(&self) -> impl Future<Output = Result<(), Error>> + Send;
}

/// One run of a handler, for one job or a batch.
///
/// It is dropped without a call to end it when its handler was stopped midway. That must commit nothing.
pub trait Attempt: Send + Sync + 'static {
    /// Keeps an event that is to be stored if, and only if, the job becomes done under this lease.
    ///
    /// It is dropped then if its key is done or in the inbox. A store's claim does not hold it back.
    /// It is an error if the job is already done, or no longer held.
    fn follow_up(
        &self,
        lease: Lease,
        event: NewEvent,
    ) -> impl Future<Output = Result<(), Error>> + Send;

    /// The handler succeeded. Commits what is still open together with "done", which must fail unless
    /// each lease holds its job. Says whether the jobs are marked done, or only settling will do that.
    ///
    /// Only a [permanent](Error::permanent) error uses an attempt. After any other the jobs are put off.
    fn commit(self) -> impl Future<Output = Result<bool, Error>> + Send;

    /// The handler failed.
    fn roll_back(self) -> impl Future<Output = ()> + Send;

    /// The handler has returned, but something still holds its job. Nothing more may commit.
    fn abort(&self) -> impl Future<Output = ()> + Send;
}
