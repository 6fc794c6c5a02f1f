use std::time::SystemTime;

use bytes::Bytes;
use http::Request;
use serde_json::json;
use serde_json::value::RawValue;

use super::Sender;
use crate::auth::scheme::{Encoding, Field, KeyRole, Scheme, SignatureKey, TimeFormat};
use crate::auth::signer::edit_json;
use crate::auth::{
    AuthError, Authenticator, Delivery, Profile, Proof, Rejection, Secret, SecretShape,
};
use crate::event::json::text_at;
use crate::event::{Coverage, Event, PayloadError, members};
use crate::support::{ConfigError, MIB};

const ITEM: &str = "notificationItems.0.NotificationRequestItem";

sender! {
    /// Adyen's standard webhooks, in JSON. The type is the `eventCode`.
    ///
    /// Adyen signs only eight fields. Act on [`signed_fields`](Self::signed_fields), and take the rest
    /// of the body as unverified.
    Adyen, "the webhook's HMAC key", sender
}

provider! {
    /// Adyen's platform and management webhooks, whose whole body is signed.
    AdyenPlatform, "the webhook's HMAC key", platform_scheme
}

impl Adyen {
    /// The part of an event that its signature covers.
    ///
    /// # Errors
    ///
    /// If the body is not one of Adyen's standard webhooks.
    pub fn signed_fields(event: &Event) -> Result<AdyenFields, PayloadError> {
        Ok(read(event.body()).map_err(|_| PayloadError::missing(ITEM))?.0)
    }
}

/// What Adyen signs of a standard webhook. Text that the body lacks is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AdyenFields {
    /// Adyen's reference for the payment or the modification.
    pub psp_reference: String,
    /// For a modification, the payment's `psp_reference`.
    pub original_reference: String,
    /// Your merchant account.
    pub merchant_account_code: String,
    /// Your own reference.
    pub merchant_reference: String,
    /// The amount, in minor units.
    pub value: Option<i64>,
    /// The amount's currency.
    pub currency: String,
    /// What was attempted, such as `AUTHORISATION`.
    pub event_code: String,
    /// Whether it succeeded. A refused payment is an `AUTHORISATION` too.
    pub success: bool,
}

impl AdyenFields {
    fn signed_text(&self) -> String {
        let value = self.value.map_or_default(|value| value.to_string());
        let success = if self.success { "true" } else { "false" };
        [
            &self.psp_reference,
            &self.original_reference,
            &self.merchant_account_code,
            &self.merchant_reference,
            &value,
            &self.currency,
            &self.event_code,
            success,
        ]
        .join(":")
    }
}

fn sender() -> Sender {
    let id = |event: &Event| {
        let AdyenFields { psp_reference, event_code, success, .. } =
            Adyen::signed_fields(event).ok()?;
        Some(format!("{psp_reference}:{event_code}:{success}"))
    };
    let profile = Profile::new("adyen")
        .id(Field::computed(id))
        // A retry may differ in what is not signed, and a replayer can change it.
        .id_scope(Field::computed(|event| Some(Adyen::signed_fields(event).ok()?.signed_text())))
        .event_type(Field::json("notificationItems.0.NotificationRequestItem.eventCode"))
        .occurred_at(
            Field::json("notificationItems.0.NotificationRequestItem.eventDate"),
            TimeFormat::Rfc3339,
        )
        // The body is parsed before it is authenticated.
        .body_limit(MIB)
        .secret_shape(SECRETS)
        .sample("AUTHORISATION", SAMPLE);
    Sender::new(profile, SignedItem)
}

fn platform_scheme() -> Scheme {
    Scheme::new("adyen-platform", "hmacsignature")
        .encoding(Encoding::Base64)
        .secret_encoding(Encoding::Hex)
        .unique_body(|event| event.occurred_at().is_some() || event.mentions("\"sequenceNumber\""))
        .event_type(Field::last_in_json("type"))
        .occurred_at(
            Field::last_in_json("timestamp").or(Field::json("createdAt")),
            TimeFormat::Rfc3339,
        )
        .secret_shape(SECRETS)
        .sample("balancePlatform.transfer.created", r#"{"data":{"id":"$ID"}}"#)
}

const SECRETS: SecretShape = SecretShape::generated().lookalikes(&[("AQE", "an Adyen API key")]);

const SAMPLE: &str = r#"{"live":"false","notificationItems":[{"NotificationRequestItem":{
    "pspReference":"$ID","merchantAccountCode":"Sample","merchantReference":"order-1",
    "amount":{"value":1000,"currency":"EUR"},"success":"true"}}]}"#;

struct SignedItem;

impl Authenticator for SignedItem {
    type Key = SignatureKey;

    fn keys(&self, secret: &Secret, role: KeyRole) -> Result<Vec<SignatureKey>, ConfigError> {
        Ok(vec![platform_scheme().key(secret, role)?])
    }

    async fn authenticate(
        &self,
        request: Delivery<'_>,
        key: &SignatureKey,
    ) -> Result<Proof, AuthError> {
        let (fields, signature) = read(request.body())?;
        let unsigned =
            || AuthError::new(Rejection::MissingSignature, "the item has no `hmacSignature`");
        let signature = signature.ok_or_else(unsigned)?;
        if !key.has_made(fields.signed_text().as_bytes(), &signature, Encoding::Base64) {
            return Err(Rejection::SignatureMismatch.into());
        }
        Ok(Proof::new(Coverage::Part))
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &SignatureKey,
        _: SystemTime,
    ) -> Result<(), ConfigError> {
        let fields = read(request.body()).ok();
        edit_json(request, "JSON with one item in `notificationItems`", |body| {
            let signature =
                Encoding::Base64.encode(&key.sign(&[fields?.0.signed_text().as_bytes()])?);
            let item = body.pointer_mut("/notificationItems/0/NotificationRequestItem")?;
            let more = item.as_object_mut()?.entry("additionalData").or_insert(json!({}));
            more.as_object_mut()?.insert("hmacSignature".into(), signature.into());
            Some(())
        })
    }
}

/// The request's one item, and its signature.
fn read(body: &[u8]) -> Result<(AdyenFields, Option<String>), AuthError> {
    let malformed = |cause| AuthError::new(Rejection::MalformedSignature, cause);
    match members::array(body, "notificationItems").as_deref() {
        None => Err(AuthError::new(
            Rejection::MissingSignature,
            "the body is not JSON with `notificationItems`; choose the method JSON in Adyen",
        )),
        Some([item]) => {
            read_item(item).ok_or_else(|| malformed("a signed field is repeated or misshapen"))
        }
        // Adyen sends one. With several, items that were captured could be combined into new requests.
        Some(_) => Err(malformed("a request must have exactly one item")),
    }
}

fn read_item(wrapper: &RawValue) -> Option<(AdyenFields, Option<String>)> {
    let [item] = members::unambiguous(wrapper.get().as_bytes(), ["NotificationRequestItem"])?;
    let [psp, original, account, reference, amount, code, success, more] = members::unambiguous(
        item?.get().as_bytes(),
        [
            "pspReference",
            "originalReference",
            "merchantAccountCode",
            "merchantReference",
            "amount",
            "eventCode",
            "success",
            "additionalData",
        ],
    )?;
    let amount = amount.map(RawValue::get).filter(|amount| *amount != "null").unwrap_or("{}");
    let [value, currency] = members::unambiguous(amount.as_bytes(), ["value", "currency"])?;
    // Fields are joined with colons, unescaped. If two could hold one, text could move between them.
    let plain = |field| text(field).filter(|text| !text.contains(':'));
    let fields = AdyenFields {
        psp_reference: plain(psp)?,
        original_reference: plain(original)?,
        merchant_account_code: plain(account)?,
        merchant_reference: text(reference)?,
        value: serde_json::from_str(value.map_or("null", RawValue::get)).ok()?,
        currency: plain(currency)?,
        event_code: plain(code)?,
        // A boolean is refused: `true` would sign the same, but differ from "true" in a handler.
        success: text(success)?.parse().ok()?,
    };
    Some((fields, more.and_then(|more| text_at(more.get().as_bytes(), "hmacSignature"))))
}

fn text(field: Option<&RawValue>) -> Option<String> {
    let text: Option<String> = serde_json::from_str(field.map_or("null", RawValue::get)).ok()?;
    Some(text.unwrap_or_default())
}
