use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;
use tokio_postgres::types::Type;
use tower_webhook::store::{Claim, DedupeStore, Key, StoreError, Token, async_trait};
use tower_webhook_inbox::backend::{Backend, GroupCommit, Periodic, Records, Write};
use uuid::Uuid;

use crate::database::batch::{Call, column};
use crate::database::{millis, uuid};
use crate::{Error, Options, Postgres};

/// A [`DedupeStore`] in Postgres, shared by all replicas.
///
/// Its claims come with a [receipt](tower_webhook::VerifiedEvent::receipt), so a handler can make
/// its own writes happen exactly once. Clones share their connections and commits.
///
/// ```no_run
/// # use tower_webhook::WebhookLayer;
/// # use tower_webhook_postgres::PostgresStore;
/// # async fn example(url: &str, secret: &str) -> Result<(), tower_webhook_postgres::Error> {
/// let layer = WebhookLayer::stripe(secret).store("billing", PostgresStore::connect(url).await?);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct PostgresStore(Arc<Writers>);

struct Writers {
    claims: GroupCommit<Postgres, ClaimKey>,
    completions: GroupCommit<Postgres, CompleteKey>,
    releases: GroupCommit<Postgres, ReleaseKey>,
    postgres: Arc<Postgres>,
    expiry: Periodic,
}

impl PostgresStore {
    /// Connects to a [URL as hosts print it](crate::pool), and brings the schema up to date.
    ///
    /// [`Options`] has the settings, and [`Inbox::store`](crate::Inbox::store) shares an inbox's connections.
    ///
    /// # Errors
    ///
    /// If the URL is invalid, or the database cannot be reached or migrated.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Options::new(url).store().await
    }

    /// Uses your pool's settings, and brings the schema up to date.
    ///
    /// It opens up to eight connections beside the pool, so that busy handlers cannot hold up claims.
    /// The pool's hooks do not run on those.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached or migrated.
    pub async fn new(pool: Pool) -> Result<Self, Error> {
        Options::with_pool(pool).store().await
    }

    pub(crate) fn on(postgres: Arc<Postgres>) -> Self {
        Self(Arc::new(Writers {
            claims: GroupCommit::new(postgres.clone()),
            completions: GroupCommit::new(postgres.clone()),
            releases: GroupCommit::new(postgres.clone()),
            expiry: Periodic::new("remove expired keys"),
            postgres,
        }))
    }

    /// Checks that a key could be stored right now, for a readiness probe. It commits a small write.
    ///
    /// # Errors
    ///
    /// If the database cannot be reached, is read-only or is full.
    pub async fn ready(&self) -> Result<(), Error> {
        self.0.postgres.check().await
    }
}

#[async_trait]
impl DedupeStore for PostgresStore {
    async fn claim(
        &self,
        key: &Key,
        token: Token,
        lease: Duration,
        retention: Duration,
    ) -> Result<Claim, StoreError> {
        self.0.expiry.run_if_due(|| {
            let postgres = self.0.postgres.clone();
            async move { postgres.expire().await }
        });
        let row = ClaimKey {
            key: *key,
            token: Uuid::from_bytes(token.to_bytes()),
            lease: millis(lease),
            retention: millis(retention),
        };
        Ok(match self.0.claims.write(row).await? {
            Claim::Acquired { .. } => {
                Claim::Acquired { receipt: Some(format!("key:{key}:{token}")) }
            }
            refused => refused,
        })
    }

    async fn complete(&self, key: &Key, retention: Duration) -> Result<(), StoreError> {
        Ok(self
            .0
            .completions
            .write(CompleteKey { key: *key, retention: millis(retention) })
            .await?)
    }

    async fn release(&self, key: &Key, token: Token) -> Result<(), StoreError> {
        Ok(self
            .0
            .releases
            .write(ReleaseKey { key: *key, token: Uuid::from_bytes(token.to_bytes()) })
            .await?)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

struct ClaimKey {
    key: Key,
    token: Uuid,
    lease: i64,
    retention: i64,
}

impl Write<Postgres> for ClaimKey {
    type Answer = Claim;

    async fn commit(postgres: &Postgres, rows: &[&Self]) -> Result<Vec<Claim>, Error> {
        let sorted = by_key(rows);
        let call = Call {
            lone: Some("CALL webhook.claim_key($1, $2, $3, $4, NULL)"),
            many: "CALL webhook.claim_keys($1, $2, $3, $4, NULL)",
        };
        let is_done = call
            .send(
                &postgres.database,
                rows.len(),
                0,
                &[
                    (&column(&sorted, |row| uuid(row.key)), Type::UUID_ARRAY),
                    (&column(&sorted, |row| row.token), Type::UUID_ARRAY),
                    (&column(&sorted, |row| row.lease), Type::INT8_ARRAY),
                    (&column(&sorted, |row| row.retention), Type::INT8_ARRAY),
                ],
            )
            .await?;
        let is_done: HashMap<_, _> = sorted.iter().map(|row| row.key).zip(is_done).collect();
        let answer = |row: &&Self| match is_done[&row.key] {
            None => Claim::Acquired { receipt: None },
            Some(true) => Claim::Done,
            Some(false) => Claim::InFlight,
        };
        Ok(rows.iter().map(answer).collect())
    }

    fn max_unbatched_writes(postgres: &Postgres) -> usize {
        postgres.max_unbatched_writes()
    }

    fn key(&self) -> Option<Key> {
        Some(self.key)
    }

    fn answer_to_repeat(first: &Claim) -> Claim {
        if *first == Claim::Done { Claim::Done } else { Claim::InFlight }
    }
}

struct CompleteKey {
    key: Key,
    retention: i64,
}

impl Write<Postgres> for CompleteKey {
    type Answer = ();

    async fn commit(postgres: &Postgres, rows: &[&Self]) -> Result<Vec<()>, Error> {
        let sorted = by_key(rows);
        let call = Call {
            lone: Some("CALL webhook.complete_key($1, $2)"),
            many: "CALL webhook.complete_keys($1, $2)",
        };
        call.send(
            &postgres.database,
            rows.len(),
            0,
            &[
                (&column(&sorted, |row| uuid(row.key)), Type::UUID_ARRAY),
                (&column(&sorted, |row| row.retention), Type::INT8_ARRAY),
            ],
        )
        .await?;
        Ok(vec![(); rows.len()])
    }

    fn max_unbatched_writes(postgres: &Postgres) -> usize {
        postgres.max_unbatched_writes()
    }

    fn key(&self) -> Option<Key> {
        Some(self.key)
    }
}

struct ReleaseKey {
    key: Key,
    token: Uuid,
}

impl Write<Postgres> for ReleaseKey {
    type Answer = ();

    async fn commit(postgres: &Postgres, rows: &[&Self]) -> Result<Vec<()>, Error> {
        (postgres.database)
            .call(
                "SELECT webhook.release_keys($1, $2)",
                &[
                    (&column(rows, |row| uuid(row.key)), Type::UUID_ARRAY),
                    (&column(rows, |row| row.token), Type::UUID_ARRAY),
                ],
            )
            .rows()
            .await?;
        Ok(vec![(); rows.len()])
    }
}

/// Flushers and replicas lock rows in one order, so they cannot deadlock.
fn by_key<'a, W: Write<Postgres>>(rows: &[&'a W]) -> Vec<&'a W> {
    let mut sorted = rows.to_vec();
    sorted.sort_unstable_by_key(|row| row.key());
    sorted
}
