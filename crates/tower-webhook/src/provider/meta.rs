use bytes::Bytes;
use http::request::Parts;
use http::{Method, Response};

use super::Provider;
use crate::auth::Secret;
use crate::auth::SecretShape;
use crate::auth::scheme::{Field, Scheme, SignatureKey, TimeFormat};
use crate::auth::text_reply;
use crate::event::json::text_at;
use crate::event::{Event, form_value, members};
use crate::support::ConfigError;

/// Meta: Facebook, Instagram and WhatsApp.
///
/// Its handshake is a GET, so route it with `any(handler).layer(…)`. A request may hold many
/// updates and has no id, so its body tells a repeat. The type is the first update's `field`,
/// but a receiver's `only` keeps a request if any of its updates fits.
#[derive(Clone, Debug, Default)]
pub struct Meta {
    verify_token: Option<Secret>,
}

verifier!(
    Meta, "the app secret and the verify token that you chose",
    (verify_token) => Meta::with_verify_token(verify_token.as_ref())?
);

impl Meta {
    /// The provider that answers handshakes which carry this token. The default answers none.
    ///
    /// # Errors
    ///
    /// If the token is empty.
    pub fn with_verify_token(token: impl Into<Secret>) -> Result<Self, ConfigError> {
        let token = token.into();
        if token.expose_bytes().is_empty() {
            return Err(ConfigError::new("the verify token is empty"));
        }
        Ok(Self { verify_token: Some(token) })
    }
}

impl Provider for Meta {
    fn scheme(&self) -> Scheme {
        Scheme::new("meta", "x-hub-signature-256")
            .prefix("sha256=")
            .unique_body(has_dated_content)
            .event_type(Field::json("entry.0.changes.0.field").or(Field::json("object")))
            .nested_events(updates)
            .occurred_at(Field::computed(seconds), TimeFormat::Seconds)
            .secret_shape(SecretShape::generated().lookalikes(&[("EAA", "a Meta access token")]))
            .sample(
                "messages",
                r#"{"object":"whatsapp_business_account","entry":[{"changes":[{}]}]}"#,
            )
    }

    fn is_challenge(&self, head: &Parts) -> bool {
        head.method == Method::GET && query_value(head, "hub.challenge").is_some()
    }

    fn answer_challenge(&self, head: &Parts, _: &SignatureKey) -> Option<Response<Bytes>> {
        let value = |name| query_value(head, name);
        let knows_token =
            self.verify_token.as_ref()?.matches(value("hub.verify_token")?.as_bytes());
        knows_token.then(|| value("hub.challenge"))?.map(text_reply)
    }
}

fn query_value(head: &Parts, name: &str) -> Option<String> {
    form_value(head.uri.query()?.as_bytes(), name)
}

/// The request's updates, each with nothing but its type. They are in arrays within an array.
fn updates(request: &Event) -> Option<Vec<Event>> {
    let (object, mut types) = (request.field("object"), Vec::new());
    for entry in members::array(request.body(), "entry")? {
        let changes = members::array(entry.get().as_bytes(), "changes").unwrap_or_default();
        if changes.is_empty() {
            types.push(object.clone());
        }
        types.extend(changes.iter().map(|change| text_at(change.get().as_bytes(), "field")));
    }
    let update = |name: Option<String>| Some(Event::new("meta", "", "").with_event_type(name?));
    types.into_iter().map(update).collect()
}

/// Some updates say only that a field changed, and in which second. Two of those can be equal.
fn has_dated_content(event: &Event) -> bool {
    let has_content = || event.mentions("\"value\"") || event.mentions("\"messaging\"");
    event.mentions("\"timestamp\"") || has_content() && event.occurred_at().is_some()
}

/// Messenger counts milliseconds, and the other products seconds.
fn seconds(event: &Event) -> Option<String> {
    let time: u64 = event.field("entry.0.time")?.parse().ok()?;
    Some(if time > 100_000_000_000 { time / 1000 } else { time }.to_string())
}
