//! What is made at start-up, and what is refused.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde_json::{Value, json};
use test_support::{Nats, free_port};
use tower_webhook::WebhookLayer;
use tower_webhook::store::{DedupeStore, Token};
use tower_webhook_nats::operator::{Action, Filter};
use tower_webhook_nats::{Inbox, NatsStore};

use crate::{NAME, event, inbox, refusal, work};

const DAY: Duration = Duration::from_hours(24);

async fn config(server: &Nats, stream: &str) -> Value {
    server.call(&format!("STREAM.INFO.{stream}"), &json!({})).await["config"].take()
}

#[tokio::test]
async fn streams_that_could_lose_something_are_refused() {
    let server = Nats::start("").await;
    inbox(&server, "").await;
    let hour = 3_600_000_000_000_u64;
    for (stream, setting, value) in [
        ("jobs_0", "storage", json!("memory")),
        ("jobs_0", "retention", json!("interest")),
        ("jobs_0", "discard", json!("old")),
        ("jobs_0", "max_age", json!(hour)),
        ("jobs_0", "max_msgs_per_subject", json!(1)),
        ("jobs_0", "max_msg_size", json!(1000)),
        ("jobs_0", "no_ack", json!(true)),
        ("jobs_0", "subjects", json!(["other"])),
        ("keys_0", "storage", json!("memory")),
        ("keys_0", "retention", json!("workqueue")),
        ("keys_0", "duplicate_window", json!(1_000_000_000)),
        ("settings", "max_age", json!(hour)),
    ] {
        let stream = format!("webhook_{stream}");
        let good = config(&server, &stream).await;
        let mut bad = good.clone();
        bad[setting] = value;
        let replace = async |config| {
            server.call(&format!("STREAM.DELETE.{stream}"), &json!({})).await;
            server.call(&format!("STREAM.CREATE.{stream}"), config).await;
        };
        replace(&bad).await;
        let error = refusal(server.url()).await;
        assert!(error.contains(&stream) && error.contains(setting), "{setting}: {error}");
        replace(&good).await;
    }
    inbox(&server, "").await;
    assert!(refusal(server.url() + "?replicas=3").await.contains("num_replicas is 1"));
    assert!(refusal(server.url() + "?key_partitions=2").await.contains("cannot change"));
}

#[tokio::test]
async fn a_consumer_that_gives_up_on_events_is_refused() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    for setting in ["max_deliver", "max_ack_pending"] {
        let mut config = json!({
            "durable_name": setting,
            "filter_subject": format!("webhook.jobs.0.{setting}.*"),
            "ack_policy": "explicit",
        });
        config[setting] = 3.into();
        let body = json!({ "stream_name": "webhook_jobs_0", "config": config });
        server.call(&format!("CONSUMER.DURABLE.CREATE.webhook_jobs_0.{setting}"), &body).await;
        let worker = inbox.worker().handle(setting, async |_| Ok(()));
        let error = worker.run_until_idle().await.unwrap_err().to_string();
        assert!(error.contains(&format!("has a {setting}")), "{error}");
    }
}

#[tokio::test]
async fn a_missing_server_or_inbox_is_named() {
    let error = refusal(format!("nats://127.0.0.1:{}", free_port())).await;
    assert!(error.contains("could not connect to NATS"), "{error}");

    let server = Nats::start("").await;
    let existing = async || Inbox::without_migrating(server.url()).await;
    assert!(existing().await.unwrap_err().to_string().contains("no inbox here"));
    NatsStore::connect(server.url()).await.unwrap().ready().await.unwrap();
    assert!(existing().await.unwrap_err().to_string().contains("no inbox here"));
    inbox(&server, "").await;
    existing().await.unwrap();

    let server = Nats::start("accounts { plain { users: [{user: a, password: b}] } }").await;
    let error = refusal(format!("nats://a:b@{}", server.address(0))).await;
    assert!(error.to_lowercase().contains("jetstream"), "{error}");
}

#[tokio::test]
async fn a_retention_that_the_streams_cannot_keep_is_refused() {
    let server = Nats::start("").await;
    let short = inbox(&server, "retention_days=35").await;
    let long = event(1).with_retention(95 * DAY);
    let error = short.enqueue(NAME, &long).await.unwrap_err().to_string();
    assert!(error.contains("retention_days=95"), "{error}");
    assert!(short.store().claim(&long.key(NAME), Token::generate(), DAY, 95 * DAY).await.is_err());

    let raised = inbox(&server, "retention_days=95").await;
    let _ = raised.enqueue(NAME, &long).await.unwrap();
    assert_eq!(work(&raised, NAME).await.len(), 1);
    assert_eq!(config(&server, "webhook_keys_0").await["max_age"], (96 * DAY).as_nanos() as u64);
    assert!(refusal(server.url() + "?retention_days=35").await.contains("forgets keys"));
}

#[tokio::test]
async fn what_jetstream_lacks_is_refused() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    let receiver = || inbox.receiver(NAME, WebhookLayer::github("a secret for this test"));
    let settings: [(&str, &dyn Fn()); 7] = [
        ("order_by", &|| drop(receiver().order_by(|_| None))),
        ("group_by", &|| drop(receiver().group_by(|_| None))),
        ("total_concurrency", &|| drop(inbox.worker().total_concurrency(1))),
        ("group_concurrency", &|| drop(inbox.worker().group_concurrency(1))),
        ("rate", &|| drop(inbox.worker().rate(1, DAY))),
        ("group_rate", &|| drop(inbox.worker().group_rate(1, DAY))),
        ("keep_finished", &|| drop(inbox.worker().keep_finished(DAY))),
    ];
    for (name, set) in settings {
        let panic = catch_unwind(AssertUnwindSafe(set)).unwrap_err();
        let message = panic.downcast_ref::<String>().map(String::as_str);
        assert!(message.or(panic.downcast_ref().copied()).unwrap().contains(name));
    }

    assert!(
        inbox.enqueue(NAME, &event(1).with_ordering_key("a")).await.unwrap_err().is_permanent()
    );
    let _ = inbox.enqueue(NAME, &event(2)).await.unwrap();
    for action in [Action::Replay, Action::Erase] {
        assert!(inbox.apply(action, &Filter::new(), drop).await.unwrap_err().is_permanent());
    }
    assert_eq!(work(&inbox, NAME).await.len(), 1);
}
