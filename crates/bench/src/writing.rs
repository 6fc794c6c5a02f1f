//! From a call or a socket to a commit.

use std::time::Duration;

use axum::Router;
use axum::routing::post_service;
use test_support::{Proxy, serve};
use tower_webhook::store::{Claim, Enqueued, Key, Token};
use tower_webhook::{DedupeStore, Event, WebhookLayer};
use tower_webhook_postgres::{Inbox, PostgresStore, pool};

use crate::bodies::{Bodies, event_id};
use crate::load::{self, Poster};
use crate::report::{Sample, contender};
use crate::{Bench, NAME, SECRET, baseline};

const UNIT: &str = "events per second";
const CALLERS: [usize; 3] = [256, 8, 1];

pub(crate) async fn store(bench: &Bench) {
    for callers in CALLERS {
        let ours = async || {
            let database = bench.database().await;
            let store = PostgresStore::connect(&database.url).await.unwrap();
            let (lease, retention) = (Duration::from_secs(90), Duration::from_secs(35 * 24 * 3600));
            let (sample, calls) = load::run(callers, move |n| {
                let (store, key) = (store.clone(), Key::new(NAME, "stripe", None, &event_id(n)));
                async move {
                    let claim =
                        store.claim(&key, Token::generate(), lease, retention).await.unwrap();
                    assert!(matches!(claim, Claim::Acquired { .. }));
                    store.complete(&key, retention).await.unwrap();
                }
            })
            .await;
            assert_eq!(database.count("webhook.keys WHERE token IS NULL").await, calls);
            sample
        };
        let theirs = async || {
            let database = bench.database().await;
            baseline::create_tables(&database).await;
            let pool = pool(&database.url).unwrap();
            let (sample, calls) = load::run(callers, move |n| {
                baseline::claim_and_complete(pool.clone(), event_id(n))
            })
            .await;
            assert_eq!(database.count("claims WHERE is_done").await, calls);
            sample
        };
        let contenders =
            [contender("PostgresStore", ours), contender("one statement each", theirs)];
        bench
            .report
            .compare(&format!("claim and complete, {callers} at once"), UNIT, contenders)
            .await;
    }
}

pub(crate) async fn insert(bench: &Bench) {
    let bodies = bench.bodies(8);
    for callers in CALLERS {
        let ours = async || {
            let (database, bodies) = (bench.database().await, bodies.clone());
            let inbox = Inbox::connect(&database.url).await.unwrap();
            let (sample, calls) =
                load::run(callers, move |n| {
                    let event = Event::new("stripe", event_id(n), bodies.get(n))
                        .with_event_type("customer.updated");
                    let inbox = inbox.clone();
                    async move {
                        assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Enqueued::Stored)
                    }
                })
                .await;
            assert_eq!(
                database.count("webhook.events JOIN webhook.queue USING (number)").await,
                calls
            );
            sample
        };
        let theirs = async || {
            let (database, bodies) = (bench.database().await, bodies.clone());
            baseline::create_tables(&database).await;
            let pool = pool(&database.url).unwrap();
            let (sample, calls) = load::run(callers, move |n| {
                baseline::insert(pool.clone(), event_id(n), bodies.get(n))
            })
            .await;
            assert_eq!(database.count("events").await, calls);
            sample
        };
        let contenders =
            [contender("Inbox::enqueue", ours), contender("one jsonb INSERT each", theirs)];
        bench
            .report
            .compare(
                &format!("inbox insert, {}, {callers} at once", bodies.label),
                UNIT,
                contenders,
            )
            .await;
    }
}

#[derive(Clone)]
struct Traffic {
    bodies: Bodies,
    connections: usize,
    distinct_events: u64,
    forging_connections: usize,
    round_trip_to_database: Option<Duration>,
}

impl Traffic {
    fn new(bodies: Bodies, connections: usize) -> Self {
        Self {
            bodies,
            connections,
            distinct_events: u64::MAX,
            forging_connections: 0,
            round_trip_to_database: None,
        }
    }

    async fn compare(&self, bench: &Bench, title: &str) {
        let title = format!("{title}, {}, {} connection(s)", self.bodies.label, self.connections);
        let ours = contender("the inbox's receiver", || self.send(bench, true));
        bench
            .report
            .compare(
                &title,
                UNIT,
                [ours, contender("axum + svix + one jsonb INSERT", || self.send(bench, false))],
            )
            .await;
    }

    async fn send(&self, bench: &Bench, to_us: bool) -> Sample {
        let database = bench.database().await;
        let port = bench.postgres().port();
        let proxy =
            self.round_trip_to_database.map(|round_trip| Proxy::with_delay(port, round_trip / 2));
        let url = database.url.replace(
            &format!(":{port}/"),
            &format!(":{}/", proxy.as_ref().map_or(port, Proxy::port)),
        );
        let (app, table) = if to_us {
            let layer = WebhookLayer::svix(SECRET).body_limit(25 << 20);
            let receiver = Inbox::connect(&url).await.unwrap().receiver(NAME, layer);
            (Router::new().route("/", post_service(receiver)), "webhook.events")
        } else {
            baseline::create_tables(&database).await;
            (baseline::app(pool(&url).unwrap()), "events")
        };
        let address = serve(app).await;
        let flood = async |connections, secret, distinct: u64, status| {
            let poster = Poster::new(address, secret, &self.bodies);
            load::run(connections, move |n| {
                let answer = poster.post(n % distinct);
                async move { assert_eq!(answer.await.status, status) }
            })
            .await
        };
        let forged = async {
            if self.forging_connections > 0 {
                flood(self.forging_connections, "whsec_Zm9yZ2Vk", u64::MAX, 401).await;
            }
        };
        let ((sample, calls), ()) =
            tokio::join!(flood(self.connections, SECRET, self.distinct_events, 200), forged);
        assert_eq!(database.count(table).await as u64, self.distinct_events.min(calls as u64));
        sample
    }
}

pub(crate) async fn http(bench: &Bench) {
    for connections in CALLERS {
        Traffic::new(bench.bodies(8), connections).compare(bench, "HTTP to commit").await;
    }
}

pub(crate) async fn adverse(bench: &Bench) {
    let usual = |connections| Traffic::new(bench.bodies(8), connections);
    Traffic { distinct_events: 100, ..usual(256) }
        .compare(bench, "a storm of duplicates of 100 events")
        .await;
    Traffic { forging_connections: 224, ..usual(32) }
        .compare(bench, "beside 224 forging connections")
        .await;
    Traffic::new(Bodies::generated(25_000_000), 4).compare(bench, "large bodies").await;
    for connections in [256, 1] {
        let round_trip_to_database = Some(Duration::from_millis(1));
        Traffic { round_trip_to_database, ..usual(connections) }
            .compare(bench, "1 ms to the database and back")
            .await;
    }
}
