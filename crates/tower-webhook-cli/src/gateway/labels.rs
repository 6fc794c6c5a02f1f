//! Reads each event's ordering key and group from the place that the settings name.

use std::sync::Once;

use anyhow::{Result, bail};
use tower_webhook::internal::form_value;
use tower_webhook::{Event, Receiver};

use super::content_type::is_form;

type Reader = Box<dyn Fn(&Event) -> Option<String> + Send + Sync>;

pub(super) fn order_by(receiver: Receiver, endpoint: &str, place: &str) -> Result<Receiver> {
    let (endpoint, field, warning) = (endpoint.to_owned(), place.to_owned(), Once::new());
    label(receiver, place, |receiver, read| {
        receiver.order_by(move |event| {
            let key = read(event);
            // Some types may lack the field, but a mistyped one would turn ordering off unnoticed.
            if key.is_none() {
                warning.call_once(|| {
                    let id = event.id();
                    tracing::warn!(
                        endpoint,
                        id,
                        field,
                        "events without the `order_by` field are sent in any order"
                    );
                });
            }
            key
        })
    })
}

pub(super) fn group_by(receiver: Receiver, place: &str) -> Result<Receiver> {
    label(receiver, place, Receiver::group_by)
}

/// Labels each event by what it has at `data.object.id`, or at `header:x-shopify-shop-domain`.
fn label(
    receiver: Receiver,
    place: &str,
    by: impl FnOnce(Receiver, Reader) -> Receiver,
) -> Result<Receiver> {
    let (kind, name) = place.split_once(':').unwrap_or(("json", place));
    let name = name.trim().to_owned();
    // Another notation would find nothing, and so leave every event without a label.
    let is_path = !name.split('.').any(|part| ["", "$"].contains(&part))
        && !name.starts_with('/')
        && !name.contains('[');
    match &*kind.trim().to_ascii_lowercase() {
        "json" if is_path => {
            let read = move |event: &Event| event.field(&name).or_else(|| form_field(event, &name));
            Ok(by(receiver, Box::new(read)))
        }
        "form" if !name.is_empty() => {
            Ok(by(receiver, Box::new(move |event| form_field(event, &name))))
        }
        "header" => {
            let receiver = receiver.try_keep_header(&name)?;
            Ok(by(receiver, Box::new(move |event| event.header(&name).map(String::from))))
        }
        _ => bail!(
            "give a field of the payload, such as \"data.object.id\", \"form:NAME\" or \"header:NAME\""
        ),
    }
}

/// A request without a body, such as Twilio's GET, has its fields in the query.
fn form_field(event: &Event, name: &str) -> Option<String> {
    let body: &[u8] = event.body();
    let form = if body.is_empty() { event.query()?.as_bytes() } else { body };
    is_form(form).then(|| form_value(form, name))?
}
