use std::borrow::Cow;

use http::Uri;

use super::Provider;
use super::signed_url::{FREELY_ESCAPED, escape, unescape};
use crate::auth::Secret;
use crate::auth::SecretShape;
use crate::auth::scheme::{Algorithm, Encoding, KeyRole, Part, Scheme, SignatureKey};
use crate::event::looks_like_json;
use crate::support::{ConfigError, sha256};

/// Fields are sorted before the signature can be checked, so a forger must not send millions.
const MOST_FIELDS: usize = 10_000;

/// Twilio: form, JSON and GET requests, signed with SHA-1 or SHA-256.
///
/// Two identical requests can be two real events, so each is delivered and gets the handler's own
/// reply. A GET's data is in [`Event::query`](crate::Event::query).
#[derive(Clone, Debug)]
pub struct Twilio {
    public_url: String,
}

verifier!(
    Twilio, "the auth token or shared key, and the URL that Twilio calls",
    (public_url) => Twilio::at(public_url.as_ref())
);

impl Twilio {
    /// The provider for webhooks sent to this URL.
    pub fn at(public_url: &str) -> Self {
        Self { public_url: public_url.into() }
    }
}

impl Provider for Twilio {
    fn scheme(&self) -> Scheme {
        Scheme::new("twilio", "x-twilio-signature")
            .algorithm(Algorithm::HmacSha1)
            .or_kind("", Algorithm::HmacSha256)
            .encoding(Encoding::Base64)
            .public_url(&self.public_url)
            .signed([Part::Url, Part::Body])
            .keep_query()
            .keep_headers(["i-twilio-idempotency-token"])
            .secret_shape(SecretShape::generated())
            .sample("", "MessageSid=SMsample&From=%2B15005550006&Body=Hello")
    }

    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
        let key = |algorithm| SignatureKey::new(algorithm, secret.expose_bytes(), role);
        Ok(vec![key(Algorithm::HmacSha1)?, key(Algorithm::HmacSha256)?])
    }

    // Twilio signs the URL with its port at some times and without it at others.
    fn signed_urls(&self, url: String) -> Vec<String> {
        let respelled = url.parse::<Uri>().ok().and_then(|uri| {
            let authority = uri.authority()?;
            let other = match (authority.port(), uri.scheme_str()?) {
                (Some(_), _) => authority.host().into(),
                (None, "https") => format!("{authority}:443"),
                (None, _) => format!("{authority}:80"),
            };
            Some(url.replacen(&format!("//{authority}"), &format!("//{other}"), 1))
        });
        [url].into_iter().chain(respelled).flat_map(with_query_respelled).collect()
    }

    // Nothing marks where the signed URL ends, so a replayer can cut the signed text elsewhere.
    // These checks refuse the cuts that Twilio does not make.
    fn signed_body<'a>(&self, query: Option<&str>, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        let mut parameters = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
        if let Some((_, digest)) = parameters.find(|(name, _)| name == "bodySHA256") {
            let is_last = parameters.next().is_none();
            return (is_last && digest.eq_ignore_ascii_case(&body_digest(body))).then(Cow::default);
        }
        let mut fields: Vec<_> = form_urlencoded::parse(body).take(MOST_FIELDS + 1).collect();
        if fields.len() > MOST_FIELDS {
            return None;
        }
        fields.sort_unstable();
        fields.dedup();
        // Only the first name touches the URL. Apps choose names too, so the others are left free.
        let starts_name = |c: char| c.is_alphabetic() || c == '_';
        if fields.first().is_some_and(|(name, _)| !name.starts_with(starts_name)) {
            return None;
        }
        let joined: String = fields.into_iter().flat_map(|(name, value)| [name, value]).collect();
        Some(joined.into_bytes().into())
    }

    fn added_query(&self, body: &[u8]) -> Option<String> {
        looks_like_json(body).then(|| format!("bodySHA256={}", body_digest(body)))
    }
}

/// The URL as it arrived, and as it may have been before something on its way escaped or unescaped
/// the query: all that is freely escaped, what JavaScript escapes of it, or only apostrophes.
fn with_query_respelled(url: String) -> Vec<String> {
    let Some((base, query)) = url.split_once('?') else { return vec![url] };
    let plain = unescape(query, FREELY_ESCAPED);
    let others =
        [escape(&plain, FREELY_ESCAPED), escape(&plain, ":/?@$,;"), unescape(query, "'"), plain];
    let mut urls = vec![url.clone()];
    for other in others.map(|query| format!("{base}?{query}")) {
        if !urls.contains(&other) {
            urls.push(other);
        }
    }
    urls
}

fn body_digest(body: &[u8]) -> String {
    Encoding::Hex.encode(&sha256([body]))
}
