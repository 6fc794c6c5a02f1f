//! What is stored, and what is a duplicate.

use std::time::Duration;

use futures_util::future::join_all;
use http::{HeaderName, HeaderValue};
use tower_webhook::store::Enqueued::{Duplicate, InFlight, Stored};
use tower_webhook::store::{Claim, Token};

use super::prelude::*;
use crate::backend::EventRow;

pub(super) async fn an_event_comes_back_whole<S: Storage>(rig: &Rig<S>) {
    let body: Vec<u8> = (0..=255).cycle().take(300_000).collect();
    let full = Event::new("github", "it's \"odd\"; -- é\\%_", body)
        .with_event_type("push")
        .with_tenant("acme")
        .with_query("a=%27&b=€")
        .with_signed_at(time(1_700_000_000))
        .with_occurred_at(time(1_700_000_001) + Duration::from_millis(123))
        .with_header(HeaderName::from_static("x-one"), HeaderValue::from_static("a: b"))
        .with_header(HeaderName::from_static("x-two"), HeaderValue::from_bytes(b"\xff").unwrap())
        .with_retention(LONG)
        .with_late(true);
    let parts = |event: &Event| {
        let row = EventRow::from(event);
        let names = (row.provider, row.id, row.event_type, row.tenant, row.group, row.query);
        (names, row.signed_at, row.occurred_at, row.retention, row.is_late, row.headers)
    };
    for sent in [full, Event::new("app", "bare", ""), event("nul\0").with_event_type("\0")] {
        rig.put([sent.clone()]).await;
        let (entry, read) = rig.inbox.get(&with_id(sent.id())).await.unwrap().unwrap();
        assert_eq!(entry.bytes as usize, sent.body().len());
        for event in [read, rig.next().await.event] {
            assert_eq!(parts(&event), parts(&sent));
            assert!(event.body() == sent.body(), "the body is the same, byte for byte");
        }
        let (_, start) = rig.inbox.preview(&with_id(sent.id()), 7).await.unwrap().unwrap();
        assert_eq!(start.body(), &sent.body()[..sent.body().len().min(7)]);
    }
    assert!(rig.backend.event(1 << 40, 7).await.unwrap().is_none());
}

pub(super) async fn a_mixed_batch_answers_for_each_event<S: Storage>(rig: &Rig<S>) {
    rig.put_one_of_each().await;
    let batch = ["new", "done", "discarded", "failed", "retrying", "running", "pending", "newer"];
    assert_eq!(
        rig.offer(NAME, &batch.map(event)).await,
        [Stored, Duplicate, Duplicate, Stored, Duplicate, Duplicate, Duplicate, Stored]
    );
    assert!(rig.entry("new").await.number < rig.entry("newer").await.number);
    let due = rig.take().await;
    assert_eq!(sorted(ids(&due)), ["failed", "new", "newer", "pending"]);
    assert!(due.iter().all(|job| job.failures == 0), "a resend starts the failures anew");
    assert_eq!(rig.send(event("failed")).await, Duplicate);
}

pub(super) async fn distinct_events_are_never_merged<S: Storage>(rig: &Rig<S>) {
    let long = "x".repeat(600);
    rig.put([
        event("a"),
        event("A"),
        event("a").with_tenant("one"),
        event("a").with_tenant("two"),
        Event::new("github", "a", "{}"),
        event(format!("{long}1")),
        event(format!("{long}2")),
    ])
    .await;
    rig.put_at(OTHER, [event("a")]).await;
    assert_eq!(rig.take().await.len(), 7);
    assert_eq!(rig.finish_in_turn(OTHER).await, ["a"]);
}

pub(super) async fn racing_replicas_store_each_event_once<S: Storage>(rig: &Rig<S>) {
    let replicas = rig.replicas().await;
    let send = async |n: usize| (n / 6, replicas[n % 3].enqueue(NAME, &event(n / 6)).await);
    let answers = join_all((0..300).map(send)).await;
    let stored = answers.into_iter().filter(|(_, answer)| *answer.as_ref().unwrap() == Stored);
    assert_eq!(sorted(stored.map(|(id, _)| id)), sorted(0..50));
    assert_eq!(rig.take().await.len(), 50);
}

pub(super) async fn keys_are_shared_with_the_store<S: Storage>(rig: &Rig<S>) {
    let (store, key) = (rig.storage.store().await, |id| event(id).key(NAME));
    let claim = async |id, lease| store.claim(&key(id), Token::generate(), lease, LONG).await;
    claim("claimed", LONG).await.unwrap();
    claim("abandoned", SHORT).await.unwrap();
    store.complete(&key("handled"), LONG).await.unwrap();
    outlast_short().await;
    let answers = rig.offer(NAME, &["claimed", "abandoned", "handled", "new"].map(event)).await;
    assert_eq!(answers, [InFlight, Stored, Duplicate, Stored]);
    assert!(rig.inbox.enqueue(NAME, &event("claimed")).await.unwrap_err().is_busy());

    let queued = claim("new", LONG).await.unwrap();
    assert!(!matches!(queued, Claim::Acquired { .. }), "a queued event cannot be claimed");
    assert_eq!(rig.finish_in_turn(NAME).await, ["abandoned", "new"]);
    assert_eq!(claim("new", LONG).await.unwrap(), Claim::Done);
}

pub(super) async fn a_key_lasts_for_its_job_and_its_retention<S: Storage>(rig: &Rig<S>) {
    let brief = |id| event(id).with_retention(SHORT);
    rig.put_ended(event("lasting"), Disposition::Done).await;
    rig.put_ended(brief("done"), Disposition::Done).await;
    rig.put([brief("pending")]).await;
    outlast_short().await;
    rig.backend.expire().await.unwrap();
    assert_eq!(rig.offer(NAME, &["done", "pending"].map(brief)).await, [Duplicate; 2]);

    assert_eq!(rig.prune(NAME).await, 2);
    assert_eq!(rig.send(event("lasting")).await, Duplicate);
    eventually("an expired key is forgotten", async || rig.send(brief("done")).await == Stored)
        .await;
}

pub(super) async fn a_number_is_never_used_again<S: Storage>(rig: &Rig<S>) {
    rig.put_ended(event("first"), Disposition::Done).await;
    let first = rig.entry("first").await.number;
    assert_eq!(rig.prune(NAME).await, 1);
    let another = rig.storage.open().await;
    assert_eq!(another.enqueue(NAME, &event("second")).await.unwrap(), Stored);
    assert_ne!(rig.entry("second").await.number, first);
}

pub(super) async fn a_readiness_check_leaves_no_trace<S: Storage>(rig: &Rig<S>) {
    for _ in 0..2 {
        rig.inbox.ready().await.unwrap();
    }
    assert_eq!(rig.inbox.names().await.unwrap(), NONE);
    assert_eq!(rig.list(Filter::new()).await, NONE);
}
