//! What the official SDKs sign, we accept. What we sign, they accept, until it is tampered with.
//!
//! Run `npm ci` in this folder first. `oracle.js` holds the conversation, and `sdks.js` the calls.

mod public_keys;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use http::Request;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tower_webhook::provider::SenderOptions;
use tower_webhook::{Rejection, Sender, Signer, Verifier};

/// Names the senders that publish no verifier on npm.
const PROVIDERS_PAGE: &str = include_str!("../../docs/providers.md");

/// Each has the word `genuine`, which tampering replaces.
const BODIES: [&str; 2] = [
    r#"{"id":"evt_1","type":"t","event":"e","payload":{},"event_ts":1,"webhookTimestamp":NOW000,"note":"genuine"}"#,
    r#"{"id":"evt_2","type":"t","event":"e","payload":{"a":"é ♥ 😀\n\"<&+%>"},"event_ts":1,"webhookTimestamp":NOW000,"note":"genuine"}"#,
];
/// Changes if it is parsed and written again, as Zoom's and WorkOS's SDKs do.
const LOOSE: &str = "{ \"webhookTimestamp\": NOW000,\r\n  \"note\": \"genuine \\u2028\\u001B\" }\n";
const FORMS: [&str; 2] = ["Body=genuine+%E2%99%A5&To=%2B1&A=", "b=2&a=genuine&b=1&b=1&B=3&ab=%26"];
const ADYEN_ITEMS: [&str; 2] = [
    r#"{"notificationItems":[{"NotificationRequestItem":{"pspReference":"P2","originalReference":"P1","merchantAccountCode":"M","merchantReference":"genuine: é \\ ♥","amount":{"value":-1000,"currency":"EUR"},"eventCode":"REFUND","success":"true"}}]}"#,
    r#"{"notificationItems":[{"NotificationRequestItem":{"pspReference":"genuine","originalReference":null,"amount":{"value":0},"eventCode":"REPORT_AVAILABLE","success":"false"}}]}"#,
];

/// What the oracle says first.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Setup {
    now: u64,
    url: String,
    endpoint_id: String,
    sdks: Vec<Sdk>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Sdk {
    /// The provider's name, and after a space the variant.
    name: String,
    signing_key: String,
    verifying_key: String,
    signs: bool,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
struct Delivery {
    url: String,
    headers: BTreeMap<String, String>,
    body: String,
}

impl Delivery {
    fn signed_by_us(signer: &Signer, url: &str, body: &str, now: SystemTime) -> Self {
        let request = signer.request(body.to_owned()).uri(url).at(now).sign().unwrap();
        let (head, body) = request.into_parts();
        let body = String::from_utf8(body.into_inner().unwrap().into()).unwrap();
        let headers = head.headers.iter().map(|(k, v)| (k.to_string(), v.to_str().unwrap().into()));
        Self { url: head.uri.to_string(), headers: headers.collect(), body }
    }

    fn tampered(&self) -> Self {
        Self { body: self.body.replace("genuine", "changed"), ..self.clone() }
    }

    fn request(&self) -> Request<Bytes> {
        let add = |request: http::request::Builder, (name, value)| request.header(name, value);
        let request = self.headers.iter().fold(Request::post(&self.url), add);
        request.body(self.body.clone().into()).unwrap()
    }
}

/// One Node process, which answers each line of JSON with another.
struct Oracle {
    node: Child,
    answers: Lines<BufReader<ChildStdout>>,
}

impl Oracle {
    fn start() -> Self {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert!(
            folder.join("node_modules/.package-lock.json").exists(),
            "the SDKs are not installed; run `npm ci` in {}",
            folder.display()
        );
        let mut node = Command::new("node")
            .arg("--no-warnings")
            .arg(folder.join("oracle.js"))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("these tests need Node.js 26 or later");
        Self { answers: BufReader::new(node.stdout.take().unwrap()).lines(), node }
    }

    fn read<T: DeserializeOwned>(&mut self) -> T {
        let line = self.answers.next().expect("Node stopped; its error is above").unwrap();
        serde_json::from_str(&line).unwrap()
    }

    fn ask<T: DeserializeOwned>(&mut self, question: impl Serialize) -> T {
        let stdin = self.node.stdin.as_mut().unwrap();
        writeln!(stdin, "{}", serde_json::to_string(&question).unwrap()).unwrap();
        self.read()
    }

    /// Why the SDK refuses the delivery, if it does.
    fn refusal(&mut self, sdk: &Sdk, delivery: &Delivery) -> Option<String> {
        self.ask((&sdk.name, "verify", delivery))
    }
}

impl Drop for Oracle {
    fn drop(&mut self) {
        let _ = self.node.kill().and_then(|()| self.node.wait());
    }
}

#[test]
fn we_and_the_official_sdks_accept_each_others_signatures() {
    let mut oracle = Oracle::start();
    let setup: Setup = oracle.read();
    let now = UNIX_EPOCH + Duration::from_secs(setup.now);
    let without_sdk = PROVIDERS_PAGE.lines().filter(|line| line.starts_with("| No SDK"));
    let without_sdk: Vec<_> = without_sdk.flat_map(|line| line.split('`')).collect();
    for name in Sender::names() {
        let has_sdk = setup.sdks.iter().any(|sdk| sdk.name == name);
        assert_eq!(has_sdk, !without_sdk.contains(&name), "{name}");
    }

    for sdk in &setup.sdks {
        let name = sdk.name.as_str();
        let mut options = SenderOptions::default();
        options.public_url = Some(setup.url.clone());
        options.endpoint_id = name.ends_with("v2a").then(|| setup.endpoint_id.clone());
        let sender = Sender::named(name.split(' ').next().unwrap(), &options).unwrap();
        let signer = Signer::new(sender.clone(), &sdk.signing_key).unwrap();
        let verifier = Verifier::new(sender, &sdk.verifying_key).unwrap();

        let more: &[&str] = match name {
            "adyen" | "workos" | "zoom" => &[],
            "twilio" | "twilio sha256" | "slack" | "github" => &[LOOSE, FORMS[0], FORMS[1]],
            _ => &[LOOSE],
        };
        let bodies = if name == "adyen" { ADYEN_ITEMS } else { BODIES };
        for body in bodies.iter().chain(more) {
            let body = body.replace("NOW", &setup.now.to_string());
            let ours = Delivery::signed_by_us(&signer, &setup.url, &body, now);
            assert_eq!(oracle.refusal(sdk, &ours), None, "{name} refused {ours:?}");
            // Chargebee has only a password.
            assert!(
                name == "chargebee" || oracle.refusal(sdk, &ours.tampered()).is_some(),
                "{name} took a changed {body}"
            );

            if sdk.signs {
                let unsigned = Delivery { url: setup.url.clone(), headers: BTreeMap::new(), body };
                let theirs: Delivery = oracle.ask((name, "sign", unsigned));
                let refusal = |delivery: &Delivery| verifier.verify(&delivery.request(), now).err();
                assert_eq!(refusal(&theirs), None, "{name} signed {theirs:?}");
                assert_eq!(refusal(&theirs.tampered()), Some(Rejection::SignatureMismatch));
            }
        }
    }
}
