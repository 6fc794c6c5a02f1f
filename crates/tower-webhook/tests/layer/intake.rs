//! Which events a receiver stores, and what it stores with them.

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SdkTracerProvider, SpanData, SpanExporter};
use tower_webhook::auth::{Batch, Field};
use tower_webhook::provider::{DiscordEvents, Dropbox, GoCardless, Linear, Meta};
use tower_webhook::scheme::Scheme;
use tower_webhook::testing::fixture;
use tower_webhook::{Event, GitHub, Receiver, Stripe, Tenant, WebhookLayer};
use tracing_subscriber::layer::SubscriberExt;

use crate::fixtures::*;

const TRACEPARENT: &str = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01";

fn stripe_of(event_type: &str, live: bool) -> Req {
    signed(
        Stripe,
        format!(r#"{{"id":"{event_type}{live}","livemode":{live},"type":"{event_type}"}}"#),
    )
}

async fn stored(configure: impl FnOnce(Receiver) -> Receiver, request: Req) -> Event {
    let (receiver, queue) = TestQueue::behind(stripe_layer());
    assert_eq!(call(&configure(receiver), request).await.outcome(), STORED);
    queue.events().remove(0)
}

#[tokio::test]
async fn only_wanted_events_are_stored() {
    let (receiver, queue) = TestQueue::behind(stripe_layer());
    let receiver = (receiver.only(["invoice.*"]).only([" charge.refunded "]))
        .filter(|event| event.field("livemode").as_deref() == Some("true"));
    for (request, expected) in [
        (stripe_of("invoice.paid", true), STORED),
        (stripe_of("charge.refunded", true), STORED),
        (stripe_of("invoice.paid", false), IGNORED),
        (stripe_of("invoiceitem.created", true), IGNORED),
        (stripe_of("charge.refunded.again", true), IGNORED),
        (stripe_of("payout.paid", true).with_body("{}"), MISMATCH),
    ] {
        assert_eq!(call(&receiver, request).await.outcome(), expected);
    }
    assert_eq!(queue.events().len(), 2);
}

#[tokio::test]
async fn a_request_of_many_events_is_stored_if_any_may_be_wanted() {
    let meta = tower_webhook::Sender::from(Meta::default());
    let acme = || Scheme::new("acme", "acme-signature").event_type(Field::json("events.0.type"));
    let unsplit = tower_webhook::Sender::from(acme());
    let batch = Batch::at("events").event_type(Field::json("type"));
    let split = tower_webhook::Sender::from(acme().batch(batch));
    let typed_elements = tower_webhook::Sender::from(GoCardless);
    let nested = Batch::at("data.0.items").event_type(Field::json("type"));
    let nested = tower_webhook::Sender::from(Scheme::new("acme", "acme-signature").batch(nested));
    for (sender, body, expected) in [
        (&typed_elements, r#"{"events":[{"id":"EV1","resource_type":"a","action":"b"}]}"#, IGNORED),
        (
            &typed_elements,
            r#"{"events":[{"id":"EV1","resource_type":"a","action":"paid"}]}"#,
            STORED,
        ),
        (&nested, r#"{"data":[{"items":[{"type":"a"},{"type":"paid"}]}]}"#, STORED),
        (&nested, r#"{"data":[{"items":[{}]}]}"#, STORED),
        (&nested, r#"{"data":[{"items":[{"type":"a"},{"type":"b"}]}]}"#, IGNORED),
        (&meta, r#"{"entry":[{"changes":[{"field":"a"},{"field":"paid"}]}]}"#, STORED),
        (&meta, r#"{"object":"page","entry":[{},{"changes":[{"field":"paid"}]}]}"#, STORED),
        (&meta, r#"{"object":"paid","entry":[{"changes":[{"field":"a"}]},{}]}"#, STORED),
        (&meta, r#"{"entry":[{"changes":[{"field":"a"},{}]}]}"#, STORED),
        (&meta, r#"{"object":"page","entry":[{"changes":[{"field":"a"}]},{}]}"#, IGNORED),
        (&split, r#"{"events":[{"type":"a"},{"type":"paid"}]}"#, STORED),
        (&split, r#"{"events":[{"type":"a"},{}]}"#, STORED),
        (&split, r#"{"events":[{"type":"a"},{"type":"b"}]}"#, IGNORED),
        (&unsplit, r#"{"events":[{"type":"a"},{"type":"paid"}]}"#, STORED),
        (&unsplit, r#"{"events":[{"type":"a"}]}"#, IGNORED),
    ] {
        let secret = "0123456789abcdef0123456789abcdef";
        let verifier = tower_webhook::Verifier::new(sender.clone(), secret).unwrap();
        let (receiver, _queue) = TestQueue::behind(WebhookLayer::new(verifier));
        let signer = tower_webhook::Signer::new(sender.clone(), secret).unwrap();
        let request = signer.request(body).sign().unwrap();
        assert_eq!(call(&receiver.only(["*paid"]), request).await.outcome(), expected, "{body}");
    }
}

#[test]
fn github_and_linear_events_go_by_their_action_too() {
    let body = r#"{"action":"opened"}"#;
    let event = fixture(GitHub, body).with_event_type("pull_request");
    for pattern in
        ["pull_request", "pull_request.opened", "pull_request.*", "*.opened", "pull*", "*"]
    {
        assert!(event.is_type(pattern), "{pattern}");
    }
    for pattern in ["pull_request.closed", "pull", "opened", "issues.opened"] {
        assert!(!event.is_type(pattern), "{pattern}");
    }
    assert!(fixture(Linear, r#"{"action":"create","type":"Issue"}"#).is_type("Issue.create"));
    assert!(!fixture(Stripe, body).with_event_type("a").is_type("a.opened"));
    assert!(fixture(GitHub, body).is_type("*") && !fixture(GitHub, body).is_type("*.opened"));
}

#[test]
fn a_fixture_has_its_id_type_and_time() {
    let event = fixture(Stripe, r#"{"id":"evt_1","created":1800000000,"type":"invoice.paid"}"#);
    assert_eq!((event.provider(), event.id()), ("stripe", "evt_1"));
    assert_eq!((event.event_type(), event.occurred_at()), (Some("invoice.paid"), Some(now())));
    assert_ne!(fixture(GitHub, "{}").key("ci"), fixture(GitHub, "{}").key("ci"));
    assert!(fixture(DiscordEvents, "{}").occurred_at().is_some());
}

#[tokio::test]
async fn the_group_is_the_tenant_unless_one_is_given() {
    let layer = WebhookLayer::per_tenant(Stripe, async |_| Ok(Some(Tenant::new("acme", SECRET))));
    for (account, group) in [(r#""acct_1""#, "acct_1"), (r#""""#, "acme"), ("null", "acme")] {
        let (receiver, queue) = TestQueue::behind(layer.clone().clock(now));
        let receiver = receiver.group_by(|event| event.field("account"));
        call(&receiver, signed(Stripe, format!(r#"{{"id":"evt_1","account":{account}}}"#))).await;
        assert_eq!(queue.events()[0].group(), Some(group));
    }
}

#[tokio::test]
async fn consumers_and_chosen_headers_go_with_the_event() {
    let request = stripe("evt_1").with_header("x-request-id", "r1").with_header("x-other", "o");
    let headers = ["X-Request-Id", "x-request-id", "content-type", "idempotency-key"];
    let event = stored(|r| r.also("analytics").also("audit").keep_headers(headers), request).await;
    assert!(event.consumers().eq(["analytics", "audit"]));
    assert!(event.headers().map(|(name, _)| name).eq(["content-type", "x-request-id"]));
    assert_eq!(event.header("x-request-id"), Some("r1"));
}

#[test]
fn settings_that_would_lose_or_leak_are_refused() {
    let receiver = || TestQueue::behind(stripe_layer()).0;
    let typeless = TestQueue::behind(WebhookLayer::per_tenant(Dropbox, async |_| Ok(None))).0;
    for (message, cause) in [
        (panic_message(|| receiver().only([""; 0])), "every event would be ignored"),
        (panic_message(|| receiver().only(["a.b, c.d"])), "not one event type"),
        (panic_message(|| typeless.only(["delivered"])), "have no type"),
        (panic_message(|| receiver().also("queue")), "already"),
        (panic_message(|| receiver().also("a").also("a")), "already"),
        (panic_message(|| receiver().also("")), "1 to 128 bytes"),
        (panic_message(|| receiver().keep_headers(["a b"])), "not a header's name"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
    for name in [
        "Authorization",
        "proxy-authorization",
        "cookie",
        "x-api-key",
        "x-gitlab-token",
        "stripe-signature",
        "cf-access-jwt-assertion",
        "x-amzn-oidc-data",
    ] {
        assert!(panic_message(|| receiver().keep_headers([name])).contains("credential"));
    }
}

#[tokio::test]
async fn only_a_valid_traceparent_is_kept() {
    let kept = async |value: &str| {
        let request = stripe("evt_1").with_header("traceparent", value);
        let event = stored(|receiver| receiver.keep_headers(["traceparent"]), request).await;
        event.header("traceparent").map(String::from)
    };
    assert_eq!(kept(TRACEPARENT).await.as_deref(), Some(TRACEPARENT));
    for invalid in [
        TRACEPARENT.to_uppercase(),
        format!("{TRACEPARENT}-more"),
        TRACEPARENT.replacen("00", "ff", 1),
        TRACEPARENT.replace("00f067aa0ba902b7", "0000000000000000"),
        TRACEPARENT.replace("-4bf", "-+bf"),
        TRACEPARENT[..54].into(),
    ] {
        assert_eq!(kept(&invalid).await, None, "{invalid}");
    }
}

#[derive(Debug)]
struct Exporter(std::sync::mpsc::Sender<SpanData>);

impl SpanExporter for Exporter {
    async fn export(&self, spans: Vec<SpanData>) -> OTelSdkResult {
        spans.into_iter().for_each(|span| self.0.send(span).unwrap());
        Ok(())
    }
}

#[tokio::test]
async fn a_jobs_span_is_linked_to_the_requests_own() {
    // With a subscriber for all threads, no other test can have the spans cached as disabled.
    test_support::Logs::capture();
    let (export, exported) = std::sync::mpsc::channel();
    let provider = SdkTracerProvider::builder().with_simple_exporter(Exporter(export)).build();
    let traces = tracing_opentelemetry::layer().with_tracer(provider.tracer("test"));
    let _default = tracing::subscriber::set_default(tracing_subscriber::registry().with(traces));

    let event =
        stored(|receiver| receiver, stripe("evt_1").with_header("traceparent", TRACEPARENT)).await;
    tower_webhook::internal::link_to_request(&tracing::info_span!("job"), &event);

    let [request, job] =
        <[SpanData; 2]>::try_from(exported.try_iter().collect::<Vec<_>>()).unwrap();
    let (own, linked) = (&request.span_context, &job.links[0].span_context);
    assert_eq!((request.name.as_ref(), job.name.as_ref()), ("webhook", "job"));
    assert_eq!((linked.trace_id(), linked.span_id()), (own.trace_id(), own.span_id()));
}
