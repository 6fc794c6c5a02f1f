//! From a call to a commit.

use std::assert_matches;
use std::time::Duration;

use tower_webhook::store::{Claim, Enqueued, Key, Token};
use tower_webhook::{DedupeStore, Event};
use tower_webhook_postgres::{Inbox, PostgresStore, pool};

use crate::bodies::event_id;
use crate::report::contender;
use crate::{Bench, NAME, baseline, load};

const UNIT: &str = "events per second";
const CALLERS: [usize; 4] = [256, 32, 8, 1];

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
                    assert_matches!(claim, Claim::Acquired { .. });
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
