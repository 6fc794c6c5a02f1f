use super::batches::{element_ids, empty_batch};
use crate::auth::SecretShape;
use crate::auth::scheme::{Encoding, Field, Scheme, TimeFormat};
use crate::event::Batch;

provider! {
    /// Xero. A request is a batch; [`Sender::elements`](crate::Sender::elements) splits it.
    ///
    /// Xero wants replies without a body, so let your handler give only a status.
    Xero, "the webhook key", scheme
}

fn scheme() -> Scheme {
    let batch = Batch::at("events")
        .id(Field::joined(IDENTITY.map(Field::json)))
        .event_type(Field::joined(["eventCategory", "eventType"].map(Field::json)))
        .occurred_at(Field::json("eventDateUtc"), TimeFormat::Rfc3339);
    Scheme::new("xero", "x-xero-signature")
        .encoding(Encoding::Base64)
        .id(Field::computed(|request| element_ids(request, &IDENTITY)))
        .batch(batch)
        .handshake(empty_batch())
        .empty_replies()
        .secret_shape(SecretShape::generated())
        .sample("", SAMPLE)
}

/// An element has no id. It is one change to one resource, dated in milliseconds.
const IDENTITY: [&str; 4] = ["tenantId", "resourceId", "eventType", "eventDateUtc"];
const SAMPLE: &str = r#"{"events":[{"tenantId":"t","resourceId":"$ID","eventCategory":"INVOICE","eventType":"UPDATE","eventDateUtc":"2026-01-01T00:00:00.000"}]}"#;
