use crate::auth::scheme::{Field, Scheme};

provider! {
    /// Lemon Squeezy. It has no event id: the body, which holds its object's time of change, tells a repeat.
    LemonSqueezy, "the webhook's signing secret", scheme
}

fn scheme() -> Scheme {
    Scheme::new("lemon-squeezy", "x-signature")
        .unique_body(|event| event.mentions("\"updated_at\""))
        .event_type(Field::json("meta.event_name"))
        .keep_headers(["x-event-name"])
        .sample("order_created", r#"{"data":{"type":"orders","id":"1"}}"#)
}
