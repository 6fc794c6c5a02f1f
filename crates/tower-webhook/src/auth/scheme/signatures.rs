//! The authenticator that a scheme describes.

use std::any::Any;
use std::borrow::Cow;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, Uri};

use super::{KeyRole, Part, Provider, Scheme, SignatureKey, Stamp};
use crate::auth::sender::AnyKey;
use crate::auth::signer::{header_value, parse_uri};
use crate::auth::{
    Answer, AuthError, Authenticator, Delivery, Profile, Proof, Rejection, Secret, Sender,
};
use crate::event::{Coverage, Event, Source};
use crate::support::{ConfigError, sha256};

#[derive(Clone)]
struct Signatures {
    scheme: Scheme,
    provider: Arc<dyn Provider>,
}

impl<P: Provider> From<P> for Sender {
    fn from(provider: P) -> Self {
        let (scheme, provider) = (provider.scheme(), Arc::new(provider));
        let mut profile = scheme.profile.clone();
        profile.signs_id_header = scheme.signed.contains(&Part::Id);
        profile.signs_url = scheme.signed.contains(&Part::Url);
        let asked = provider.clone();
        profile.has_id = Some(Arc::new(move |event| asked.has_id(event)));
        Self::new(profile, Signatures { scheme, provider })
    }
}

impl Sender {
    /// How it signs, if a scheme describes that.
    #[inline]
    pub(crate) fn scheme(&self) -> Option<&Scheme> {
        Some(&self.signatures()?.scheme)
    }

    #[cfg(feature = "diagnose")]
    pub(crate) fn with_scheme(&self, scheme: Scheme) -> Option<Self> {
        Some(Self::new(self.profile().clone(), Signatures { scheme, ..self.signatures()?.clone() }))
    }

    /// Refuses what cannot be genuine, by its headers alone.
    #[inline(always)]
    pub(crate) fn screen<'a>(
        &'a self,
        headers: &'a HeaderMap,
    ) -> Result<Option<Stamp<'a>>, Rejection> {
        match self.scheme() {
            Some(scheme) => Stamp::parse(scheme, headers).map(Some),
            None => self.authenticator().screen(headers).map(|()| None),
        }
    }

    /// A scheme never waits, so it needs no boxed future.
    #[inline]
    pub(crate) fn prove_at_once(
        &self,
        request: Delivery<'_>,
        key: &AnyKey,
    ) -> Option<Result<Proof, Rejection>> {
        Some(self.signatures()?.prove(request, key.get()))
    }

    /// Whether this header holds its signature or its token.
    pub(crate) fn authenticates_with(&self, header: &HeaderName) -> bool {
        let keeping_it = self.profile().clone().keep_headers([header.as_str()]);
        self.scheme().is_some_and(|scheme| scheme.headers.contains(header))
            || self.authenticator().check(&keeping_it).is_err()
    }

    #[inline]
    fn signatures(&self) -> Option<&Signatures> {
        (self.authenticator() as &dyn Any).downcast_ref()
    }
}

impl Signatures {
    #[inline]
    fn prove(&self, request: Delivery<'_>, key: &SignatureKey) -> Result<Proof, Rejection> {
        let stamp = request.stamp.ok_or(Rejection::MissingSignature)?;
        if stamp.any(key.algorithm(), |_| true)
            && let Some(body) = self.provider.signed_body(request.uri().query(), request.body())
            // On a GET, bytes after a signed URL can only have been cut from its query.
            && (self.scheme.url.is_none() || body.is_empty() || request.method() != Method::GET)
            && self.signed_urls(request.uri()).iter().any(|url| {
                key.verifies(stamp.signed_parts(request.method().as_str(), url, &body), stamp)
            })
        {
            return Ok(Proof { signed_at: stamp.signed_at, ..Proof::new(Coverage::Body) });
        }
        Err(Rejection::SignatureMismatch)
    }

    /// Each URL that may be in the signed bytes. A scheme that signs none has one, empty.
    #[inline]
    fn signed_urls(&self, uri: &Uri) -> Cow<'static, [String]> {
        const NONE: &[String] = &[String::new()];
        match &self.scheme.url {
            Some(url) => self.provider.signed_urls(url.with_query(uri.query())).into(),
            None => NONE.into(),
        }
    }

    fn add_query(&self, request: &mut Request<Bytes>) -> Result<(), ConfigError> {
        let Some(added) = self.provider.added_query(request.body()) else { return Ok(()) };
        let uri = match request.uri().query() {
            Some(query) if query.contains(&added) => return Ok(()),
            Some(_) => format!("{}&{added}", request.uri()),
            None => format!("{}?{added}", request.uri()),
        };
        *request.uri_mut() = parse_uri(&uri)?;
        Ok(())
    }
}

impl Authenticator for Signatures {
    type Key = SignatureKey;

    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
        self.provider.keys(secret, role)
    }

    async fn authenticate(
        &self,
        request: Delivery<'_>,
        key: &SignatureKey,
    ) -> Result<Proof, AuthError> {
        Ok(self.prove(request, key)?)
    }

    fn check(&self, _: &Profile) -> Result<(), ConfigError> {
        self.scheme.check()
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &SignatureKey,
        time: SystemTime,
    ) -> Result<(), ConfigError> {
        let scheme = &self.scheme;
        self.add_query(request)?;
        let (mut timestamp, mut entries) = (String::new(), Vec::new());
        if let Some((field, format)) = &scheme.timestamp {
            timestamp = format.format(time);
            match field.0.first() {
                Some(Source::Header(name)) => {
                    drop(request.headers_mut().insert(name, header_value(&timestamp)?))
                }
                Some(Source::Entry(prefix)) => entries.push(format!("{prefix}{timestamp}")),
                _ => {}
            }
        }
        let id = match scheme.id_field().and_then(|field| field.0.first()) {
            Some(Source::Header(name)) => request.headers().get(name),
            _ => None,
        };
        let body = self.provider.signed_body(request.uri().query(), request.body());
        let body = body.ok_or_else(|| ConfigError::new("this body cannot be signed"))?;
        let urls = self.signed_urls(request.uri());
        let message = scheme.signed_parts(
            timestamp.as_bytes(),
            id.map_or(b"", HeaderValue::as_bytes),
            request.method().as_str(),
            urls.first().map_or("", String::as_str),
            &body,
        );
        let signature = key.sign(&message.collect::<Vec<_>>());
        let signature = signature.ok_or_else(|| ConfigError::new("this key cannot sign"))?;
        let kind = scheme.kinds.iter().find(|(_, algorithm)| *algorithm == key.algorithm());
        let prefix = kind.map_or("", |(prefix, _)| prefix);
        entries.push(format!("{prefix}{}", scheme.encoding.encode(&signature)));
        let separator = char::from(scheme.separator.unwrap_or(b',')).to_string();
        request.headers_mut().insert(&scheme.headers[0], header_value(&entries.join(&separator))?);
        Ok(())
    }

    // Stored keys depend on this.
    fn signed_digest(&self, request: Delivery<'_>, key: &SignatureKey) -> Option<[u8; 32]> {
        let stamp = request.stamp?;
        // The provider's first spelling, so that a replayer cannot make a new id by respelling it.
        let urls = self.signed_urls(request.uri());
        let url = urls.first().map_or("", String::as_str);
        let message = stamp.signed_parts(request.method().as_str(), url, request.body());
        if self.scheme.id_field().is_none() && key.algorithm().is_hmac() {
            return Some(sha256([key.sign(&message.collect::<Vec<_>>())?]));
        }
        Some(sha256(message))
    }

    fn handshake<'a>(&'a self, event: &'a Event, key: &'a SignatureKey) -> Option<Answer<'a>> {
        self.provider.handshake(event, key).map(Answer::from)
    }

    fn is_challenge(&self, head: &Parts) -> bool {
        self.provider.is_challenge(head)
    }

    fn answer_challenge(&self, head: &Parts, key: &SignatureKey) -> Option<Response<Bytes>> {
        self.provider.answer_challenge(head, key)
    }
}
