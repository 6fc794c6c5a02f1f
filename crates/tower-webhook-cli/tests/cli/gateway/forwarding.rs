//! What the app gets, and what its answers mean.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use axum::response::{IntoResponse, Redirect};
use http::{HeaderValue, StatusCode};
use test_support::{HttpClient, PrivateCa, TestDatabase, eventually};
use tower_webhook::provider::Twilio;
use tower_webhook::{GitHub, Sender, Signer, StandardWebhooks, Svix};

use super::app::{App, accept};
use super::{FORWARD_SECRET, Folder, Gateway, SERVE, billing};
use crate::tls::behind_tls;
use crate::{SECRET, run};

#[tokio::test]
async fn with_no_other_option_it_stores_here_and_forwards_the_exact_event() {
    let (app, folder) = (App::running(accept).await, Folder::new());
    let mut command = folder.listen("github", &app.url("/hooks?app=1"));
    command.env_remove("WEBHOOK_FORWARD_SECRET").env("DATABASE_URL", "sqlite:the-apps-own.db");
    let proxy = App::running(accept).await;
    let gateway = Gateway::start(command.env("HTTP_PROXY", proxy.url("/"))).await;
    gateway.logs("webhooks.db").await;

    let body = &b"{\"a\": 1}\r\n\xff"[..];
    let signer = Signer::new(GitHub, SECRET).unwrap();
    let mut request = signer.request(body).id("d1").event_type("push").sign().unwrap();
    request.headers_mut().insert("authorization", HeaderValue::from_static("Bearer hunter2"));
    for expected in ["stored", "duplicate"] {
        let answer = HttpClient::new().send(gateway.address, request.clone()).await;
        assert_eq!(answer.outcome(), (200, expected));
    }
    let got = &app.received(1).await[0];
    assert_eq!(
        (got.request.uri().to_string().as_str(), &got.request.body()[..]),
        ("/hooks?app=1", body)
    );
    for (name, value) in [
        ("content-type", "application/json"),
        ("x-github-event", "push"),
        ("x-github-delivery", "d1"),
        ("webhook-attempt", "1"),
        ("webhook-sender", "github"),
        ("webhook-event-id", "d1"),
        ("webhook-event-type", "push"),
        ("authorization", ""),
        ("x-hub-signature-256", ""),
        ("webhook-signature", ""),
    ] {
        assert_eq!(got.header(name), value, "{name}");
    }
    gateway.stop().await;
    assert_eq!(folder.events().await[0]["status"], "done");
    assert_eq!(app.received(1).await.len(), 1);
}

#[tokio::test]
async fn the_app_verifies_our_signature_in_place_of_the_senders() {
    let (app, folder, database) =
        (App::running(accept).await, Folder::new(), TestDatabase::new().await);
    let mut command = folder.listen("svix", &app.url("/"));
    let gateway =
        Gateway::start(command.args(["--name", "users", "--database-url", &database.url])).await;
    let request = Signer::new(Svix, SECRET).unwrap().sample().id("msg_theirs").sign().unwrap();
    HttpClient::new().send(gateway.address, request).await;

    let got = &app.received(1).await[0];
    let event =
        StandardWebhooks::new(FORWARD_SECRET).unwrap().verify(&got.request, got.at).unwrap();
    assert_eq!((event.id(), got.header("svix-id")), (got.header("webhook-id"), ""));
    assert_eq!(got.header("webhook-event-id"), "msg_theirs");
    assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 0, "it is all in Postgres");
}

#[tokio::test]
async fn events_that_share_the_senders_id_have_ids_of_their_own() {
    let (app, folder) = (App::running(accept).await, Folder::new());
    let gateway = Gateway::start(&mut folder.listen("github", &app.url("/"))).await;
    for hook in [11, 22] {
        let mut request = Signer::new(GitHub, SECRET).unwrap().sample().id("d1").sign().unwrap();
        request.headers_mut().insert("x-github-hook-id", hook.into());
        assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome().1, "stored");
    }
    let got = app.received(2).await;
    assert_ne!(got[0].header("webhook-id"), got[1].header("webhook-id"));
}

#[tokio::test]
async fn an_event_that_comes_again_to_an_empty_database_has_the_same_id() {
    let app = App::running(accept).await;
    let signer = Signer::new(tower_webhook::Stripe, SECRET).unwrap();
    for (count, agent) in [(1, "Stripe"), (2, "backfill")] {
        let folder = Folder::new();
        let gateway = Gateway::start(&mut folder.listen("stripe", &app.url("/"))).await;
        let body = format!(r#"{{"id":"evt_1","pending_webhooks":{count}}}"#);
        let mut request = signer.request(body).sign().unwrap();
        request.headers_mut().insert("user-agent", HeaderValue::from_static(agent));
        HttpClient::new().send(gateway.address, request).await;
        app.received(count).await;
        gateway.stop().await;
    }
    let got = app.received(2).await;
    assert_eq!(got[0].header("webhook-id"), got[1].header("webhook-id"));
}

/// A gateway with a custom sender on `/acme`, whose scheme has these further keys.
async fn acme(keys: &str, forward_to: &str) -> (Folder, Gateway, Signer) {
    let scheme = format!("name = 'acme'\nheader = 'acme-signature'\n{keys}");
    let folder = Folder::with(format!(
        "[endpoints.acme]\nsecret_env = 'WEBHOOK_SECRET'\nforward.url = '{forward_to}'\n\
         [endpoints.acme.scheme]\n{scheme}"
    ));
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    (folder, gateway, Signer::new(toml::from_str::<Sender>(&scheme).unwrap(), SECRET).unwrap())
}

#[tokio::test]
async fn events_that_only_their_bodies_tell_apart_have_ids_of_their_own() {
    let app = App::running(accept).await;
    let keys = "id = 'header:acme-id'\nunique_body = 'json:at'";
    let (_folder, gateway, signer) = acme(keys, &app.url("/")).await;
    for body in [r#"{"at":1}"#, r#"{"at":2}"#] {
        let request = signer.request(body).id("shared").uri("/acme").sign().unwrap();
        assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome().1, "stored");
    }
    let got = app.received(2).await;
    assert_ne!(got[0].header("webhook-id"), got[1].header("webhook-id"));
}

#[tokio::test]
async fn only_a_2xx_finishes_an_event_and_any_other_answer_is_kept() {
    let app =
        App::running(|got| match (got.header("webhook-attempt"), got.header("webhook-event-id")) {
            ("1", "refused") => {
                Some((StatusCode::BAD_REQUEST, "no such customer".repeat(999)).into_response())
            }
            ("1", "moved") => Some(Redirect::temporary("/elsewhere").into_response()),
            ("1", "hung") => None,
            _ => accept(got),
        })
        .await;
    let folder = Folder::with(billing(&app.url("/")) + "forward.timeout = \"2s\"");
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    let errors = [
        ("refused", "400 Bad Request: no such"),
        ("moved", "307"),
        ("hung", "did not answer within"),
    ];
    for (id, _) in errors {
        gateway.send("/stripe", id, "a").await;
    }
    let got = app.received(6).await;
    gateway.stop().await;
    let events = folder.events().await;
    for (id, error) in errors {
        let own: Vec<_> = got.iter().filter(|got| got.header("webhook-event-id") == id).collect();
        assert!(own.iter().map(|got| got.header("webhook-attempt")).eq(["1", "2"]), "{id}");
        assert_eq!(own[0].header("webhook-id"), own[1].header("webhook-id"));
        assert_eq!(own[1].request.uri(), "/");
        let event = events.iter().find(|event| event["id"] == id).unwrap();
        let kept = event["last_error"].as_str().unwrap();
        assert!(event["status"] == "done" && kept.contains(error) && kept.len() < 2100, "{event}");
    }
}

#[tokio::test]
async fn retry_after_is_heeded_in_seconds_and_as_a_date() {
    let hour = Duration::from_secs(3600);
    let app = App::running(move |got| {
        let (status, after) = match got.header("webhook-event-id") {
            "seconds" => (StatusCode::TOO_MANY_REQUESTS, "3600".into()),
            _ => (StatusCode::SERVICE_UNAVAILABLE, httpdate::fmt_http_date(got.at + hour)),
        };
        Some((status, [("retry-after", after)]).into_response())
    })
    .await;
    let folder = Folder::new();
    let gateway = Gateway::start(&mut folder.listen("stripe", &app.url("/"))).await;
    for id in ["seconds", "date"] {
        gateway.send("/", id, "a").await;
    }
    app.received(2).await;
    gateway.stop().await;
    let events = folder.events().await;
    assert_eq!(events.len(), 2);
    for event in events {
        let due: jiff::Timestamp = event["due_at"].as_str().unwrap().parse().unwrap();
        let wait = due.duration_since(jiff::Timestamp::now()).unsigned_abs();
        assert!(hour * 9 / 10 < wait && wait <= hour, "{event}");
    }
}

#[tokio::test]
async fn a_destination_that_is_down_costs_no_attempt_and_holds_up_no_other() {
    let (mut down, up) = (App::stopped(accept), App::running(accept).await);
    let also = format!("forward.max_attempts = 1\nalso.audit.url = \"{}\"", up.url("/"));
    let folder = Folder::with(billing(&down.url("/")) + &also);
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    for number in 0..40 {
        gateway.send("/stripe", &format!("evt_{number}"), "a").await;
    }
    let others = up.received(40).await;
    gateway.logs("the destination is down").await;
    gateway.stop().await;

    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    gateway.logs("the destination is down").await;
    down.start().await;
    let got = down.received(40).await;
    gateway.logs("the destination is back").await;
    assert!(got.iter().all(|got| got.header("webhook-attempt") == "1"));
    let ids: HashSet<_> = got.iter().chain(&others).map(|got| got.header("webhook-id")).collect();
    assert_eq!(ids.len(), 80);

    let is_done = async || folder.events().await.iter().all(|event| event["status"] == "done");
    eventually("all are done", is_done).await;
    down.stop().await;
    gateway.send("/stripe", "evt_later", "a").await;
    let outages = || gateway.process.stderr().matches("the destination is down").count();
    eventually("it is down again", async || outages() == 2).await;
    down.start().await;
    assert_eq!(down.received(41).await[40].header("webhook-attempt"), "1");
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_gets_no_event_and_costs_no_attempt() {
    let (app, folder) = (App::running(accept).await, Folder::new());
    let (ca, other) = (PrivateCa::generate(), PrivateCa::generate());
    let url = behind_tls(&app.url(""), &ca.issue(&["127.0.0.1"])).await;
    let start = async |trusted: &PrivateCa| {
        Gateway::start(folder.listen("stripe", &url).env("SSL_CERT_FILE", trusted.certificate()))
            .await
    };
    let gateway = start(&other).await;
    gateway.send("/", "evt_1", "a").await;
    gateway.logs("certificate").await;
    gateway.stop().await;
    assert!(app.received(0).await.is_empty());

    let _gateway = start(&ca).await;
    assert_eq!(app.received(1).await[0].header("webhook-attempt"), "1");
}

#[tokio::test]
async fn a_form_and_its_signed_query_arrive_as_they_were_sent() {
    let (app, folder) = (App::running(accept).await, Folder::new());
    let mut command = folder.listen("twilio", &app.url("/sms?app=1"));
    let gateway = Gateway::start(command.args(["--public-url", "https://example.com/sms"])).await;
    let signer = Signer::new(Twilio::at("https://example.com/sms"), SECRET).unwrap();
    let body = "MessageSid=SM1&Body=caf%C3%A9+%26";
    let request = signer.request(body).uri("/sms?shop=a%20b").sign().unwrap();
    assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome().1, "stored");
    let got = &app.received(1).await[0];
    assert_eq!(got.request.uri(), "/sms?app=1&shop=a%20b");
    assert_eq!(got.request.body(), body);
    assert_eq!(got.header("content-type"), "application/x-www-form-urlencoded");
}

#[tokio::test]
async fn a_query_is_passed_on_only_if_the_sender_signed_it() {
    let signs_url = "signed = '{url}{body}'\npublic_url = 'https://example.com/acme'";
    for (keys, expected) in [("", "/?app=1"), (signs_url, "/?app=1&shop=2")] {
        let (app, keys) = (App::running(accept).await, format!("keep_query = true\n{keys}"));
        let (_folder, gateway, signer) = acme(&keys, &app.url("/?app=1")).await;
        let request = signer.sample().uri("/acme?shop=2").sign().unwrap();
        assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome().1, "stored");
        assert_eq!(app.received(1).await[0].request.uri(), expected);
    }
}

#[tokio::test]
async fn signed_json_cannot_be_relabelled_as_a_form() {
    let (app, folder) = (App::running(accept).await, Folder::new());
    let gateway = Gateway::start(&mut folder.listen("github", &app.url("/"))).await;
    let signer = Signer::new(GitHub, SECRET).unwrap();
    let mut request = signer.request(r#"{"title":"&amount=1&"}"#).sign().unwrap();
    let form = HeaderValue::from_static("application/x-www-form-urlencoded");
    request.headers_mut().insert("content-type", form);
    HttpClient::new().send(gateway.address, request).await;
    assert_eq!(app.received(1).await[0].header("content-type"), "application/json");
}

#[tokio::test]
async fn any_header_can_name_the_group() {
    let app = App::running(accept).await;
    let folder = Folder::with(billing(&app.url("/")) + "group_by = 'header:X-Shop'");
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    let signer = Signer::new(tower_webhook::Stripe, SECRET).unwrap();
    let mut request = signer.sample().uri("/stripe").sign().unwrap();
    request.headers_mut().insert("x-shop", HeaderValue::from_static("acme"));
    HttpClient::new().send(gateway.address, request).await;
    assert_eq!(app.received(1).await[0].header("x-shop"), "acme");
    assert_eq!(folder.events().await[0]["group"], "acme");
}

#[tokio::test]
async fn a_forms_fields_can_order_and_group() {
    let (app, url) = (App::running(accept).await, "https://example.com/stripe");
    let labels = format!("public_url = '{url}'\norder_by = 'From'\ngroup_by = 'form:to[0]'");
    let folder = Folder::with(billing(&app.url("/")).replace("\"stripe\"", "'twilio'") + &labels);
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    let signer = Signer::new(Twilio::at(url), SECRET).unwrap();
    let request = signer.request("From=%2B1555&to%5B0%5D=shop").uri("/stripe").sign().unwrap();
    assert_eq!(HttpClient::new().send(gateway.address, request).await.outcome().1, "stored");
    let event = &folder.events().await[0];
    assert!(event["ordering_key"] == "+1555" && event["group"] == "shop", "{event}");
}

#[tokio::test]
async fn limits_hold_for_each_destination_and_group() {
    let hang = |_: &_| None;
    let (by_group, in_all) = (App::running(hang).await, App::running(hang).await);
    let (slow, free) = (App::running(accept).await, App::running(accept).await);
    let limits = format!(
        "group_by = 'type'\nforward.group_concurrency = 1\nforward.timeout = '1h'\n\
         also.in_all = {{ url = '{}', concurrency = 3, timeout = '1h' }}\n\
         also.slow = {{ url = '{}', group_rate = '1/h' }}\n\
         also.slower = {{ url = '{1}', rate = '1/2h' }}\nalso.free.url = '{}'",
        in_all.url("/"),
        slow.url("/"),
        free.url("/")
    );
    let folder = Folder::with(billing(&by_group.url("/")) + &limits);
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    for number in 0..10 {
        gateway.send("/stripe", &format!("evt_{number}"), ["a", "b"][number % 2]).await;
    }
    free.received(10).await;
    for (app, most) in [(by_group, 2), (in_all, 3), (slow, 2 + 1)] {
        assert_eq!(app.received(most).await.len(), most);
    }
}

#[tokio::test]
async fn unsigned_events_stay_on_this_machine() {
    let app = App::running(accept).await;
    let url = app.url("/");
    for (url, secret, advice) in [
        (&url.replace("127.0.0.1", "0.0.0.0"), None, "WEBHOOK_FORWARD_SECRET"),
        (&url.replace("//", "//me:hunter2@"), Some(FORWARD_SECRET), "no user or password"),
        (&url, Some(""), "empty"),
        (&url, Some("hunter2!"), "WEBHOOK_FORWARD_SECRET"),
    ] {
        let folder = Folder::new();
        let mut command = folder.listen("stripe", url);
        command
            .env_remove("WEBHOOK_FORWARD_SECRET")
            .envs(secret.map(|s| ("WEBHOOK_FORWARD_SECRET", s)));
        let ran = run(command).await;
        assert!(
            ran.code == 1 && ran.stderr.contains(advice) && !ran.stderr.contains("hunter2"),
            "{ran:?}"
        );
        assert_eq!(std::fs::read_dir(&folder.0).unwrap().count(), 0);
    }
}

#[tokio::test]
async fn events_with_one_ordering_key_wait_for_each_other() {
    let app =
        App::running(|got| match (got.header("webhook-event-id"), got.header("webhook-attempt")) {
            ("first", "1") => {
                Some((StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1")]).into_response())
            }
            _ => accept(got),
        })
        .await;
    let folder = Folder::with(billing(&app.url("/")) + "order_by = \"data.object.id\"");
    let gateway = Gateway::start(&mut folder.command(&SERVE)).await;
    let signer = Signer::new(tower_webhook::Stripe, SECRET).unwrap();
    for (id, age) in [("first", 20), ("second", 10)] {
        let draft = signer.sample().id(id).at(SystemTime::now() - Duration::from_secs(age));
        HttpClient::new().send(gateway.address, draft.uri("/stripe").sign().unwrap()).await;
    }
    let is_done = async || folder.events().await.iter().all(|event| event["status"] == "done");
    eventually("both are done", is_done).await;
    let got = app.received(3).await;
    assert!(got.iter().map(|got| got.header("webhook-event-id")).eq(["first", "first", "second"]));
}
