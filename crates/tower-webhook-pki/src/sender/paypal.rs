use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use tower_webhook::auth::{
    AuthError, Authenticator, Delivery, Field, KeyRole, Profile, Proof, SecretShape, TimeFormat,
};
use tower_webhook::{BoxError, ConfigError, Coverage, Rejection, Secret, Sender};
use x509_cert::der::oid::ObjectIdentifier;

use super::{
    Keys, account, base64_signature, has_header, is_id, random_id, rfc3339, set_header, timestamp,
    unknown_key,
};
use crate::TestKey;
use crate::keys::{Algorithm, PublicKey, Source, certificate};
use crate::refuse::{malformed, mismatch};

const ID: &str = "paypal-transmission-id";
const TIME: &str = "paypal-transmission-time";
const SIGNATURE: &str = "paypal-transmission-sig";
const CERTIFICATE: &str = "paypal-cert-url";
const ALGORITHM: &str = "paypal-auth-algo";
const RSA_SHA256: &str = "SHA256withRSA";

/// PayPal. In place of a secret it takes the **webhook id**, which PayPal's dashboard shows beside
/// the URL.
///
/// PayPal signs only a checksum of the body, which another body can be made to fit. So the layer's
/// store lets each transmission serve one body only. Before money moves, ask PayPal's API.
#[derive(Clone, Debug)]
#[must_use]
pub struct PayPal {
    is_sandbox: bool,
    keys: Keys,
}

impl PayPal {
    /// For real payments. It refuses the sandbox's events.
    pub fn live() -> Self {
        Self { is_sandbox: false, keys: Keys::default() }
    }

    /// For the sandbox. It refuses live events.
    pub fn sandbox() -> Self {
        Self { is_sandbox: true, ..Self::live() }
    }

    /// Where certificates are fetched, and the other name that PayPal has for it.
    fn folders(&self) -> [&'static str; 2] {
        match self.is_sandbox {
            false => [
                "https://api.paypal.com/v1/notifications/certs/CERT-",
                "https://api-m.paypal.com/v1/notifications/certs/CERT-",
            ],
            true => [
                "https://api.sandbox.paypal.com/v1/notifications/certs/CERT-",
                "https://api-m.sandbox.paypal.com/v1/notifications/certs/CERT-",
            ],
        }
    }

    fn certificate_url(&self, claimed: &str) -> Result<String, AuthError> {
        let folders = self.folders();
        let id = folders.iter().find_map(|folder| claimed.strip_prefix(folder));
        let id = id.filter(|id| is_id(id, 64, b"-")).ok_or_else(|| match self.is_sandbox {
            false => mismatch("the certificate is not at PayPal's live host; is it the sandbox's?"),
            true => mismatch("the certificate is not at PayPal's sandbox host; is it a live one?"),
        })?;
        Ok([folders[0], id].concat())
    }
}

fetches_keys!(PayPal);

impl From<PayPal> for Sender {
    fn from(paypal: PayPal) -> Self {
        let profile = Profile::new("paypal")
            .id(Field::json("id"))
            .event_type(Field::json("event_type"))
            .occurred_at(Field::json("create_time"), TimeFormat::Rfc3339)
            .retry_window(Duration::from_hours(3 * 24))
            .secret_shape(SecretShape::generated())
            .sample("PAYMENT.CAPTURE.COMPLETED", r#"{"resource":{}}"#);
        Self::new(profile, paypal)
    }
}

impl Authenticator for PayPal {
    type Key = String;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<String>, ConfigError> {
        // Anyone can have PayPal's simulator sign for `WEBHOOK_ID`, so a live endpoint refuses it.
        let others: &[u8] = if self.is_sandbox { b"_-" } else { b"-" };
        account(secret, |id| is_id(id, 50, others), "its webhook id, such as 8PT597110X687430L")
    }

    async fn authenticate(&self, request: Delivery<'_>, key: &String) -> Result<Proof, AuthError> {
        let signature = base64_signature(request.header(SIGNATURE)?)?;
        let (id, time) = (request.header(ID)?, request.header(TIME)?);
        if request.header(ALGORITHM)? != RSA_SHA256 || !is_id(id, 64, b"-_") {
            return Err(malformed("the algorithm or the transmission's id is not PayPal's kind"));
        }
        let (signed_at, url) =
            (rfc3339(time)?, self.certificate_url(request.header(CERTIFICATE)?)?);
        let found = self.keys.cache.find(Source::at(&url, read_certificate), |_| true).await?;
        let public_key = found.ok_or_else(unknown_key)?;
        public_key.verify(signed_text(id, time, key, request.body()).as_bytes(), &signature)?;
        public_key.check_dates(signed_at)?;
        Ok(Proof::new(Coverage::Part).signed_at(signed_at).nonce([id, key].join("|")))
    }

    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        has_header(headers, SIGNATURE)
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &String,
        time: SystemTime,
    ) -> Result<(), ConfigError> {
        let (id, time) = (random_id(), format!("{:.0}", timestamp(time)));
        let signed = signed_text(&id, &time, key, request.body());
        let signature = STANDARD.encode(self.keys.signer()?.sign_rsa(signed.as_bytes()));
        set_header(request, ID, &id)?;
        set_header(request, TIME, &time)?;
        set_header(request, ALGORITHM, RSA_SHA256)?;
        set_header(request, CERTIFICATE, &[self.folders()[0], TestKey::ID].concat())?;
        set_header(request, SIGNATURE, &signature)
    }
}

fn signed_text(id: &str, time: &str, webhook_id: &str, body: &[u8]) -> String {
    format!("{id}|{time}|{webhook_id}|{}", crc32fast::hash(body))
}

fn read_certificate(reply: &Response<Bytes>) -> Result<Vec<PublicKey>, BoxError> {
    const COMMON_NAME: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.4.3");
    let certificate = certificate(reply)?;
    let mut names = certificate.tbs_certificate().subject().iter();
    if !names.any(|name| name.oid == COMMON_NAME && name.value.value().ends_with(b".paypal.com")) {
        return Err("the certificate is not for a name of PayPal's".into());
    }
    Ok(vec![PublicKey::certified(Algorithm::RsaSha256, &certificate)?])
}
