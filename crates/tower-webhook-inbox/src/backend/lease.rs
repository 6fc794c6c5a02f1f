//! What passes between a worker and its back end.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use tower_webhook::Event;
use tower_webhook::store::Token;

/// One worker's hold on one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Lease {
    /// The job.
    pub number: i64,
    /// Tells this lease from all others.
    pub token: i64,
}

impl Lease {
    /// A new random number. XORed with jobs' numbers, it gives tokens that no other lease has.
    pub fn nonce() -> i64 {
        // Hashed, since one process generates consecutive values.
        RandomState::new().hash_one(Token::generate()) as i64
    }
}

/// What a worker has room for.
#[derive(Clone, Copy, Debug)]
pub struct LeaseRequest<'a> {
    /// Whose jobs.
    pub endpoint: &'a str,
    /// At most this many.
    pub jobs: usize,
    /// No more are taken once their bodies reach this size.
    pub bytes: usize,
    /// For how long.
    pub duration: Duration,
    /// A new [nonce](Lease::nonce). Each lease's token is this XOR the job's number.
    pub nonce: i64,
    /// What all workers together must keep to.
    pub limits: Limits,
    /// No due job may be missed. Otherwise a back end may overlook some for about a second.
    pub is_thorough: bool,
}

/// Limits that hold across workers. Jobs without a group form one group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    /// How many of the endpoint's jobs may be leased and not yet done.
    pub concurrency: Option<u32>,
    /// The same, for each group.
    pub group_concurrency: Option<u32>,
    /// The least time between the starts of any two of the endpoint's jobs.
    pub interval: Option<Duration>,
    /// The same, within each group.
    pub group_interval: Option<Duration>,
}

impl Limits {
    /// A lease may be given for a start this far ahead, so that a high rate needs few calls.
    pub const HORIZON: Duration = Duration::from_millis(50);

    /// Whether there is any.
    pub fn is_set(&self) -> bool {
        *self != Self::default()
    }
}

/// The answer to a [`LeaseRequest`].
#[derive(Debug, Default)]
pub struct Leases {
    /// In the order in which they are to start.
    pub jobs: Vec<Leased>,
    /// When to ask again for jobs that a rate holds back.
    pub look_again_in: Option<Duration>,
}

/// A job that was just leased.
#[derive(Clone, Debug)]
pub struct Leased {
    /// The hold on it.
    pub lease: Lease,
    /// Its event.
    pub event: Event,
    /// Which attempt this is, counted from one.
    pub attempt: u32,
    /// How many attempts have failed since it was last queued.
    pub failures: u32,
    /// How many leases it has lost in a row. See [`recover`](super::Backend::recover).
    pub crashes: u32,
    /// How long it must wait to keep to a rate.
    pub starts_in: Duration,
    /// Its lane's marks, by type. The empty type stands for none.
    pub marks: Vec<(String, SystemTime)>,
}

/// How one attempt ended.
#[derive(Clone, Debug)]
pub struct Settlement {
    /// Its lease.
    pub lease: Lease,
    /// What is to become of the job.
    pub outcome: Disposition,
    /// How long the handler ran.
    pub took: Duration,
    /// Whether other jobs may be waiting for this: in its lane, under a limit, or as its follow-ups.
    pub is_awaited: bool,
}

/// What is to become of a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Disposition {
    /// It is done, even if the lease has run out, unless it was leased again.
    Done,
    /// Its transaction marked it done. If a failover has lost that, nothing changes.
    Committed,
    /// It has one more failure and no crashes. Without a delay it has failed for good.
    Failed {
        /// When it is due again.
        delay: Option<Duration>,
        /// Its new last error.
        error: String,
    },
    /// It is due again after this time, with no crashes, and the attempt does not count.
    Snoozed(Duration),
    /// It is as it was before the lease, in its old place.
    HandedBack,
}
