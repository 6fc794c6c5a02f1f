//! What each check works with: an empty inbox, and short ways to drive its back end.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use tokio::time::{Instant, sleep};
use tower_webhook::Event;
use tower_webhook::store::Enqueued;

use super::Storage;
use crate::Inbox;
pub(super) use crate::backend::MOST_CRASHES;
use crate::backend::{
    Attempt, Backend, Disposition, LeaseRequest, Leased, Limits, NewEvent, Settlement,
};
use crate::operator::{Action, Entry, Filter, Happening, Stats, Status, Story};

pub(super) const NAME: &str = "billing";
pub(super) const OTHER: &str = "email";
/// Checks expect a long time to be still running and a short one to be over, never the reverse.
pub(super) const LONG: Duration = Duration::from_secs(3600);
pub(super) const SHORT: Duration = Duration::from_millis(100);
/// How long each handler is said to have run.
pub(super) const TOOK: Duration = Duration::from_millis(250);
pub(super) const NONE: [&str; 0] = [];
const PATIENCE: Duration = Duration::from_secs(60);

type AttemptOf<S> = <<S as Storage>::Backend as Backend>::Attempt;

pub(super) struct Rig<S: Storage> {
    pub(super) inbox: Inbox<S::Backend>,
    pub(super) backend: Arc<S::Backend>,
    /// Last, so that it is dropped after the handles on it.
    pub(super) storage: S,
}

/// Storing.
impl<S: Storage> Rig<S> {
    pub(super) async fn on(storage: S) -> Self {
        let inbox = storage.open().await;
        Self { backend: inbox.0.backend.clone(), inbox, storage }
    }

    /// Offers the events in one commit.
    pub(super) async fn offer(&self, name: &str, events: &[Event]) -> Vec<Enqueued> {
        let events: Vec<_> = events.iter().map(|event| new_event(name, event)).collect();
        self.backend.enqueue(&events.iter().collect::<Vec<_>>()).await.unwrap()
    }

    pub(super) async fn send(&self, event: Event) -> Enqueued {
        self.offer(NAME, &[event]).await[0]
    }

    pub(super) async fn put(&self, events: impl IntoIterator<Item = Event>) {
        self.put_at(NAME, events).await;
    }

    pub(super) async fn put_at(&self, name: &str, events: impl IntoIterator<Item = Event>) {
        for events in events.into_iter().collect::<Vec<_>>().chunks(200) {
            let stored = vec![Enqueued::Stored; events.len()];
            assert_eq!(self.offer(name, events).await, stored, "new events are stored");
        }
    }

    /// Stores an event and ends its first attempt. No other may be due.
    pub(super) async fn put_ended(&self, event: Event, outcome: Disposition) {
        self.put([event]).await;
        self.settle(&self.next().await, outcome).await;
    }

    /// One event in each status, with that as its id, and one that is `retrying`.
    pub(super) async fn put_one_of_each(&self) -> Leased {
        self.put_ended(event("done"), Disposition::Done).await;
        self.put_ended(event("discarded"), failure(None)).await;
        self.apply(Action::Discard, with_id("discarded")).await;
        self.put_ended(event("failed"), failure(None)).await;
        self.put_ended(event("retrying"), failure(Some(LONG))).await;
        self.put([event("running")]).await;
        let running = self.next().await;
        self.put([event("pending")]).await;
        running
    }
}

/// Working.
impl<S: Storage> Rig<S> {
    /// Leases until nothing more is given.
    pub(super) async fn lease_all(&self, request: LeaseRequest<'_>) -> Vec<Leased> {
        let mut all = Vec::new();
        loop {
            let request = LeaseRequest { nonce: fastrand::i64(..), ..request };
            let jobs = self.backend.lease(&request).await.unwrap().jobs;
            if jobs.is_empty() {
                return all;
            }
            all.extend(jobs);
            assert!(all.len() < 10_000, "leasing comes to an end");
        }
    }

    /// All that is due.
    pub(super) async fn take(&self) -> Vec<Leased> {
        self.lease_all(request(NAME)).await
    }

    pub(super) async fn next(&self) -> Leased {
        self.next_for(NAME, LONG).await
    }

    pub(super) async fn next_for(&self, name: &str, duration: Duration) -> Leased {
        let request = LeaseRequest { jobs: 1, duration, ..request(name) };
        let mut jobs = self.backend.lease(&request).await.unwrap().jobs;
        assert_eq!(jobs.len(), 1, "one due job is leased when one is asked for");
        jobs.remove(0)
    }

    /// Says whether the job is done.
    pub(super) async fn settle(&self, job: &Leased, outcome: Disposition) -> bool {
        self.backend.settle(&[&settlement(job, outcome)]).await.unwrap()[0]
    }

    pub(super) async fn settle_all(&self, jobs: &[Leased], outcome: Disposition) {
        for jobs in jobs.chunks(200) {
            let all: Vec<_> = jobs.iter().map(|job| settlement(job, outcome.clone())).collect();
            self.backend.settle(&all.iter().collect::<Vec<_>>()).await.unwrap();
        }
    }

    /// Finishes due jobs one at a time, and gives their ids.
    pub(super) async fn finish_in_turn(&self, name: &str) -> Vec<String> {
        let mut ids = Vec::new();
        loop {
            let request = LeaseRequest { jobs: 1, ..request(name) };
            let Some(job) = self.backend.lease(&request).await.unwrap().jobs.pop() else {
                return ids;
            };
            assert!(self.settle(&job, Disposition::Done).await, "a held job can be finished");
            ids.push(job.event.id().to_owned());
        }
    }

    pub(super) fn attempt(&self, job: &Leased) -> AttemptOf<S> {
        self.backend.attempt(&NAME.into(), vec![job.lease], LONG)
    }

    /// Ends an attempt as a worker does when its handler has succeeded. Says whether the job is done.
    pub(super) async fn succeed(&self, job: &Leased, attempt: AttemptOf<S>) -> bool {
        let outcome = match attempt.commit().await {
            Ok(true) => Disposition::Committed,
            Ok(false) => Disposition::Done,
            Err(_) => failure(Some(LONG)),
        };
        self.settle(job, outcome).await
    }

    /// Waits for this many short leases to run out, and takes them back.
    pub(super) async fn recover(&self, leases: usize) {
        let mut names = Vec::new();
        eventually("leases that ran out are taken back", async || {
            names.extend(self.backend.recover(&[NAME], MOST_CRASHES).await.unwrap());
            names.len() >= leases
        })
        .await;
        assert_eq!(names, vec![NAME; leases], "recovery gives the endpoint of each lease");
    }

    /// Leases the next job to a worker that dies.
    pub(super) async fn lose_next(&self) -> Leased {
        let job = self.next_for(NAME, SHORT).await;
        self.recover(1).await;
        job
    }
}

/// Operating.
impl<S: Storage> Rig<S> {
    pub(super) async fn entry_at(&self, name: &str, id: &str) -> Entry {
        let found = self.inbox.get(&Filter::new().name(name).id(id)).await.unwrap();
        found.unwrap_or_else(|| panic!("the event {id:?} is not found at {name:?}")).0
    }

    pub(super) async fn entry(&self, id: &str) -> Entry {
        self.entry_at(NAME, id).await
    }

    pub(super) async fn status(&self, id: &str) -> Status {
        self.entry(id).await.status
    }

    /// All selected events, newest first.
    pub(super) async fn entries(&self, filter: &Filter) -> Vec<Entry> {
        let (mut entries, mut after) = (Vec::new(), None);
        loop {
            let page = self.inbox.list(filter, after, 1000).await.unwrap();
            entries.extend(page.entries);
            after = page.next;
            if after.is_none() {
                return entries;
            }
        }
    }

    /// Their ids. It also checks that counting agrees.
    pub(super) async fn list(&self, filter: Filter) -> Vec<String> {
        let entries = self.entries(&filter).await;
        let count = self.inbox.count(&filter).await.unwrap();
        assert_eq!(count, entries.len() as u64, "the count is the list's length: {filter:?}");
        entries.into_iter().map(|entry| entry.id).collect()
    }

    pub(super) async fn apply(&self, action: Action, filter: Filter) -> u64 {
        self.inbox.apply(action, &filter, drop).await.unwrap()
    }

    /// Removes all that has finished.
    pub(super) async fn prune(&self, name: &str) -> u64 {
        tick().await;
        self.inbox.prune(Some(name), Duration::ZERO, drop).await.unwrap()
    }

    pub(super) async fn stats(&self, name: &str) -> Stats {
        let all = self.inbox.stats().await.unwrap();
        all.into_iter().find(|stats| stats.name == name).unwrap_or_default()
    }

    /// Waits until the endpoint has nothing pending or running.
    pub(super) async fn until_settled(&self, name: &str) {
        eventually("no event is pending or running", async || {
            let stats = self.stats(name).await;
            stats.pending + stats.running == 0
        })
        .await;
    }

    pub(super) async fn assert_counts_agree(&self) {
        let entries = self.entries(&Filter::new()).await;
        let mut counted = 0;
        for stats in self.inbox.stats().await.unwrap() {
            let own = || entries.iter().filter(|entry| entry.name == stats.name);
            for &status in Status::ALL {
                let listed = own().filter(|entry| entry.status == status).count() as u64;
                assert_eq!(stats.count(status), listed, "{status} at {}", stats.name);
                counted += listed;
            }
            let retrying = own().filter(|e| e.is_failing && e.status == Status::Pending).count();
            assert_eq!(stats.retrying, retrying as u64, "retrying at {}", stats.name);
        }
        assert_eq!(counted, entries.len() as u64, "each listed event is counted");
    }

    pub(super) async fn story_at(&self, name: &str, id: &str) -> Story {
        self.inbox.story(self.entry_at(name, id).await.number).await.unwrap().unwrap()
    }

    pub(super) async fn history(&self, id: &str) -> Vec<Happening> {
        self.story_at(NAME, id).await.history.iter().map(|entry| entry.what).collect()
    }

    /// A time after all that has happened, and before all that will.
    pub(super) async fn moment(&self) -> SystemTime {
        tick().await;
        let now = self.inbox.now().await.unwrap();
        tick().await;
        now
    }
}

pub(super) fn event(id: impl ToString) -> Event {
    Event::new("stripe", id.to_string(), "{}")
}

/// An event with an ordering key and its own time. Its id is both, such as `a1`.
pub(super) fn ordered(key: &str, seconds: u64) -> Event {
    event(format!("{key}{seconds}")).with_ordering_key(key).with_occurred_at(time(seconds))
}

pub(super) fn time(seconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(seconds)
}

pub(super) fn new_event(name: &str, event: &Event) -> NewEvent {
    NewEvent::new(name, event).unwrap()
}

pub(super) fn with_id(id: &str) -> Filter {
    Filter::new().name(NAME).id(id)
}

pub(super) fn request(endpoint: &str) -> LeaseRequest<'_> {
    LeaseRequest {
        endpoint,
        jobs: 200,
        bytes: 1 << 30,
        duration: LONG,
        nonce: fastrand::i64(..),
        limits: Limits::default(),
        is_thorough: true,
    }
}

pub(super) fn settlement(job: &Leased, outcome: Disposition) -> Settlement {
    let is_awaited = job.event.ordering_key().is_some();
    Settlement { lease: job.lease, outcome, took: TOOK, is_awaited }
}

pub(super) fn failure(delay: Option<Duration>) -> Disposition {
    Disposition::Failed { delay, error: "no".into() }
}

pub(super) fn ids(jobs: &[Leased]) -> Vec<&str> {
    jobs.iter().map(|job| job.event.id()).collect()
}

pub(super) fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.into_iter().collect();
    items.sort();
    items
}

/// Lets a clock that counts milliseconds move on.
pub(super) async fn tick() {
    sleep(Duration::from_millis(3)).await;
}

/// Lets a [`SHORT`] time run out.
pub(super) async fn outlast_short() {
    sleep(2 * SHORT).await;
}

pub(super) async fn eventually(what: &str, mut has_happened: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while !has_happened().await {
        assert!(start.elapsed() < PATIENCE, "waited in vain until {what}");
        sleep(Duration::from_millis(10) + start.elapsed() / 10).await;
    }
}
