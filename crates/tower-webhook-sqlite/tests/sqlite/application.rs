//! An application's way through the inbox, as its own tests would take it.

use tower::ServiceExt;
use tower_webhook::testing::{fixture, signed_request};
use tower_webhook::{BoxError, Event, Object, Outcome, Receiver, Stripe, WebhookLayer};
use tower_webhook_sqlite::{Handlers, Inbox, Job};

use crate::{NAME, Site, credit, credit_all, ledger, with_ledger};

const SECRET: &str = "whsec_test";

#[derive(serde::Deserialize)]
struct Invoice {
    customer: String,
}

fn body(id: &str, event_type: &str, invoice: &str) -> String {
    format!(r#"{{"id":"{id}","created":1,"data":{{"object":{invoice}}},"type":"{event_type}"}}"#)
}

async fn deliver(receiver: &Receiver, body: String) -> String {
    let reply = receiver.clone().oneshot(signed_request(Stripe, SECRET, "/", body)).await.unwrap();
    format!("{} {}", reply.status().as_u16(), reply.headers()[Outcome::HEADER].to_str().unwrap())
}

async fn paid(job: Job, invoice: Object<Invoice>) -> Result<(), BoxError> {
    job.enqueue("email", &Event::new("app", job.id(), invoice.customer.clone())).await?;
    credit(&job).await
}

#[tokio::test]
async fn events_reach_their_handlers_consumers_and_follow_ups() {
    let inbox = with_ledger(Inbox::connect(":memory:").await.unwrap()).await;
    let receiver = inbox.receiver(NAME, WebhookLayer::stripe(SECRET));
    let receiver = receiver.only(["invoice.*"]).also("analytics");
    for (id, event_type, answer) in [
        ("evt_1", "invoice.paid", "200 stored"),
        ("evt_1", "invoice.paid", "200 duplicate"),
        ("evt_2", "invoice.created", "200 stored"),
        ("evt_3", "charge.failed", "200 ignored"),
    ] {
        assert_eq!(deliver(&receiver, body(id, event_type, r#"{"customer":"c"}"#)).await, answer);
    }
    let worker = inbox.worker().route(NAME, Handlers::new().on("invoice.paid", paid));
    let worker = worker.handle("analytics", async |_| Ok(())).handle("email", async |job: Job| {
        assert_eq!(job.body(), "c");
        Ok(())
    });
    let tally = worker.run_until_idle().await.unwrap();
    assert_eq!((tally.done, tally.errors), (5, vec![]));
    assert_eq!(ledger(&inbox).await, ["evt_1"]);
}

#[tokio::test]
async fn a_payload_that_does_not_fit_is_retried_after_a_deploy() {
    let inbox = with_ledger(Inbox::connect(":memory:").await.unwrap()).await;
    crate::put(&inbox, [fixture(Stripe, body("evt_1", "invoice.paid", r#"{"customer":7}"#))]).await;
    let worker = inbox.worker().route(NAME, Handlers::new().on("invoice.paid", paid));
    let errors = worker.run_until_idle().await.unwrap().errors;
    assert!(errors[0].contains("data.object.customer"), "{errors:?}");

    let deployed = inbox.worker().handle(NAME, async |job| credit(&job).await);
    assert_eq!(deployed.run_retries_now().await.unwrap().done, 1);
    assert_eq!(ledger(&inbox).await, ["evt_1"]);
}

#[tokio::test]
async fn a_sender_is_refused_until_its_event_can_be_stored() {
    let Site { inbox, .. } = &Site::new().await;
    let receiver = inbox.receiver(NAME, WebhookLayer::stripe(SECRET));
    let large =
        body("evt_1", "invoice.paid", &format!("{:?}", crate::space::large(0).body().to_vec()));
    crate::space::pragma(inbox, "max_page_count = 1").await;
    assert!(deliver(&receiver, large.clone()).await.starts_with("503"));

    crate::space::pragma(inbox, "max_page_count = 100000").await;
    assert_eq!(deliver(&receiver, large).await, "200 stored");
    assert_eq!(credit_all(inbox).await.done, 1);
}

#[tokio::test]
async fn a_handler_that_queues_too_many_follow_ups_fails_and_leaves_none() {
    let inbox = Inbox::connect(":memory:").await.unwrap();
    let event = |id: u32| Event::new("app", id.to_string(), "{}");
    let _ = inbox.enqueue("split", &event(0)).await.unwrap();
    let worker = inbox.worker().handle("split", move |job: Job| async move {
        for id in 0..=10_000 {
            job.enqueue("part", &event(id)).await?;
        }
        Ok(())
    });
    let errors = worker.run_until_idle().await.unwrap().errors;
    assert!(errors[0].contains("10000 follow-ups"), "{errors:?}");
    assert_eq!(inbox.stats().await.unwrap().len(), 1);
}
