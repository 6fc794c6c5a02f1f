//! The one connection that writes, and its transactions.

use std::time::{Duration, Instant};

use rusqlite::{Connection, ErrorCode};
use tower_webhook::BoxError;

use super::error::{Fault, blame};
use super::file::{BUSY_TIMEOUT, File, wait_for_locks};
use super::guard::{Cancellation, Guard};
use crate::Error;
use crate::tables::{Sql, format, remove};

const SETTINGS: &str = "
    PRAGMA foreign_keys = ON;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -16384;
    PRAGMA wal_autocheckpoint = 4096;
    PRAGMA journal_size_limit = 33554432;
";
/// A WAL grows beyond this only if reads have overlapped for so long that it could never start again.
const LARGEST_WAL: u64 = 64 * 1024 * 1024;
/// Writes wait for as long as emptying the WAL waits for readers.
const WAIT_FOR_READERS: Duration = Duration::from_millis(100);
const SLOW_CLOSURE: Duration = Duration::from_secs(1);

/// What a commit must survive.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Survives {
    /// A power cut may forget it, until a later commit is synced.
    Crash,
    PowerCut,
}

pub(super) struct Session {
    pub(super) connection: Connection,
    file: Option<File>,
    guard: Guard,
    survives: Option<Survives>,
    /// How many erasures there had been when this connection last emptied the WAL.
    purged_erasures: i64,
}

impl Session {
    pub(super) fn open(file: Option<File>, guard: Guard) -> Result<Self, Error> {
        let open = || {
            let mut connection =
                file.as_ref().map_or_else(Connection::open_in_memory, File::connect)?;
            connection.execute_batch(SETTINGS)?;
            connection.set_prepared_statement_cache_capacity(128);
            guard.install(&mut connection)?;
            Ok(connection)
        };
        let connection = open().map_err(|error| Fault::Sqlite(error).explain(file.as_ref()))?;
        Ok(Self { connection, file, guard, survives: None, purged_erasures: 0 })
    }

    /// Makes the tables, if they are missing. A file that is refused is left as it was.
    pub(super) fn migrate(&mut self) -> Result<(), Fault> {
        let is_current = format::is_current(&self.connection)?;
        if self.connection.is_readonly("main")? {
            let read_only = rusqlite::ffi::Error::new(rusqlite::ffi::SQLITE_READONLY);
            return Err(rusqlite::Error::SqliteFailure(read_only, None).into());
        }
        self.use_wal()?;
        if !is_current {
            self.begin(Survives::PowerCut)?;
            format::upgrade(&self.connection)?;
            self.commit()?;
        }
        Ok(())
    }

    fn use_wal(&self) -> Result<(), Fault> {
        let start = Instant::now();
        loop {
            match self.connection.one::<String>("PRAGMA journal_mode = WAL", []) {
                Ok(mode) if mode == "wal" || self.file.is_none() => return Ok(()),
                Ok(_) => {
                    let message = "this build of SQLite, or this file system, does not support WAL";
                    return Err(Error::permanent(message).into());
                }
                // SQLite does not wait for this lock, which processes that start together all want.
                Err(error)
                    if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                        && start.elapsed() < BUSY_TIMEOUT =>
                {
                    std::thread::sleep(Duration::from_millis(5));
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    // The comments in these statements keep a closure from finding them in the cache, past the guard.
    pub(super) fn begin(&mut self, survives: Survives) -> Result<(), Fault> {
        if self.survives != Some(survives) {
            self.connection.execute_batch(match survives {
                Survives::Crash => "PRAGMA synchronous = NORMAL",
                Survives::PowerCut => "PRAGMA synchronous = FULL",
            })?;
            self.survives = Some(survives);
        }
        self.connection.run("BEGIN IMMEDIATE -- inbox", [])?;
        Ok(())
    }

    /// Makes sure that the commit writes, since SQLite syncs only then. Even "duplicate" needs that: what
    /// it found may not be on the disk yet.
    pub(super) fn force_sync(&self) -> Result<(), Fault> {
        self.file.iter().try_for_each(File::check_in_place)?;
        format::count_sync(&self.connection)
    }

    pub(super) fn commit(&self) -> rusqlite::Result<()> {
        self.connection.run("COMMIT -- inbox", []).map(drop)
    }

    /// Ends whatever an error or a panic has left.
    pub(super) fn reset(&self) {
        self.guard.stand_down();
        if !self.connection.is_autocommit() {
            // If this fails, so does the next BEGIN, which reports it and tries this again.
            let _ = self.connection.execute_batch("ROLLBACK");
        }
    }

    /// Runs a user's closure in the open transaction, and commits if it succeeds.
    pub(super) fn run_and_commit<T>(
        &self,
        cancellation: &Cancellation,
        time_limit: Duration,
        closure: impl FnOnce(&Connection) -> Result<T, BoxError>,
    ) -> Result<Result<T, BoxError>, Fault> {
        let start = Instant::now();
        let result = self.guard.watch(&self.connection, cancellation, time_limit, closure);
        if start.elapsed() > SLOW_CLOSURE {
            tracing::warn!(took = ?start.elapsed(), "a slow closure kept events from being stored");
        }
        if cancellation.is_cancelled() {
            return Err(Error::new("nobody waits for this transaction any more").into());
        }
        if result.is_ok() && self.survives == Some(Survives::PowerCut) {
            self.force_sync()?;
        }
        // A deferred constraint fails the commit, and is the closure's own error.
        blame(result.and_then(|value| Ok(self.commit().map(|()| value)?)))
    }

    /// Empties the WAL if it is too large, or may hold what was erased. A reader can put that off.
    pub(super) fn tend_wal(&mut self) {
        let Some(file) = &self.file else { return };
        // The tables may not be there yet.
        let erasures = remove::erasures(&self.connection).unwrap_or(self.purged_erasures);
        if erasures != self.purged_erasures || file.wal_bytes() > LARGEST_WAL {
            let _ = self.connection.busy_timeout(WAIT_FOR_READERS);
            let is_blocked = self.connection.one::<bool>("PRAGMA wal_checkpoint(TRUNCATE)", []);
            if matches!(is_blocked, Ok(false)) {
                self.purged_erasures = erasures;
            }
            let _ = wait_for_locks(&mut self.connection);
        }
    }

    pub(super) fn explain(&self, fault: impl Into<Fault>) -> Error {
        fault.into().explain(self.file.as_ref())
    }
}
