use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tower_webhook::BoxError;
use tower_webhook::internal::{duration, endpoint_name, nonzero};

use super::FailedAttempt;
use super::endpoint::Handler;
use super::job::Job;
use super::settings::Settings;
use crate::Inbox;
use crate::backend::{Backend, Capability};

const LARGEST_BATCH: usize = 1000;

/// Runs an [`Inbox`]'s events through handlers. Made by [`Inbox::worker`].
///
/// `Ok` finishes an event. An error, a panic, the timeout or a swallowed SQL error fails the
/// attempt, which is retried with backoff; [`Retry`](super::Retry) chooses otherwise.
///
/// The settings hold for each endpoint by itself, so a backlog on one does not starve another. To give
/// endpoints different settings, [`merge`](Self::merge) workers. Each setter panics on zero,
/// and if the back end lacks what it sets.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker<B: Backend> {
    pub(super) inbox: Inbox<B>,
    /// Those from another worker bring their settings.
    pub(super) handlers: Vec<(Handler<B>, Option<Arc<Settings>>)>,
    pub(super) settings: Settings,
}

impl<B: Backend> Worker<B> {
    pub(crate) fn new(inbox: Inbox<B>) -> Self {
        Self { inbox, handlers: Vec::new(), settings: Settings::default() }
    }

    /// Runs the named endpoint's events through `handler`. Other endpoints' events wait.
    ///
    /// # Panics
    ///
    /// If no [receiver](Inbox::receiver) could have the name, or it already has a handler.
    #[track_caller]
    pub fn handle<F, Fut>(self, name: impl AsRef<str>, handler: F) -> Self
    where
        F: Fn(B::Job) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let call = move |work| Box::pin(handler(Job::new(work, 0).into())) as _;
        self.add(Handler { name: name.as_ref().into(), batch: 1, call: Box::new(call) }, None)
    }

    /// Like [`handle`](Self::handle), with up to `size` events (at most 1,000) in one call and one
    /// transaction. It never waits for a batch to fill.
    ///
    /// A batch that fails is run again in halves, until the bad event fails alone. Only that uses up an
    /// attempt. No two events in a batch have the same ordering key.
    ///
    /// # Panics
    ///
    /// As `handle` does, or if `size` is zero.
    #[track_caller]
    pub fn handle_batch<F, Fut>(self, name: impl AsRef<str>, size: usize, handler: F) -> Self
    where
        F: Fn(B::Batch) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let batch = nonzero("Worker::handle_batch's size", size).min(LARGEST_BATCH);
        let call = move |work| Box::pin(handler(Job::all(&work).into())) as _;
        self.add(Handler { name: name.as_ref().into(), batch, call: Box::new(call) }, None)
    }

    /// Runs another worker's handlers too. They keep that worker's settings.
    ///
    /// # Panics
    ///
    /// If it is another inbox's, or both have a handler for one endpoint.
    #[track_caller]
    pub fn merge(mut self, other: Self) -> Self {
        assert!(Arc::ptr_eq(&self.inbox.0, &other.inbox.0), "only one inbox's workers can merge");
        let theirs = Arc::new(other.settings);
        for (handler, settings) in other.handlers {
            self = self.add(handler, settings.or_else(|| Some(theirs.clone())));
        }
        self
    }

    #[track_caller]
    fn add(mut self, handler: Handler<B>, settings: Option<Arc<Settings>>) -> Self {
        let name = &handler.name;
        if let Err(error) = endpoint_name(name) {
            panic!("{error}");
        }
        assert!(
            self.handlers.iter().all(|(known, _)| known.name != *name),
            "the endpoint {name:?} already has a handler"
        );
        self.handlers.push((handler, settings));
        self
    }

    #[track_caller]
    fn require(&self, capability: Capability, setting: &str) {
        assert!(self.inbox.has(capability), "Worker::{setting}: this back end does not have it");
    }

    /// How many handlers this worker runs at once. The default is 16.
    #[track_caller]
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.settings.concurrency = nonzero("Worker::concurrency", handlers).min(1 << 20);
        self
    }

    /// How many events run at once, on all replicas together. By default there is no limit.
    #[track_caller]
    pub fn total_concurrency(mut self, events: u32) -> Self {
        self.require(Capability::Limits, "total_concurrency");
        self.settings.limits.concurrency = Some(nonzero("Worker::total_concurrency", events));
        self
    }

    /// How many events of one [group](tower_webhook::Event::group) run at once, on all replicas
    /// together. Events without a group count as one group. By default there is no limit.
    #[track_caller]
    pub fn group_concurrency(mut self, events: u32) -> Self {
        self.require(Capability::Limits, "group_concurrency");
        self.settings.limits.group_concurrency = Some(nonzero("Worker::group_concurrency", events));
        self
    }

    /// How many events start in any `period`, on all replicas together. They start evenly spaced,
    /// never in a burst. By default there is no limit.
    #[track_caller]
    pub fn rate(mut self, events: u32, period: Duration) -> Self {
        self.require(Capability::Limits, "rate");
        self.settings.limits.interval = Some(interval("Worker::rate", events, period));
        self
    }

    /// Like [`rate`](Self::rate), for each group.
    #[track_caller]
    pub fn group_rate(mut self, events: u32, period: Duration) -> Self {
        self.require(Capability::Limits, "group_rate");
        self.settings.limits.group_interval = Some(interval("Worker::group_rate", events, period));
        self
    }

    /// How many bytes of bodies are held. One body may reach past it. The default is 32 MiB.
    #[track_caller]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.settings.memory_budget = nonzero("Worker::memory_budget", bytes);
        self
    }

    /// How long a handler may take, not counting its wait for a connection. The default is 60 s.
    #[track_caller]
    pub fn handler_timeout(mut self, timeout: Duration) -> Self {
        self.settings.handler_timeout = duration("Worker::handler_timeout", timeout);
        self
    }

    /// How many attempts may fail before the event is `failed`. The default, 24, spans three days.
    #[track_caller]
    pub fn max_attempts(mut self, attempts: u32) -> Self {
        self.settings.max_attempts = nonzero("Worker::max_attempts", attempts);
        self
    }

    /// The wait after a given number of failures. The default doubles from 5 s to 6 h, give or take a fifth.
    pub fn backoff(mut self, delay: impl Fn(u32) -> Duration + Send + Sync + 'static) -> Self {
        self.settings.backoff = Box::new(delay);
        self
    }

    /// Shows each failed attempt to `hook`, for a log or an error tracker. It must not block.
    ///
    /// By default an error's text is only stored with its event, since it may quote the payload.
    pub fn on_error(mut self, hook: impl Fn(&FailedAttempt<'_>) + Send + Sync + 'static) -> Self {
        self.settings.on_error = Some(Box::new(hook));
        self
    }

    /// Takes and starts events only when `ready` completes, for a service that the handlers need and
    /// that can be down. Events wait meanwhile, use no attempts, and are free for other replicas.
    ///
    /// It is called for every event, so it should only look at a flag, such as a `watch` channel's.
    pub fn wait_for<Fut>(mut self, ready: impl Fn() -> Fut + Send + Sync + 'static) -> Self
    where
        Fut: Future<Output = ()> + Send + 'static,
    {
        self.settings.wait_for = Some(Box::new(move || Box::pin(ready())));
        self
    }

    /// How long a dead worker's events wait for another. A live one renews it. The default is 30 s.
    #[track_caller]
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = duration("Worker::lease", lease);
        self
    }

    /// How often an idle worker looks for retries and other processes' events. The default is 500 ms.
    #[track_caller]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.settings.poll_interval = duration("Worker::poll_interval", interval);
        self
    }

    /// How long finished events can be read and replayed. The default is 7 days. Their keys stay for
    /// the layer's retention, and unfinished events are never removed.
    #[track_caller]
    pub fn keep_finished(mut self, age: Duration) -> Self {
        self.require(Capability::Archive, "keep_finished");
        self.settings.keep_finished = nonzero("Worker::keep_finished", age);
        self
    }

    /// How long running handlers have to finish at shutdown. The rest are stopped, and their events go
    /// back without using an attempt. The default is 25 s.
    #[track_caller]
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.settings.shutdown_timeout = duration("Worker::shutdown_timeout", timeout);
        self
    }
}

/// The time between starts. It has a margin, since one start may be a little later than planned.
#[track_caller]
fn interval(setting: &str, events: u32, period: Duration) -> Duration {
    let period = duration(setting, period);
    let margin = (period / 10).min(Duration::from_millis(50));
    ((period + margin) / nonzero(setting, events)).max(Duration::from_micros(1))
}

impl<B: Backend> fmt::Debug for Worker<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints: Vec<_> = self.handlers.iter().map(|(handler, _)| &handler.name).collect();
        f.debug_struct("Worker").field("endpoints", &endpoints).finish_non_exhaustive()
    }
}
