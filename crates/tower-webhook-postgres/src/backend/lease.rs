//! Finds and leases due events, and remembers where in the queue to look.
//!
//! Leased rows stay in the index until they are vacuumed, which one old transaction can prevent for
//! hours. So most scans start near the oldest event that the last one saw, and a few start from the
//! beginning, to find rows that were committed late.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};
use tower_webhook::internal::lock;
use tower_webhook_inbox::backend::{Lease, LeaseRequest, Leased, Leases, Limits};

use super::stored;
use crate::Error;
use crate::database::{Database, get, millis, seconds};

const OVERLAP: Duration = Duration::from_millis(100);

#[derive(Default)]
pub(super) struct Cursors(Mutex<State>);

#[derive(Default)]
struct State {
    endpoints: HashMap<String, Cursor>,
    polls: Rewind,
}

/// Each array has fresh events first, and then retries.
#[derive(Clone, Copy, Default)]
struct Cursor {
    from: [Option<SystemTime>; 2],
    turn: [Option<i64>; 2],
    retries_first: bool,
    rewind: Rewind,
}

/// When a scan next starts from the beginning. `None` is now.
#[derive(Clone, Copy, Default)]
struct Rewind(Option<Instant>);

impl Rewind {
    fn take_if_due(&mut self) -> bool {
        let is_due = self.0.is_none_or(|time| time <= Instant::now());
        if is_due {
            self.0 = Some(Instant::now() + Duration::from_secs(1));
        }
        is_due
    }

    /// The slower a scan was, the later the next, so that they cannot take over.
    fn put_off(&mut self, started_at: Instant) {
        let pause = Duration::from_secs(30).min(20 * started_at.elapsed());
        self.0 = self.0.map(|time| time.max(Instant::now() + pause));
    }
}

impl Cursors {
    pub(super) async fn due(
        &self,
        database: &Database,
        names: &[&str],
    ) -> Result<Vec<String>, Error> {
        let start = Instant::now();
        let (rewinds, fresh, retries) = {
            let mut state = lock(&self.0);
            let rewinds = state.polls.take_if_due();
            let from = |kind: usize| -> Vec<_> {
                let cursor = |name: &&str| state.endpoints.get(*name).filter(|_| !rewinds);
                names.iter().map(|name| cursor(name)?.from[kind]).collect()
            };
            (rewinds, from(0), from(1))
        };
        let parameters = [
            (&names as _, Type::TEXT_ARRAY),
            (&fresh as _, Type::TIMESTAMPTZ_ARRAY),
            (&retries as _, Type::TIMESTAMPTZ_ARRAY),
        ];
        let due: Vec<String> =
            database.call("SELECT webhook.due($1, $2, $3)", &parameters).value().await?;
        if rewinds {
            let mut state = lock(&self.0);
            state.polls.put_off(start);
            for name in &due {
                state.endpoints.entry(name.clone()).or_default().rewind = Rewind(None);
            }
        }
        Ok(due)
    }

    pub(super) async fn lease(
        &self,
        database: &Database,
        request: &LeaseRequest<'_>,
    ) -> Result<Leases, Error> {
        let start = Instant::now();
        let cursor = self.change(request.endpoint, |cursor| {
            if cursor.rewind.take_if_due() || request.is_thorough {
                return Cursor { from: [None; 2], ..*cursor };
            }
            *cursor
        });
        let rows = query(database, request, &cursor).await?;
        let Some((summary, rows)) = rows.split_first() else { return Ok(Leases::default()) };
        let (are_retries, oldest): (bool, Option<SystemTime>) =
            (get(summary, 0)?, get(summary, 1)?);
        let turn = get(summary, 2)?;
        self.change(request.endpoint, |next| {
            if rows.is_empty() && cursor.from == [None; 2] {
                next.rewind.put_off(start);
            } else if !rows.is_empty() {
                next.from[usize::from(are_retries)] = oldest.map(|oldest| oldest - OVERLAP);
                next.turn[usize::from(are_retries)] = turn;
                next.retries_first = !are_retries;
            }
        });

        let by_number = |row| Ok((get::<i64>(row, 6)?, row));
        let rows = rows.iter().map(by_number).collect::<Result<HashMap<_, _>, Error>>()?;
        let mut waits = get::<Option<Vec<f64>>>(summary, 4)?.into_iter().flatten().map(seconds);
        let numbers = get::<Option<Vec<i64>>>(summary, 3)?.into_iter().flatten();
        let jobs = numbers.filter_map(|number| {
            let (lease, starts_in) =
                (Lease { number, token: request.nonce ^ number }, waits.next());
            Some(leased(rows.get(&number)?, lease, starts_in.unwrap_or_default()))
        });
        Ok(Leases {
            jobs: jobs.collect::<Result<_, _>>()?,
            look_again_in: get::<Option<f64>>(summary, 5)?.map(seconds),
        })
    }

    /// For events that have gone back to their old places.
    pub(super) fn rewind_all(&self) {
        lock(&self.0).endpoints.values_mut().for_each(|cursor| cursor.rewind = Rewind(None));
    }

    fn change<T>(&self, name: &str, change: impl FnOnce(&mut Cursor) -> T) -> T {
        change(lock(&self.0).endpoints.entry(name.into()).or_default())
    }
}

async fn query(
    database: &Database,
    request: &LeaseRequest<'_>,
    cursor: &Cursor,
) -> Result<Vec<Row>, Error> {
    let limits = request.limits;
    let parameters: [(&(dyn ToSql + Sync), Type); 13] = [
        (&request.endpoint, Type::TEXT),
        (&(request.jobs.min(1 << 30) as i32), Type::INT4),
        (&i64::try_from(request.bytes).unwrap_or(i64::MAX), Type::INT8),
        (&request.nonce, Type::INT8),
        (&millis(request.duration), Type::INT8),
        (&cursor.retries_first, Type::BOOL),
        (&&cursor.from[..], Type::TIMESTAMPTZ_ARRAY),
        (&&cursor.turn[..], Type::INT8_ARRAY),
        (&limits.concurrency.map(i64::from), Type::INT8),
        (&limits.group_concurrency.map(i64::from), Type::INT8),
        (&limits.interval.map(|time| time.as_secs_f64()), Type::FLOAT8),
        (&limits.group_interval.map(|time| time.as_secs_f64()), Type::FLOAT8),
        (&millis(Limits::HORIZON), Type::INT8),
    ];
    let sql = "SELECT * FROM webhook.lease($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)";
    database.call(sql, &parameters).once().rows().await
}

fn leased(row: &Row, lease: Lease, starts_in: Duration) -> Result<Leased, Error> {
    let count = |column| get(row, column).map(i32::unsigned_abs);
    let types = get::<Option<Vec<String>>>(row, 10)?.into_iter().flatten();
    Ok(Leased {
        lease,
        event: stored::event(row, 12)?,
        attempt: count(7)?,
        failures: count(8)?,
        crashes: count(9)?,
        starts_in,
        marks: types.zip(get::<Option<Vec<SystemTime>>>(row, 11)?.into_iter().flatten()).collect(),
    })
}
