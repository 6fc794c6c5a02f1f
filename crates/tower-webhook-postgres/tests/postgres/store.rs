use std::time::Duration;

use futures_util::future::join_all;
use test_support::{TestDatabase, eventually};
use tower_webhook::DedupeStore;
use tower_webhook::store::{Claim, Key, Token};
use tower_webhook::testing::Conformance;
use tower_webhook_postgres::PostgresStore;

use crate::{HOUR, bare_database, database};

pub(crate) async fn store() -> (TestDatabase, PostgresStore) {
    let database = database().await;
    let store = PostgresStore::connect(&database.url).await.unwrap();
    (database, store)
}

fn key(id: usize) -> Key {
    Key::new("test", "test", None, &id.to_string())
}

pub(crate) async fn claim(store: &PostgresStore, key: Key) -> Claim {
    store.claim(&key, Token::generate(), HOUR, HOUR).await.unwrap()
}

/// Claims the key, and gives SQL that completes it.
async fn completion(store: &PostgresStore, key: Key, token: Token) -> String {
    let Claim::Acquired { receipt } = store.claim(&key, token, HOUR, HOUR).await.unwrap() else {
        panic!("not acquired")
    };
    format!("SELECT webhook.complete('{}')", receipt.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn conforms() {
    let (_database, store) = store().await;
    Conformance::new(store).run().await.unwrap();
}

#[tokio::test]
async fn conforms_where_the_default_isolation_is_serializable() {
    let database = bare_database().await;
    let url = format!("{}?options=-c%20default_transaction_isolation%3Dserializable", database.url);
    Conformance::new(PostgresStore::connect(&url).await.unwrap()).run().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn replicas_that_race_over_shuffled_batches_agree() {
    let (database, first) = store().await;
    let second = PostgresStore::connect(&database.url).await.unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for round in 0..5 {
        let mut keys: Vec<_> = (0..1200).map(|n| key(round * 1000 + n % 300)).collect();
        random.shuffle(&mut keys);
        let race = async |(n, key): (usize, Key)| {
            let store = [&first, &second][n % 2];
            let won = matches!(claim(store, key).await, Claim::Acquired { .. });
            if won {
                store.complete(&key, HOUR).await.unwrap();
            }
            won
        };
        let wins = join_all(keys.into_iter().enumerate().map(race)).await;
        assert_eq!(wins.into_iter().filter(|won| *won).count(), 300);
    }
    assert_eq!(database.count("webhook.keys WHERE token IS NULL").await, 1500);
}

#[tokio::test]
async fn concurrent_claims_share_commits() {
    let (database, store) = store().await;
    join_all((0..500).map(|n| claim(&store, key(n)))).await;
    assert!(
        database.value::<i64>("SELECT count(DISTINCT xmin::text) FROM webhook.keys").await <= 10
    );
}

#[tokio::test]
async fn a_lone_key_is_kept_just_as_one_in_a_batch() {
    let (database, store) = store().await;
    // The first goes at once, and the others share a commit.
    join_all((0..3).map(|n| claim(&store, key(n)))).await;
    assert_eq!(database.count("(SELECT DISTINCT xmin::text FROM webhook.keys) commits").await, 2);
    let claimed = "webhook.keys WHERE expires_at = lease_until + interval '1 hour'
        AND lease_until - now() BETWEEN interval '50 minutes' AND interval '1 hour'";
    assert_eq!(database.count(claimed).await, 3);

    for (retention, hours_left) in [(1, 2), (5, 5), (1, 5)] {
        let complete = async |n| store.complete(&key(n), retention * HOUR).await.unwrap();
        join_all((0..3).map(complete)).await;
        let done = format!(
            "webhook.keys WHERE token IS NULL AND lease_until IS NULL
                AND round(extract(epoch FROM expires_at - now()) / 3600) = {hours_left}"
        );
        assert_eq!(database.count(&done).await, 3);
    }
}

#[tokio::test]
async fn a_claim_that_loses_to_an_uncommitted_one_is_in_flight() {
    let (database, store) = store().await;
    let other = database.connect().await;
    let sql = format!(
        "BEGIN; CALL webhook.claim_key('{}', '{}', 60000, 60000, NULL)",
        key(1),
        Token::generate()
    );
    other.batch_execute(&sql).await.unwrap();
    let commit = async {
        let waiting = "pg_locks WHERE NOT granted AND pid IN (SELECT pid FROM pg_stat_activity WHERE datname = current_database())";
        eventually("the claim waits", async || database.count(waiting).await > 0).await;
        other.batch_execute("COMMIT").await.unwrap();
    };
    assert_eq!(tokio::join!(claim(&store, key(1)), commit).0, Claim::InFlight);
}

#[tokio::test]
async fn a_row_that_a_handler_has_locked_stalls_no_other() {
    let (database, store) = store().await;
    let handler = database.connect().await;
    handler
        .batch_execute(&format!("BEGIN; {}", completion(&store, key(0), Token::generate()).await))
        .await
        .unwrap();
    assert_eq!(claim(&store, key(0)).await, Claim::InFlight);

    let complete = |n| {
        let store = store.clone();
        tokio::spawn(async move { store.complete(&key(n), HOUR).await })
    };
    let locked = complete(0);
    for other in join_all((1..20).map(complete)).await {
        other.unwrap().unwrap();
    }
    assert!(!locked.is_finished());
    handler.batch_execute("ROLLBACK").await.unwrap();
    locked.await.unwrap().unwrap();
    assert_eq!(claim(&store, key(0)).await, Claim::Done);
}

#[tokio::test]
async fn a_receipt_completes_once_and_a_release_does_not_undo_it() {
    let (database, store) = store().await;
    let token = Token::generate();
    let complete = completion(&store, key(1), token).await;
    database.execute(&format!("BEGIN; {complete}; ROLLBACK")).await;
    assert_eq!(claim(&store, key(1)).await, Claim::InFlight);
    database.execute(&complete).await;
    store.release(&key(1), token).await.unwrap();
    assert_eq!(claim(&store, key(1)).await, Claim::Done);
    assert_eq!(
        database.admin.batch_execute(&complete).await.unwrap_err().code().unwrap().code(),
        "WH001"
    );
}

#[tokio::test]
async fn a_receipt_raises_after_a_takeover_and_on_junk() {
    let (database, store) = store().await;
    let stalled = completion(&store, key(1), Token::generate()).await;
    database.execute("UPDATE webhook.keys SET lease_until = now()").await;
    let successor = completion(&store, key(1), Token::generate()).await;
    for sql in [
        &stalled,
        "SELECT webhook.complete(NULL)",
        "SELECT webhook.complete('')",
        "SELECT webhook.complete('job:1:1')",
    ] {
        assert!(database.admin.batch_execute(sql).await.is_err(), "{sql}");
    }
    database.execute(&successor).await;
}

#[tokio::test]
async fn expired_keys_are_removed_without_a_scheduled_job() {
    let (database, store) = store().await;
    join_all(
        (0..2500).map(async |n| store.complete(&key(n), Duration::from_millis(1)).await.unwrap()),
    )
    .await;
    store.complete(&key(9000), HOUR).await.unwrap();
    claim(&PostgresStore::connect(&database.url).await.unwrap(), key(9001)).await;
    eventually("only the live keys are left", async || database.count("webhook.keys").await == 2)
        .await;
}
