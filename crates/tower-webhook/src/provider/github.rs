use crate::auth::scheme::{Field, Scheme};
use crate::support::MIB;

provider! {
    /// GitHub, with JSON or form bodies.
    ///
    /// The event's type is the `X-GitHub-Event` header, such as `issues`; `event.field("action")`
    /// refines it. GitHub never retries, so receive its events into an inbox.
    GitHub, "the webhook's secret", scheme
}

fn scheme() -> Scheme {
    Scheme::new("github", "x-hub-signature-256")
        .prefix("sha256=")
        .id(Field::header("x-github-delivery"))
        // One action reaches each app and each hook under the same delivery id.
        .id_scope(Field::header("x-github-hook-id"))
        .event_type(Field::header("x-github-event"))
        .keep_headers([
            "x-github-hook-installation-target-id",
            "x-github-hook-installation-target-type",
            "x-github-enterprise-host",
        ])
        .body_limit(25 * MIB)
        .sample("ping", r#"{"zen":"Sample event.","hook_id":1}"#)
}
