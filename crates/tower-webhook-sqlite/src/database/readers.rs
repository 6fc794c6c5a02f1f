//! Connections that only read. They neither wait for the writer nor hold it up.

use std::sync::{Arc, Mutex};

use rusqlite::Connection;
use tokio::sync::Semaphore;
use tower_webhook::internal::lock;

use super::error::Fault;
use super::file::File;
use super::guard::{CancelOnDrop, Cancellation, ReadGuard};
use super::off_thread;
use crate::Error;

const MOST_READERS: usize = 4;

pub(super) struct Readers {
    pub(super) file: File,
    idle: Mutex<Vec<(Connection, ReadGuard)>>,
    turns: Arc<Semaphore>,
}

impl Readers {
    pub(super) fn new(file: File) -> Arc<Self> {
        Arc::new(Self { file, idle: Mutex::default(), turns: Semaphore::new(MOST_READERS).into() })
    }

    /// The call sees one moment of the database. Its statements stop if its caller goes.
    pub(super) async fn read<T: Send + 'static>(
        self: &Arc<Self>,
        call: impl FnOnce(&Connection) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Error> {
        let turn = self.turns.clone().acquire_owned().await;
        let (cancel_on_drop, readers) = (CancelOnDrop::default(), self.clone());
        let cancellation = cancel_on_drop.0.clone();
        off_thread(move || {
            let _turn = turn;
            readers.run(cancellation, call).map_err(|fault| fault.explain(Some(&readers.file)))
        })
        .await
    }

    /// A connection is kept only after a success, so no error leaves a transaction open.
    fn run<T>(
        &self,
        cancellation: Cancellation,
        call: impl FnOnce(&Connection) -> Result<T, Fault>,
    ) -> Result<T, Fault> {
        self.file.check_in_place()?;
        let idle = lock(&self.idle).pop();
        let (connection, guard) = idle.map_or_else(|| self.connect(), Ok)?;
        guard.watch(cancellation);
        connection.execute_batch("BEGIN")?;
        let value = call(&connection)?;
        connection.execute_batch("ROLLBACK")?;
        lock(&self.idle).push((connection, guard));
        Ok(value)
    }

    fn connect(&self) -> rusqlite::Result<(Connection, ReadGuard)> {
        let (mut connection, guard) = (self.file.connect()?, ReadGuard::default());
        connection.execute_batch("PRAGMA query_only = ON; PRAGMA temp_store = MEMORY")?;
        connection.set_prepared_statement_cache_capacity(64);
        guard.install(&mut connection)?;
        Ok((connection, guard))
    }
}
