//! In a backlog, a job's COMMIT also begins a transaction for the next job, which saves a round trip.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_webhook::internal::lock;

use super::transaction::roll_back;
use crate::database::Connection;

/// Commits this close together show a backlog. A transaction that nobody takes in this time is ended.
const MOMENT: Duration = Duration::from_millis(2);
/// After this a connection goes back to the pool, so that others get their turn, also behind a pooler.
const LONGEST_HOLD: Duration = Duration::from_millis(20);

/// A connection in a transaction.
pub(super) struct Begun {
    pub(super) client: Connection,
    pub(super) left_pool_at: Instant,
    /// The statements that began it, which set its timeouts.
    pub(super) begin: Arc<str>,
}

/// One endpoint's transactions that no job has used yet.
#[derive(Default)]
pub(super) struct Handover(Mutex<State>);

#[derive(Default)]
struct State {
    unused: HashMap<u64, Begun>,
    offers: u64,
    last_commit_at: Option<Instant>,
}

impl Handover {
    /// Whether a job that is about to commit should begin the next transaction.
    pub(super) fn is_worthwhile(&self, begun: &Begun) -> bool {
        let last_commit_at = lock(&self.0).last_commit_at.replace(Instant::now());
        last_commit_at.is_some_and(|time| time.elapsed() < MOMENT)
            && begun.left_pool_at.elapsed() < LONGEST_HOLD
            // A user's pool must get to recycle its connection between any two jobs.
            && begun.client.is_our_own()
    }

    pub(super) fn offer(self: Arc<Self>, begun: Begun) {
        let offer = {
            let mut state = lock(&self.0);
            state.offers += 1;
            let offer = state.offers;
            state.unused.insert(offer, begun);
            offer
        };
        tokio::spawn(async move {
            sleep(MOMENT).await;
            let unused = lock(&self.0).unused.remove(&offer);
            if let Some(begun) = unused {
                Box::pin(roll_back(begun.client)).await;
            }
        });
    }

    pub(super) fn take(&self, begin: &str) -> Option<Begun> {
        let mut state = lock(&self.0);
        state.unused.extract_if(|_, begun| *begun.begin == *begin).next().map(|(_, begun)| begun)
    }
}

/// Each endpoint's [`Handover`].
#[derive(Default)]
pub(super) struct Handovers(Mutex<HashMap<Arc<str>, Arc<Handover>>>);

impl Handovers {
    pub(super) fn of(&self, endpoint: &Arc<str>) -> Arc<Handover> {
        let mut all = lock(&self.0);
        all.entry(endpoint.clone()).or_default().clone()
    }
}
