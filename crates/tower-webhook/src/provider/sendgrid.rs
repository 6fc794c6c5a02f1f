use super::Sender;
use crate::auth::SecretShape;
use crate::auth::scheme::{Algorithm, Encoding, Field, Part, Scheme, TimeFormat};
use crate::event::{Batch, Event, PayloadError};
use crate::support::DAY;

provider! {
    /// SendGrid's Event Webhook. A request is a batch; [`elements`](Self::elements) splits it.
    SendGrid, "the webhook's verification key", scheme
}

impl SendGrid {
    /// The batch's events, each with its own `sg_event_id`, type and time.
    ///
    /// An element may come again in another batch. To handle each once, enqueue each in an inbox.
    ///
    /// # Errors
    ///
    /// If the body is not a JSON array.
    pub fn elements(batch: &Event) -> Result<Vec<Event>, PayloadError> {
        Sender::from(Self).elements(batch)
    }
}

fn scheme() -> Scheme {
    let batch = Batch::at("")
        .id(Field::json("sg_event_id"))
        .event_type(Field::json("event"))
        .occurred_at(Field::json("timestamp"), TimeFormat::Seconds);
    Scheme::new("sendgrid", "x-twilio-email-event-webhook-signature")
        .algorithm(Algorithm::EcdsaP256)
        .encoding(Encoding::Base64)
        .secret_encoding(Encoding::Base64)
        .timestamp(Field::header("x-twilio-email-event-webhook-timestamp"), TimeFormat::Seconds)
        .signed([Part::Timestamp, Part::Body])
        .unique_body(|event| event.mentions("\"sg_event_id\""))
        .unique_signature()
        // Neither its docs nor its SDK promise that a retry has a new timestamp.
        .retry_window(DAY)
        .batch(batch)
        .secret_shape(SecretShape::generated().lookalikes(&[("SG.", "a SendGrid API key")]))
        .sample("", r#"[{"email":"sample@example.com","event":"delivered","sg_event_id":"$ID"}]"#)
}
