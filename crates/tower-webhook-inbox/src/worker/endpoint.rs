//! What a running worker keeps for each endpoint.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use futures_util::future::BoxFuture;
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tower_webhook::BoxError;
use tower_webhook::internal::{Throttle, lock};

use super::gate::Gate;
use super::job::Work;
use super::settings::Settings;
use crate::Inbox;
use crate::backend::{Backend, GroupCommit, Lease, Leased, Settlement};

type Call<B> = dyn Fn(Arc<Work<B>>) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync;

pub(super) struct Handler<B: Backend> {
    pub(super) name: Arc<str>,
    /// How many jobs it takes at most.
    pub(super) batch: usize,
    pub(super) call: Box<Call<B>>,
}

/// What one worker's endpoints share.
pub(super) struct Shared<B: Backend> {
    pub(super) inbox: Inbox<B>,
    pub(super) settlements: GroupCommit<B, Settlement>,
    pub(super) gate: Gate,
    /// Set by `run_until_idle`: an outage is an error and is not waited out, and no due job is missed.
    pub(super) runs_until_idle: bool,
    pub(super) outage_log: Throttle,
}

impl<B: Backend> Shared<B> {
    pub(super) fn backend(&self) -> &Arc<B> {
        &self.inbox.0.backend
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Phase {
    Working,
    /// Running handlers may finish, and no others start.
    Draining,
    /// Their time is up.
    Stopping,
}

pub(super) struct Endpoint<B: Backend> {
    pub(super) handler: Handler<B>,
    pub(super) settings: Arc<Settings>,
    pub(super) worker: Arc<Shared<B>>,
    /// Notified when a job may be due.
    pub(super) wake: Arc<Notify>,
    pub(super) phase: watch::Sender<Phase>,
    /// The leases that are held, and until when each is surely ours.
    pub(super) leases: Mutex<HashMap<Lease, Instant>>,
    /// It is not pruned before this.
    pub(super) prune_at: Mutex<Instant>,
    pub(super) retry_log: Throttle,
    pub(super) failure_log: Throttle,
}

impl<B: Backend> Endpoint<B> {
    pub(super) fn new(
        worker: &Arc<Shared<B>>,
        handler: Handler<B>,
        settings: Arc<Settings>,
    ) -> Self {
        Self {
            wake: worker.inbox.watch(&handler.name),
            handler,
            settings,
            worker: worker.clone(),
            phase: watch::Sender::new(Phase::Working),
            leases: Mutex::default(),
            prune_at: Mutex::new(Instant::now()),
            retry_log: Throttle::default(),
            failure_log: Throttle::default(),
        }
    }

    pub(super) fn name(&self) -> &str {
        &self.handler.name
    }

    pub(super) async fn reached(&self, phase: Phase) {
        let _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    /// After this, another worker may have one of the jobs.
    pub(super) fn ours_until(&self, jobs: &[Held]) -> Instant {
        let leases = lock(&self.leases);
        let ends = jobs.iter().filter_map(|held| leases.get(&held.job.lease));
        ends.min().copied().unwrap_or_else(Instant::now)
    }
}

/// A leased job. Its lease is renewed until it is settled.
pub(super) struct Held {
    pub(super) job: Arc<Leased>,
    /// When it was leased, or later if a rate says so.
    pub(super) starts_at: Instant,
}
