use std::ops::Deref;

use tower_webhook::Event;
use tower_webhook_inbox::backend::{self, Lease, NewEvent};

use crate::{Error, JetStream};

/// One attempt at an event. It dereferences to the [`Event`].
///
/// It has no transaction, and so no follow-ups either:
///
/// ```compile_fail,E0599
/// # async fn example(job: tower_webhook_nats::Job, event: tower_webhook::Event) {
/// job.enqueue("email", &event).await;
/// # }
/// ```
///
/// Call [`Inbox::enqueue`](crate::Inbox::enqueue) instead, with an id that a second run would repeat.
#[derive(Debug)]
pub struct Job(pub(crate) tower_webhook_inbox::Job<JetStream>);

impl Job {
    /// Which attempt this is, counted from one.
    pub fn attempt(&self) -> u32 {
        self.0.attempt()
    }
}

/// The jobs of one call of a batch handler. It dereferences to a slice.
#[derive(Debug)]
pub struct Batch(pub(crate) Vec<Job>);

/// A run of a handler, which has nothing to commit.
#[derive(Debug)]
pub struct Attempt;

impl backend::Attempt for Attempt {
    async fn follow_up(&self, _: Lease, _: NewEvent) -> Result<(), Error> {
        Err(Error::permanent("JetStream has no transaction, which a follow-up needs"))
    }

    async fn commit(self) -> Result<bool, Error> {
        Ok(false)
    }

    async fn roll_back(self) {}

    async fn abort(&self) {}
}

impl From<tower_webhook_inbox::Job<JetStream>> for Job {
    fn from(job: tower_webhook_inbox::Job<JetStream>) -> Self {
        Self(job)
    }
}

impl Deref for Job {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0
    }
}
