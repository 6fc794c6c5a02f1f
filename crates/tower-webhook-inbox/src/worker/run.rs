//! Starts a worker's parts, and stops them.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{join_all, try_join_all};
use tokio::time::sleep;
use tower_webhook::internal::lock;

use super::dispatch::Dispatcher;
use super::endpoint::{Endpoint, Phase, Shared};
use super::upkeep::Upkeep;
use super::{Tally, Worker};
use crate::Error;
use crate::backend::{Backend, GroupCommit};
use crate::operator::{Action, Filter, Status};

/// After the drain's deadline, to hand back the events of the handlers that were stopped.
const TIME_TO_HAND_BACK: Duration = Duration::from_secs(3);

impl<B: Backend> Worker<B> {
    /// Works until `shutdown` completes. Running handlers then have until the
    /// [shutdown timeout](Self::shutdown_timeout) to finish, and all other events go back.
    ///
    /// It outlasts database outages, and logs them.
    ///
    /// # Panics
    ///
    /// If there is no handler.
    #[track_caller]
    pub fn run(self, shutdown: impl Future + Send) -> impl Future<Output = ()> + Send {
        let endpoints = self.start(false);
        async move {
            let mut dispatchers: Vec<_> = endpoints.iter().map(Dispatcher::new).collect();
            let stop = async {
                shutdown.await;
                join_all(endpoints.iter().map(|endpoint| drain(endpoint))).await;
            };
            let upkeep = Upkeep(&endpoints);
            tokio::select! {
                _ = join_all(dispatchers.iter_mut().map(Dispatcher::run)) => {}
                () = stop => {}
                never = upkeep.run() => match never {},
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
        run_until_idle(self.start(true))
    }

    /// Like [`run_until_idle`](Self::run_until_idle), but it first makes this worker's retries and
    /// snoozed events due, so that a test need not wait for them.
    ///
    /// # Errors
    ///
    /// If the database cannot be used.
    ///
    /// # Panics
    ///
    /// If there is no handler.
    #[track_caller]
    pub fn run_retries_now(self) -> impl Future<Output = Result<Tally, Error>> + Send {
        let endpoints = self.start(true);
        async move {
            for endpoint in &endpoints {
                let waiting = Filter::new().name(endpoint.name()).status(Status::Pending);
                endpoint.worker.inbox.apply(Action::Retry, &waiting, drop).await?;
            }
            run_until_idle(endpoints).await
        }
    }

    #[track_caller]
    fn start(self, runs_until_idle: bool) -> Vec<Arc<Endpoint<B>>> {
        assert!(
            !self.handlers.is_empty(),
            "this worker has no handler; add one with `.handle(name, handler)`"
        );
        let worker = Arc::new(Shared {
            settlements: GroupCommit::new(self.inbox.0.backend.clone()),
            inbox: self.inbox,
            gate: Default::default(),
            runs_until_idle,
            outage_log: Default::default(),
        });
        let own = Arc::new(self.settings);
        let endpoint = |(handler, merged): (_, Option<_>)| {
            Arc::new(Endpoint::new(&worker, handler, merged.unwrap_or_else(|| own.clone())))
        };
        self.handlers.into_iter().map(endpoint).collect()
    }
}

/// Takes the endpoint through the phases of a shutdown. The worker ends sooner if it holds nothing.
async fn drain<B: Backend>(endpoint: &Endpoint<B>) {
    let (name, deadline) = (endpoint.name(), endpoint.settings.shutdown_timeout);
    let held = || Some(lock(&endpoint.leases).len()).filter(|events| *events > 0);
    endpoint.phase.send_replace(Phase::Draining);
    if let Some(events) = held() {
        tracing::info!(endpoint = name, events, ?deadline, "stopping; running jobs may finish");
    }
    sleep(deadline).await;
    endpoint.phase.send_replace(Phase::Stopping);
    if let Some(events) = held() {
        tracing::warn!(endpoint = name, events, "jobs did not finish in time; they go back");
    }
    sleep(TIME_TO_HAND_BACK).await;
    if let Some(events) = held() {
        tracing::warn!(
            endpoint = name,
            events,
            "could not hand jobs back; their leases will run out"
        );
    }
}

async fn run_until_idle<B: Backend>(endpoints: Vec<Arc<Endpoint<B>>>) -> Result<Tally, Error> {
    let mut dispatchers: Vec<_> = endpoints.iter().map(Dispatcher::new).collect();
    let upkeep = Upkeep(&endpoints);
    let work = async {
        upkeep.recover().await?;
        // One endpoint's handler may queue events for another.
        while try_join_all(dispatchers.iter_mut().map(Dispatcher::run_until_idle))
            .await?
            .contains(&true)
        {}
        let mut tally = Tally::default();
        dispatchers.iter().for_each(|dispatcher| tally.add(dispatcher.tally.clone()));
        Ok(tally)
    };
    tokio::select! {
        tally = work => tally,
        never = upkeep.keep_renewing() => match never {},
    }
}
