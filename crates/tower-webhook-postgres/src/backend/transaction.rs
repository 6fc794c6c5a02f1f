use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_postgres::error::SqlState;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, SimpleQueryMessage};
use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::Lease;

use super::Postgres;
use super::handover::{Begun, Handover};
use crate::Error;
use crate::database::error::{convert, has_code};
use crate::database::{Connection, DEADLINE, User, with_deadline};

const MOST_REMEMBERED_STATEMENTS: usize = 1000;
/// After this, the job goes back without using an attempt.
const LONGEST_WAIT_FOR_CONNECTION: Duration = Duration::from_secs(60);

/// A job's transaction. The worker commits it or rolls it back, so do neither yourself.
///
/// Its four methods are tokio-postgres's, in one round trip and without logging their parameters.
/// For the rest it dereferences to the [`Client`].
pub struct Transaction {
    begun: Begun,
    postgres: Arc<Postgres>,
    handover: Option<Arc<Handover>>,
}

/// Each statement's parameter types. With those known it needs no name, which poolers require.
#[derive(Default)]
pub(super) struct ParameterTypes(Mutex<HashMap<String, Arc<[Type]>>>);

impl ParameterTypes {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Arc<[Type]>>> {
        lock(&self.0)
    }
}

type Untyped<'a> = [&'a (dyn ToSql + Sync)];

macro_rules! statement {
    ($(#[$doc:meta])* $name:ident, $typed:ident, $output:ty) => {
        $(#[$doc])*
        ///
        /// # Errors
        ///
        /// If the statement fails. An error from the server fails the attempt, even if you ignore it.
        pub async fn $name(&self, sql: &str, parameters: &Untyped<'_>) -> Result<$output, tokio_postgres::Error> {
            let types = self.parameter_types(sql).await?;
            if types.len() != parameters.len() {
                // For the driver's own error.
                return self.begun.client.$name(sql, parameters).await;
            }
            let typed: Vec<_> = parameters.iter().copied().zip(types.iter().cloned()).collect();
            // The tables may have changed since the types were learned.
            self.begun.client.$typed(sql, &typed).await.inspect_err(|_| drop(self.postgres.parameter_types.lock().remove(sql)))
        }
    };
}

impl Transaction {
    statement!(
        /// Runs a statement, and gives the number of rows that it changed.
        execute,
        execute_typed,
        u64
    );
    statement!(
        /// Runs a statement, and gives its rows.
        query,
        query_typed,
        Vec<Row>
    );
    statement!(
        /// Runs a statement that has exactly one row.
        query_one,
        query_typed_one,
        Row
    );
    statement!(
        /// Runs a statement that has at most one row.
        query_opt,
        query_typed_opt,
        Option<Row>
    );

    async fn parameter_types(&self, sql: &str) -> Result<Arc<[Type]>, tokio_postgres::Error> {
        if let Some(types) = self.postgres.parameter_types.lock().get(sql) {
            return Ok(types.clone());
        }
        // The statement is closed within this transaction, so no pooler hands it to another client.
        let types: Arc<[Type]> = self.begun.client.prepare(sql).await?.params().into();
        let mut known = self.postgres.parameter_types.lock();
        if known.len() >= MOST_REMEMBERED_STATEMENTS {
            known.clear();
        }
        known.insert(sql.into(), types.clone());
        Ok(types)
    }

    /// One that `must_be_new` starts now. Any other may have been begun a moment ago.
    pub(super) async fn begin(
        postgres: &Arc<Postgres>,
        endpoint: &Arc<str>,
        handler_timeout: Duration,
        must_be_new: bool,
    ) -> Result<Self, Error> {
        // The server ends what a frozen or vanished worker leaves open, and frees its locks.
        let limit = (handler_timeout + DEADLINE).as_millis().min(i32::MAX as u128);
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;\
             SET LOCAL idle_in_transaction_session_timeout = {limit};\
             SET LOCAL statement_timeout = {limit}"
        );
        let handover = (!must_be_new).then(|| postgres.handovers.of(endpoint));
        if let Some(begun) = handover.as_ref().and_then(|handover| handover.take(&begin)) {
            return Ok(Self { begun, postgres: postgres.clone(), handover });
        }
        let connections = &postgres.database.connections;
        let client = connections.get(User::Handler(endpoint.clone()));
        let none_free = |_| Error::new("no connection became free for the job's transaction");
        let client = timeout(LONGEST_WAIT_FOR_CONNECTION, client).await.map_err(none_free)??;
        let begun = Begun { client, left_pool_at: Instant::now(), begin: begin.into() };
        let transaction = Self { begun, postgres: postgres.clone(), handover };
        transaction.send(&transaction.begun.begin).await.inspect_err(|_| connections.distrust())?;
        Ok(transaction)
    }

    /// COMMIT reports success on an aborted transaction. Marking the jobs done just before it fails on
    /// one, and on a lease that was lost.
    pub(super) async fn commit(mut self, leases: &[Lease]) -> Result<(), Error> {
        let complete = if let [Lease { number, token }] = leases {
            format!("webhook.complete_job({number}, {token})")
        } else {
            let (numbers, tokens): (Vec<_>, Vec<_>) =
                leases.iter().map(|lease| (lease.number, lease.token)).unzip();
            format!("webhook.complete_jobs(ARRAY{numbers:?}::int8[], ARRAY{tokens:?}::int8[])")
        };
        let handover = self.handover.take().filter(|handover| handover.is_worthwhile(&self.begun));
        let next = if handover.is_some() { &*self.begun.begin } else { "" };
        let sql = format!("SELECT {complete}; COMMIT;{next}");
        let committed = self.send(&self.postgres.database.schema.sql(&sql)).await;
        match (&committed, handover) {
            (Ok(()), Some(handover)) => handover.offer(self.begun),
            (Ok(()), None) => self.begun.client.give_back(),
            (Err(error), _) if error.code().is_some() => self.roll_back().await,
            (Err(_), _) => {}
        }
        committed.map_err(blame_handler)
    }

    pub(super) async fn roll_back(self) {
        roll_back(self.begun.client).await;
    }

    /// For a transaction that someone still holds. After a rollback their next write would commit
    /// by itself; after an error it fails, and the locks are freed all the same.
    pub(super) async fn abort(&self) {
        let _ = self.send("DO $$ BEGIN RAISE 'the job outlived its handler'; END $$").await;
    }

    async fn send(&self, sql: &str) -> Result<(), Error> {
        with_deadline(async { self.batch_execute(sql).await.map_err(convert) }).await
    }
}

/// A handler's own statements can cause any error of its commit, even a silence. So each uses an
/// attempt, or the job could run for ever.
fn blame_handler(error: Error) -> Error {
    if has_code(&error, &SqlState::IN_FAILED_SQL_TRANSACTION) {
        return Error::permanent("the handler ignored an SQL error");
    }
    error.into_permanent()
}

pub(super) async fn roll_back(client: Connection) {
    // A connection that a failover left on a read-only server would fail every later job too.
    let sql = "ROLLBACK; SELECT WHERE current_setting('transaction_read_only') = 'off'";
    let reply = with_deadline(async { client.simple_query(sql).await.map_err(convert) }).await;
    if matches!(reply.as_deref(), Ok([.., SimpleQueryMessage::CommandComplete(1)])) {
        client.give_back();
    }
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.begun.client
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
