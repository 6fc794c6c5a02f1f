use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{CONTENT_TYPE, USER_AGENT};
use http::{HeaderName, StatusCode};

use super::{Handshake, SecretShape, Tolerance};
use crate::event::{Batch, Envelope, Event, Field, Predicate, Source, TimeFormat};
use crate::support::setting::bounded;
use crate::support::{ConfigError, DEFAULT_RETENTION, MIB};

/// What a sender's requests mean, however they are authenticated: where an event's id, type and
/// time are, which requests are handshakes, and the layer's defaults.
///
/// It starts as a sender without ids, each of whose requests is delivered. A mistake in it is
/// reported by [`Verifier::new`](crate::Verifier::new).
#[derive(Clone)]
#[must_use]
pub struct Profile {
    pub(crate) name: &'static str,
    pub(crate) envelope: Arc<Envelope>,
    /// Whether this kind of request has an id, where only some do.
    pub(super) has_id: Option<Predicate>,
    pub(super) signs_id_header: bool,
    pub(super) signs_url: bool,
    pub(super) has_unique_signature: bool,
    pub(super) timestamp: Option<(Field, TimeFormat)>,
    pub(super) kept_headers: Vec<HeaderName>,
    pub(super) keeps_query: bool,
    pub(super) handshakes: Vec<Handshake>,
    pub(super) batch: Option<Batch>,
    pub(crate) nested_events: Option<FindEvents>,
    pub(super) secret_shape: SecretShape,
    pub(super) sample: Sample,
    tolerance: Duration,
    retry_window: Duration,
    pub(crate) body_limit: usize,
    pub(crate) retention: Duration,
    pub(crate) success: StatusCode,
    /// It takes a reply with a body for a failure, even a 401.
    pub(crate) wants_empty_replies: bool,
    pub(super) mistake: Option<ConfigError>,
}

pub(super) type FindEvents = fn(&Event) -> Option<Vec<Event>>;

/// What a made-up event starts from.
#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) event_type: &'static str,
    pub(super) body: &'static str,
}

impl Profile {
    /// The name is part of every stored key: keep it fixed.
    pub fn new(name: &'static str) -> Self {
        Self {
            name,
            envelope: Arc::default(),
            has_id: None,
            signs_id_header: false,
            signs_url: false,
            has_unique_signature: false,
            timestamp: None,
            kept_headers: vec![CONTENT_TYPE, USER_AGENT],
            keeps_query: false,
            handshakes: Vec::new(),
            batch: None,
            nested_events: None,
            secret_shape: SecretShape::free_form(),
            sample: Sample { event_type: "test.event", body: "{}" },
            tolerance: Duration::from_secs(300),
            retry_window: Duration::ZERO,
            body_limit: 5 * MIB,
            retention: DEFAULT_RETENTION,
            success: StatusCode::OK,
            wants_empty_replies: false,
            mistake: None,
        }
    }

    /// Where the event's id is. A retry must keep it, and distinct events must never share it.
    pub fn id(mut self, field: Field) -> Self {
        self.keep(&field).id = Some(field.clone());
        self
    }

    /// What the id is unique within, where several apps or accounts get events under one id. It
    /// becomes part of the key, and [`Event::id`] stays the sender's.
    pub fn id_scope(mut self, field: Field) -> Self {
        self.keep(&field).id_scope = Some(field.clone());
        self
    }

    /// Tells repeats by a digest of the body, where `is_unique` finds that it holds its own time or
    /// id. That serves a sender which has no id, or does not sign it.
    pub fn unique_body(
        mut self,
        is_unique: impl Fn(&Event) -> bool + Send + Sync + 'static,
    ) -> Self {
        Arc::make_mut(&mut self.envelope).has_unique_body = Some(Arc::new(is_unique));
        self
    }

    /// Names a JSON member whose number changes with each attempt, such as a count or the time of
    /// sending. The digest of a [unique body](Self::unique_body) leaves it out, at any depth.
    pub fn attempt_member(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.envelope).attempt_member = Some(format!("\"{name}\":"));
        self
    }

    /// Where the event's type is.
    pub fn event_type(mut self, field: Field) -> Self {
        self.keep(&field).event_type = Some(field.clone());
        self
    }

    /// Where the event's own time is.
    pub fn occurred_at(mut self, field: Field, format: TimeFormat) -> Self {
        self.keep(&field).occurred_at = Some((field.clone(), format));
        self
    }

    /// Where the signed body has the time of this attempt. It must be there, and within the
    /// tolerance. A time from anywhere else goes in [`Proof::signed_at`](super::Proof::signed_at).
    pub fn timestamp(mut self, field: Field, format: TimeFormat) -> Self {
        self.keep(&field);
        Self { timestamp: Some((field, format)), ..self }
    }

    /// More headers to keep with each event. They are stored, so name none that holds a credential.
    pub fn keep_headers<'a>(mut self, names: impl IntoIterator<Item = &'a str>) -> Self {
        for name in names {
            self.keep(&Field::header(name));
        }
        self
    }

    /// Keeps the query with each event. It is stored, so it must hold no credential.
    pub fn keep_query(self) -> Self {
        Self { keeps_query: true, ..self }
    }

    /// Adds a request that the layer answers by itself.
    pub fn handshake(mut self, handshake: Handshake) -> Self {
        for field in handshake.fields() {
            self.keep(field);
        }
        self.handshakes.push(handshake);
        self
    }

    /// Says that a request holds many events, for [`Sender::elements`](crate::Sender::elements).
    pub fn batch(mut self, batch: Batch) -> Self {
        for field in batch.element.fields() {
            self.keep(field);
        }
        Self { batch: Some(batch), ..self }
    }

    /// What the sender's secrets look like, so that a wrong one is refused at start-up.
    pub fn secret_shape(self, secret_shape: SecretShape) -> Self {
        Self { secret_shape, ..self }
    }

    /// What [`Signer::sample`](crate::Signer::sample) starts from. The id, type and times are
    /// filled in at their fields, and the id also wherever the body has `$ID`.
    pub fn sample(self, event_type: &'static str, body: &'static str) -> Self {
        Self { sample: Sample { event_type, body }, ..self }
    }

    /// The status that acknowledges a duplicate or a stored event. The default is 200.
    pub fn success_status(self, success: StatusCode) -> Self {
        Self { success, ..self }
    }

    /// How long the sender retries, if a retry may keep its first timestamp. A timestamp may be
    /// that much older than the tolerance, and keys are kept at least that long.
    pub fn retry_window(self, window: Duration) -> Self {
        Self { retry_window: bounded(window), ..self }
    }

    /// The default for [`WebhookLayer::tolerance`](crate::WebhookLayer::tolerance).
    pub fn tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance: bounded(tolerance), ..self }
    }

    /// The default for [`WebhookLayer::body_limit`](crate::WebhookLayer::body_limit).
    pub fn body_limit(self, body_limit: usize) -> Self {
        Self { body_limit, ..self }
    }

    /// The default for [`WebhookLayer::retention`](crate::WebhookLayer::retention).
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention: bounded(retention), ..self }
    }

    /// Whether events are stored with this header, for [`Authenticator::check`](super::Authenticator::check).
    pub fn keeps_header(&self, name: &str) -> bool {
        self.kept_headers.iter().any(|kept| name.eq_ignore_ascii_case(kept.as_str()))
    }

    /// For a sender only some of whose requests have an id. The others are always delivered.
    pub(crate) fn id_only_if(self, has_id: fn(&Event) -> bool) -> Self {
        Self { has_id: Some(Arc::new(has_id)), ..self }
    }

    /// For a request whose events no [`Batch`] describes, so that a receiver's `only` sees their types.
    pub(crate) fn nested_events(self, find: FindEvents) -> Self {
        Self { nested_events: Some(find), ..self }
    }

    pub(crate) fn empty_replies(self) -> Self {
        Self { wants_empty_replies: true, ..self }
    }

    /// For a sender without ids that signs a time: an exact copy of a request is a duplicate.
    pub(crate) fn unique_signature(self) -> Self {
        Self { has_unique_signature: true, ..self }
    }

    #[inline]
    pub(crate) fn window(&self) -> Tolerance {
        Tolerance { past: self.tolerance + self.retry_window, future: self.tolerance }
    }

    /// What no setting may cut the retention below.
    #[inline]
    pub(crate) fn shortest_retention(&self) -> Duration {
        if self.retry_window.is_zero() {
            Duration::ZERO
        } else {
            self.window().past + self.tolerance
        }
    }

    /// Whether its requests, or the events in them, have types.
    pub(crate) fn has_types(&self) -> bool {
        let elements = self.batch.iter().map(|batch| &batch.element);
        elements.chain([&self.envelope]).any(|envelope| envelope.event_type.is_some())
    }

    /// Whether whoever replays a request can choose its id.
    pub(crate) fn has_unsigned_id(&self) -> bool {
        !self.signs_id_header && self.envelope.id.as_ref().is_some_and(Field::reads_header)
    }

    /// Keeps the headers that a field reads.
    pub(super) fn keep(&mut self, field: &Field) -> &mut Envelope {
        for source in field.leaves() {
            match source {
                Source::Header(name) if !self.kept_headers.contains(name) => {
                    self.kept_headers.push(name.clone());
                }
                Source::BadHeader(name) => self.note(no_header_name(name)),
                _ => {}
            }
        }
        Arc::make_mut(&mut self.envelope)
    }

    pub(super) fn note(&mut self, mistake: ConfigError) {
        self.mistake.get_or_insert(mistake);
    }

    pub(super) fn check(&self) -> Result<(), ConfigError> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        self.handshakes.iter().try_for_each(Handshake::check)?;
        let signed_handshakes = self.handshakes.iter().filter(|handshake| handshake.is_signed);
        let of_elements = self.batch.iter().flat_map(|batch| batch.element.fields());
        let fields = self.envelope.fields().chain(signed_handshakes.flat_map(Handshake::fields));
        let sources: Vec<_> = fields.chain(of_elements).flat_map(Field::leaves).collect();
        let timestamp = self.timestamp.iter().flat_map(|(field, _)| field.leaves());
        let envelope = &self.envelope;
        let mistake = if self.name.is_empty() || self.name.contains(char::is_control) {
            "its name must be printable text"
        } else if sources.iter().any(|source| matches!(source, Source::Entry(_))) {
            "only a timestamp can be a `Field::entry`"
        } else if !self.keeps_query && sources.iter().any(|s| matches!(s, Source::Query(_))) {
            "a `Field::query` needs `.keep_query()`"
        } else if timestamp.into_iter().any(|s| s.is_in_head() || matches!(s, Source::Query(_))) {
            "its timestamp may be in the signed headers or in the body, but not both, nor elsewhere"
        } else if envelope.id_scope.is_some() && envelope.id.is_none() {
            "`.id_scope(…)` needs `.id(…)`"
        } else if envelope.attempt_member.is_some() && envelope.has_unique_body.is_none() {
            "`.attempt_member(…)` needs `.unique_body(…)`"
        } else if !self.success.is_success() {
            "its success status must be a 2xx"
        } else if self.body_limit == 0 || self.retention.is_zero() || self.tolerance.is_zero() {
            "its body limit, retention and tolerance must not be zero"
        } else {
            return Ok(());
        };
        Err(self.unusable(mistake))
    }

    pub(super) fn unusable(&self, mistake: &str) -> ConfigError {
        ConfigError::new(format!(
            "the scheme `{}` is unusable: {mistake}",
            self.name.escape_debug()
        ))
    }
}

impl fmt::Debug for Profile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profile").field("name", &self.name).finish_non_exhaustive()
    }
}

pub(super) fn no_header_name(name: &str) -> ConfigError {
    ConfigError::new(format!("{name:?} is no header name"))
}
