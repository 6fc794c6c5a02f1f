#![doc = include_str!("../README.md")]
#![warn(missing_docs, missing_debug_implementations)]

mod api;
mod error;
mod github;
mod progress;
mod retry;
mod stripe;
mod transport;

pub use crate::error::Error;
pub use crate::github::{Redelivery, RedeliveryReport};
pub use crate::progress::{Fate, Progress};
pub use crate::stripe::{Backfill, BackfillReport, EventTypes, StripeApi, StripeConfirmer};

/// What the command line shares with this crate. It may change in any release.
#[doc(hidden)]
pub mod internal {
    pub use crate::transport::{client_for, is_loopback};
}
