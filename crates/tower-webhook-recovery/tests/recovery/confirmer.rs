use std::assert_matches;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::join_all;
use test_support::{HttpClient, Logs};
use tower_webhook::{Confirmer, Event, MemoryStore, Signer, Stripe, WebhookLayer};
use tower_webhook_recovery::{StripeApi, StripeConfirmer};

use crate::mock::{Endpoint, LIVE_KEY, MockStripe, SECRET, StripeEvent, TEST_KEY, hours_ago};
use crate::{api, assert_mentions, skip};

async fn endpoint(confirmer: StripeConfirmer) -> Endpoint {
    let layer = WebhookLayer::stripe(SECRET).store("billing", MemoryStore::new());
    // A loaded machine must not turn a lookup into a 503.
    let layer = layer.store_timeout(Duration::from_mins(1)).on_stale(confirmer);
    Endpoint::with(layer, |_| 200).await
}

/// The status and outcome of a delivery that was signed some hours ago.
async fn send(to: &Endpoint, secret: &str, body: String, hours: u64) -> String {
    let signer = Signer::new(Stripe, secret).unwrap();
    let request = signer.request(body).uri("/hook").at(hours_ago(hours)).sign().unwrap();
    let answer = HttpClient::new().send(to.address, request).await;
    format!("{} {}", answer.status, answer.outcome().1).trim().into()
}

async fn late(to: &Endpoint, event: &StripeEvent) -> String {
    send(to, SECRET, event.json(), 1).await
}

#[tokio::test]
async fn a_late_event_runs_once_and_costs_one_lookup() {
    let events = StripeEvent::paid(1);
    let stripe = MockStripe::start(&events).await;
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
    let answers = join_all((0..50).map(|_| late(&endpoint, &events[0]))).await;
    assert_eq!(answers.iter().filter(|answer| *answer == "200").count(), 1);
    skip(Duration::from_hours(29 * 24)).await;
    assert_eq!(late(&endpoint, &events[0]).await, "200 duplicate");
    assert_matches!(&endpoint.handled()[..], [event] if event.is_late());
    assert_eq!(stripe.server.calls().len(), 1);
}

#[tokio::test]
async fn an_unknown_event_is_refused_for_one_lookup() {
    let stripe = MockStripe::start(&[]).await;
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
    for _ in 0..3 {
        assert_eq!(late(&endpoint, &StripeEvent::paid(1)[0]).await, "401 stale-timestamp");
        skip(Duration::from_hours(1)).await;
    }
    assert_eq!((stripe.server.calls().len(), endpoint.ids().len()), (1, 0));
}

#[tokio::test]
async fn forged_fresh_ancient_and_misshapen_deliveries_cause_no_call() {
    let event = StripeEvent::paid(1).remove(0);
    let stripe = MockStripe::start(std::slice::from_ref(&event)).await;
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
    assert_eq!(send(&endpoint, "whsec_forged", event.json(), 1).await, "401 signature-mismatch");
    assert_eq!(send(&endpoint, SECRET, event.json(), 36 * 24).await, "401 stale-timestamp");
    for odd in [
        StripeEvent { id: "../charges".into(), ..event.clone() },
        StripeEvent { id: "..".into(), ..event.clone() },
        StripeEvent { extra: r#""account":"a\r\nb: c","#, ..event.clone() },
    ] {
        assert_eq!(late(&endpoint, &odd).await, "401 stale-timestamp");
    }
    assert_eq!(send(&endpoint, SECRET, event.json(), 0).await, "200");
    assert!(!endpoint.handled()[0].is_late() && stripe.server.calls().is_empty());
}

#[tokio::test]
async fn thin_connect_and_test_events_are_each_fetched_in_their_own_way() {
    let mut events = StripeEvent::paid(4);
    (events[0].account, events[0].extra) = (Some("acct_1"), r#""account":"acct_1","#);
    (events[1].event_type, events[1].extra) =
        ("v2.core.account.closed".into(), r#""context":null,"#);
    events[2].event_type = "v2.core.account.closed".into();
    (events[2].account, events[2].extra) = (Some("acct_1/acct_2"), r#""context":"acct_1/acct_2","#);
    events[3].is_live = false;
    let (stripe, logs) = (MockStripe::start(&events).await, Logs::capture());

    let live_only = StripeConfirmer::new(api(&stripe));
    assert_eq!(late(&endpoint(live_only.clone()).await, &events[3]).await, "503 unavailable");
    assert_mentions(logs.text(), "add a test key");

    let test = StripeApi::with_api_base(format!("{TEST_KEY}\n"), &stripe.server.url).unwrap();
    let endpoint = endpoint(live_only.or(test)).await;
    for event in &events {
        assert_eq!(late(&endpoint, event).await, "200", "{}", event.id);
    }
}

#[tokio::test]
async fn a_failed_lookup_is_a_503_and_the_next_delivery_gets_through() {
    let events = StripeEvent::paid(1);
    let other = r#"{"id":"evt_other"}"#;
    for (status, body) in
        [(429, ""), (500, ""), (401, ""), (403, ""), (404, "<html>"), (200, other)]
    {
        let stripe = MockStripe::start(&events).await;
        stripe.server.fail([0], status, &[], body);
        let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
        assert_eq!(late(&endpoint, &events[0]).await, "503 unavailable", "{status}");
        skip(Duration::from_secs(5)).await;
        assert_eq!(late(&endpoint, &events[0]).await, "200", "{status}");
    }
}

#[tokio::test]
async fn a_silent_stripe_is_a_503() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let api =
        StripeApi::with_api_base(LIVE_KEY, &format!("http://{}", silent.local_addr().unwrap()));
    let layer = WebhookLayer::stripe(SECRET).store("billing", MemoryStore::new());
    let layer = layer.store_timeout(Duration::from_millis(50));
    let endpoint =
        Endpoint::with(layer.on_stale(StripeConfirmer::new(api.unwrap())), |_| 200).await;
    assert_eq!(late(&endpoint, &StripeEvent::paid(1)[0]).await, "503 unavailable");
}

#[tokio::test]
async fn a_month_of_replaying_an_event_that_always_fails_costs_few_lookups() {
    let events = StripeEvent::paid(1);
    let stripe = MockStripe::start(&events).await;
    stripe.server.fail(0..300, 403, &[], "");
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
    for _ in 0..240 {
        assert_eq!(late(&endpoint, &events[0]).await, "503 unavailable");
        skip(Duration::from_hours(3)).await;
    }
    assert!((2..=21).contains(&stripe.server.calls().len()));
}

#[tokio::test]
async fn while_stripe_throttles_other_events_are_not_looked_up() {
    let events = StripeEvent::paid(5);
    let stripe = MockStripe::start(&events).await;
    stripe.server.fail([0], 429, &[("retry-after", "60")], "");
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe))).await;
    for event in &events {
        assert_eq!(late(&endpoint, event).await, "503 unavailable");
    }
    assert_eq!(stripe.server.calls().len(), 1);
    skip(Duration::from_mins(1)).await;
    assert_eq!(late(&endpoint, &events[4]).await, "200");
}

#[tokio::test]
async fn replaying_many_captures_stops_at_the_cap_until_the_window_moves_on() {
    let events = StripeEvent::paid(40);
    let (stripe, logs) = (MockStripe::start(&events).await, Logs::capture());
    let endpoint = endpoint(StripeConfirmer::new(api(&stripe)).max_lookups(5)).await;
    for _ in 0..3 {
        let answers = join_all(events.iter().map(|event| late(&endpoint, event))).await;
        assert_eq!(answers.iter().filter(|answer| answer.starts_with("200")).count(), 5);
        skip(Duration::from_hours(9 * 24)).await;
    }
    assert_eq!(stripe.server.calls().len(), 5);
    assert_mentions(logs.text(), "run a backfill");

    skip(Duration::from_hours(4 * 24)).await;
    let waiting = events.iter().find(|event| !endpoint.ids().contains(&event.id)).unwrap();
    assert_eq!(late(&endpoint, waiting).await, "200");
}

#[tokio::test]
async fn a_burst_is_paced_and_lookups_outlive_callers_who_hang_up() {
    let events = StripeEvent::paid(100);
    let stripe = MockStripe::start(&events).await;
    let confirmer = StripeConfirmer::new(api(&stripe));
    let events: Vec<_> = events.iter().map(|e| Event::new("stripe", &e.id, e.json())).collect();
    tokio::time::pause();
    let start = tokio::time::Instant::now();
    let queued = events.iter().filter(|event| confirmer.confirm(event).now_or_never().is_none());
    assert_eq!(queued.count(), 21);
    tokio::time::resume();

    test_support::eventually("all are looked up", async || stripe.server.calls().len() == 21).await;
    assert!(stripe.server.calls()[20].at >= start + Duration::from_secs(2));
    assert!(confirmer.confirm(&events[0]).await.unwrap());
    assert_eq!(stripe.server.calls().len(), 21);
}
