use bytes::Bytes;
use http::request::Parts;
use http::{HeaderValue, Response};

#[cfg(feature = "ed25519")]
use super::Provider;
use crate::auth::Secret;
use crate::auth::SecretShape;
use crate::auth::scheme::{
    Algorithm, Encoding, Field, KeyRole, Part, Scheme, SignatureKey, TimeFormat,
};
use crate::support::ConfigError;

const CHALLENGE: &str = "webhook-challenge";
pub(super) const PREFIXES: &[&str] = &["whsec_", "whpk_", "whsk_"];
pub(super) const STANDARD_FIRST: [&str; 2] = ["webhook", "svix"];
pub(super) const SVIX_FIRST: [&str; 2] = ["svix", "webhook"];

/// Declares a sender that follows the specification.
macro_rules! standard_provider {
    ($(#[$doc:meta])* $provider:ident, $secret:literal, $scheme:expr, $keys:expr) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $provider;

        verifier!($provider, $secret);

        impl $crate::provider::Provider for $provider {
            fn scheme(&self) -> $crate::auth::scheme::Scheme {
                $scheme
            }

            fn keys(
                &self,
                secret: &$crate::auth::Secret,
                role: $crate::auth::scheme::KeyRole,
            ) -> Result<Vec<$crate::auth::scheme::SignatureKey>, $crate::support::ConfigError> {
                $keys(secret, role)
            }

            fn is_challenge(&self, head: &http::request::Parts) -> bool {
                $crate::provider::standard_webhooks::is_challenge(head)
            }

            fn answer_challenge(
                &self,
                head: &http::request::Parts,
                key: &$crate::auth::scheme::SignatureKey,
            ) -> Option<http::Response<bytes::Bytes>> {
                $crate::provider::standard_webhooks::answer_challenge(head, "v1", key)
            }
        }
    };
}
pub(super) use standard_provider;

standard_provider!(
    /// Any sender of [Standard Webhooks](https://www.standardwebhooks.com): v1 with a `whsec_` secret,
    /// or v1a with a `whpk_` public key and the feature `ed25519`.
    StandardWebhooks,
    "a `whsec_…` secret or a `whpk_…` public key",
    scheme("standard-webhooks", STANDARD_FIRST),
    keys
);

/// Standard Webhooks v2a, whose Ed25519 signature also covers the endpoint's id.
#[cfg(feature = "ed25519")]
#[derive(Clone, Debug)]
pub struct StandardWebhooksV2a {
    endpoint_id: String,
}

#[cfg(feature = "ed25519")]
verifier!(
    StandardWebhooksV2a, "a `whpk_…` public key and the endpoint's id",
    (endpoint_id) => StandardWebhooksV2a::for_endpoint(endpoint_id.as_ref())?
);

#[cfg(feature = "ed25519")]
impl StandardWebhooksV2a {
    /// The provider for the endpoint id that the sender gave you.
    ///
    /// # Errors
    ///
    /// If the id is empty or has a dot.
    pub fn for_endpoint(endpoint_id: &str) -> Result<Self, ConfigError> {
        let endpoint_id = endpoint_id.trim();
        if endpoint_id.is_empty() || endpoint_id.contains('.') {
            return Err(ConfigError::new("the endpoint id must not be empty or have a dot"));
        }
        Ok(Self { endpoint_id: endpoint_id.into() })
    }
}

#[cfg(feature = "ed25519")]
impl Provider for StandardWebhooksV2a {
    fn scheme(&self) -> Scheme {
        let mut scheme = StandardWebhooks.scheme();
        scheme.kinds = vec![("v2a,", Algorithm::Ed25519OverSha256)];
        scheme.signed.insert(0, Part::text(format!("{}.", self.endpoint_id)));
        scheme
    }

    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
        let key = key(secret, role, Algorithm::Ed25519OverSha256)?;
        if key.algorithm() == Algorithm::HmacSha256 {
            return Err(ConfigError::new("v2a takes a `whpk_` public key, not a shared secret"));
        }
        Ok(vec![key])
    }

    fn is_challenge(&self, head: &Parts) -> bool {
        is_challenge(head)
    }

    fn answer_challenge(&self, head: &Parts, key: &SignatureKey) -> Option<Response<Bytes>> {
        let endpoint_key = [key.ed25519_public_key()?, b".", self.endpoint_id.as_bytes()].concat();
        answer_challenge(head, "v2a", &hmac_key(&endpoint_key).ok()?)
    }
}

/// The scheme under both families of header names, in order of preference.
pub(super) fn scheme(name: &'static str, [first, second]: [&str; 2]) -> Scheme {
    let header = |suffix| {
        Field::header(&format!("{first}-{suffix}")).or(Field::header(&format!("{second}-{suffix}")))
    };
    let dot = || Part::text(".");
    Scheme::new(name, &format!("{first}-signature"))
        .or_header(&format!("{second}-signature"))
        .separator(b' ')
        .prefix("v1,")
        .or_kind("v1a,", Algorithm::Ed25519)
        .encoding(Encoding::Base64)
        .timestamp(header("timestamp"), TimeFormat::Seconds)
        .signed([Part::Id, dot(), Part::Timestamp, dot(), Part::Body])
        .id(header("id"))
        .event_type(Field::json("type"))
        .occurred_at(Field::json("timestamp"), TimeFormat::Rfc3339)
        .secret_shape(SecretShape::generated().prefixes(PREFIXES))
        .sample("user.created", r#"{"data":{"id":"user_sample"}}"#)
}

pub(super) fn keys(secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
    Ok(vec![key(secret, role, Algorithm::Ed25519)?])
}

fn key(secret: &Secret, role: KeyRole, asymmetric: Algorithm) -> Result<SignatureKey, ConfigError> {
    let Some(text) = secret.expose_text() else { return hmac_key(secret.expose_bytes()) };
    let (algorithm, encoded) = match (text.split_once('_'), role) {
        (Some(("whpk", key)), KeyRole::Verify) | (Some(("whsk", key)), KeyRole::Sign) => {
            (asymmetric, key)
        }
        (Some(("whsk", _)), KeyRole::Verify) => {
            return Err(ConfigError::new("this is a private key; use the public one, `whpk_…`"));
        }
        (Some(("whpk", _)), KeyRole::Sign) => {
            return Err(ConfigError::new(
                "a public key cannot sign; use the private one, `whsk_…`",
            ));
        }
        (Some(("whsec", key)), _) => (Algorithm::HmacSha256, key),
        _ => (Algorithm::HmacSha256, text),
    };
    SignatureKey::new(algorithm, &Encoding::Base64.decode_secret(encoded)?, role)
}

pub(super) fn hmac_key(bytes: &[u8]) -> Result<SignatureKey, ConfigError> {
    SignatureKey::new(Algorithm::HmacSha256, bytes, KeyRole::Sign)
}

pub(super) fn is_challenge(head: &Parts) -> bool {
    head.headers.contains_key(CHALLENGE)
}

pub(super) fn answer_challenge(
    head: &Parts,
    version: &str,
    key: &SignatureKey,
) -> Option<Response<Bytes>> {
    // The derived key keeps a stranger's challenge from becoming a signed delivery.
    let derived = hmac_key(&key.sign(&[b"wev-v1"])?).ok()?;
    let answer =
        Encoding::Base64.encode(&derived.sign(&[head.headers.get(CHALLENGE)?.as_bytes()])?);
    let answer = HeaderValue::try_from(format!("{version},{answer}")).ok()?;
    Response::builder().header("webhook-challenge-response", answer).body(Bytes::new()).ok()
}
