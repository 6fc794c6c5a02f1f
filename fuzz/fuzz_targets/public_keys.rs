//! The parsers of tower-webhook-pki: tokens, certificates, key sets and signed bodies.
#![no_main]

use std::sync::{Arc, LazyLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use arbitrary::Arbitrary;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use bytes::Bytes;
use http::{HeaderValue, Request};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};
use tower_webhook::{Coverage, Sender, Signer, VerifiedEvent, Verifier};
use tower_webhook_pki::*;

const APP: &str = "8e460676-ae3f-4b1e-8790-ee0fb5d6148f";
const URL: &str = "https://example.com/";

#[derive(Arbitrary, Debug)]
struct Input<'a> {
    sender: u8,
    edits: Vec<(Place, Edit<'a>)>,
    /// Applied to what the key server answers.
    answer: Option<(Depth, Edit<'a>)>,
}

#[derive(Arbitrary, Debug)]
struct Place {
    /// One of the headers, or else the body.
    index: u8,
    depth: Depth,
}

/// Which run of base64 to edit inside, at each level. Apple's certificates are two levels down.
#[derive(Arbitrary, Debug)]
struct Depth([Option<u8>; 2]);

#[derive(Arbitrary, Debug)]
struct Edit<'a> {
    at: u16,
    remove: u8,
    insert: &'a [u8],
}

impl Edit<'_> {
    fn apply(&self, bytes: &[u8], depth: &[Option<u8>]) -> Vec<u8> {
        let inside = |run: u8| {
            let is_base64 = |byte: &u8| byte.is_ascii_alphanumeric() || b"+/=-_\n".contains(byte);
            let runs: Vec<_> =
                bytes.split(|b| !is_base64(b)).filter(|run| run.len() > 30).collect();
            let run = runs.get(usize::from(run) % runs.len().max(1))?;
            let place = bytes.subslice_range(run)?;
            let new = [URL_SAFE_NO_PAD, STANDARD].into_iter().find_map(|base64| {
                Some(base64.encode(self.apply(&base64.decode(run).ok()?, &depth[1..])))
            })?;
            Some([&bytes[..place.start], new.as_bytes(), &bytes[place.end..]].concat())
        };
        depth.first().copied().flatten().and_then(inside).unwrap_or_else(|| {
            let (before, rest) = bytes.split_at(usize::from(self.at) % (bytes.len() + 1));
            [before, self.insert, rest.get(self.remove.into()..).unwrap_or_default()].concat()
        })
    }
}

struct Genuine {
    request: Request<Bytes>,
    event: VerifiedEvent,
}

static KEY: LazyLock<TestKey> = LazyLock::new(TestKey::generate);
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_time().build().unwrap());
static GENUINE: LazyLock<Vec<Genuine>> = LazyLock::new(|| {
    let sign = |name| {
        let (sender, secret) = sender(name, Arc::new(|answer| answer));
        let signing = if name == "wix" { KEY.private_pem() } else { secret };
        let request = Signer::new(sender.clone(), signing).unwrap().sample().at(now()).sign();
        let request = request.unwrap().map(|body| body.into_inner().unwrap());
        Genuine { event: verify(sender, secret, &request).unwrap(), request }
    };
    names().map(sign).collect()
});

fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(1_800_000_000)
}

/// Its fetcher checks the address that it is asked for, and answers from memory.
fn sender(name: &str, alter: Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>) -> (Sender, &'static str) {
    let only = |start: &'static str| {
        move |request: Request<Bytes>| {
            let url = request.uri().to_string();
            let id = url.strip_prefix(start).expect(&url).trim_end_matches(".pem");
            assert!(id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'), "{url}");
            std::future::ready(Ok(KEY.answer(&request).map(&*alter)))
        }
    };
    macro_rules! fetching {
        ($sender:expr, $start:literal) => {
            $sender.test_key(&KEY).fetcher(only($start)).into()
        };
    }
    let sender = match name {
        "apple-app-store" => AppleAppStore::production(1).test_key(&KEY).into(),
        "aws-sns" => fetching!(
            AwsSns::default(),
            "https://sns.us-west-2.amazonaws.com/SimpleNotificationService-"
        ),
        "fal" => fetching!(Fal::default(), "https://rest.fal.ai/.well-known/jwks.json"),
        "google-pubsub" => {
            fetching!(GooglePubSub::for_audience(URL), "https://www.googleapis.com/oauth2/v3/certs")
        }
        "kick" => fetching!(Kick::default(), "https://api.kick.com/public/v1/public-key"),
        "livekit" => LiveKit::for_api_key(APP).into(),
        "microsoft-graph-rich" => fetching!(
            MicrosoftGraphRich::for_app(APP),
            "https://login.microsoftonline.com/common/discovery/v2.0/keys"
        ),
        "netlify" => Netlify.into(),
        "paypal" => fetching!(PayPal::live(), "https://api.paypal.com/v1/notifications/certs/"),
        "plaid" => fetching!(
            Plaid::production(APP),
            "https://production.plaid.com/webhook_verification_key/get"
        ),
        "qstash" => QStash::at(URL).into(),
        "vonage" => Vonage.into(),
        "wix" => Wix.into(),
        other => panic!("{other} is not fuzzed"),
    };
    let secret = match name {
        "aws-sns" => "arn:aws:sns:us-west-2:123456789012:orders",
        "google-pubsub" => "push@example.com",
        "wix" => KEY.public_pem(),
        _ => "123456",
    };
    (sender, secret)
}

fn verify(sender: Sender, secret: &str, request: &Request<Bytes>) -> Option<VerifiedEvent> {
    RUNTIME.block_on(Verifier::new(sender, secret).unwrap().verify_async(request, now())).ok()
}

fn run(input: Input<'_>) {
    let Genuine { request, event: genuine } = &GENUINE[usize::from(input.sender) % GENUINE.len()];
    let mut request = request.clone();
    for (Place { index, depth }, edit) in input.edits.iter().take(4) {
        let index = usize::from(*index) % (request.headers().len() + 1);
        if let Some(value) = request.headers_mut().values_mut().nth(index) {
            let edited = HeaderValue::from_bytes(&edit.apply(value.as_bytes(), &depth.0));
            *value = edited.unwrap_or(value.clone());
        } else {
            *request.body_mut() = edit.apply(request.body(), &depth.0).into();
        }
    }
    let answer =
        input.answer.map(|(depth, edit)| (depth, edit.at, edit.remove, edit.insert.to_vec()));
    let alter = move |body: Bytes| match &answer {
        Some((depth, at, remove, insert)) => {
            Edit { at: *at, remove: *remove, insert }.apply(&body, &depth.0).into()
        }
        None => body,
    };
    let (sender, secret) = sender(genuine.provider(), Arc::new(alter));
    let Some(event) = verify(sender, secret, &request) else { return };

    if event.coverage() == Coverage::Body {
        assert_eq!(event.body(), genuine.body());
    }
    if event.provider() == "aws-sns" {
        assert_eq!(event.id(), genuine.id());
        // An unsigned value may hold what only a lenient reader takes, such as a huge number.
        let (Ok(read), Ok(signed)) = (event.json::<Value>(), genuine.json::<Value>()) else {
            return;
        };
        for name in ["Message", "MessageId", "Subject", "Timestamp", "Token", "TopicArn", "Type"] {
            assert_eq!(read[name], signed[name]);
        }
    }
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| run(input));
