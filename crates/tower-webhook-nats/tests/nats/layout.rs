//! The messages as `docs/nats.md` describes them, read by a plain client.

use std::time::{Duration, UNIX_EPOCH};

use futures_util::StreamExt;
use serde_json::json;
use test_support::{Nats, eventually};
use tower_webhook::Event;
use tower_webhook::store::Enqueued::{Duplicate, Stored};
use tower_webhook_nats::operator::Filter;

use crate::{NAME, event, inbox, messages, work};

#[tokio::test]
async fn another_program_can_consume_an_endpoint() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    let event = Event::new("stripe", "evt_1", "the body")
        .with_event_type("invoice.paid")
        .with_tenant("Zoë: 100%")
        .with_signed_at(UNIX_EPOCH + Duration::from_secs(7))
        .with_retention(Duration::from_secs(60));
    assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Stored);
    assert_eq!(inbox.stats().await.unwrap()[0].pending, 1);

    let client = server.client().await;
    let mut deliveries = client.subscribe("deliveries").await.unwrap();
    let next = "$JS.API.CONSUMER.MSG.NEXT.webhook_jobs_0.billing";
    client.publish_with_reply(next, "deliveries", "1".into()).await.unwrap();
    let message = deliveries.next().await.unwrap();
    assert_eq!(*message.subject, format!("webhook.jobs.0.billing.{}", event.key(NAME)));
    assert_eq!(message.payload, "the body");
    let headers = message.headers.unwrap();
    let mut lines: Vec<_> =
        headers.iter().map(|(name, values)| format!("{name}: {}", values[0])).collect();
    lines.sort();
    assert_eq!(
        lines,
        [
            "Webhook-Endpoint: billing",
            "Webhook-Group: Zo%C3%AB%3A%20100%25",
            "Webhook-Id: evt_1",
            "Webhook-Provider: stripe",
            "Webhook-Retention: 60000000",
            "Webhook-Signed-At: 7000000",
            "Webhook-Tenant: Zo%C3%AB%3A%20100%25",
            "Webhook-Type: invoice.paid",
        ]
    );
    client.request(message.reply.unwrap(), "+ACK".into()).await.unwrap();
    eventually("the message is gone", async || messages(&server, "webhook_jobs_0").await == 0)
        .await;
}

#[tokio::test]
async fn text_cannot_pass_for_a_header_or_a_subject() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    let odd = "x\r\nNats-Msg-Id: same\r\n";
    let names = ["a.b", "a b", "*", ">", "é/%s", &"é".repeat(64), &"x".repeat(128)];
    for name in names {
        for id in 0..2 {
            assert_eq!(inbox.enqueue(name, &event(id).with_tenant(odd)).await.unwrap(), Stored);
        }
    }
    for name in names {
        assert_eq!(inbox.count(&Filter::new().name(name)).await.unwrap(), 2, "{name}");
        let events = work(&inbox, name).await;
        assert!(events.iter().map(Event::tenant).eq([Some(odd); 2]), "{name}");
    }
    let huge = event(3).with_query("q".repeat(70_000));
    assert!(inbox.enqueue(NAME, &huge).await.unwrap_err().to_string().contains("64 KiB"));
}

#[tokio::test]
async fn a_body_above_the_servers_limit_is_stored_whole_and_then_removed() {
    const LIMIT: usize = 16 * 1024;
    let server = Nats::start(&format!("max_payload: {LIMIT}")).await;
    let inbox = inbox(&server, "").await;
    let sized = |size: usize| {
        let mut random = fastrand::Rng::with_seed(size as u64);
        Event::new("github", size.to_string(), (0..size).map(|_| random.u8(..)).collect::<Vec<_>>())
    };
    let sizes: Vec<_> =
        (LIMIT - 500..=LIMIT).step_by(50).chain([2 * LIMIT, 20 * LIMIT + 1]).collect();
    for &size in &sizes {
        assert_eq!(inbox.enqueue(NAME, &sized(size)).await.unwrap(), Stored);
        assert_eq!(inbox.enqueue(NAME, &sized(size)).await.unwrap(), Duplicate);
    }
    let (entry, start) = inbox.preview(&Filter::new(), 9).await.unwrap().unwrap();
    assert_eq!(
        (entry.bytes as usize, start.body()),
        (20 * LIMIT + 1, &sized(20 * LIMIT + 1).body().slice(..9))
    );

    // Clearing up must leave the parts of unfinished events.
    inbox.prune(None, Duration::ZERO, drop).await.unwrap();
    let events = work(&inbox, NAME).await;
    assert_eq!(events.len(), sizes.len());
    assert!(events.iter().all(|event| event.body() == sized(event.id().parse().unwrap()).body()));
    eventually("the parts are removed", async || {
        inbox.prune(None, Duration::ZERO, drop).await.unwrap();
        messages(&server, "webhook_jobs_0").await == 0
    })
    .await;
}

#[tokio::test]
async fn an_event_with_a_part_missing_fails_and_never_runs_cut_short() {
    let server = Nats::start("max_payload: 16384").await;
    let inbox = inbox(&server, "").await;
    let event = Event::new("github", "1", vec![0; 40_000]);
    let _ = inbox.enqueue(NAME, &event).await.unwrap();
    server.call("STREAM.MSG.DELETE.webhook_jobs_0", &json!({ "seq": 2 })).await;
    assert!(work(&inbox, NAME).await.is_empty());
    let failed = inbox.list(&Filter::new().failing(), None, 9).await.unwrap().entries;
    assert!(failed[0].last_error.as_ref().unwrap().contains("missing"));

    // This delivery queues the job again, and then cannot be stored.
    let unstorable = event.clone().with_query("q".repeat(70_000));
    inbox.enqueue(NAME, &unstorable).await.unwrap_err();
    assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Stored);
    let events = work(&inbox, NAME).await;
    assert!(events.iter().map(Event::body).eq([event.body()]));
    assert_eq!(inbox.enqueue(NAME, &event).await.unwrap(), Duplicate);
}

#[tokio::test]
async fn a_whole_message_runs_although_the_one_before_it_failed_for_a_missing_part() {
    let server = Nats::start("max_payload: 16384").await;
    let inbox = inbox(&server, "").await;
    let event = Event::new("github", "1", vec![0; 40_000]);
    let _ = inbox.enqueue(NAME, &event).await.unwrap();
    server.call("STREAM.MSG.DELETE.webhook_jobs_0", &json!({ "seq": 2 })).await;
    assert!(work(&inbox, NAME).await.is_empty());

    // As when the old message fails once more while a receiver is storing the new one.
    let subject = format!("webhook.jobs.0.billing.{}", event.key(NAME));
    server.client().await.request(subject, "whole".into()).await.unwrap();
    assert_eq!(work(&inbox, NAME).await[0].body(), "whole");
}
