//! The inbox and worker of [`tower_webhook`], without a database.
//!
//! An [`Inbox`] stores each event before its sender is answered. A [`Worker`] then runs it through
//! your handler as a [`Job`], and retries it. An [`Operator`] finds, retries and erases events.
//!
//! Applications depend on a back end, such as `tower-webhook-sqlite` or `tower-webhook-postgres`,
//! which exports these types for itself. To write one, start at [`backend`].
//!
//! The feature `metrics` reports job results and the backlog through the `metrics` crate.

#![warn(missing_docs, missing_debug_implementations)]

pub mod backend;
mod deliveries;
mod error;
mod inbox;
pub mod operator;
mod routing;
#[cfg(feature = "testing")]
pub mod testing;
mod worker;

pub use crate::error::Error;
pub use crate::inbox::Inbox;
#[doc(no_inline)]
pub use crate::operator::Operator;
pub use crate::routing::{Handler, Handlers};
pub use crate::worker::{FailedAttempt, Job, Retry, Tally, Worker};
