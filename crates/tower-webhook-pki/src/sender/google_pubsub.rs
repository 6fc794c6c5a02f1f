use std::time::SystemTime;

use bytes::Bytes;
use http::{HeaderMap, Request};
use serde::Deserialize;
use serde_json::json;
use tower_webhook::auth::{
    AuthError, Authenticator, Delivery, Field, KeyRole, Profile, Proof, SecretShape, TimeFormat,
};
use tower_webhook::{ConfigError, Coverage, Rejection, Secret, Sender};

use super::{Keys, account, is_id, random, set_header};
use crate::jwt::{self, Jwt};
use crate::refuse::require;

const KEYS: &str = "https://www.googleapis.com/oauth2/v3/certs";
const ISSUERS: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

/// A Google Pub/Sub push subscription with authentication, which also carries Google Play and Gmail
/// events. In place of a secret it takes the **email of the subscription's service account**.
///
/// The token proves who sends, and nothing signs the body. What was published is the event's field
/// `message.data`, in base64.
#[derive(Clone, Debug)]
#[must_use]
pub struct GooglePubSub {
    audience: String,
    keys: Keys,
}

impl GooglePubSub {
    /// The audience is the subscription's own, or else its whole push URL.
    pub fn for_audience(audience: impl AsRef<str>) -> Self {
        Self { audience: audience.as_ref().trim().into(), keys: Keys::default() }
    }
}

fetches_keys!(GooglePubSub);

impl From<GooglePubSub> for Sender {
    fn from(pubsub: GooglePubSub) -> Self {
        // With "payload unwrapping", the body is the publisher's own and may look like an envelope,
        // so the header comes first. A signer skips a computed field, so its samples stay wrapped.
        // The last field has the header kept.
        macro_rules! either {
            ($path:literal, $header:literal) => {
                Field::computed(|event| event.header($header).map(String::from))
                    .or(Field::json($path))
                    .or(Field::header($header))
            };
        }
        let profile = Profile::new("google-pubsub")
            .id(either!("message.messageId", "x-goog-pubsub-message-id"))
            .id_scope(either!("subscription", "x-goog-pubsub-subscription-name"))
            .occurred_at(
                either!("message.publishTime", "x-goog-pubsub-publish-time"),
                TimeFormat::Rfc3339,
            )
            // A message has up to 10 MB, before base64.
            .body_limit(16 << 20)
            .secret_shape(SecretShape::generated())
            .sample(
                "",
                r#"{"message":{"data":"e30="},"subscription":"projects/p/subscriptions/s"}"#,
            );
        Self::new(profile, pubsub)
    }
}

#[derive(Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    email: String,
    email_verified: bool,
    iat: u64,
    exp: u64,
}

impl Authenticator for GooglePubSub {
    type Key = String;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<String>, ConfigError> {
        let is_email = |text: &str| is_id(text, 254, b"@.-_") && text.contains('@');
        let mut emails = account(secret, is_email, "the email of its service account")?;
        emails.iter_mut().for_each(|email| email.make_ascii_lowercase());
        Ok(emails)
    }

    async fn authenticate(
        &self,
        request: Delivery<'_>,
        email: &String,
    ) -> Result<Proof, AuthError> {
        let token = Jwt::parse(jwt::bearer(request.headers())?, "RS256")?;
        let claims: Claims = token.claims()?;
        require(ISSUERS.contains(&claims.iss.as_str()), "the token is not Google's")?;
        require(claims.aud == self.audience, "the token is for another audience")?;
        // Anyone can get a token from Google for any audience, but only as themselves.
        let is_ours = claims.email_verified && claims.email == *email;
        require(is_ours, "the token is another service account's")?;
        self.keys.verify(&token, KEYS).await?;
        jwt::check_lifetime(request.now(), claims.iat, claims.exp)?;
        Ok(Proof::new(Coverage::Sender))
    }

    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        jwt::bearer(headers).map(drop)
    }

    fn check(&self, _: &Profile) -> Result<(), ConfigError> {
        if self.audience.is_empty() {
            return Err(ConfigError::new("the audience is empty; by default it is the push URL"));
        }
        Ok(())
    }

    /// Bare messages without their metadata have no id, and two of them may well be equal.
    fn signed_digest(&self, _: Delivery<'_>, _: &String) -> Option<[u8; 32]> {
        Some(random())
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        email: &String,
        time: SystemTime,
    ) -> Result<(), ConfigError> {
        let now = jwt::seconds(time);
        let token = self.keys.signer()?.rs256(&json!({
            "iss": ISSUERS[0], "aud": self.audience, "email": email, "email_verified": true,
            "iat": now, "exp": now + 3600,
        }));
        set_header(request, "authorization", &format!("Bearer {token}"))
    }
}
