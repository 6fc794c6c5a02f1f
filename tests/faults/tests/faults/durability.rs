//! What a crash or a failover must not take back.

use std::assert_matches;
use std::time::Duration;

use test_support::{Postgres, connect, eventually};
use tokio::time::timeout;
use tower_webhook::Event;
use tower_webhook::store::{Claim, DedupeStore, Enqueued, Token};
use tower_webhook_postgres::{Inbox, PostgresStore, pool};

/// Replicas migrate only when they start, so those that run would fail until they were restarted.
#[tokio::test]
async fn a_migration_survives_a_crash_without_synchronous_commit() {
    let server = Postgres::start_in_memory(&["synchronous_commit = off", "wal_writer_delay = 10s"]);
    // The first commit after a quiet spell would wake the process that flushes.
    connect(&server.url()).await.batch_execute("CREATE TABLE other ()").await.unwrap();
    Inbox::connect(&server.url()).await.unwrap();
    server.crash();
    server.resume();
    Inbox::without_migrating(pool(&server.url()).unwrap()).await.unwrap();
}

/// Postgres shows a commit once its wait for the standby is cut short, by a restart for example.
#[tokio::test]
async fn a_duplicate_is_not_acknowledged_until_the_standby_has_the_original() {
    const DAY: Duration = Duration::from_secs(24 * 3600);
    let primary = Postgres::start_in_memory(&["fsync = off"]);
    let standby = primary.start_standby().await;
    let inbox = Inbox::connect(&primary.url()).await.unwrap();
    let store = PostgresStore::connect(&primary.url()).await.unwrap();
    let event = Event::new("stripe", "evt_1", "{}");
    let key = event.key("inline");
    let admin = connect(&primary.url()).await;
    let waiting = "SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let both_wait =
        || eventually("both wait", async || admin.execute(waiting, &[]).await.unwrap() >= 2);

    standby.crash();
    let end_the_waits = async {
        both_wait().await;
        let terminate = waiting.replace("SELECT", "SELECT pg_terminate_backend(pid)");
        admin.batch_execute(&terminate).await.unwrap();
    };
    let (stored, completed, ()) =
        tokio::join!(inbox.enqueue("inbox", &event), store.complete(&key, DAY), end_the_waits);
    assert!(stored.is_err() && completed.is_err());

    let enqueue = || inbox.enqueue("inbox", &event);
    let claim = || store.claim(&key, Token::generate(), DAY, DAY);
    let soon = Duration::from_millis(500);
    let early = tokio::join!(timeout(soon, enqueue()), timeout(soon, claim()));
    assert_matches!(early, (Err(_), Err(_)));

    standby.resume();
    primary.wait_for_standby().await;
    assert_eq!(enqueue().await.unwrap(), Enqueued::Duplicate);
    assert_eq!(claim().await.unwrap(), Claim::Done);
}
