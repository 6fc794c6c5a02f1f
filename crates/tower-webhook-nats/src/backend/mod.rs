//! The inbox's back end.

mod backlog;
mod endpoints;
mod find;
mod lease;
mod receive;
mod records;
mod settle;
mod upkeep;

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tower_webhook::internal::lock;
use tower_webhook::store::{DedupeStore, Enqueued};
use tower_webhook_inbox::backend::{
    Backend, Lease, LeaseRequest, Leases, MOST_CRASHES, NewEvent, Settlement,
};
use tower_webhook_inbox::operator::Deliveries;

use self::backlog::Backlog;
use self::settle::Hold;
use crate::cluster::Cluster;
use crate::job::Attempt;
use crate::jobs::Queue;
use crate::jobs::consumer::Consumers;
use crate::keys::{Record, State};
use crate::{Batch, Error, Job, NatsStore, try_all_of};

/// The back end of this crate's [`Inbox`](crate::Inbox).
pub struct JetStream {
    cluster: Arc<Cluster>,
    consumers: Arc<Consumers>,
    backlog: Backlog,
    /// The endpoints that are known to be listed.
    listed: Mutex<HashSet<String>>,
    /// The leases that this process gave out, until they are settled.
    holds: Mutex<HashMap<Lease, Hold>>,
    /// By endpoint, how many leases were taken back since `recover` last told.
    taken_back: Mutex<HashMap<String, usize>>,
    /// By endpoint, when this process last made a job due. Its consumer hears of that a little later.
    made_due: Mutex<HashMap<String, Instant>>,
    /// When the records of each queue without a worker are next kept from aging out.
    next_scans: Mutex<HashMap<Queue, SystemTime>>,
}

impl JetStream {
    pub(crate) fn new(cluster: Arc<Cluster>) -> Self {
        Self {
            consumers: Consumers::new(cluster.clone()),
            cluster,
            backlog: Backlog::default(),
            listed: Mutex::default(),
            holds: Mutex::default(),
            taken_back: Mutex::default(),
            made_due: Mutex::default(),
            next_scans: Mutex::default(),
        }
    }

    fn note_due(&self, endpoint: &str) {
        lock(&self.made_due).insert(endpoint.into(), Instant::now());
    }
}

impl Backend for JetStream {
    type Attempt = Attempt;
    type Job = Job;
    type Batch = Batch;

    fn inner(job: &Job) -> &tower_webhook_inbox::Job<Self> {
        &job.0
    }

    async fn enqueue(&self, events: &[&NewEvent]) -> Result<Vec<Enqueued>, Error> {
        self.receive(events).await
    }

    fn store(self: &Arc<Self>) -> Arc<dyn DedupeStore> {
        Arc::new(NatsStore(self.cluster.clone()))
    }

    async fn due(&self, endpoints: &[&str]) -> Result<Vec<String>, Error> {
        self.peek_at_all(endpoints, MOST_CRASHES).await
    }

    async fn lease(&self, request: &LeaseRequest<'_>) -> Result<Leases, Error> {
        self.take(request).await
    }

    async fn renew(&self, leases: &[Lease], duration: Duration) -> Result<Vec<Lease>, Error> {
        let renew = |held: &Record| held.at(State::Running, self.cluster.now() + duration);
        self.change_held(leases, &renew, Some(duration)).await
    }

    fn partition(&self, lease: Lease) -> u64 {
        lock(&self.holds).get(&lease).map_or(0, |hold| self.cluster.key_partition(&hold.place.key))
    }

    async fn start(&self, leases: &[Lease]) -> Result<Vec<Lease>, Error> {
        let start = |held: &Record| {
            let mut started = held.clone();
            started.is_started = true;
            started
        };
        self.change_held(leases, &start, None).await
    }

    fn attempt(self: &Arc<Self>, _: &Arc<str>, _: Vec<Lease>, _: Duration) -> Attempt {
        Attempt
    }

    async fn settle(&self, settlements: &[&Settlement]) -> Result<Vec<bool>, Error> {
        let calls: Vec<_> = settlements.iter().map(|one| self.settle_one(one)).collect();
        try_all_of(calls).await
    }

    async fn recover(&self, endpoints: &[&str], most_crashes: u32) -> Result<Vec<String>, Error> {
        // JetStream delivers a job again when its lease ends, and whoever sees it takes it back.
        self.peek_at_all(endpoints, most_crashes).await?;
        let mut taken_back = lock(&self.taken_back);
        let counts = endpoints.iter().filter_map(|endpoint| taken_back.remove_entry(*endpoint));
        Ok(counts.flat_map(|(endpoint, count)| std::iter::repeat_n(endpoint, count)).collect())
    }

    async fn announce(&self, served: &[(&str, bool)]) -> Result<Vec<String>, Error> {
        for (endpoint, _) in served {
            self.note_served(endpoint).await?;
        }
        self.unserved().await
    }

    async fn count_deliveries(&self, _: &[Deliveries]) -> Result<(), Error> {
        Err(records::not_kept("counts of deliveries"))
    }

    async fn check(&self) -> Result<(), Error> {
        self.cluster.check_keys().await?;
        self.backlog.check_now(&self.cluster).await
    }
}

impl fmt::Debug for JetStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("JetStream").finish_non_exhaustive()
    }
}
