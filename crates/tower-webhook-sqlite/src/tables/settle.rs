//! What becomes of a lease: it is renewed, committed, settled or taken back.

use std::time::Duration;

use rusqlite::{Connection, Result, params};
use tower_webhook_inbox::backend::{CRASH_ERROR, Disposition, Lease, Settlement};
use tower_webhook_inbox::operator::Happening;

use super::jobs::{Job, Status};
use super::sql::{micros, now};
use super::{Changes, Sql};

const MOST_RECOVERED: usize = 1000;

pub(crate) fn renew(changes: &Changes<'_>, lease: Lease, duration: Duration) -> Result<bool> {
    let sql = "UPDATE tower_webhook_jobs SET lease_until = ?3
        WHERE number = ?1 AND token = ?2 AND phase = 'running'";
    Ok(changes.run(sql, [lease.number, lease.token, changes.now + micros(duration)])? == 1)
}

pub(crate) fn start(changes: &Changes<'_>, lease: Lease) -> Result<bool> {
    let sql = "UPDATE tower_webhook_jobs SET is_started = 1
        WHERE number = ?1 AND token = ?2 AND phase = 'running' AND NOT is_committed";
    Ok(changes.run(sql, [lease.number, lease.token])? == 1)
}

/// Whether the lease holds a job that is not done.
pub(crate) fn holds(connection: &Connection, lease: Lease) -> Result<bool> {
    Ok(Job::last_leased(connection, lease)?
        .is_some_and(|job| job.is_running() && !job.is_committed))
}

/// Marks the job done, if the lease holds it. The rest waits for its settlement, which many share.
pub(crate) fn commit(changes: &mut Changes<'_>, lease: Lease) -> Result<bool> {
    let job = Job::last_leased(changes, lease)?;
    let Some(job) = job.filter(|job| job.is_running() && !job.is_committed) else {
        return Ok(false);
    };
    let sql = "UPDATE tower_webhook_jobs SET is_committed = 1, processed_at = ?2 WHERE number = ?1";
    changes.run(sql, [lease.number, changes.now])?;
    changes.turns.stopped(&job);
    Ok(true)
}

/// Says whether the job is now done.
pub(crate) fn settle(changes: &mut Changes<'_>, settlement: &Settlement) -> Result<bool> {
    let Some(job) = Job::last_leased(changes, settlement.lease)? else { return Ok(false) };
    let (outcome, took, now) = (&settlement.outcome, Some(settlement.took), changes.now);
    if job.status == Status::Done {
        return Ok(true);
    }
    if job.is_committed || *outcome == Disposition::Done {
        let error =
            if let Disposition::Failed { error, .. } = outcome { Some(&**error) } else { None };
        return changes.finish(job, took, error).map(|()| true);
    }
    if !job.is_running() {
        return Ok(false);
    }
    let (job, uncounted) = (Job { token: None, ..job }, job.attempts.saturating_sub(1));
    match outcome {
        Disposition::Done | Disposition::Committed => {}
        Disposition::Failed { delay, error } => {
            let mut job = Job {
                failures: job.failures + 1,
                crashes: 0,
                is_snoozed: false,
                failed_at: Some(now),
                last_error: Some(error.clone()),
                ..job
            };
            changes.note(&mut job, Happening::Failed, took, Some(error))?;
            match delay {
                Some(delay) => changes.retry_at(job, now + micros(*delay))?,
                None => changes.save(job, Status::Failed)?,
            }
        }
        Disposition::Snoozed(delay) => {
            let job = Job { attempts: uncounted, crashes: 0, is_snoozed: true, ..job };
            changes.retry_at(job, now + micros(*delay))?;
        }
        Disposition::HandedBack => {
            changes.save(Job { attempts: uncounted, ..job }, Status::Queued)?
        }
    }
    Ok(false)
}

/// Some of the jobs whose leases have run out.
pub(crate) fn lapsed(connection: &Connection, endpoints: &[String]) -> Result<Vec<i64>> {
    let sql = "SELECT number FROM tower_webhook_jobs INDEXED BY tower_webhook_running
        WHERE phase = 'running' AND endpoint = ?1 AND lease_until <= ?2";
    let mut numbers = Vec::new();
    for endpoint in endpoints {
        numbers.extend(connection.column::<i64>(sql, params![endpoint, now()])?);
    }
    numbers.truncate(MOST_RECOVERED);
    Ok(numbers)
}

/// Takes them back, and gives the endpoint of each. They keep their tokens, so a late success still counts.
pub(crate) fn recover(
    changes: &mut Changes<'_>,
    endpoints: &[String],
    most_crashes: u32,
) -> Result<Vec<String>> {
    let mut recovered = Vec::new();
    for number in lapsed(changes, endpoints)? {
        let Some(mut job) = Job::load(changes, number)? else { continue };
        recovered.push(job.endpoint.clone());
        if job.is_committed {
            changes.finish(job, None, None)?;
            continue;
        }
        job.is_snoozed = false;
        job.crashes += u32::from(job.is_started || job.crashes == 0);
        if job.is_started {
            job.last_error = Some(CRASH_ERROR.into());
            changes.note(&mut job, Happening::Crashed, None, Some(CRASH_ERROR))?;
        }
        if job.crashes >= most_crashes {
            changes.save(Job { failed_at: Some(changes.now), ..job }, Status::Failed)?;
        } else {
            changes.retry_at(job, changes.now)?;
        }
    }
    Ok(recovered)
}
