use std::sync::Arc;

use deadpool_postgres::Pool;

use crate::{Batch, Error, Job, Options, Postgres, PostgresStore};

/// Events in Postgres: acknowledged at once, and worked on later.
///
/// It dereferences to the inbox that all back ends share, which has
/// [`receiver`](tower_webhook_inbox::Inbox::receiver) and [`worker`](tower_webhook_inbox::Inbox::worker),
/// and from there to an [`Operator`](crate::Operator). Clones share their connections and commits.
#[derive(Clone, Debug)]
pub struct Inbox {
    inbox: tower_webhook_inbox::Inbox<Postgres>,
    store: PostgresStore,
}

impl Inbox {
    /// Connects to a [URL as hosts print it](crate::pool), and brings the schema up to date.
    /// [`Options`] has the settings.
    ///
    /// # Errors
    ///
    /// If the URL is invalid, or the database cannot be reached or migrated.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Options::new(url).inbox().await
    }

    /// Uses your pool for jobs' transactions, and brings the schema up to date. See [`Options::with_pool`].
    ///
    /// # Errors
    ///
    /// If the database cannot be reached or migrated.
    pub async fn new(pool: Pool) -> Result<Self, Error> {
        Options::with_pool(pool).inbox().await
    }

    /// Like [`new`](Self::new), but it never changes the schema.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, or the schema is not up to date.
    pub async fn without_migrating(pool: Pool) -> Result<Self, Error> {
        Options::with_pool(pool).without_migrating().inbox().await
    }

    pub(crate) fn on(postgres: Arc<Postgres>) -> Self {
        let store = PostgresStore::on(postgres.clone());
        Self { inbox: tower_webhook_inbox::Inbox::on(postgres), store }
    }

    /// A store for layers, on this inbox's connections.
    pub fn store(&self) -> PostgresStore {
        self.store.clone()
    }
}

tower_webhook_inbox::impl_wrappers!(Postgres);
