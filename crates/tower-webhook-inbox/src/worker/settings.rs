use std::time::Duration;

use futures_util::future::BoxFuture;

use super::{FailedAttempt, retry};
use crate::backend::Limits;

type ErrorHook = Box<dyn Fn(&FailedAttempt<'_>) + Send + Sync>;
type Readiness = Box<dyn Fn() -> BoxFuture<'static, ()> + Send + Sync>;

/// What the setters of one `Worker` chose for its endpoints.
pub(super) struct Settings {
    pub(super) concurrency: usize,
    pub(super) limits: Limits,
    pub(super) memory_budget: usize,
    pub(super) handler_timeout: Duration,
    pub(super) max_attempts: u32,
    pub(super) backoff: Box<dyn Fn(u32) -> Duration + Send + Sync>,
    pub(super) on_error: Option<ErrorHook>,
    pub(super) wait_for: Option<Readiness>,
    pub(super) lease: Duration,
    pub(super) poll_interval: Duration,
    pub(super) keep_finished: Duration,
    pub(super) shutdown_timeout: Duration,
}

impl Settings {
    /// Several renewals can fail, or hang, before a lease is lost.
    pub(super) fn renewal_period(&self) -> Duration {
        self.lease / 6
    }

    /// Completes when what the handlers need is there.
    pub(super) async fn ready(&self) {
        if let Some(ready) = &self.wait_for {
            ready().await;
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            concurrency: 16,
            limits: Limits::default(),
            memory_budget: 32 * 1024 * 1024,
            handler_timeout: Duration::from_secs(60),
            max_attempts: retry::DEFAULT_ATTEMPTS,
            backoff: Box::new(retry::default_backoff),
            on_error: None,
            wait_for: None,
            lease: Duration::from_secs(30),
            poll_interval: Duration::from_millis(500),
            keep_finished: Duration::from_hours(7 * 24),
            // Kubernetes kills a process 30 s after asking it to stop.
            shutdown_timeout: Duration::from_secs(25),
        }
    }
}
