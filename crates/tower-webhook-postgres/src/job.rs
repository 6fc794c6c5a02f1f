use std::fmt;
use std::ops::Deref;
use std::sync::OnceLock;

use tower_webhook_inbox::backend::{JobParts, Lease};

use crate::{Error, Postgres, Transaction};

/// One attempt at an event. It dereferences to what the jobs of all back ends have, such as
/// [`enqueue`](tower_webhook_inbox::Job::enqueue), and from there to the [`Event`](tower_webhook::Event).
///
/// It must not outlive its handler: moving it to a task that is not awaited fails the attempt.
pub struct Job {
    job: tower_webhook_inbox::Job<Postgres>,
    receipt: OnceLock<String>,
}

impl Job {
    /// The transaction that commits with "done" if the handler returns `Ok`, and is rolled back
    /// otherwise. What you write in it happens exactly once.
    ///
    /// From the first call on, the job holds a connection. It is at READ COMMITTED.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, which uses no attempt, or the handler has already returned.
    pub async fn transaction(&self) -> Result<&Transaction, Error> {
        let attempt = self.job.current_attempt();
        self.job.check_running()?;
        let is_ordered = self.ordering_key().is_some();
        let begin = || Box::pin(self.job.wait_for_backend(attempt.begin(is_ordered)));
        Ok(attempt.transaction.get_or_try_init(begin).await?)
    }

    /// The argument for `SELECT webhook.complete($1)`, which marks this event done inside a
    /// transaction of your own, with any driver. Use it instead of [`transaction`](Self::transaction).
    pub fn receipt(&self) -> &str {
        let Lease { number, token } = self.job.lease();
        self.receipt.get_or_init(|| format!("job:{number}:{token}"))
    }
}

impl From<tower_webhook_inbox::Job<Postgres>> for Job {
    fn from(job: tower_webhook_inbox::Job<Postgres>) -> Self {
        Self { job, receipt: OnceLock::new() }
    }
}

impl Deref for Job {
    type Target = tower_webhook_inbox::Job<Postgres>;

    fn deref(&self) -> &Self::Target {
        &self.job
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.job.fmt(f)
    }
}

/// The jobs for one call of a [batch handler](tower_webhook_inbox::Worker::handle_batch). There is at
/// least one.
#[derive(Debug)]
pub struct Batch(pub(crate) Vec<Job>);

impl Batch {
    /// The one [transaction](Job::transaction) that all of these jobs share.
    ///
    /// # Errors
    ///
    /// As for a job's.
    pub async fn transaction(&self) -> Result<&Transaction, Error> {
        self.0[0].transaction().await
    }
}
