//! The cache, on Tokio's paused clock.

use std::time::Duration;

use bytes::Bytes;
use futures_util::future::join_all;
use http::Request;
use serde_json::{Value, json};
use test_support::Logs;
use tokio::time::{Instant, sleep, timeout};
use tower_webhook::{Rejection, Signer, Verifier};
use tower_webhook_pki::{AwsSns, Fal, GooglePubSub, Kick, PayPal};

use crate::fixtures::*;

const SECOND: Duration = Duration::from_secs(1);
const HOUR: Duration = Duration::from_hours(1);

fn paypal() -> (Endpoint, KeyServer) {
    let server = KeyServer::new();
    (Endpoint::new(PayPal::live().fetcher(server.fetcher()), WEBHOOK_ID), server)
}

fn pubsub() -> (Endpoint, KeyServer) {
    let server = KeyServer::new();
    (Endpoint::new(GooglePubSub::for_audience(URL).fetcher(server.fetcher()), EMAIL), server)
}

fn naming_certificate(request: &Request<Bytes>, id: usize) -> Request<Bytes> {
    let url = format!("https://api.paypal.com/v1/notifications/certs/CERT-junk{id}");
    with_header(request, "paypal-cert-url", &url)
}

fn only_the_real_certificate(request: &Request<Bytes>) -> Answer {
    if request.uri().path().contains("junk") { reply(404, "") } else { Ok(KEY.answer(request)) }
}

#[tokio::test(start_paused = true)]
async fn concurrent_requests_share_one_fetch_even_if_the_first_hangs_up() {
    let (endpoint, server) = paypal();
    server.answers_after(2 * SECOND, |request| Ok(KEY.answer(request)));
    assert!(timeout(SECOND, endpoint.send(&sample("paypal"))).await.is_err());
    let requests: Vec<_> = (0..20).map(|_| sample("paypal")).collect();
    let outcomes = join_all(requests.iter().map(|request| endpoint.send(request))).await;
    assert_eq!(outcomes, [HANDLED; 20]);
    sleep(HOUR - 2 * SECOND).await;
    assert_eq!(endpoint.send(&sample("paypal")).await, HANDLED);
    assert_eq!(server.urls().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_failed_fetch_is_a_503_and_is_tried_again_after_a_pause() {
    type Script = fn(&Request<Bytes>) -> Answer;
    let failures: [(Duration, Script); 9] = [
        (Duration::ZERO, |_| Err("no route".into())),
        (Duration::ZERO, |_| reply(404, "")),
        (Duration::ZERO, |request| reply(500, KEY.answer(request).into_body())),
        (Duration::ZERO, |request| reply(302, KEY.answer(request).into_body())),
        (Duration::ZERO, |_| reply(200, "<html>")),
        (Duration::ZERO, |_| reply(200, r#"{"keys":[]}"#)),
        (Duration::ZERO, |request| {
            reply(200, [KEY.answer(request).body(), &[b' '; 256 << 10][..]].concat())
        }),
        (Duration::ZERO, |_| panic!("a user's fetcher panics")),
        (HOUR, |request| Ok(KEY.answer(request))),
    ];
    for (index, (delay, failure)) in failures.into_iter().enumerate() {
        for (name, (endpoint, server)) in [("paypal", paypal()), ("google-pubsub", pubsub())] {
            let (request, start) = (sample(name), Instant::now());
            server.answers_after(delay, failure);
            assert_eq!(endpoint.send(&request).await, UNAVAILABLE, "{name} {index}");
            assert!(start.elapsed() <= 3 * SECOND);
            server.answers(|request| Ok(KEY.answer(request)));
            assert_eq!(endpoint.send(&request).await, UNAVAILABLE);
            sleep(5 * SECOND).await;
            assert_eq!(endpoint.send(&request).await, HANDLED);
            assert_eq!(server.urls().len(), 2);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn known_keys_outlast_an_outage_of_a_week_without_slowing_requests() {
    let (logs, (endpoint, server)) = (Logs::capture(), pubsub());
    let send = async || endpoint.send(&sample("google-pubsub")).await;
    assert_eq!(send().await, HANDLED);
    server.answers_after(HOUR, |_| reply(500, ""));
    sleep(HOUR).await;
    assert_eq!(send().await, HANDLED);
    for _ in 0..6 {
        sleep(24 * HOUR).await;
        let start = Instant::now();
        assert_eq!((send().await, start.elapsed()), (HANDLED.into(), Duration::ZERO));
    }
    assert_eq!(logs.text().matches("the known keys stay in use").count(), 1);

    // A key that we do not know may be one that we could not fetch.
    let mut token = Token::of(&sample("google-pubsub")).unwrap();
    token.header["kid"] = "new".into();
    assert_eq!(endpoint.send(&token.signed_by(|text| rsa(&STRANGER, text))).await, UNAVAILABLE);
    sleep(24 * HOUR).await;
    assert_eq!(send().await, UNAVAILABLE);
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_found_and_a_withdrawn_one_is_dropped() {
    let (endpoint, server) = pubsub();
    assert_eq!(endpoint.send(&sample("google-pubsub")).await, HANDLED);
    let rotated = |request: &Request<Bytes>| {
        let mut set: Value = serde_json::from_slice(STRANGER.answer(request).body())?;
        set["keys"][0]["kid"] = "new".into();
        set["keys"][1] = json!({ "kty": "later", "n": 7 });
        reply(200, set.to_string())
    };
    server.answers(rotated);
    sleep(5 * SECOND).await;
    let mut token = Token::of(&sample("google-pubsub")).unwrap();
    token.header["kid"] = "new".into();
    let by_new_key = token.signed_by(|text| rsa(&STRANGER, text));
    assert_eq!(endpoint.send(&by_new_key).await, HANDLED);
    assert_eq!(endpoint.send(&sample("google-pubsub")).await, MISMATCH);

    // No request names an unknown key here, so only the key's age causes the fetch.
    server.answers(|request| Ok(KEY.answer(request)));
    sleep(HOUR).await;
    assert_eq!(endpoint.send(&by_new_key).await, MISMATCH);
    assert_eq!(server.urls(), ["https://www.googleapis.com/oauth2/v3/certs"; 3]);
}

#[tokio::test(start_paused = true)]
async fn a_new_key_is_found_where_requests_name_none() {
    let server = KeyServer::new();
    let kick = Endpoint::new(Kick::default().fetcher(server.fetcher()), "123");
    let fal = Endpoint::new(Fal::default().fetcher(server.fetcher()), "github|1");
    for (name, endpoint) in [("kick", kick), ("fal", fal)] {
        server.answers(|request| Ok(KEY.answer(request)));
        assert_eq!(endpoint.send(&sample(name)).await, HANDLED);
        server.answers(|request| Ok(STRANGER.answer(request)));
        sleep(5 * SECOND).await;
        let (sender, secret, _) = named(name, &STRANGER);
        let request = signed(Signer::new(sender, secret).unwrap().sample());
        assert_eq!(endpoint.send(&request).await, HANDLED);
    }
    let urls =
        ["https://api.kick.com/public/v1/public-key", "https://rest.fal.ai/.well-known/jwks.json"];
    assert_eq!(server.urls(), [urls[0], urls[0], urls[1], urls[1]]);
}

#[tokio::test(start_paused = true)]
async fn unknown_key_ids_cause_one_fetch_in_five_seconds() {
    let (endpoint, server) = pubsub();
    let mut token = Token::of(&sample("google-pubsub")).unwrap();
    for id in 0..100 {
        token.header["kid"] = format!("../{id}").into();
        assert_eq!(endpoint.send(&token.signed_by(|_| vec![1; 256])).await, MISMATCH);
        sleep(SECOND / 10).await;
    }
    assert_eq!(server.urls(), ["https://www.googleapis.com/oauth2/v3/certs"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_flood_of_unknown_certificates_is_rationed_and_displaces_no_key() {
    let ((endpoint, server), junk) = (paypal(), sample("paypal"));
    server.answers(only_the_real_certificate);
    assert_eq!(endpoint.send(&sample("paypal")).await, HANDLED);
    for id in 0..1200 {
        assert_eq!(endpoint.send(&naming_certificate(&junk, id)).await, UNAVAILABLE);
        sleep(SECOND / 4).await;
    }
    let fetches = server.urls().len();
    assert!((300..=310).contains(&fetches), "{fetches} in 300 s");
    assert_eq!(endpoint.send(&sample("paypal")).await, HANDLED);
    assert_eq!(server.urls().len(), fetches);

    // A known key is refreshed even while the ration is used up.
    sleep(HOUR).await;
    for id in 0..20 {
        endpoint.send(&naming_certificate(&junk, id)).await;
    }
    assert_eq!(endpoint.send(&sample("paypal")).await, HANDLED);
    assert_eq!(server.urls().len(), fetches + 10 + 1);
}

#[tokio::test(start_paused = true)]
async fn only_so_many_keys_are_kept() {
    let ((endpoint, server), request) = (paypal(), sample("paypal"));
    for id in (0..=256).chain([256, 1]) {
        endpoint.send(&naming_certificate(&request, id)).await;
        sleep(SECOND).await;
    }
    assert_eq!(server.urls().len(), 257);
    endpoint.send(&naming_certificate(&request, 0)).await;
    assert_eq!(server.urls().len(), 258);
}

#[test]
fn without_a_runtime_a_key_is_unavailable() {
    let verifier = Verifier::new(PayPal::live().test_key(&KEY), WEBHOOK_ID).unwrap();
    assert_eq!(verifier.verify(&sample("paypal"), now()).unwrap_err(), Rejection::Unavailable);
}

#[tokio::test(start_paused = true)]
async fn a_certificate_that_its_host_no_longer_has_is_dropped() {
    for (status, outcome) in [(404, UNAVAILABLE), (410, UNAVAILABLE), (500, HANDLED)] {
        let server = KeyServer::new();
        let sns = (Endpoint::new(AwsSns::default().fetcher(server.fetcher()), TOPIC), server);
        for (name, (endpoint, server)) in [("paypal", paypal()), ("aws-sns", sns)] {
            assert_eq!(endpoint.send(&sample(name)).await, HANDLED);
            server.answers(move |_| reply(status, ""));
            sleep(HOUR).await;
            for _ in 0..2 {
                assert_eq!(endpoint.send(&sample(name)).await, outcome, "{name} {status}");
            }
            server.answers(|request| Ok(KEY.answer(request)));
            sleep(5 * SECOND).await;
            assert_eq!(endpoint.send(&sample(name)).await, HANDLED, "{name} {status}");
        }
    }
}
