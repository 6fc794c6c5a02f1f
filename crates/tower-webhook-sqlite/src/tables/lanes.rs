//! The order among jobs with one ordering key, and what is remembered of the done ones.

use std::time::SystemTime;

use rusqlite::{Connection, Result, Row, params};

use super::jobs::{Job, Phase};
use super::sql::time;
use super::{Changes, Sql};

/// Where a job stands in its lane: its time, its failures and its number.
type Place = (i64, u32, i64);

/// Makes the first job of the lane its head, unless one is running.
pub(super) fn advance(changes: &mut Changes<'_>, lane: [u8; 16]) -> Result<()> {
    let head = head_place(changes, lane)?;
    if matches!(head, Some((_, Phase::Running))) {
        return Ok(());
    }
    let Some((place, next)) = first_behind(changes, lane)? else { return Ok(()) };
    let set_phase = "UPDATE tower_webhook_jobs SET phase = ?2 WHERE number = ?1";
    match head {
        Some((head, _)) if head < place => return Ok(()),
        Some(((_, _, head), _)) => changes.run(set_phase, params![head, Phase::Behind.name()])?,
        None => 0,
    };
    changes.run(set_phase, params![next.number, Phase::Ready.name()])?;
    changes.turns.ready(&next);
    Ok(())
}

pub(super) fn head(connection: &Connection, lane: [u8; 16]) -> Result<Option<i64>> {
    Ok(head_place(connection, lane)?.map(|((_, _, number), _)| number))
}

/// Only `advance` makes a lane's job ready, so at most one is ready or running.
fn head_place(connection: &Connection, lane: [u8; 16]) -> Result<Option<(Place, Phase)>> {
    connection.row(
        "SELECT coalesce(occurred_at, received_at), failures, number, phase
        FROM tower_webhook_jobs INDEXED BY tower_webhook_lanes
        WHERE lane = ?1 AND phase IN ('ready', 'running') ORDER BY phase DESC LIMIT 1",
        [lane],
        |row| Ok((read_place(row)?, row.get(3)?)),
    )
}

/// The job has only the fields that its group's turn needs.
fn first_behind(connection: &Connection, lane: [u8; 16]) -> Result<Option<(Place, Job)>> {
    let sql = "SELECT coalesce(occurred_at, received_at), failures, number,
            endpoint, group_id, is_retry, due_at
        FROM tower_webhook_jobs INDEXED BY tower_webhook_lanes
        WHERE lane = ?1 AND phase = 'behind' ORDER BY 1, 2, 3 LIMIT 1";
    connection.row(sql, [lane], |row| {
        let job = Job {
            number: row.get(2)?,
            endpoint: row.get(3)?,
            group: row.get(4)?,
            is_retry: row.get(5)?,
            due_at: row.get(6)?,
            ..Job::default()
        };
        Ok((read_place(row)?, job))
    })
}

fn read_place(row: &Row<'_>) -> Result<Place> {
    Ok((row.get(0)?, row.get(1)?, row.get(2)?))
}

/// Remembers when a job that is now done occurred.
pub(super) fn mark(changes: &Changes<'_>, number: i64) -> Result<()> {
    let sql = "INSERT INTO tower_webhook_marks
        SELECT j.lane, coalesce(j.type, ''), j.occurred_at, ?2 + e.retention
        FROM tower_webhook_jobs j JOIN tower_webhook_events e ON e.number = j.event
        WHERE j.number = ?1 AND j.occurred_at IS NOT NULL
        ON CONFLICT (lane, type) DO UPDATE SET
            occurred_at = max(occurred_at, excluded.occurred_at),
            expires_at = max(expires_at, excluded.expires_at)";
    changes.run(sql, [number, changes.now]).map(drop)
}

pub(super) fn marks(connection: &Connection, lane: [u8; 16]) -> Result<Vec<(String, SystemTime)>> {
    let sql = "SELECT type, occurred_at FROM tower_webhook_marks WHERE lane = ?1";
    connection.rows(sql, [lane], |row| Ok((row.get(0)?, time(row.get(1)?))))
}
