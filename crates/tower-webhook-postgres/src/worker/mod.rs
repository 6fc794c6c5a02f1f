//! A job moves one way: lease, dispatch, attempt, settle. Upkeep runs beside it.

mod attempt;
mod dispatch;
mod job;
mod lease;
mod retry;
mod settle;
mod slots;
mod telemetry;
mod transaction;
mod upkeep;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, join_all, try_join_all};
use tokio::sync::{Notify, RwLock, watch};
use tower_webhook::BoxError;
use tower_webhook::internal::{duration, endpoint_name, nonzero};

use self::dispatch::Dispatcher;
pub use self::job::Job;
use self::lease::Leases;
pub use self::retry::Retry;
use self::settle::Settler;
use self::slots::Slots;
pub use self::transaction::Transaction;
use self::transaction::Transactions;
use crate::{Error, Inbox};

type Handler = Box<dyn Fn(Job) -> BoxFuture<'static, Result<(), BoxError>> + Send + Sync>;

/// Runs an [`Inbox`]'s events through handlers. Made by [`Inbox::worker`].
///
/// `Ok` finishes an event. An error, a panic, the timeout or a swallowed SQL error fails the
/// attempt, which is retried with backoff; [`Retry`] chooses otherwise. Each endpoint has its own
/// concurrency and memory budget, so a backlog on one does not starve another.
///
/// Each setter panics on zero.
#[must_use = "a worker does nothing until it is run"]
pub struct Worker {
    inbox: Inbox,
    handlers: Vec<(String, Handler)>,
    settings: Settings,
}

struct Settings {
    concurrency: usize,
    memory_budget: usize,
    handler_timeout: Duration,
    max_attempts: u32,
    backoff: Box<dyn Fn(u32) -> Duration + Send + Sync>,
    lease: Duration,
    poll_interval: Duration,
    keep_finished: Duration,
}

impl Settings {
    /// Several renewals can fail, or hang, before a lease is lost.
    fn renewal_period(&self) -> Duration {
        self.lease / 6
    }
}

/// What one running worker's endpoints share.
struct Shared {
    inbox: Inbox,
    settings: Settings,
    leases: Leases,
    settler: Settler,
    transactions: Arc<Transactions>,
    /// Jobs share it. An event that may be killing the process takes it alone.
    company: Arc<RwLock<()>>,
}

struct Endpoint {
    name: String,
    handler: Handler,
    slots: Slots,
    bell: Arc<Notify>,
    worker: Arc<Shared>,
}

/// How the attempts of [`Worker::run_until_idle`] ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// The handler succeeded.
    pub done: u64,
    /// It did not, and the event will be tried again.
    pub retried: u64,
    /// It did not, and the event is now `failed`.
    pub failed: u64,
}

impl Tally {
    fn plus(self, more: Self) -> Self {
        Self {
            done: self.done + more.done,
            retried: self.retried + more.retried,
            failed: self.failed + more.failed,
        }
    }
}

impl Worker {
    pub(crate) fn new(inbox: Inbox) -> Self {
        let settings = Settings {
            concurrency: 16,
            memory_budget: 32 * 1024 * 1024,
            handler_timeout: Duration::from_secs(60),
            max_attempts: retry::DEFAULT_ATTEMPTS,
            backoff: Box::new(retry::default_backoff),
            lease: Duration::from_secs(30),
            poll_interval: Duration::from_millis(500),
            keep_finished: Duration::from_secs(7 * 24 * 3600),
        };
        Self { inbox, handlers: Vec::new(), settings }
    }

    /// Runs the named endpoint's events through `handler`. Other endpoints' events wait.
    ///
    /// # Panics
    ///
    /// If no [receiver](Inbox::receiver) could have the name, or it already has a handler.
    #[track_caller]
    pub fn handle<F, Fut>(mut self, name: impl AsRef<str>, handler: F) -> Self
    where
        F: Fn(Job) -> Fut + Send + Sync + 'static,
        Fut: Future<Output = Result<(), BoxError>> + Send + 'static,
    {
        let name = match endpoint_name(name.as_ref()) {
            Ok(name) => name.to_owned(),
            Err(error) => panic!("{error}"),
        };
        assert!(
            self.handlers.iter().all(|(known, _)| *known != name),
            "the endpoint {name:?} already has a handler"
        );
        self.handlers.push((name, Box::new(move |job| Box::pin(handler(job)))));
        self
    }

    /// How many handlers run at once for each endpoint. The default is 16.
    #[track_caller]
    pub fn concurrency(mut self, jobs: usize) -> Self {
        self.settings.concurrency = nonzero("Worker::concurrency", jobs).min(1 << 20);
        self
    }

    /// How many bytes of bodies each endpoint holds. One body may reach past it. The default is 32 MiB.
    #[track_caller]
    pub fn memory_budget(mut self, bytes: usize) -> Self {
        self.settings.memory_budget = nonzero("Worker::memory_budget", bytes);
        self
    }

    /// How long a handler may take. The default is 60 s.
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
        self.settings.keep_finished = nonzero("Worker::keep_finished", age);
        self
    }

    /// Works until `shutdown` completes, then finishes the running jobs and hands back the rest.
    ///
    /// It outlasts database outages, and logs them.
    ///
    /// # Panics
    ///
    /// If there is no handler.
    #[track_caller]
    pub fn run(self, shutdown: impl Future + Send) -> impl Future<Output = ()> + Send {
        let (worker, endpoints) = self.start();
        async move {
            let (stop, stopping) = watch::channel(false);
            let signal = async {
                shutdown.await;
                stop.send_replace(true);
            };
            let serve =
                |endpoint: &Arc<Endpoint>| Dispatcher::new(endpoint, stopping.clone()).run();
            let work = async { tokio::join!(signal, join_all(endpoints.iter().map(serve))) };
            tokio::select! {
                _ = work => {}
                never = lease::keep_renewing(&worker) => match never {},
                never = upkeep::keep_pruning(&endpoints) => match never {},
                never = telemetry::keep_reporting(&worker, &endpoints) => match never {},
            }
        }
    }

    /// Works until nothing is due, for tests. Retries that are due later stay queued.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    ///
    /// # Panics
    ///
    /// If there is no handler.
    #[track_caller]
    pub fn run_until_idle(self) -> impl Future<Output = Result<Tally, Error>> + Send {
        let (worker, endpoints) = self.start();
        async move {
            let (_never_stop, stopping) = watch::channel(false);
            let mut dispatchers: Vec<_> =
                endpoints.iter().map(|e| Dispatcher::new(e, stopping.clone())).collect();
            let work = async {
                // One endpoint's handler may queue events for another.
                while try_join_all(dispatchers.iter_mut().map(Dispatcher::drain))
                    .await?
                    .contains(&true)
                {}
                Ok(dispatchers.iter().map(Dispatcher::tally).fold(Tally::default(), Tally::plus))
            };
            tokio::select! {
                result = work => result,
                never = lease::keep_renewing(&worker) => match never {},
            }
        }
    }

    #[track_caller]
    fn start(self) -> (Arc<Shared>, Vec<Arc<Endpoint>>) {
        assert!(
            !self.handlers.is_empty(),
            "this worker has no handler; add one with `.handle(name, handler)`"
        );
        let database = self.inbox.database();
        let worker = Arc::new(Shared {
            leases: Leases::default(),
            settler: Settler::new(database),
            transactions: Transactions::new(database, self.settings.handler_timeout).into(),
            company: Arc::default(),
            settings: self.settings,
            inbox: self.inbox,
        });
        let endpoint = |(name, handler): (String, Handler)| {
            Arc::new(Endpoint {
                bell: worker.inbox.bell(&name),
                name,
                handler,
                slots: Slots::new(worker.settings.concurrency),
                worker: worker.clone(),
            })
        };
        (worker.clone(), self.handlers.into_iter().map(endpoint).collect())
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints: Vec<_> = self.handlers.iter().map(|(name, _)| name).collect();
        f.debug_struct("Worker").field("endpoints", &endpoints).finish_non_exhaustive()
    }
}
