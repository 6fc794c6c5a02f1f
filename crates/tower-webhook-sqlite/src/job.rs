use std::ops::Deref;

use rusqlite::Connection;
use tower_webhook::BoxError;
use tower_webhook_inbox::backend::JobParts;

use crate::database::closure_error;
use crate::{Error, Sqlite};

/// One attempt at an event. It dereferences to the [job of any back end](tower_webhook_inbox::Job),
/// and through that to the [`Event`](tower_webhook::Event).
#[derive(Debug)]
pub struct Job(tower_webhook_inbox::Job<Sqlite>);

impl Job {
    /// Runs the closure in a transaction that also marks this job done and stores its
    /// [follow-ups](tower_webhook_inbox::Job::enqueue), so that its writes happen exactly once.
    ///
    /// Nothing else can write while it runs, so keep it to SQL, and do slow work before it. Its
    /// statements are stopped after 5 s. It may use savepoints, but not `BEGIN`, `COMMIT` or `ROLLBACK`.
    ///
    /// ```
    /// # use tower_webhook::BoxError;
    /// # use tower_webhook_sqlite::Job;
    /// async fn credit(job: Job) -> Result<(), BoxError> {
    ///     let id = job.id().to_owned();
    ///     job.commit(move |tx| tx.execute("INSERT INTO ledger VALUES (?1)", [id])).await?;
    ///     Ok(())
    /// }
    /// ```
    ///
    /// # Errors
    ///
    /// If the closure or the commit fails, the job is already committed, or its lease is lost. Unless a
    /// later commit succeeds, the attempt has then failed, even if the handler returns `Ok`.
    ///
    /// One error undoes nothing: "the job is committed, but not yet synced to the disk". The job is then
    /// done, with its writes. A power cut before the next sync undoes both, and the job runs again.
    pub async fn commit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        commit(std::slice::from_ref(self), |tx| Ok(closure(tx)?)).await?.map_err(closure_error)
    }

    /// Like [`commit`](Self::commit), for a closure with errors of its own, such as a [`Retry`](crate::Retry).
    ///
    /// # Errors
    ///
    /// The closure's error as it is, or else as `commit`.
    pub async fn try_commit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        commit(std::slice::from_ref(self), closure).await?
    }
}

/// The jobs of one call of a [batch handler](tower_webhook_inbox::Worker::handle_batch). There is at least one.
#[derive(Debug)]
pub struct Batch(pub(crate) Vec<Job>);

impl Batch {
    /// Like [`Job::commit`], and marks all of the jobs done.
    ///
    /// # Errors
    ///
    /// As `Job::commit`, for any of the jobs.
    pub async fn commit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        commit(self, |tx| Ok(closure(tx)?)).await?.map_err(closure_error)
    }

    /// Like [`Job::try_commit`], and marks all of the jobs done.
    ///
    /// # Errors
    ///
    /// As `Job::try_commit`, for any of the jobs.
    pub async fn try_commit<T: Send + 'static>(
        &self,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<T, BoxError> {
        commit(self, closure).await?
    }
}

async fn commit<T: Send + 'static>(
    jobs: &[Job],
    closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
) -> Result<Result<T, BoxError>, Error> {
    let (first, leases) = (&jobs[0].0, jobs.iter().map(|job| job.lease()).collect::<Vec<_>>());
    first.wait_for_backend(first.current_attempt().commit_with(&leases, closure)).await
}

impl From<tower_webhook_inbox::Job<Sqlite>> for Job {
    fn from(job: tower_webhook_inbox::Job<Sqlite>) -> Self {
        Self(job)
    }
}

impl Deref for Job {
    type Target = tower_webhook_inbox::Job<Sqlite>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}
