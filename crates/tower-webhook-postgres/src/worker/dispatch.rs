//! One endpoint's loop: leases as much as its handlers will start soon, and starts them.

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, sleep};

use super::lease::{self, Batch, Cursor, Room};
use super::settle::{self, Verdict};
use super::slots::Ended;
use super::{Endpoint, Settings, Tally, attempt, upkeep};
use crate::Error;

const LARGEST_BATCH: usize = 512;
/// Beyond those that run: in line, or being recorded.
const MOST_AHEAD: usize = 2 * LARGEST_BATCH;
/// The line holds at most as many jobs as end in this time.
const LOOK_AHEAD: Duration = Duration::from_millis(50);
/// Jobs that have not started by then go back, for workers that are less busy.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Dispatcher {
    endpoint: Arc<Endpoint>,
    stopping: watch::Receiver<bool>,
    /// Each gives the size of its body and how it ended, once it is settled.
    jobs: JoinSet<(usize, Tally)>,
    held_bytes: usize,
    look_ahead: usize,
    measured_at: Instant,
    cursor: Cursor,
    next_recovery: Instant,
    tally: Tally,
}

impl Dispatcher {
    pub(super) fn new(endpoint: &Arc<Endpoint>, stopping: watch::Receiver<bool>) -> Self {
        Self {
            endpoint: endpoint.clone(),
            stopping,
            jobs: JoinSet::new(),
            held_bytes: 0,
            look_ahead: 0,
            measured_at: Instant::now(),
            cursor: Cursor::at_start(),
            next_recovery: Instant::now(),
            tally: Tally::default(),
        }
    }

    pub(super) async fn run(mut self) {
        let endpoint = self.endpoint.clone();
        let poll_interval = endpoint.worker.settings.poll_interval;
        let mut failures = 0;
        while !*self.stopping.borrow() {
            let pause = match self.step().await {
                Ok(true) => continue,
                Ok(false) => {
                    failures = 0;
                    poll_interval
                }
                Err(error) => {
                    tracing::warn!(endpoint = endpoint.name, %error, "could not fetch events; trying again");
                    failures = 5.min(failures + 1);
                    Duration::from_millis(100 << failures)
                }
            };
            tokio::select! {
                () = sleep(pause) => {}
                () = endpoint.bell.notified(), if failures == 0 => {}
                _ = self.stopping.changed() => {}
            }
        }
        endpoint.slots.dismiss_line();
        self.finish_all().await;
    }

    /// Works until nothing is due, and says whether there was anything.
    pub(super) async fn drain(&mut self) -> Result<bool, Error> {
        let mut worked = false;
        loop {
            (self.cursor, self.next_recovery) = (Cursor::at_start(), Instant::now());
            let before = self.tally;
            while self.step().await? {}
            if self.jobs.is_empty() && self.tally == before {
                return Ok(worked);
            }
            self.finish_all().await;
            worked = true;
        }
    }

    pub(super) fn tally(&self) -> Tally {
        self.tally
    }

    /// Leases and starts one batch, and says whether there was one.
    async fn step(&mut self) -> Result<bool, Error> {
        if Instant::now() >= self.next_recovery {
            self.recover().await?;
        }
        let Some(room) = self.wait_for_room().await else { return Ok(false) };
        let batch = lease::due(&self.endpoint, &mut self.cursor, room).await?;
        let found = !batch.is_empty();
        self.start(batch);
        Ok(found)
    }

    async fn recover(&mut self) -> Result<(), Error> {
        let period = self.endpoint.worker.settings.renewal_period();
        let start = Instant::now();
        let has_suspect = upkeep::recover(&self.endpoint).await;
        self.next_recovery = lease::next_scan(start, period);
        let mut has_suspect = has_suspect?;
        let mut turn_ends = None;
        while has_suspect && !*self.stopping.borrow() {
            let batch = lease::suspect(&self.endpoint).await?;
            let turn_ends = *turn_ends.get_or_insert_with(|| Instant::now() + period);
            has_suspect = !batch.is_empty();
            self.start(batch);
            self.finish_all().await;
            if Instant::now() >= turn_ends {
                self.next_recovery = Instant::now() + period;
                break;
            }
        }
        Ok(())
    }

    /// `None` if the worker is stopping.
    async fn wait_for_room(&mut self) -> Option<Room> {
        let Settings { concurrency, memory_budget, .. } = self.endpoint.worker.settings;
        let mut stopping = self.stopping.clone();
        let room = async {
            loop {
                while let Some(ended) = self.jobs.try_join_next() {
                    self.count(ended);
                }
                let has_memory =
                    self.held_bytes < memory_budget && self.jobs.len() < concurrency + MOST_AHEAD;
                // With half of the line left, so that slots do not stand empty during the lease.
                let low_load = self.endpoint.slots.load_under(concurrency + self.look_ahead / 2);
                let load = tokio::select! {
                    load = low_load, if has_memory => load,
                    // Also the only news of a job that panicked, and kept its slot.
                    Some(ended) = self.jobs.join_next() => {
                        self.count(ended);
                        continue;
                    }
                    else => return None,
                };
                self.measure_pace();
                let events =
                    LARGEST_BATCH.min((concurrency + self.look_ahead).saturating_sub(load));
                if events > 0 {
                    return Some(Room { events, bytes: memory_budget - self.held_bytes });
                }
            }
        };
        tokio::select! {
            biased;
            _ = stopping.wait_for(|is_stopping| *is_stopping) => None,
            room = room => room,
        }
    }

    fn measure_pace(&mut self) {
        let Ended { jobs, held } = self.endpoint.slots.take_ended();
        let elapsed = mem::replace(&mut self.measured_at, Instant::now()).elapsed();
        // Slow jobs that end together are not fast ones.
        let took = elapsed.max(held / self.endpoint.worker.settings.concurrency as u32);
        let pace = jobs as f64 * LOOK_AHEAD.div_duration_f64(took);
        // A few jobs say little about the rest.
        self.look_ahead = (pace as usize).min(4 * jobs).min(MOST_AHEAD);
    }

    fn start(&mut self, batch: Batch) {
        let leased_at = Instant::now();
        for (lease, work) in batch {
            let (ticket, stopping) =
                (self.endpoint.slots.line_up(leased_at), self.stopping.clone());
            let bytes = work.event.body().len();
            self.held_bytes += bytes;
            self.jobs.spawn(async move {
                let mut verdict = Verdict::NotStarted;
                if let Some(mut begun) = ticket.slot(leased_at + LONGEST_WAIT).await {
                    let start = Instant::now();
                    if !*stopping.borrow() {
                        verdict = attempt::run(&lease, work, &mut begun).await;
                    }
                    lease.endpoint.slots.free(start.elapsed(), begun);
                }
                (bytes, settle::record(lease, verdict).await)
            });
        }
    }

    async fn finish_all(&mut self) {
        while let Some(ended) = self.jobs.join_next().await {
            self.count(ended);
        }
    }

    fn count(&mut self, ended: Result<(usize, Tally), JoinError>) {
        // Handlers' panics are caught, so this is a backoff function's or our own.
        let (bytes, tally) = match ended.map_err(JoinError::try_into_panic) {
            Ok(ended) => ended,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            Err(Err(_cancelled)) => return,
        };
        self.held_bytes -= bytes;
        self.tally = self.tally.plus(tally);
    }
}
