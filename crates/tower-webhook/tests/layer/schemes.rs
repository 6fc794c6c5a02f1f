//! Senders described with the builder. The fixed signatures were made with `openssl dgst -hmac`.

use http::StatusCode;
use tower_webhook::scheme::{Algorithm, Encoding, Field, Part, Scheme, TimeFormat};
use tower_webhook::{Signer, Verifier, WebhookLayer};

use crate::fixtures::*;

fn app(scheme: Scheme) -> App {
    App::new(WebhookLayer::new(Verifier::new(scheme, "secret").unwrap()).clock(now))
}

#[tokio::test]
async fn typeform() {
    let app = app(Scheme::new("typeform", "Typeform-Signature")
        .prefix("sha256=")
        .encoding(Encoding::Base64)
        .id(Field::json("event_id"))
        .event_type(Field::json("event_type"))
        .occurred_at(Field::json("form_response.submitted_at"), TimeFormat::Rfc3339));
    let body = r#"{"event_id":"01H","event_type":"form_response","form_response":{"submitted_at":"2027-01-15T08:00:00Z"}}"#;
    let request = Req::new(body.into())
        .with_header("typeform-signature", "sha256=JmhhkE5WdYwythWQ6ZxCMyr4mv/js+5xUul7b0N9+6I=");
    let event = app.accept(request.clone()).await;
    assert_eq!((event.id(), event.event_type()), ("01H", Some("form_response")));
    assert_eq!(event.occurred_at(), Some(now()));
    assert_eq!(app.send(request.clone()).await.outcome(), DUPLICATE);
    assert_eq!(app.send(request.with_body("{}")).await.outcome(), MISMATCH);
}

#[tokio::test]
async fn sentry() {
    let app = app(Scheme::new("sentry", "Sentry-Hook-Signature")
        .event_type(Field::header("Sentry-Hook-Resource"))
        .keep_headers(["Request-ID"]));
    let request = Req::new(r#"{"action":"created"}"#.into())
        .with_header(
            "sentry-hook-signature",
            "0031e94255b70a79704e0356204543768c078ca4f48b3ccc547edef03f4f338a",
        )
        .with_header("sentry-hook-resource", "issue")
        .with_header("request-id", "r1");
    let event = app.accept(request.clone()).await;
    assert_eq!((event.event_type(), event.header("request-id")), (Some("issue"), Some("r1")));
    // It has no id that a retry keeps, so equal requests are never merged.
    app.accept(request).await;
}

#[tokio::test]
async fn a_scheme_may_sign_a_list_entry_in_milliseconds_with_sha512() {
    let app = app(Scheme::new("acme", "Acme-Signature")
        .algorithm(Algorithm::HmacSha512)
        .separator(b',')
        .prefix("v1=")
        .timestamp(Field::entry("t="), TimeFormat::Millis)
        .signed([Part::Timestamp, Part::text("."), Part::Body])
        .id(Field::form("id"))
        .success_status(StatusCode::ACCEPTED));
    let signature = "72bc994f7f0660b9d9b9f72a61192007b6e5bc18a3cb5914a1f0b9dcb8c89e53215c4ac6ca63f25016f4dd5f922580211ea644c8ec2f4cb690924e9d87bef621";
    let request = Req::new("id=7".into())
        .with_header("acme-signature", format!("t=1800000000000, v1={signature}"));
    let event = app.accept(request.clone()).await;
    assert_eq!((event.id(), event.signed_at()), ("7", Some(now())));
    assert_eq!(app.send(request).await.outcome(), (202, "duplicate"));
}

#[test]
fn a_scheme_that_would_only_seem_to_verify_is_refused() {
    let scheme = || Scheme::new("acme", "signature");
    for (scheme, mistake) in [
        (Scheme::new("acme", "not a header"), "no header name"),
        (scheme().id(Field::header("a b")), "no header name"),
        (scheme().signed([Part::text("x")]), "Part::Body"),
        (scheme().timestamp(Field::header("time"), TimeFormat::Seconds), "not signed"),
        (scheme().signed([Part::Timestamp, Part::Body]), ".timestamp("),
        (scheme().signed([Part::Id, Part::Body]).id(Field::json("id")), ".id("),
        (scheme().signed([Part::Url, Part::Body]), ".public_url("),
        (scheme().success_status(StatusCode::FOUND), "2xx"),
        (scheme().id(Field::entry("id=")), "only a timestamp"),
        (
            scheme().timestamp(Field::header("time").or(Field::json("time")), TimeFormat::Seconds),
            "not both",
        ),
    ] {
        let message = Verifier::new(scheme, "secret").unwrap_err().to_string();
        assert!(message.contains(mistake), "{message}");
    }
}

#[tokio::test]
async fn the_end_of_an_id_cannot_pass_for_a_timestamps_padding() {
    for (format, padding) in
        [(TimeFormat::Seconds, "0"), (TimeFormat::Millis, "00"), (TimeFormat::Rfc3339, "+00")]
    {
        let scheme = Scheme::new("acme", "signature")
            .id(Field::header("id"))
            .timestamp(Field::header("time"), format)
            .signed([Part::Id, Part::Timestamp, Part::Body]);
        let signer = Signer::new(scheme.clone(), "secret").unwrap();
        let genuine = signer.request("{}").id(format!("evt_1{padding}")).at(now()).sign().unwrap();
        let padded = format!("{padding}{}", genuine.text_of("time"));
        let moved = genuine.clone().with_header("id", "evt_1").with_header("time", padded);
        let app = app(scheme);
        app.accept(genuine).await;
        assert_eq!(app.send(moved).await.outcome(), MALFORMED, "{format:?}");
    }
}
