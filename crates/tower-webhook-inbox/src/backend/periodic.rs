use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::Instant;
use tower_webhook::internal::{Causes, lock};

use crate::Error;

const INTERVAL: Duration = Duration::from_secs(60);

/// Runs a chore at most once a minute while something is in use, so that nobody needs a scheduled job.
#[derive(Debug)]
pub struct Periodic {
    chore: &'static str,
    /// `None` while it runs.
    next: Arc<Mutex<Option<Instant>>>,
}

impl Periodic {
    /// `chore` completes "could not …" in the log. It is due at once.
    pub fn new(chore: &'static str) -> Self {
        Self { chore, next: Arc::new(Mutex::new(Some(Instant::now()))) }
    }

    /// Starts the work in a task of its own, if it is due.
    pub fn run_if_due<F>(&self, work: impl FnOnce() -> F)
    where
        F: Future<Output = Result<(), Error>> + Send + 'static,
    {
        if lock(&self.next).take_if(|next| *next <= Instant::now()).is_none() {
            return;
        }
        let (chore, next, work) = (self.chore, self.next.clone(), work());
        tokio::spawn(async move {
            if let Err(error) = work.await {
                tracing::warn!(error = %Causes(&error), "could not {chore}");
            }
            *lock(&next) = Some(Instant::now() + INTERVAL);
        });
    }
}
