//! What counts as the same event.

use std::collections::HashSet;

use axum::Router;
use axum::routing::post_service;
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use test_support::{HttpClient, Logs};
use tower_webhook::provider::Shopify;
use tower_webhook::testing::TestClock;
use tower_webhook::{GitHub, MemoryStore, Stripe, WebhookLayer};

use crate::fixtures::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_hundred_copies_over_two_servers_run_once() {
    let store = MemoryStore::new();
    let handler = Handler::new([Act::Wait(200)]);
    let mut servers = Vec::new();
    for framework in FRAMEWORKS {
        let layer = stripe_layer().store("billing", store.clone());
        servers.push(App { layer, handler: handler.clone() }.serve(framework).await.address);
    }
    let client = HttpClient::new();
    let mut copies: FuturesUnordered<_> =
        (0..100).map(|n| client.send(servers[n % 2], stripe("evt_1"))).collect();
    for _ in 0..99 {
        let loser = copies.next().await.unwrap();
        assert_eq!(loser.outcome(), IN_FLIGHT);
        assert!(loser.headers.contains_key("retry-after"));
    }
    handler.go_on();
    assert_eq!(copies.next().await.unwrap().outcome(), HANDLED);
    for server in servers {
        let repeat = client.send(server, stripe("evt_1")).await;
        assert_eq!((repeat.outcome(), &*repeat.body), (DUPLICATE, ""));
    }
    assert_eq!(handler.runs(), 1);
}

#[tokio::test]
async fn the_key_holds_the_endpoints_name_and_the_provider() {
    let store = MemoryStore::new();
    let named = |layer: WebhookLayer, name| App::new(layer.store(name, store.clone()));
    named(stripe_layer(), "billing").accept(stripe("evt_1")).await;
    named(stripe_layer(), "audit").accept(stripe("evt_1")).await;
    let same_id = signer(GitHub).sample().id("evt_1").sign().unwrap();
    named(WebhookLayer::github(SECRET), "billing").accept(same_id).await;
    assert_eq!(named(stripe_layer(), "billing").send(stripe("evt_1")).await.outcome(), DUPLICATE);
}

#[tokio::test]
async fn an_unnamed_layer_keys_on_the_route_and_never_the_raw_path() {
    let route = || post_service(Handler::new([]));
    let app = Router::new().route("/a/{any}", route()).route("/b", route()).layer(stripe_layer());
    for (path, expected) in
        [("/a/1", HANDLED), ("/a/2?x", DUPLICATE), ("/b", HANDLED), ("/b", DUPLICATE)]
    {
        assert_eq!(call(&app, stripe("evt_1").to(path)).await.outcome(), expected, "{path}");
    }
    let without_router = App::new(stripe_layer());
    without_router.accept(stripe("evt_1").to("/a")).await;
    assert_eq!(without_router.send(stripe("evt_1").to("/b")).await.outcome(), DUPLICATE);
}

#[tokio::test]
async fn equal_bodies_with_different_delivery_ids_are_two_events() {
    let github = App::new(WebhookLayer::github(SECRET));
    github.accept(signed(GitHub, "{}")).await;
    github.accept(signed(GitHub, "{}")).await;

    let shopify = App::new(WebhookLayer::shopify(SECRET));
    let delivery = |id| {
        let request = signer(Shopify).request("{}").id(id).sign().unwrap();
        request.with_header("x-shopify-event-id", "one-action")
    };
    shopify.accept(delivery("first")).await;
    let second = shopify.accept(delivery("second")).await;
    assert_eq!((second.id(), second.header("X-Shopify-Event-Id")), ("second", Some("one-action")));
    assert_eq!(shopify.send(delivery("second")).await.outcome(), DUPLICATE);
}

#[tokio::test]
async fn dedupe_by_replaces_the_id_unless_it_gives_nothing() {
    let app = App::new(stripe_layer().dedupe_by(|event| match event.event_type()? {
        "invoice.paid" => Stripe::object_id(event),
        "blank" => Some(String::new()),
        _ => None,
    }));
    for (id, kind, expected) in [
        ("evt_1", "invoice.paid", HANDLED),
        ("evt_2", "invoice.paid", DUPLICATE),
        ("evt_3", "invoice.updated", HANDLED),
        ("evt_4", "invoice.updated", HANDLED),
        ("evt_4", "invoice.updated", DUPLICATE),
        ("evt_5", "blank", HANDLED),
        ("evt_6", "blank", HANDLED),
    ] {
        let request = signer(Stripe).sample().id(id).event_type(kind).at(now()).sign().unwrap();
        assert_eq!(app.send(request).await.outcome(), expected, "{id}");
    }
    assert_eq!(app.handler.last().id(), "evt_6");
}

#[tokio::test]
async fn long_or_unprintable_ids_become_digests_that_do_not_collide() {
    let app = App::new(stripe_layer());
    let with_id = |id: &str| signed(Stripe, json!({ "id": id }).to_string());
    let long = "x".repeat(300);
    let mut digests = HashSet::new();
    for id in ["a\0b", "a\0c", "a\nb", "\u{202e}", &long, &format!("{long}y")] {
        let digest = app.accept(with_id(id)).await.id().to_owned();
        assert!(digest.starts_with("sha256:") && digest.len() == 71, "{digest}");
        assert_eq!(app.send(with_id(id)).await.outcome(), DUPLICATE);
        // An id that spells another's digest is not that event.
        assert!(digests.insert(app.accept(with_id(&digest)).await.id().to_owned()));
    }
    assert_eq!(app.accept(with_id("évènement 1")).await.id(), "évènement 1");

    let github = App::new(WebhookLayer::github(SECRET));
    for id in [b"\xff", b"\xfe"] {
        github.accept(github_of(1).with_header("x-github-delivery", id)).await;
    }
}

/// Rust 1.95 and 1.100 disagree on whether each of these characters is printable.
#[tokio::test]
async fn an_id_keeps_its_form_whatever_the_compiler() {
    let app = App::new(stripe_layer());
    for (id, is_digest) in [("ﾀﾞｲｽｹ", true), ("\u{20c3}5", true), ("a\u{3164}b", false)] {
        let event = app.accept(signed(Stripe, json!({ "id": id }).to_string())).await;
        assert_eq!(event.id().starts_with("sha256:"), is_digest, "{id}");
    }
}

#[tokio::test]
async fn an_event_without_its_id_goes_by_its_signed_bytes() {
    let logs = Logs::capture();
    let app = App::new(stripe_layer());
    for body in [r#"{"data":{"id":"inner"}}"#, r#"{"id":""}"#, r#"{"id":null}"#] {
        assert!(app.accept(signed(Stripe, body)).await.id().starts_with("signed:"));
        assert_eq!(app.send(signed(Stripe, body)).await.outcome(), DUPLICATE);
    }
    assert!(logs.text().contains("lacks its id"));
}

#[tokio::test]
async fn keys_outlast_the_senders_own_replays_and_then_expire() {
    for (name, days) in [("stripe", 35), ("paddle", 95)] {
        let (account, clock) = (Account::of(name), TestClock::at(now()));
        let app = App::new(account.layer().store(name, MemoryStore::new().clock(clock.clone())));
        let request = account.signer.sample().at(now()).sign().unwrap();
        app.accept(request.clone()).await;
        clock.advance((days - 1) * DAY);
        assert_eq!(app.send(request.clone()).await.outcome(), DUPLICATE);
        clock.advance(DAY);
        app.accept(request).await;
    }
}

#[tokio::test]
async fn an_unsigned_id_cannot_be_set_to_another_events_key() {
    let app = App::new(WebhookLayer::github(SECRET).dedupe_by(|event| event.field("build")));
    for (id, body) in [("build-7", "{}"), ("delivery-2", r#"{"build":"build-7"}"#)] {
        app.accept(signer(tower_webhook::GitHub).request(body).id(id).sign().unwrap()).await;
    }
}
