//! One run of a handler. It has no transaction open: its follow-ups wait in memory for its commit.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rusqlite::Connection;
use tower_webhook::BoxError;
use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::{Attempt, Lease, NewEvent};

use crate::Error;
use crate::database::{Database, Fault, Survives, Synced};
use crate::tables::{Changes, Packed, events, settle};

/// Senders wait while a closure runs, and most give up soon after this.
const CLOSURE_TIME: Duration = Duration::from_secs(5);
const NOT_HELD: &str = "this job's lease has run out, or its event was erased or is done already";

/// One run of a handler on SQLite.
pub struct SqliteAttempt {
    database: Arc<Database>,
    leases: Vec<Lease>,
    /// Only the jobs that the handler has done something with.
    jobs: Mutex<HashMap<Lease, Progress>>,
    is_aborted: Arc<AtomicBool>,
}

#[derive(Default)]
struct Progress {
    follow_ups: Vec<Packed>,
    commit: Commit,
}

#[derive(Default)]
enum Commit {
    #[default]
    Untried,
    /// It is under way, or the handler has stopped waiting for it.
    Begun,
    Failed(String),
    Confirmed,
}

impl SqliteAttempt {
    pub(crate) fn new(database: Arc<Database>, leases: Vec<Lease>) -> Self {
        Self { database, leases, jobs: Mutex::default(), is_aborted: Arc::default() }
    }

    /// Commits the closure's writes with "done" for these jobs. The inner error is the closure's own.
    pub(crate) async fn commit_with<T: Send + 'static>(
        &self,
        leases: &[Lease],
        closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<Result<T, BoxError>, Error> {
        let (finishing, is_aborted) = (self.begin(leases)?, self.is_aborted.clone());
        let closure = move |connection: &Connection| match closure(connection)? {
            _ if is_aborted.load(SeqCst) => Err("this job's handler has already returned".into()),
            value => Ok(value),
        };
        let first = move |changes: &mut Changes<'_>| finishing.write(changes);
        let result = self.database.transact(Synced::WithRound, CLOSURE_TIME, first, closure).await;
        let mut jobs = lock(&self.jobs);
        for lease in leases {
            let commit = &mut jobs.entry(*lease).or_default().commit;
            *commit = match (&result, &*commit) {
                (Ok(Ok(_)), _) | (_, Commit::Confirmed) => Commit::Confirmed,
                (Ok(Err(error)), _) => Commit::Failed(error.to_string()),
                (Err(error), _) => Commit::Failed(error.to_string()),
            };
        }
        result
    }

    fn begin(&self, leases: &[Lease]) -> Result<Finishing, Error> {
        let mut jobs = lock(&self.jobs);
        let mut known = leases.iter().filter_map(|lease| jobs.get(lease));
        if known.any(|job| matches!(job.commit, Commit::Confirmed)) {
            return Err(Error::permanent("this job is already committed; it commits only once"));
        }
        let begin = |lease: &Lease| {
            let job = jobs.entry(*lease).or_default();
            job.commit = Commit::Begun;
            // They are kept, since the handler may try again.
            (*lease, job.follow_ups.clone())
        };
        Ok(Finishing(leases.iter().map(begin).collect()))
    }
}

/// Jobs that are to be marked done, each with its follow-ups.
struct Finishing(Vec<(Lease, Vec<Packed>)>);

impl Finishing {
    fn write(&self, changes: &mut Changes<'_>) -> Result<(), Fault> {
        for (lease, follow_ups) in &self.0 {
            if !settle::commit(changes, *lease)? {
                return Err(Error::permanent(NOT_HELD).into());
            }
            if !follow_ups.is_empty() {
                events::enqueue(changes, follow_ups, Some(lease.number))?;
            }
        }
        Ok(())
    }
}

impl Attempt for SqliteAttempt {
    async fn follow_up(&self, lease: Lease, event: NewEvent) -> Result<(), Error> {
        let event = Packed::from(event);
        let is_held =
            self.database.peek(move |connection| settle::holds(connection, lease)).await?;
        let mut jobs = lock(&self.jobs);
        let job = jobs.entry(lease).or_default();
        match job.commit {
            Commit::Begun | Commit::Confirmed => Err(Error::permanent(
                "this job is already committed; queue its follow-ups before you commit",
            )),
            _ if !is_held => Err(Error::permanent(NOT_HELD)),
            _ => {
                job.follow_ups.push(event);
                Ok(())
            }
        }
    }

    async fn commit(self) -> Result<bool, Error> {
        let mut jobs = std::mem::take(&mut *lock(&self.jobs));
        let mut open = Vec::new();
        for &lease in &self.leases {
            let Progress { follow_ups, commit } = jobs.remove(&lease).unwrap_or_default();
            // Its writes are missing, so "done" would lose the event.
            let why = match commit {
                Commit::Untried => {
                    open.push((lease, follow_ups));
                    continue;
                }
                Commit::Confirmed => continue,
                Commit::Begun => "did not finish".into(),
                Commit::Failed(error) => format!("failed: {error}"),
            };
            return Err(Error::permanent(format!("the handler returned Ok, but its commit {why}")));
        }
        if self.is_aborted.load(SeqCst) {
            return Err(Error::permanent("this job's handler has already returned"));
        }
        if open.iter().all(|(_, follow_ups)| follow_ups.is_empty()) {
            return Ok(open.is_empty());
        }
        let finishing = Finishing(open);
        self.database.write(Survives::PowerCut, move |changes| finishing.write(changes)).await?;
        Ok(true)
    }

    async fn roll_back(self) {}

    async fn abort(&self) {
        self.is_aborted.store(true, SeqCst);
    }
}

impl fmt::Debug for SqliteAttempt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SqliteAttempt").finish_non_exhaustive()
    }
}
