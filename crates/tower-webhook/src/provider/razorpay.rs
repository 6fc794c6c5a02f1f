use crate::auth::scheme::{Field, Scheme, TimeFormat};

provider! {
    /// Razorpay. Its retries keep the secret of the first attempt, so rotate with both for a day.
    Razorpay, "the webhook's secret", scheme
}

fn scheme() -> Scheme {
    Scheme::new("razorpay", "x-razorpay-signature")
        .id(Field::header("x-razorpay-event-id"))
        // The id is not signed, so a replayer could change it.
        .unique_body(|event| event.occurred_at().is_some())
        .event_type(Field::json("event"))
        .occurred_at(Field::last_in_json("created_at"), TimeFormat::Seconds)
        .sample("payment.captured", r#"{"entity":"event","payload":{"payment":{"entity":{"id":"$ID"}}},"created_at":1767225600}"#)
}
