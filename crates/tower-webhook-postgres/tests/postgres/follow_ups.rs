//! A follow-up outlasts whatever happens to Postgres while its job runs.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use test_support::{Postgres, eventually, eventually_within};
use tower_webhook_postgres::operator::{Filter, Status};
use tower_webhook_postgres::{Batch, Inbox, Job};

use crate::{Gate, HOUR, NAME, Running, enqueue, entry, event, inbox};

async fn until_queued(inbox: &Inbox, follow_ups: u64) {
    let (done, queued) = (Filter::new().status(Status::Done), Filter::new().name("email"));
    let has = async |filter| inbox.count(filter).await.is_ok_and(|count| count == follow_ups);
    // Each dead connection can take ten seconds to notice.
    eventually_within(Duration::from_secs(180), "the jobs are done", async || has(&done).await)
        .await;
    eventually("each has its follow-up", async || has(&queued).await).await;
}

#[tokio::test]
async fn a_crash_between_a_follow_up_and_its_jobs_end_loses_nothing() {
    let postgres = Postgres::start(&["wal_writer_delay = 10s"]);
    let inbox = Inbox::connect(&postgres.url()).await.unwrap();
    enqueue(&inbox, [event(1)]).await;
    let gate = Gate::closed();
    let _worker = Running::start(gate.worker_with(&inbox, async |job, gate| {
        // Until the worker's own first commits are over, since they would flush this one.
        tokio::time::sleep(Duration::from_millis(500)).await;
        job.enqueue("email", &event(1)).await?;
        gate.pass(job.id()).await;
        Ok(())
    }));
    gate.until_seen(1).await;
    postgres.crash();
    postgres.resume();
    gate.open();
    until_queued(&inbox, 1).await;
}

#[tokio::test]
async fn a_follow_up_is_stored_after_a_cut_over_left_the_sequence_behind() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, (0..3).map(event)).await;
    database.execute("ALTER SEQUENCE webhook.event_numbers RESTART").await;
    let worker = inbox.worker().handle(NAME, async |job: Job| {
        job.enqueue("email", &event(job.id())).await?;
        Ok(())
    });
    assert_eq!(worker.run_until_idle().await.unwrap().done, 3);
    until_queued(&inbox, 3).await;
}

/// The batch gives up on a commit of its own, which goes through only while its halves run.
#[tokio::test]
async fn a_late_commit_of_a_split_batch_loses_no_follow_up() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, (0..2).map(event)).await;
    let (receipts, gate) = (Arc::new(Mutex::new(Vec::new())), Gate::closed());
    let (kept, halves) = (receipts.clone(), gate.clone());
    let handler = move |batch: Batch| {
        let (kept, halves) = (kept.clone(), halves.clone());
        async move {
            if batch.len() == 1 {
                halves.pass(batch[0].id()).await;
            }
            for job in &batch {
                job.enqueue("email", &event(job.id())).await?;
            }
            if batch.len() == 1 {
                return Ok(());
            }
            kept.lock().unwrap().extend(batch.iter().map(|job| job.receipt().to_owned()));
            Err("the commit timed out".into())
        }
    };
    let _worker = Running::start(inbox.worker().handle_batch(NAME, 2, handler).lease(HOUR));
    gate.until_seen(1).await;

    let receipts = receipts.lock().unwrap().clone();
    let client = database.connect().await;
    let complete = async |receipt| client.execute("SELECT webhook.complete($1)", &[receipt]).await;
    let started_again = complete(&receipts[0]).await.unwrap_err();
    assert_eq!(started_again.code().unwrap().code(), "WH001");
    complete(&receipts[1]).await.unwrap();
    gate.open();
    until_queued(&inbox, 2).await;
    assert_eq!(gate.seen(), ["0"]);
    assert_eq!(entry(&inbox, "1").await.last_error.as_deref(), Some("the commit timed out"));
}

#[tokio::test]
async fn a_lease_is_renewed_while_its_job_queues_a_follow_up() {
    let (database, inbox) = inbox().await;
    enqueue(&inbox, [event(1)]).await;
    let gate = Gate::closed();
    let _worker =
        Running::start(gate.worker(&inbox).lease(Duration::from_secs(3)).handler_timeout(HOUR));
    gate.until_seen(1).await;
    let follow_up = database.connect().await;
    follow_up.batch_execute("BEGIN; SELECT FROM webhook.queue FOR KEY SHARE").await.unwrap();
    let lease_end =
        async || database.value::<String>("SELECT run_at::text FROM webhook.queue").await;
    let first = lease_end().await;
    eventually("it is renewed", async || lease_end().await != first).await;
}
