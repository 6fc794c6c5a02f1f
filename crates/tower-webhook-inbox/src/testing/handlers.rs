//! Handlers that a check can watch and hold up, and workers that run beside it.

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tower_webhook::BoxError;
use tower_webhook::internal::lock;

use super::rig::{NAME, Rig, eventually};
use super::{JobOf, Storage};
use crate::backend::Backend;
use crate::{Inbox, Job, Worker};

/// A back end's own job, which dereferences to the common one.
pub(super) struct AnyJob<S: Storage>(pub(super) JobOf<S>);

impl<S: Storage> Deref for AnyJob<S> {
    type Target = Job<S::Backend>;

    fn deref(&self) -> &Self::Target {
        S::Backend::inner(&self.0)
    }
}

/// Records what handlers saw, and holds them until the check lets them go.
#[derive(Clone)]
pub(super) struct Gate {
    seen: Arc<Mutex<Vec<String>>>,
    passes: Arc<Semaphore>,
}

impl Gate {
    pub(super) fn closed() -> Self {
        Self { seen: Arc::default(), passes: Arc::new(Semaphore::new(0)) }
    }

    pub(super) fn opened() -> Self {
        let gate = Self::closed();
        gate.open();
        gate
    }

    pub(super) fn open(&self) {
        self.passes.close();
    }

    /// Gives how often this has been seen, counting this time.
    pub(super) fn note(&self, what: &str) -> usize {
        let mut seen = lock(&self.seen);
        seen.push(what.into());
        seen.iter().filter(|seen| *seen == what).count()
    }

    pub(super) async fn pass(&self, what: &str) {
        lock(&self.seen).push(what.into());
        let _ = self.passes.acquire().await;
    }

    pub(super) fn seen(&self) -> Vec<String> {
        lock(&self.seen).clone()
    }

    pub(super) async fn until_seen(&self, count: usize) {
        let what = format!("{count} handlers have started");
        eventually(&what, async || lock(&self.seen).len() >= count).await;
    }

    /// A worker for one endpoint, whose handler is given this gate.
    pub(super) fn worker<S: Storage, F>(
        &self,
        inbox: &Inbox<S::Backend>,
        name: &str,
        handler: impl Fn(AnyJob<S>, Self) -> F + Send + Sync + 'static,
    ) -> Worker<S::Backend>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let gate = self.clone();
        let worker = inbox.worker().poll_interval(Duration::from_millis(50));
        worker.handle(name, move |job| handler(AnyJob(job), gate.clone()))
    }
}

/// A handler that only shows its event's id to the gate.
pub(super) async fn pass<S: Storage>(job: AnyJob<S>, gate: Gate) -> Result<(), BoxError> {
    gate.pass(job.id()).await;
    Ok(())
}

impl<S: Storage> Rig<S> {
    /// A worker for the usual endpoint.
    pub(super) fn worker<F>(
        &self,
        gate: &Gate,
        handler: impl Fn(AnyJob<S>, Gate) -> F + Send + Sync + 'static,
    ) -> Worker<S::Backend>
    where
        F: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        gate.worker(&self.inbox, NAME, handler)
    }

    /// Three handles on the storage, as three processes would have.
    pub(super) async fn replicas(&self) -> [Inbox<S::Backend>; 3] {
        [self.inbox.clone(), self.storage.open().await, self.storage.open().await]
    }
}

/// A worker in a task of its own, which ends with this.
pub(super) struct Running(oneshot::Sender<()>, JoinSet<()>);

impl Running {
    pub(super) fn start<B: Backend>(worker: Worker<B>) -> Self {
        let ((stop, stopped), mut task) = (oneshot::channel(), JoinSet::new());
        task.spawn(worker.run(stopped));
        Self(stop, task)
    }

    /// Asks it to stop at once, and gives a future that waits until it has.
    pub(super) fn stop(self) -> impl Future<Output = ()> {
        self.0.send(()).expect("the worker is still running");
        async move { drop(self.1.join_all().await) }
    }
}
