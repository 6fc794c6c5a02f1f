use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::civil::Time;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use serde::Deserialize;
use tower_webhook_inbox::operator::Filter;

use crate::problem::Problem;
use crate::text;
use crate::visit::Visit;

/// The choices for `since`: value, label and hours.
pub(crate) const PERIODS: [(&str, &str, u64); 4] = [
    ("1h", "Last hour", 1),
    ("6h", "Last 6 hours", 6),
    ("24h", "Last 24 hours", 24),
    ("7d", "Last 7 days", 7 * 24),
];

/// The list's filters, as they travel in links and forms. An empty one selects everything.
#[derive(Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub(crate) struct Selection {
    pub(crate) name: String,
    pub(crate) status: String,
    pub(crate) since: String,
    #[serde(rename = "type")]
    pub(crate) event_type: String,
    pub(crate) contains: String,
    pub(crate) id: String,
    pub(crate) error: String,
    pub(crate) cause: String,
    pub(crate) tenant: String,
    pub(crate) group: String,
    pub(crate) ordering_key: String,
    /// The first minute of a fixed range, in UTC.
    pub(crate) from: String,
    /// Its last minute.
    pub(crate) until: String,
}

/// One of a selection's filters.
pub(crate) struct Condition<'a> {
    pub(crate) key: &'static str,
    pub(crate) label: &'static str,
    pub(crate) value: &'a str,
}

impl Selection {
    /// The visit's filters, written as the boxes can show them, so that those agree with the list.
    pub(crate) fn of(visit: &Visit) -> Result<Self, Problem> {
        let mut selection: Self = visit.query()?;
        let Self { event_type, contains, id, error, cause, tenant, group, ordering_key, .. } =
            &mut selection;
        for typed in [event_type, contains, id, error, cause, tenant, group, ordering_key] {
            *typed = typed.trim().into();
        }
        selection.status = selection.status.trim().to_ascii_lowercase();
        let as_box_value = |time: Option<_>| time.map_or_default(text::box_minute);
        selection.from = as_box_value(minute(&selection.from, Time::MIN)?);
        selection.until = as_box_value(minute(&selection.until, Time::MAX)?);
        if !selection.until.is_empty() && selection.until < selection.from {
            return Err(Problem::bad_request("the time range ends before it starts"));
        }
        Ok(selection)
    }

    /// The link to one endpoint's events in a status, or in any for `""`.
    pub(crate) fn link_to(name: &str, status: &str) -> String {
        let selection = Self { name: name.into(), status: status.into(), ..Self::default() };
        format!("events?{}", selection.query())
    }

    /// The link to the events that one filter selects.
    pub(crate) fn link_by(key: &str, value: &str) -> String {
        format!("events?{}", text::query([(key, value)]))
    }

    /// The filters that are set.
    pub(crate) fn conditions(&self) -> Vec<Condition<'_>> {
        let all = [
            ("name", "Endpoint", &self.name),
            ("status", "Status", &self.status),
            ("since", "Received within", &self.since),
            ("type", "Type", &self.event_type),
            ("contains", "Contains", &self.contains),
            ("id", "Id", &self.id),
            ("error", "Error contains", &self.error),
            ("cause", "Cause", &self.cause),
            ("tenant", "Tenant", &self.tenant),
            ("group", "Group", &self.group),
            ("ordering_key", "Ordering key", &self.ordering_key),
            ("from", "From (UTC)", &self.from),
            ("until", "Until (UTC)", &self.until),
        ];
        let set = all.into_iter().filter(|(.., value)| !value.is_empty());
        set.map(|(key, label, value)| Condition { key, label, value }).collect()
    }

    /// Whether it uses a box under "More filters".
    pub(crate) fn has_more_filters(&self) -> bool {
        let always_shown = ["name", "status", "since", "type", "contains"];
        self.conditions().iter().any(|condition| !always_shown.contains(&condition.key))
    }

    pub(crate) fn query(&self) -> String {
        text::query(self.conditions().iter().map(|condition| (condition.key, condition.value)))
    }

    /// Without the values that may name a customer: the log must not keep what was erased.
    pub(crate) fn for_log(&self) -> String {
        let is_private =
            |key| ["contains", "error", "cause", "tenant", "group", "ordering_key"].contains(&key);
        let logged =
            |Condition { key, value, .. }| (key, if is_private(key) { "*" } else { value });
        text::query(self.conditions().into_iter().map(logged))
    }

    pub(crate) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn filter(&self, now: SystemTime) -> Result<Filter, Problem> {
        let mut filter = Filter::new();
        for (value, narrow) in [
            (&self.name, Filter::name as fn(Filter, &str) -> Filter),
            (&self.event_type, Filter::event_type),
            (&self.contains, Filter::contains),
            (&self.id, Filter::id),
            (&self.error, Filter::error),
            (&self.cause, Filter::cause),
            (&self.tenant, Filter::tenant),
            (&self.group, Filter::group),
            (&self.ordering_key, Filter::ordering_key),
        ] {
            if !value.is_empty() {
                filter = narrow(filter, value);
            }
        }
        if !self.status.is_empty() {
            filter = filter.status_named(&self.status).map_err(Problem::bad_request)?;
        }
        let mut start = minute(&self.from, Time::MIN)?;
        if !self.since.is_empty() {
            let period = PERIODS.iter().find(|(value, ..)| *value == self.since);
            let (.., hours) = period.ok_or(Problem::bad_request("since is 1h, 6h, 24h or 7d"))?;
            start = start.max(Some(now - Duration::from_hours(*hours)));
        }
        let rest_of_minute = Duration::from_mins(1) - Duration::from_micros(1);
        let end = minute(&self.until, Time::MAX)?.map(|minute| minute + rest_of_minute);
        Ok(end.into_iter().fold(start.into_iter().fold(filter, Filter::since), Filter::until))
    }
}

/// The time in a box, in UTC unless it has an offset. A date alone stands for `time_of_day`.
fn minute(typed: &str, time_of_day: Time) -> Result<Option<SystemTime>, Problem> {
    if typed.trim().is_empty() {
        return Ok(None);
    }
    let parse = || {
        let pieces = Pieces::parse(typed.trim()).ok()?;
        let time = pieces.date().to_datetime(pieces.time().unwrap_or(time_of_day));
        let time = pieces.to_numeric_offset().unwrap_or(Offset::UTC).to_timestamp(time).ok()?;
        Some(UNIX_EPOCH + Duration::from_mins((time.as_second() / 60).try_into().ok()?))
    };
    parse().map(Some).ok_or(Problem::bad_request("a time looks like 2027-01-31T09:00"))
}
