//! What is one event and what is two, for each sender.

use std::sync::Arc;
use std::time::Duration;

use tower_webhook::MemoryStore;
use tower_webhook::testing::TestClock;

use crate::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);

/// A sender without an id, and a body that holds its own time or id at `#`.
const DATED_BODIES: [(&str, &str); 8] = [
    ("zoom", r#"{"event":"meeting.started","event_ts":170000000000#}"#),
    ("discord-events", r#"{"type":1,"event":{"timestamp":"2023-11-14T22:13:20.00000#"}}"#),
    ("sendgrid", r#"[{"event":"open"},{"sg_event_id":"a#"}]"#),
    ("hubspot", r#"[{"eventId":#,"attemptNumber":0},{"attemptNumber":0,"eventId":9}]"#),
    ("lemon-squeezy", r#"{"data":{"attributes":{"updated_at":"2023-11-14T22:13:2#Z"}}}"#),
    (
        "meta",
        r#"{"entry":[{"changes":[{"value":{"messages":[{"id":"wamid.#","timestamp":"17"}]}}]}]}"#,
    ),
    (
        "meta",
        r#"{"entry":[{"time":170000000#,"changes":[{"field":"feed","value":{"verb":"add"}}]}]}"#,
    ),
    ("meta", r#"{"entry":[{"time":170000000000#,"messaging":[{"read":{}}]}]}"#),
];

fn linear(created: u32, sent: u64) -> String {
    format!(
        r#"{{"createdAt":"2023-11-14T22:13:20.00{created}Z","webhookTimestamp":{sent}000,"webhookId":"h"}}"#
    )
}

#[tokio::test]
async fn one_action_that_reaches_two_github_hooks_is_two_events() {
    let account = Account::of("github");
    let app = App::new(account.layer());
    let to_hook = |hook| {
        let draft = account.signer.request(format!(r#"{{"installation":{hook}}}"#)).id("guid");
        draft.sign().unwrap().with_header("x-github-hook-id", hook)
    };
    for hook in ["11", "22"] {
        assert_eq!(app.accept(to_hook(hook)).await.id(), "guid");
        assert_eq!(app.send(to_hook(hook)).await.outcome(), DUPLICATE);
    }
}

#[tokio::test]
async fn one_message_that_reaches_two_slack_apps_or_workspaces_is_two_events() {
    let account = Account::of("slack");
    let app = App::new(account.layer());
    for to in [
        r#""api_app_id":"A1""#,
        r#""api_app_id":"A2""#,
        r#""team_id":"T1","api_app_id":"A1""#,
        r#""team_id":"T2","api_app_id":"A1""#,
    ] {
        let body = format!(r#"{{{to},"event_id":"Ev1"}}"#);
        assert_eq!(app.accept(account.sign(body.clone())).await.id(), "Ev1");
        assert_eq!(app.send(account.sign(body)).await.outcome(), DUPLICATE);
    }
}

#[tokio::test]
async fn a_retry_that_is_signed_afresh_is_known_by_a_body_with_its_own_time_or_id() {
    for (name, body) in DATED_BODIES {
        let account = Account::of(name);
        let app = App::new(account.layer());
        let first = body.replace('#', "1");
        app.accept(account.sign(first.clone())).await;
        let retry = first.replace(r#""attemptNumber":0"#, r#""attemptNumber":10"#);
        let retry = account.signer.request(retry).at(now() + 5 * SECOND).sign().unwrap();
        assert_eq!(app.send(retry).await.outcome().1, "duplicate", "{body}");
        app.accept(account.sign(body.replace('#', "2"))).await;
    }
}

#[tokio::test]
async fn a_key_from_the_body_outlasts_a_change_of_secret() {
    for (name, body) in DATED_BODIES {
        let key = |seed| {
            let account = Account::from_seed(name, [seed; 32]);
            account
                .verifier
                .verify(&account.sign(body.replace('#', "1")).whole(), now())
                .unwrap()
                .key("a")
        };
        assert_eq!(key(1), key(2), "{body}");
    }
}

#[tokio::test]
async fn equal_bodies_that_may_be_two_events_both_run() {
    for (name, body) in [
        ("meta", r#"{"object":"user","entry":[{"time":1700000000,"changed_fields":["photos"]}]}"#),
        (
            "meta",
            r#"{"object":"user","entry":[{"time":1700000000,"changes":[{"field":"photos"}]}]}"#,
        ),
        ("twilio", "CallSid=CA1&Digits=1"),
        ("slack", "command=%2Fdeploy"),
        // Each of these has a new id in its header.
        ("github", r#"{"action":"edited"}"#),
        ("shopify", r#"{"id":1}"#),
        ("razorpay", r#"{"event":"payment.captured"}"#),
    ] {
        let account = Account::of(name);
        let app = App::new(account.layer());
        app.accept(account.sign(body)).await;
        app.accept(account.sign(body)).await;
    }
}

#[tokio::test]
async fn a_capture_with_another_id_header_does_not_run_again() {
    let razorpay =
        |created: u32| format!(r#"{{"event":"payment.captured","created_at":{created}}}"#);
    for (name, header, [first, retry, next]) in [
        ("razorpay", "x-razorpay-event-id", [razorpay(1), razorpay(1), razorpay(2)]),
        ("linear", "linear-delivery", [linear(1, NOW), linear(1, NOW + 60), linear(2, NOW)]),
    ] {
        let account = Account::of(name);
        let app = App::new(account.layer());
        let with_id = |body: &String, id| account.sign(body.clone()).with_header(header, id);
        assert_eq!(app.accept(with_id(&first, "own")).await.id(), "own");
        for again in [
            with_id(&first, "edited"),
            with_id(&first, "").without(header),
            with_id(&retry, "own"),
            with_id(&retry, "edited"),
        ] {
            assert_eq!(app.send(again).await.outcome(), DUPLICATE, "{name}");
        }
        // Nor does a capture that took its id keep a later event out.
        app.accept(with_id(&next, "edited")).await;
    }
}

#[tokio::test]
async fn text_that_only_looks_like_the_time_of_an_attempt_still_counts() {
    let account = Account::of("linear");
    let app = App::new(account.layer());
    for number in [1, 2] {
        let title = format!(r#"{{"title":"\"webhookTimestamp\":{number}","#);
        app.accept(account.sign(linear(1, NOW).replacen('{', &title, 1))).await;
    }
}

#[tokio::test]
async fn a_retry_that_keeps_its_first_timestamp_is_taken_once() {
    for (name, retries_for) in [("sendgrid", DAY), ("discord-events", 600 * SECOND)] {
        let account = Account::of(name);
        let app = App::new(account.layer().retention(SECOND));
        let signed_at = |time| account.signer.request("[]").at(time).sign().unwrap();
        let event = app.accept(signed_at(now() - retries_for)).await;
        assert!(event.retention() > retries_for, "a replay would outlast the key");
        assert_eq!(app.send(signed_at(now() - retries_for)).await.outcome().1, "duplicate");
        assert_eq!(app.send(signed_at(now() - retries_for - 301 * SECOND)).await.outcome(), STALE);
        assert_eq!(app.send(signed_at(now() + 301 * SECOND)).await.outcome().1, "future-timestamp");
    }
}

#[tokio::test]
async fn samples_are_one_event_if_and_only_if_they_have_one_id() {
    for name in Account::names() {
        let account = Account::of(name);
        let key = |id, time| {
            let request = account.signer.sample().id(id).at(time).sign().ok()?;
            Some(account.verifier.verify(&request.whole(), now()).unwrap().key("a"))
        };
        if let Some(first) = key("1", now()) {
            assert_eq!(key("1", now() + SECOND), Some(first), "{name}");
            assert_ne!(key("2", now()), Some(first), "{name}");
        }
    }
}

#[tokio::test]
async fn a_key_lasts_as_long_as_a_replay_is_fresh() {
    for (layer, tolerance) in
        [(stripe_layer(), 300 * SECOND), (stripe_layer().tolerance(3 * DAY), 3 * DAY)]
    {
        let clock = TestClock::at(now());
        let store = Arc::new(MemoryStore::new().clock(clock.clone()));
        let app = App::new(layer.retention(SECOND).clock(clock.clone()).store("billing", store));
        let early = stripe_at("evt_1", now() + tolerance);
        app.accept(early.clone()).await;
        clock.advance(2 * tolerance - SECOND);
        assert_eq!(app.send(early.clone()).await.outcome(), DUPLICATE);
        clock.advance(2 * SECOND);
        assert_eq!(app.send(early).await.outcome(), STALE);
    }
}
