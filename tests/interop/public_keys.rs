//! The same for the senders of tower-webhook-pki, with `public-keys.js`.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::Request;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tower_webhook::{Sender, Signer, Verifier};
use tower_webhook_pki::{PkiOptions, TestKey};

/// Senders that publish no verifier on npm.
const WITHOUT_SDK: [&str; 6] =
    ["fal", "kick", "microsoft-graph-rich", "netlify", "paypal", "plaid"];
const NOW: u64 = 1_800_000_000;
const URL: &str = "https://example.test/hook?shop=1";
const APP: &str = "1234";
const SECRET: &str = "a secret that is long enough for HS256";
const TOPIC: &str = "arn:aws:sns:us-west-2:123456789012:orders";
const TEXT: &str = "é ♥ 😀\n\"<&+%>\\";

#[derive(Debug, Deserialize, Serialize)]
struct Delivery {
    url: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Delivery {
    fn signed(signer: &Signer, body: &serde_json::Value) -> Self {
        let request = signer.request(body.to_string()).uri(URL).at(now()).sign().unwrap();
        let (head, body) = request.into_parts();
        let headers = head.headers.iter().map(|(k, v)| (k.to_string(), v.to_str().unwrap().into()));
        let body = String::from_utf8(body.into_inner().unwrap().into()).unwrap();
        Self { url: URL.into(), headers: headers.collect(), body }
    }

    /// With one letter of the signature changed. It is in the header or else the body.
    fn damaged(&self) -> Self {
        let damage = |text: &str| {
            let in_json = text.find(r#""Signature":""#).map(|start| start + 20);
            let Some(at) = in_json.or(text.contains("eyJ").then(|| text.len() - 20)) else {
                return text.to_owned();
            };
            [&text[..at], if &text[at..=at] == "A" { "B" } else { "A" }, &text[at + 1..]].concat()
        };
        let headers = self.headers.iter().map(|(name, value)| (name.clone(), damage(value)));
        Self { url: self.url.clone(), headers: headers.collect(), body: damage(&self.body) }
    }

    async fn is_accepted_by(&self, verifier: &Verifier) -> bool {
        let add = |request: http::request::Builder, (name, value)| request.header(name, value);
        let request = self.headers.iter().fold(Request::post(&self.url), add);
        verifier.verify_async(&request.body(self.body.clone().into()).unwrap(), now()).await.is_ok()
    }
}

#[derive(Serialize)]
struct Case<'a> {
    name: &'a str,
    secret: &'a str,
    app: &'a str,
    /// A genuine one, and the same damaged.
    deliveries: [Delivery; 2],
    #[serde(skip)]
    verifier: Verifier,
}

#[derive(Deserialize)]
struct Answer {
    refusals: Vec<Option<String>>,
    signed: Option<Delivery>,
}

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(NOW)
}

fn sender(name: &str, key: &TestKey) -> Sender {
    let mut options = PkiOptions::default();
    options.public_url = Some(URL.into());
    options.app_id = ["apple-app-store", "livekit"].contains(&name).then(|| APP.into());
    options.test_key =
        ["apple-app-store", "aws-sns", "google-pubsub"].contains(&name).then(|| key.clone());
    tower_webhook_pki::named(name, &options).unwrap()
}

#[tokio::test]
async fn we_and_the_official_sdks_agree_on_tokens_and_certificates() {
    let key = TestKey::generate();
    let confirmation = json!({
        "Type": "SubscriptionConfirmation", "Message": TEXT, "Token": "23", "SubscribeURL": URL,
    });
    let cases = [
        ("apple-app-store", "com.example.app", json!({ "notificationType": "TEST", "note": TEXT })),
        ("apple-app-store", "com.example.app", json!({ "summary": {} })),
        ("apple-app-store", "com.example.app", json!({ "externalPurchaseToken": {} })),
        ("aws-sns", TOPIC, json!({ "Message": TEXT })),
        ("aws-sns", TOPIC, json!({ "Message": "", "Subject": "é", "MessageAttributes": {} })),
        ("aws-sns", TOPIC, confirmation),
        ("google-pubsub", "push@shop.iam.gserviceaccount.com", json!({ "message": {} })),
        ("livekit", SECRET, json!({ "event": "room_started", "room": { "name": TEXT } })),
        ("qstash", SECRET, json!({ "note": TEXT })),
        ("vonage", SECRET, json!({ "text": TEXT })),
        ("wix", key.public_pem(), json!({ "eventType": "t", "data": json!(TEXT).to_string() })),
    ];
    let cases = cases.map(|(name, secret, body)| {
        let signing = if name == "wix" { key.private_pem() } else { secret };
        let genuine = Delivery::signed(&Signer::new(sender(name, &key), signing).unwrap(), &body);
        let verifier = Verifier::new(sender(name, &key), secret).unwrap();
        let damaged = genuine.damaged();
        Case { name, secret, app: APP, deliveries: [genuine, damaged], verifier }
    });
    for name in tower_webhook_pki::names() {
        assert_eq!(cases.iter().any(|case| case.name == name), !WITHOUT_SDK.contains(&name));
    }

    let certificate = key.answer(&Request::get("/key.pem").body(Bytes::new()).unwrap());
    let question = json!({
        "now": NOW, "privateKey": key.private_pem(), "cases": cases,
        "certificate": str::from_utf8(certificate.body()).unwrap(),
    });
    let mut node = Command::new("node")
        .args(["--no-warnings", concat!(env!("CARGO_MANIFEST_DIR"), "/public-keys.js")])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .expect("these tests need Node.js 26 or later");
    serde_json::to_writer(node.stdin.take().unwrap(), &question).expect("run `npm ci` first");
    let answers: [Answer; 11] = serde_json::from_slice(&node.wait_with_output().unwrap().stdout)
        .expect("Node stopped; its error is above");

    for (case, Answer { refusals, signed }) in cases.iter().zip(answers) {
        let Case { name, deliveries: [genuine, damaged], verifier, .. } = case;
        assert_eq!(refusals[0], None, "{name} refused {genuine:?}");
        assert!(refusals[1].is_some(), "{name} took {damaged:?}");
        assert!(genuine.is_accepted_by(verifier).await && !damaged.is_accepted_by(verifier).await);
        assert_eq!(signed.is_some(), ["aws-sns", "livekit"].contains(name));
        if let Some(theirs) = signed {
            assert_eq!(refusals[2], None, "{name} refused {theirs:?}");
            assert!(theirs.is_accepted_by(verifier).await, "we refused {theirs:?}");
        }
    }
}
