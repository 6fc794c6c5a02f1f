//! Senders that sign as Standard Webhooks does, and differ in their payloads or keys.

use super::gitlab_token;
use super::standard_webhooks::{
    PREFIXES, STANDARD_FIRST, SVIX_FIRST, hmac_key, keys, scheme, standard_provider,
};
use crate::auth::Secret;
use crate::auth::SecretShape;
use crate::auth::scheme::{Field, KeyRole, SignatureKey, TimeFormat};
use crate::support::{ConfigError, MIB};

standard_provider!(
    /// Svix, with `svix-` or `webhook-` headers.
    Svix,
    "the endpoint's `whsec_…` secret or `whpk_…` public key",
    scheme("svix", SVIX_FIRST).event_type(Field::json("type").or(Field::json("event_type"))),
    keys
);

standard_provider!(
    /// Clerk.
    Clerk,
    "the endpoint's signing secret (`whsec_…`)",
    scheme("clerk", SVIX_FIRST)
        .secret_shape(
            SecretShape::generated()
                .prefixes(PREFIXES)
                .lookalikes(&[("sk_", "a Clerk API key"), ("pk_", "a Clerk API key")])
        )
        .event_type(Field::last_in_json("type"))
        .occurred_at(Field::json("timestamp"), TimeFormat::Millis),
    keys
);

standard_provider!(
    /// Resend.
    Resend,
    "the webhook's signing secret (`whsec_…`)",
    scheme("resend", SVIX_FIRST)
        .secret_shape(
            SecretShape::generated().prefixes(PREFIXES).lookalikes(&[("re_", "a Resend API key")])
        )
        .occurred_at(Field::json("created_at"), TimeFormat::Rfc3339)
        .sample("email.delivered", r#"{"data":{"email_id":"sample"}}"#),
    keys
);

standard_provider!(
    /// OpenAI. The event's id is the `webhook-id` header, not the body's `id`.
    OpenAi,
    "the endpoint's signing secret (`whsec_…`)",
    scheme("openai", STANDARD_FIRST)
        .occurred_at(Field::json("created_at"), TimeFormat::Seconds)
        .secret_shape(
            SecretShape::generated().prefixes(PREFIXES).lookalikes(&[("sk-", "an OpenAI API key")])
        )
        .sample("response.completed", r#"{"object":"event","data":{"id":"resp_sample"}}"#),
    openai_keys
);

fn openai_keys(secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
    match secret.expose_bytes() {
        prefixed if prefixed.starts_with(b"whsec_") => keys(secret, role),
        as_is => Ok(vec![hmac_key(as_is)?]),
    }
}

standard_provider!(
    /// Polar. Its key is the secret's text; the decoded secret is accepted too, as in its own SDK.
    Polar,
    "the endpoint's secret",
    scheme("polar", STANDARD_FIRST)
        // Its older secrets were chosen by the user.
        .secret_shape(
            SecretShape::free_form()
                .prefixes(&["whsec_", "polar_whs_"])
                .lookalikes(&[("polar_oat_", "a Polar access token")])
        )
        .sample("order.paid", r#"{"data":{"id":"sample"}}"#),
    polar_keys
);

fn polar_keys(secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
    let mut both = vec![hmac_key(secret.expose_bytes())?];
    if secret.expose_bytes().starts_with(b"whsec_") {
        both.extend(keys(secret, role).unwrap_or_default());
    }
    Ok(both)
}

standard_provider!(
    /// GitLab, with a signing token. For its older secret token, see [`GitLabToken`](super::GitLabToken).
    GitLab,
    "the webhook's signing token (`whsec_…`)",
    scheme("gitlab", STANDARD_FIRST)
        .event_type(gitlab_token::event_type())
        .keep_headers(gitlab_token::HEADERS)
        .body_limit(25 * MIB)
        .sample("push", r#"{"ref":"refs/heads/main"}"#),
    keys
);

standard_provider!(
    /// Replicate. The type is the prediction's status. The body's `id` is the prediction's, and recurs.
    Replicate,
    "the account's signing secret (`whsec_…`)",
    scheme("replicate", STANDARD_FIRST)
        .event_type(Field::json("status"))
        .secret_shape(
            SecretShape::generated()
                .prefixes(PREFIXES)
                .lookalikes(&[("r8_", "a Replicate API token")])
        )
        .sample("succeeded", r#"{"id":"sample","output":null}"#),
    keys
);

standard_provider!(
    /// Supabase's Auth hooks. Each attempt has a new id, and most hooks read the handler's reply.
    Supabase,
    "the hook's secret (`v1,whsec_…`)",
    scheme("supabase", STANDARD_FIRST)
        .event_type(Field::json("metadata.name"))
        .occurred_at(Field::json("metadata.time"), TimeFormat::Rfc3339)
        .sample("before-user-created", r#"{"user":{"id":"sample"}}"#),
    keys
);

standard_provider!(
    /// Anthropic. The type is `data.type`, since `type` is always `event`.
    Anthropic,
    "the endpoint's signing secret (`whsec_…`)",
    scheme("anthropic", STANDARD_FIRST)
        .event_type(Field::json("data.type"))
        .occurred_at(Field::json("created_at"), TimeFormat::Rfc3339)
        .secret_shape(
            SecretShape::generated()
                .prefixes(PREFIXES)
                .lookalikes(&[("sk-", "an Anthropic API key")])
        )
        .sample("agent.archived", r#"{"type":"event"}"#),
    keys
);

standard_provider!(
    /// Dodo Payments.
    DodoPayments,
    "the endpoint's signing secret (`whsec_…`)",
    scheme("dodo-payments", STANDARD_FIRST).sample("payment.succeeded", r#"{"data":{}}"#),
    keys
);

standard_provider!(
    /// Lithic.
    Lithic,
    "the subscription's secret (`whsec_…`)",
    scheme("lithic", STANDARD_FIRST)
        .event_type(Field::json("event_type"))
        .sample("card.created", r#"{"card_token":"sample"}"#),
    keys
);
