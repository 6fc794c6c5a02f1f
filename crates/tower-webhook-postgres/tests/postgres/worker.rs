use std::time::Duration;

use test_support::eventually;
use tower_webhook::store::Enqueued;
use tower_webhook_postgres::operator::Status;

use crate::{Gate, NAME, Running, enqueue, event, inbox, succeed, until_count};

#[tokio::test]
async fn an_event_that_commits_behind_the_workers_cursor_is_found() {
    let (database, inbox) = inbox().await;
    let _worker = Running::start(inbox.worker().handle(NAME, succeed));
    enqueue(&inbox, [event(1)]).await;
    until_count(&inbox, Status::Done, 1).await;
    assert_eq!(inbox.enqueue("elsewhere", &event(2)).await.unwrap(), Enqueued::Stored);
    database
        .execute(
            "UPDATE webhook.queue SET endpoint = 'billing', run_at = now() - interval '1 hour'",
        )
        .await;
    eventually("it is done", async || database.count("webhook.queue").await == 0).await;
}

#[tokio::test]
#[should_panic(expected = "no delay for that")]
async fn a_panic_in_the_backoff_function_ends_the_worker_and_does_not_hang_it() {
    let (_database, inbox) = inbox().await;
    enqueue(&inbox, (0..3).map(event)).await;
    let worker = inbox.worker().handle(NAME, async |_| Err("no".into())).concurrency(1);
    let _ = worker.backoff(|_| panic!("no delay for that")).run_until_idle().await;
}

#[tokio::test]
async fn slow_handlers_that_end_together_lease_nothing_ahead() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, (0..100).map(event)).await;
    let gate = Gate::closed();
    let worker = gate.worker_with(&inbox, async |job, gate| {
        match job.id().parse()? {
            id @ 0..8 => tokio::time::sleep(Duration::from_millis(1000 + 5 * id)).await,
            _ => gate.pass(job.id()).await,
        }
        Ok(())
    });
    let _worker = Running::start(worker.concurrency(8));
    gate.until_seen(8).await;
    until_count(&inbox, Status::Done, 8).await;
    // One that was leased and handed back would have a `due_at`.
    let waiting = "webhook.queue WHERE state = 'ready' AND due_at IS NULL";
    assert_eq!(database.count(waiting).await, 84);
}

/// With no time to look ahead, every query is slower than that time.
#[tokio::test]
async fn a_slow_lease_still_gets_the_start_that_a_rate_allows() {
    for rate in ["_interval_seconds", "_group_interval_seconds"] {
        let (database, inbox) = inbox().await;
        enqueue(&inbox, (0..3).map(event)).await;
        let lease = format!(
            "SELECT count(number) FROM webhook.lease('billing', 9, 9999, 1, 30000, {rate} => 3600, _horizon => 0)"
        );
        assert_eq!(database.value::<i64>(&lease).await, 1, "{rate}");
        assert_eq!(database.value::<i64>(&lease).await, 0, "{rate}");
    }
}
