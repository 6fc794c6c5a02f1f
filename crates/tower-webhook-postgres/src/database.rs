//! Our own statements: unnamed, with a deadline, on connections that handlers cannot use up.

use std::ops::Deref;
use std::time::Duration;

use deadpool::managed::{self, Metrics, Object, QueueMode, RecycleResult};
use deadpool_postgres::{ClientWrapper, Pool};
use tokio::time::timeout;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};
use tower_webhook::internal::bounded;
use tower_webhook::store::Key;
use uuid::Uuid;

use crate::Error;

pub(crate) const DEADLINE: Duration = Duration::from_secs(10);
const OWN_CONNECTIONS: usize = 8;
/// A connection keeps its largest buffers, so one that carried more than this is closed.
const BULKY: usize = 8 * 1024 * 1024;

/// The server ends a transaction that a frozen or vanished replica leaves open, and frees its locks.
pub(crate) const BEGIN: &str =
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '5s'";

pub(crate) type Parameters<'a> = [(&'a (dyn ToSql + Sync), Type)];

#[derive(Clone)]
pub(crate) struct Database {
    /// For handlers' transactions and operators' queries.
    pub(crate) shared: Pool,
    /// We made that pool, so it has no hooks, and does not reset connections between borrowers.
    pub(crate) is_plain: bool,
    own: managed::Pool<SameSettings>,
    /// The server's default isolation level is not the one that our functions are written for.
    must_begin: bool,
}

/// Connects as the user's pool does, without taking from it.
struct SameSettings(Pool);

impl managed::Manager for SameSettings {
    type Type = ClientWrapper;
    type Error = tokio_postgres::Error;

    async fn create(&self) -> Result<ClientWrapper, Self::Error> {
        self.0.manager().create().await
    }

    async fn recycle(&self, client: &mut ClientWrapper, _: &Metrics) -> RecycleResult<Self::Error> {
        if client.is_closed() { Err(managed::RecycleError::message("closed")) } else { Ok(()) }
    }

    fn detach(&self, client: &mut ClientWrapper) {
        self.0.manager().detach(client);
    }
}

impl Database {
    pub(crate) async fn open(shared: Pool) -> Result<Self, Error> {
        let own = managed::Pool::builder(SameSettings(shared.clone())).max_size(OWN_CONNECTIONS);
        let own = own
            .queue_mode(QueueMode::Lifo)
            .build()
            .map_err(|error| Error::new(error.to_string()))?;
        let mut database = Self { shared, is_plain: false, own, must_begin: false };
        let is_default = "SELECT current_setting('transaction_isolation') = 'read committed'";
        database.must_begin = !database.query_one(is_default, &[]).await?.try_get::<_, bool>(0)?;
        Ok(database)
    }

    pub(crate) async fn own_connection(&self) -> Result<Checkout<impl Connects + use<>>, Error> {
        Checkout::from(&self.own).await
    }

    pub(crate) async fn query(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        self.query_sending(0, sql, parameters).await
    }

    pub(crate) async fn query_one(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Row, Error> {
        self.query(sql, parameters)
            .await?
            .pop()
            .ok_or_else(|| Error::new("Postgres returned no row"))
    }

    /// A statement whose parameters hold this many bytes.
    pub(crate) async fn query_sending(
        &self,
        bytes: usize,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        let result = with_deadline(self.run(&self.own, bytes, sql, parameters)).await;
        if result.as_ref().is_err_and(|error| !error.is_about_a_row()) {
            // After a failover, the idle connections are as useless as this one was.
            self.own.retain(|_, _| false);
        }
        result
    }

    /// An operator's query, which may be slow and must not hold up receiving.
    pub(crate) async fn query_shared(
        &self,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        with_deadline(self.run(&self.shared, 0, sql, parameters)).await
    }

    async fn run(
        &self,
        pool: &managed::Pool<impl Connects>,
        sent: usize,
        sql: &str,
        parameters: &Parameters<'_>,
    ) -> Result<Vec<Row>, Error> {
        let client = Checkout::from(pool).await?;
        if self.must_begin {
            client.batch_execute(BEGIN).await?;
        }
        let result = client.query_typed(sql, parameters).await.map_err(Error::from);
        if self.must_begin {
            client.batch_execute(if result.is_ok() { "COMMIT" } else { "ROLLBACK" }).await?;
        }
        let is_reusable = match &result {
            Ok(rows) => sent + rows.iter().map(Row::raw_size_bytes).sum::<usize>() <= BULKY,
            Err(error) => error.is_about_a_row(),
        };
        if is_reusable {
            client.give_back();
        }
        result
    }
}

pub(crate) trait Connects:
    managed::Manager<Type = ClientWrapper, Error = tokio_postgres::Error>
{
}

impl<M: managed::Manager<Type = ClientWrapper, Error = tokio_postgres::Error>> Connects for M {}

/// A connection that is closed when dropped, unless it is known to be idle. One that returned to
/// the pool in a transaction would swallow the next borrower's writes.
pub(crate) struct Checkout<M: Connects>(Option<Object<M>>);

impl<M: Connects> Checkout<M> {
    pub(crate) async fn from(pool: &managed::Pool<M>) -> Result<Self, Error> {
        Ok(Self(Some(pool.get().await.map_err(Error::connecting)?)))
    }

    pub(crate) fn give_back(mut self) {
        self.0 = None;
    }
}

impl<M: Connects> Deref for Checkout<M> {
    type Target = tokio_postgres::Client;

    fn deref(&self) -> &tokio_postgres::Client {
        self.0.as_ref().expect("present until it is given back")
    }
}

impl<M: Connects> Drop for Checkout<M> {
    fn drop(&mut self) {
        drop(self.0.take().map(Object::take));
    }
}

pub(crate) async fn with_deadline<T>(
    call: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let late = |_| Error::new(format!("Postgres did not answer within {DEADLINE:?}"));
    timeout(DEADLINE, call).await.map_err(late)?
}

/// A duration as our functions take it.
pub(crate) fn millis(duration: Duration) -> i64 {
    bounded(duration).as_millis() as i64
}

pub(crate) fn uuid(key: Key) -> Uuid {
    Uuid::from_bytes(key.to_bytes())
}

/// Text that Postgres will take: no NUL, and at most `most` bytes of it.
pub(crate) fn storable(text: &str, most: usize) -> String {
    text[..text.floor_char_boundary(most)].replace('\0', "\u{fffd}")
}
