use tower_webhook::internal::type_matches;

use super::Style;
use crate::Error;
use crate::api::is_name;

/// The most names that Stripe filters by.
const MAX_NAMES: usize = 20;

/// Which events a [`Backfill`](crate::Backfill) sends.
#[derive(Clone, Debug)]
pub struct EventTypes {
    pub(super) style: Style,
    /// Empty for all types.
    patterns: Vec<String>,
}

impl EventTypes {
    /// Every snapshot event, including types that the endpoint is not subscribed to.
    pub fn all() -> Self {
        Self { style: Style::Snapshot, patterns: Vec::new() }
    }

    /// Any number of types, such as `invoice.paid` or `customer.*`. Those that start with `v1.` or
    /// `v2.` are thin events.
    ///
    /// # Errors
    ///
    /// If there is none, one is not a type's name, or snapshot and thin types are mixed.
    pub fn only(types: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, Error> {
        let mut names: Vec<_> = types.into_iter().map(|t| t.as_ref().trim().to_owned()).collect();
        names.sort();
        names.dedup();
        if let Some(name) = names.iter().find(|name| !is_name(name, "._*[]")) {
            return Err(Error::new(format_args!(
                "{name:?} is not an event type, such as `invoice.paid` or `customer.*`"
            )));
        }
        let thin = names.iter().filter(|name| name.starts_with("v1.") || name.starts_with("v2."));
        let style = match thin.count() {
            _ if names.is_empty() => return Err(Error::new("name at least one event type")),
            0 => Style::Snapshot,
            thin if thin == names.len() => Style::Thin,
            _ => {
                return Err(Error::new(
                    "thin events (`v1.…`, `v2.…`) and snapshot events have separate endpoints \
                     and secrets; backfill each kind by itself",
                ));
            }
        };
        Ok(Self { style, patterns: names })
    }

    pub(super) fn contains(&self, event_type: &str) -> bool {
        self.patterns.is_empty()
            || self.patterns.iter().any(|pattern| type_matches(pattern, event_type))
    }

    /// The filter for Stripe to apply, if it has one that fits. Otherwise everything is listed:
    /// merging several lists would lose the order of events that share a second.
    pub(super) fn query(&self) -> Vec<(String, String)> {
        let names = &self.patterns;
        let are_exact = names.len() <= MAX_NAMES && !names.iter().any(|name| name.contains('*'));
        let key = |index| match self.style {
            Style::Snapshot if are_exact => Some("types[]".into()),
            Style::Snapshot if self.patterns.len() == 1 => Some("type".into()),
            Style::Thin if are_exact => Some(format!("types[{index}]")),
            _ => None,
        };
        names.iter().cloned().enumerate().filter_map(|(i, name)| Some((key(i)?, name))).collect()
    }
}
