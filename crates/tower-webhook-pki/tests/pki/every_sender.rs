use std::time::Duration;

use http::Request;
use test_support::Logs;
use tower_webhook::{Coverage, Signer, Verifier};
use tower_webhook_pki::{PayPal, PkiOptions, TestKey, names};

use crate::fixtures::*;

#[tokio::test]
async fn a_sample_is_handled_and_says_what_was_authenticated() {
    for name in names() {
        let (endpoint, request) = (Endpoint::named(name), sample(name));
        assert_eq!(endpoint.send(&request).await, HANDLED, "{name}");
        let event = &endpoint.events()[0];
        let coverage = match name {
            "paypal" | "aws-sns" => Coverage::Part,
            "google-pubsub" | "microsoft-graph-rich" => Coverage::Sender,
            _ => Coverage::Body,
        };
        assert_eq!((event.provider(), event.coverage()), (name, coverage));

        let has_no_id = ["microsoft-graph-rich", "netlify", "plaid"].contains(&name);
        assert_eq!(event.id().starts_with("random:"), has_no_id, "{name}");
        let again = if has_no_id { HANDLED } else { DUPLICATE };
        assert_eq!(endpoint.send(&request).await, again, "{name}");
        assert_eq!(endpoint.send(&sample(name)).await, HANDLED, "{name} merged two events");
    }
}

#[tokio::test]
async fn a_received_event_can_be_signed_again() {
    for name in names() {
        let endpoint = Endpoint::named(name);
        endpoint.send(&sample(name)).await;
        let first = &endpoint.events()[0];
        let request =
            signer(name).resend(first, "/").unwrap().map(|body| body.into_inner().unwrap());
        let (sender, _, secret) = named(name, &KEY);
        let verifier = Verifier::new(sender, secret).unwrap();
        let second =
            verifier.verify_async(&request, std::time::SystemTime::now()).await.expect(name);
        assert!(first.id() == second.id() || first.id().starts_with("random:"), "{name}");
    }
}

#[tokio::test]
async fn another_key_or_no_signature_is_refused() {
    for name in names() {
        let endpoint = Endpoint::named(name);
        let (stranger, secret, _) = named(name, &STRANGER);
        let forged = signed(Signer::new(stranger, secret).unwrap().sample());
        assert_eq!(endpoint.send(&forged).await, MISMATCH, "{name}");
        for body in ["", "{}", "[]", "\u{0}"] {
            let outcome = endpoint.send(&Request::post("/").body(body.into()).unwrap()).await;
            assert!([MISSING, MALFORMED].contains(&outcome.as_str()), "{name}: {outcome}");
        }
        assert!(endpoint.events().is_empty());
    }
}

#[tokio::test]
async fn a_signed_body_cannot_be_changed() {
    for name in ["fal", "kick", "livekit", "netlify", "paypal", "plaid", "qstash", "vonage"] {
        let request = sample(name);
        let changed = with_json(&request, |json| json["amount"] = 1.into());
        assert_eq!(Endpoint::named(name).send(&changed).await, MISMATCH, "{name}");
    }
}

#[tokio::test]
async fn a_genuine_event_for_another_customer_is_refused() {
    let others = [
        ("paypal", "4JH86294D6297924G"),
        ("aws-sns", "arn:aws:sns:us-west-2:999999999999:orders"),
        ("google-pubsub", "push@other.iam.gserviceaccount.com"),
        ("apple-app-store", "com.example.other"),
        ("kick", "1234"),
        ("fal", "github|12"),
        ("microsoft-graph-rich", "another state"),
    ];
    for (name, other) in others {
        let (sender, _, ours) = named(name, &KEY);
        let theirs = signed(Signer::new(sender.clone(), other).unwrap().sample());
        assert_eq!(Endpoint::named(name).send(&theirs).await, MISMATCH, "{name}");

        let both = Endpoint::new(sender, [ours.as_str(), other]);
        assert_eq!(both.send(&theirs).await, HANDLED, "{name}");
        assert_eq!(both.events()[0].secret_index(), 1);
    }
}

#[tokio::test]
async fn a_request_is_taken_for_as_long_as_its_sender_may_repeat_it() {
    let hours = |hours: u64| hours * 3600;
    let windows = [
        ("apple-app-store", hours(7 * 24)),
        ("paypal", hours(3 * 24)),
        ("aws-sns", hours(24)),
        ("kick", hours(24)),
        ("vonage", hours(24)),
        ("google-pubsub", hours(1)),
        ("microsoft-graph-rich", hours(1)),
        ("wix", hours(1)),
        ("livekit", 300),
        ("qstash", 300),
        ("fal", 0),
        ("plaid", 0),
    ];
    for (name, seconds) in windows {
        let (endpoint, request) = (Endpoint::named(name), sample(name));
        let early = signer(name).sample().at(now() + Duration::from_secs(301)).sign().unwrap();
        let early = early.map(|body| body.into_inner().unwrap());
        assert_eq!(endpoint.send(&early).await, "401 future-timestamp", "{name}");
        endpoint.clock.advance(Duration::from_secs(seconds + 300));
        assert_eq!(endpoint.send(&request).await, HANDLED, "{name}");
        endpoint.clock.advance(Duration::from_secs(1));
        assert_eq!(endpoint.send(&request).await, STALE, "{name}");
    }
}

#[tokio::test]
async fn no_credential_is_kept_or_logged() {
    let logs = Logs::capture();
    for name in names() {
        let (endpoint, request) = (Endpoint::named(name), sample(name));
        endpoint.send(&request).await;
        endpoint.clock.advance(Duration::from_hours(1000));
        endpoint.send(&request).await;
        let (event, (sender, signing, _)) = (&endpoint.events()[0], named(name, &KEY));
        let headers: Vec<_> = event.headers().collect();
        let signer = Signer::new(sender, signing);
        let seen = format!("{:?} {headers:?} {signer:?} {}", event.body(), logs.text());
        // A JWT starts with `eyJ`. SNS's signature is random, and may hold that further in.
        let mut words = seen.split(|c: char| !c.is_ascii_alphanumeric() && !"+/".contains(c));
        let has_token = words.any(|word| word.starts_with("eyJ") && !word.contains(['+', '/']));
        assert!(!seen.contains(SECRET) && !has_token, "{name}: {seen}");
    }
    assert!(logs.text().contains("stale-timestamp"));
}

#[test]
fn a_mistake_in_the_setup_is_named() {
    let error = |name, edit: fn(&mut PkiOptions)| {
        let mut options = PkiOptions::default();
        edit(&mut options);
        tower_webhook_pki::named(name, &options).unwrap_err().to_string()
    };
    assert!(error("google-pubsub", |_| ()).contains("needs `audience`"));
    assert!(error("google-pubsub", |o| o.audience = Some(" ".into())).contains("is empty"));
    assert!(error("apple-app-store", |_| ()).contains("Apple ID"));
    assert!(error("apple-app-store", |o| o.app_id = Some(BUNDLE.into())).contains("the number"));
    assert!(error("microsoft-graph-rich", |o| o.app_id = Some("app".into())).contains("UUID"));
    assert!(error("qstash", |o| o.public_url = Some("/hook".into())).contains("must be whole"));
    assert!(error("plaid", |_| ()).contains("client id"));
    assert_eq!(error("aws-sns", |o| o.sandbox = true), "aws-sns takes no `sandbox`");

    for name in ["paypal", "aws-sns", "google-pubsub", "apple-app-store", "kick", "fal", "wix"] {
        let (sender, _, right) = named(name, &KEY);
        for wrong in ["", "$ACCOUNT", "key:se cret"] {
            let error = Verifier::new(sender.clone(), wrong).expect_err(name).to_string();
            assert!(!error.contains("cret\""), "{error}");
        }
        Verifier::new(sender, format!(" \"{right}\"\r\n")).expect(name);
    }
    let unsigned = Signer::new(PayPal::live(), WEBHOOK_ID).unwrap().sample().sign().unwrap_err();
    assert!(unsigned.to_string().contains("needs a test key"));
}

#[tokio::test]
async fn a_saved_test_key_is_the_same_key() {
    let saved = TestKey::from_pem(KEY.private_pem().replace('\n', "\r\n")).unwrap();
    for name in names() {
        let (sender, _, secret) = named(name, &saved);
        assert_eq!(Endpoint::new(sender, secret).send(&sample(name)).await, HANDLED, "{name}");
    }
    assert!(TestKey::from_pem(KEY.public_pem()).is_err());
}

#[test]
fn the_manual_has_a_row_for_each_in_each_table() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/providers.md");
    let page = std::fs::read_to_string(path).unwrap();
    for heading in ["Signatures and replays", "Ids, types and times", "Deadlines and retries"] {
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let senders: String = section.lines().filter_map(|row| row.split('|').nth(1)).collect();
        for name in names() {
            assert!(senders.contains(&format!("`{name}`")), "{name} under {heading}");
        }
    }
}
