use std::fmt;

use tokio_postgres::error::SqlState;
use tower_webhook::internal::Causes;
use tower_webhook::store::StoreError;

/// The database could not be reached, used or understood.
///
/// The message names the cause, and holds neither a password nor any text of a payload.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    code: Option<SqlState>,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), code: None }
    }

    pub(crate) fn connecting(error: deadpool_postgres::PoolError) -> Self {
        let cause = match error {
            deadpool_postgres::PoolError::Backend(error) => Self::from(error).message,
            other => other.to_string(),
        };
        Self::new(format!(
            "cannot connect to Postgres: {cause}; check the URL, and that the server is running"
        ))
    }

    /// The SQLSTATE, if the server refused a statement. Other errors are about reaching it.
    pub fn code(&self) -> Option<&SqlState> {
        self.code.as_ref()
    }

    /// Another transaction was in the way, so the same statement may work next time.
    pub(crate) fn is_contention(&self) -> bool {
        self.code == Some(SqlState::LOCK_NOT_AVAILABLE) || self.is_in_class("40")
    }

    /// One row of a batch may be the cause, and the connection is sound.
    pub(crate) fn is_about_a_row(&self) -> bool {
        self.is_contention() || ["22", "23", "54"].iter().any(|class| self.is_in_class(class))
    }

    pub(crate) fn is_after_failed_statement(&self) -> bool {
        self.code == Some(SqlState::IN_FAILED_SQL_TRANSACTION)
    }

    fn is_in_class(&self, class: &str) -> bool {
        self.code.as_ref().is_some_and(|code| code.code().starts_with(class))
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(server) = error.as_db_error() else {
            return Self::new(Causes(&error).to_string());
        };
        let code = server.code().code();
        // The server's DETAIL quotes values, and so do its messages about bad data.
        let message =
            if code.starts_with("22") { "Postgres refused a value" } else { server.message() };
        Self { message: format!("{message} (SQLSTATE {code})"), code: Some(server.code().clone()) }
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
