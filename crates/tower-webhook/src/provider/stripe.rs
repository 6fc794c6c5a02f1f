use crate::auth::SecretShape;
use crate::auth::scheme::{Field, Part, Scheme, TimeFormat};
use crate::event::Event;

const SECRETS: SecretShape = SecretShape::generated().prefixes(&["whsec_"]).lookalikes(&[
    ("sk_", "a Stripe API key"),
    ("rk_", "a Stripe API key"),
    ("pk_", "a Stripe API key"),
    ("we_", "the endpoint's id"),
    ("ed_", "the event destination's id"),
]);

provider! {
    /// Stripe: snapshot events, thin events and Connect.
    Stripe, "the endpoint's signing secret (`whsec_…`)", scheme
}

impl Stripe {
    /// The id of the object that the event is about. It makes a good
    /// [ordering key](crate::Receiver::order_by).
    pub fn object_id(event: &Event) -> Option<String> {
        event.field("data.object.id").or_else(|| event.field("related_object.id"))
    }

    /// The connected account that the event belongs to: `account`, or a thin event's `context`.
    pub fn account(event: &Event) -> Option<String> {
        event.field("account").or_else(|| event.field("context"))
    }
}

fn scheme() -> Scheme {
    Scheme::new("stripe", "stripe-signature")
        .separator(b',')
        .prefix("v1=")
        .timestamp(Field::entry("t="), TimeFormat::Seconds)
        .signed([Part::Timestamp, Part::text("."), Part::Body])
        .id(Field::json("id"))
        .event_type(Field::last_in_json("type"))
        .occurred_at(Field::json("created"), TimeFormat::Seconds)
        .secret_shape(SECRETS)
        .sample(
            "payment_intent.succeeded",
            r#"{"object":"event","livemode":false,"data":{"object":{"id":"pi_sample"}}}"#,
        )
}
