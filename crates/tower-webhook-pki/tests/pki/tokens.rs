//! What every JWT must withstand, and each sender's own claims.

use serde_json::{Value, json};
use tower_webhook::Signer;
use tower_webhook_pki::{GooglePubSub, names};

use crate::fixtures::*;

fn tokens() -> Vec<(&'static str, Token)> {
    let tokens: Vec<_> =
        names().filter_map(|name| Some((name, Token::of(&sample(name))?))).collect();
    assert_eq!(tokens.len(), 9);
    tokens
}

#[tokio::test]
async fn no_algorithm_but_the_senders_is_taken() {
    for (name, genuine) in tokens() {
        let endpoint = Endpoint::named(name);
        for algorithm in ["none", "None", "", "HS256", "HS512", "RS256", "PS256", "ES256"] {
            let mut token = genuine.clone();
            token.header["alg"] = algorithm.into();
            let refusal = if token.header == genuine.header { MISMATCH } else { MALFORMED };
            let unsigned = token.signed_by(|_| Vec::new());
            // The classic swap: the public key, which everyone has, as an HMAC's secret.
            let swapped = token.signed_by(|text| hmac(KEY.public_pem().as_bytes(), text));
            for request in [unsigned, swapped] {
                assert_eq!(endpoint.send(&request).await, refusal, "{name} with {algorithm}");
            }
        }
        assert_eq!(endpoint.send(&genuine.signed_by(|_| genuine.signature.clone())).await, HANDLED);
    }
}

#[tokio::test]
async fn a_claim_cannot_be_changed() {
    for (name, mut token) in tokens() {
        token.claims["extra"] = 1.into();
        let changed = token.signed_by(|_| token.signature.clone());
        assert_eq!(Endpoint::named(name).send(&changed).await, MISMATCH, "{name}");
    }
}

#[tokio::test]
async fn a_token_cannot_bring_its_own_key() {
    let server = KeyServer::new();
    let pubsub = Endpoint::new(GooglePubSub::for_audience(URL).fetcher(server.fetcher()), EMAIL);
    let own = [
        ("jku", json!("https://keys.invalid/jwks.json")),
        ("x5u", json!("https://keys.invalid/chain.pem")),
        ("jwk", json!({ "kty": "RSA" })),
        ("crit", json!(["b64"])),
    ];
    for (name, genuine) in tokens() {
        for (member, value) in &own {
            let mut token = genuine.clone();
            token.header[member] = value.clone();
            let forged = token.signed_by(|text| rsa(&STRANGER, text));
            let endpoint = if name == "google-pubsub" { &pubsub } else { &Endpoint::named(name) };
            assert_eq!(endpoint.send(&forged).await, MALFORMED, "{name} with {member}");
        }
    }
    assert!(server.urls().is_empty());
}

#[tokio::test]
async fn a_genuine_token_with_another_claim_is_refused() {
    let cases = [
        ("google-pubsub", "aud", json!("https://example.com/other"), MISMATCH),
        ("google-pubsub", "aud", Value::Null, MALFORMED),
        ("google-pubsub", "iss", json!("https://accounts.google.com.example"), MISMATCH),
        ("google-pubsub", "iss", json!("accounts.google.com"), HANDLED),
        ("google-pubsub", "email", Value::Null, MALFORMED),
        ("google-pubsub", "email_verified", json!(false), MISMATCH),
        ("google-pubsub", "exp", Value::Null, MALFORMED),
        ("google-pubsub", "exp", json!(NOW - 301), STALE),
        ("microsoft-graph-rich", "aud", json!("another app"), MISMATCH),
        ("microsoft-graph-rich", "appid", json!(APP), MISMATCH),
        ("microsoft-graph-rich", "appid", Value::Null, MISMATCH),
        ("microsoft-graph-rich", "iss", json!("https://sts.windows.net/other/"), MISMATCH),
        ("microsoft-graph-rich", "exp", Value::Null, MALFORMED),
        ("qstash", "sub", json!("https://example.com/other"), MISMATCH),
        ("qstash", "sub", json!(format!("{URL}?tenant=other")), MISMATCH),
        ("qstash", "sub", Value::Null, MISMATCH),
        ("qstash", "iss", json!("Other"), MISMATCH),
        ("qstash", "exp", Value::Null, MALFORMED),
        ("qstash", "body", Value::Null, MALFORMED),
        ("livekit", "sha256", Value::Null, MALFORMED),
        ("livekit", "exp", Value::Null, MALFORMED),
        ("livekit", "iss", json!("other"), MISMATCH),
        ("netlify", "iss", Value::Null, MISMATCH),
        ("netlify", "sha256", json!(""), MISMATCH),
        ("vonage", "payload_hash", Value::Null, MALFORMED),
        ("vonage", "iat", Value::Null, MALFORMED),
        ("vonage", "iat", json!(u64::MAX), MISMATCH),
    ];
    for (name, claim, value, outcome) in cases {
        let request = Token::of(&sample(name)).unwrap().claiming(claim, value.clone());
        assert_eq!(Endpoint::named(name).send(&request).await, outcome, "{name}: {claim} {value}");
    }
}

#[tokio::test]
async fn qstash_takes_a_query_and_a_hash_without_padding() {
    let request = signed(signer("qstash").sample().uri("/behind/a/proxy?tenant=a"));
    let token = Token::of(&request).unwrap();
    assert_eq!(token.claims["sub"], format!("{URL}?tenant=a"));
    let bare = token.claims["body"].as_str().unwrap().strip_suffix('=').unwrap();
    assert_eq!(Endpoint::named("qstash").send(&token.claiming("body", bare.into())).await, HANDLED);
}

#[tokio::test]
async fn pubsub_tells_messages_apart_under_one_token() {
    let (endpoint, request) = (Endpoint::named("google-pubsub"), sample("google-pubsub"));
    let next = with_json(&request, |json| json["message"]["messageId"] = "2".into());
    let elsewhere = with_json(&next, |json| json["subscription"] = "projects/p/other".into());
    let bare = with_body(&request, "ping");
    let numbered = with_header(&bare, "x-goog-pubsub-message-id", "3");
    for request in [&request, &next, &elsewhere, &bare, &bare, &numbered] {
        assert_eq!(endpoint.send(request).await, HANDLED);
    }
    for request in [&next, &numbered] {
        assert_eq!(endpoint.send(request).await, DUPLICATE);
    }
    let other = GooglePubSub::for_audience("other").test_key(&KEY);
    let for_other = signed(Signer::new(other, EMAIL).unwrap().sample());
    assert_eq!(endpoint.send(&for_other).await, MISMATCH);
}

#[tokio::test]
async fn pubsub_takes_no_id_from_unwrapped_data_that_looks_like_an_envelope() {
    let (endpoint, data) = (Endpoint::named("google-pubsub"), sample("google-pubsub"));
    let unwrapped = |id: &str, subscription: &str| {
        let request = with_header(&data, "x-goog-pubsub-message-id", id);
        with_header(&request, "x-goog-pubsub-subscription-name", subscription)
    };
    for (id, subscription) in [("1", "a"), ("2", "a"), ("2", "b")] {
        assert_eq!(endpoint.send(&unwrapped(id, subscription)).await, HANDLED);
    }
    assert_eq!(endpoint.send(&unwrapped("1", "a")).await, DUPLICATE);
    assert_eq!(endpoint.events()[0].id(), "1");
}
