//! Records how attempts ended, in batches.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};
use tokio_postgres::types::Type;

use super::Tally;
use super::lease::Lease;
use crate::Error;
use crate::batch::column;
use crate::database::{Database, millis};
use crate::group_commit::{GroupCommit, Write};

const RETRY_FOR: Duration = Duration::from_secs(60);
const ROUND: Duration = Duration::from_millis(25);
const PAUSE: Duration = Duration::from_millis(250);

pub(super) enum Verdict {
    Done,
    /// Done, and its own transaction has recorded that.
    Committed,
    /// Without a delay, for good.
    Failed {
        delay: Option<Duration>,
        error: String,
    },
    NotStarted,
}

pub(super) struct Settler {
    finished: GroupCommit<Finish<false>>,
    committed: GroupCommit<Finish<true>>,
    rescheduled: GroupCommit<Reschedule>,
    started: Instant,
}

impl Settler {
    pub(super) fn new(database: &Database) -> Self {
        Self {
            finished: GroupCommit::new(database),
            committed: GroupCommit::new(database),
            rescheduled: GroupCommit::new(database),
            started: Instant::now(),
        }
    }

    /// Nothing waits for a committed job to leave the queue, so those go together, in large batches.
    async fn next_round(&self) {
        let rounds = self.started.elapsed().as_nanos() / ROUND.as_nanos() + 1;
        sleep_until(self.started + ROUND.mul_f64(rounds as f64)).await;
    }

    async fn write(
        &self,
        &Lease { number, token, .. }: &Lease,
        verdict: &Verdict,
    ) -> Result<(), Error> {
        let (delay, error) = match verdict {
            Verdict::Done => return self.finished.write(Finish { number, token }).await,
            Verdict::Committed => return self.committed.write(Finish { number, token }).await,
            Verdict::Failed { delay, error } => (delay.map(millis), Some(error.clone())),
            Verdict::NotStarted => (Some(0), None),
        };
        self.rescheduled.write(Reschedule { number, token, delay, error }).await
    }
}

pub(super) async fn record(lease: Lease, verdict: Verdict) -> Tally {
    let endpoint = &lease.endpoint;
    if matches!(verdict, Verdict::Committed) && !lease.is_ordered {
        endpoint.worker.settler.next_round().await;
    }
    let give_up = Instant::now() + RETRY_FOR;
    while let Err(error) = endpoint.worker.settler.write(&lease, &verdict).await {
        if Instant::now() >= give_up {
            tracing::error!(endpoint = endpoint.name, %error, "could not record an attempt; its lease will run out");
            break;
        }
        sleep(PAUSE).await;
    }
    // The next in its lane may be due now.
    if lease.is_ordered {
        endpoint.bell.notify_one();
    }
    let none = Tally::default();
    match verdict {
        Verdict::Done | Verdict::Committed => Tally { done: 1, ..none },
        Verdict::Failed { delay: Some(_), .. } => Tally { retried: 1, ..none },
        Verdict::Failed { delay: None, .. } => Tally { failed: 1, ..none },
        Verdict::NotStarted => none,
    }
}

/// A commit that a failover lost did not make its event done, so that must run again.
struct Finish<const ONLY_DONE: bool> {
    number: i64,
    token: i64,
}

impl<const ONLY_DONE: bool> Write for Finish<ONLY_DONE> {
    type Answer = ();

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<()>, Error> {
        database
            .query(
                "SELECT webhook.finish($1, $2, $3)",
                &[
                    (&column(rows, |row| row.number), Type::INT8_ARRAY),
                    (&column(rows, |row| row.token), Type::INT8_ARRAY),
                    (&ONLY_DONE, Type::BOOL),
                ],
            )
            .await?;
        Ok(vec![(); rows.len()])
    }
}

struct Reschedule {
    number: i64,
    token: i64,
    delay: Option<i64>,
    error: Option<String>,
}

impl Write for Reschedule {
    type Answer = ();

    async fn commit(database: &Database, rows: &[&Self]) -> Result<Vec<()>, Error> {
        database
            .query(
                "SELECT webhook.reschedule($1, $2, $3, $4)",
                &[
                    (&column(rows, |row| row.number), Type::INT8_ARRAY),
                    (&column(rows, |row| row.token), Type::INT8_ARRAY),
                    (&column(rows, |row| row.delay), Type::INT8_ARRAY),
                    (&column(rows, |row| &row.error), Type::TEXT_ARRAY),
                ],
            )
            .await?;
        Ok(vec![(); rows.len()])
    }
}
