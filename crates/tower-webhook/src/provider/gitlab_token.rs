use super::Sender;
use crate::auth::scheme::Field;
use crate::auth::{HeaderToken, Profile};
use crate::support::MIB;

sender! {
    /// GitLab, with its older secret token, which signs nothing. Prefer [`GitLab`](super::GitLab).
    ///
    /// Versions that send no `Idempotency-Key` have each request delivered.
    GitLabToken, "the webhook's secret token", sender
}

pub(super) const HEADERS: [&str; 4] =
    ["x-gitlab-event", "x-gitlab-event-uuid", "x-gitlab-webhook-uuid", "x-gitlab-instance"];

pub(super) fn event_type() -> Field {
    Field::json("object_kind").or(Field::json("event_name"))
}

fn sender() -> Sender {
    let profile = Profile::new("gitlab-token")
        .id(Field::header("idempotency-key"))
        .id_only_if(|event| event.header("idempotency-key").is_some())
        .event_type(event_type())
        .keep_headers(HEADERS)
        .body_limit(25 * MIB)
        .sample("push", r#"{"ref":"refs/heads/main"}"#);
    Sender::new(profile, HeaderToken::new("x-gitlab-token"))
}
