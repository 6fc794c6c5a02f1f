use std::time::SystemTime;

use tower_webhook::internal::printable;

use super::cause::cause_of;
use super::{Entry, Status};
use crate::Error;
use crate::backend::{LONGEST_NAME, Selection, storable};

/// Selects events. Each condition narrows it, and the default selects all.
///
/// No index serves [`contains`](Self::contains), [`error`](Self::error), [`cause`](Self::cause),
/// [`tenant`](Self::tenant), [`group`](Self::group) or [`ordering_key`](Self::ordering_key). With any
/// of them it is a *search*, which looks at each event that the other conditions select.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Filter {
    pub(super) selection: Selection,
    pub(super) search: Search,
    /// The time of `processed_until`, where the selection has events that have not ended.
    pub(super) counted_at: Option<SystemTime>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Search {
    tenant: Option<String>,
    group: Option<String>,
    ordering_key: Option<String>,
    pub(super) error: Option<String>,
    cause: Option<String>,
    pub(super) contains: Option<String>,
}

impl Search {
    /// Tests all but what the event contains.
    pub(super) fn matches(&self, entry: &Entry) -> bool {
        let is = |wanted: &Option<String>, own| wanted.is_none() || wanted == own;
        let error = entry.last_error.as_deref().unwrap_or_default();
        let has_cause = |wanted: &String| {
            let own = cause_of(error);
            own == *wanted || own == cause_of(wanted)
        };
        is(&self.tenant, &entry.tenant)
            && is(&self.group, &entry.group)
            && is(&self.ordering_key, &entry.ordering_key)
            // A customer's id that was left empty by mistake must not erase everyone.
            && [&self.error, &self.contains].into_iter().flatten().all(|text| !text.is_empty())
            && self.error.as_ref().is_none_or(|text| error.contains(text))
            && self.cause.as_ref().is_none_or(has_cause)
    }
}

impl Filter {
    /// What [`status_named`](Self::status_named) takes.
    #[doc(hidden)]
    pub const STATUS_NAMES: &[&str] =
        &["pending", "running", "done", "failed", "discarded", "retrying", "failing"];

    /// Selects all events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Those of this endpoint.
    pub fn name(mut self, name: &str) -> Self {
        self.selection.name = Some(storable(name, LONGEST_NAME));
        self
    }

    /// Those with this id, or with the `sha256:` digest that a layer put in its place.
    pub fn id(mut self, id: &str) -> Self {
        self.selection.ids = vec![storable(id, LONGEST_NAME), printable(id.into())];
        self.selection.ids.dedup();
        self
    }

    /// Those of this type.
    pub fn event_type(mut self, event_type: &str) -> Self {
        self.selection.event_type = Some(storable(event_type, LONGEST_NAME));
        self
    }

    /// The one with this [number](Entry::number).
    pub fn number(mut self, number: i64) -> Self {
        self.selection.number = Some(number);
        self
    }

    /// Those with this status.
    pub fn status(mut self, status: Status) -> Self {
        self.selection.status = Some(status);
        self
    }

    /// Those that have failed, or wait for another attempt after a failure.
    pub fn failing(mut self) -> Self {
        self.selection.is_failing = true;
        self
    }

    /// Those with the status of this name. `failing` stands for [`failing`](Self::failing), and
    /// `retrying` for those of them that are pending.
    ///
    /// # Errors
    ///
    /// If it is not one of [`STATUS_NAMES`](Self::STATUS_NAMES), in any case.
    #[doc(hidden)]
    pub fn status_named(self, name: &str) -> Result<Self, Error> {
        match name.trim().to_ascii_lowercase().as_str() {
            "failing" => Ok(self.failing()),
            "retrying" => Ok(self.failing().status(Status::Pending)),
            name => name.parse().map(|status| self.status(status)).map_err(|_| {
                Error::permanent(format!("a status is one of {}", Self::STATUS_NAMES.join(", ")))
            }),
        }
    }

    /// Those received at or after this time.
    pub fn since(mut self, time: SystemTime) -> Self {
        self.selection.since = Some(time);
        self
    }

    /// Those received at or before this time.
    pub fn until(mut self, time: SystemTime) -> Self {
        self.selection.until = Some(time);
        self
    }

    /// Those that were already done, failed or discarded at this time.
    ///
    /// With [`Operator::now`](super::Operator::now), it keeps a change to the events that were counted.
    pub fn processed_until(mut self, time: SystemTime) -> Self {
        self.selection.processed_until = Some(time);
        self
    }

    /// Those that a list shows down to and including this entry.
    pub fn down_to(mut self, last: &Entry) -> Self {
        self.selection.down_to = Some(last.cursor());
        self
    }

    /// Those of this tenant.
    pub fn tenant(mut self, tenant: &str) -> Self {
        self.search.tenant = Some(storable(tenant, usize::MAX));
        self
    }

    /// Those of this group.
    pub fn group(mut self, group: &str) -> Self {
        self.search.group = Some(storable(group, LONGEST_NAME));
        self
    }

    /// Those with this ordering key.
    pub fn ordering_key(mut self, key: &str) -> Self {
        self.search.ordering_key = Some(storable(key, LONGEST_NAME));
        self
    }

    /// Those whose last error holds this text. An empty text selects none.
    pub fn error(mut self, text: &str) -> Self {
        self.search.error = Some(text.into());
        self
    }

    /// The failing ones with this [cause](super::Cause::cause), or with the cause of this error.
    pub fn cause(mut self, cause: &str) -> Self {
        self.search.cause = Some(cause.into());
        self.failing()
    }

    /// Those whose body, query or headers hold this text: as it is, or as JSON or a form would write it.
    /// Case matters. An empty text selects none.
    pub fn contains(mut self, text: &str) -> Self {
        self.search.contains = Some(text.into());
        self
    }

    /// Whether it has a condition that no index serves.
    pub(crate) fn is_search(&self) -> bool {
        self.search != Search::default()
    }
}
