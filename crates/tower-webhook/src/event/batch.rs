//! Splits a request that holds an array of events.

use std::fmt;
use std::sync::Arc;

use serde_json::value::RawValue;

use super::{Envelope, Event, Field, PayloadError, TimeFormat, id, json};
use crate::support::sha256;

type DedupeId = fn(&Event) -> Result<String, PayloadError>;

/// Where a request's array of events is, and where each element has its id, type and time.
/// [`Sender::elements`](crate::Sender::elements) splits a request by it.
#[derive(Clone)]
#[must_use]
pub struct Batch {
    path: &'static str,
    pub(crate) element: Arc<Envelope>,
    dedupe_id: Option<DedupeId>,
}

impl Batch {
    /// The array at a dotted path, such as `events`. The empty path is the body itself.
    pub fn at(path: &'static str) -> Self {
        Self { path, element: Arc::default(), dedupe_id: None }
    }

    /// Where an element's id is. One without an id repeats only with its whole request.
    pub fn id(mut self, field: Field) -> Self {
        Arc::make_mut(&mut self.element).id = Some(field);
        self
    }

    /// Where an element's type is.
    pub fn event_type(mut self, field: Field) -> Self {
        Arc::make_mut(&mut self.element).event_type = Some(field);
        self
    }

    /// Where an element's own time is.
    pub fn occurred_at(mut self, field: Field, format: TimeFormat) -> Self {
        Arc::make_mut(&mut self.element).occurred_at = Some((field, format));
        self
    }

    /// For elements whose ids may not be unique.
    pub(crate) fn dedupe_by(self, dedupe_id: DedupeId) -> Self {
        Self { dedupe_id: Some(dedupe_id), ..self }
    }

    pub(crate) fn split(
        &self,
        name: &'static str,
        batch: &Event,
        id_scope: Option<&Field>,
    ) -> Result<Vec<Event>, PayloadError> {
        let body = batch.body();
        let items: Vec<&RawValue> = if self.path.is_empty() {
            json::parse(body)?
        } else {
            json::parse_at(body, self.path)?
        };
        // No id has a NUL, so no other id and scope give this text.
        let scope = id_scope.and_then(|field| field.find(batch)).map(|scope| format!("\0{scope}"));
        let batch_id = [batch.id(), &scope.unwrap_or_default()].concat();
        let event = |(index, item): (u64, &RawValue)| {
            let mut event = Event::new(name, "", body.slice_ref(item.get().as_bytes()));
            event.envelope = Some(self.element.clone());
            event.headers.clone_from(&batch.headers);
            event.tenant.clone_from(&batch.tenant);
            event.signed_at = batch.signed_at;
            event.retention = batch.retention;
            event.is_late = batch.is_late;
            let place = || id::from_digest(sha256([&index.to_be_bytes(), batch_id.as_bytes()]));
            event.id = self.element.read_id(&event).unwrap_or_else(place);
            event.dedupe_id = self.dedupe_id.map(|find| find(&event)).transpose()?;
            Ok(event)
        };
        (0..).zip(items).map(event).collect()
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("path", &self.path).finish_non_exhaustive()
    }
}
