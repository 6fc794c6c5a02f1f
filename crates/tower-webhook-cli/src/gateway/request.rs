//! The request that an app gets for an event.

use anyhow::Result;
use http::header::{
    CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRAILER, TRANSFER_ENCODING, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use reqwest::Request;
use sha2::{Digest, Sha256};
use tower_webhook::Event;

use super::content_type;
use super::destination::Destination;

/// They describe the sender's connection, not its event.
const HOP_BY_HOP: [HeaderName; 8] =
    [CONNECTION, CONTENT_LENGTH, EXPECT, HOST, TE, TRAILER, TRANSFER_ENCODING, UPGRADE];

pub(super) fn build(destination: &Destination, event: &Event, attempt: u32) -> Result<Request> {
    let Destination { url, signer, sender, .. } = destination;
    let mut request = Request::new(Method::POST, url.clone());
    if let Some(query) = event.query().filter(|_| sender.signs_url()) {
        let both = url.query().map_or_else(|| query.into(), |own| format!("{own}&{query}"));
        request.url_mut().set_query(Some(&both));
    }
    let headers = request.headers_mut();
    let passed_on = event.headers().filter(|(name, _)| is_passed_on(name));
    headers.extend(passed_on.map(|(name, value)| (name.clone(), value.clone())));
    headers.remove("content-type");
    let kind = content_type::of(event.body(), event.header("content-type"));
    set(headers, "content-type", kind.as_deref());

    let id = webhook_id(destination, event);
    set(headers, "webhook-id", Some(&id));
    set(headers, "webhook-attempt", Some(&attempt.to_string()));
    set(headers, "webhook-sender", Some(event.provider()));
    set(headers, "webhook-event-id", Some(event.id()));
    set(headers, "webhook-event-type", event.event_type());
    set(headers, "webhook-coverage", Some(event.coverage().as_str()));
    if let Some(signer) = signer {
        let signed = signer.request(event.body().clone()).id(id).sign()?;
        for name in ["webhook-timestamp", "webhook-signature"] {
            headers.insert(name, signed.headers()[name].clone());
        }
    }
    *request.body_mut() = Some(event.body().clone().into());
    Ok(request)
}

/// The sender's own Standard Webhooks headers would contradict ours, and Svix's SDK prefers `svix-…`.
pub(super) fn is_passed_on(name: &HeaderName) -> bool {
    let is_ours = ["webhook-", "svix-"].iter().any(|prefix| name.as_str().starts_with(prefix));
    !is_ours && !HOP_BY_HOP.contains(name)
}

fn set(headers: &mut HeaderMap, name: &'static str, value: Option<&str>) {
    if let Some(value) = value.and_then(|value| HeaderValue::try_from(value).ok()) {
        headers.insert(name, value);
    }
}

/// The key that tells the event's repeats, so the app and the gateway agree on what one event is.
/// A sender's id is not enough, and a copy that comes again may have other headers or another body.
fn webhook_id(destination: &Destination, event: &Event) -> String {
    let Destination { name: consumer, sender, .. } = destination;
    if event.provider() == sender.name() {
        return format!("msg_{}", sender.key_on_arrival(event, consumer));
    }
    // The endpoint had another sender then, whose ids may be shared in ways that are not known here.
    let mut digest = Sha256::new_with_prefix(event.key(consumer).to_bytes());
    let headers = event.headers().flat_map(|(name, value)| [name.as_ref(), value.as_bytes()]);
    for part in headers.chain([event.query().unwrap_or_default().as_bytes(), event.body()]) {
        digest.update((part.len() as u64).to_be_bytes());
        digest.update(part);
    }
    format!("msg_{}", const_hex::encode(&digest.finalize()[..16]))
}
