use std::borrow::Cow;

use super::Provider;
use crate::auth::SecretShape;
use crate::auth::scheme::{Encoding, Field, Scheme, TimeFormat};

const KEPT: [&str; 8] = [
    "event-id",
    "shop-domain",
    "api-version",
    "name",
    "action",
    "handle",
    "resource-id",
    "sub-topic",
];

/// Shopify, with or without the `X-` on its headers.
///
/// The id is the webhook id. `event.header("x-shopify-event-id")` is shared by the deliveries of one
/// merchant action, so it is for correlation. No header is signed, not even the shop's domain.
#[derive(Clone, Copy, Debug)]
pub struct Shopify;

verifier!(Shopify, "the app's client secret");

impl Provider for Shopify {
    fn scheme(&self) -> Scheme {
        let header = |name| {
            Field::header(&format!("x-shopify-{name}"))
                .or(Field::header(&format!("shopify-{name}")))
        };
        let kept = KEPT.map(|name| [format!("x-shopify-{name}"), format!("shopify-{name}")]);
        Scheme::new("shopify", "x-shopify-hmac-sha256")
            .or_header("shopify-hmac-sha256")
            .encoding(Encoding::Base64)
            .id(header("webhook-id"))
            .event_type(header("topic"))
            .occurred_at(header("triggered-at"), TimeFormat::Rfc3339)
            .keep_headers(kept.iter().flatten().map(String::as_str))
            .secret_shape(
                SecretShape::generated().lookalikes(&[("shpat_", "a Shopify access token")]),
            )
            .sample("orders/create", r#"{"id":1}"#)
    }

    // The same secret signs session tokens, and queries to which a stranger can add parameters. So
    // an event must be a JSON object or XML, from its first byte to its last. Parameters are sorted
    // for signing: a name that starts with a space or `[` comes before `shop`, and `{` after it.
    fn signed_body<'a>(&self, _: Option<&str>, body: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        matches!(body.trim_ascii_end(), [b'{', .., b'}'] | [b'<', .., b'>']).then_some(body.into())
    }
}
