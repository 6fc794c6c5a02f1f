//! Senders that sign nothing, and send the secret itself with each request.

use std::time::SystemTime;

use bytes::Bytes;
use http::header::AUTHORIZATION;
use http::{HeaderMap, HeaderName, HeaderValue, Request};
use zeroize::Zeroizing;

use super::profile::no_header_name;
use super::scheme::Encoding;
use super::{AuthError, Authenticator, Delivery, KeyRole, Profile, Proof, Rejection, Secret};
use crate::event::Coverage;
use crate::support::ConfigError;

/// A header that holds the secret itself. It is compared in constant time, and never stored.
///
/// Nothing is signed, so this is as safe as the TLS and the logs on the request's way.
#[derive(Clone, Debug)]
pub struct HeaderToken {
    header: Result<HeaderName, ConfigError>,
    /// The word before the token, as in `Bearer …`.
    kind: Option<&'static str>,
}

impl HeaderToken {
    /// The whole value of this header is the secret.
    pub fn new(header: &str) -> Self {
        Self { header: header.parse().map_err(|_| no_header_name(header)), kind: None }
    }

    /// `Authorization: Bearer` and the secret.
    pub fn bearer() -> Self {
        Self { header: Ok(AUTHORIZATION), kind: Some("Bearer") }
    }

    fn token<'a>(&self, headers: &'a HeaderMap) -> Result<&'a [u8], Rejection> {
        let value = self.header.as_ref().ok().and_then(|name| headers.get(name));
        let value = value.ok_or(Rejection::MissingSignature)?.as_bytes().trim_ascii();
        let Some(kind) = self.kind else { return Ok(value) };
        match value.split_at_checked(kind.len()) {
            Some((word, [b' ', token @ ..])) if word.eq_ignore_ascii_case(kind.as_bytes()) => {
                Ok(token.trim_ascii())
            }
            _ => Err(Rejection::MalformedSignature),
        }
    }

    fn value(&self, token: &[u8]) -> Result<HeaderValue, ConfigError> {
        let kind = self.kind.map_or_default(|kind| format!("{kind} "));
        let mut value = HeaderValue::from_bytes(&Zeroizing::new([kind.as_bytes(), token].concat()))
            .map_err(|error| {
                ConfigError::new("the token has a character that no header can").with_source(error)
            })?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn attach(&self, request: &mut Request<Bytes>, token: &[u8]) -> Result<(), ConfigError> {
        request.headers_mut().insert(self.header.clone()?, self.value(token)?);
        Ok(())
    }
}

impl Authenticator for HeaderToken {
    type Key = Secret;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<Secret>, ConfigError> {
        self.value(secret.expose_bytes())?;
        if secret.expose_bytes().trim_ascii().len() < secret.expose_bytes().len() {
            return Err(ConfigError::new("the token has a space at one end, which a header loses"));
        }
        // People paste the header's whole value.
        let bare =
            self.kind.and_then(|kind| secret.expose_text()?.strip_prefix(kind)?.strip_prefix(' '));
        Ok(vec![bare.map_or_else(|| secret.clone(), Secret::from)])
    }

    async fn authenticate(&self, request: Delivery<'_>, key: &Secret) -> Result<Proof, AuthError> {
        prove(key, self.token(request.headers())?)
    }

    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        self.token(headers).map(drop)
    }

    fn check(&self, profile: &Profile) -> Result<(), ConfigError> {
        if profile.keeps_header(self.header.clone()?.as_str()) {
            return Err(profile.unusable("it would store the token's header with each event"));
        }
        Ok(())
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &Secret,
        _: SystemTime,
    ) -> Result<(), ConfigError> {
        self.attach(request, key.expose_bytes())
    }
}

/// HTTP Basic authentication. The secret is `user:password`. It is compared in constant time, and
/// never stored.
///
/// Nothing is signed, so this is as safe as the TLS and the logs on the request's way.
#[derive(Clone, Copy, Debug)]
pub struct BasicAuth;

const BASIC: HeaderToken = HeaderToken { header: Ok(AUTHORIZATION), kind: Some("Basic") };

impl Authenticator for BasicAuth {
    type Key = Secret;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<Secret>, ConfigError> {
        match secret.expose_bytes() {
            pair if pair.contains(&b':') && pair != b":" => Ok(vec![secret.clone()]),
            _ => Err(ConfigError::new("the secret for Basic auth must be `user:password`")),
        }
    }

    async fn authenticate(&self, request: Delivery<'_>, key: &Secret) -> Result<Proof, AuthError> {
        let encoded = BASIC.token(request.headers())?;
        let mut pair = Zeroizing::new(vec![0; encoded.len() + 2]);
        let len =
            Encoding::Base64.decode(encoded, &mut pair).ok_or(Rejection::MalformedSignature)?;
        prove(key, &pair[..len])
    }

    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        BASIC.screen(headers)
    }

    fn check(&self, profile: &Profile) -> Result<(), ConfigError> {
        BASIC.check(profile)
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &Secret,
        _: SystemTime,
    ) -> Result<(), ConfigError> {
        BASIC.attach(request, Encoding::Base64.encode(key.expose_bytes()).as_bytes())
    }
}

fn prove(secret: &Secret, given: &[u8]) -> Result<Proof, AuthError> {
    if !secret.matches(given) {
        return Err(Rejection::SignatureMismatch.into());
    }
    Ok(Proof::new(Coverage::Sender))
}
