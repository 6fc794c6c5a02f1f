//! An event as plain data, with its key and the ways to read its payload.

mod batch;
mod coverage;
mod envelope;
mod field;
pub(crate) mod id;
pub(crate) mod json;
mod key;
pub(crate) mod members;
mod payload;
mod time;
pub(crate) mod trace;
mod visible;

use std::borrow::Cow;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::{HeaderName, HeaderValue};
use serde::de::DeserializeOwned;

pub use self::batch::Batch;
pub use self::coverage::Coverage;
pub(crate) use self::envelope::{Envelope, Predicate};
pub use self::field::Field;
pub(crate) use self::field::Source;
pub use self::json::PayloadError;
pub use self::key::Key;
pub use self::payload::{FromEvent, Object, Payload};
pub use self::time::TimeFormat;
use crate::support::DEFAULT_RETENTION;

/// One webhook event, as plain data.
///
/// [`VerifiedEvent`] and the inbox's `Job` both dereference to it, so business logic takes `&Event`
/// and its tests build one:
///
/// ```
/// # use tower_webhook::Event;
/// let event = Event::new("stripe", "evt_1", r#"{"data":{"object":{"id":"in_1"}}}"#)
///     .with_event_type("invoice.paid");
/// assert_eq!(event.field("data.object.id").as_deref(), Some("in_1"));
/// ```
#[derive(Clone)]
pub struct Event {
    provider: Cow<'static, str>,
    pub(crate) id: String,
    body: Bytes,
    pub(crate) headers: Vec<(HeaderName, HeaderValue)>,
    pub(crate) query: Option<String>,
    pub(crate) signed_at: Option<SystemTime>,
    event_type: OnceLock<Option<String>>,
    occurred_at: OnceLock<Option<SystemTime>>,
    /// Says where the type, time and key are, for when they are asked for.
    pub(crate) envelope: Option<Arc<Envelope>>,
    pub(crate) tenant: Option<String>,
    pub(crate) dedupe_id: Option<String>,
    pub(crate) ordering_key: Option<String>,
    pub(crate) group: Option<String>,
    pub(crate) consumers: Vec<Arc<str>>,
    pub(crate) retention: Duration,
    pub(crate) is_late: bool,
}

impl Event {
    /// An event with nothing but a provider's name, an id and a body.
    pub fn new(
        provider: impl Into<Cow<'static, str>>,
        id: impl Into<String>,
        body: impl Into<Bytes>,
    ) -> Self {
        Self {
            provider: provider.into(),
            id: id.into(),
            body: body.into(),
            headers: Vec::new(),
            query: None,
            signed_at: None,
            event_type: OnceLock::new(),
            occurred_at: OnceLock::new(),
            envelope: None,
            tenant: None,
            dedupe_id: None,
            ordering_key: None,
            group: None,
            consumers: Vec::new(),
            retention: DEFAULT_RETENTION,
            is_late: false,
        }
    }

    /// Sets [`event_type`](Self::event_type).
    #[must_use]
    pub fn with_event_type(mut self, event_type: impl Into<String>) -> Self {
        self.event_type = Some(event_type.into()).into();
        self
    }

    /// Sets [`signed_at`](Self::signed_at).
    #[must_use]
    pub fn with_signed_at(mut self, time: SystemTime) -> Self {
        self.signed_at = Some(time);
        self
    }

    /// Sets [`occurred_at`](Self::occurred_at).
    #[must_use]
    pub fn with_occurred_at(mut self, time: SystemTime) -> Self {
        self.occurred_at = Some(time).into();
        self
    }

    /// Adds one of the [`headers`](Self::headers).
    #[must_use]
    pub fn with_header(mut self, name: HeaderName, value: HeaderValue) -> Self {
        self.headers.push((name, value));
        self
    }

    /// Sets [`query`](Self::query).
    #[must_use]
    pub fn with_query(mut self, query: impl Into<String>) -> Self {
        self.query = Some(query.into());
        self
    }

    /// Sets [`tenant`](Self::tenant).
    #[must_use]
    pub fn with_tenant(mut self, tenant: impl Into<String>) -> Self {
        self.tenant = Some(tenant.into());
        self
    }

    /// Sets [`ordering_key`](Self::ordering_key).
    #[must_use]
    pub fn with_ordering_key(mut self, key: impl Into<String>) -> Self {
        self.ordering_key = Some(key.into());
        self
    }

    /// Sets [`group`](Self::group).
    #[must_use]
    pub fn with_group(mut self, group: impl Into<String>) -> Self {
        self.group = Some(group.into());
        self
    }

    /// Adds one of the [`consumers`](Self::consumers).
    #[must_use]
    pub fn with_consumer(mut self, name: impl Into<Arc<str>>) -> Self {
        self.consumers.push(name.into());
        self
    }

    /// Sets [`retention`](Self::retention).
    #[must_use]
    pub fn with_retention(mut self, retention: Duration) -> Self {
        self.retention = retention;
        self
    }

    /// Sets [`is_late`](Self::is_late).
    #[must_use]
    pub fn with_late(mut self, is_late: bool) -> Self {
        self.is_late = is_late;
        self
    }

    /// The sender's name, such as `stripe` or `standard-webhooks`.
    pub fn provider(&self) -> &str {
        &self.provider
    }

    /// The sender's id for this event.
    ///
    /// On a verified event it is printable and at most 255 bytes long: any other id is replaced by
    /// `sha256:` and its digest. An event without an id has `signed:` and a digest of its signed
    /// bytes, or `random:` and a new value where the sender gives no safe way to tell a repeat.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What happened, in the sender's words: `invoice.paid`, `push`.
    pub fn event_type(&self) -> Option<&str> {
        let find = || self.envelope.as_ref()?.read_event_type(self);
        self.event_type.get_or_init(find).as_deref()
    }

    /// Whether its type fits a pattern, in which `*` stands for any text: `invoice.*`.
    ///
    /// Events of GitHub, Gitea, Forgejo and Linear also go by their type and `action`, as in
    /// `pull_request.opened` and `Issue.create`. An event without a type fits only `*`.
    pub fn is_type(&self, pattern: &str) -> bool {
        let Some(event_type) = self.event_type() else { return pattern == "*" };
        // Looking for an action that is not there takes a pass over the body.
        let stem = pattern.split(['.', '*']).next().unwrap_or_default();
        let action_may_fit = matches!(self.provider(), "github" | "gitea" | "forgejo" | "linear")
            && event_type.starts_with(stem);
        let fits = |action| type_matches(pattern, &format!("{event_type}.{action}"));
        type_matches(pattern, event_type)
            || (action_may_fit && self.field("action").is_some_and(fits))
    }

    /// When the sender signed this attempt, if it signs a time.
    pub fn signed_at(&self) -> Option<SystemTime> {
        self.signed_at
    }

    /// When the event happened, if the sender says so. Retries keep this time.
    pub fn occurred_at(&self) -> Option<SystemTime> {
        *self.occurred_at.get_or_init(|| self.envelope.as_ref()?.read_occurred_at(self))
    }

    /// The exact bytes that the sender sent, less a credential that it put among them.
    pub fn body(&self) -> &Bytes {
        &self.body
    }

    /// The query, for senders that keep it. It is signed only if the sender signs its URL, as Twilio does.
    pub fn query(&self) -> Option<&str> {
        self.query.as_deref()
    }

    /// One of the [`headers`](Self::headers), in any case, if its value is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) =
            self.headers().find(|(kept, _)| name.eq_ignore_ascii_case(kept.as_str()))?;
        str::from_utf8(value.as_bytes()).ok()
    }

    /// The sender's descriptive headers, never a signature or a credential. Most are not signed.
    pub fn headers(&self) -> impl Iterator<Item = (&HeaderName, &HeaderValue)> {
        self.headers.iter().map(|(name, value)| (name, value))
    }

    /// Whose secret matched, where the layer has [secrets per tenant](crate::WebhookLayer::per_tenant).
    pub fn tenant(&self) -> Option<&str> {
        self.tenant.as_deref()
    }

    /// What an inbox [orders](crate::Receiver::order_by) this event by.
    pub fn ordering_key(&self) -> Option<&str> {
        self.ordering_key.as_deref()
    }

    /// Whose turn this event takes in an inbox. By default it is the [`tenant`](Self::tenant).
    pub fn group(&self) -> Option<&str> {
        self.group.as_deref().or(self.tenant())
    }

    /// The further endpoints that an inbox queues this event for, beside the one that receives it.
    pub fn consumers(&self) -> impl Iterator<Item = &str> {
        self.consumers.iter().map(AsRef::as_ref)
    }

    /// Whether it came after its timestamp's window and was [confirmed](crate::WebhookLayer::on_stale).
    pub fn is_late(&self) -> bool {
        self.is_late
    }

    /// How long a store should remember this event.
    pub fn retention(&self) -> Duration {
        self.retention
    }

    /// What a store knows this event by at the named endpoint. An event that is read back from an
    /// inbox goes by its id alone, whatever its key was when it arrived.
    pub fn key(&self, endpoint: &str) -> Key {
        let key = |id: &[&str]| Key::of_pieces(endpoint, &self.provider, self.tenant(), id);
        // Without an id from the sender, the body's digest is the id already.
        let envelope = self.envelope.as_deref().filter(|envelope| envelope.id.is_some());
        if let Some(chosen) = &self.dedupe_id {
            key(&[chosen])
        } else if let Some(digest) = envelope.and_then(|envelope| envelope.body_id(self)) {
            key(&[&digest])
        } else if let Some(scope) =
            envelope.and_then(|envelope| envelope.id_scope.as_ref()?.find(self))
        {
            // No id has a NUL, so no other id and scope give this text.
            key(&[&self.id, "\0", &scope])
        } else {
            key(&[&self.id])
        }
    }

    /// Parses the payload: the body, or its `payload` field if it is a form.
    ///
    /// # Errors
    ///
    /// If the payload is not JSON, or does not fit `T`.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, PayloadError> {
        json::parse(&self.payload())
    }

    /// Parses the part of the payload at a dotted path, such as Stripe's `data.object`.
    ///
    /// # Errors
    ///
    /// If the payload is not JSON, has nothing there, or what it has does not fit `T`.
    pub fn json_at<T: DeserializeOwned>(&self, path: &str) -> Result<T, PayloadError> {
        json::parse_at(&self.payload(), path)
    }

    /// The payload's string, integer or boolean at a dotted path, such as `data.object.id` or
    /// `items.0.id`, as text. Nothing after it is parsed.
    pub fn field(&self, path: &str) -> Option<String> {
        json::text_at(&self.payload(), path)
    }

    /// The bytes that [`json`](Self::json) parses.
    pub fn payload(&self) -> Cow<'_, [u8]> {
        payload_of(&self.body)
    }

    pub(crate) fn is_json(&self) -> bool {
        looks_like_json(&self.body)
    }

    pub(crate) fn form_field(&self, name: &str) -> Option<String> {
        form_value(if self.is_json() { &[] } else { &self.body }, name)
    }

    /// A cheap test that spares most events a parse.
    pub(crate) fn mentions(&self, text: &str) -> bool {
        memchr::memmem::find(&self.body, text.as_bytes()).is_some()
    }
}

/// The body, or its `payload` field if it is a form.
pub(crate) fn payload_of(body: &[u8]) -> Cow<'_, [u8]> {
    // The content type is not signed. If it decided this, whoever replays a JSON body could
    // have a `&payload=` in one of its strings read as the event.
    if body.starts_with(b"payload=")
        && let Some((_, payload)) = form_urlencoded::parse(body).next()
    {
        return payload.into_owned().into_bytes().into();
    }
    body.into()
}

/// The first value with this name in a form or a query, decoded.
/// The first field with this name, decoded.
pub fn form_value(form: &[u8], name: &str) -> Option<String> {
    form_urlencoded::parse(form).find(|(key, _)| key == name).map(|(_, value)| value.into())
}

/// Whether it starts as an object or an array does.
pub fn looks_like_json(body: &[u8]) -> bool {
    matches!(body.trim_ascii_start(), [b'{' | b'[', ..])
}

/// Whether an event's type fits a pattern, in which `*` stands for any text.
pub fn type_matches(pattern: &str, event_type: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = pieces.next().and_then(|first| event_type.strip_prefix(first)) else {
        return false;
    };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

impl AsRef<Event> for Event {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl AsRef<Event> for VerifiedEvent {
    fn as_ref(&self) -> &Event {
        self
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Event")
            .field("provider", &self.provider)
            .field("id", &self.id)
            .field("bytes", &self.body.len())
            .finish_non_exhaustive()
    }
}

/// An [`Event`] whose signature was checked. Only verification makes one.
///
/// The layer puts it in the request's extensions. In axum it is an extractor, which answers 500 on
/// a route that has no [`WebhookLayer`](crate::WebhookLayer). Clones are cheap.
#[derive(Clone)]
pub struct VerifiedEvent(Arc<Verified>);

#[derive(Clone)]
struct Verified {
    event: Event,
    secret_index: usize,
    success: http::StatusCode,
    receipt: Option<String>,
}

impl VerifiedEvent {
    pub(crate) fn new(event: Event, secret_index: usize, success: http::StatusCode) -> Self {
        Self(Arc::new(Verified { event, secret_index, success, receipt: None }))
    }

    pub(crate) fn event_mut(&mut self) -> &mut Event {
        &mut Arc::make_mut(&mut self.0).event
    }

    pub(crate) fn set_receipt(&mut self, receipt: Option<String>) {
        if receipt.is_some() {
            Arc::make_mut(&mut self.0).receipt = receipt;
        }
    }

    /// Which of the configured secrets matched, counted from zero.
    pub fn secret_index(&self) -> usize {
        self.0.secret_index
    }

    /// The status that its sender expects for an event that was taken: 200 for most, 204 for some.
    pub fn success_status(&self) -> http::StatusCode {
        self.0.success
    }

    /// The argument for `SELECT webhook.complete($1)`, which marks this event done inside your own
    /// transaction. Only `PostgresStore` gives one.
    pub fn receipt(&self) -> Option<&str> {
        self.0.receipt.as_deref()
    }
}

impl Deref for VerifiedEvent {
    type Target = Event;

    fn deref(&self) -> &Event {
        &self.0.event
    }
}

impl fmt::Debug for VerifiedEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("VerifiedEvent").field(&self.0.event).finish()
    }
}
