//! Logs that junk cannot flood, and metrics. No metric's label comes from a request.

use std::sync::Mutex;
use std::time::Duration;

use crate::support::lock;
use tokio::time::Instant;

/// Lets a few lines through in each period, and counts the rest.
#[derive(Debug, Default)]
pub struct Throttle(Mutex<Period>);

#[derive(Debug, Default)]
struct Period {
    start: Option<Instant>,
    logged: u32,
    suppressed: u64,
}

impl Throttle {
    const PERIOD: Duration = Duration::from_secs(10);
    const LINES: u32 = 5;

    /// If this line may be logged: how many were suppressed since the last one.
    pub fn admit(&self) -> Option<u64> {
        let mut period = lock(&self.0);
        if period.start.is_none_or(|start| start.elapsed() >= Self::PERIOD) {
            (period.start, period.logged) = (Some(Instant::now()), 0);
        }
        if period.logged == Self::LINES {
            period.suppressed += 1;
            return None;
        }
        period.logged += 1;
        Some(std::mem::take(&mut period.suppressed))
    }
}

/// Logs a warning unless the throttle says that there were too many.
macro_rules! warn_throttled {
    ($throttle:expr, $($line:tt)+) => {
        if let Some(suppressed) = $throttle.admit() {
            tracing::warn!(suppressed = (suppressed > 0).then_some(suppressed), $($line)+);
        }
    };
}
pub(crate) use warn_throttled;

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn count_delivery(endpoint: &str, outcome: &'static str) {
    #[cfg(feature = "metrics")]
    metrics::counter!("webhook_deliveries_total", "endpoint" => endpoint.to_owned(), "outcome" => outcome)
        .increment(1);
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
pub(crate) fn count_secret(endpoint: &str, index: usize) {
    #[cfg(feature = "metrics")]
    metrics::counter!("webhook_secret_matches_total", "endpoint" => endpoint.to_owned(), "secret" => index.to_string())
        .increment(1);
}

/// Records how long it lived, when dropped.
pub(crate) struct Timer {
    #[cfg(feature = "metrics")]
    running: (metrics::Histogram, Instant),
}

#[cfg_attr(not(feature = "metrics"), expect(unused_variables))]
impl Timer {
    pub(crate) fn handler(endpoint: &str) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            running: (
                metrics::histogram!("webhook_handler_duration_seconds", "endpoint" => endpoint.to_owned()),
                Instant::now(),
            ),
        }
    }

    pub(crate) fn store(endpoint: &str, operation: &'static str) -> Self {
        Self {
            #[cfg(feature = "metrics")]
            running: (
                metrics::histogram!("webhook_store_duration_seconds", "endpoint" => endpoint.to_owned(), "operation" => operation),
                Instant::now(),
            ),
        }
    }
}

#[cfg(feature = "metrics")]
impl Drop for Timer {
    fn drop(&mut self) {
        self.running.0.record(self.running.1.elapsed());
    }
}
