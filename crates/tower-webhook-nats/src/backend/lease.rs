//! Turns deliveries into leases.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::{EventRow, Lease, LeaseRequest, Leased, Leases, MOST_CRASHES};

use super::JetStream;
use super::settle::Hold;
use crate::cluster::api::TIMEOUT;
use crate::cluster::document::contend;
use crate::jobs::Queue;
use crate::jobs::consumer::{ACK_WAIT, Delivery, LONGEST_SLEEP};
use crate::jobs::scan::Scan;
use crate::keys::{MISSING_PART, Record, State};
use crate::{Error, all_of, try_all_of};

/// How many pulls in a row may bring only jobs that are not due, before a call ends.
const MOST_ROUNDS: usize = 8;

/// What became of a delivery.
enum Verdict {
    Leased(Box<Leased>),
    /// It could have been leased.
    Due,
    Wait(Duration),
    /// Its job is done, or a newer message holds it.
    Obsolete,
}

impl JetStream {
    pub(super) async fn take(&self, request: &LeaseRequest<'_>) -> Result<Leases, Error> {
        let mut leases = Leases::default();
        if self.is_paused(request.endpoint).await? {
            return Ok(leases);
        }
        let (start, mut left) = (Instant::now(), *request);
        let mut queues = self.cluster.queues(request.endpoint);
        for round in 1.. {
            let jobs = match self.take_once(&left, &mut queues).await {
                Err(error) if leases.jobs.is_empty() => return Err(error),
                jobs => jobs.unwrap_or_default(),
            };
            left.jobs -= jobs.len();
            left.bytes =
                left.bytes.saturating_sub(jobs.iter().map(|job| job.event.body().len()).sum());
            leases.jobs.extend(jobs);
            if left.jobs == 0 || left.bytes == 0 {
                break;
            }
            if !request.is_thorough {
                if !leases.jobs.is_empty() {
                    break;
                } else if queues.is_empty() {
                    leases.look_again_in = self.time_since_made_due(request.endpoint);
                    break;
                } else if round >= MOST_ROUNDS {
                    leases.look_again_in = Some(Duration::ZERO);
                    break;
                }
            } else if queues.is_empty() {
                queues = self.wake_overlooked(request.endpoint).await?;
                if queues.is_empty() {
                    break;
                } else if start.elapsed() > 3 * ACK_WAIT {
                    return Err(Error::new("JetStream does not deliver a job that is due"));
                }
            }
        }
        Ok(leases)
    }

    /// Pulls once from as many of the queues as it takes, and drops those that are empty or failing.
    async fn take_once(
        &self,
        request: &LeaseRequest<'_>,
        queues: &mut Vec<Queue>,
    ) -> Result<Vec<Leased>, Error> {
        fastrand::shuffle(queues);
        let asked = queues.split_off(queues.len().saturating_sub(request.jobs));
        let share = |index| (request.jobs + index) / asked.len();
        let bytes = request.bytes / asked.len().max(1);
        let pulls: Vec<_> = (asked.iter().enumerate())
            .map(|(index, queue)| self.consumers.pull(queue, share(index), bytes))
            .collect();
        let (mut deliveries, mut failure) = (Vec::new(), None);
        for (queue, pulled) in asked.iter().zip(all_of(pulls).await) {
            let pulled = pulled.map_err(|error| failure = Some(error)).unwrap_or_default();
            queues.extend((!pulled.is_empty()).then(|| queue.clone()));
            deliveries.extend(pulled);
        }
        deliveries.sort_by_key(|Delivery { job, .. }| (job.received_at, job.place.number()));

        let (mut bytes, mut calls) = (0, Vec::new());
        for delivery in &deliveries {
            calls.push(self.take_delivery(delivery, request, bytes < request.bytes));
            bytes += delivery.job.size();
        }
        let mut jobs = Vec::new();
        for taken in all_of(calls).await {
            jobs.extend(taken.map_err(|error| failure = Some(error)).unwrap_or_default());
        }
        // One partition's outage must not hold up the others.
        failure.filter(|_| jobs.is_empty()).map_or(Ok(jobs), Err)
    }

    async fn take_delivery(
        &self,
        delivery: &Delivery,
        request: &LeaseRequest<'_>,
        has_room: bool,
    ) -> Result<Option<Leased>, Error> {
        if !has_room {
            self.answer(delivery, &Verdict::Due, request.duration).await;
            return Ok(None);
        }
        let verdict = self.examine(delivery, Some(request), MOST_CRASHES).await?;
        self.answer(delivery, &verdict, request.duration).await;
        let Verdict::Leased(leased) = verdict else { return Ok(None) };
        lock(&self.holds).insert(leased.lease, Hold::new(&delivery.job, Some(&delivery.reply)));
        Ok(Some(*leased))
    }

    /// Those of the endpoints that may have a due job. Only a delivery can show that.
    pub(super) async fn peek_at_all(
        &self,
        endpoints: &[&str],
        most_crashes: u32,
    ) -> Result<Vec<String>, Error> {
        let peeks: Vec<_> = endpoints.iter().map(|name| self.peek_at(name, most_crashes)).collect();
        let mut peeked = all_of(peeks).await.into_iter().flatten().collect::<Vec<_>>();
        if peeked.iter().any(Result::is_ok) {
            peeked.retain(Result::is_ok);
        }
        let mut due = peeked.into_iter().collect::<Result<Vec<_>, _>>()?;
        due.dedup();
        Ok(due)
    }

    /// The endpoint once for each queue with a due job, and each failure.
    async fn peek_at(&self, endpoint: &str, most_crashes: u32) -> Vec<Result<String, Error>> {
        let queues = match self.is_paused(endpoint).await {
            Ok(true) => Vec::new(),
            Ok(false) => self.cluster.queues(endpoint),
            Err(error) => return vec![Err(error)],
        };
        let peeks: Vec<_> = queues.iter().map(|queue| self.peek(queue, most_crashes)).collect();
        let named = |peeked: Result<bool, _>| peeked.map(|is_due| is_due.then(|| endpoint.into()));
        all_of(peeks).await.into_iter().filter_map(|peeked| named(peeked).transpose()).collect()
    }

    async fn peek(&self, queue: &Queue, most_crashes: u32) -> Result<bool, Error> {
        for _ in 0..MOST_ROUNDS {
            let Some(delivery) = self.consumers.pull(queue, 1, 0).await?.pop() else {
                return Ok(false);
            };
            let verdict = self.examine(&delivery, None, most_crashes).await?;
            self.answer(&delivery, &verdict, Duration::ZERO).await;
            if matches!(verdict, Verdict::Due) {
                break;
            }
        }
        Ok(true)
    }

    /// Looks at the job's record, takes back a lease that has run out, and leases it if that is asked for.
    async fn examine(
        &self,
        Delivery { job, .. }: &Delivery,
        request: Option<&LeaseRequest<'_>>,
        most_crashes: u32,
    ) -> Result<Verdict, Error> {
        let (cluster, place, start) = (&*self.cluster, &job.place, Instant::now());
        let (document, number) = (cluster.record(&place.key), place.number());
        loop {
            let seen = document.read::<Record>().await?;
            let mut record = seen.as_ref().map_or_default(|seen| seen.value.clone());
            let is_other = record.number.is_some_and(|known| known != number);
            if is_other && place.queue.find(cluster, &place.key).await? > Some(place.sequence) {
                return Ok(Verdict::Obsolete);
            }
            let now = cluster.now();
            if is_other && record.lacks_a_part() {
                // That was an older message's fault, and may have been found after this one was sent.
                record = Record { error: None, ..record.queued_anew(now) };
            }
            let wait = record.time().duration_since(now).ok().filter(|wait| !wait.is_zero());
            let has_lapsed = record.state == State::Running && wait.is_none();
            if has_lapsed {
                record = record.taken_back(now, most_crashes);
            }
            let is_old = seen.as_ref().is_some_and(|seen| cluster.is_aging(seen));
            let mut must_write = has_lapsed || is_other || is_old;
            let verdict = match (record.state, wait, request) {
                (State::Done, Some(_), _) => return Ok(Verdict::Obsolete),
                // It may just have been queued anew, so a write must prove that this is current.
                (State::Done, None, _) => {
                    must_write = true;
                    Verdict::Obsolete
                }
                (State::Failed, ..) => Verdict::Wait(LONGEST_SLEEP),
                (_, Some(wait), _) => Verdict::Wait(wait),
                (_, None, None) => Verdict::Due,
                (_, None, Some(request)) => {
                    must_write = true;
                    let row = job.event(cluster, usize::MAX).await?;
                    self.lease_as(&mut record, row, number, request)
                }
            };
            (record.partition, record.number) = (place.queue.partition, Some(number));
            if !must_write || document.write(seen.as_ref(), &record).await? {
                if has_lapsed {
                    *lock(&self.taken_back).entry(place.queue.endpoint.clone()).or_default() += 1;
                }
                return Ok(verdict);
            }
            contend(start).await?;
        }
    }

    fn lease_as(
        &self,
        record: &mut Record,
        row: Option<EventRow>,
        number: i64,
        request: &LeaseRequest<'_>,
    ) -> Verdict {
        let now = self.cluster.now();
        let Some(row) = row else {
            *record = record.at(State::Failed, now);
            record.error = Some(MISSING_PART.into());
            return Verdict::Wait(LONGEST_SLEEP);
        };
        let lease = Lease { number, token: request.nonce ^ number };
        *record = record.at(State::Running, now + request.duration);
        record.token = Some(lease.token.to_string());
        record.attempts += 1;
        (record.is_started, record.is_snoozed) = (false, false);
        Verdict::Leased(Box::new(Leased {
            lease,
            event: row.into(),
            attempt: record.attempts,
            failures: record.failures,
            crashes: record.crashes,
            starts_in: Duration::ZERO,
            marks: Vec::new(),
        }))
    }

    async fn answer(&self, Delivery { job, reply }: &Delivery, verdict: &Verdict, lease: Duration) {
        let (place, reply) = (&job.place, Some(reply.as_str()));
        match verdict {
            // It comes again by itself before a longer lease ends.
            Verdict::Leased(_) if lease >= ACK_WAIT => {}
            Verdict::Leased(_) => self.consumers.redeliver(place, reply, lease).await,
            Verdict::Wait(wait) => self.consumers.redeliver(place, reply, *wait).await,
            Verdict::Obsolete => self.consumers.acknowledge(place, reply).await,
            Verdict::Due => {
                self.consumers.redeliver(place, reply, Duration::ZERO).await;
                self.note_due(&place.queue.endpoint);
            }
        }
    }

    /// How long to wait for a job that is on its way to the consumer. It doubles from call to call.
    fn time_since_made_due(&self, endpoint: &str) -> Option<Duration> {
        lock(&self.made_due).get(endpoint).map(Instant::elapsed).filter(|time| *time < TIMEOUT)
    }

    /// Reads each job's record, and gives the queues with one that is due but was not delivered.
    async fn wake_overlooked(&self, endpoint: &str) -> Result<Vec<Queue>, Error> {
        let wakes = self.cluster.queues(endpoint).into_iter().map(|queue| async move {
            let (mut scan, mut is_due) = (Scan::new(&self.cluster, &queue, 1..=u64::MAX), false);
            while let jobs = scan.step(|_| true).await?
                && !jobs.is_empty()
            {
                for (job, record) in jobs {
                    let can_run = matches!(record.state, State::Queued | State::Running);
                    if can_run && record.time() <= self.cluster.now() {
                        self.consumers.redeliver(&job.place, None, Duration::ZERO).await;
                        is_due = true;
                    }
                }
            }
            if is_due {
                sleep(Duration::from_millis(5)).await;
            }
            Ok(is_due.then_some(queue))
        });
        Ok(try_all_of(wakes).await?.into_iter().flatten().collect())
    }
}
