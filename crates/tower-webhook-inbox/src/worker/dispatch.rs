//! One endpoint's loop: leases as much as its handlers will start soon, and settles what has ended.

use std::mem;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::{BoxFuture, OptionFuture};
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tower_webhook::internal::lock;

use super::endpoint::{Endpoint, Held, Phase};
use super::line::Line;
use super::runner::Runner;
use super::settle::{Ended, settle};
use super::{Tally, telemetry};
use crate::Error;
use crate::backend::{Backend, Lease, LeaseRequest, Leases};

const LARGEST_LEASE: usize = 512;
/// Beyond those that run: in the line, or being settled.
const MOST_AHEAD: usize = 1024;
/// The line holds at most as many jobs as end in this time.
const LOOK_AHEAD: Duration = Duration::from_millis(50);

type Leasing = BoxFuture<'static, Result<(Instant, Leases), Error>>;

pub(super) struct Dispatcher<B: Backend> {
    endpoint: Arc<Endpoint<B>>,
    line: Arc<Mutex<Line>>,
    runners: JoinSet<()>,
    ended: (UnboundedSender<Ended>, UnboundedReceiver<Ended>),
    settling: FuturesUnordered<BoxFuture<'static, (usize, Result<Tally, Error>)>>,
    leasing: Option<Leasing>,
    /// The jobs from their lease until they are settled, and the size of their bodies.
    held: usize,
    held_bytes: usize,
    pace: Pace,
    /// Jobs may be due, so the back end is to be asked.
    is_due: bool,
    look_again_at: Option<Instant>,
    /// How many leases in a row have failed.
    failures: u32,
    pub(super) tally: Tally,
}

impl<B: Backend> Dispatcher<B> {
    pub(super) fn new(endpoint: &Arc<Endpoint<B>>) -> Self {
        Self {
            endpoint: endpoint.clone(),
            line: Arc::default(),
            runners: JoinSet::new(),
            ended: unbounded_channel(),
            settling: FuturesUnordered::new(),
            leasing: None,
            held: 0,
            held_bytes: 0,
            pace: Pace::default(),
            is_due: true,
            look_again_at: None,
            failures: 0,
            tally: Tally::default(),
        }
    }

    /// Works until the endpoint is told to drain and holds nothing more.
    pub(super) async fn run(&mut self) {
        let endpoint = self.endpoint.clone();
        let mut draining = pin!(endpoint.reached(Phase::Draining));
        loop {
            tokio::select! {
                biased;
                () = &mut draining => break,
                _ = self.step() => {}
            }
        }
        while self.held > 0 || self.leasing.is_some() {
            self.hand_back_line();
            if let Err(error) = self.wait().await {
                telemetry::log_outage(&endpoint, &error, "could not hand everything back");
            }
        }
    }

    /// Works until nothing is due, and says whether there was anything.
    pub(super) async fn run_until_idle(&mut self) -> Result<bool, Error> {
        let before = self.tally.clone();
        self.is_due = true;
        while self.is_due || self.leasing.is_some() || self.held > 0 || self.look_again_at.is_some()
        {
            self.step().await?;
        }
        Ok(self.tally != before)
    }

    async fn step(&mut self) -> Result<(), Error> {
        self.start_runners();
        if self.is_due
            && self.leasing.is_none()
            && let jobs @ 1.. = self.room()
        {
            self.is_due = false;
            let bytes = self.endpoint.settings.memory_budget - self.held_bytes;
            self.leasing = Some(Box::pin(lease(self.endpoint.clone(), jobs, bytes)));
        }
        self.wait().await
    }

    /// Waits for the next thing to happen, and deals with it. It loses nothing if it is dropped.
    async fn wait(&mut self) -> Result<(), Error> {
        let stale_at = lock(&self.line).stale_at();
        tokio::select! {
            biased;
            Some(leased) = OptionFuture::from(self.leasing.as_mut()) => self.line_up(leased)?,
            Some(ended) = self.ended.1.recv() => {
                self.settle(ended);
                while let Ok(ended) = self.ended.1.try_recv() {
                    self.settle(ended);
                }
            }
            Some((bytes, tally)) = self.settling.next() => {
                self.held -= 1;
                self.held_bytes -= bytes;
                self.tally.add(tally?);
            }
            // Handlers' panics are caught, so one here is our own.
            Some(left) = self.runners.join_next() => {
                if let Err(Ok(panic)) = left.map_err(|error| error.try_into_panic()) {
                    std::panic::resume_unwind(panic);
                }
            }
            () = self.endpoint.wake.notified(), if self.failures == 0 => self.is_due = true,
            Some(()) = at(self.look_again_at) => (self.is_due, self.look_again_at) = (true, None),
            Some(()) = at(stale_at) => {
                if lock(&self.line).stale_at() == stale_at {
                    self.hand_back_line();
                }
            }
        }
        Ok(())
    }

    fn start_runners(&mut self) {
        let mut line = lock(&self.line);
        while line.runners < self.endpoint.settings.concurrency
            && let Some(jobs) = line.take(self.endpoint.handler.batch)
        {
            line.runners += 1;
            let (endpoint, line) = (self.endpoint.clone(), self.line.clone());
            self.runners.spawn(Runner { endpoint, line, ended: self.ended.0.clone() }.run(jobs));
        }
    }

    /// How many jobs to lease now.
    fn room(&mut self) -> usize {
        let Endpoint { settings, handler, .. } = &*self.endpoint;
        let running_at_most = settings.concurrency * handler.batch;
        let line = lock(&self.line);
        // With half of the line left, so that runners do not stand idle during the lease.
        if line.waiting.len() > self.pace.ahead / 2
            || self.held >= running_at_most + MOST_AHEAD
            || self.held_bytes >= settings.memory_budget
        {
            return 0;
        }
        // A job that waited in the line would count against a limit, and miss its time to start.
        let ahead =
            if settings.limits.is_set() { 0 } else { self.pace.measure(settings.concurrency) };
        let free = (settings.concurrency - line.runners) * handler.batch;
        (free + ahead).saturating_sub(line.waiting.len()).min(LARGEST_LEASE.max(handler.batch))
    }

    fn line_up(&mut self, leased: Result<(Instant, Leases), Error>) -> Result<(), Error> {
        let now = Instant::now();
        self.leasing = None;
        let (asked_at, leases) = leased.inspect_err(|error| {
            telemetry::log_outage(&self.endpoint, error, "could not fetch events; trying again");
            self.failures = 5.min(self.failures + 1);
            self.is_due = false;
            self.look_again_at = Some(now + Duration::from_millis(100 << self.failures));
        })?;
        self.failures = 0;
        self.is_due |= !leases.jobs.is_empty();
        self.look_again_at = leases.look_again_in.map(|wait| now + wait);
        let (mut line, mut renewed) = (lock(&self.line), lock(&self.endpoint.leases));
        for job in leases.jobs {
            renewed.insert(job.lease, asked_at + self.endpoint.settings.lease);
            self.held += 1;
            self.held_bytes += job.event.body().len();
            line.waiting.push_back(Held { starts_at: now + job.starts_in, job: Arc::new(job) });
        }
        Ok(())
    }

    fn hand_back_line(&mut self) {
        let waiting = mem::take(&mut lock(&self.line).waiting);
        self.is_due |= !waiting.is_empty();
        waiting.into_iter().for_each(|held| self.settle(Ended::unstarted(held)));
        self.pace = Pace::default();
    }

    fn settle(&mut self, ended: Ended) {
        if !ended.share.is_zero() {
            self.pace.jobs += 1;
            self.pace.took += ended.share;
        }
        self.settling.push(Box::pin(settle(self.endpoint.clone(), ended)));
    }
}

/// How fast jobs end, which says how many are worth leasing ahead.
#[derive(Default)]
struct Pace {
    ahead: usize,
    /// Those that have ended since the last measurement, and their handlers' time.
    jobs: usize,
    took: Duration,
}

impl Pace {
    fn measure(&mut self, concurrency: usize) -> usize {
        if self.jobs > 0 {
            let pace = (self.jobs * concurrency) as f64 * LOOK_AHEAD.div_duration_f64(self.took);
            // A few jobs say little about the rest.
            let ahead = (pace as usize).min(self.ahead + 4 * self.jobs).min(MOST_AHEAD);
            *self = Self { ahead, ..Self::default() };
        }
        self.ahead
    }
}

/// Gives the leases, and when they were asked for.
async fn lease<B: Backend>(
    endpoint: Arc<Endpoint<B>>,
    jobs: usize,
    bytes: usize,
) -> Result<(Instant, Leases), Error> {
    let Endpoint { worker, settings, .. } = &*endpoint;
    tokio::select! {
        biased;
        () = endpoint.reached(Phase::Draining) => return Ok((Instant::now(), Leases::default())),
        _ = settings.ready().then(|()| worker.gate.enter()) => {}
    }
    let request = LeaseRequest {
        endpoint: endpoint.name(),
        jobs,
        bytes,
        duration: settings.lease,
        nonce: Lease::nonce(),
        limits: settings.limits,
        is_thorough: worker.runs_until_idle,
    };
    Ok((Instant::now(), worker.backend().lease(&request).await?))
}

async fn at(time: Option<Instant>) -> Option<()> {
    sleep_until(time?).await;
    Some(())
}
