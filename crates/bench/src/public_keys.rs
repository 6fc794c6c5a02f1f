//! The senders of tower-webhook-pki with their keys cached, against the bare signature check.

use std::future::ready;
use std::hint::black_box;
use std::time::{Duration, Instant, SystemTime};

use aws_lc_rs::hmac;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, Ed25519KeyPair, KeyPair, ParsedPublicKey};
use aws_lc_rs::{digest, rsa};
use bytes::Bytes;
use http::Request;
use serde_json::json;
use tower_webhook::{Signer, Verifier};
use tower_webhook_pki::{PkiOptions, TestKey};

use crate::Bench;
use crate::bodies::filler;
use crate::report::{Contender, Report, contender};

const APP: &str = "8e460676-ae3f-4b1e-8790-ee0fb5d6148f";
const SECRET: &str = "c0ffee0ddba11ad5c0ffee0ddba11ad5";

type Check = Box<dyn Fn()>;

pub(crate) async fn run(bench: &Bench) {
    let key = TestKey::generate();
    for name in tower_webhook_pki::names() {
        for kilobytes in [1, 8] {
            let (verifier, request) = prepare(name, &key, kilobytes * 1000);
            let now = SystemTime::now();
            // This fetches the key, and from here on nothing waits.
            let event = verifier.verify_async(&request, now).await.unwrap();
            let check = bare_check(name, &request, event.body());
            let ours = || drop(black_box(verifier.verify(black_box(&request), now).unwrap()));
            let contenders = [timed("tower-webhook", ours), timed("the bare check", check)];
            let title = format!("verify and id, {name}, {kilobytes} KB");
            Report { rounds: 41, ..bench.report }.compare(&title, "ns per event", contenders).await;
        }
    }
}

fn timed<'a>(name: &'a str, check: impl Fn() + 'a) -> Contender<'a> {
    contender(name, move || {
        let (start, mut calls) = (Instant::now(), 0);
        while start.elapsed() < Duration::from_millis(5) {
            (0..8).for_each(|_| check());
            calls += 8;
        }
        ready((start.elapsed().as_nanos() as f64 / f64::from(calls)).into())
    })
}

/// An event with its bulk where, and in the form in which, the sender has it.
fn prepare(name: &str, key: &TestKey, bytes: usize) -> (Verifier, Request<Bytes>) {
    let object = format!("{{{}}}", filler(&mut fastrand::Rng::with_seed(1), bytes));
    let (quoted, encoded) = (json!(object), json!("A".repeat(bytes)));
    let (secret, body) = match name {
        "apple-app-store" => {
            ("com.example.app", format!(r#"{{"data":{{"signedTransactionInfo":{encoded}}}}}"#))
        }
        "aws-sns" => ("arn:aws:sns:us-west-2:123456789012:a", format!(r#"{{"Message":{quoted}}}"#)),
        "fal" => ("1", format!(r#"{{"request_id":"1","payload":{object}}}"#)),
        "google-pubsub" => {
            ("a@b", format!(r#"{{"message":{{"data":{encoded},"messageId":"1"}}}}"#))
        }
        "kick" => ("1", format!(r#"{{"broadcaster":{{"user_id":1}},"content":{object}}}"#)),
        "livekit" => (SECRET, format!(r#"{{"event":"a","room":{object},"id":"1"}}"#)),
        "microsoft-graph-rich" => {
            (SECRET, format!(r#"{{"value":[{{"encryptedContent":{{"data":{encoded}}}}}]}}"#))
        }
        "vonage" => (SECRET, format!(r#"{{"message_uuid":"1","timestamp":"1","a":{object}}}"#)),
        "wix" => {
            let data = format!(r#"{{"id":"1","createdEvent":{object},"eventTime":"1"}}"#);
            (key.public_pem(), json!({ "data": data }).to_string())
        }
        _ => (SECRET, format!(r#"{{"id":"1","resource":{object}}}"#)),
    };
    let mut options = PkiOptions::default();
    options.public_url = Some("https://example.com/".into());
    options.app_id = match name {
        "apple-app-store" => Some("1".into()),
        "livekit" | "microsoft-graph-rich" | "plaid" => Some(APP.into()),
        _ => None,
    };
    let has_own_key = ["livekit", "netlify", "qstash", "vonage", "wix"].contains(&name);
    options.test_key = (!has_own_key).then(|| key.clone());
    let sender = tower_webhook_pki::named(name, &options).unwrap();
    let signing = if name == "wix" { key.private_pem() } else { secret };
    let request = Signer::new(sender.clone(), signing).unwrap().request(body).sign().unwrap();
    (Verifier::new(sender, secret).unwrap(), request.map(|body| body.into_inner().unwrap()))
}

/// The cryptography alone, with a parsed key: the signature over as many bytes as the sender signs,
/// and the body's digest where the signature covers that.
fn bare_check(name: &str, request: &Request<Bytes>, event: &Bytes) -> Check {
    let token = request.headers().values().map(|value| value.len()).max().unwrap();
    let (check, hashes_body) = match name {
        "apple-app-store" => (ecdsa(request.body().len()), false),
        "aws-sns" => {
            let body: serde_json::Value = serde_json::from_slice(event).unwrap();
            (rsa(body["Message"].as_str().unwrap().len()), false)
        }
        "fal" => (ed25519(128), true),
        "kick" | "wix" => (rsa(request.body().len()), false),
        "paypal" => (rsa(100), false),
        "google-pubsub" | "microsoft-graph-rich" => (rsa(400), false),
        "plaid" => (ecdsa(token), true),
        _ => (hs256(token), true),
    };
    let body = request.body().clone();
    Box::new(move || {
        check();
        black_box(hashes_body.then(|| digest::digest(&digest::SHA256, black_box(&body))));
    })
}

fn verifying(key: ParsedPublicKey, message: Vec<u8>, signature: Vec<u8>) -> Check {
    Box::new(move || key.verify_sig(black_box(&message), &signature).unwrap())
}

fn rsa(bytes: usize) -> Check {
    let (pair, message) = (rsa::KeyPair::generate(rsa::KeySize::Rsa2048).unwrap(), vec![0; bytes]);
    let mut signed = vec![0; pair.public_modulus_len()];
    pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), &message, &mut signed).unwrap();
    let key = ParsedPublicKey::new(&signature::RSA_PKCS1_2048_8192_SHA256, pair.public_key());
    verifying(key.unwrap(), message, signed)
}

fn ecdsa(bytes: usize) -> Check {
    let pair = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let signed = pair.sign(&SystemRandom::new(), &vec![0; bytes]).unwrap();
    let key = ParsedPublicKey::new(&signature::ECDSA_P256_SHA256_FIXED, pair.public_key());
    verifying(key.unwrap(), vec![0; bytes], signed.as_ref().into())
}

fn ed25519(bytes: usize) -> Check {
    let pair = Ed25519KeyPair::generate().unwrap();
    let key = ParsedPublicKey::new(&signature::ED25519, pair.public_key());
    verifying(key.unwrap(), vec![0; bytes], pair.sign(&vec![0; bytes]).as_ref().into())
}

fn hs256(bytes: usize) -> Check {
    let (key, message) = (hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes()), vec![0; bytes]);
    let tag = hmac::sign(&key, &message);
    Box::new(move || hmac::verify(&key, black_box(&message), tag.as_ref()).unwrap())
}
