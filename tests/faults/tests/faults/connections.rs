//! Connections that go bad without closing.

use std::time::Duration;

use test_support::{NetworkFault, Proxy, TestDatabase, eventually};
use tokio::time::timeout;
use tower_webhook::store::Enqueued;
use tower_webhook::{BoxError, Event};
use tower_webhook_postgres::tokio_postgres::Config;
use tower_webhook_postgres::{Batch, Inbox, Job};

use crate::harness::CREATE_LEDGER;

/// A database without a pooler, and a proxy before it with its URL.
async fn proxied() -> (TestDatabase, Proxy, String) {
    let database = TestDatabase::on(&std::env::var("TEST_DATABASE_URL").unwrap()).await;
    let config: Config = database.url.parse().unwrap();
    let (port, proxy) = (config.get_ports()[0], Proxy::start(config.get_ports()[0]));
    let url = database.url.replace(&format!(":{port}/"), &format!(":{}/", proxy.port()));
    (database, proxy, url)
}

async fn enqueue(inbox: &Inbox, id: &str, body: Vec<u8>) {
    let stored = inbox.enqueue("ledger", &Event::new("stripe", id, body)).await;
    assert_eq!(stored.unwrap(), Enqueued::Stored);
}

async fn credit(job: Job) -> Result<(), BoxError> {
    job.transaction().await?.execute("INSERT INTO ledger VALUES ($1)", &[&job.id()]).await?;
    Ok(())
}

/// A frozen server's kernel still accepts connections, and so does a balancer with nothing behind it.
#[tokio::test]
async fn a_host_that_accepts_and_never_answers_is_passed_over() {
    let (database, silent, _) = proxied().await;
    silent.inject(NetworkFault::BlackHole);
    let url = database.url.replace('@', &format!("@{},", silent.address()));
    enqueue(&Inbox::connect(&url).await.unwrap(), "evt_1", vec![]).await;
}

#[tokio::test]
async fn a_write_whose_reply_is_lost_is_repeated_and_stored_once() {
    let (database, proxy, url) = proxied().await;
    let inbox = Inbox::connect(&url).await.unwrap();
    proxy.inject_after("webhook.enqueue", NetworkFault::Cut);
    let _ = inbox.enqueue("ledger", &Event::new("stripe", "evt_1", "{}")).await.unwrap();
    assert_eq!((proxy.replies_caught(), database.count("webhook.queue").await), (1, 1));
}

#[tokio::test]
async fn a_write_goes_on_without_a_caller_that_gave_up_while_it_connected() {
    let (database, proxy, url) = proxied().await;
    let inbox = Inbox::connect(&url).await.unwrap();
    proxy.inject(NetworkFault::Cut);
    assert!(inbox.enqueue("ledger", &Event::new("stripe", "evt_1", "{}")).await.is_err());
    proxy.inject(NetworkFault::Stall);
    assert!(timeout(Duration::from_millis(100), enqueue(&inbox, "evt_2", vec![])).await.is_err());
    proxy.heal();
    eventually("it is stored", async || database.count("webhook.queue").await == 1).await;
}

/// Just after a failover, a name can still lead to the server that is now read-only.
#[tokio::test]
async fn jobs_do_not_keep_a_read_only_connection() {
    let (database, ..) = proxied().await;
    database.execute(CREATE_LEDGER).await;
    let pool = tower_webhook_postgres::pool(&database.url).unwrap();
    let inbox = Inbox::new(pool.clone()).await.unwrap();
    pool.get()
        .await
        .unwrap()
        .batch_execute("SET default_transaction_read_only = on")
        .await
        .unwrap();

    enqueue(&inbox, "evt_1", vec![]).await;
    let worker = inbox.worker().handle("ledger", credit).backoff(|_| Duration::ZERO);
    let tally = worker.run_until_idle().await.unwrap();
    assert_eq!((tally.retried, tally.done, tally.failed), (1, 1, 0));
}

#[tokio::test]
async fn a_lost_reply_to_a_jobs_commit_doubles_and_loses_nothing() {
    let (database, proxy, url) = proxied().await;
    database.execute(CREATE_LEDGER).await;
    let inbox = Inbox::connect(&url).await.unwrap();
    for id in 0..200 {
        enqueue(&inbox, &format!("evt_{id}"), vec![]).await;
    }
    proxy.inject_after("webhook.complete_job", NetworkFault::Cut);
    let worker = inbox.worker().handle("ledger", credit).concurrency(2);
    worker.backoff(|_| Duration::ZERO).run_until_idle().await.unwrap();
    assert_eq!(proxy.replies_caught(), 1);
    assert_eq!(database.count("ledger").await, 200);
    assert_eq!(database.count("(SELECT DISTINCT * FROM ledger) credits").await, 200);
    assert_eq!(database.count("webhook.queue").await, 0);
}

#[tokio::test]
async fn a_start_whose_replies_are_lost_does_not_pass_for_a_crash() {
    let (database, proxy, url) = proxied().await;
    let inbox = Inbox::connect(&url).await.unwrap();
    for id in ["evt_1", "evt_2"] {
        enqueue(&inbox, id, vec![]).await;
    }
    (0..3).for_each(|_| proxy.inject_after("webhook.start", NetworkFault::Cut));
    // The batch fails, so each half is started by itself.
    let worker = inbox.worker().handle_batch("ledger", 2, async |batch: Batch| match batch.len() {
        1 => Ok(()),
        _ => Err("too many".into()),
    });
    assert_eq!(worker.run_until_idle().await.unwrap().done, 2);
    assert_eq!((proxy.replies_caught(), database.count("webhook.queue").await), (3, 0));
}

/// The server cannot commit a lease until it has sent the bodies, and their rows stay locked meanwhile.
#[tokio::test]
async fn a_worker_that_vanishes_while_it_fetches_a_large_body_does_not_keep_it() {
    let (database, proxy, url) = proxied().await;
    database.execute(CREATE_LEDGER).await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    enqueue(&inbox, "evt_1", vec![b'x'; 20_000_000]).await;
    let worker = |inbox: Inbox| inbox.worker().handle("ledger", credit);

    let vanishing = worker(Inbox::connect(&url).await.unwrap()).lease(Duration::from_secs(1));
    proxy.inject_after("webhook.lease", NetworkFault::BlackHole);
    let vanishing = tokio::spawn(vanishing.run_until_idle());
    eventually("the body is on its way", async || proxy.replies_caught() == 1).await;
    vanishing.abort();

    eventually("another worker gets the event", async || {
        worker(inbox.clone()).run_until_idle().await.unwrap().done == 1
    })
    .await;
}

#[tokio::test]
async fn a_replica_that_vanishes_in_a_transaction_does_not_keep_its_locks() {
    let vanish_after = async |marker| {
        let (database, proxy, url) = proxied().await;
        // With this default, each of our statements needs a BEGIN and a COMMIT.
        let name: String = database.value("SELECT current_database()::text").await;
        let default = "SET default_transaction_isolation = serializable";
        database.execute(&format!("ALTER DATABASE {name} {default}")).await;
        let deliver = |url: String| async move {
            let event = Event::new("stripe", "evt_1", "{}");
            Inbox::connect(&url).await?.enqueue("ledger", &event).await
        };

        proxy.inject_after(marker, NetworkFault::BlackHole);
        let vanishing = tokio::spawn(deliver(url));
        eventually("it holds its locks", async || proxy.replies_caught() == 1).await;
        vanishing.abort();
        eventually("another replica stores the event", async || {
            deliver(database.url.clone()).await.is_ok_and(|answer| answer == Enqueued::Stored)
        })
        .await;
    };
    tokio::join!(vanish_after("pg_advisory_xact_lock"), vanish_after("CALL webhook.enqueue_one"));
}
