mod enqueue;
pub(crate) mod stored;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use deadpool_postgres::Pool;
use tokio::sync::Notify;
use tower_webhook::internal::endpoint_name;
use tower_webhook::store::{Enqueued, Queue, StoreError, async_trait};
use tower_webhook::{Event, Receiver, WebhookLayer};

use self::enqueue::NewEvent;
use crate::database::Database;
use crate::expiry::Expiry;
use crate::group_commit::GroupCommit;
use crate::{Error, Worker, migrate};

/// Events in Postgres: acknowledged at once, and worked on later.
///
/// [`receiver`](Self::receiver) puts events in, [`worker`](Self::worker) runs them, and the other
/// methods are for operators. Clones share their connections and commits.
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    database: Database,
    arrivals: GroupCommit<NewEvent>,
    expiry: Expiry,
    /// One for each endpoint that a worker in this process serves.
    bells: Mutex<HashMap<String, Arc<Notify>>>,
}

impl Inbox {
    /// Connects to a [URL as hosts print it](crate::pool), and brings the schema up to date.
    ///
    /// # Errors
    ///
    /// If the URL is invalid, or the database cannot be reached or migrated.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        let mut database = Database::open(crate::pool(url)?).await?;
        database.is_plain = true;
        Self::migrating(database).await
    }

    /// Uses your pool for jobs' transactions and operators' queries, and brings the schema up to date.
    ///
    /// It opens up to eight connections beside the pool, so that busy handlers cannot hold up
    /// receiving or leases. The pool's hooks do not run on those.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached or migrated.
    pub async fn new(pool: Pool) -> Result<Self, Error> {
        Self::migrating(Database::open(pool).await?).await
    }

    /// Like [`new`](Self::new), but it never changes the schema.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the schema is not up to date.
    pub async fn without_migrating(pool: Pool) -> Result<Self, Error> {
        let database = Database::open(pool).await?;
        migrate::require_current(&database).await?;
        Ok(Self::on(database))
    }

    async fn migrating(database: Database) -> Result<Self, Error> {
        migrate::upgrade(&database).await?;
        Ok(Self::on(database))
    }

    fn on(database: Database) -> Self {
        let (arrivals, expiry) = (GroupCommit::new(&database), Expiry::new(&database));
        Self(Arc::new(Shared { database, arrivals, expiry, bells: Mutex::default() }))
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
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Commits an event under this name, unless it is known. One that has failed is queued again.
    ///
    /// Nothing is verified here. Use it for the elements of a batch, and in tests.
    ///
    /// # Errors
    ///
    /// If no [receiver](Self::receiver) could have the name, or the commit was not confirmed. It is
    /// safe to try again.
    pub async fn enqueue(&self, name: &str, event: &Event) -> Result<Enqueued, Error> {
        endpoint_name(name).map_err(|error| Error::new(error.to_string()))?;
        self.0.expiry.sweep_if_due();
        let enqueued = self.0.arrivals.write(NewEvent::new(name, event)).await?;
        if enqueued == Enqueued::Stored
            && let Some(bell) = self.bells().get(name)
        {
            bell.notify_one();
        }
        Ok(enqueued)
    }

    pub(crate) fn database(&self) -> &Database {
        &self.0.database
    }

    pub(crate) fn expiry(&self) -> &Expiry {
        &self.0.expiry
    }

    /// Rings when this process has queued something for the endpoint.
    pub(crate) fn bell(&self, name: &str) -> Arc<Notify> {
        self.bells().entry(name.into()).or_default().clone()
    }

    pub(crate) fn ring_all(&self) {
        self.bells().values().for_each(|bell| bell.notify_one());
    }

    fn bells(&self) -> MutexGuard<'_, HashMap<String, Arc<Notify>>> {
        self.0.bells.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Queue for Inbox {
    async fn enqueue(&self, endpoint: &str, event: &Event) -> Result<Enqueued, StoreError> {
        Ok(Self::enqueue(self, endpoint, event).await?)
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Inbox").finish_non_exhaustive()
    }
}
