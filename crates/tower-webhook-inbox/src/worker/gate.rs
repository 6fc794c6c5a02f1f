//! Stops one worker from starting jobs, for either of two reasons.

use std::sync::Arc;

use tokio::sync::{RwLock, watch};

#[derive(Default)]
pub(super) struct Gate {
    /// Held for reading by each job from its start until it is settled. An event that may be killing
    /// the process holds it for writing, so that it runs alone and a crash is surely its own doing.
    running: Arc<RwLock<()>>,
    /// How many results the database has failed to record. More jobs would only run twice.
    unrecorded: watch::Sender<usize>,
}

/// A permit that is held while a job runs.
pub(super) type Pass = Arc<dyn Send + Sync>;

/// Keeps the gate shut until it is dropped.
pub(super) struct Unrecorded<'a>(&'a Gate);

impl Gate {
    pub(super) async fn enter(&self) -> Pass {
        self.all_recorded().await;
        Arc::new(self.running.clone().read_owned().await)
    }

    pub(super) async fn enter_alone(&self) -> Pass {
        self.all_recorded().await;
        Arc::new(self.running.clone().write_owned().await)
    }

    pub(super) async fn all_recorded(&self) {
        if *self.unrecorded.borrow() > 0 {
            let _ = self.unrecorded.subscribe().wait_for(|count| *count == 0).await;
        }
    }

    pub(super) fn shut(&self) -> Unrecorded<'_> {
        self.unrecorded.send_modify(|count| *count += 1);
        Unrecorded(self)
    }
}

impl Drop for Unrecorded<'_> {
    fn drop(&mut self) {
        self.0.unrecorded.send_modify(|count| *count -= 1);
    }
}
