//! Whatever a closure does, its job is done with all of its writes or with none, and other jobs go on.

use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tower_webhook::BoxError;
use tower_webhook_sqlite::operator::{Filter, Status};
use tower_webhook_sqlite::rusqlite::{self, Connection};
use tower_webhook_sqlite::{Error, Inbox, Job, Retry};

use crate::{
    NAME, Site, assert_says, credit, credit_all, entry, event, eventually, ledger, put, with_ledger,
};

const TABLES: &str = "
    CREATE TABLE customers (id INTEGER PRIMARY KEY);
    CREATE TABLE invoices (customer REFERENCES customers DEFERRABLE INITIALLY DEFERRED);
    INSERT INTO customers VALUES (1);";
const ENDLESS: &str = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n)
    INSERT INTO invoices SELECT max(i) FROM n";
/// Every sync counts itself in this column, so none works afterwards.
const CREDIT_AND_BREAK_SYNCS: &str = "
    INSERT INTO ledger VALUES ('1');
    CREATE TRIGGER broken BEFORE UPDATE OF syncs ON tower_webhook_state
    BEGIN SELECT RAISE(ABORT, 'no sync'); END";

type Misdeed = fn(&Connection) -> rusqlite::Result<()>;

/// One job credits, queues a follow-up, misbehaves and ignores the error, among 40 that only credit.
async fn fails_alone(misdeed: Misdeed, error: &str) {
    let Site { inbox, .. } = &Site::new().await;
    inbox.write(|tx| tx.execute_batch(TABLES)).await.unwrap();
    put(inbox, (0..20).map(event).chain([event("bad")]).chain((20..40).map(event))).await;
    let worker = inbox.worker().max_attempts(1).handle(NAME, move |job: Job| async move {
        if job.id() != "bad" {
            return credit(&job).await;
        }
        job.enqueue("email", &event("receipt")).await?;
        let commit = job.commit(move |tx| {
            tx.execute("INSERT INTO ledger VALUES ('bad')", [])?;
            misdeed(tx)
        });
        assert!(commit.await.is_err());
        Ok(())
    });
    let tally = worker.run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.failed, tally.retried, tally.snoozed), (40, 1, 0, 0), "{error}");
    assert_says(Err::<(), _>(entry(inbox, "bad").await.last_error.unwrap()), error);
    let ledger = ledger(inbox).await;
    assert_eq!((ledger.len(), ledger.contains(&"bad".into())), (40, false), "{error}");
    assert_eq!(inbox.count(&Filter::new().name("email")).await.unwrap(), 0, "{error}");
}

#[tokio::test]
async fn a_closure_that_fails_or_panics_fails_alone() {
    fails_alone(|tx| tx.execute_batch("INSERT INTO customers VALUES (1)"), "UNIQUE").await;
    fails_alone(|tx| tx.execute_batch("INSERT INTO nowhere VALUES (1)"), "no such table").await;
    fails_alone(|_| panic!("out of range"), "panicked: out of range").await;
    fails_alone(|tx| tx.execute_batch("INSERT INTO invoices VALUES (7)"), "FOREIGN KEY").await;
}

#[tokio::test]
async fn a_closure_in_its_own_way_does_not_blame_another_writer() {
    let leaves_rows_open: Misdeed = |tx| {
        let mut insert = tx.prepare("INSERT INTO customers VALUES (2), (3) RETURNING id")?;
        let mut rows = insert.query([])?;
        rows.next()?;
        tx.execute_batch("SAVEPOINT s")
    };
    fails_alone(leaves_rows_open, "SQL statements in progress").await;
}

#[tokio::test]
async fn a_closure_cannot_end_its_transaction() {
    fails_alone(|tx| tx.execute_batch("COMMIT"), "may not BEGIN, COMMIT").await;
    fails_alone(|tx| tx.prepare_cached("COMMIT")?.execute([]).map(drop), "may not BEGIN").await;
    fails_alone(|tx| tx.execute_batch("ROLLBACK").or(Ok(())), "may not BEGIN").await;
    fails_alone(|tx| tx.unchecked_transaction()?.commit(), "use a SAVEPOINT").await;
    fails_alone(|tx| tx.execute_batch("PRAGMA Query_Only = 1"), "PRAGMA query_only").await;
    fails_alone(|tx| tx.execute_batch("ATTACH ':memory:' AS other"), "may not ATTACH").await;
}

#[tokio::test]
async fn a_rollback_by_sqlite_takes_only_that_closure() {
    const CONFLICT: &str = "INSERT OR ROLLBACK INTO customers VALUES (1)";
    fails_alone(|tx| tx.execute_batch(CONFLICT), "UNIQUE").await;
    fails_alone(|tx| tx.execute_batch(CONFLICT).or(Ok(())), "rolled the transaction back").await;
    let goes_on: Misdeed = |tx| {
        let _ = tx.execute_batch(CONFLICT);
        let _ = tx.execute_batch("INSERT INTO ledger VALUES ('bad')");
        tx.execute_batch("SAVEPOINT again; INSERT INTO ledger VALUES ('bad')")
    };
    fails_alone(goes_on, "rolled the transaction back").await;
    let begins_again: Misdeed = |tx| {
        let _ = tx.execute_batch(CONFLICT);
        tx.execute_batch("SAVEPOINT again; INSERT INTO ledger VALUES ('bad')")
    };
    fails_alone(begins_again, "rolled the transaction back").await;
}

#[tokio::test]
async fn an_endless_statement_is_stopped() {
    fails_alone(|tx| tx.execute_batch(ENDLESS), "the closure was stopped after").await;
}

#[tokio::test]
async fn an_endless_loop_of_short_statements_is_stopped() {
    let update: Misdeed = |tx| loop {
        tx.execute("UPDATE customers SET id = 1", [])?;
    };
    fails_alone(update, "the closure was stopped after").await;
}

#[tokio::test]
async fn a_closure_may_use_savepoints_and_try_again() {
    let inbox = with_ledger(Inbox::connect(":memory:").await.unwrap()).await;
    put(&inbox, [event(1)]).await;
    let worker = inbox.worker().handle(NAME, async |job: Job| {
        job.enqueue("email", &event("receipt")).await?;
        let error = job.commit(|tx| tx.execute_batch("SELECT nothing()")).await.unwrap_err();
        assert!(error.is_permanent());
        let sql = "SAVEPOINT s; INSERT INTO ledger VALUES ('undone'); ROLLBACK TO s;
            INSERT INTO ledger VALUES ('kept')";
        job.commit(|tx| tx.execute_batch(sql)).await?;
        assert_says(credit(&job).await, "already committed");
        assert_says(job.enqueue("email", &event("late")).await, "before you commit");
        Ok(())
    });
    let tally = worker.run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.errors), (1, vec![]));
    assert_eq!(ledger(&inbox).await, ["kept"]);
    assert_eq!(inbox.count(&Filter::new().name("email")).await.unwrap(), 1);
}

#[tokio::test]
async fn a_closure_can_fail_with_its_own_error() {
    let inbox = with_ledger(Inbox::connect(":memory:").await.unwrap()).await;
    put(&inbox, [event(1)]).await;
    let worker = inbox.worker().handle(NAME, async |job: Job| {
        let commit = job.try_commit(|tx| -> Result<(), BoxError> {
            tx.execute("INSERT INTO ledger VALUES ('overdrawn')", [])?;
            Err(Retry::never("no funds").into())
        });
        commit.await
    });
    assert_eq!(worker.run_until_idle().await.unwrap().failed, 1);
    assert_eq!(entry(&inbox, "1").await.last_error.unwrap(), "no funds");
    assert_eq!(ledger(&inbox).await, [""; 0]);
}

#[tokio::test]
async fn a_commit_that_the_handler_gave_up_on_is_not_done() {
    let Site { inbox, .. } = &Site::new().await;
    put(inbox, [event(1)]).await;
    let worker = inbox.worker().handle(NAME, async |job: Job| {
        let ((started, has_started), (_hold, held)) =
            (tokio::sync::oneshot::channel(), channel::<()>());
        let commit = job.commit(move |tx| {
            tx.execute("INSERT INTO ledger VALUES ('abandoned')", [])?;
            started.send(()).unwrap();
            Ok(held.recv())
        });
        tokio::select! {
            _ = commit => unreachable!(),
            _ = has_started => Ok(()),
        }
    });
    assert_eq!(worker.run_until_idle().await.unwrap().retried, 1);
    assert!(entry(inbox, "1").await.last_error.unwrap().contains("its commit did not finish"));
    assert_eq!(ledger(inbox).await, [""; 0]);
}

#[tokio::test]
async fn a_shutdown_stops_a_closure_and_hands_its_job_back() {
    let Site { inbox, .. } = &Site::new().await;
    inbox.write(|tx| tx.execute_batch(TABLES)).await.unwrap();
    put(inbox, [event(1)]).await;
    let (started, has_started) = tokio::sync::oneshot::channel();
    let started = Arc::new(Mutex::new(Some(started)));
    let worker = inbox.worker().shutdown_timeout(Duration::from_millis(1));
    let worker = worker.handle(NAME, move |job: Job| {
        let started = started.lock().unwrap().take().unwrap();
        async move {
            let commit = job.commit(|tx| {
                tx.execute("INSERT INTO ledger VALUES ('stopped')", [])?;
                started.send(()).unwrap();
                tx.execute_batch(ENDLESS)
            });
            Ok(commit.await?)
        }
    });
    worker.run(has_started).await;
    inbox.ready().await.unwrap();
    let entry = entry(inbox, "1").await;
    assert_eq!((entry.status, entry.attempts), (Status::Pending, 0));
    assert_eq!(credit_all(inbox).await.done, 1);
    assert_eq!(ledger(inbox).await, ["1"]);
}

#[tokio::test]
async fn a_read_cannot_write() {
    let site = Site::new().await;
    for inbox in [site.inbox.clone(), with_ledger(Inbox::connect(":memory:").await.unwrap()).await]
    {
        assert_says(
            inbox.read(|db| db.execute("INSERT INTO ledger VALUES (1)", [])).await,
            "readonly",
        );
        put(&inbox, [event(1)]).await;
        assert_eq!(ledger(&inbox).await, [""; 0]);
    }
}

#[tokio::test]
async fn reads_that_nobody_waits_for_are_stopped() {
    let Site { inbox, .. } = &Site::new().await;
    // More than there are readers.
    for _ in 0..10 {
        let (started, has_started) = tokio::sync::oneshot::channel();
        let read = inbox.read(|db| {
            started.send(()).unwrap();
            db.execute_batch(&ENDLESS.replace("INSERT INTO invoices", ""))
        });
        tokio::select! {
            _ = read => unreachable!(),
            _ = has_started => {}
        }
    }
    assert_eq!(inbox.stats().await.unwrap(), []);
}

#[tokio::test]
async fn a_write_that_cannot_be_synced_is_undone() {
    let Site { inbox, .. } = &Site::new().await;
    assert_says(inbox.write(|tx| tx.execute_batch(CREDIT_AND_BREAK_SYNCS)).await, "no sync");
    assert_eq!(ledger(inbox).await, [""; 0]);
}

#[tokio::test]
async fn a_job_whose_sync_fails_is_told_that_it_is_committed() {
    let Site { inbox, .. } = &Site::new().await;
    put(inbox, [event(1)]).await;
    let (results, mut seen) = tokio::sync::mpsc::unbounded_channel::<Result<(), Error>>();
    let own = inbox.clone();
    let worker = inbox.worker().handle(NAME, move |job: Job| {
        let (results, inbox) = (results.clone(), own.clone());
        async move {
            let result = job.commit(|tx| tx.execute_batch(CREDIT_AND_BREAK_SYNCS)).await;
            results.send(result).unwrap();
            inbox.write(|tx| tx.execute_batch("DROP TRIGGER broken")).await?;
            credit(&job).await
        }
    });
    // A lease may share the sync that fails, and only a running worker outlasts that.
    let running = tokio::spawn(worker.run(std::future::pending::<()>()));
    eventually("it is done", async || entry(inbox, "1").await.status == Status::Done).await;
    running.abort();
    assert_says(seen.try_recv().unwrap(), "is committed, but not yet synced");
    assert_eq!(ledger(inbox).await, ["1"]);
}

#[tokio::test]
async fn loops_that_nobody_waits_for_are_stopped() {
    let Site { inbox, .. } = &Site::new().await;
    let prepares: Misdeed = |db| loop {
        db.execute_batch("SELECT 1")?;
    };
    let reuses: Misdeed = |db| loop {
        db.prepare_cached("SELECT 1")?.exists([])?;
    };
    for (endless, is_read) in [(prepares, true), (prepares, false), (reuses, true), (reuses, false)]
    {
        let (started, has_started) = tokio::sync::oneshot::channel::<()>();
        let (stopped, has_stopped) = tokio::sync::oneshot::channel::<bool>();
        let closure = move |db: &Connection| -> rusqlite::Result<()> {
            // From here on, the cached statement does not meet the authorizer.
            db.prepare_cached("SELECT 1")?.exists([])?;
            started.send(()).unwrap();
            stopped.send(endless(db).is_err()).unwrap();
            Ok(())
        };
        let call = async move {
            if is_read { inbox.read(closure).await } else { inbox.write(closure).await }
        };
        tokio::select! {
            _ = call => unreachable!(),
            _ = has_started => {}
        }
        assert!(has_stopped.await.unwrap());
    }
    inbox.ready().await.unwrap();
    assert_eq!(ledger(inbox).await, [""; 0]);
}
