//! A durable inbox and a deduplication store for [`tower_webhook`], in one SQLite file.
//!
//! An [`Inbox`] syncs each event to the disk before its sender is answered, and a [`Worker`] then runs
//! it. What a handler writes in [`Job::commit`] happens exactly once. A [`SqliteStore`] only remembers
//! which events are done, for handlers that run behind the layer.
//!
//! ```no_run
//! use tower_webhook::{BoxError, WebhookLayer};
//! use tower_webhook_sqlite::{Inbox, Job};
//!
//! async fn credit(job: Job) -> Result<(), BoxError> {
//!     let id = job.id().to_owned();
//!     job.commit(move |tx| tx.execute("INSERT INTO ledger VALUES (?1)", [id])).await?;
//!     Ok(())
//! }
//!
//! # async fn example(secret: &str) -> Result<(), BoxError> {
//! let inbox = Inbox::connect("webhooks.db").await?;
//! inbox.write(|tx| tx.execute_batch("CREATE TABLE IF NOT EXISTS ledger (event TEXT)")).await?;
//! // Mount this with axum's `post_service`.
//! let receiver = inbox.receiver("billing", WebhookLayer::stripe(secret));
//! inbox.worker().handle("billing", credit).run(tokio::signal::ctrl_c()).await;
//! # Ok(()) }
//! ```
//!
//! | Feature | Default | What it does |
//! |---|---|---|
//! | `bundled` | on | Compiles SQLite into the program. Without it, the system's library is linked. |
//! | `metrics` | off | Reports job results and the backlog through the `metrics` crate. |

#![warn(missing_docs, missing_debug_implementations)]

mod attempt;
mod backend;
mod database;
mod inbox;
mod job;
mod store;
mod tables;

pub use rusqlite;
#[doc(no_inline)]
pub use tower_webhook_inbox::{Error, FailedAttempt, Handlers, Operator, Retry, Tally, operator};

pub use crate::backend::Sqlite;
pub use crate::inbox::Inbox;
pub use crate::job::{Batch, Job};
pub use crate::store::SqliteStore;

/// Runs an [`Inbox`]'s events through handlers.
pub type Worker = tower_webhook_inbox::Worker<Sqlite>;
