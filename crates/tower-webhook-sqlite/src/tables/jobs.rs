//! A job's row, and its ways from one status to another.

use std::time::Duration;

use rusqlite::types::{FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Connection, Result, params};
use tower_webhook_inbox::backend::{LONGEST_HISTORY, Lease};
use tower_webhook_inbox::operator::Happening;

use super::sql::micros;
use super::{Changes, Sql, lanes};

/// An enum that is stored by name.
macro_rules! stored_by_name {
    ($type:ident { $($variant:ident = $name:literal),* }) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(super) enum $type { #[default] $($variant),* }

        // Not `ToSql`, which differs between rusqlite's versions.
        impl $type {
            pub(super) fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }

        impl FromSql for $type {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                match value.as_str()? {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(FromSqlError::InvalidType),
                }
            }
        }
    };
}

stored_by_name!(Status { Queued = "queued", Done = "done", Failed = "failed", Discarded = "discarded" });
stored_by_name!(Phase { Behind = "behind", Ready = "ready", Running = "running" });

#[derive(Default)]
pub(super) struct Job {
    pub(super) number: i64,
    pub(super) event: i64,
    pub(super) endpoint: String,
    pub(super) group: i64,
    pub(super) lane: Option<[u8; 16]>,
    pub(super) received_at: i64,
    pub(super) occurred_at: Option<i64>,
    pub(super) status: Status,
    pub(super) phase: Option<Phase>,
    pub(super) due_at: i64,
    pub(super) is_retry: bool,
    pub(super) is_snoozed: bool,
    pub(super) token: Option<i64>,
    pub(super) is_started: bool,
    pub(super) is_committed: bool,
    pub(super) attempts: u32,
    pub(super) failures: u32,
    pub(super) crashes: u32,
    pub(super) happenings: i64,
    pub(super) failed_at: Option<i64>,
    pub(super) processed_at: Option<i64>,
    pub(super) last_error: Option<String>,
}

impl Job {
    pub(super) fn load(connection: &Connection, number: i64) -> Result<Option<Self>> {
        let sql = "SELECT event, endpoint, group_id, lane, received_at, status, phase, due_at, is_retry,
                is_snoozed, token, is_started, is_committed, attempts, failures, crashes, happenings,
                failed_at, processed_at, last_error, occurred_at
            FROM tower_webhook_jobs WHERE number = ?1";
        connection.row(sql, [number], |row| {
            Ok(Self {
                number,
                event: row.get(0)?,
                endpoint: row.get(1)?,
                group: row.get(2)?,
                lane: row.get(3)?,
                received_at: row.get(4)?,
                status: row.get(5)?,
                phase: row.get(6)?,
                due_at: row.get(7)?,
                is_retry: row.get(8)?,
                is_snoozed: row.get(9)?,
                token: row.get(10)?,
                is_started: row.get(11)?,
                is_committed: row.get(12)?,
                attempts: row.get(13)?,
                failures: row.get(14)?,
                crashes: row.get(15)?,
                happenings: row.get(16)?,
                failed_at: row.get(17)?,
                processed_at: row.get(18)?,
                last_error: row.get(19)?,
                occurred_at: row.get(20)?,
            })
        })
    }

    /// The job, unless it has been leased again or put back by its worker or an operator.
    pub(super) fn last_leased(connection: &Connection, lease: Lease) -> Result<Option<Self>> {
        Ok(Self::load(connection, lease.number)?.filter(|job| job.token == Some(lease.token)))
    }

    pub(super) fn is_running(&self) -> bool {
        self.phase == Some(Phase::Running)
    }

    pub(super) fn is_pending(&self) -> bool {
        self.status == Status::Queued && !self.is_running()
    }

    /// In a lane it goes behind, until the lane's head is chosen.
    pub(super) fn waiting_phase(&self) -> Phase {
        if self.lane.is_some() { Phase::Behind } else { Phase::Ready }
    }
}

impl Changes<'_> {
    /// Adds to the job's history. The job must be saved afterwards.
    pub(super) fn note(
        &self,
        job: &mut Job,
        what: Happening,
        took: Option<Duration>,
        text: Option<&str>,
    ) -> Result<()> {
        job.happenings += 1;
        self.run(
            "INSERT INTO tower_webhook_history VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
            params![job.number, job.happenings, self.now, what.as_str(), took.map(micros), text],
        )?;
        if let forgotten @ 1.. = job.happenings - LONGEST_HISTORY as i64 {
            let forget = "DELETE FROM tower_webhook_history WHERE job = ?1 AND place <= ?2";
            self.run(forget, [job.number, forgotten])?;
        }
        Ok(())
    }

    /// Queues it with a new allowance of attempts.
    pub(super) fn requeue(&mut self, job: Job, why: Happening, by: Option<&str>) -> Result<()> {
        let mut job = Job { token: None, failures: 0, crashes: 0, failed_at: None, ..job };
        self.note(&mut job, why, None, by)?;
        self.retry_at(job, self.now)
    }

    pub(super) fn retry_at(&mut self, job: Job, due_at: i64) -> Result<()> {
        self.save(Job { is_retry: true, due_at, ..job }, Status::Queued)
    }

    pub(super) fn finish(
        &mut self,
        mut job: Job,
        took: Option<Duration>,
        error: Option<&str>,
    ) -> Result<()> {
        self.note(&mut job, Happening::Done, took, error)?;
        job.last_error = error.map(String::from).or(job.last_error);
        if job.lane.is_some() && job.occurred_at.is_some() {
            lanes::mark(self, job.number)?;
        }
        self.save(job, Status::Done)
    }

    /// Writes a job that is not running any more, with this status.
    pub(super) fn save(&mut self, job: Job, status: Status) -> Result<()> {
        let is_queued = status == Status::Queued;
        let phase = is_queued.then(|| job.waiting_phase());
        let processed_at = job.processed_at.filter(|_| job.is_committed).unwrap_or(self.now);
        self.run(
            "UPDATE tower_webhook_jobs SET status = ?2, phase = ?3, due_at = ?4, is_retry = ?5,
                is_snoozed = ?6, token = ?7, attempts = ?8, failures = ?9, crashes = ?10,
                happenings = ?11, failed_at = ?12, processed_at = ?13, last_error = ?14,
                lease_until = NULL, is_started = 0, is_committed = 0
            WHERE number = ?1",
            params![
                job.number,
                status.name(),
                phase.map(Phase::name),
                job.due_at,
                job.is_retry,
                job.is_snoozed && is_queued,
                job.token,
                job.attempts,
                job.failures,
                job.crashes,
                job.happenings,
                job.failed_at.filter(|_| is_queued || status == Status::Failed),
                (!is_queued).then_some(processed_at),
                job.last_error,
            ],
        )?;
        self.left(&job);
        self.entered(&Job { status, phase, ..job });
        Ok(())
    }

    /// The job is no longer in this state.
    pub(super) fn left(&mut self, job: &Job) {
        self.count(job, job.status, -1);
        self.lanes.extend(job.lane.filter(|_| job.status == Status::Queued));
        // A job that has committed gave up its place in its group then.
        if job.is_running() && !job.is_committed {
            self.turns.stopped(job);
        }
    }

    /// The job is now in this state.
    pub(super) fn entered(&mut self, job: &Job) {
        self.count(job, job.status, 1);
        match job.phase {
            Some(Phase::Behind) => self.lanes.extend(job.lane),
            Some(Phase::Ready) => self.turns.ready(job),
            _ => {}
        }
    }
}
