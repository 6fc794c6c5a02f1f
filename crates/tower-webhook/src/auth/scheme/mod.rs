//! Describes how a sender signs, so that one description both verifies and signs.
//!
//! ```
//! use tower_webhook::scheme::{Encoding, Field, Scheme};
//! use tower_webhook::{Verifier, WebhookLayer};
//!
//! let typeform = Scheme::new("typeform", "Typeform-Signature")
//!     .prefix("sha256=")
//!     .encoding(Encoding::Base64)
//!     .id(Field::json("event_id"))
//!     .event_type(Field::json("event_type"));
//! let layer = WebhookLayer::new(Verifier::new(typeform, "secret")?);
//! # Ok::<_, tower_webhook::ConfigError>(())
//! ```

mod encoding;
mod key;
mod provider;
mod signatures;
mod stamp;
mod url;

use std::borrow::Cow;
use std::time::Duration;

use http::{HeaderName, StatusCode};

pub use self::encoding::Encoding;
pub use self::key::{Algorithm, KeyRole, SignatureKey};
pub use self::provider::Provider;
pub(crate) use self::stamp::Stamp;
use self::url::PublicUrl;
use super::profile::no_header_name;
use super::{Handshake, Profile, Secret, SecretShape};
use crate::event::{Batch, Event};
#[doc(no_inline)]
pub use crate::event::{Field, TimeFormat};
use crate::support::ConfigError;

/// What a sender signs, and how it writes the signature in a header.
///
/// Unless told otherwise it is a hex HMAC-SHA256 of the body, keyed with the secret as it is. It
/// comes with a [`Profile`], whose methods it passes on, so that one chain describes a sender. A
/// mistake in it is reported by [`Verifier::new`](crate::Verifier::new).
#[derive(Clone, Debug)]
#[must_use]
pub struct Scheme {
    /// A signature may be in any of them. The first is the one to sign in.
    pub(crate) headers: Vec<HeaderName>,
    separator: Option<u8>,
    /// The prefix and algorithm of each kind of signature that the header may carry.
    pub(crate) kinds: Vec<(&'static str, Algorithm)>,
    pub(crate) encoding: Encoding,
    secret_encoding: Option<Encoding>,
    pub(crate) signed: Vec<Part>,
    pub(crate) url: Option<PublicUrl>,
    /// Only one that is in the headers. The profile has one that is in the body.
    pub(super) timestamp: Option<(Field, TimeFormat)>,
    profile: Profile,
}

/// One piece of the signed bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Part {
    /// Fixed text, such as a separator.
    Text(Cow<'static, str>),
    /// The raw body.
    Body,
    /// The [timestamp](Scheme::timestamp), exactly as it was sent.
    Timestamp,
    /// The [id](Scheme::id) header.
    Id,
    /// The [public URL](Scheme::public_url) with the request's query.
    Url,
    /// The request's method.
    Method,
}

impl Part {
    /// Fixed text, such as a separator.
    pub fn text(text: impl Into<Cow<'static, str>>) -> Self {
        Self::Text(text.into())
    }
}

macro_rules! pass_to_profile {
    ($($(#[$doc:meta])* $vis:vis fn $name:ident($($arg:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        #[doc = concat!("See [`Profile::", stringify!($name), "`].")]
        $vis fn $name(self, $($arg: $type),*) -> Self {
            Self { profile: self.profile.$name($($arg),*), ..self }
        }
    )*};
}

impl Scheme {
    /// A scheme whose signature is in `header`. The name is part of every stored key: keep it fixed.
    pub fn new(name: &'static str, header: &str) -> Self {
        Self::with_profile(Profile::new(name), header)
    }

    /// A scheme for a sender that has its profile already.
    pub(crate) fn with_profile(profile: Profile, header: &str) -> Self {
        let scheme = Self {
            headers: Vec::new(),
            separator: None,
            kinds: vec![("", Algorithm::HmacSha256)],
            encoding: Encoding::Hex,
            secret_encoding: None,
            signed: vec![Part::Body],
            url: None,
            timestamp: None,
            profile,
        };
        scheme.or_header(header)
    }

    /// Another header that may hold the signature. One that fits, in any of them, is enough.
    pub fn or_header(mut self, header: &str) -> Self {
        match header.parse() {
            Ok(name) => self.headers.push(name),
            Err(_) => self.profile.note(no_header_name(header)),
        }
        self
    }

    /// Text before the signature, such as `sha256=`.
    pub fn prefix(mut self, prefix: &'static str) -> Self {
        self.kinds[0].0 = prefix;
        self
    }

    /// The header is a list, such as `t=…,v1=…,v1=…` with `b','`. Unknown entries are skipped.
    pub fn separator(mut self, separator: u8) -> Self {
        self.separator = Some(separator);
        self
    }

    /// How the signature is written.
    pub fn encoding(mut self, encoding: Encoding) -> Self {
        self.encoding = encoding;
        self
    }

    /// How the signature is made.
    pub fn algorithm(mut self, algorithm: Algorithm) -> Self {
        self.kinds[0].1 = algorithm;
        self
    }

    /// The key is the secret decoded, not its text.
    pub fn secret_encoding(mut self, encoding: Encoding) -> Self {
        self.secret_encoding = Some(encoding);
        self
    }

    /// The signed bytes, in order. They must include [`Part::Body`].
    pub fn signed(mut self, parts: impl IntoIterator<Item = Part>) -> Self {
        self.signed = parts.into_iter().collect();
        self
    }

    /// The URL that the sender was given, for [`Part::Url`]. Proxies and routers change the one
    /// that a request arrives with, so only the query is taken from the request.
    pub fn public_url(mut self, url: &str) -> Self {
        match PublicUrl::parse(url) {
            Ok(url) => self.url = Some(url),
            Err(mistake) => self.profile.note(mistake),
        }
        self
    }

    /// Where the time of this attempt is. It must be signed, and within the tolerance.
    pub fn timestamp(mut self, field: Field, format: TimeFormat) -> Self {
        if field.is_in_head() {
            self.profile.keep(&field);
            (self.timestamp, self.profile.timestamp) = (Some((field, format)), None);
        } else {
            (self.timestamp, self.profile) = (None, self.profile.timestamp(field, format));
        }
        self
    }

    /// More headers to keep with each event. See [`Profile::keep_headers`].
    pub fn keep_headers<'a>(self, names: impl IntoIterator<Item = &'a str>) -> Self {
        Self { profile: self.profile.keep_headers(names), ..self }
    }

    pass_to_profile! {
        /// Where the event's id is.
        pub fn id(field: Field);
        /// What the id is unique within.
        pub fn id_scope(field: Field);
        /// Tells repeats by a digest of the body, where it holds its own time or id.
        pub fn unique_body(is_unique: impl Fn(&Event) -> bool + Send + Sync + 'static);
        /// Names a JSON member whose number changes with each attempt.
        pub fn attempt_member(name: &str);
        /// Where the event's type is.
        pub fn event_type(field: Field);
        /// Where the event's own time is.
        pub fn occurred_at(field: Field, format: TimeFormat);
        /// Keeps the query with each event.
        pub fn keep_query();
        /// Adds a request that the layer answers by itself.
        pub fn handshake(handshake: Handshake);
        /// Says that a request holds many events.
        pub fn batch(batch: Batch);
        /// How long the sender retries, if a retry may keep its first timestamp.
        pub fn retry_window(window: Duration);
        /// The status that acknowledges a duplicate or a stored event.
        pub fn success_status(status: StatusCode);
        pub(crate) fn secret_shape(shape: SecretShape);
        pub(crate) fn sample(event_type: &'static str, body: &'static str);
        pub(crate) fn unique_signature();
        pub(crate) fn nested_events(find: super::profile::FindEvents);
        pub(crate) fn empty_replies();
        pub(crate) fn tolerance(tolerance: Duration);
        pub(crate) fn body_limit(bytes: usize);
        pub(crate) fn retention(retention: Duration);
    }

    /// The key that this scheme makes of a secret, for use in [`Provider::keys`].
    ///
    /// # Errors
    ///
    /// If the secret cannot be decoded, or is no key for the algorithm.
    pub fn key(&self, secret: &Secret, role: KeyRole) -> Result<SignatureKey, ConfigError> {
        let algorithm = self.kinds[0].1;
        match (self.secret_encoding, secret.expose_text()) {
            (Some(encoding), Some(text)) => {
                SignatureKey::new(algorithm, &encoding.decode_secret(text)?, role)
            }
            _ => SignatureKey::new(algorithm, secret.expose_bytes(), role),
        }
    }

    pub(crate) fn or_kind(mut self, prefix: &'static str, algorithm: Algorithm) -> Self {
        self.kinds.push((prefix, algorithm));
        self
    }

    fn id_field(&self) -> Option<&Field> {
        self.profile.envelope.id.as_ref()
    }

    /// Refuses a scheme that could not verify, or that would only seem to.
    fn check(&self) -> Result<(), ConfigError> {
        let signs = |part| self.signed.contains(&part);
        let mistake = if !signs(Part::Body) {
            "its signed parts must include `Part::Body`, or anyone could change the event"
        } else if signs(Part::Timestamp) && self.timestamp.is_none() {
            "`Part::Timestamp` needs `.timestamp(…)` with a header or an entry"
        } else if self.timestamp.is_some() && !signs(Part::Timestamp) {
            "its timestamp is not signed; add `Part::Timestamp`, or use `.occurred_at(…)` instead"
        } else if signs(Part::Id) && !self.id_field().is_some_and(Field::is_in_head) {
            "`Part::Id` needs `.id(…)` with a header"
        } else if signs(Part::Url) && self.url.is_none() {
            "`Part::Url` needs `.public_url(…)`"
        } else {
            return Ok(());
        };
        Err(self.profile.unusable(mistake))
    }
}
