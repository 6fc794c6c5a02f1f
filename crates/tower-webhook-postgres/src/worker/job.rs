use std::fmt;
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use tokio::sync::OnceCell;
use tower_webhook::Event;

use super::slots::Begun;
use super::transaction::{Transaction, Transactions};
use crate::Error;

/// One attempt at an event. It dereferences to the [`Event`].
///
/// It must not outlive its handler: moving it to a task that is not awaited fails the attempt.
pub struct Job(pub(super) Arc<Work>);

pub(super) struct Work {
    pub(super) event: Event,
    pub(super) attempt: u32,
    pub(super) receipt: String,
    pub(super) newest_of_type: Option<SystemTime>,
    pub(super) newest_of_lane: Option<SystemTime>,
    pub(super) transactions: Arc<Transactions>,
    pub(super) begun: Mutex<Begun>,
    pub(super) has_asked: AtomicBool,
    pub(super) transaction: OnceCell<Box<Transaction>>,
    pub(super) is_over: AtomicBool,
}

impl Work {
    pub(super) fn take_begun(&self) -> Begun {
        self.begun.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Job {
    /// Which attempt this is, counted from one.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The transaction that commits with "done" if the handler returns `Ok`, and is rolled back
    /// otherwise. What you write in it happens exactly once.
    ///
    /// From the first call on, the job holds one of the pool's connections. It is at READ COMMITTED.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the handler has already returned.
    pub async fn transaction(&self) -> Result<&Transaction, Error> {
        let begin = || async {
            self.0.has_asked.store(true, SeqCst);
            let transaction = match self.0.take_begun() {
                Some(begun) => begun,
                None => self.0.transactions.begin().await?,
            };
            self.check_running().map(|()| transaction)
        };
        self.check_running()?;
        Ok(self.0.transaction.get_or_try_init(begin).await?)
    }

    /// The argument for `SELECT webhook.complete($1)`, which marks this event done inside a
    /// transaction of your own, with any driver. Use it instead of [`transaction`](Self::transaction).
    pub fn receipt(&self) -> &str {
        &self.0.receipt
    }

    /// Whether a strictly newer event with the same type and ordering key is done.
    ///
    /// It is `false` for events that have no ordering key or no time of their own.
    pub fn is_superseded(&self) -> bool {
        self.0.newest_of_type.zip(self.occurred_at()).is_some_and(|(newest, own)| newest > own)
    }

    /// When the newest done event with this ordering key occurred, whatever its type.
    pub fn newest_done_at(&self) -> Option<SystemTime> {
        self.0.newest_of_lane
    }

    fn check_running(&self) -> Result<(), Error> {
        if self.0.is_over.load(SeqCst) {
            Err(Error::new("this job's handler has already returned"))
        } else {
            Ok(())
        }
    }
}

impl Deref for Job {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0.event
    }
}

impl fmt::Debug for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Job")
            .field("event", &self.0.event)
            .field("attempt", &self.0.attempt)
            .finish()
    }
}
