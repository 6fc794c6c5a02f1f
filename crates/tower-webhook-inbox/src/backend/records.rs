//! What an operator needs from a back end.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use tower_webhook::Event;
use tower_webhook::store::async_trait;

use crate::Error;
use crate::operator::{Action, Activity, Cursor, Deliveries, Entry, HistoryEntry, Stats, Status};

/// Reads and changes stored jobs. [`Operator`](crate::Operator) builds searches and bulk changes on it.
///
/// No call may hold up receiving for long, or wait for handlers' transactions.
#[async_trait]
pub trait Records: Send + Sync + 'static {
    /// What it cannot do. Receivers and workers refuse the settings that need any of these.
    fn lacks(&self) -> &'static [Capability] {
        &[]
    }

    /// The time by the database's clock.
    async fn now(&self) -> Result<SystemTime, Error>;

    /// The endpoints that have jobs or counts of deliveries, or are paused, by name.
    async fn names(&self) -> Result<Vec<String>, Error>;

    /// The endpoints that are paused, by name.
    async fn paused(&self) -> Result<Vec<String>, Error>;

    /// The counts of each of the [`names`](Self::names), at a cost that does not grow with history.
    async fn stats(&self) -> Result<Vec<Stats>, Error>;

    /// Each endpoint's activity, likewise. `start` and `length` are whole minutes.
    async fn activity(
        &self,
        start: SystemTime,
        length: Duration,
        periods: u16,
    ) -> Result<HashMap<String, Activity>, Error>;

    /// The counts of the hours that end after `since`, oldest first.
    async fn deliveries(&self, since: SystemTime) -> Result<Vec<Deliveries>, Error>;

    /// The next selected jobs, in the order of their [`Cursor`]s.
    async fn find(&self, selection: &Selection, walk: Walk) -> Result<Vec<Entry>, Error>;

    /// How many jobs are selected.
    async fn count(&self, selection: &Selection) -> Result<u64, Error>;

    /// Those of the jobs whose body, query or headers hold any of these byte strings.
    async fn containing(&self, numbers: &[i64], texts: &[Vec<u8>]) -> Result<Vec<i64>, Error>;

    /// A job's event, with at most this many bytes of its body.
    async fn event(&self, number: i64, bytes: u32) -> Result<Option<Event>, Error>;

    /// A job's history, and the jobs that it has to do with.
    async fn links(&self, number: i64) -> Result<Option<Links>, Error>;

    /// Acts on those of the jobs that the action applies to, notes that in their history, and gives
    /// how many.
    ///
    /// A retry of a failed job and a replay start its failures and crashes anew. Erasing takes the
    /// event's other consumers, its lane's marks and its unreleased follow-ups too, but first stores
    /// those of a job that was committed. The key stays for a whole retention from now.
    async fn change(&self, change: &Change<'_>) -> Result<u64, Error>;

    /// Pauses or resumes an endpoint. Repeating it changes nothing.
    async fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Error>;

    /// Removes a batch of the endpoint's jobs that finished before `before`. Their keys stay until
    /// they expire, and a shared body until its last job goes. `from` is the last batch's `reached`.
    async fn prune(
        &self,
        name: &str,
        before: SystemTime,
        from: Option<SystemTime>,
    ) -> Result<Pruned, Error>;

    /// Removes all keys, marks, counts and states of rates that have expired, in batches.
    async fn expire(&self) -> Result<(), Error>;
}

/// Something that a back end may [lack](Records::lacks).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Capability {
    /// Ordering keys, and turns between groups.
    Ordering,
    /// Limits on concurrency and rate that hold across workers.
    Limits,
    /// The past: finished events, each event's history, and counts of deliveries.
    Archive,
}

/// The conditions of a [`Filter`](crate::operator::Filter) that a back end tests. All must hold.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selection {
    /// The endpoint.
    pub name: Option<String>,
    /// The id is one of these. Empty stands for any.
    pub ids: Vec<String>,
    /// The type.
    pub event_type: Option<String>,
    /// The number.
    pub number: Option<i64>,
    /// The status.
    pub status: Option<Status>,
    /// Received at or after.
    pub since: Option<SystemTime>,
    /// Received at or before.
    pub until: Option<SystemTime>,
    /// Done, failed or discarded at or before.
    pub processed_until: Option<SystemTime>,
    /// At or after this place.
    pub down_to: Option<Cursor>,
    /// Only those that are [failing](Entry::is_failing).
    pub is_failing: bool,
    /// No pending job that is already due.
    pub is_postponed: bool,
}

/// One step through the selected jobs.
#[derive(Clone, Copy, Debug)]
pub struct Walk {
    /// The direction.
    pub is_newest_first: bool,
    /// Only those beyond this place.
    pub after: Option<Cursor>,
    /// At most this many.
    pub limit: usize,
}

/// One batch of an operator's change.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    /// What to do.
    pub action: Action,
    /// To which jobs.
    pub numbers: &'a [i64],
    /// Only to those that still have this status. Erasing takes no notice of it.
    pub status: Option<Status>,
    /// A replay takes only those that had finished by then, so that two which overlap count as one.
    pub finished_by: SystemTime,
    /// Who asked for it.
    pub by: Option<&'a str>,
}

/// A job's history, and the numbers of the jobs that it has to do with.
#[derive(Clone, Debug, Default)]
pub struct Links {
    /// Oldest first.
    pub history: Vec<HistoryEntry>,
    /// The same event's jobs at other endpoints.
    pub consumers: Vec<i64>,
    /// The first hundred of its follow-ups.
    pub follow_ups: Vec<i64>,
    /// The job of which it is a follow-up.
    pub follows: Option<i64>,
    /// The head of its lane, if it waits for that.
    pub behind: Option<i64>,
    /// Its last attempt was snoozed.
    pub is_snoozed: bool,
    /// Whether the worker that serves its endpoint has limits; `None` if none serves it.
    pub is_limited: Option<bool>,
}

/// The result of one batch of pruning.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pruned {
    /// How many jobs were removed.
    pub jobs: u64,
    /// Where the next batch starts; `None` if this was the last.
    pub reached: Option<SystemTime>,
}
