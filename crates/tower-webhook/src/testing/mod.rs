//! Helpers for testing handlers and stores.

mod conformance;

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::Request;
use http_body_util::Full;

pub use self::conformance::{Conformance, Violation};
use crate::auth::{Secret, Signer};
use crate::event::Event;
use crate::provider::Sender;
use crate::support::random_hex;
use crate::support::{Clock, lock};

/// A POST to `uri` with this body, signed now as the provider would sign it.
///
/// Where the id is a header, each call makes a new one. [`Signer`] sets ids, types and times.
///
/// ```
/// # use tower_webhook::{provider::Stripe, testing::signed_request};
/// let request = signed_request(Stripe, "whsec_test", "/stripe", r#"{"id":"evt_1"}"#);
/// assert!(request.headers().contains_key("stripe-signature"));
/// ```
///
/// # Panics
///
/// If the secret or the URI is unusable.
#[track_caller]
pub fn signed_request(
    provider: impl Into<Sender>,
    secret: impl Into<Secret>,
    uri: &str,
    body: impl Into<Bytes>,
) -> Request<Full<Bytes>> {
    match Signer::new(provider, secret).and_then(|signer| signer.request(body).uri(uri).sign()) {
        Ok(request) => request,
        Err(error) => panic!("signed_request: {error}"),
    }
}

/// The event that a handler would get for a body that you saved from the provider.
///
/// Its id, type and time are read from the body where the provider keeps them there. Otherwise the
/// id is a new one and the time is now, and you set the type with [`Event::with_event_type`].
///
/// ```
/// # use tower_webhook::{Stripe, testing::fixture};
/// let event = fixture(Stripe, r#"{"id":"evt_1","created":1800000000,"type":"invoice.paid"}"#);
/// assert_eq!((event.id(), event.event_type()), ("evt_1", Some("invoice.paid")));
/// ```
pub fn fixture(provider: impl Into<Sender>, body: impl Into<Bytes>) -> Event {
    let sender = provider.into();
    let (profile, envelope) = (sender.profile(), &sender.profile().envelope);
    let mut event = Event::new(profile.name, "", body).with_retention(profile.retention);
    event.id = envelope.read_id(&event).unwrap_or_else(|| format!("evt_{}", random_hex()));
    let occurred_at = envelope.read_occurred_at(&event).unwrap_or_else(SystemTime::now);
    let event_type = envelope.read_event_type(&event);
    event_type.into_iter().fold(event.with_occurred_at(occurred_at), Event::with_event_type)
}

/// A clock that stands still until a test moves it. Clones share their time.
#[derive(Clone, Debug)]
pub struct TestClock(Arc<Mutex<SystemTime>>);

impl TestClock {
    /// A clock that stands at the real time.
    pub fn new() -> Self {
        Self::at(SystemTime::now())
    }

    /// A clock that stands at `time`.
    pub fn at(time: SystemTime) -> Self {
        Self(Arc::new(Mutex::new(time)))
    }

    /// Moves it forward.
    pub fn advance(&self, by: Duration) {
        *self.time() += by;
    }

    fn time(&self) -> MutexGuard<'_, SystemTime> {
        lock(&self.0)
    }
}

impl Default for TestClock {
    fn default() -> Self {
        Self::new()
    }
}

impl Clock for TestClock {
    fn now(&self) -> SystemTime {
        *self.time()
    }
}
