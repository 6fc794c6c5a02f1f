//! `inbox send`.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use axum::Router;
use http::HeaderValue;
use test_support::{HttpClient, TestDatabase, serve};
use tower_webhook::provider::SenderOptions;
use tower_webhook::{Event, Sender, Signer, VerifiedEvent, Verifier, WebhookLayer};
use tower_webhook_postgres::Inbox;
use tower_webhook_postgres::operator::Filter;

use crate::{SECRET, cli, run};

const PUBLIC_URL: &str = "https://example.test/hook";
const PRODUCTION_SECRET: &str = "whsec_cHJvZHVjdGlvbi1zZWNyZXQtMDEyMzQ1";

fn description(event: &Event) -> impl PartialEq + std::fmt::Debug + use<> {
    let headers = ["user-agent", "x-github-hook-id", "x-shopify-triggered-at"];
    let [agent, hook, date] = headers.map(|name| event.header(name));
    let texts = [event.event_type(), event.query(), agent, hook, date];
    (texts.map(|text| text.map(String::from)), event.body().clone())
}

#[tokio::test]
async fn a_stored_event_arrives_as_it_first_did() {
    let database = TestDatabase::new().await;
    let inbox = Inbox::connect(&database.url).await.unwrap();
    for name in ["github", "stripe", "shopify", "svix", "twitch", "twilio"] {
        let mut options = SenderOptions::default();
        options.public_url = Some(PUBLIC_URL.into());
        let sender = Sender::named(name, &options).unwrap();
        let layer = |secret| WebhookLayer::new(Verifier::new(sender.clone(), secret).unwrap());

        let signer = Signer::new(sender.clone(), PRODUCTION_SECRET).unwrap();
        let hour = Duration::from_secs(3600);
        let mut draft = signer.sample().uri("/hook?shop=1").at(SystemTime::now() - hour);
        if name == "github" {
            draft = draft.event_type("push");
        }
        let mut request = draft.sign().unwrap();
        for header in ["user-agent", "x-github-hook-id"] {
            request.headers_mut().insert(header, HeaderValue::from_static("11"));
        }
        let receiver = inbox.receiver(name, layer(PRODUCTION_SECRET).tolerance(2 * hour));
        let production = serve(Router::new().fallback_service(receiver)).await;
        assert_eq!(HttpClient::new().send(production, request).await.outcome().1, "stored");
        let (_, stored) = inbox.preview(&Filter::new().name(name), 10_000).await.unwrap().unwrap();

        let seen = Arc::new(Mutex::new(None));
        let keep = seen.clone();
        let keep = async move |event: VerifiedEvent| *keep.lock().unwrap() = Some(event);
        let laptop = serve(Router::new().fallback(keep).layer(layer(SECRET))).await.to_string();
        let mut command = cli(&["inbox", "send", name, stored.id(), &laptop]);
        command.args(["--public-url", PUBLIC_URL, "--database-url", &database.url]);
        let sent = run(command).await;
        assert_eq!((sent.code, sent.stdout.as_str()), (0, "200 OK\n"), "{name}: {sent:?}");

        let seen = seen.lock().unwrap().take().unwrap();
        assert_eq!(description(&seen), description(&stored), "{name}");
        // Twilio's events have no id of the sender's.
        assert!(seen.id() == stored.id() || name == "twilio", "{name}");
    }
}

#[tokio::test]
async fn an_event_for_this_machine_goes_past_the_proxy() {
    let app = serve(Router::new().fallback(async || "the app")).await;
    let proxy = serve(Router::new().fallback(async || "the proxy")).await;
    let mut command = cli(&["send", "stripe", &app.to_string()]);
    command.env("HTTP_PROXY", format!("http://{proxy}"));
    assert_eq!(run(command).await.stdout, "200 OK: the app\n");
}
