use std::any::Any;
use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http::{HeaderMap, Request, Response, StatusCode};

use super::{
    Answer, AuthError, Authenticator, Delivery, KeyRole, Profile, Proof, Rejection, Secret,
};
use crate::event::{Event, PayloadError};
use crate::support::ConfigError;

/// A sender of webhooks, without its secrets. Every [`Provider`](crate::Provider) converts into it.
#[derive(Clone)]
pub struct Sender(Arc<Described<dyn AnyAuthenticator>>);

struct Described<A: ?Sized> {
    profile: Profile,
    authenticator: A,
}

impl Sender {
    /// A sender whose requests are authenticated by any means. See [`auth`](crate::auth).
    pub fn new(profile: Profile, authenticator: impl Authenticator) -> Self {
        Self(Arc::new(Described { profile, authenticator }))
    }

    /// The name that its events carry as their [`provider`](Event::provider).
    pub fn name(&self) -> &'static str {
        self.profile().name
    }

    /// The status that this sender expects for an event that was taken.
    pub fn success_status(&self) -> StatusCode {
        self.profile().success
    }

    /// The events in one of this sender's requests, each with its own bytes, id, type and time.
    /// Unless the sender has [batches](Profile::batch), that is the request itself.
    ///
    /// An element may come again in another batch. To handle each once, enqueue each in an inbox.
    ///
    /// # Errors
    ///
    /// If the body has no JSON array where the sender puts it.
    pub fn elements(&self, request: &Event) -> Result<Vec<Event>, PayloadError> {
        let Profile { name, batch, envelope, .. } = self.profile();
        match batch {
            Some(batch) => batch.split(name, request, envelope.id_scope.as_ref()),
            None => Ok(vec![request.clone()]),
        }
    }

    /// Finds a mistake in the sender's description, without a secret.
    ///
    /// # Errors
    ///
    /// If it could not authenticate, or would only seem to.
    pub fn check(&self) -> Result<(), ConfigError> {
        self.profile().check()?;
        self.authenticator().check(self.profile())
    }

    /// Whether its signature covers the URL, and with it the query.
    #[doc(hidden)]
    pub fn signs_url(&self) -> bool {
        self.profile().signs_url
    }

    #[inline]
    pub(crate) fn profile(&self) -> &Profile {
        &self.0.profile
    }

    #[inline]
    pub(crate) fn authenticator(&self) -> &dyn AnyAuthenticator {
        &self.0.authenticator
    }

    pub(crate) fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<AnyKey>, ConfigError> {
        self.authenticator().keys(&*self.profile().secret_shape.tidy(secret)?, role)
    }
}

impl fmt::Debug for Sender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sender").field(&self.name()).finish()
    }
}

/// An [`Authenticator::Key`] of any type.
#[derive(Clone)]
pub(crate) struct AnyKey(Arc<dyn Any + Send + Sync>);

impl AnyKey {
    pub(crate) fn new(key: impl Any + Send + Sync) -> Self {
        Self(Arc::new(key))
    }

    pub(crate) fn get<K: Any>(&self) -> &K {
        self.0.downcast_ref().expect("a key goes back to the authenticator that made it")
    }
}

impl fmt::Debug for AnyKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Key(..)")
    }
}

/// [`Authenticator`] without its types, so that the layer has no type parameter.
pub(crate) trait AnyAuthenticator: Any + Send + Sync {
    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<AnyKey>, ConfigError>;
    fn authenticate<'a>(
        &'a self,
        request: Delivery<'a>,
        key: &'a AnyKey,
    ) -> BoxFuture<'a, Result<Proof, AuthError>>;
    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection>;
    fn check(&self, profile: &Profile) -> Result<(), ConfigError>;
    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &AnyKey,
        time: SystemTime,
    ) -> Result<(), ConfigError>;
    fn signed_digest(&self, request: Delivery<'_>, key: &AnyKey) -> Option<[u8; 32]>;
    fn handshake<'a>(&'a self, event: &'a Event, key: &'a AnyKey) -> Option<Answer<'a>>;
    fn is_challenge(&self, head: &Parts) -> bool;
    fn answer_challenge(&self, head: &Parts, key: &AnyKey) -> Option<Response<Bytes>>;
}

impl<A: Authenticator> AnyAuthenticator for A {
    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<AnyKey>, ConfigError> {
        Ok(Authenticator::keys(self, secret, role)?.into_iter().map(AnyKey::new).collect())
    }

    fn authenticate<'a>(
        &'a self,
        request: Delivery<'a>,
        key: &'a AnyKey,
    ) -> BoxFuture<'a, Result<Proof, AuthError>> {
        Box::pin(Authenticator::authenticate(self, request, key.get()))
    }

    fn screen(&self, headers: &HeaderMap) -> Result<(), Rejection> {
        Authenticator::screen(self, headers)
    }

    fn check(&self, profile: &Profile) -> Result<(), ConfigError> {
        Authenticator::check(self, profile)
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &AnyKey,
        time: SystemTime,
    ) -> Result<(), ConfigError> {
        Authenticator::sign(self, request, key.get(), time)
    }

    fn signed_digest(&self, request: Delivery<'_>, key: &AnyKey) -> Option<[u8; 32]> {
        Authenticator::signed_digest(self, request, key.get())
    }

    fn handshake<'a>(&'a self, event: &'a Event, key: &'a AnyKey) -> Option<Answer<'a>> {
        Authenticator::handshake(self, event, key.get())
    }

    fn is_challenge(&self, head: &Parts) -> bool {
        Authenticator::is_challenge(self, head)
    }

    fn answer_challenge(&self, head: &Parts, key: &AnyKey) -> Option<Response<Bytes>> {
        Authenticator::answer_challenge(self, head, key.get())
    }
}
