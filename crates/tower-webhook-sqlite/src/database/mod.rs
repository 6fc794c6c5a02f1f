//! Runs calls on a database's connections, off the async threads. What they store is in `tables`.

mod error;
mod file;
mod guard;
mod location;
mod readers;
mod session;
mod writer;

use std::mem::DropGuard;
use std::path::Path;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use rusqlite::Connection;
use tower_webhook::BoxError;
use tower_webhook::internal::lock;

pub(crate) use self::error::{Fault, closure_error};
use self::file::File;
use self::location::Location;
use self::readers::Readers;
pub(crate) use self::session::Survives;
pub(crate) use self::writer::Synced;
use self::writer::Writer;
use crate::Error;
use crate::tables::{Changes, format};

/// The files that this process has open. Each has one writer, so that all of its users share syncs
/// and none polls for another's lock.
static OPEN: Mutex<Vec<(File, Weak<Database>)>> = Mutex::new(Vec::new());

pub(crate) struct Database {
    /// `None` in memory, where there can be only one connection.
    readers: Option<Arc<Readers>>,
    /// It is dropped last, since the last connection to close folds the WAL into the file.
    writer: Writer,
}

impl Database {
    /// Creates the file and the tables, if they are missing.
    pub(crate) async fn migrating(path: &Path) -> Result<Arc<Self>, Error> {
        let database = Self::open(path, true).await?;
        database.writer.direct(|session| session.migrate()).await?;
        Ok(database)
    }

    pub(crate) async fn existing(path: &Path) -> Result<Arc<Self>, Error> {
        let database = Self::open(path, false).await?;
        if database.peek(format::is_current).await? {
            return Ok(database);
        }
        Err(Error::permanent(format!(
            "the SQLite database {} has no inbox; run `tower-webhook migrate`, or call Inbox::connect",
            path.display()
        )))
    }

    async fn open(path: &Path, may_create: bool) -> Result<Arc<Self>, Error> {
        let location = Location::parse(path)?;
        off_thread(move || {
            let Location::File(path) = location else { return Self::start(None) };
            let mut open = lock(&OPEN);
            let file = File::find(&path, may_create)?;
            open.retain(|(_, database)| database.strong_count() > 0);
            let mut same = open.iter().filter(|(known, _)| *known == file);
            if let Some(database) = same.find_map(|(_, database)| database.upgrade()) {
                return Ok(database);
            }
            let database = Self::start(Some(file.clone()))?;
            open.push((file, Arc::downgrade(&database)));
            Ok(database)
        })
        .await
    }

    fn start(file: Option<File>) -> Result<Arc<Self>, Error> {
        Ok(Arc::new(Self { writer: Writer::start(file.clone())?, readers: file.map(Readers::new) }))
    }

    pub(crate) fn path(&self) -> &Path {
        self.readers.as_ref().map_or(":memory:".as_ref(), |readers| &readers.file.path)
    }

    /// Commits one of the inbox's own writes, together with others. It may be run more than once.
    pub(crate) async fn write<T: Send + 'static, E: Into<Fault>>(
        &self,
        survives: Survives,
        write: impl Fn(&mut Changes<'_>) -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error> {
        self.writer.write(survives, move |changes| write(changes).map_err(Into::into)).await
    }

    /// Commits `first` and a user's closure together. The inner error is the closure's own.
    pub(crate) async fn transact<T: Send + 'static>(
        &self,
        synced: Synced,
        time_limit: Duration,
        first: impl FnOnce(&mut Changes<'_>) -> Result<(), Fault> + Send + 'static,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError> + Send + 'static,
    ) -> Result<Result<T, BoxError>, Error> {
        self.writer.transact(synced, time_limit, first, closure).await
    }

    /// A worker's short read, which must not wait behind operators' long ones.
    pub(crate) async fn peek<T: Send + 'static, E: Into<Fault>>(
        &self,
        read: impl FnOnce(&Connection) -> Result<T, E> + Send + 'static,
    ) -> Result<T, Error> {
        self.writer.direct(|session| read(&session.connection).map_err(Into::into)).await
    }

    /// A read that may take long.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        match &self.readers {
            Some(readers) => readers.read(|connection| Ok(read(connection)?)).await,
            None => self.peek(read).await,
        }
    }

    /// A user's read, in which nothing can be written.
    pub(crate) async fn read_only<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Connection) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T, Error> {
        let is_in_memory = self.readers.is_none();
        let read = self.read(move |connection| {
            // A database in memory has one connection, which must write again even after a panic.
            let _writable = is_in_memory.then(|| {
                DropGuard::new(connection, |it| drop(it.execute_batch("PRAGMA query_only = OFF")))
            });
            if is_in_memory {
                connection.execute_batch("PRAGMA query_only = ON")?;
            }
            Ok(read(connection))
        });
        read.await?.map_err(|error| closure_error(error.into()))
    }

    /// After an erasure, empties the WAL, now or as soon as no reader needs it.
    pub(crate) async fn purge_wal(&self) -> Result<(), Error> {
        let purge = self.writer.direct(|session| {
            session.tend_wal();
            Ok(())
        });
        purge.await
    }
}

async fn off_thread<T: Send + 'static>(
    call: impl FnOnce() -> Result<T, Error> + Send + 'static,
) -> Result<T, Error> {
    match tokio::task::spawn_blocking(call).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        Err(Err(_)) => Err(Error::new("the runtime is shutting down")),
    }
}
