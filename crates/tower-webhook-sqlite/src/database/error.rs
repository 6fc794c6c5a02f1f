//! Turns SQLite's errors into ones that name the cause.

use std::error::Error as StdError;

use rusqlite::ErrorCode;
use tower_webhook::BoxError;

use super::file::{BUSY_TIMEOUT, File};
use crate::Error;

/// Why a call on a connection failed.
pub(crate) enum Fault {
    Sqlite(rusqlite::Error),
    Explained(Error),
}

impl From<rusqlite::Error> for Fault {
    fn from(error: rusqlite::Error) -> Self {
        Self::Sqlite(error)
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        Self::Explained(error)
    }
}

impl Fault {
    pub(super) fn explain(self, file: Option<&File>) -> Error {
        let error = match self {
            Self::Sqlite(error) => error,
            Self::Explained(error) => return error,
        };
        let name = file.map_or("in memory".into(), |file| file.path.display().to_string());
        let is_too_big = error.sqlite_error_code() == Some(ErrorCode::TooBig);
        let explained = match outage(&error) {
            Some(cause) => Error::new(format!("the SQLite database {name} {cause}")),
            None if is_too_big => Error::permanent("the event is too large for SQLite"),
            None => Error::new(format!("the SQLite database {name} failed: {error}")),
        };
        with_code(explained, &error).with_source(error)
    }
}

/// Parts a closure's own errors from those of the database, for which no event is to blame.
pub(super) fn blame<T>(result: Result<T, BoxError>) -> Result<Result<T, BoxError>, Fault> {
    let Err(error) = &result else { return Ok(result) };
    let first: &(dyn StdError + 'static) = &**error;
    let found = std::iter::successors(Some(first), |&error| error.source())
        .find_map(|error| error.downcast_ref::<rusqlite::ffi::Error>())
        // The closure runs with the write lock held, so no other writer can be in its way.
        .filter(|error| {
            !matches!(error.code, ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed)
        })
        .map(|code| rusqlite::Error::SqliteFailure(*code, None))
        .filter(|error| outage(error).is_some());
    found.map_or(Ok(result), |error| Err(error.into()))
}

/// The error of a closure that returns [`rusqlite::Result`].
pub(crate) fn closure_error(error: BoxError) -> Error {
    let failed = Error::permanent(error.to_string());
    match error.downcast_ref::<rusqlite::Error>() {
        Some(error) => {
            let code = error.sqlite_error().copied();
            code.into_iter().fold(with_code(failed, error), Error::with_source)
        }
        None => failed,
    }
}

/// The error of a job that has committed, when the sync after that fails.
pub(super) fn not_yet_synced(cause: Error) -> Error {
    let error =
        Error::new(format!("the job is committed, but not yet synced to the disk: {cause}"));
    cause.code().into_iter().fold(error, Error::with_code).with_source(cause.clone())
}

fn with_code(error: Error, cause: &rusqlite::Error) -> Error {
    let code = cause.sqlite_error().map(|error| error.extended_code.to_string());
    code.into_iter().fold(error, Error::with_code)
}

fn outage(error: &rusqlite::Error) -> Option<String> {
    Some(match error.sqlite_error_code()? {
        ErrorCode::DiskFull => "cannot grow, because its disk is full".into(),
        ErrorCode::SystemIoFailure => {
            "could not be read or written; its disk may be full or failing".into()
        }
        ErrorCode::ReadOnly | ErrorCode::PermissionDenied => {
            "is read-only; this user must be able to write to it and to its directory".into()
        }
        ErrorCode::CannotOpen => "could not be opened; it or its directory may be read-only or \
            another user's, or this process may have no file descriptor left"
            .into(),
        ErrorCode::DatabaseCorrupt => "is corrupt; restore it from a backup".into(),
        ErrorCode::NotADatabase => "is corrupt, encrypted or not a database".into(),
        ErrorCode::DatabaseBusy | ErrorCode::FileLockingProtocolFailed => {
            format!("is locked by another writer, which has held it for {BUSY_TIMEOUT:?}")
        }
        ErrorCode::OutOfMemory => "ran out of memory".into(),
        _ => return None,
    })
}
