use std::fmt;

use reqwest::{Method, StatusCode};
use serde::Deserialize;
use tower_webhook::Secret;
use url::Url;

use super::{Scope, Style};
use crate::api::{Api, Base, Bearer, Reply, is_name};
use crate::retry::{Failure, Retry};
use crate::{Error, transport};

/// The v2 API and an organization's key demand a version. It does not change how an event reads.
const VERSION: &str = "2026-12-16.endive";

/// Stripe's API, with one key. A restricted key that may read events is enough.
#[derive(Clone)]
pub struct StripeApi {
    api: Api,
    key: Bearer,
    /// Unknown for a key whose prefix names no mode.
    is_live: Option<bool>,
    /// Such a key has no events of its own, so each request needs a [`Scope::Context`].
    pub(super) is_organizations: bool,
}

impl StripeApi {
    /// Where Stripe's API is.
    pub const BASE: &str = "https://api.stripe.com";

    /// A client with a secret key (`sk_…`), a restricted one (`rk_…`) or an organization's (`sk_org…`).
    ///
    /// # Errors
    ///
    /// If the key is of another kind, or the system has no CA certificates.
    pub fn new(key: impl Into<Secret>) -> Result<Self, Error> {
        Self::with_api_base(key, Self::BASE)
    }

    /// A client for a proxy or a mock at `base`. The key is sent nowhere else.
    ///
    /// # Errors
    ///
    /// As [`new`](Self::new), and if `base` is neither `https` nor on loopback.
    pub fn with_api_base(key: impl Into<Secret>, base: &str) -> Result<Self, Error> {
        let key = key.into();
        let mut words = key.expose_bytes().split(|&byte| byte == b'_');
        let mistake = match words.next() {
            Some(b"whsec") => Some("a webhook signing secret"),
            Some(b"pk") => Some("a publishable key"),
            _ => None,
        };
        if let Some(mistake) = mistake {
            return Err(Error::new(format_args!(
                "the Stripe API key is {mistake}; use a key that starts with `rk_` or `sk_`"
            )));
        }
        let is_live = words.find(|word| matches!(*word, b"live" | b"test")).map(|w| w == b"live");
        let is_organizations = key.expose_bytes().starts_with(b"sk_org");
        let key = Bearer::new("the Stripe API key", &key)?;
        Ok(Self { api: Api::new(Base::parse(base)?)?, key, is_live, is_organizations })
    }

    pub(super) fn can_read_mode(&self, is_live: bool) -> bool {
        self.is_live.is_none_or(|key_is_live| key_is_live == is_live)
    }

    pub(super) fn url(&self, link: &str) -> Result<Url, Error> {
        self.api.base.join(link)
    }

    /// One attempt. `None` is Stripe's word that it has no such thing.
    pub(super) async fn get(
        &self,
        url: &Url,
        style: Style,
        scope: &Scope,
    ) -> Result<Option<Reply>, Failure> {
        let version = ("stripe-version", VERSION);
        let headers = match scope {
            Scope::Own if style == Style::Thin => vec![version],
            Scope::Own => vec![],
            Scope::Account(account) => vec![("stripe-account", &account[..])],
            Scope::Context(context) => vec![("stripe-context", &context[..]), version],
        };
        let reply = self.api.send(Method::GET, url, &self.key, &headers).await?;
        if reply.status.is_success() {
            return Ok(Some(reply));
        }
        let refusal = reply.json::<ErrorReply>().map_or_default(|reply| reply.error);
        // A 404 without a code is a proxy's, or is about the path.
        if reply.status == StatusCode::NOT_FOUND && refusal.code.is_some() {
            return Ok(None);
        }
        Err(refusal.explain(&reply, scope.id()))
    }
}

impl fmt::Debug for StripeApi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StripeApi").field("base", &self.api.base).finish_non_exhaustive()
    }
}

/// An account's id, or several joined by slashes in a context.
pub(super) fn is_account(text: &str) -> bool {
    is_name(text, "_/")
}

#[derive(Deserialize)]
struct ErrorReply {
    error: Refusal,
}

/// Stripe's `message` is left unread, because it quotes part of the key.
#[derive(Default, Deserialize)]
struct Refusal {
    code: Option<String>,
    param: Option<String>,
}

impl Refusal {
    fn explain(&self, reply: &Reply, account: Option<&str>) -> Failure {
        let status = reply.status.as_u16();
        let is_throttled = status == 429 || self.code.as_deref() == Some("rate_limit");
        let is_passing = is_throttled || status == 409 || status >= 500;
        let advice = match (status, account) {
            _ if is_throttled => "it is limiting the rate of requests".into(),
            _ if is_passing => "it has a fault of its own".into(),
            (401, _) => "the API key is wrong, expired or revoked".into(),
            (403, None) => "give the API key permission to read events".into(),
            (403, Some(account)) => format!(
                "check that {account} is connected, and that the API key may read its events"
            ),
            (400, _) if self.param.as_ref().is_some_and(|param| param.starts_with("type")) => {
                "check the spelling of the event types".into()
            }
            (400, _) => {
                "check the account and the times; Stripe's request log has the cause".into()
            }
            _ => "check the API base".to_owned(),
        };
        let should_retry = transport::header(&reply.headers, "stripe-should-retry")
            .and_then(|value| value.parse().ok());
        let retry = if should_retry.unwrap_or(is_passing) {
            Retry::After(transport::retry_after(&reply.headers).unwrap_or_default())
        } else {
            Retry::Never
        };
        retry.because(format_args!("Stripe answered {status}: {advice}"))
    }
}
