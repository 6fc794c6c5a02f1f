use crate::auth::SecretShape;
use crate::auth::scheme::{Field, Scheme, TimeFormat};

provider! {
    /// Linear. The type is the entity, such as `Issue`; `event.field("action")` refines it.
    Linear, "the webhook's signing secret", scheme
}

fn scheme() -> Scheme {
    Scheme::new("linear", "linear-signature")
        .timestamp(Field::last_in_json("webhookTimestamp"), TimeFormat::Millis)
        .id(Field::header("linear-delivery"))
        // The id is not signed, so a replayer could change it. The event's own time is in ms.
        .unique_body(|event| event.occurred_at().is_some())
        .attempt_member("webhookTimestamp")
        .event_type(Field::json("type"))
        .occurred_at(Field::json("createdAt"), TimeFormat::Rfc3339)
        .keep_headers(["linear-event"])
        .secret_shape(
            SecretShape::free_form()
                .prefixes(&["lin_wh_"])
                .lookalikes(&[("lin_api_", "a Linear API key")]),
        )
        .sample(
            "Issue",
            r#"{"action":"create","createdAt":"2026-01-01T00:00:00.000Z","data":{"id":"$ID"}}"#,
        )
}
