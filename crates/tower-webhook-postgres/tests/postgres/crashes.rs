//! An event that has crashed its workers.

use std::time::Duration;

use tower_webhook::store::Enqueued;
use tower_webhook_postgres::Job;
use tower_webhook_postgres::operator::Status;

use crate::{Gate, HOUR, Running, enqueue, event, inbox, succeed, until_count};

#[tokio::test]
async fn an_event_that_must_run_alone_waits_out_another_endpoints_long_job() {
    let ((database, inbox), gate) = (inbox().await, Gate::closed());
    let noted = gate.clone();
    let quick = inbox.worker().handle("quick", move |job: Job| {
        noted.seen.lock().unwrap().push(job.id().into());
        succeed(job)
    });
    let slow = gate.worker(&inbox).handler_timeout(HOUR);
    let _worker = Running::start(slow.merge(quick.handler_timeout(Duration::from_secs(1))));
    enqueue(&inbox, [event("long")]).await;
    gate.until_seen(1).await;

    assert_eq!(inbox.enqueue("unserved", &event("alone")).await.unwrap(), Enqueued::Stored);
    database
        .execute(
            "UPDATE webhook.events SET endpoint = 'quick' WHERE endpoint = 'unserved';
            UPDATE webhook.queue SET endpoint = 'quick', crashes = 2 WHERE endpoint = 'unserved'",
        )
        .await;
    until_count(&inbox, Status::Running, 2).await;
    tokio::time::sleep(Duration::from_secs(1)).await;
    enqueue(&inbox, [event("next")]).await;
    // Far longer than any job of its own endpoint could take.
    tokio::time::sleep(Duration::from_secs(11)).await;
    gate.open();
    until_count(&inbox, Status::Done, 3).await;
    assert_eq!(gate.seen(), ["long", "alone", "next"]);
}
