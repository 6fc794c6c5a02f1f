//! Whose turn it is. Groups wait in a line for fresh jobs and in one for retries. A group whose jobs
//! are due later stands further back, and one at a limit is held aside, so a lease looks at neither.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use rusqlite::{Connection, Result, params};

use super::Sql;
use super::jobs::Job;

const FREE: i64 = 0;
const HELD_BY_RATE: i64 = -1;

/// What changes to jobs mean for their groups.
#[derive(Default)]
pub(super) struct Changed {
    /// The first job that became ready, as its due time and number.
    ready: BTreeMap<(String, i64, bool), (i64, i64)>,
    stopped: BTreeMap<String, BTreeSet<i64>>,
}

impl Changed {
    pub(super) fn ready(&mut self, job: &Job) {
        let place = (job.due_at, job.number);
        let first = self.ready.entry((job.endpoint.clone(), job.group, job.is_retry));
        first.and_modify(|first| *first = place.min(*first)).or_insert(place);
    }

    pub(super) fn stopped(&mut self, job: &Job) {
        self.stopped.entry(job.endpoint.clone()).or_default().insert(job.group);
    }

    pub(super) fn write(&self, connection: &Connection, now: i64) -> Result<()> {
        for ((endpoint, group, is_retry), (due_at, number)) in &self.ready {
            // A job that has waited long, as behind its lane's head, gives its group no extra turn.
            connection.run(
                "INSERT INTO tower_webhook_turns VALUES (?1, ?2, ?3, 0, ?4, ?5)
                ON CONFLICT (endpoint, group_id, is_retry) DO UPDATE SET next_at = ?4, next_job = ?5
                WHERE hold >= 0 AND next_at > ?4",
                params![endpoint, group, is_retry, now.max(*due_at), number],
            )?;
        }
        for (endpoint, groups) in &self.stopped {
            let is_any_held = "SELECT EXISTS (
                SELECT 1 FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
                WHERE endpoint = ?1 AND hold > 0
            )";
            if !connection.one::<bool>(is_any_held, params![endpoint])? {
                continue;
            }
            for group in groups {
                connection.run(
                    "UPDATE tower_webhook_turns SET hold = 0
                    WHERE endpoint = ?1 AND group_id = ?2 AND +hold > 0",
                    params![endpoint, group],
                )?;
            }
        }
        Ok(())
    }
}

/// A job that waits in a group.
#[derive(Clone, Copy)]
pub(super) struct Waiting {
    pub(super) due_at: i64,
    pub(super) number: i64,
}

/// A group's place in one of the two lines.
pub(super) struct Turn {
    pub(super) group: i64,
    is_retry: bool,
    /// Its next ready jobs, as far as they have been read.
    jobs: VecDeque<Waiting>,
    is_read_out: bool,
}

/// The lines of one endpoint.
#[derive(Clone, Copy)]
pub(super) struct Turns<'a> {
    pub(super) connection: &'a Connection,
    pub(super) endpoint: &'a str,
    pub(super) now: i64,
}

impl Turns<'_> {
    /// The first groups of a line that may have a job which is due.
    pub(super) fn front(self, is_retry: bool, most: usize) -> Result<VecDeque<Turn>> {
        let mut statement = self.connection.prepare_cached(
            "SELECT group_id FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
            WHERE endpoint = ?1 AND hold = 0 AND is_retry = ?2 AND next_at <= ?3
            ORDER BY next_at, next_job",
        )?;
        let turns = statement.query_map(params![self.endpoint, is_retry, self.now], |row| {
            Ok(Turn { group: row.get(0)?, is_retry, jobs: VecDeque::new(), is_read_out: false })
        })?;
        turns.take(most).collect()
    }

    /// The group's next ready job, due or not. If it must read, it reads `ahead` jobs.
    pub(super) fn next_job(self, turn: &mut Turn, ahead: usize) -> Result<Option<Waiting>> {
        if turn.jobs.is_empty() && !turn.is_read_out {
            let mut statement = self.connection.prepare_cached(
                "SELECT due_at, number FROM tower_webhook_jobs INDEXED BY tower_webhook_ready
                WHERE phase = 'ready' AND endpoint = ?1 AND is_retry = ?2 AND group_id = ?3
                ORDER BY due_at, number",
            )?;
            let jobs = statement
                .query_map(params![self.endpoint, turn.is_retry, turn.group], |row| {
                    Ok(Waiting { due_at: row.get(0)?, number: row.get(1)? })
                })?;
            turn.jobs = jobs.take(ahead).collect::<Result<_>>()?;
            turn.is_read_out = turn.jobs.len() < ahead;
        }
        Ok(turn.jobs.front().copied())
    }

    /// Sends the group to the back of its line, or further if its next job is due later.
    pub(super) fn send_back(self, mut turn: Turn, place: i64) -> Result<()> {
        match self.next_job(&mut turn, 1)? {
            Some(job) if job.due_at > self.now => self.set(&turn, FREE, job.due_at, job.number),
            // Before the jobs that arrive in this same microsecond, and in the order of this call.
            Some(_) => self.set(&turn, FREE, self.now, i64::MIN + place),
            None => {
                let sql = "DELETE FROM tower_webhook_turns
                    WHERE endpoint = ?1 AND group_id = ?2 AND is_retry = ?3";
                self.connection
                    .run(sql, params![self.endpoint, turn.group, turn.is_retry])
                    .map(drop)
            }
        }
    }

    /// Holds the group aside until one of its running jobs stops.
    pub(super) fn hold_while_running(self, turn: &Turn, running: u32) -> Result<()> {
        self.set(turn, running.max(1).into(), self.now, 0)
    }

    /// Holds the group aside until its rate lets it start another job.
    pub(super) fn hold_until(self, turn: &Turn, start: i64) -> Result<()> {
        self.set(turn, HELD_BY_RATE, start, 0)
    }

    /// Frees the groups that run fewer jobs than `concurrency`, or that may start one by `start`.
    pub(super) fn release(self, concurrency: i64, start: i64) -> Result<()> {
        self.connection.run(
            "UPDATE tower_webhook_turns INDEXED BY tower_webhook_turns_in_order SET hold = 0
            WHERE endpoint = ?1 AND hold > 0 AND hold < ?2",
            params![self.endpoint, concurrency],
        )?;
        let sql = "UPDATE tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
            SET hold = 0, next_at = min(next_at, ?3)
            WHERE endpoint = ?1 AND hold = -1 AND is_retry IN (0, 1) AND next_at <= ?2";
        self.connection.run(sql, params![self.endpoint, start, self.now]).map(drop)
    }

    /// When the first group that a rate holds may start a job.
    pub(super) fn first_release(self) -> Result<Option<i64>> {
        let sql =
            "SELECT min(next_at) FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
            WHERE endpoint = ?1 AND hold = -1 AND is_retry = ?2";
        let first =
            |is_retry| self.connection.one::<Option<i64>>(sql, params![self.endpoint, is_retry]);
        Ok([first(false)?, first(true)?].into_iter().flatten().min())
    }

    /// Whether a job is due, even if a limit holds it back.
    pub(super) fn has_due_job(self) -> Result<bool> {
        self.connection.one(
            "SELECT EXISTS (
                SELECT 1 FROM (
                    SELECT group_id, is_retry FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
                    WHERE endpoint = ?1 AND hold = 0 AND is_retry IN (0, 1) AND next_at <= ?2
                    UNION ALL
                    SELECT group_id, is_retry FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
                    WHERE endpoint = ?1 AND hold > 0
                    UNION ALL
                    SELECT group_id, is_retry FROM tower_webhook_turns INDEXED BY tower_webhook_turns_in_order
                    WHERE endpoint = ?1 AND hold = -1
                ) t CROSS JOIN tower_webhook_jobs j INDEXED BY tower_webhook_ready
                WHERE j.phase = 'ready' AND j.endpoint = ?1 AND j.is_retry = t.is_retry
                    AND j.group_id = t.group_id AND j.due_at <= ?2
            )",
            params![self.endpoint, self.now],
        )
    }

    fn set(self, turn: &Turn, hold: i64, next_at: i64, next_job: i64) -> Result<()> {
        let sql = "UPDATE tower_webhook_turns SET hold = ?4, next_at = ?5, next_job = ?6
            WHERE endpoint = ?1 AND group_id = ?2 AND is_retry = ?3";
        let values = params![self.endpoint, turn.group, turn.is_retry, hold, next_at, next_job];
        self.connection.run(sql, values).map(drop)
    }
}

impl Turn {
    /// Its next job is now running.
    pub(super) fn took_job(&mut self) {
        self.jobs.pop_front();
    }
}
