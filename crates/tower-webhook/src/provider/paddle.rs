use crate::auth::SecretShape;
use crate::auth::scheme::{Field, Part, Scheme, TimeFormat};
use crate::support::DAY;

const SECRETS: SecretShape = SecretShape::generated().prefixes(&["pdl_ntfset_"]).lookalikes(&[
    ("pdl_live_apikey_", "a Paddle API key"),
    ("pdl_sdbx_apikey_", "a Paddle API key"),
    ("ntfset_", "the destination's id"),
]);

provider! {
    /// Paddle Billing. Keys are kept for 95 days, since Paddle can replay for 90.
    Paddle, "the destination's secret key (`pdl_ntfset_…`)", scheme
}

fn scheme() -> Scheme {
    Scheme::new("paddle", "paddle-signature")
        .separator(b';')
        .prefix("h1=")
        .timestamp(Field::entry("ts="), TimeFormat::Seconds)
        .signed([Part::Timestamp, Part::text(":"), Part::Body])
        .id(Field::last_in_json("event_id"))
        .event_type(Field::json("event_type"))
        .occurred_at(Field::json("occurred_at"), TimeFormat::Rfc3339)
        .retention(95 * DAY)
        .secret_shape(SECRETS)
        .sample("transaction.completed", r#"{"data":{"id":"txn_sample"}}"#)
}
