use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;

use crate::event::{Coverage, TimeFormat};

/// What an [`Authenticator`](super::Authenticator) found out about a genuine request.
#[must_use]
pub struct Proof {
    pub(super) coverage: Coverage,
    /// The format says how exact the time is.
    pub(super) signed_at: Option<(SystemTime, TimeFormat)>,
    pub(super) body: Option<Bytes>,
    pub(super) nonce: Option<String>,
}

impl Proof {
    /// The request is genuine, this far.
    pub fn new(coverage: Coverage) -> Self {
        Self { coverage, signed_at: None, body: None, nonce: None }
    }

    /// When the sender signed it. It is refused unless that is within the tolerance.
    pub fn signed_at(self, time: SystemTime) -> Self {
        Self { signed_at: Some((time, TimeFormat::Rfc3339)), ..self }
    }

    /// The event's body, where it is not the request's: a signed token's payload, or the request
    /// without a credential that must not be stored. The profile's fields are read from it.
    pub fn body(self, body: impl Into<Bytes>) -> Self {
        Self { body: Some(body.into()), ..self }
    }

    /// A signed value that the sender makes for one body only, where the signature does not cover
    /// the body. The layer's store remembers the first body that comes with it. The same body may
    /// come again, as a retry does, and any other is refused.
    ///
    /// Endpoints and tenants share nonces. If one is unique only within an account, add the account.
    pub fn nonce(self, nonce: impl Into<String>) -> Self {
        Self { nonce: Some(nonce.into()), ..self }
    }
}

impl fmt::Debug for Proof {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proof").field("coverage", &self.coverage).finish_non_exhaustive()
    }
}
