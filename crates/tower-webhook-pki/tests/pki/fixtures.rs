use std::convert::Infallible;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use serde_json::Value;
use tower::{Layer, ServiceExt, service_fn};
use tower_webhook::testing::TestClock;
use tower_webhook::{
    BoxError, Draft, Outcome, Secrets, Sender, Signer, VerifiedEvent, Verifier, WebhookLayer,
};
use tower_webhook_pki::{PkiOptions, TestKey};

pub(crate) static KEY: LazyLock<TestKey> = LazyLock::new(TestKey::generate);
pub(crate) static STRANGER: LazyLock<TestKey> = LazyLock::new(TestKey::generate);

pub(crate) const NOW: u64 = 1_800_000_000;
pub(crate) const URL: &str = "https://example.com/hook";
pub(crate) const WEBHOOK_ID: &str = "8PT597110X687430L";
pub(crate) const TOPIC: &str = "arn:aws:sns:us-west-2:123456789012:orders";
pub(crate) const EMAIL: &str = "push@shop.iam.gserviceaccount.com";
pub(crate) const BUNDLE: &str = "com.example.app";
pub(crate) const APP: &str = "8e460676-ae3f-4b1e-8790-ee0fb5d6148f";
pub(crate) const SECRET: &str = "c0ffee0ddba11ad5c0ffee0ddba11ad5";

pub(crate) const HANDLED: &str = "200 handled";
pub(crate) const DUPLICATE: &str = "200 duplicate";
pub(crate) const MISMATCH: &str = "401 signature-mismatch";
pub(crate) const MALFORMED: &str = "401 malformed-signature";
pub(crate) const MISSING: &str = "401 missing-signature";
pub(crate) const STALE: &str = "401 stale-timestamp";
pub(crate) const UNAVAILABLE: &str = "503 unavailable";

pub(crate) fn now() -> SystemTime {
    UNIX_EPOCH + Duration::from_secs(NOW)
}

/// A sender by name, with what signs for it and what verifies it. Another key changes all three.
pub(crate) fn named(name: &str, key: &TestKey) -> (Sender, String, String) {
    let mut options = PkiOptions::default();
    options.public_url = Some(URL.into());
    options.app_id = match name {
        "apple-app-store" => Some("1234".into()),
        "microsoft-graph-rich" | "plaid" | "livekit" => Some(APP.into()),
        _ => None,
    };
    let is_shared = ["livekit", "netlify", "qstash", "vonage"].contains(&name);
    options.test_key = (!is_shared && name != "wix").then(|| key.clone());
    let sender = tower_webhook_pki::named(name, &options).unwrap();
    let secret = match name {
        "wix" => return (sender, key.private_pem().into(), key.public_pem().into()),
        "paypal" => WEBHOOK_ID,
        "aws-sns" => TOPIC,
        "google-pubsub" => EMAIL,
        "apple-app-store" => BUNDLE,
        "kick" => "123",
        "fal" => "github|1",
        _ if is_shared && key.public_pem() != KEY.public_pem() => "another",
        _ => SECRET,
    };
    (sender, secret.into(), secret.into())
}

pub(crate) fn signer(name: &str) -> Signer {
    let (sender, signing, _) = named(name, &KEY);
    Signer::new(sender, signing).unwrap()
}

pub(crate) fn signed(draft: Draft<'_>) -> Request<Bytes> {
    draft.at(now()).sign().unwrap().map(|body| body.into_inner().unwrap())
}

pub(crate) fn sample(name: &str) -> Request<Bytes> {
    signed(signer(name).sample())
}

pub(crate) struct Endpoint {
    pub(crate) layer: WebhookLayer,
    pub(crate) clock: TestClock,
    /// What the handler answers.
    pub(crate) status: u16,
    events: Arc<Mutex<Vec<VerifiedEvent>>>,
}

impl Endpoint {
    pub(crate) fn new(sender: impl Into<Sender>, secrets: impl Into<Secrets>) -> Self {
        Self::of(WebhookLayer::new(Verifier::new(sender, secrets).unwrap()))
    }

    pub(crate) fn of(layer: WebhookLayer) -> Self {
        let clock = TestClock::at(now());
        Self { layer: layer.clock(clock.clone()), clock, status: 200, events: Arc::default() }
    }

    pub(crate) fn named(name: &str) -> Self {
        let (sender, _, verifying) = named(name, &KEY);
        Self::new(sender, verifying)
    }

    pub(crate) async fn reply(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let (events, status) = (Arc::clone(&self.events), self.status);
        let handler = service_fn(move |request: Request<Full<Bytes>>| {
            let event = request.extensions().get::<VerifiedEvent>().unwrap().clone();
            assert_eq!(request.into_body().into_inner().unwrap_or_default(), event.body());
            events.lock().unwrap().push(event);
            let reply = Response::builder().status(status).body(Full::<Bytes>::default());
            std::future::ready(Ok::<_, Infallible>(reply.unwrap()))
        });
        let reply = self.layer.layer(handler).oneshot(request.clone().map(Full::new)).await;
        let (head, body) = reply.unwrap().into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    }

    /// The status and the outcome.
    pub(crate) async fn send(&self, request: &Request<Bytes>) -> String {
        let reply = self.reply(request).await;
        let outcome = reply.headers().get(Outcome::HEADER).map(|value| value.to_str().unwrap());
        format!("{} {}", reply.status().as_u16(), outcome.unwrap_or("handled"))
    }

    pub(crate) fn events(&self) -> Vec<VerifiedEvent> {
        self.events.lock().unwrap().clone()
    }
}

pub(crate) type Answer = Result<Response<Bytes>, BoxError>;
type Script = Arc<dyn Fn(&Request<Bytes>) -> BoxFuture<'static, Answer> + Send + Sync>;

/// A fetcher that records what it is asked for. It starts by serving `KEY`.
#[derive(Clone)]
pub(crate) struct KeyServer {
    asked: Arc<Mutex<Vec<Request<Bytes>>>>,
    script: Arc<Mutex<Script>>,
}

impl KeyServer {
    pub(crate) fn new() -> Self {
        let script: Script =
            Arc::new(|request| std::future::ready(Ok(KEY.answer(request))).boxed());
        Self { asked: Arc::default(), script: Arc::new(Mutex::new(script)) }
    }

    pub(crate) fn answers(
        &self,
        answer: impl Fn(&Request<Bytes>) -> Answer + Send + Sync + 'static,
    ) {
        self.answers_after(Duration::ZERO, answer);
    }

    pub(crate) fn answers_after(
        &self,
        delay: Duration,
        answer: impl Fn(&Request<Bytes>) -> Answer + Send + Sync + 'static,
    ) {
        *self.script.lock().unwrap() = Arc::new(move |request| {
            let answer = answer(request);
            tokio::time::sleep(delay).map(|()| answer).boxed()
        });
    }

    pub(crate) fn fetcher(&self) -> impl Fn(Request<Bytes>) -> BoxFuture<'static, Answer> + use<> {
        let server = self.clone();
        move |request| {
            server.asked.lock().unwrap().push(request.clone());
            let script = Arc::clone(&server.script.lock().unwrap());
            script(&request)
        }
    }

    pub(crate) fn requests(&self) -> Vec<Request<Bytes>> {
        self.asked.lock().unwrap().clone()
    }

    pub(crate) fn urls(&self) -> Vec<String> {
        self.requests().iter().map(|request| request.uri().to_string()).collect()
    }
}

pub(crate) fn reply(status: u16, body: impl Into<Bytes>) -> Answer {
    Ok(Response::builder().status(status).body(body.into())?)
}

pub(crate) fn with_header(
    request: &Request<Bytes>,
    name: &'static str,
    value: &str,
) -> Request<Bytes> {
    let mut request = request.clone();
    request.headers_mut().insert(name, value.parse().unwrap());
    request
}

pub(crate) fn with_body(request: &Request<Bytes>, body: impl Into<Bytes>) -> Request<Bytes> {
    request.clone().map(|_| body.into())
}

pub(crate) fn json_of(request: &Request<Bytes>) -> Value {
    serde_json::from_slice(request.body()).unwrap()
}

pub(crate) fn with_json(request: &Request<Bytes>, edit: impl FnOnce(&mut Value)) -> Request<Bytes> {
    let mut json = json_of(request);
    edit(&mut json);
    with_body(request, json.to_string())
}

pub(crate) fn rsa(key: &TestKey, message: &[u8]) -> Vec<u8> {
    let key = RsaKeyPair::from_pkcs8(pem::parse(key.private_pem()).unwrap().contents()).unwrap();
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature).unwrap();
    signature
}

/// A request's JWT, taken apart.
#[derive(Clone)]
pub(crate) struct Token {
    pub(crate) header: Value,
    pub(crate) claims: Value,
    pub(crate) signature: Vec<u8>,
    request: Request<Bytes>,
    text: String,
}

impl Token {
    pub(crate) fn of(request: &Request<Bytes>) -> Option<Self> {
        let places = request.headers().values().map(|value| value.as_bytes());
        let places = places.chain([&request.body()[..]]).map(|text| str::from_utf8(text).unwrap());
        let mut words = places.flat_map(|text| text.split([' ', '"']));
        let text = words.find(|word| word.starts_with("eyJ") && word.contains('.'))?;
        let parts: Vec<_> =
            text.split('.').map(|part| URL_SAFE_NO_PAD.decode(part).unwrap()).collect();
        let [header, claims] = [0, 1].map(|index| serde_json::from_slice(&parts[index]).unwrap());
        let (request, text) = (request.clone(), text.to_owned());
        Some(Self { header, claims, signature: parts[2].clone(), request, text })
    }

    /// The request, with this token signed anew.
    pub(crate) fn signed_by(&self, sign: impl Fn(&[u8]) -> Vec<u8>) -> Request<Bytes> {
        let parts =
            [&self.header, &self.claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string()));
        let signed = parts.join(".");
        let token = format!("{signed}.{}", URL_SAFE_NO_PAD.encode(sign(signed.as_bytes())));
        let swap = |text: &[u8]| str::from_utf8(text).unwrap().replace(&self.text, &token);
        let mut request = self.request.clone().map(|body| swap(&body).into());
        for value in request.headers_mut().values_mut() {
            *value = swap(value.as_bytes()).parse().unwrap();
        }
        request
    }

    /// A token that the sender's key really signed, with one claim changed, or removed by `null`.
    pub(crate) fn claiming(&self, name: &str, value: Value) -> Request<Bytes> {
        let mut token = self.clone();
        token.claims[name] = value;
        token.claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        match token.header["alg"] == "HS256" {
            true => token.signed_by(|message| hmac(SECRET.as_bytes(), message)),
            false => token.signed_by(|message| rsa(&KEY, message)),
        }
    }
}

pub(crate) fn hmac(key: &[u8], message: &[u8]) -> Vec<u8> {
    use aws_lc_rs::hmac;
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), message).as_ref().into()
}
