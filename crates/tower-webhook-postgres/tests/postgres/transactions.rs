use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use test_support::{HttpClient, Logs, TestDatabase, eventually};
use tower_webhook::WebhookLayer;
use tower_webhook_postgres::deadpool_postgres::{Manager, ManagerConfig, Pool, RecyclingMethod};
use tower_webhook_postgres::operator::Status;
use tower_webhook_postgres::tokio_postgres::NoTls;
use tower_webhook_postgres::{Inbox, Job, pool};

use crate::receiving::receive;
use crate::{
    CREDIT, Gate, HOUR, NAME, Running, SECRET, bare_database, count, credit, database, delivery,
    enqueue, entry, event, inbox, until_count,
};

async fn pool_of(size: usize, url: &str) -> Pool {
    let pool = pool(url).unwrap();
    // deadpool shrinks only by connections that exist.
    drop(join_all((0..pool.status().max_size).map(|_| pool.get())).await);
    pool.resize(size);
    pool
}

#[tokio::test]
async fn writes_commit_only_with_success_and_no_connection_returns_mid_transaction() {
    let database = database().await;
    let inbox = Inbox::new(pool_of(1, &database.url).await).await.unwrap();
    let handler = async |job: Job| {
        let transaction = job.transaction().await?;
        transaction.execute(CREDIT, &[&job.id()]).await?;
        match job.id() {
            "error" => return Err("no".into()),
            "panic" => panic!("a bug"),
            "swallowed" => drop(transaction.execute("SELECT 1 / 0", &[]).await),
            "slow" => drop(transaction.execute("SELECT pg_sleep(30)", &[]).await),
            "arity" => drop(transaction.execute(CREDIT, &[]).await?),
            _ => {}
        }
        Ok(())
    };
    for failure in ["error", "panic", "swallowed", "slow", "arity"] {
        enqueue(&inbox, [event(failure), event(format!("ok after {failure}"))]).await;
    }
    let worker = inbox.worker().handle(NAME, handler).concurrency(1).backoff(|_| HOUR);
    let tally = worker.handler_timeout(Duration::from_secs(3)).run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.retried), (5, 5));
    assert_eq!(
        (database.count("ledger").await, database.count("ledger WHERE id LIKE 'ok%'").await),
        (5, 5)
    );
    assert!(entry(&inbox, "swallowed").await.last_error.unwrap().contains("ignored an SQL error"));
}

#[tokio::test]
async fn statements_take_any_types_and_survive_a_change_of_the_table() {
    let (database, inbox) = inbox().await;
    database.execute("CREATE TABLE amounts (cents int8); GRANT ALL ON amounts TO PUBLIC").await;
    let handler = async |job: Job| {
        let transaction = job.transaction().await?;
        let row = transaction
            .query_one("INSERT INTO amounts VALUES ($1) RETURNING cents", &[&7i64])
            .await?;
        assert_eq!(row.get::<_, i64>(0), 7);
        assert!(
            transaction
                .query_opt("SELECT 1 WHERE $1 = ANY ($2)", &[&"a", &vec!["b"]])
                .await?
                .is_none()
        );
        assert_eq!(
            transaction.query("SHOW transaction_isolation", &[]).await?[0].get::<_, &str>(0),
            "read committed"
        );
        Ok(())
    };
    let _worker = Running::start(inbox.worker().handle(NAME, handler));
    enqueue(&inbox, (0..5).map(event)).await;
    until_count(&inbox, Status::Done, 5).await;
    database.execute("ALTER TABLE amounts ADD note text").await;
    enqueue(&inbox, (5..10).map(event)).await;
    until_count(&inbox, Status::Done, 10).await;
    assert_eq!(database.count("amounts").await, 10);
}

#[tokio::test]
async fn a_job_that_outlives_its_handler_fails_and_can_write_nothing() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let leaked = Arc::new(Mutex::new(None));
    let keep = leaked.clone();
    let handler = move |job: Job| {
        let keep = keep.clone();
        async move {
            job.transaction().await?.execute(CREDIT, &[&job.id()]).await?;
            *keep.lock().unwrap() = Some(job);
            Ok(())
        }
    };
    assert_eq!(
        inbox
            .worker()
            .handle(NAME, handler)
            .backoff(|_| HOUR)
            .run_until_idle()
            .await
            .unwrap()
            .retried,
        1
    );
    assert!(entry(&inbox, "1").await.last_error.unwrap().contains("outlived"));
    let job = leaked.lock().unwrap().take().unwrap();
    assert!(
        database.admin.execute("SELECT webhook.complete($1)", &[&job.receipt()]).await.is_err()
    );
    assert!(credit(job).await.is_err());
    assert_eq!(database.count("ledger").await, 0);
}

#[tokio::test]
async fn an_attempt_that_was_taken_over_commits_nothing() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let gate = Gate::closed();
    let stalled = gate.worker_with(&inbox, async |job, gate| {
        job.transaction().await?.execute(CREDIT, &[&"stalled"]).await?;
        gate.pass(job.id()).await;
        Ok(())
    });
    let stalled = Running::start(stalled.lease(HOUR).concurrency(1));
    gate.until_seen(1).await;
    database.execute("UPDATE webhook.queue SET run_at = now()").await;
    assert_eq!(inbox.worker().handle(NAME, credit).run_until_idle().await.unwrap().done, 1);
    gate.open();
    stalled.stop().await;
    assert_eq!(database.value::<String>("SELECT string_agg(id, ',') FROM ledger").await, "1");
    assert_eq!(entry(&inbox, "1").await.status, Status::Done);
}

#[tokio::test]
async fn a_receipt_makes_an_event_done_whatever_the_handler_returns() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let own = Arc::new(database.connect().await);
    let handler = move |job: Job| {
        let own = own.clone();
        async move {
            own.execute("SELECT webhook.complete($1)", &[&job.receipt()]).await?;
            // A second transaction under one receipt would double its writes.
            Err(own
                .execute("SELECT webhook.complete($1)", &[&job.receipt()])
                .await
                .unwrap_err()
                .into())
        }
    };
    let logs = Logs::capture();
    let worker = inbox.worker().handle(NAME, handler).backoff(|_| Duration::ZERO);
    let tally = worker.run_until_idle().await.unwrap();
    let entry = entry(&inbox, "1").await;
    assert_eq!((entry.status, entry.attempts, tally.done, tally.retried), (Status::Done, 1, 1, 0));
    assert!(entry.last_error.unwrap().contains("no longer holds"));
    // The line itself names the event, since a log of warnings has no spans.
    let line = r#"the event is done, and has its error endpoint="billing" id="1""#;
    assert!(logs.text().contains(line), "{}", logs.text());
    assert_eq!(database.count("webhook.queue").await, 0);
}

#[tokio::test]
async fn busy_handlers_and_locked_rows_hold_up_neither_receiving_nor_renewals() {
    let database = database().await;
    let pool = pool_of(4, &database.url).await;
    let inbox = Inbox::new(pool.clone()).await.unwrap();
    enqueue(&inbox, (0..4).map(event)).await;
    let gate = Gate::closed();
    let worker = gate.worker_with(&inbox, async |job, gate| {
        job.transaction().await?.execute(CREDIT, &[&job.id()]).await?;
        gate.pass(job.id()).await;
        Ok(())
    });
    let _worker = Running::start(worker.lease(Duration::from_secs(3)));
    gate.until_seen(2).await;
    let the_rest = (pool.get().await.unwrap(), pool.get().await.unwrap());
    let locker = database.connect().await;
    locker
        .batch_execute("BEGIN; SELECT FROM webhook.queue ORDER BY number LIMIT 1 FOR UPDATE")
        .await
        .unwrap();

    let renewed =
        "webhook.queue WHERE state = 'running' AND run_at > received_at + interval '7 seconds'";
    eventually("leases outlast their first term", async || database.count(renewed).await == 3)
        .await;
    let address = receive(&inbox, WebhookLayer::stripe(SECRET)).await;
    assert_eq!(
        HttpClient::new().send(address, delivery("evt_new")).await.outcome(),
        (200, "stored")
    );
    drop(the_rest);
    gate.open();
    locker.batch_execute("ROLLBACK").await.unwrap();
    until_count(&inbox, Status::Done, 5).await;
    // The locked job could not be renewed, so it alone may be taken back before it commits.
    let others = gate.seen().iter().filter(|id| *id != "0").count();
    assert_eq!((database.count("ledger").await, others), (5, 4));
}

#[tokio::test]
async fn a_handler_is_stopped_once_a_renewal_finds_its_event_taken() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let gate = Gate::closed();
    let worker =
        Running::start(gate.worker(&inbox).lease(Duration::from_secs(6)).handler_timeout(HOUR));
    gate.until_seen(1).await;
    database
        .execute("UPDATE webhook.queue SET token = 0, run_at = now() + interval '1 hour'")
        .await;
    // It waits for its handlers, and the gate stays closed.
    worker.stop().await;
    assert_eq!(database.count("webhook.queue WHERE token = 0 AND state = 'running'").await, 1);
}

#[tokio::test]
async fn jobs_in_a_backlog_do_not_share_their_fates_or_keep_a_connection_they_did_not_ask_for() {
    const OPEN: &str =
        "pg_stat_activity WHERE datname = current_database() AND state LIKE 'idle in%'";
    const KINDS: [&str; 7] = ["error", "swallowed", "deferred", "set", "idle", "waits", "late"];
    let (database, inbox) = inbox().await;
    database
        .execute("CREATE TABLE once (n int UNIQUE INITIALLY DEFERRED); GRANT ALL ON once TO PUBLIC")
        .await;
    let database = Arc::new(database);
    let handler = async |job: Job, database: Arc<TestDatabase>| {
        let kind = job.event_type().unwrap();
        match kind {
            "idle" => return Ok(()),
            "waits" => {
                while database.count(OPEN).await > 0 {}
                return Ok(());
            }
            "late" => tokio::task::yield_now().await,
            _ => {}
        }
        let transaction = job.transaction().await?;
        match kind {
            "set" => {
                transaction.batch_execute("SET TRANSACTION ISOLATION LEVEL SERIALIZABLE").await?
            }
            "deferred" => transaction.batch_execute("INSERT INTO once VALUES (1), (1)").await?,
            _ => {}
        }
        let sql =
            "INSERT INTO ledger VALUES ($1 || ' ' || current_setting('transaction_isolation'))";
        transaction.execute(sql, &[&kind]).await?;
        match kind {
            "error" => return Err("no".into()),
            "swallowed" => drop(transaction.execute("SELECT 1 / 0", &[]).await),
            _ => {}
        }
        Ok(())
    };
    let kinds = KINDS.repeat(20).into_iter().flat_map(|kind| ["ok", "ok", kind]);
    enqueue(&inbox, kinds.enumerate().map(|(n, kind)| event(n).with_event_type(kind))).await;
    let shared = database.clone();
    let worker = inbox.worker().handle(NAME, move |job| handler(job, shared.clone()));
    let tally = worker.concurrency(1).backoff(|_| HOUR).run_until_idle().await.unwrap();

    assert_eq!((tally.done, tally.retried), (360, 60));
    let sums = "SELECT string_agg(id || ' ' || count, ', ' ORDER BY id)
        FROM (SELECT id, count(*) FROM ledger GROUP BY id) sums";
    assert_eq!(
        database.value::<String>(sums).await,
        "late read committed 20, ok read committed 280, set serializable 20"
    );
    eventually("no transaction is open", async || database.count(OPEN).await == 0).await;
}

#[tokio::test]
async fn a_users_pool_recycles_the_connection_between_any_two_jobs() {
    let database = bare_database().await;
    let config = ManagerConfig { recycling_method: RecyclingMethod::Clean };
    let manager = Manager::from_config(database.url.parse().unwrap(), NoTls, config);
    let inbox = Inbox::new(Pool::builder(manager).build().unwrap()).await.unwrap();
    enqueue(&inbox, (0..100).map(event)).await;
    let handler = async |job: Job| {
        let sql = "SELECT coalesce(current_setting('app.tenant', true), ''), set_config('app.tenant', 'acme', false)";
        assert_eq!(job.transaction().await?.query_one(sql, &[]).await?.get::<_, &str>(0), "");
        Ok(())
    };
    let worker = inbox.worker().handle(NAME, handler).concurrency(1);
    assert_eq!(worker.run_until_idle().await.unwrap().done, 100);
}

#[tokio::test]
async fn a_stale_attempt_leaves_its_successors_event_alone() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let gate = Gate::closed();
    let stale = gate.worker_with(&inbox, async |job, gate| {
        gate.pass(job.id()).await;
        Err("no".into())
    });
    let stale = Running::start(stale.lease(HOUR));
    gate.until_seen(1).await;
    database.execute("UPDATE webhook.queue SET token = 0, is_done = true").await;
    gate.open();
    stale.stop().await;
    assert_eq!(database.count("webhook.queue").await, 1);
}

#[tokio::test]
async fn an_event_whose_commit_a_failover_lost_is_not_recorded_as_done() {
    let (database, inbox) = inbox().await;
    database
        .execute(
            "CREATE FUNCTION forget() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN OLD; END $$;
            CREATE TRIGGER forget BEFORE UPDATE ON webhook.queue FOR EACH ROW
                WHEN (NEW.is_done AND NEW.attempts = 1) EXECUTE FUNCTION forget()",
        )
        .await;
    enqueue(&inbox, [event(1)]).await;
    inbox.worker().handle(NAME, credit).run_until_idle().await.unwrap();
    assert_eq!(entry(&inbox, "1").await.status, Status::Running);

    database.execute("UPDATE webhook.queue SET run_at = now()").await;
    inbox.worker().handle(NAME, credit).run_until_idle().await.unwrap();
    let entry = entry(&inbox, "1").await;
    assert_eq!((entry.status, entry.attempts), (Status::Done, 2));
}

#[tokio::test]
async fn a_committed_event_counts_as_done_before_its_worker_has_recorded_it() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1), event(2)]).await;
    let gate = Gate::closed();
    let _worker = Running::start(gate.worker(&inbox));
    gate.until_seen(2).await;
    database.execute("SELECT webhook.complete_job(number, token) FROM webhook.queue LIMIT 1").await;
    let stats = inbox.stats().await.unwrap().remove(0);
    assert_eq!((stats.running, stats.done), (1, 1));
    assert_eq!((count(&inbox, Status::Running).await, count(&inbox, Status::Done).await), (1, 1));
}
