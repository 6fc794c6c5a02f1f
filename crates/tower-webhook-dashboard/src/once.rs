//! Makes a change once, however often its form is sent, and to its end if the browser hangs up.
//!
//! A double click does both: the browser drops its first request for the second. Another replica
//! knows nothing of this, but leaves alone what has changed since the form was shown.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use tower_webhook::internal::lock;

use crate::problem::Problem;

const REMEMBER_FOR: Duration = Duration::from_mins(1);

type Change = Shared<BoxFuture<'static, Result<String, Problem>>>;

/// The changes that are under way or just made, by their form.
#[derive(Default)]
pub(crate) struct Once(Mutex<HashMap<String, Change>>);

impl Once {
    /// Starts `change` unless this form has been sent before, and says whether it had.
    pub(crate) fn start(
        self: &Arc<Self>,
        form: String,
        change: BoxFuture<'static, Result<String, Problem>>,
    ) -> (Change, bool) {
        let change = match self.changes().entry(form.clone()) {
            Entry::Occupied(first) => return (first.get().clone(), true),
            Entry::Vacant(place) => place.insert(change.shared()).clone(),
        };
        let (this, running) = (self.clone(), change.clone());
        tokio::spawn(async move {
            // One that failed may be tried again at once.
            if running.await.is_ok() {
                tokio::time::sleep(REMEMBER_FOR).await;
            }
            this.changes().remove(&form);
        });
        (change, false)
    }

    fn changes(&self) -> MutexGuard<'_, HashMap<String, Change>> {
        lock(&self.0)
    }
}
