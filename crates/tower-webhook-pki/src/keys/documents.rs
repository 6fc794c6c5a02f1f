//! The forms in which senders publish keys.

use std::fmt;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::signature::RsaPublicKeyComponents;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::{Response, StatusCode};
use serde::Deserialize;
use serde_json::value::RawValue;
use tower_webhook::BoxError;
use x509_cert::Certificate;
use x509_cert::der::Decode;

use super::{Algorithm, PublicKey};

const MOST_KEYS: usize = 64;

/// The host says that it has no such certificate. That is no outage, so a known copy is dropped.
#[derive(Debug)]
pub(super) struct Withdrawn(StatusCode);

impl fmt::Display for Withdrawn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the answer was {}", self.0)
    }
}

impl std::error::Error for Withdrawn {}

pub(crate) fn ok_body(reply: &Response<Bytes>) -> Result<&Bytes, BoxError> {
    match reply.status() {
        StatusCode::OK => Ok(reply.body()),
        status => Err(format!("the answer was {status}").into()),
    }
}

/// The first certificate in a PEM file. It is trusted because TLS vouches for the host it came from.
pub(crate) fn certificate(reply: &Response<Bytes>) -> Result<Certificate, BoxError> {
    if matches!(reply.status(), StatusCode::NOT_FOUND | StatusCode::GONE) {
        return Err(Withdrawn(reply.status()).into());
    }
    let pem = pem::parse(ok_body(reply)?).map_err(|_| "the answer is not a certificate")?;
    Ok(Certificate::from_der(pem.contents())?)
}

/// The keys for one algorithm in a JSON Web Key Set (RFC 7517). Other keys are passed over.
pub(crate) fn key_set(
    reply: &Response<Bytes>,
    algorithm: Algorithm,
) -> Result<Vec<PublicKey>, BoxError> {
    #[derive(Deserialize)]
    struct KeySet<'a> {
        #[serde(borrow)]
        keys: Vec<&'a RawValue>,
    }
    let set: KeySet<'_> =
        serde_json::from_slice(ok_body(reply)?).map_err(|_| "the answer is not a key set")?;
    let read = |key: &RawValue| serde_json::from_str::<Jwk>(key.get()).ok()?.key(algorithm);
    let keys: Vec<_> = set.keys.into_iter().filter_map(read).take(MOST_KEYS).collect();
    // An empty set is a fault at the sender's end, and must not displace the keys that we know.
    if keys.is_empty() { Err("the key set has no usable key".into()) } else { Ok(keys) }
}

#[derive(Deserialize)]
pub(crate) struct Jwk {
    kid: Option<String>,
    #[serde(rename = "use")]
    purpose: Option<String>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
    /// Plaid's addition, in seconds since 1970.
    pub(crate) expired_at: Option<u64>,
}

impl Jwk {
    pub(crate) fn key(&self, algorithm: Algorithm) -> Option<PublicKey> {
        // Some senders pad them, although the standard says not to.
        let number = |text: &Option<String>| {
            URL_SAFE_NO_PAD.decode(text.as_deref()?.trim_end_matches('=')).ok()
        };
        let bytes = match (algorithm, self.crv.as_deref()) {
            _ if self.purpose.as_ref().is_some_and(|purpose| purpose != "sig") => return None,
            (Algorithm::RsaSha256, None) => {
                let parts = RsaPublicKeyComponents { n: number(&self.n)?, e: number(&self.e)? };
                parts.as_der().ok()?.as_ref().to_vec()
            }
            (Algorithm::EcdsaP256, Some("P-256")) => {
                const UNCOMPRESSED: u8 = 4;
                let mut point = vec![UNCOMPRESSED];
                for coordinate in [number(&self.x)?, number(&self.y)?] {
                    // Some libraries drop a coordinate's leading zeros.
                    point.resize(point.len() + 32usize.checked_sub(coordinate.len())?, 0);
                    point.extend(coordinate);
                }
                point
            }
            (Algorithm::Ed25519, Some("Ed25519")) => number(&self.x)?,
            _ => return None,
        };
        let mut key = PublicKey::new(algorithm, &bytes).ok()?;
        key.id.clone_from(&self.kid);
        Some(key)
    }
}
