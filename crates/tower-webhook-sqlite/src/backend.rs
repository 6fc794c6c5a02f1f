//! The inbox's traits, each as one call on the database.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tower_webhook::Event;
use tower_webhook::store::{Enqueued, async_trait};
use tower_webhook_inbox::backend::{
    Backend, Change, Lease, LeaseRequest, Leases, Links, NewEvent, Pruned, Records, Selection,
    Settlement, Walk,
};
use tower_webhook_inbox::operator::{Action, Activity, Deliveries, Entry, Stats};

use crate::attempt::SqliteAttempt;
use crate::database::Database;
use crate::database::Survives::{self, Crash, PowerCut};
use crate::tables::{
    Changes, Packed, change, endpoints, events, find, format, lease, remove, settle, stats,
};
use crate::{Batch, Error, Job};

/// A readiness probe must be answered even while a closure hangs.
const CHECK_DEADLINE: Duration = Duration::from_secs(10);

/// The back end, for code that is generic over back ends.
pub struct Sqlite(pub(crate) Arc<Database>);

impl Sqlite {
    /// Those of the leases for which the write says `true`.
    async fn keep(
        &self,
        survives: Survives,
        leases: &[Lease],
        write: impl Fn(&Changes<'_>, Lease) -> rusqlite::Result<bool> + Send + 'static,
    ) -> Result<Vec<Lease>, Error> {
        let leases = leases.to_vec();
        let kept = self.0.write(survives, move |changes| {
            let kept = leases.iter().map(|&lease| Ok(write(changes, lease)?.then_some(lease)));
            kept.filter_map(rusqlite::Result::transpose).collect::<rusqlite::Result<_>>()
        });
        kept.await
    }
}

impl Backend for Sqlite {
    type Attempt = SqliteAttempt;
    type Job = Job;
    type Batch = Batch;

    fn inner(job: &Job) -> &tower_webhook_inbox::Job<Self> {
        job
    }

    async fn enqueue(&self, events: &[&NewEvent]) -> Result<Vec<Enqueued>, Error> {
        let events: Vec<_> = events.iter().map(|&event| Packed::from(event.clone())).collect();
        self.0.write(PowerCut, move |changes| events::enqueue(changes, &events, None)).await
    }

    fn store(self: &Arc<Self>) -> Arc<dyn tower_webhook::DedupeStore> {
        Arc::new(crate::SqliteStore::on(self.clone()))
    }

    async fn due(&self, endpoints: &[&str]) -> Result<Vec<String>, Error> {
        let endpoints = owned(endpoints);
        self.0.peek(|connection| endpoints::due(connection, endpoints)).await
    }

    async fn lease(&self, request: &LeaseRequest<'_>) -> Result<Leases, Error> {
        let endpoint = request.endpoint.to_owned();
        let request = LeaseRequest { endpoint: "", ..*request };
        let lease = move |changes: &mut Changes<'_>| {
            lease::lease(changes, &LeaseRequest { endpoint: &endpoint, ..request })
        };
        self.0.write(Crash, lease).await
    }

    async fn renew(&self, leases: &[Lease], duration: Duration) -> Result<Vec<Lease>, Error> {
        self.keep(Crash, leases, move |changes, lease| settle::renew(changes, lease, duration))
            .await
    }

    async fn start(&self, leases: &[Lease]) -> Result<Vec<Lease>, Error> {
        self.keep(PowerCut, leases, settle::start).await
    }

    fn attempt(self: &Arc<Self>, _: &Arc<str>, leases: Vec<Lease>, _: Duration) -> SqliteAttempt {
        SqliteAttempt::new(self.0.clone(), leases)
    }

    async fn settle(&self, settlements: &[&Settlement]) -> Result<Vec<bool>, Error> {
        let settlements: Vec<_> = settlements.iter().copied().cloned().collect();
        let settle = move |changes: &mut Changes<'_>| -> rusqlite::Result<_> {
            settlements.iter().map(|settlement| settle::settle(changes, settlement)).collect()
        };
        self.0.write(PowerCut, settle).await
    }

    async fn recover(&self, endpoints: &[&str], most_crashes: u32) -> Result<Vec<String>, Error> {
        let (looked_at, endpoints) = (owned(endpoints), owned(endpoints));
        // An idle worker must not sync.
        if self.0.peek(move |connection| settle::lapsed(connection, &looked_at)).await?.is_empty() {
            return Ok(Vec::new());
        }
        self.0
            .write(PowerCut, move |changes| settle::recover(changes, &endpoints, most_crashes))
            .await
    }

    async fn announce(&self, served: &[(&str, bool)]) -> Result<Vec<String>, Error> {
        if !served.is_empty() {
            let served: Vec<_> = served.iter().map(|&(name, has)| (name.to_owned(), has)).collect();
            self.0.write(Crash, move |changes| endpoints::announce(changes, &served)).await?;
        }
        self.0.peek(endpoints::unserved).await
    }

    async fn count_deliveries(&self, counts: &[Deliveries]) -> Result<(), Error> {
        let counts = counts.to_vec();
        self.0.write(Crash, move |changes| endpoints::count_deliveries(changes, &counts)).await
    }

    async fn check(&self) -> Result<(), Error> {
        let probe = self.0.write(PowerCut, |changes| format::probe(changes));
        let late = |_| Error::new(format!("SQLite did not answer within {CHECK_DEADLINE:?}"));
        tokio::time::timeout(CHECK_DEADLINE, probe).await.map_err(late)?
    }
}

#[async_trait]
impl Records for Sqlite {
    async fn now(&self) -> Result<SystemTime, Error> {
        Ok(SystemTime::now())
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        self.0.read(endpoints::names).await
    }

    async fn paused(&self) -> Result<Vec<String>, Error> {
        self.0.read(endpoints::paused).await
    }

    async fn stats(&self) -> Result<Vec<Stats>, Error> {
        self.0.read(stats::stats).await
    }

    async fn activity(
        &self,
        start: SystemTime,
        length: Duration,
        periods: u16,
    ) -> Result<HashMap<String, Activity>, Error> {
        self.0.read(move |connection| stats::activity(connection, start, length, periods)).await
    }

    async fn deliveries(&self, since: SystemTime) -> Result<Vec<Deliveries>, Error> {
        self.0.read(move |connection| stats::deliveries(connection, since)).await
    }

    async fn find(&self, selection: &Selection, walk: Walk) -> Result<Vec<Entry>, Error> {
        let selection = selection.clone();
        self.0.read(move |connection| find::find(connection, &selection, walk)).await
    }

    async fn count(&self, selection: &Selection) -> Result<u64, Error> {
        let selection = selection.clone();
        self.0.read(move |connection| find::count(connection, &selection)).await
    }

    async fn containing(&self, numbers: &[i64], texts: &[Vec<u8>]) -> Result<Vec<i64>, Error> {
        let (numbers, texts) = (numbers.to_vec(), texts.to_vec());
        self.0.read(move |connection| events::containing(connection, &numbers, &texts)).await
    }

    async fn event(&self, number: i64, bytes: u32) -> Result<Option<Event>, Error> {
        let stored = self.0.read(move |connection| events::read(connection, number, bytes)).await?;
        Ok(stored.map(|stored| stored.event))
    }

    async fn links(&self, number: i64) -> Result<Option<Links>, Error> {
        self.0.read(move |connection| find::links(connection, number)).await
    }

    async fn change(&self, change: &Change<'_>) -> Result<u64, Error> {
        let Change { action, status, finished_by, .. } = *change;
        let (numbers, by) = (change.numbers.to_vec(), change.by.map(String::from));
        let change = move |changes: &mut Changes<'_>| {
            let (numbers, by) = (&*numbers, by.as_deref());
            change::change(changes, &Change { action, numbers, status, finished_by, by })
        };
        let touched = self.0.write(PowerCut, change).await?;
        if action == Action::Erase {
            self.0.purge_wal().await?;
        }
        Ok(touched)
    }

    async fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Error> {
        let name = name.to_owned();
        self.0
            .write(PowerCut, move |changes| endpoints::set_paused(changes, &name, is_paused))
            .await
    }

    async fn prune(
        &self,
        name: &str,
        before: SystemTime,
        from: Option<SystemTime>,
    ) -> Result<Pruned, Error> {
        let name = name.to_owned();
        let jobs = self.0.read(move |connection| remove::prunable(connection, &name, before, from));
        let jobs = jobs.await?;
        if jobs.is_empty() {
            return Ok(Pruned::default());
        }
        self.0.write(PowerCut, move |changes| remove::prune(changes, &jobs, before)).await
    }

    async fn expire(&self) -> Result<(), Error> {
        while self.0.write(Crash, |changes| remove::expire(changes)).await? {}
        Ok(())
    }
}

fn owned(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.into()).collect()
}

impl fmt::Debug for Sqlite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sqlite").field(&self.0.path()).finish()
    }
}
