use std::collections::HashMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use deadpool_postgres::{Manager, Pool};
use tokio::time::Instant;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Row, SimpleQueryMessage};

use super::lease::Lease;
use super::slots::Begun;
use crate::Error;
use crate::database::{Checkout, DEADLINE, Database, with_deadline};

const MOST_REMEMBERED_STATEMENTS: usize = 1000;
/// How long a connection may go from job to job. A pooler's other clients wait for it meanwhile.
const LONGEST_RELAY: Duration = Duration::from_millis(20);

/// A job's transaction. The worker commits it or rolls it back, so do neither yourself.
///
/// Its four methods are tokio-postgres's, in one round trip and without logging their parameters.
/// For the rest it dereferences to the [`Client`].
pub struct Transaction {
    client: Checkout<Manager>,
    source: Arc<Transactions>,
    taken_at: Instant,
    /// No later than its `now()`.
    begun_at: Instant,
}

/// Begins one worker's transactions.
pub(super) struct Transactions {
    pool: Pool,
    /// A user's pool may reset what one job set before the next gets the connection.
    may_relay: bool,
    begin: String,
    /// Each statement's parameter types. With those known it needs no name, which poolers require.
    types: Mutex<HashMap<String, Arc<[Type]>>>,
}

impl Transactions {
    pub(super) fn new(database: &Database, handler_timeout: Duration) -> Self {
        // The server ends what a frozen or vanished worker leaves open, and frees its locks.
        let limit = (handler_timeout + DEADLINE).as_millis().min(i32::MAX as u128);
        let begin = format!(
            "BEGIN ISOLATION LEVEL READ COMMITTED;\
             SET LOCAL idle_in_transaction_session_timeout = {limit};\
             SET LOCAL statement_timeout = {limit}"
        );
        Self {
            pool: database.shared.clone(),
            may_relay: database.is_plain,
            begin,
            types: Mutex::default(),
        }
    }

    pub(super) async fn begin(self: &Arc<Self>) -> Result<Box<Transaction>, Error> {
        // The handler's own timeout bounds the wait for a connection.
        let client = Checkout::from(&self.pool).await?;
        let now = Instant::now();
        let transaction =
            Transaction { client, source: self.clone(), taken_at: now, begun_at: now };
        transaction.send(&self.begin).await?;
        Ok(transaction.into())
    }

    fn types(&self) -> MutexGuard<'_, HashMap<String, Arc<[Type]>>> {
        self.types.lock().unwrap_or_else(PoisonError::into_inner)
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
                return self.client.$name(sql, parameters).await;
            }
            let typed: Vec<_> = parameters.iter().copied().zip(types.iter().cloned()).collect();
            // The tables may have changed since the types were learned.
            self.client.$typed(sql, &typed).await.inspect_err(|_| drop(self.source.types().remove(sql)))
        }
    };
}

impl Transaction {
    statement!(
        /// Runs a statement, and gives the number of rows that it changed.
        execute, execute_typed, u64
    );
    statement!(
        /// Runs a statement, and gives its rows.
        query, query_typed, Vec<Row>
    );
    statement!(
        /// Runs a statement that has exactly one row.
        query_one, query_typed_one, Row
    );
    statement!(
        /// Runs a statement that has at most one row.
        query_opt, query_typed_opt, Option<Row>
    );

    async fn parameter_types(&self, sql: &str) -> Result<Arc<[Type]>, tokio_postgres::Error> {
        if let Some(types) = self.source.types().get(sql) {
            return Ok(types.clone());
        }
        // The statement is closed within this transaction, so no pooler hands it to another client.
        let types: Arc<[Type]> = self.client.prepare(sql).await?.params().into();
        let mut known = self.source.types();
        if known.len() >= MOST_REMEMBERED_STATEMENTS {
            known.clear();
        }
        known.insert(sql.into(), types.clone());
        Ok(types)
    }

    /// COMMIT reports success on an aborted transaction. The fence before it fails on one, and on a
    /// lease that was lost.
    ///
    /// Where a `next` job is waiting, the same round trip may begin its transaction.
    pub(super) async fn commit(
        mut self: Box<Self>,
        &Lease { number, token, .. }: &Lease,
        next: Option<&mut Begun>,
    ) -> Result<(), Error> {
        self.begun_at = Instant::now();
        let next = next.filter(|_| {
            self.source.may_relay
                && self.begun_at < self.taken_at + LONGEST_RELAY
                && self.source.pool.status().waiting == 0
        });
        let mut sql = format!("SELECT webhook.complete_job({number}, {token}); COMMIT");
        if next.is_some() {
            sql.extend(["; ", &self.source.begin]);
        }
        let committed = self.send(&sql).await;
        match (&committed, next) {
            (Ok(()), Some(next)) => *next = Some(self),
            (Ok(()), None) => self.client.give_back(),
            (Err(error), _) if error.code().is_some() => self.roll_back().await,
            (Err(_), _) => {}
        }
        committed
    }

    pub(super) fn is_newer_than(&self, time: Instant) -> bool {
        self.begun_at > time
    }

    /// Ends a transaction that was begun in vain.
    pub(super) fn abandon(begun: Begun) {
        if let Some(transaction) = begun {
            tokio::spawn(transaction.roll_back());
        }
    }

    pub(super) async fn roll_back(self) {
        // A connection that a failover left on a read-only server would fail every later job too.
        let sql = "ROLLBACK; SELECT WHERE current_setting('transaction_read_only') = 'off'";
        let reply = with_deadline(async { Ok(self.client.simple_query(sql).await?) }).await;
        if matches!(reply.as_deref(), Ok([.., SimpleQueryMessage::CommandComplete(1)])) {
            self.client.give_back();
        }
    }

    /// For a transaction that someone still holds. After a rollback their next write would commit
    /// by itself; after an error it fails, and the locks are freed all the same.
    pub(super) async fn abort(&self) {
        let _ = self.send("DO $$ BEGIN RAISE 'the job outlived its handler'; END $$").await;
    }

    async fn send(&self, sql: &str) -> Result<(), Error> {
        with_deadline(async { Ok(self.client.batch_execute(sql).await?) }).await
    }
}

impl Deref for Transaction {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl fmt::Debug for Transaction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transaction").finish_non_exhaustive()
    }
}
