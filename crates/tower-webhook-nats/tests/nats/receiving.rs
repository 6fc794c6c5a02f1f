//! A key and its job are two writes, and JetStream may deliver twice. Neither may show.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::StreamExt;
use serde_json::json;
use test_support::{Nats, eventually};
use tower_webhook::Event;
use tower_webhook::store::Enqueued::{Duplicate, Stored};
use tower_webhook_nats::Retry;
use tower_webhook_nats::operator::{Action, Filter};

use crate::{NAME, event, inbox, messages, work};

#[tokio::test]
async fn a_key_without_its_job_swallows_nothing() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    let config = server.call("STREAM.INFO.webhook_jobs_0", &json!({})).await["config"].take();
    server.call("STREAM.DELETE.webhook_jobs_0", &json!({})).await;
    let shared = event(1).with_consumer("audit");
    for _ in 0..2 {
        inbox.enqueue(NAME, &shared).await.unwrap_err();
    }
    inbox.ready().await.unwrap_err();

    server.call("STREAM.CREATE.webhook_jobs_0", &config).await;
    for _ in 0..2 {
        let _ = inbox.enqueue(NAME, &shared).await.unwrap();
    }
    assert_eq!(messages(&server, "webhook_jobs_0").await, 2);
    for name in [NAME, "audit"] {
        assert_eq!(work(&inbox, name).await.len(), 1);
    }
}

#[tokio::test]
async fn copies_of_a_job_run_once_and_none_after_it_is_done() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    assert_eq!(inbox.enqueue(NAME, &event(1)).await.unwrap(), Stored);
    let stored = server.call("STREAM.MSG.GET.webhook_jobs_0", &json!({ "seq": 1 })).await;
    let lines = BASE64_STANDARD.decode(stored["message"]["hdrs"].as_str().unwrap()).unwrap();
    let mut headers = async_nats::HeaderMap::new();
    for (name, value) in
        String::from_utf8(lines).unwrap().lines().filter_map(|line| line.split_once(": "))
    {
        headers.insert(name, value);
    }
    let (client, subject) = (server.client().await, stored["message"]["subject"].as_str().unwrap());
    for runs in [1, 0] {
        for _ in 0..3 {
            client
                .request_with_headers(subject.to_owned(), headers.clone(), "{}".into())
                .await
                .unwrap();
        }
        assert_eq!(work(&inbox, NAME).await.len(), runs);
    }
    assert_eq!(inbox.enqueue(NAME, &event(1)).await.unwrap(), Duplicate);
    assert_eq!(inbox.count(&Filter::new()).await.unwrap(), 0);
}

#[tokio::test]
async fn a_full_inbox_refuses_new_events_and_keeps_the_old() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "max_backlog_mb=1").await;
    let send = async |id: usize| {
        inbox.enqueue(NAME, &Event::new("app", id.to_string(), vec![0; 200_000])).await
    };
    let mut stored = 0;
    eventually("events are refused", async || match send(stored).await {
        Ok(_) => {
            stored += 1;
            false
        }
        Err(error) => error.to_string().contains("max_backlog_mb"),
    })
    .await;
    assert!(stored >= 5);
    inbox.ready().await.unwrap_err();

    assert_eq!(work(&inbox, NAME).await.len(), stored);
    eventually("there is room again", async || send(stored).await.is_ok()).await;
}

#[tokio::test]
async fn failed_events_outlast_a_restart_and_the_loss_of_their_consumer() {
    let mut server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    for id in ["done", "failed"] {
        let _ = inbox.enqueue(NAME, &event(id)).await.unwrap();
    }
    let worker = inbox.worker().handle(NAME, async |job| match job.id() {
        "done" => Ok(()),
        _ => Err(Retry::never("no").into()),
    });
    assert_eq!(worker.run_until_idle().await.unwrap().failed, 1);
    server.call("CONSUMER.DELETE.webhook_jobs_0.billing", &json!({})).await;
    server.crash(0);
    inbox.ready().await.unwrap_err();
    server.resume(0).await;

    eventually("the same inbox works again", async || {
        let worker = inbox.worker().handle(NAME, async |job| panic!("{} ran", job.id()));
        worker.run_until_idle().await.is_ok_and(|tally| tally == Default::default())
    })
    .await;
    assert_eq!(inbox.enqueue(NAME, &event("done")).await.unwrap(), Duplicate);
    assert_eq!(inbox.apply(Action::Retry, &Filter::new(), drop).await.unwrap(), 1);
    assert_eq!(work(&inbox, NAME).await[0].id(), "failed");
}

#[tokio::test]
async fn a_paused_endpoints_failed_event_does_not_age_out() {
    let server = Nats::start("").await;
    inbox(&server, "").await;
    // Records are kept for a day longer than the retention, and written again after half of it.
    let mut keys = server.call("STREAM.INFO.webhook_keys_0", &json!({})).await["config"].take();
    keys["max_age"] = (Duration::from_secs(24 * 3600 + 1).as_nanos() as u64).into();
    server.call("STREAM.UPDATE.webhook_keys_0", &keys).await;
    let (inbox, event) =
        (inbox(&server, "").await, event(1).with_retention(Duration::from_secs(1)));
    let _ = inbox.enqueue(NAME, &event).await.unwrap();
    let worker = inbox.worker().handle(NAME, async |_| Err(Retry::never("no").into()));
    assert_eq!(worker.run_until_idle().await.unwrap().failed, 1);
    inbox.pause(NAME).await.unwrap();

    let last = json!({ "last_by_subj": format!("webhook.keys.0.{}", event.key(NAME)) });
    let written =
        async || server.call("STREAM.MSG.GET.webhook_keys_0", &last).await["message"]["seq"].take();
    let before = written().await;
    eventually("its record is written again", async || {
        inbox.prune(None, Duration::ZERO, drop).await.unwrap();
        written().await != before
    })
    .await;
    assert_eq!(inbox.stats().await.unwrap()[0].failed, 1);
}

#[tokio::test]
async fn a_job_that_its_consumer_has_passed_over_is_sent_again() {
    let server = Nats::start("").await;
    let inbox = inbox(&server, "").await;
    let _ = inbox.enqueue(NAME, &event(1)).await.unwrap();
    inbox.stats().await.unwrap();
    // A consumer that starts behind the message stands for one that has lost track of it.
    let path = "webhook_jobs_0.billing";
    let consumer = server.call(&format!("CONSUMER.INFO.{path}"), &json!({})).await["config"].take();
    let mut stream = server.call("STREAM.INFO.webhook_jobs_0", &json!({})).await["config"].take();
    server.call("STREAM.DELETE.webhook_jobs_0", &json!({})).await;
    stream["retention"] = "limits".into();
    server.call("STREAM.CREATE.webhook_jobs_0", &stream).await;
    let _ = inbox.enqueue(NAME, &event(1)).await.unwrap();
    let mut body = json!({ "stream_name": "webhook_jobs_0", "config": consumer });
    body["config"]["deliver_policy"] = "new".into();
    server.call(&format!("CONSUMER.DURABLE.CREATE.{path}"), &body).await;

    inbox.prune(None, Duration::ZERO, drop).await.unwrap();
    assert_eq!(work(&inbox, NAME).await.len(), 1);
}

#[tokio::test]
async fn a_consumer_that_awaits_removed_messages_starves_no_event() {
    let mut server = Nats::start("").await;
    let before = inbox(&server, "").await;
    for id in 0..100 {
        let _ = before.enqueue(NAME, &event(id)).await.unwrap();
    }
    before.stats().await.unwrap();
    let client = server.client().await;
    let deliveries = client.subscribe("deliveries").await.unwrap();
    let next = "$JS.API.CONSUMER.MSG.NEXT.webhook_jobs_0.billing";
    client.publish_with_reply(next, "deliveries", "100".into()).await.unwrap();
    let deliveries: Vec<_> = deliveries.take(100).collect().await;

    // The server goes back to the consumer's state from before all but the first were acknowledged.
    let file = server.directory(0).join("jetstream/$G/streams/webhook_jobs_0/obs/billing/o.dat");
    let mut state = Vec::new();
    eventually("the state is saved", async || {
        state = std::fs::read(&file).unwrap_or_default();
        state.len() >= 300
    })
    .await;
    for delivery in &deliveries[1..] {
        client.request(delivery.reply.clone().unwrap(), "+ACK".into()).await.unwrap();
    }
    server.process(0).signal("INT");
    eventually("it has stopped", async || server.process(0).is_read_to_end()).await;
    std::fs::write(&file, state).unwrap();
    server.resume(0).await;
    let client = server.client().await;
    for delivery in &deliveries[1..] {
        client.request(delivery.reply.clone().unwrap(), "-NAK".into()).await.unwrap();
    }

    let inbox = inbox(&server, "").await;
    let _ = inbox.enqueue(NAME, &event("new")).await.unwrap();
    // A failed event keeps the server from forgetting them by itself.
    let worker = inbox.worker().handle(NAME, async |job| match job.id() {
        "0" => Err(Retry::never("no").into()),
        _ => Ok(()),
    });
    let is_repaired = eventually("only the failed event is awaited", async || {
        let _ = inbox.prune(None, Duration::ZERO, drop).await;
        let info = server.ask("CONSUMER.INFO.webhook_jobs_0.billing", &json!({})).await;
        info["num_ack_pending"] == 1 && messages(&server, "webhook_jobs_0").await == 1
    });
    tokio::select! {
        () = worker.run(std::future::pending::<()>()) => {}
        () = is_repaired => {}
    }
}
