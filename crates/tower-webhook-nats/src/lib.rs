//! A durable inbox and a deduplication store for [`tower_webhook`], on NATS JetStream.
//!
//! An [`Inbox`] answers a sender once the cluster has acknowledged its event, and a [`Worker`] then
//! runs it. A [`NatsStore`] only remembers which events are done, for handlers that run behind the layer.
//!
//! ```no_run
//! use tower_webhook::{BoxError, WebhookLayer};
//! use tower_webhook_nats::{Inbox, Job};
//!
//! async fn on_event(job: Job) -> Result<(), BoxError> {
//!     println!("{} has {} bytes", job.id(), job.body().len());
//!     Ok(())
//! }
//!
//! # async fn example(secret: &str) -> Result<(), BoxError> {
//! let inbox = Inbox::connect("nats://one.example,two.example,three.example").await?;
//! // Mount this with axum's `post_service`.
//! let receiver = inbox.receiver("billing", WebhookLayer::stripe(secret));
//! inbox.worker().handle("billing", on_event).run(tokio::signal::ctrl_c()).await;
//! # Ok(()) }
//! ```
//!
//! JetStream has no transactions, so a handler whose worker dies runs again. It also has no ordering
//! keys, groups or limits across workers, and keeps no finished events: asking for one of those
//! panics at set-up. The project's `docs/nats.md` says how to run the servers so that they lose nothing.
//!
//! The feature `metrics` reports job results and the backlog through the `metrics` crate.

#![warn(missing_docs, missing_debug_implementations)]

mod backend;
mod cluster;
mod inbox;
mod job;
mod jobs;
mod keys;
mod store;

#[doc(no_inline)]
pub use tower_webhook_inbox::{Error, FailedAttempt, Handlers, Operator, Retry, Tally, operator};

pub use crate::backend::JetStream;
pub use crate::inbox::Inbox;
pub use crate::job::{Batch, Job};
pub use crate::store::NatsStore;

/// Runs an [`Inbox`]'s events through handlers.
pub type Worker = tower_webhook_inbox::Worker<JetStream>;

/// Runs the calls at once. Each sends its first message before the next does.
async fn all_of<F: Future>(calls: impl IntoIterator<Item = F>) -> Vec<F::Output> {
    tokio::task::unconstrained(futures_util::future::join_all(calls)).await
}

/// Like [`all_of`]. An error cancels none of the others, so none is left half done.
async fn try_all_of<T, F: Future<Output = Result<T, Error>>>(
    calls: impl IntoIterator<Item = F>,
) -> Result<Vec<T>, Error> {
    all_of(calls).await.into_iter().collect()
}
