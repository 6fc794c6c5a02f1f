use std::fmt;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tower_webhook::internal::Causes;
use tower_webhook::store::{DedupeStore, Enqueued, Key, Queue, StoreError, async_trait};
use tower_webhook::{Event, Outcome, Receiver, WebhookLayer};

use crate::backend::{Backend, Capability, GroupCommit, NewEvent, Periodic, Write};
use crate::deliveries::DeliveryCounts;
use crate::{Error, Operator, Worker};

const WRITE_COUNTS_AFTER: Duration = Duration::from_secs(2);
/// Time for a worker that starts with this process to announce itself.
const EXPECT_WORKER_AFTER: Duration = Duration::from_secs(5);

/// Stored events: acknowledged at once, and worked on later.
///
/// [`receiver`](Self::receiver) puts events in and [`worker`](Self::worker) runs them. For the rest
/// it dereferences to an [`Operator`]. Clones share their connections and commits.
pub struct Inbox<B: Backend>(pub(crate) Arc<Shared<B>>);

pub(crate) struct Shared<B: Backend> {
    pub(crate) backend: Arc<B>,
    operator: Operator,
    arrivals: GroupCommit<B, NewEvent>,
    deliveries: DeliveryCounts,
    expiry: Periodic,
    worker_check: Periodic,
}

impl<B: Backend> Inbox<B> {
    /// An inbox on any back end.
    pub fn on(backend: Arc<B>) -> Self {
        Self(Arc::new(Shared {
            operator: Operator::new(backend.clone()),
            arrivals: GroupCommit::new(backend.clone()),
            deliveries: DeliveryCounts::default(),
            expiry: Periodic::new("remove expired keys"),
            worker_check: Periodic::new("check that each endpoint has a worker"),
            backend,
        }))
    }

    /// A service that verifies as `layer` does, commits the event under this name, and then answers.
    ///
    /// Mount it with axum's `post_service`, or serve it with hyper.
    ///
    /// # Panics
    ///
    /// If the name is empty, over 128 bytes long, or has a control character.
    #[track_caller]
    pub fn receiver(&self, name: impl AsRef<str>, layer: WebhookLayer) -> Receiver {
        Receiver::new(name.as_ref(), layer, self.clone())
    }

    /// A worker without handlers. Any number can run, in any number of processes.
    pub fn worker(&self) -> Worker<B> {
        Worker::new(self.clone())
    }

    /// Commits an event under this name, and says whether it was `Stored` or is a `Duplicate`. One
    /// that has failed is queued again.
    ///
    /// Nothing is verified here. In a handler, [`Job::enqueue`](crate::Job::enqueue) is usually right.
    ///
    /// # Errors
    ///
    /// If no [receiver](Self::receiver) could have the name, a layer with this name is handling the
    /// event right now, or the commit was not confirmed. It is safe to try again.
    pub async fn enqueue(&self, name: &str, event: &Event) -> Result<Enqueued, Error> {
        match self.commit(name, event).await? {
            Enqueued::InFlight => Err(Error::busy(format!(
                "the event was not stored, because a layer whose store is named {name:?} is handling it; \
                 to queue an event from that layer's handler, give the queue another name"
            ))),
            enqueued => Ok(enqueued),
        }
    }

    /// Checks that an event could be stored right now, for a readiness probe. It commits a small write.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, is read-only or is full.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.backend.check().await
    }

    async fn commit(&self, name: &str, event: &Event) -> Result<Enqueued, Error> {
        let enqueued = self.0.arrivals.write(NewEvent::new(name, event)?).await?;
        // Also for a duplicate, which may be our own first try whose answer was lost.
        for name in [name].into_iter().chain(event.consumers()) {
            self.wake(name);
        }
        self.keep_up();
        Ok(enqueued)
    }

    /// Starts the chores that are due.
    pub(crate) fn keep_up(&self) {
        self.0.expiry.run_if_due(|| {
            let backend = self.0.backend.clone();
            async move { backend.expire().await }
        });
        self.0.worker_check.run_if_due(|| {
            let backend = Arc::downgrade(&self.0.backend);
            async move {
                sleep(EXPECT_WORKER_AFTER).await;
                let Some(backend) = backend.upgrade() else { return Ok(()) };
                for endpoint in backend.announce(&[]).await? {
                    tracing::warn!(
                        endpoint,
                        "events are waiting that no worker serves; a handler needs exactly this name"
                    );
                }
                Ok(())
            }
        });
    }
}

impl<B: Backend> Write<B> for NewEvent {
    type Answer = Enqueued;

    async fn commit(backend: &B, events: &[&Self]) -> Result<Vec<Enqueued>, Error> {
        backend.enqueue(events).await
    }

    fn max_unbatched_writes(backend: &B) -> usize {
        backend.max_unbatched_writes()
    }

    fn key(&self) -> Option<Key> {
        Some(self.key)
    }

    fn answer_to_repeat(first: &Enqueued) -> Enqueued {
        if *first == Enqueued::InFlight { Enqueued::InFlight } else { Enqueued::Duplicate }
    }

    fn bytes(&self) -> usize {
        self.row.body.len() + self.row.headers.len()
    }
}

#[async_trait]
impl<B: Backend> Queue for Inbox<B> {
    async fn enqueue(&self, endpoint: &str, event: &Event) -> Result<Enqueued, StoreError> {
        Ok(self.commit(endpoint, event).await?)
    }

    fn store(&self) -> Option<Arc<dyn DedupeStore>> {
        Some(self.0.backend.store())
    }

    fn can_order(&self) -> bool {
        self.has(Capability::Ordering)
    }

    fn count_delivery(&self, endpoint: &str, outcome: Outcome, cause: Option<&'static str>) {
        if !self.has(Capability::Archive) || !self.0.deliveries.add(endpoint, outcome, cause) {
            return;
        }
        let shared = self.0.clone();
        tokio::spawn(async move {
            sleep(WRITE_COUNTS_AFTER).await;
            // The layer has logged an outage already, and the counts are only a guide.
            if let Err(error) = shared.backend.count_deliveries(&shared.deliveries.take()).await {
                tracing::debug!(error = %Causes(&error), "could not store the counts of deliveries");
            }
        });
    }
}

impl<B: Backend> Deref for Inbox<B> {
    type Target = Operator;

    fn deref(&self) -> &Operator {
        &self.0.operator
    }
}

impl<B: Backend> From<Inbox<B>> for Operator {
    fn from(inbox: Inbox<B>) -> Self {
        inbox.0.operator.clone()
    }
}

impl<B: Backend> Clone for Inbox<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> fmt::Debug for Inbox<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}
