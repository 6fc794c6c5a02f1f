//! Takes due events from the queue, and keeps hold of them.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tokio_postgres::Row;
use tokio_postgres::types::Type;
use tower_webhook::store::Token;

use super::job::Work;
use super::{Endpoint, Shared};
use crate::Error;
use crate::database::millis;
use crate::inbox::stored;

/// The leases that one worker holds, by token: the event's number, and how long it is surely ours.
#[derive(Default)]
pub(super) struct Leases(Mutex<HashMap<i64, (i64, Instant)>>);

impl Leases {
    fn lock(&self) -> MutexGuard<'_, HashMap<i64, (i64, Instant)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// One event's lease, which is renewed until this is dropped.
pub(super) struct Lease {
    pub(super) endpoint: Arc<Endpoint>,
    pub(super) number: i64,
    pub(super) token: i64,
    pub(super) failures: u32,
    pub(super) is_ordered: bool,
    /// A worker-wide guard, shared or exclusive.
    _company: Arc<dyn Send + Sync>,
}

impl Lease {
    /// After this, another worker may have the event.
    pub(super) fn ours_until(&self) -> Instant {
        self.endpoint.worker.leases.lock()[&self.token].1
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.endpoint.worker.leases.lock().remove(&self.token);
    }
}

/// Where in the queue to look.
///
/// Leased rows stay in the index until they are vacuumed, which one old transaction can prevent for
/// hours. So most leases start near where the last one ended, and a few start from the beginning to
/// find rows that were committed late.
pub(super) struct Cursor {
    reached: Option<SystemTime>,
    next_rewind: Instant,
}

impl Cursor {
    const OVERLAP: Duration = Duration::from_millis(100);

    pub(super) fn at_start() -> Self {
        Self { reached: None, next_rewind: Instant::now() }
    }
}

/// When to repeat a scan that began at `start`. The slower it was the later, so that it cannot take over.
pub(super) fn next_scan(start: Instant, period: Duration) -> Instant {
    const LONGEST_PAUSE: Duration = Duration::from_secs(30);
    Instant::now() + period.max(LONGEST_PAUSE.min(20 * start.elapsed()))
}

/// What one lease may take.
pub(super) struct Room {
    pub(super) events: usize,
    pub(super) bytes: usize,
}

pub(super) type Batch = Vec<(Lease, Work)>;

pub(super) async fn due(
    endpoint: &Arc<Endpoint>,
    cursor: &mut Cursor,
    room: Room,
) -> Result<Batch, Error> {
    let company = endpoint.worker.company.clone().read_owned().await;
    let start = Instant::now();
    let from = cursor
        .reached
        .filter(|_| start < cursor.next_rewind)
        .map(|reached| reached - Cursor::OVERLAP);
    let rows = query(endpoint, "ready", from, room).await;
    if from.is_none() {
        cursor.next_rewind = next_scan(start, Duration::from_secs(1));
    }
    let rows = rows?;
    if let Some(row) = rows.first() {
        cursor.reached = row.try_get(0)?;
    }
    hold(endpoint, rows, start, Arc::new(company))
}

/// Waits until this worker holds nothing else, so that a crash can be blamed on this one event.
pub(super) async fn suspect(endpoint: &Arc<Endpoint>) -> Result<Batch, Error> {
    let solitude = endpoint.worker.company.clone().write_owned().await;
    let start = Instant::now();
    let rows = query(endpoint, "suspect", None, Room { events: 1, bytes: 1 }).await?;
    hold(endpoint, rows, start, Arc::new(solitude))
}

async fn query(
    endpoint: &Endpoint,
    state: &str,
    from: Option<SystemTime>,
    room: Room,
) -> Result<Vec<Row>, Error> {
    // Hashed, since the tokens of one process are consecutive and these are combined with numbers.
    let nonce =
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), Token::generate()) as i64;
    let Shared { inbox, settings, .. } = &*endpoint.worker;
    inbox
        .database()
        .query(
            "SELECT * FROM webhook.lease($1, $2, $3, $4, $5, $6, $7)",
            &[
                (&endpoint.name, Type::TEXT),
                (&state, Type::TEXT),
                (&from, Type::TIMESTAMPTZ),
                (&(room.events as i32), Type::INT4),
                (&i64::try_from(room.bytes).unwrap_or(i64::MAX), Type::INT8),
                (&nonce, Type::INT8),
                (&millis(settings.lease), Type::INT8),
            ],
        )
        .await
}

fn hold(
    endpoint: &Arc<Endpoint>,
    rows: Vec<Row>,
    asked_at: Instant,
    company: Arc<dyn Send + Sync>,
) -> Result<Batch, Error> {
    let worker = &endpoint.worker;
    let hold = |row: Row| {
        let (token, number) = (row.try_get(1)?, row.try_get(6)?);
        let count = |index| row.try_get(index).map(i32::unsigned_abs);
        let work = Work {
            event: stored::event(&row, 7)?,
            attempt: count(2)?,
            receipt: format!("job:{number}:{token}"),
            newest_of_type: row.try_get(4)?,
            newest_of_lane: row.try_get(5)?,
            transactions: worker.transactions.clone(),
            begun: Mutex::default(),
            has_asked: AtomicBool::new(false),
            transaction: OnceCell::new(),
            is_over: AtomicBool::new(false),
        };
        let (failures, is_ordered) = (count(3)?, work.event.ordering_key().is_some());
        worker.leases.lock().insert(token, (number, asked_at + worker.settings.lease));
        Ok((
            Lease {
                endpoint: endpoint.clone(),
                number,
                token,
                failures,
                is_ordered,
                _company: company.clone(),
            },
            work,
        ))
    };
    let mut batch = rows.into_iter().map(hold).collect::<Result<Batch, Error>>()?;
    batch.sort_unstable_by_key(|(lease, _)| lease.number);
    Ok(batch)
}

pub(super) async fn keep_renewing(worker: &Shared) -> Infallible {
    let period = worker.settings.renewal_period();
    loop {
        sleep(period).await;
        let renewed = timeout(2 * period, renew(worker)).await;
        if let Err(error) =
            renewed.unwrap_or_else(|_| Err(Error::new("Postgres did not answer in time")))
        {
            tracing::warn!(%error, "could not renew leases");
        }
    }
}

async fn renew(worker: &Shared) -> Result<(), Error> {
    let (tokens, numbers): (Vec<i64>, Vec<i64>) =
        worker.leases.lock().iter().map(|(token, held)| (*token, held.0)).unzip();
    if tokens.is_empty() {
        return Ok(());
    }
    let asked_at = Instant::now();
    let kept = (worker.inbox.database())
        .query_one(
            "SELECT webhook.renew($1, $2, $3)",
            &[
                (&numbers, Type::INT8_ARRAY),
                (&tokens, Type::INT8_ARRAY),
                (&millis(worker.settings.lease), Type::INT8),
            ],
        )
        .await?;
    let kept: HashSet<i64> = kept.try_get::<_, Vec<i64>>(0)?.into_iter().collect();
    let mut leases = worker.leases.lock();
    for token in tokens {
        leases.entry(token).and_modify(|held| {
            held.1 = if kept.contains(&token) { asked_at + worker.settings.lease } else { asked_at }
        });
    }
    Ok(())
}
