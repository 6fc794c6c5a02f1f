//! Which events a receiver stores, and what it stores with them.

use std::sync::Arc;

use http::{HeaderMap, HeaderName};
use serde::de::IgnoredAny;
use tracing::Span;

use crate::admit::endpoint::KeyFn;
use crate::event::trace::{TRACEPARENT, traceparent};
use crate::event::{Event, Field, Predicate, Source};
use crate::provider::Sender;
use crate::support::ConfigError;
use crate::support::setting::endpoint_name;

#[derive(Clone, Default)]
pub(super) struct Intake {
    /// Empty if every type is wanted.
    types: Vec<String>,
    /// Whose types they are, once there are any.
    sender: Option<Sender>,
    pub(super) filters: Vec<Predicate>,
    consumers: Vec<Arc<str>>,
    headers: Vec<HeaderName>,
    pub(super) order_by: Option<KeyFn>,
    pub(super) group_by: Option<KeyFn>,
}

impl Intake {
    pub(super) fn wants(&self, event: &Event) -> bool {
        self.sender.as_ref().is_none_or(|sender| self.may_hold_wanted_type(sender, event))
            && self.filters.iter().all(|filter| filter(event))
    }

    /// A request may hold many events. It is kept if any is wanted, or if that cannot be told.
    fn may_hold_wanted_type(&self, sender: &Sender, request: &Event) -> bool {
        let fits = |event: &Event| self.types.iter().any(|pattern| event.is_type(pattern));
        if fits(request) {
            return true;
        }
        let elements = match sender.profile().nested_events {
            Some(find) => find(request),
            None => sender.elements(request).ok(),
        };
        let Some(elements) = elements else { return true };
        let own_type = &sender.profile().envelope.event_type;
        if elements.len() > 1 || own_type.is_none() {
            return elements.iter().any(|element| element.event_type().is_none() || fits(element));
        }
        let mut sources = own_type.iter().flat_map(Field::leaves);
        elements.iter().any(fits) || sources.any(|source| reads_first_of_many(source, request))
    }

    pub(super) fn label(&self, event: &mut Event, headers: &HeaderMap, span: &Span) {
        for name in &self.headers {
            if !event.headers.iter().any(|(kept, _)| kept == name) {
                let values = headers.get_all(name).iter();
                event.headers.extend(values.map(|value| (name.clone(), value.clone())));
            }
        }
        event.headers.retain(|(name, _)| name != TRACEPARENT);
        event.headers.extend(traceparent(span, headers).map(|value| (TRACEPARENT, value)));
        let key = |key: &Option<KeyFn>| key.as_ref()?(event).filter(|key| !key.is_empty());
        (event.ordering_key, event.group) = (key(&self.order_by), key(&self.group_by));
        event.consumers.clone_from(&self.consumers);
    }

    pub(super) fn add_types(
        &mut self,
        sender: &Sender,
        types: Vec<String>,
    ) -> Result<(), ConfigError> {
        if !sender.profile().has_types() {
            let name = sender.name();
            return Err(ConfigError::new(format!(
                "{name}'s events have no type, so all would be ignored"
            )));
        }
        if types.is_empty() {
            return Err(ConfigError::new("no type is listed, so every event would be ignored"));
        }
        for pattern in types {
            self.types.push(type_pattern(&pattern)?.into());
        }
        self.sender = Some(sender.clone());
        Ok(())
    }

    pub(super) fn add_consumer(&mut self, own_name: &str, name: &str) -> Result<(), ConfigError> {
        let name = endpoint_name(name)?;
        if name == own_name || self.consumers.iter().any(|known| **known == *name) {
            return Err(ConfigError::new(format!("{name:?} gets these events already")));
        }
        self.consumers.push(name.into());
        Ok(())
    }

    pub(super) fn add_header(&mut self, sender: &Sender, name: &str) -> Result<(), ConfigError> {
        let invalid = |_| ConfigError::new(format!("{name:?} is not a header's name"));
        let name = HeaderName::try_from(name.trim()).map_err(invalid)?;
        if is_credential(name.as_str()) || sender.authenticates_with(&name) {
            return Err(ConfigError::new(format!(
                "`{name}` may hold a credential, which is never stored"
            )));
        }
        self.headers.push(name);
        Ok(())
    }
}

/// Whether it is a path such as `events.0.type`, and the request has an `events.1` too.
fn reads_first_of_many(source: &Source, request: &Event) -> bool {
    let Source::Json(path) = source else { return false };
    let names: Vec<&str> = path.split('.').collect();
    (0..names.len()).filter(|place| names[*place] == "0").any(|place| {
        let second = [&names[..place], &["1"][..]].concat().join(".");
        request.json_at::<IgnoredAny>(&second).is_ok()
    })
}

/// The pattern without the space around it, unless it looks like several patterns or none.
pub fn type_pattern(pattern: &str) -> Result<&str, ConfigError> {
    let pattern = pattern.trim();
    if pattern.is_empty() || pattern.contains([',', '|']) {
        return Err(ConfigError::new(format!(
            "{pattern:?} is not one event type; give each by itself, as in \"invoice.paid\" or \"invoice.*\""
        )));
    }
    Ok(pattern)
}

fn is_credential(name: &str) -> bool {
    const ANYWHERE: [&str; 12] = [
        "apikey",
        "assertion",
        "authentic",
        "authoriz",
        "cookie",
        "credential",
        "hmac",
        // Amazon's load balancers pass a user's tokens in `x-amzn-oidc-…`.
        "oidc",
        "passw",
        "secret",
        "session",
        "signature",
    ];
    const ENDINGS: [&str; 5] = ["auth", "jwt", "key", "sig", "token"];
    let is_ending = |word: &str| ENDINGS.iter().any(|ending| word.ends_with(ending));
    ANYWHERE.iter().any(|part| name.contains(part))
        || (name.split(['-', '_']).any(is_ending) && !name.contains("idempotency"))
}
