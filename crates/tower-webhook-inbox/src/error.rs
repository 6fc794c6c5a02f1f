use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use tower_webhook::BoxError;
use tower_webhook::store::StoreError;

/// The database could not be reached, used or understood, or a call was a mistake.
///
/// The message names the cause, and holds neither a password nor any text of a payload.
#[derive(Clone, Debug)]
pub struct Error(Arc<Details>);

#[derive(Clone, Debug)]
struct Details {
    message: String,
    kind: Kind,
    code: Option<String>,
    source: Option<Arc<dyn StdError + Send + Sync>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Unavailable,
    Busy,
    Permanent,
}

impl Error {
    /// The database cannot be used now, whatever is asked of it.
    pub fn new(message: impl Into<String>) -> Self {
        Self::of(Kind::Unavailable, message.into())
    }

    /// Another transaction holds a row that this call needs. Calls about other rows may work.
    pub fn busy(message: impl Into<String>) -> Self {
        Self::of(Kind::Busy, message.into())
    }

    /// The same call would fail again. Other calls may work.
    pub fn permanent(message: impl Into<String>) -> Self {
        Self::of(Kind::Permanent, message.into())
    }

    fn of(kind: Kind, message: String) -> Self {
        Self(Arc::new(Details { message, kind, code: None, source: None }))
    }

    /// The same error, as one that is [permanent](Self::permanent).
    #[must_use]
    pub fn into_permanent(mut self) -> Self {
        Arc::make_mut(&mut self.0).kind = Kind::Permanent;
        self
    }

    /// Sets [`source`](StdError::source). It may be logged, so it must quote no password or payload.
    #[must_use]
    pub fn with_source(mut self, source: impl Into<BoxError>) -> Self {
        Arc::make_mut(&mut self.0).source = Some(source.into().into());
        self
    }

    /// Sets [`code`](Self::code).
    #[must_use]
    pub fn with_code(mut self, code: impl Into<String>) -> Self {
        Arc::make_mut(&mut self.0).code = Some(code.into());
        self
    }

    /// The database's own code for the error, such as a Postgres SQLSTATE.
    pub fn code(&self) -> Option<&str> {
        self.0.code.as_deref()
    }

    /// Whether another transaction was in the way.
    pub fn is_busy(&self) -> bool {
        self.0.kind == Kind::Busy
    }

    /// Whether it is useless to try the same again.
    pub fn is_permanent(&self) -> bool {
        self.0.kind == Kind::Permanent
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        Self::new(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
