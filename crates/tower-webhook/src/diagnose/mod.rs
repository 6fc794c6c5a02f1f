//! Finds out why a signature does not match, by undoing the usual causes until it does.
//!
//! This hashes the body dozens of times and tells what almost fits, so keep it off the request path.

mod body;

use std::error::Error;
use std::fmt;
use std::time::SystemTime;

use bytes::Bytes;
use futures_util::FutureExt;
use http::Request;

use crate::auth::scheme::{Encoding, KeyRole, Part, Scheme, SignatureKey};
use crate::auth::sender::AnyKey;
use crate::auth::{AuthError, Rejection, Secret, Verifier};
use crate::provider::{Sender, SenderOptions};
use crate::support::ConfigError;

/// What is wrong with a request, if anything. It displays as advice, and never shows a secret.
#[derive(Clone, Debug)]
pub struct Diagnosis {
    provider: &'static str,
    cause: Option<Cause>,
    /// What verification says once the cause, if there is one, is undone.
    rejection: Option<Rejection>,
    /// What the authenticator said of the rejection, if anything.
    detail: Option<String>,
}

/// The one change that makes a signature fit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Cause {
    /// The body gained a newline at its end.
    NewlineAdded,
    /// The body lost the newline at its end.
    NewlineRemoved,
    /// The body's line endings were converted between LF and CRLF.
    LineEndings,
    /// The body gained or lost a byte-order mark.
    ByteOrderMark,
    /// The JSON was parsed and written out again.
    Reserialised,
    /// The body is compressed, and the plain bytes were signed.
    Compressed,
    /// The signer decoded the secret, where this provider does not.
    SecretDecoded,
    /// The signer used the secret's text, where this provider decodes it.
    SecretNotDecoded,
    /// The signer's secret differs by a newline, quotes or the `whsec_` prefix.
    SecretSpelling,
    /// The signature is hex in place of base64, or the reverse.
    SignatureEncoding,
    /// Only the body was signed, where this provider signs more.
    OnlyBodySigned,
    /// The request is signed as the named provider signs.
    OtherProvider(&'static str),
    /// The signed URL has `http` in place of `https`, or the reverse.
    UrlScheme,
    /// The signed URL differs by a slash at its end.
    UrlSlash,
}

/// Verifies a request as of `now`, and explains a failure.
///
/// ```
/// use tower_webhook::diagnose::{Cause, diagnose};
/// use tower_webhook::{GitHub, Signer};
///
/// let signed = Signer::new(GitHub, "secret")?.request("{}").sign()?;
/// let saved_by_an_editor = signed.map(|_| "{}\n".into());
/// let diagnosis = diagnose(GitHub, "secret", &saved_by_an_editor, std::time::SystemTime::now())?;
/// assert_eq!(diagnosis.cause(), Some(Cause::NewlineAdded));
/// # Ok::<_, tower_webhook::ConfigError>(())
/// ```
///
/// # Errors
///
/// If the secret is unusable for this provider, and no other reading of it fits.
pub fn diagnose(
    provider: impl Into<Sender>,
    secret: impl Into<Secret>,
    request: &Request<Bytes>,
    now: SystemTime,
) -> Result<Diagnosis, ConfigError> {
    let (sender, secret) = (provider.into(), secret.into());
    sender.check()?;
    match Verifier::new(sender.clone(), secret.clone()) {
        Ok(verifier) => Ok(examine(&verifier, request, now)),
        Err(error) => with_other_readings(&sender, &secret, request, now).ok_or(error),
    }
}

/// Like [`diagnose`], with each of a verifier's secrets.
pub fn examine(verifier: &Verifier, request: &Request<Bytes>, now: SystemTime) -> Diagnosis {
    let sender = &verifier.sender;
    let attempt =
        |cause, request: &Request<Bytes>| Diagnosis::of(sender, cause, verifier, request, now);
    let as_given = attempt(None, request);
    // Another authenticator may call a service for each attempt.
    if as_given.signature_fits() || sender.scheme().is_none() {
        return as_given;
    }
    let other_secrets = || {
        let mut secrets = verifier.secrets.0.iter();
        secrets.find_map(|secret| with_other_readings(sender, secret, request, now))
    };
    body::originals(request.body(), sender.profile().body_limit)
        .map(|(cause, body)| attempt(Some(cause), &request.clone().map(|_| body)))
        .find(Diagnosis::signature_fits)
        .or_else(other_secrets)
        .unwrap_or(as_given)
}

/// Tries other readings of the secret and of the scheme.
fn with_other_readings(
    sender: &Sender,
    secret: &Secret,
    request: &Request<Bytes>,
    now: SystemTime,
) -> Option<Diagnosis> {
    let scheme = sender.scheme()?;
    other_providers(scheme, secret, true)
        .chain(other_keys(sender, scheme, secret))
        .chain(other_schemes(sender, scheme, secret))
        .chain(other_providers(scheme, secret, false))
        .map(|(cause, verifier)| Diagnosis::of(sender, Some(cause), &verifier, request, now))
        .find(Diagnosis::signature_fits)
}

fn other_keys(
    sender: &Sender,
    scheme: &Scheme,
    secret: &Secret,
) -> impl Iterator<Item = (Cause, Verifier)> {
    let text = secret.expose_text().unwrap_or_default();
    let bare = text.trim_prefix("whsec_");
    let decoded = [Encoding::Base64, Encoding::Hex].into_iter().filter_map(|encoding| {
        Some((Cause::SecretDecoded, encoding.decode_secret(bare).ok()?.to_vec()))
    });
    let spellings =
        [bare.into(), format!("whsec_{text}"), format!("{text}\n"), format!("{text}\r\n")];
    let spelled = spellings.into_iter().chain([text.trim_matches(['"', '\'']).into()]);
    let uses_text = Verifier::new(sender.clone(), secret.clone()).is_ok_and(|given| {
        let as_text = SignatureKey::new(scheme.kinds[0].1, text.as_bytes(), KeyRole::Verify);
        as_text.is_ok_and(|as_text| {
            given.keys[0].1.get::<SignatureKey>().sign(&[]) == as_text.sign(&[])
        })
    });
    let undecoded = if uses_text { vec![] } else { vec![text, bare] };
    let candidates: Vec<_> = undecoded
        .into_iter()
        .map(|text| (Cause::SecretNotDecoded, text.into()))
        .chain(decoded)
        .chain(spelled.map(|text| (Cause::SecretSpelling, text.into_bytes())))
        .collect();
    candidates.into_iter().filter_map(|(cause, bytes)| {
        let key = SignatureKey::new(scheme.kinds[0].1, &bytes, KeyRole::Verify).ok()?;
        Some((
            cause,
            Verifier {
                keys: [(0, AnyKey::new(key))].into(),
                ..Verifier::without_keys(sender.clone())
            },
        ))
    })
}

fn other_schemes(
    sender: &Sender,
    scheme: &Scheme,
    secret: &Secret,
) -> impl Iterator<Item = (Cause, Verifier)> {
    let other_encoding = match scheme.encoding {
        Encoding::Hex => Encoding::Base64,
        Encoding::Base64 | Encoding::Base64Url => Encoding::Hex,
    };
    let mut schemes = vec![
        (Cause::SignatureEncoding, scheme.clone().encoding(other_encoding)),
        (Cause::OnlyBodySigned, scheme.clone().signed([Part::Body])),
    ];
    if let Some(url) = scheme.url.as_ref().map(|url| url.with_query(None)) {
        let (base, query) = url.split_at(url.find('?').unwrap_or(url.len()));
        let other_scheme = match url.strip_prefix("https") {
            Some(rest) => format!("http{rest}"),
            None => url.replacen("http", "https", 1),
        };
        let other_end =
            base.strip_suffix('/').map_or_else(|| format!("{base}/"), String::from) + query;
        for (cause, url) in [(Cause::UrlScheme, other_scheme), (Cause::UrlSlash, other_end)] {
            schemes.push((cause, scheme.clone().public_url(&url)));
        }
    }
    let given = Verifier::new(sender.clone(), secret.clone()).ok();
    schemes.into_iter().filter_map(move |(cause, scheme)| {
        Some((cause, Verifier { sender: sender.with_scheme(scheme)?, ..given.clone()? }))
    })
}

/// Those with other header names explain a failure best. Those with the same names differ only in
/// their key or encoding, which other causes put more exactly.
fn other_providers(
    scheme: &Scheme,
    secret: &Secret,
    other_headers: bool,
) -> impl Iterator<Item = (Cause, Verifier)> {
    let public_url = scheme.url.as_ref().map(|url| url.with_query(None));
    let options = SenderOptions { public_url, ..SenderOptions::default() };
    let is_ours = |header| scheme.headers.contains(&header);
    Sender::names()
        .filter_map(move |name| Sender::named(name, &options).ok())
        .filter(move |other| {
            other
                .scheme()
                .is_some_and(|other| other.headers.iter().cloned().any(is_ours) != other_headers)
        })
        .filter_map(|other| {
            Some((Cause::OtherProvider(other.name()), Verifier::new(other, secret.clone()).ok()?))
        })
}

impl Diagnosis {
    fn of(
        sender: &Sender,
        cause: Option<Cause>,
        verifier: &Verifier,
        request: &Request<Bytes>,
        now: SystemTime,
    ) -> Self {
        let verified = verifier.verify_async(request, now).now_or_never();
        let error = verified.map_or(Some(Rejection::Unavailable.into()), Result::err);
        Self {
            provider: sender.name(),
            cause,
            rejection: error.as_ref().map(AuthError::rejection),
            detail: error.as_ref().and_then(Error::source).map(ToString::to_string),
        }
    }

    /// Whether the request is authentic and fresh as it is.
    pub fn is_valid(&self) -> bool {
        self.cause.is_none() && self.rejection.is_none()
    }

    /// The change that makes the signature fit, if one is needed and was found.
    pub fn cause(&self) -> Option<Cause> {
        self.cause
    }

    fn signature_fits(&self) -> bool {
        matches!(
            self.rejection,
            None | Some(Rejection::StaleTimestamp { .. } | Rejection::FutureTimestamp { .. })
        )
    }

    fn mixed_up_secrets(&self) -> &'static str {
        match self.provider {
            "stripe" => {
                "The secret that `stripe listen` prints (CLI) is not the endpoint's secret in the \
                 Dashboard, and each endpoint has different secrets in test and live mode."
            }
            "github" => {
                "Each repository, organization and app webhook has its own secret; a token is not one."
            }
            "shopify" => {
                "An app's webhooks use its client secret; those made in a shop's admin use the key shown there."
            }
            "slack" => "Use the app's signing secret, not its client secret or verification token.",
            "twilio" => {
                "Use the auth token of the account or subaccount that sent it, not an API key, and check the URL."
            }
            "mailgun" => "Use the webhook signing key, not an API key.",
            "notion" => "Use the subscription's verification token, not the integration's secret.",
            "paystack" => "Use the secret key of the same mode, test or live.",
            "meta" => "Use the app secret, not the verify token or an access token.",
            _ => {
                "Each endpoint has its own secret, a CLI's differs from the dashboard's, test and \
                 live mode differ, and an API key is not a signing secret."
            }
        }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let (None, Some(detail)) = (self.cause, &self.detail) {
            return write!(
                f,
                "The request is not one that {} would send: {detail}.",
                self.provider
            );
        }
        match (self.cause, self.rejection) {
            (None, None) => f.write_str("The signature is valid."),
            (Some(cause), None) => write!(f, "The signature does not match: {cause}."),
            (Some(cause), Some(late)) => {
                write!(f, "The signature does not match: {cause}. With that undone, it is {late}.")
            }
            (None, Some(late)) if self.signature_fits() => {
                write!(
                    f,
                    "The signature is right, but its timestamp is not: the request is {late}."
                )
            }
            (None, Some(Rejection::SignatureMismatch)) => write!(
                f,
                "The signature does not match, and no usual change to the request makes it. \
                 The secret is probably the wrong one. {}",
                self.mixed_up_secrets()
            ),
            (None, Some(rejection)) => {
                write!(f, "The request is not signed as {} signs: {rejection}.", self.provider)
            }
        }
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OtherProvider(name) => write!(f, "{}, `{name}`", self.as_str()),
            _ => f.write_str(self.as_str()),
        }
    }
}

impl Cause {
    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::NewlineAdded => "a newline was added to the end of the body after it was signed",
            Self::NewlineRemoved => {
                "a newline was removed from the end of the body after it was signed"
            }
            Self::LineEndings => "the body's line endings were converted between LF and CRLF",
            Self::ByteOrderMark => {
                "a byte-order mark (BOM) was added to the body, or removed from it"
            }
            Self::Reserialised => {
                "the JSON was re-serialised after it was signed; verify the raw bytes"
            }
            Self::Compressed => {
                "the body is compressed (gzip or deflate); decompress it before verifying"
            }
            Self::SecretDecoded => {
                "it was signed with the secret decoded, but this provider uses its text as it is"
            }
            Self::SecretNotDecoded => {
                "it was signed with the secret not decoded, but this provider decodes it"
            }
            Self::SecretSpelling => {
                "the signer's secret differs from this one by a newline, quotes or the `whsec_` prefix"
            }
            Self::SignatureEncoding => {
                "the signature is written in hex where base64 is expected, or the reverse"
            }
            Self::OnlyBodySigned => {
                "only the body was signed, but this provider's scheme signs more"
            }
            Self::OtherProvider(_) => "it fits another provider's scheme",
            Self::UrlScheme => {
                "the signed URL has http where the public URL has https, or the reverse"
            }
            Self::UrlSlash => "the signed URL differs from the public URL by a trailing slash",
        }
    }
}
