//! What a careful user would write instead: a pool of 16, prepared statements, and lz4.

use std::sync::Arc;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::routing::post;
use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, StatusCode};
use sha2::Sha256;
use test_support::TestDatabase;
use tower_webhook_postgres::deadpool_postgres::Pool;
use tower_webhook_postgres::tokio_postgres::types::{ToSql, Type};

use crate::SECRET;

pub(crate) const CREDIT: &str = "INSERT INTO ledger (event, cents) VALUES ($1, $2)";
pub(crate) const LEDGER: &str = "CREATE TABLE ledger (event text, cents bigint)";

pub(crate) async fn create_tables(database: &TestDatabase) {
    database
        .execute(
            "CREATE TABLE claims (id text PRIMARY KEY, is_done boolean NOT NULL DEFAULT false, lease_until timestamptz);
            CREATE TABLE events (id text PRIMARY KEY, received_at timestamptz DEFAULT now(), body jsonb COMPRESSION lz4);
            CREATE TABLE jobs (number bigserial PRIMARY KEY, id text, done_at timestamptz, body jsonb COMPRESSION lz4);
            CREATE INDEX ON jobs (number) WHERE done_at IS NULL",
        )
        .await;
}

async fn execute(pool: &Pool, sql: &str, parameters: &[&(dyn ToSql + Sync)]) -> u64 {
    let client = pool.get().await.unwrap();
    client.execute(&client.prepare_cached(sql).await.unwrap(), parameters).await.unwrap()
}

pub(crate) async fn claim_and_complete(pool: Pool, id: String) {
    let claim = "INSERT INTO claims (id, lease_until) VALUES ($1, now() + interval '90 seconds') ON CONFLICT (id)
        DO UPDATE SET lease_until = excluded.lease_until WHERE NOT claims.is_done AND claims.lease_until < now()";
    assert_eq!(execute(&pool, claim, &[&id]).await, 1);
    execute(&pool, "UPDATE claims SET is_done = true WHERE id = $1", &[&id]).await;
}

pub(crate) async fn insert(pool: Pool, id: String, body: Bytes) {
    let sql = "INSERT INTO events (id, body) VALUES ($1, $2::text::jsonb) ON CONFLICT DO NOTHING";
    execute(&pool, sql, &[&id, &str::from_utf8(&body).unwrap()]).await;
}

/// GitHub's scheme by hand, on the HMAC crate that we use.
pub(crate) struct Signature(Hmac<Sha256>);

impl Signature {
    pub(crate) fn new(secret: &str) -> Self {
        Self(Hmac::new_from_slice(secret.as_bytes()).unwrap())
    }

    pub(crate) fn sign(&self, body: &[u8]) -> String {
        let tag = self.0.clone().chain_update(body).finalize().into_bytes();
        format!("sha256={}", const_hex::encode(tag))
    }

    /// Gives the id of an authentic event.
    pub(crate) fn verify(&self, headers: &HeaderMap, body: &[u8]) -> Option<String> {
        let header = |name| headers.get(name)?.to_str().ok();
        let tag =
            const_hex::decode(header("x-hub-signature-256")?.strip_prefix("sha256=")?).ok()?;
        self.0.clone().chain_update(body).verify_slice(&tag).ok()?;
        header("x-github-delivery").map(String::from)
    }
}

/// Gives the id and the body of each authentic event to `keep`.
pub(crate) fn app<F: Future<Output = ()> + Send>(
    keep: impl Fn(String, Bytes) -> F + Send + Sync + 'static,
) -> Router {
    let shared = Arc::new((Signature::new(SECRET), keep));
    let receive = move |headers: HeaderMap, body: Bytes| async move {
        let (signature, keep) = &*shared;
        let Some(id) = signature.verify(&headers, &body) else { return StatusCode::UNAUTHORIZED };
        keep(id, body).await;
        StatusCode::OK
    };
    Router::new().route("/", post(receive)).layer(DefaultBodyLimit::disable())
}

/// Takes one job at a time, each in its own transaction, until none is left.
pub(crate) async fn row_at_a_time(pool: Pool) {
    let mut client = pool.get().await.unwrap();
    let take = "SELECT number, id, body::text FROM jobs WHERE done_at IS NULL ORDER BY number LIMIT 1 FOR UPDATE SKIP LOCKED";
    let take = client.prepare(take).await.unwrap();
    let credit = client.prepare(CREDIT).await.unwrap();
    let done = client
        .prepare_typed("UPDATE jobs SET done_at = now() WHERE number = $1", &[Type::INT8])
        .await
        .unwrap();
    loop {
        let mut transaction = client.transaction().await.unwrap();
        let Some(job) = transaction.query_opt(&take, &[]).await.unwrap() else { return };
        // A handler that fails must not undo the record of its failure.
        let handler = transaction.savepoint("handler").await.unwrap();
        handler.execute(&credit, &[&job.get::<_, &str>(1), &100i64]).await.unwrap();
        handler.commit().await.unwrap();
        transaction.execute(&done, &[&job.get::<_, i64>(0)]).await.unwrap();
        transaction.commit().await.unwrap();
    }
}
