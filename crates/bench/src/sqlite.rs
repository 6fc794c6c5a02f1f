//! The SQLite back end, beside a hand-written receiver and other queues. Everyone uses WAL and
//! `synchronous = FULL`, on a new file in the temporary directory.

mod peers;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post_service;
use tempfile::TempDir;
use test_support::serve;
use tower_webhook::store::Enqueued;
use tower_webhook::{BoxError, Event, WebhookLayer};
use tower_webhook_sqlite::operator::{Filter, Status};
use tower_webhook_sqlite::rusqlite::Connection;
use tower_webhook_sqlite::{Batch, Inbox, Job, Worker};

use crate::flood::Flood;
use crate::report::{Sample, contender};
use crate::working::{Countdown, events};
use crate::{Bench, NAME, SECRET};

const UNIT: &str = "events per second";
const EVENTS: u64 = 50_000;
/// For the contenders that sync once for each event.
const FEW_EVENTS: u64 = 10_000;
const LEDGER: &str = "CREATE TABLE ledger (event TEXT, cents INTEGER)";
const CREDIT: &str = "INSERT INTO ledger VALUES (?1, 100)";

/// A database file that is removed when this is dropped.
struct Scratch {
    path: PathBuf,
    _directory: TempDir,
}

impl Scratch {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        Self { path: directory.path().join("bench.db"), _directory: directory }
    }

    fn connect(&self) -> Connection {
        let connection = Connection::open(&self.path).unwrap();
        connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL").unwrap();
        connection
    }

    fn count(&self, rows: &str) -> u64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        self.connect().query_row(&sql, [], |row| row.get::<_, i64>(0)).unwrap() as u64
    }

    async fn inbox_with(&self, events: impl Iterator<Item = Event>) -> Inbox {
        use futures_util::StreamExt;
        let inbox = Inbox::connect(&self.path).await.unwrap();
        inbox.write(|tx| tx.execute_batch(LEDGER)).await.unwrap();
        let enqueue = async |event: Event| {
            assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Enqueued::Stored)
        };
        futures_util::stream::iter(events).for_each_concurrent(512, enqueue).await;
        inbox
    }
}

pub(crate) async fn http(bench: &Bench) {
    let bodies = bench.bodies(8);
    for connections in [256, 32, 8, 1] {
        let send = async |to_us: bool| {
            let file = Scratch::new();
            let (app, table) = if to_us {
                let inbox = Inbox::connect(&file.path).await.unwrap();
                let receiver = inbox.receiver(NAME, WebhookLayer::github(SECRET));
                (Router::new().route("/", post_service(receiver)), "tower_webhook_events")
            } else {
                (peers::one_insert_each(file.connect()), "events")
            };
            let (sample, calls) = Flood::new(&bodies, connections).at(serve(app).await).await;
            assert_eq!(file.count(table), calls as u64);
            sample
        };
        let title =
            format!("SQLite, HTTP to commit, {}, {connections} connection(s)", bodies.label);
        let contenders = [
            contender("the inbox's receiver", || send(true)),
            contender("axum + one INSERT each", || send(false)),
        ];
        bench.report.compare(&title, UNIT, contenders).await;
    }
}

/// What a worker does with each event.
#[derive(Clone, Copy)]
enum Work {
    Nothing,
    Credit,
    CreditBatchesOf(usize),
}

/// With the worker's defaults. The time includes recording the last completion.
async fn drain(events: impl Iterator<Item = Event>, work: Work) -> Sample {
    let file = Scratch::new();
    let inbox = file.inbox_with(events).await;
    let count = inbox.count(&Filter::new()).await.unwrap();
    let countdown = Countdown::from(count);
    let (calls, last) = (countdown.clone(), countdown.clone());
    let worker: Worker = match work {
        Work::Nothing => inbox.worker().handle(NAME, move |_| {
            calls.count();
            async { Ok(()) }
        }),
        Work::Credit => inbox.worker().handle(NAME, move |job| {
            calls.count();
            credit(job)
        }),
        Work::CreditBatchesOf(size) => inbox.worker().handle_batch(NAME, size, move |batch| {
            batch.iter().for_each(|_| calls.count());
            credit_all(batch)
        }),
    };
    let start = Instant::now();
    tokio::spawn(worker.run(async move { last.reached_zero.notified().await })).await.unwrap();
    let rate = countdown.rate(count, start);
    assert_eq!(inbox.count(&Filter::new().status(Status::Done)).await.unwrap(), count);
    assert_eq!(file.count("ledger"), if matches!(work, Work::Nothing) { 0 } else { count });
    rate
}

async fn credit(job: Job) -> Result<(), BoxError> {
    let id = job.id().to_owned();
    job.commit(move |tx| tx.prepare_cached(CREDIT)?.execute([id])).await?;
    Ok(())
}

async fn credit_all(batch: Batch) -> Result<(), BoxError> {
    let ids: Vec<_> = batch.iter().map(|job| job.id().to_owned()).collect();
    let credited = batch.commit(move |tx| {
        let mut credit = tx.prepare_cached(CREDIT)?;
        ids.iter().try_for_each(|id| credit.execute([id]).map(drop))
    });
    Ok(credited.await?)
}

pub(crate) async fn no_op(bench: &Bench) {
    let bodies = bench.bodies(2);
    let contenders = [
        contender("tower-webhook", || drain(events(&bodies, EVENTS), Work::Nothing)),
        contender("honker, claims and acks of 500", async || peers::honker(&bodies, 500, EVENTS)),
        // Each of its claims reads the whole backlog, so it is at its best with a short one.
        contender("honker, the same with 2,000 waiting", async || {
            peers::honker(&bodies, 500, 2000)
        }),
        contender("apalis-sqlite, batches of 100", || peers::apalis(&bodies, 100, FEW_EVENTS)),
        contender("apalis-sqlite, batches of 1000", || peers::apalis(&bodies, 1000, FEW_EVENTS)),
    ];
    let title = format!("SQLite, worker, no-op handler, {}", bodies.label);
    bench.report.compare(&title, UNIT, contenders).await;
}

pub(crate) async fn groups(bench: &Bench) {
    let bodies = bench.bodies(2);
    let plain = || contender("tower-webhook", || drain(events(&bodies, EVENTS), Work::Nothing));
    let spread = |with: fn(Event, String) -> Event| {
        let events = events(&bodies, EVENTS)
            .map(move |event| with(event, fastrand::u32(..1000).to_string()));
        drain(events, Work::Nothing)
    };
    let title = format!("SQLite, worker, 1,000 groups, {}", bodies.label);
    let grouped = contender("tower-webhook, in groups", || spread(Event::with_group));
    bench.report.compare(&title, UNIT, [grouped, plain()]).await;
    let title = format!("SQLite, worker, ordered by 1,000 keys, {}", bodies.label);
    let ordered = contender("tower-webhook, ordered", || spread(Event::with_ordering_key));
    bench.report.compare(&title, UNIT, [ordered, plain()]).await;
    quiet_group(bench).await;
}

pub(crate) async fn transaction(bench: &Bench) {
    let bodies = bench.bodies(2);
    for (title, work) in [
        ("one INSERT in the transaction", Work::Credit),
        ("one INSERT for each event, in batches of 100", Work::CreditBatchesOf(100)),
    ] {
        let contenders = [
            contender("tower-webhook", || drain(events(&bodies, EVENTS), work)),
            contender("row at a time", async || peers::row_at_a_time(&bodies, FEW_EVENTS)),
        ];
        let title = format!("SQLite, worker, {title}, {}", bodies.label);
        bench.report.compare(&title, UNIT, contenders).await;
    }
}

async fn quiet_group(bench: &Bench) {
    let open = async || {
        let file = Scratch::new();
        ((*Inbox::connect(&file.path).await.unwrap()).clone(), file)
    };
    crate::turns::quiet_group(bench, "SQLite", open).await;
}

pub(crate) async fn soak(bench: &Bench, length: Duration) {
    let file = Scratch::new();
    let inbox = Inbox::connect(&file.path).await.unwrap();
    let megabytes =
        |ending| file.path.with_extension(ending).metadata().unwrap().len() as f64 / 1e6;
    let sizes = async || [("WAL MB", megabytes("db-wal")), ("database MB", megabytes("db"))];
    crate::soak::offer(bench, "soak on SQLite", length, &inbox, sizes).await;
}
