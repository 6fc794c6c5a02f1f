//! Steady ingest over HTTP, with a worker and pruning running.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::post_service;
use futures_util::future::join_all;
use test_support::{eventually, serve};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tower_webhook::WebhookLayer;
use tower_webhook_inbox::backend::Backend;
use tower_webhook_postgres::Inbox;

use crate::load::Poster;
use crate::report::resident_bytes;
use crate::{Bench, NAME, SECRET};

/// Together they offer 2,500 events a second.
const CONNECTIONS: u32 = 250;
const PERIOD: Duration = Duration::from_millis(100);

pub(crate) async fn run(bench: &Bench, length: Duration, pin_old_transaction: bool) {
    let database = bench.database().await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    let old = database.connect().await;
    if pin_old_transaction {
        old.batch_execute(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM webhook.queue",
        )
        .await
        .unwrap();
    }
    let title = if pin_old_transaction { "soak with an old transaction" } else { "soak" };
    let megabytes = async |relation: &str| {
        database.value::<i64>(&format!("SELECT {relation}")).await as f64 / 1e6
    };
    let sizes = async || {
        [
            ("queue MB", megabytes("pg_total_relation_size('webhook.queue')").await),
            ("database MB", megabytes("pg_database_size(current_database())").await),
        ]
    };
    offer(bench, title, length, &inbox, sizes).await;
}

/// Keeps an inbox busy, and reports ten times how it fares.
pub(crate) async fn offer(
    bench: &Bench,
    title: &str,
    length: Duration,
    inbox: &tower_webhook_inbox::Inbox<impl Backend>,
    sizes: impl AsyncFn() -> [(&'static str, f64); 2],
) {
    let (sent, handled) = (Arc::new(AtomicU64::new(0)), Arc::new(AtomicU64::new(0)));
    let calls = handled.clone();
    let worker = inbox.worker().keep_finished(Duration::from_secs(30)).handle(NAME, move |_| {
        calls.fetch_add(1, Relaxed);
        async { Ok(()) }
    });
    let worker = tokio::spawn(worker.run(std::future::pending::<()>()));
    let layer = WebhookLayer::svix(SECRET).tolerance(Duration::from_secs(30));
    let receiver = inbox.receiver(NAME, layer.retention(Duration::from_secs(60)));
    let poster = Poster::new(
        serve(Router::new().route("/", post_service(receiver))).await,
        SECRET,
        &bench.bodies(8),
    );

    let start = Instant::now();
    let connection = |index| {
        let (poster, sent) = (poster.clone(), sent.clone());
        tokio::spawn(async move {
            sleep(PERIOD * index / CONNECTIONS).await;
            let mut turns = interval(PERIOD);
            turns.set_missed_tick_behavior(MissedTickBehavior::Skip);
            while start.elapsed() < length {
                turns.tick().await;
                assert_eq!(
                    poster.post(sent.fetch_add(1, Relaxed)).await.outcome(),
                    (200, "stored")
                );
            }
        })
    };
    let connections: Vec<_> = (0..CONNECTIONS).map(connection).collect();
    for tenth in 1..=10 {
        let before = (Instant::now(), sent.load(Relaxed), handled.load(Relaxed));
        sleep((length * tenth / 10).saturating_sub(start.elapsed())).await;
        let (received, done, seconds) =
            (sent.load(Relaxed), handled.load(Relaxed), before.0.elapsed().as_secs_f64());
        let sizes = sizes().await;
        bench.report.state(
            title,
            &[
                ("seconds", start.elapsed().as_secs_f64()),
                ("received/s", (received - before.1) as f64 / seconds),
                ("handled/s", (done - before.2) as f64 / seconds),
                ("backlog", received.saturating_sub(done) as f64),
                sizes[0],
                sizes[1],
                ("RSS MB", resident_bytes() / 1e6),
            ],
        );
    }
    join_all(connections).await.into_iter().for_each(Result::unwrap);
    eventually("each event has run once", async || handled.load(Relaxed) == sent.load(Relaxed))
        .await;
    worker.abort();
}
