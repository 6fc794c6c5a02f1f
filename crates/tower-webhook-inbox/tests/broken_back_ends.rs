//! The conformance suite fails a back end that breaks any one rule.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;
use tower_webhook::store::{Enqueued, async_trait};
use tower_webhook::{DedupeStore, Event};
use tower_webhook_inbox::backend::*;
use tower_webhook_inbox::operator::{Action, Activity, Deliveries, Entry, Stats};
use tower_webhook_inbox::testing::{Conformance, Storage};
use tower_webhook_inbox::{Error, Inbox, Job};
use tower_webhook_sqlite::{Sqlite, SqliteStore};

use self::Defect::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Defect {
    CallsDuplicatesStored,
    AcknowledgesClaimedEvents,
    CutsBodies,
    IgnoresTheByteLimit,
    IgnoresLimits,
    ForgetsMarks,
    RenewsNothing,
    BlamesJobsThatNeverStarted,
    RetriesAtOnce,
    CountsSnoozes,
    HandsBackToTheEnd,
    FinishesForFormerHolders,
    StoresFollowUpsAtOnce,
    StartsForFormerHolders,
    NeverPauses,
    RepeatsAPagesLastEntry,
    MissesTheLastMatch,
    OnlyDiscardsWhenErasing,
    PrunesTooEarly,
    CountsRetriesAsFresh,
}

/// Each defect, and a check that must find it.
const DEFECTS: &[(Defect, &str)] = &[
    (CallsDuplicatesStored, "storing::a_mixed_batch_answers_for_each_event"),
    (AcknowledgesClaimedEvents, "storing::keys_are_shared_with_the_store"),
    (CutsBodies, "storing::an_event_comes_back_whole"),
    (IgnoresTheByteLimit, "leases::jobs_go_in_order_and_as_many_as_asked_for"),
    (IgnoresLimits, "limits::racing_workers_keep_to_the_concurrency"),
    (ForgetsMarks, "ordering::only_a_newer_done_event_of_the_lane_supersedes"),
    (RenewsNothing, "recovery::only_leases_that_ran_out_are_taken_back"),
    (BlamesJobsThatNeverStarted, "recovery::only_a_job_that_started_is_blamed"),
    (RetriesAtOnce, "leases::each_outcome_is_recorded"),
    (CountsSnoozes, "leases::only_failures_use_up_attempts"),
    (HandsBackToTheEnd, "leases::jobs_that_are_handed_back_keep_their_place"),
    (FinishesForFormerHolders, "recovery::a_former_holder_changes_nothing"),
    (StoresFollowUpsAtOnce, "follow_ups::none_is_left_of_an_attempt_that_did_not_succeed"),
    (StartsForFormerHolders, "recovery::a_former_holder_changes_nothing"),
    (NeverPauses, "consumers::each_has_its_own_retries_pause_and_status"),
    (RepeatsAPagesLastEntry, "finding::pages_miss_and_repeat_nothing_while_events_arrive"),
    (MissesTheLastMatch, "finding::a_search_finds_text_literally_wherever_it_is"),
    (OnlyDiscardsWhenErasing, "erasing::events_in_any_status_go_and_their_keys_stay"),
    (PrunesTooEarly, "changing::pruning_removes_only_what_finished_long_enough_ago"),
    (CountsRetriesAsFresh, "counting::counts_agree_with_lists_after_any_sequence"),
];

#[tokio::test]
async fn each_defect_fails_a_check_that_passes_without_it() {
    for &(defect, check) in DEFECTS {
        let run = async |defect| {
            let storage = async || File(tempfile::tempdir().unwrap(), defect);
            Conformance::new(storage).only(check).run().await
        };
        run(None).await.unwrap();
        let violations = run(Some(defect)).await.expect_err(&format!("{defect:?} went unnoticed"));
        assert_eq!(violations.checks().collect::<Vec<_>>(), [check]);
    }
}

struct File(TempDir, Option<Defect>);

impl Storage for File {
    type Backend = Broken;

    async fn open(&self) -> Inbox<Broken> {
        let inbox = tower_webhook_sqlite::Inbox::connect(self.0.path().join("db")).await.unwrap();
        let sound = inbox.backend();
        Inbox::on(Arc::new(Broken { sound, defect: self.1, holders: Default::default() }))
    }

    async fn store(&self) -> Arc<dyn DedupeStore> {
        Arc::new(SqliteStore::connect(self.0.path().join("db")).await.unwrap())
    }
}

struct Broken {
    sound: Arc<Sqlite>,
    defect: Option<Defect>,
    /// The newest lease of each job.
    holders: std::sync::Mutex<HashMap<i64, Lease>>,
}

impl Broken {
    fn has(&self, defect: Defect) -> bool {
        self.defect == Some(defect)
    }
}

impl Backend for Broken {
    type Attempt = BrokenAttempt;
    type Job = Job<Self>;
    type Batch = Vec<Job<Self>>;

    fn inner(job: &Job<Self>) -> &Job<Self> {
        job
    }

    async fn enqueue(&self, events: &[&NewEvent]) -> Result<Vec<Enqueued>, Error> {
        let answer = |answer| match answer {
            Enqueued::Duplicate if self.has(CallsDuplicatesStored) => Enqueued::Stored,
            Enqueued::InFlight if self.has(AcknowledgesClaimedEvents) => Enqueued::Duplicate,
            answer => answer,
        };
        Ok(self.sound.enqueue(events).await?.into_iter().map(answer).collect())
    }

    fn store(self: &Arc<Self>) -> Arc<dyn tower_webhook::DedupeStore> {
        self.sound.store()
    }

    async fn due(&self, endpoints: &[&str]) -> Result<Vec<String>, Error> {
        self.sound.due(endpoints).await
    }

    async fn lease(&self, request: &LeaseRequest<'_>) -> Result<Leases, Error> {
        let mut request = *request;
        match self.defect {
            Some(IgnoresTheByteLimit) => request.bytes = 1 << 30,
            Some(IgnoresLimits) => request.limits = Limits::default(),
            _ => {}
        }
        let mut leases = self.sound.lease(&request).await?;
        for job in &mut leases.jobs {
            self.holders.lock().unwrap().insert(job.lease.number, job.lease);
            match self.defect {
                Some(ForgetsMarks) => job.marks.clear(),
                Some(BlamesJobsThatNeverStarted) => drop(self.sound.start(&[job.lease]).await?),
                _ => {}
            }
        }
        Ok(leases)
    }

    async fn renew(&self, leases: &[Lease], duration: Duration) -> Result<Vec<Lease>, Error> {
        let duration = if self.has(RenewsNothing) { Duration::ZERO } else { duration };
        self.sound.renew(leases, duration).await
    }

    async fn start(&self, leases: &[Lease]) -> Result<Vec<Lease>, Error> {
        if self.has(StartsForFormerHolders) {
            return Ok(leases.to_vec());
        }
        self.sound.start(leases).await
    }

    fn attempt(
        self: &Arc<Self>,
        endpoint: &Arc<str>,
        leases: Vec<Lease>,
        timeout: Duration,
    ) -> BrokenAttempt {
        BrokenAttempt(self.sound.attempt(endpoint, leases, timeout), self.clone())
    }

    async fn settle(&self, settlements: &[&Settlement]) -> Result<Vec<bool>, Error> {
        let mut settlements: Vec<_> = settlements.iter().copied().cloned().collect();
        for Settlement { lease, outcome, .. } in &mut settlements {
            match (self.defect, &mut *outcome) {
                (Some(RetriesAtOnce), Disposition::Failed { delay: Some(delay), .. }) => {
                    *delay = Duration::ZERO;
                }
                (Some(CountsSnoozes), &mut Disposition::Snoozed(delay)) => {
                    *outcome = Disposition::Failed { delay: Some(delay), error: String::new() };
                }
                (Some(HandsBackToTheEnd), Disposition::HandedBack) => {
                    *outcome = Disposition::Snoozed(Duration::ZERO);
                }
                (Some(FinishesForFormerHolders), _) => {
                    *lease = self.holders.lock().unwrap()[&lease.number];
                }
                _ => {}
            }
        }
        self.sound.settle(&settlements.iter().collect::<Vec<_>>()).await
    }

    async fn recover(&self, endpoints: &[&str], most_crashes: u32) -> Result<Vec<String>, Error> {
        self.sound.recover(endpoints, most_crashes).await
    }

    async fn announce(&self, served: &[(&str, bool)]) -> Result<Vec<String>, Error> {
        self.sound.announce(served).await
    }

    async fn count_deliveries(&self, counts: &[Deliveries]) -> Result<(), Error> {
        self.sound.count_deliveries(counts).await
    }

    async fn check(&self) -> Result<(), Error> {
        self.sound.check().await
    }
}

struct BrokenAttempt(<Sqlite as Backend>::Attempt, Arc<Broken>);

impl Attempt for BrokenAttempt {
    async fn follow_up(&self, lease: Lease, event: NewEvent) -> Result<(), Error> {
        if self.1.has(StoresFollowUpsAtOnce) {
            return self.1.enqueue(&[&event]).await.map(drop);
        }
        self.0.follow_up(lease, event).await
    }

    async fn commit(self) -> Result<bool, Error> {
        self.0.commit().await
    }

    async fn roll_back(self) {
        self.0.roll_back().await;
    }

    async fn abort(&self) {
        self.0.abort().await;
    }
}

#[async_trait]
impl Records for Broken {
    async fn now(&self) -> Result<SystemTime, Error> {
        self.sound.now().await
    }

    async fn names(&self) -> Result<Vec<String>, Error> {
        self.sound.names().await
    }

    async fn paused(&self) -> Result<Vec<String>, Error> {
        self.sound.paused().await
    }

    async fn stats(&self) -> Result<Vec<Stats>, Error> {
        let mut all = self.sound.stats().await?;
        if self.has(CountsRetriesAsFresh) {
            all.iter_mut().for_each(|stats| stats.retrying = 0);
        }
        Ok(all)
    }

    async fn activity(
        &self,
        start: SystemTime,
        length: Duration,
        periods: u16,
    ) -> Result<HashMap<String, Activity>, Error> {
        self.sound.activity(start, length, periods).await
    }

    async fn deliveries(&self, since: SystemTime) -> Result<Vec<Deliveries>, Error> {
        self.sound.deliveries(since).await
    }

    async fn find(&self, selection: &Selection, mut walk: Walk) -> Result<Vec<Entry>, Error> {
        if let Some(after) = walk.after.as_mut().filter(|_| self.has(RepeatsAPagesLastEntry)) {
            after.number += 1;
        }
        self.sound.find(selection, walk).await
    }

    async fn count(&self, selection: &Selection) -> Result<u64, Error> {
        self.sound.count(selection).await
    }

    async fn containing(&self, numbers: &[i64], texts: &[Vec<u8>]) -> Result<Vec<i64>, Error> {
        let mut found = self.sound.containing(numbers, texts).await?;
        found.pop_if(|_| self.has(MissesTheLastMatch));
        Ok(found)
    }

    async fn event(&self, number: i64, bytes: u32) -> Result<Option<Event>, Error> {
        self.sound.event(number, if self.has(CutsBodies) { bytes.min(65_535) } else { bytes }).await
    }

    async fn links(&self, number: i64) -> Result<Option<Links>, Error> {
        self.sound.links(number).await
    }

    async fn change(&self, change: &Change<'_>) -> Result<u64, Error> {
        let discards = change.action == Action::Erase && self.has(OnlyDiscardsWhenErasing);
        let action = if discards { Action::Discard } else { change.action };
        self.sound.change(&Change { action, ..*change }).await
    }

    async fn set_paused(&self, name: &str, is_paused: bool) -> Result<(), Error> {
        self.sound.set_paused(name, is_paused && !self.has(NeverPauses)).await
    }

    async fn prune(
        &self,
        name: &str,
        before: SystemTime,
        from: Option<SystemTime>,
    ) -> Result<Pruned, Error> {
        let before = if self.has(PrunesTooEarly) { self.now().await? } else { before };
        self.sound.prune(name, before, from).await
    }

    async fn expire(&self) -> Result<(), Error> {
        self.sound.expire().await
    }
}
