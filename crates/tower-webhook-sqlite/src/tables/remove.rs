//! Pruning, erasing and expiry. SQLite overwrites what they free, and uses the space again.

use std::collections::BTreeSet;
use std::time::SystemTime;

use rusqlite::{Connection, Result, params};
use tower_webhook_inbox::backend::{KEEP_DELIVERIES, Pruned};

use super::jobs::{Job, Status};
use super::sql::{HOUR, micros, stamp, time};
use super::{Changes, Sql, events};

/// Receiving waits for a batch, so it is small.
const MOST_ROWS: usize = 256;
const MOST_BYTES: i64 = 8 * 1024 * 1024;

/// The next jobs that finished before `before`.
pub(crate) fn prunable(
    connection: &Connection,
    endpoint: &str,
    before: SystemTime,
    from: Option<SystemTime>,
) -> Result<Vec<i64>> {
    connection.column(
        "SELECT number FROM tower_webhook_jobs INDEXED BY tower_webhook_jobs_by_status
        WHERE endpoint = ?1 AND status IN ('done', 'discarded')
            AND received_at >= ?2 AND received_at < ?3 AND processed_at < ?3
        ORDER BY received_at LIMIT ?4",
        params![endpoint, from.map_or(0, stamp), stamp(before), MOST_ROWS as i64],
    )
}

/// Removes those of them that were not replayed meanwhile.
pub(crate) fn prune(
    changes: &mut Changes<'_>,
    numbers: &[i64],
    before: SystemTime,
) -> Result<Pruned> {
    let (mut pruned, mut bytes) = (Pruned::default(), 0);
    for &number in numbers {
        let Some(job) = Job::load(changes, number)? else { continue };
        pruned.reached = Some(time(job.received_at));
        let is_finished = matches!(job.status, Status::Done | Status::Discarded);
        if is_finished && job.processed_at.is_some_and(|at| at < stamp(before)) {
            remove_job(changes, &job)?;
            pruned.jobs += 1;
            if events::jobs(changes, job.event)?.is_empty() {
                bytes += remove_event(changes, job.event, job.received_at)?;
            }
        }
        if bytes >= MOST_BYTES {
            return Ok(pruned);
        }
    }
    // Another process may have removed the whole batch.
    let reached = pruned.reached.or(Some(time(0))).filter(|_| numbers.len() == MOST_ROWS);
    Ok(Pruned { reached, ..pruned })
}

/// Gives how many of the jobs there were.
pub(super) fn erase(changes: &mut Changes<'_>, numbers: &[i64]) -> Result<u64> {
    let (mut found, mut erased) = (0, BTreeSet::new());
    for &number in numbers {
        if let Some(job) = Job::load(changes, number)? {
            found += 1;
            erased.insert(job.event);
        }
    }
    if found > 0 {
        changes.run("UPDATE tower_webhook_state SET erasures = erasures + 1", [])?;
    }
    for event in erased {
        for number in events::jobs(changes, event)? {
            let Some(job) = Job::load(changes, number)? else { continue };
            remove_job(changes, &job)?;
            changes.run("DELETE FROM tower_webhook_marks WHERE lane = ?1", [job.lane])?;
        }
        remove_event(changes, event, changes.now)?;
    }
    Ok(found)
}

/// How many erasures there have ever been, by any process.
pub(crate) fn erasures(connection: &Connection) -> Result<i64> {
    connection.one("SELECT erasures FROM tower_webhook_state", [])
}

fn remove_job(changes: &mut Changes<'_>, job: &Job) -> Result<()> {
    changes.run("DELETE FROM tower_webhook_jobs WHERE number = ?1", [job.number])?;
    changes.run("DELETE FROM tower_webhook_history WHERE job = ?1", [job.number])?;
    changes.counts(job).arrived(job.received_at, -1);
    changes.left(job);
    Ok(())
}

/// Its key stays for its retention from `since`. Gives the size of its body.
fn remove_event(changes: &Changes<'_>, event: i64, since: i64) -> Result<i64> {
    let sql = "SELECT key, retention, bytes FROM tower_webhook_events WHERE number = ?1";
    let row: Option<([u8; 16], i64, i64)> = changes.row(sql, [event], |row| row.try_into())?;
    let Some((key, retention, bytes)) = row else { return Ok(0) };
    changes.run("DELETE FROM tower_webhook_events WHERE number = ?1", [event])?;
    let keep = "UPDATE tower_webhook_keys SET event = NULL, expires_at = ?2 WHERE key = ?1";
    changes.run(keep, params![key, since + retention])?;
    Ok(bytes)
}

/// Removes a batch of all that has expired, and says whether there may be more.
pub(crate) fn expire(changes: &Changes<'_>) -> Result<bool> {
    let mut has_more = false;
    for (table, key) in [("keys", "key"), ("marks", "lane, type"), ("rates", "endpoint, group_id")]
    {
        let sql = format!(
            "DELETE FROM tower_webhook_{table} WHERE ({key}) IN (
                SELECT {key} FROM tower_webhook_{table} WHERE expires_at <= ?1 LIMIT {MOST_ROWS}
            )"
        );
        has_more |= changes.run(&sql, [changes.now])? == MOST_ROWS;
    }
    changes.run(
        "DELETE FROM tower_webhook_deliveries
        WHERE endpoint IN (SELECT name FROM tower_webhook_endpoints) AND hour <= ?1",
        [changes.now - micros(KEEP_DELIVERIES) - HOUR],
    )?;
    Ok(has_more)
}
