//! Stores events, and reads them back.

use memchr::memmem::Finder;
use rusqlite::{Connection, Result, params};
use tower_webhook::Event;
use tower_webhook::store::{Enqueued, Key};
use tower_webhook_inbox::backend::EventRow;
use tower_webhook_inbox::operator::Happening;

use super::body::{Packed, unpack};
use super::jobs::{Job, Status};
use super::keys::{self, Holder};
use super::sql::{duration, micros, stamp, time};
use super::{Changes, Sql};

/// Stores the events whose keys are free. Follow-ups name the job that they follow.
pub(crate) fn enqueue(
    changes: &mut Changes<'_>,
    events: &[Packed],
    follows: Option<i64>,
) -> Result<Vec<Enqueued>> {
    let mut last_number: i64 = changes.one("SELECT last_number FROM tower_webhook_state", [])?;
    let mut answers = Vec::with_capacity(events.len());
    for packed in events {
        answers.push(
            match keys::take(changes, packed.event.key, last_number + 1, follows.is_some())? {
                None => {
                    last_number = insert(changes, packed, last_number + 1, follows)?;
                    Enqueued::Stored
                }
                Some(Holder::Event(number)) if follows.is_none() => resend(changes, number)?,
                Some(Holder::Claim) => Enqueued::InFlight,
                Some(_) => Enqueued::Duplicate,
            },
        );
    }
    changes.run("UPDATE tower_webhook_state SET last_number = ?1", [last_number])?;
    Ok(answers)
}

/// Gives the number of its last job.
fn insert(
    changes: &mut Changes<'_>,
    Packed { event: new, bytes }: &Packed,
    event: i64,
    follows: Option<i64>,
) -> Result<i64> {
    let (row, last_job) = (&new.row, event + new.destinations.len() as i64 - 1);
    changes.run(
        "INSERT INTO tower_webhook_events
        VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?16)",
        params![
            event,
            last_job,
            follows,
            new.key.to_bytes(),
            micros(row.retention),
            row.provider,
            row.id,
            row.tenant,
            row.group,
            row.ordering_key,
            row.signed_at.map(stamp),
            row.is_late,
            *bytes as i64,
            row.query,
            row.headers,
            &row.body[..],
        ],
    )?;
    let (group, now) = (row.group.as_deref().map_or(0, group_id), changes.now);
    for (destination, number) in new.destinations.iter().zip(event..) {
        let (endpoint, lane) = (destination.endpoint.clone(), destination.lane.map(Key::to_bytes));
        let mut job = Job {
            number,
            event,
            endpoint,
            group,
            lane,
            received_at: now,
            occurred_at: row.occurred_at.map(stamp),
            due_at: now,
            ..Job::default()
        };
        let phase = job.waiting_phase();
        job.phase = Some(phase);
        changes.run(
            "INSERT INTO tower_webhook_jobs
                (number, event, endpoint, type, group_id, lane, occurred_at, phase, received_at, due_at, status)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?9, 'queued')",
            params![number, event, job.endpoint, row.event_type, group, lane, job.occurred_at, phase.name(), now],
        )?;
        changes.counts(&job).arrived(now, 1);
        changes.entered(&job);
    }
    Ok(last_job)
}

/// Short for the indexes, and it leaves no name behind after an erasure.
fn group_id(name: &str) -> i64 {
    u128::from_be_bytes(Key::new("", "", None, name).to_bytes()) as i64
}

fn resend(changes: &mut Changes<'_>, event: i64) -> Result<Enqueued> {
    let mut answer = Enqueued::Duplicate;
    for number in jobs(changes, event)? {
        if let Some(job) = Job::load(changes, number)?.filter(|job| job.status == Status::Failed) {
            changes.requeue(job, Happening::Resent, None)?;
            answer = Enqueued::Stored;
        }
    }
    Ok(answer)
}

/// The numbers of an event's jobs.
pub(super) fn jobs(connection: &Connection, event: i64) -> Result<Vec<i64>> {
    let sql = "SELECT j.number FROM tower_webhook_events e CROSS JOIN tower_webhook_jobs j
        WHERE e.number = ?1 AND j.number BETWEEN e.number AND e.last_job";
    connection.column(sql, [event])
}

/// A job's event, and what a lease says about the job.
pub(crate) struct Stored {
    pub(crate) event: Event,
    pub(super) attempts: u32,
    pub(super) failures: u32,
    pub(super) crashes: u32,
    pub(super) lane: Option<[u8; 16]>,
}

/// With at most this many bytes of the body.
pub(crate) fn read(connection: &Connection, job: i64, bytes: u32) -> Result<Option<Stored>> {
    let sql = "SELECT provider, id, type, tenant, group_name, ordering_key, query, signed_at,
            occurred_at, retention, is_late, headers, body, attempts, failures, crashes, lane, bytes
        FROM tower_webhook_jobs j JOIN tower_webhook_events e ON e.number = j.event WHERE j.number = ?1";
    connection.row(sql, [job], |row| {
        let mut body = unpack(row.get_ref(12)?.as_bytes()?, row.get(17)?)?.into_owned();
        body.truncate(bytes as usize);
        let event = EventRow {
            provider: row.get(0)?,
            id: row.get(1)?,
            event_type: row.get(2)?,
            tenant: row.get(3)?,
            group: row.get(4)?,
            ordering_key: row.get(5)?,
            query: row.get(6)?,
            signed_at: row.get::<_, Option<_>>(7)?.map(time),
            occurred_at: row.get::<_, Option<_>>(8)?.map(time),
            retention: duration(row.get(9)?),
            is_late: row.get(10)?,
            headers: row.get(11)?,
            body: body.into(),
        };
        Ok(Stored {
            event: event.into(),
            attempts: row.get(13)?,
            failures: row.get(14)?,
            crashes: row.get(15)?,
            lane: row.get(16)?,
        })
    })
}

/// Those of the jobs whose body, query or headers hold any of the texts.
pub(crate) fn containing(
    connection: &Connection,
    jobs: &[i64],
    texts: &[Vec<u8>],
) -> Result<Vec<i64>> {
    let sql = "SELECT body, coalesce(query, ''), headers, bytes
        FROM tower_webhook_jobs j JOIN tower_webhook_events e ON e.number = j.event WHERE j.number = ?1";
    let finders: Vec<_> = texts.iter().map(Finder::new).collect();
    let holds_text = |part: &[u8]| finders.iter().any(|finder| finder.find(part).is_some());
    let mut found = Vec::new();
    for &job in jobs {
        let is_found = connection.row(sql, [job], |row| {
            let part = |column| Ok::<_, rusqlite::Error>(row.get_ref(column)?.as_bytes()?);
            Ok([&*unpack(part(0)?, row.get(3)?)?, part(1)?, part(2)?].into_iter().any(holds_text))
        })?;
        found.extend((is_found == Some(true)).then_some(job));
    }
    Ok(found)
}
