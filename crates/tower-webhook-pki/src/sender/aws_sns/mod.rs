mod envelope;

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use http::{Request, Response};
use tower_webhook::auth::{
    Answer, AuthError, Authenticator, Delivery, Field, KeyRole, Profile, Proof, SecretShape,
    TimeFormat,
};
use tower_webhook::{BoxError, ConfigError, Coverage, Event, Secret, Sender};

use self::envelope::Envelope;
use super::{
    Keys, account, base64_signature, body_object, is_id, random_id, rfc3339, set_header, timestamp,
    unknown_key,
};
use crate::TestKey;
use crate::keys::{Algorithm, PublicKey, Source, certificate, ok_body};
use crate::refuse::{malformed, mismatch, missing, require};

const NOTIFICATION: &str = "Notification";
const SUBSCRIBED: &str = "SubscriptionConfirmation";
const UNSUBSCRIBED: &str = "UnsubscribeConfirmation";

/// Amazon SNS, which also carries SES, S3 and CloudWatch events. In place of a secret it takes the
/// **topic's ARN**.
///
/// A subscription to that topic is confirmed by itself. What was published is the event's field
/// `Message`. `MessageAttributes` and `UnsubscribeURL` are not signed, and neither is raw delivery.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct AwsSns {
    keys: Keys,
}

fetches_keys!(AwsSns);

impl From<AwsSns> for Sender {
    fn from(sns: AwsSns) -> Self {
        let profile = Profile::new("aws-sns")
            .id(Field::json("MessageId"))
            .event_type(Field::json("Type"))
            .occurred_at(Field::json("Timestamp"), TimeFormat::Rfc3339)
            // The time is that of publishing, and a throttled subscription falls behind it.
            .retry_window(Duration::from_hours(24))
            .secret_shape(SecretShape::generated())
            .sample(NOTIFICATION, r#"{"Message":"{}"}"#);
        Self::new(profile, sns)
    }
}

impl Authenticator for AwsSns {
    type Key = String;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<String>, ConfigError> {
        let wanted = "its topic's ARN, such as arn:aws:sns:eu-west-1:123456789012:orders";
        account(secret, |arn| origin(arn).is_some(), wanted)
    }

    async fn authenticate(&self, request: Delivery<'_>, arn: &String) -> Result<Proof, AuthError> {
        if request.headers().get("x-amz-sns-rawdelivery").is_some_and(|raw| raw == "true") {
            return Err(missing("raw message delivery is not signed; turn it off"));
        }
        let envelope = Envelope::parse(request.body())?;
        let signature =
            envelope.get("Signature").ok_or_else(|| missing("the body is not signed"))?;
        let signature = base64_signature(signature)?;
        if ![NOTIFICATION, SUBSCRIBED, UNSUBSCRIBED].contains(&envelope.text("Type")) {
            return Err(malformed("the message's type is unknown"));
        }
        let algorithm = match envelope.text("SignatureVersion") {
            "1" => Algorithm::RsaSha1,
            "2" => Algorithm::RsaSha256,
            _ => return Err(malformed("the signature's version is unknown")),
        };
        let signed_at = rfc3339(envelope.text("Timestamp"))?;
        require(envelope.text("TopicArn") == arn, "it is for another topic")?;
        let url = certificate_url(arn, envelope.text("SigningCertURL")).ok_or_else(|| {
            mismatch("the certificate is not at the SNS host of the topic's region")
        })?;
        let source = Source::at(&url, read_certificate);
        let key = self.keys.cache.find(source, |key| key.algorithm == algorithm).await?;
        let key = key.ok_or_else(unknown_key)?;
        key.verify_pieces(envelope.signed_pieces(), &signature)?;
        key.check_dates(signed_at)?;
        Ok(Proof::new(Coverage::Part).signed_at(signed_at))
    }

    fn handshake<'a>(&'a self, event: &'a Event, arn: &'a String) -> Option<Answer<'a>> {
        (event.event_type()? == SUBSCRIBED).then(|| {
            Answer::after(async move {
                // `SubscribeURL` says the same, but no address is ever taken from a request.
                let token = event.field("Token").filter(|token| is_id(token, 2048, b""));
                let (origin, token) =
                    origin(arn).zip(token).ok_or("the token is not SNS's kind")?;
                let url =
                    format!("{origin}/?Action=ConfirmSubscription&TopicArn={arn}&Token={token}");
                ok_body(&self.keys.cache.call(&url).await?)?;
                tracing::info!(topic = arn, "confirmed the SNS subscription");
                Ok(Response::default())
            })
        })
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        arn: &String,
        time: SystemTime,
    ) -> Result<(), ConfigError> {
        let mut fields = body_object(request)?;
        fields.entry("Type").or_insert(NOTIFICATION.into());
        fields.entry("MessageId").or_insert(random_id().into());
        if fields["Type"] == SUBSCRIBED {
            fields.entry("Token").or_insert(random_id().into());
        }
        let origin = origin(arn).unwrap_or_default();
        fields.extend(
            [
                ("TopicArn", arn.clone()),
                ("Timestamp", format!("{:.3}", timestamp(time))),
                ("SignatureVersion", "2".into()),
                ("Signature", String::new()),
                (
                    "SigningCertURL",
                    format!("{origin}/SimpleNotificationService-{}.pem", TestKey::ID),
                ),
            ]
            .map(|(name, value)| (name.into(), value.into())),
        );
        let envelope = Envelope::parse(&envelope::write(&fields)).map_err(|_| {
            ConfigError::new(r#"the body must be an SNS message, such as {"Message":"text"}"#)
        })?;
        let signed = envelope.signed_pieces().collect::<Vec<_>>().concat();
        fields["Signature"] = STANDARD.encode(self.keys.signer()?.sign_rsa(&signed)).into();
        *request.body_mut() = envelope::write(&fields).into();
        set_header(request, "x-amz-sns-message-type", envelope.text("Type"))
    }
}

/// The one host that serves a topic, if this is a topic's ARN.
fn origin(arn: &str) -> Option<String> {
    let ["arn", partition, "sns", region, account, topic] = *arn.split(':').collect::<Vec<_>>()
    else {
        return None;
    };
    let domain = match partition {
        "aws" | "aws-us-gov" => "amazonaws.com",
        "aws-cn" => "amazonaws.com.cn",
        _ => return None,
    };
    // With a tenant's ARN, a "region" such as `s3-us-west-2` would name a stranger's bucket.
    let (place, number) = region.rsplit_once('-')?;
    let is_region = is_id(region, 32, b"-")
        && place.split('-').all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
        && place.find('-') == Some(2)
        && number.parse::<u8>().is_ok();
    let is_account = account.len() == 12 && account.bytes().all(|byte| byte.is_ascii_digit());
    (is_region && is_account && is_id(topic, 256, b"-_"))
        .then(|| ["https://sns.", region, ".", domain].concat())
}

fn certificate_url(arn: &str, claimed: &str) -> Option<String> {
    const FILE: &str = "/SimpleNotificationService-";
    let origin = origin(arn)?;
    let id = claimed.strip_prefix(&origin)?.strip_circumfix(FILE, ".pem")?;
    is_id(id, 64, b"").then(|| [&origin, FILE, id, ".pem"].concat())
}

fn read_certificate(reply: &Response<Bytes>) -> Result<Vec<PublicKey>, BoxError> {
    let certificate = certificate(reply)?;
    let algorithms = [Algorithm::RsaSha1, Algorithm::RsaSha256].into_iter();
    algorithms.map(|algorithm| PublicKey::certified(algorithm, &certificate)).collect()
}
