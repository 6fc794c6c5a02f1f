use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use deadpool_postgres::Pool;
use tokio_postgres::types::Type;
use tower_webhook::store::{Claim, DedupeStore, Key, StoreError, Token, async_trait};
use uuid::Uuid;

use crate::batch::{Call, column};
use crate::database::{Database, millis, uuid};
use crate::expiry::Expiry;
use crate::group_commit::{GroupCommit, Write};
use crate::{Error, migrate};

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
    claims: GroupCommit<ClaimKey>,
    completions: GroupCommit<CompleteKey>,
    releases: GroupCommit<ReleaseKey>,
    expiry: Expiry,
}

impl PostgresStore {
    /// Connects to a [URL as hosts print it](crate::pool), and brings the schema up to date.
    ///
    /// # Errors
    ///
    /// If the URL is invalid, or the database cannot be reached or migrated.
    pub async fn connect(url: &str) -> Result<Self, Error> {
        Self::new(crate::pool(url)?).await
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
        let database = Database::open(pool).await?;
        migrate::upgrade(&database).await?;
        Ok(Self(Arc::new(Writers {
            claims: GroupCommit::new(&database),
            completions: GroupCommit::new(&database),
            releases: GroupCommit::new(&database),
            expiry: Expiry::new(&database),
        })))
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
        self.0.expiry.sweep_if_due();
        let row = ClaimKey {
            key: uuid(*key),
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
            .write(CompleteKey { key: uuid(*key), retention: millis(retention) })
            .await?)
    }

    async fn release(&self, key: &Key, token: Token) -> Result<(), StoreError> {
        Ok(self
            .0
            .releases
            .write(ReleaseKey { key: uuid(*key), token: Uuid::from_bytes(token.to_bytes()) })
            .await?)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").finish_non_exhaustive()
    }
}

struct ClaimKey {
    key: Uuid,
    token: Uuid,
    lease: i64,
    retention: i64,
}

impl Write for ClaimKey {
    type Answer = Claim;

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<Claim>, Error> {
        let sorted = by_key(rows);
        let call = Call {
            lone: "CALL webhook.claim_key($1, $2, $3, $4, NULL)",
            many: "CALL webhook.claim_keys($1, $2, $3, $4, NULL)",
        };
        let is_done = call
            .send(
                database,
                &sorted,
                &[
                    (&column(&sorted, |row| row.key), Type::UUID_ARRAY),
                    (&column(&sorted, |row| row.token), Type::UUID_ARRAY),
                    (&column(&sorted, |row| row.lease), Type::INT8_ARRAY),
                    (&column(&sorted, |row| row.retention), Type::INT8_ARRAY),
                ],
            )
            .await?;
        let answer = |row: &&Self| match is_done.get(&row.key) {
            None => Claim::Acquired { receipt: None },
            Some(true) => Claim::Done,
            Some(false) => Claim::InFlight,
        };
        Ok(rows.iter().map(answer).collect())
    }

    fn key(&self) -> Option<Uuid> {
        Some(self.key)
    }

    fn answer_to_repeat(first: &Claim) -> Claim {
        if *first == Claim::Done { Claim::Done } else { Claim::InFlight }
    }
}

struct CompleteKey {
    key: Uuid,
    retention: i64,
}

impl Write for CompleteKey {
    type Answer = ();

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<()>, Error> {
        let sorted = by_key(rows);
        let call = Call {
            lone: "CALL webhook.complete_key($1, $2)",
            many: "CALL webhook.complete_keys($1, $2)",
        };
        call.send(
            database,
            &sorted,
            &[
                (&column(&sorted, |row| row.key), Type::UUID_ARRAY),
                (&column(&sorted, |row| row.retention), Type::INT8_ARRAY),
            ],
        )
        .await?;
        Ok(vec![(); rows.len()])
    }

    fn key(&self) -> Option<Uuid> {
        Some(self.key)
    }
}

struct ReleaseKey {
    key: Uuid,
    token: Uuid,
}

impl Write for ReleaseKey {
    type Answer = ();

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<()>, Error> {
        database
            .query(
                "SELECT webhook.release_keys($1, $2)",
                &[
                    (&column(rows, |row| row.key), Type::UUID_ARRAY),
                    (&column(rows, |row| row.token), Type::UUID_ARRAY),
                ],
            )
            .await?;
        Ok(vec![(); rows.len()])
    }
}

/// Flushers and replicas lock rows in one order, so they cannot deadlock.
fn by_key<'a, W: Write>(rows: &[&'a W]) -> Vec<&'a W> {
    let mut sorted = rows.to_vec();
    sorted.sort_unstable_by_key(|row| row.key());
    sorted
}
