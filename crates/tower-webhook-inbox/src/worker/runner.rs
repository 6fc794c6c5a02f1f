//! A task that runs jobs from the line, one call of the handler at a time, until the line is empty.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep_until, timeout};
use tower_webhook::internal::lock;

use super::attempt::{self, Attempted, Verdict};
use super::endpoint::{Endpoint, Held, Phase};
use super::gate::Pass;
use super::line::{LONGEST_WAIT, Line};
use super::settle::Ended;
use super::telemetry;
use crate::Error;
use crate::backend::{Backend, Lease};

/// One lost lease is taken as a deploy. From this many on, an event runs with no other beside it.
const CRASHES_TO_RUN_ALONE: u32 = 2;
const PAUSE_BETWEEN_STARTS: Duration = Duration::from_millis(250);

pub(super) struct Runner<B: Backend> {
    pub(super) endpoint: Arc<Endpoint<B>>,
    pub(super) line: Arc<Mutex<Line>>,
    pub(super) ended: UnboundedSender<Ended>,
}

impl<B: Backend> Runner<B> {
    pub(super) async fn run(self, first: Vec<Held>) {
        let mut next = Some(first);
        while let Some(jobs) = next {
            match self.wait_for_turn(&jobs).await {
                Some(pass) => self.run_in_parts(jobs, &pass).await,
                None => self.report(jobs, Verdict::HandedBack.into(), None),
            }
            let mut line = lock(&self.line);
            next = line.take(self.endpoint.handler.batch);
            line.runners -= usize::from(next.is_none());
        }
    }

    /// `None` if the jobs are to go back.
    async fn wait_for_turn(&self, jobs: &[Held]) -> Option<Pass> {
        let Endpoint { worker, settings, .. } = &*self.endpoint;
        let starts_at = jobs.iter().map(|held| held.starts_at).max()?;
        if starts_at > Instant::now() {
            sleep_until(starts_at).await;
        }
        let enter = async {
            timeout(LONGEST_WAIT, settings.ready()).await.ok()?;
            if jobs[0].job.crashes >= CRASHES_TO_RUN_ALONE {
                // The others end by their own timeouts. If it gave way, new ones would always be running.
                Some(worker.gate.enter_alone().await)
            } else {
                timeout(LONGEST_WAIT, worker.gate.enter()).await.ok()
            }
        };
        tokio::select! {
            biased;
            pass = enter => pass,
            () = self.endpoint.reached(Phase::Draining) => None,
        }
    }

    /// Halves a batch that fails, so that one bad event fails alone.
    async fn run_in_parts(&self, jobs: Vec<Held>, pass: &Pass) {
        // Each part comes with how its jobs last ended, if they are to be announced.
        let has_crashed = jobs[0].job.crashes > 0;
        let mut parts = vec![(jobs, has_crashed.then(|| Verdict::HandedBack.into()))];
        while let Some((mut part, before)) = parts.pop() {
            if let Some(before) = before {
                part = Box::pin(self.announce_start(part, before)).await;
            }
            if part.is_empty() {
                continue;
            }
            let attempted = attempt::run(&self.endpoint, &part).await;
            if matches!(attempted.verdict, Verdict::Failed(_)) && part.len() > 1 {
                let halves = [part.split_off(part.len() / 2), part];
                parts.extend(halves.map(|half| (half, Some(attempted.clone()))));
            } else {
                self.report(part, attempted, Some(pass));
            }
        }
    }

    /// Keeps the jobs that are still to be done, and from here on a crash counts against them. The
    /// others end as they did `before`, so that one which was committed keeps its error.
    async fn announce_start(&self, jobs: Vec<Held>, before: Attempted) -> Vec<Held> {
        let leases: Vec<_> = jobs.iter().map(|held| held.job.lease).collect();
        let ours_until = self.endpoint.ours_until(&jobs);
        let started: HashMap<_, _> = match self.start(&leases, ours_until).await {
            Ok(started) => started.into_iter().map(|lease| (lease.number, lease)).collect(),
            Err(error) => {
                telemetry::log_outage(&self.endpoint, &error, "put off a job");
                self.report(jobs, Verdict::Snoozed(LONGEST_WAIT).into(), None);
                return Vec::new();
            }
        };
        let (mut kept, gone): (Vec<_>, _) =
            jobs.into_iter().partition(|held| started.contains_key(&held.job.lease.number));
        self.report(gone, before, None);
        let mut renewed = lock(&self.endpoint.leases);
        for Held { job, .. } in &mut kept {
            // A renewal that came just after the start has taken the old lease for lost.
            let until = renewed.remove(&job.lease).map_or(ours_until, |time| time.max(ours_until));
            Arc::make_mut(job).lease = started[&job.lease.number];
            renewed.insert(job.lease, until);
        }
        kept
    }

    /// A start whose answer is lost may have taken effect, and would then pass for a crash. So it is
    /// repeated for as long as the leases last, unless the worker is to report an outage.
    async fn start(&self, leases: &[Lease], mut until: Instant) -> Result<Vec<Lease>, Error> {
        if self.endpoint.worker.runs_until_idle {
            until = until.min(Instant::now() + 8 * PAUSE_BETWEEN_STARTS);
        }
        loop {
            let answer = self.endpoint.worker.backend().start(leases).await;
            let again_at = Instant::now() + PAUSE_BETWEEN_STARTS;
            match answer {
                Err(error) if !error.is_permanent() && again_at < until => {
                    telemetry::log_outage(&self.endpoint, &error, "could not start a job");
                    sleep_until(again_at).await;
                }
                answer => return answer,
            }
        }
    }

    fn report(&self, jobs: Vec<Held>, attempted: Attempted, pass: Option<&Pass>) {
        let share = attempted.took / jobs.len().max(1) as u32;
        for held in jobs {
            let (attempted, _pass) = (attempted.clone(), pass.cloned());
            let _ = self.ended.send(Ended { held, attempted, share, _pass });
        }
    }
}
