//! What every other folder uses: errors, outcomes, time, the rules for settings, and telemetry.

pub(crate) mod clock;
mod digest;
mod error;
mod outcome;
mod random;
pub(crate) mod setting;
pub(crate) mod telemetry;
mod within;

pub use self::clock::Clock;
pub(crate) use self::digest::{Pieces, constant_time_eq, sha256};
pub use self::error::{BoxError, Causes, ConfigError};
pub use self::outcome::{Outcome, outcome_status};
pub(crate) use self::random::{random, random_hex};
pub(crate) use self::setting::{DAY, DEFAULT_RETENTION, MIB};
pub(crate) use self::within::within;

/// Nothing in these crates leaves its data half changed, so a panic elsewhere need not spread.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
