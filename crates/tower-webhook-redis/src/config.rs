use std::fmt;
use std::time::Duration;

use tower_webhook::ConfigError;
use tower_webhook::store::StoreError;

use crate::RedisStore;
use crate::url::Url;

/// Under the layer's own 5 s, so that the log has our error, which says more.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(4);

/// A checked URL and the options for it. [`RedisStore::connect`] uses the defaults.
#[derive(Clone)]
pub struct RedisConfig {
    pub(crate) url: Url,
    pub(crate) timeout: Duration,
}

impl RedisConfig {
    /// Reads a `redis://` or `rediss://` URL. It opens no connection and no file.
    ///
    /// # Errors
    ///
    /// If the URL is unusable. The message quotes no part of it.
    pub fn new(url: impl AsRef<str>) -> Result<Self, ConfigError> {
        Ok(Self { url: Url::parse(url.as_ref())?, timeout: DEFAULT_TIMEOUT })
    }

    /// The longest that a call may take, and each step of connecting. The default is 4 s.
    ///
    /// A call that has no answer after half of it is sent again on a new connection.
    ///
    /// # Panics
    ///
    /// If it is zero.
    #[must_use]
    #[track_caller]
    pub fn timeout(self, timeout: Duration) -> Self {
        let timeout = tower_webhook::internal::duration("RedisConfig::timeout", timeout);
        Self { timeout, ..self }
    }

    /// Connects, as [`RedisStore::connect`] does.
    ///
    /// # Errors
    ///
    /// If the server cannot be reached or used, or could evict keys.
    pub async fn connect(self) -> Result<RedisStore, StoreError> {
        RedisStore::open(self).await
    }
}

impl fmt::Debug for RedisConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisConfig")
            .field("address", &self.url.server.addr().to_string())
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
