//! Finding, retrying and erasing events, on any back end.
//!
//! Here an endpoint is called by its `name`.
//!
//! ```
//! use tower_webhook_inbox::operator::{Action, Filter, Status};
//!
//! # async fn example(inbox: tower_webhook_inbox::Operator) -> Result<(), tower_webhook_inbox::Error> {
//! let failed = Filter::new().name("billing").status(Status::Failed);
//! for entry in inbox.list(&failed, None, 50).await?.entries {
//!     println!("{} failed {} times: {:?}", entry.id, entry.attempts, entry.last_error);
//! }
//! let retried = inbox.apply(Action::Retry, &failed, |_so_far| {}).await?;
//! # Ok(()) }
//! ```

mod cause;
mod change;
mod entry;
mod filter;
mod history;
mod search;
mod spelling;
mod stats;

use std::collections::HashMap;
use std::fmt;
use std::sync::{Arc, Mutex, Weak};

use tokio::sync::Notify;
use tower_webhook::internal::lock;

pub use self::cause::Cause;
pub use self::change::Action;
pub use self::entry::{Cursor, Entry, Page, Status};
pub use self::filter::Filter;
pub use self::history::{Happening, HistoryEntry, Story, Wait};
#[doc(hidden)]
pub use self::search::Progress;
pub use self::stats::{Activity, Deliveries, Period, Stats};
use crate::Error;
pub use crate::backend::records::Capability;
use crate::backend::{Records, storable};

/// Reads and changes an inbox's events. Each back end's `Inbox` dereferences to one, and converts into one.
///
/// Each method fails if the database cannot be used.
#[derive(Clone)]
pub struct Operator {
    records: Arc<dyn Records>,
    by: Option<Arc<str>>,
    is_read_only: bool,
    progress: Option<Arc<dyn Fn(Progress) + Send + Sync>>,
    /// The workers in this process, by endpoint. They hear of new work without a poll.
    workers: Arc<Mutex<HashMap<String, Vec<Weak<Notify>>>>>,
}

impl Operator {
    pub(crate) fn new(records: Arc<dyn Records>) -> Self {
        Self { records, by: None, is_read_only: false, progress: None, workers: Arc::default() }
    }

    /// An operator whose changes carry this name in each event's history.
    #[must_use]
    pub fn acting_as(&self, who: &str) -> Self {
        Self { by: Some(storable(who, 128).into()), ..self.clone() }
    }

    /// An operator that can look, and whose changes are refused.
    #[must_use]
    pub fn read_only(&self) -> Self {
        Self { is_read_only: true, ..self.clone() }
    }

    /// Whether its changes are refused.
    pub fn is_read_only(&self) -> bool {
        self.is_read_only
    }

    /// An operator that reports each step of a long walk through events, such as a [search](Filter).
    #[must_use]
    #[doc(hidden)]
    pub fn reporting(&self, progress: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self { progress: Some(Arc::new(progress)), ..self.clone() }
    }

    /// Whether its back end has this.
    pub fn has(&self, capability: Capability) -> bool {
        !self.records.lacks().contains(&capability)
    }

    fn check_may_change(&self) -> Result<(), Error> {
        match self.is_read_only {
            true => Err(Error::permanent("this access is read-only, so nothing was changed")),
            false => Ok(()),
        }
    }

    /// Notified whenever this process queues something for the endpoint.
    pub(crate) fn watch(&self, name: &str) -> Arc<Notify> {
        let wake = Arc::default();
        let mut workers = lock(&self.workers);
        let watching = workers.entry(name.into()).or_default();
        watching.retain(|worker| worker.strong_count() > 0);
        watching.push(Arc::downgrade(&wake));
        wake
    }

    pub(crate) fn wake(&self, name: &str) {
        let workers = lock(&self.workers);
        for worker in workers.get(name).into_iter().flatten().filter_map(Weak::upgrade) {
            worker.notify_one();
        }
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Operator").finish_non_exhaustive()
    }
}
