//! The one way by which a credential leaves: to the configured base, and nowhere else.

use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use jiff::Timestamp;
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use reqwest::redirect::Policy;
use reqwest::{Client, Method, StatusCode};
use serde::Deserialize;
use tower_webhook::Secret;
use url::Url;

use crate::retry::{Failure, Retry};
use crate::{Error, transport};

const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 5;
const MAX_REPLY_MIB: usize = 64;
const MAX_PAGES: usize = 100_000;

/// An API's root, ending in a slash.
#[derive(Clone)]
pub(crate) struct Base(Url);

impl Base {
    pub(crate) fn parse(text: &str) -> Result<Self, Error> {
        let mut url = transport::parse_url("the API base", text)?;
        if url.scheme() == "http" && !transport::is_loopback(&url) {
            return Err(Error::new(
                "the API base must use https://, unless it is on loopback: credentials go there",
            ));
        }
        if url.authority().contains('@') || url.query().or(url.fragment()).is_some() {
            return Err(Error::new("the API base must have no user, password, query or fragment"));
        }
        url.set_path(&format!("{}/", url.path().trim_end_matches('/')));
        Ok(Self(url))
    }

    /// Takes a path below the base, or a whole URL that a reply named.
    pub(crate) fn join(&self, link: &str) -> Result<Url, Error> {
        let url = self.0.join(link.trim_prefix('/'));
        url.map_err(|_| self.led_outside())
    }

    fn contains(&self, url: &Url) -> bool {
        url.as_str().starts_with(self.0.as_str())
    }

    fn led_outside(&self) -> Error {
        Error::new(format_args!(
            "a redirect or next-page link leads outside {}, where no credential is sent; \
             set the API base to the service's own address",
            self.0
        ))
    }
}

impl fmt::Debug for Base {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_str().fmt(f)
    }
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) base: Base,
    client: Client,
}

impl Api {
    pub(crate) fn new(base: Base) -> Result<Self, Error> {
        // GitHub redirects requests for a repository that was renamed.
        let allowed = base.clone();
        let redirects = Policy::custom(move |attempt| {
            if allowed.contains(attempt.url()) {
                Policy::limited(MAX_REDIRECTS).redirect(attempt)
            } else {
                attempt.stop()
            }
        });
        // Calls are few, so each gets a new connection. One that was kept may have died in silence,
        // as they do while a serverless process is frozen.
        let client = transport::client(&base.0, |client| {
            client.redirect(redirects).timeout(TIMEOUT).pool_max_idle_per_host(0)
        })?;
        Ok(Self { base, client })
    }

    pub(crate) async fn send(
        &self,
        method: Method,
        url: &Url,
        credential: &Bearer,
        headers: &[(&'static str, &str)],
    ) -> Result<Reply, Failure> {
        if !self.base.contains(url) {
            return Err(self.base.led_outside().into());
        }
        let request = self.client.request(method, url.clone()).header(AUTHORIZATION, &credential.0);
        let request =
            headers.iter().fold(request, |request, &(name, value)| request.header(name, value));
        let no_answer = |error| transport::no_answer(url, error);
        let mut response = request.send().await.map_err(no_answer)?;
        if response.status().is_redirection() {
            return Err(self.base.led_outside().into());
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(no_answer)? {
            if body.len() + chunk.len() > MAX_REPLY_MIB << 20 {
                return Err(Retry::Never.because(format_args!(
                    "the API's reply is over {MAX_REPLY_MIB} MiB; check the API base"
                )));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = std::mem::take(response.headers_mut());
        Ok(Reply { status: response.status(), headers, body })
    }
}

/// An `Authorization` header, which `Debug` hides.
#[derive(Clone, Debug)]
pub(crate) struct Bearer(HeaderValue);

impl Bearer {
    pub(crate) fn new(what: &str, token: &Secret) -> Result<Self, Error> {
        let token = token.expose_bytes();
        if token.is_empty() {
            return Err(Error::new(format_args!("{what} is empty")));
        }
        let value = HeaderValue::from_bytes(&[b"Bearer ", token].concat()).ok();
        let mut value =
            value.filter(|_| token.iter().all(u8::is_ascii_graphic)).ok_or_else(|| {
                Error::new(format_args!(
                    "{what} has a space or a stray character in it; copy it again"
                ))
            })?;
        value.set_sensitive(true);
        Ok(Self(value))
    }
}

pub(crate) struct Reply {
    pub(crate) status: StatusCode,
    pub(crate) headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    pub(crate) fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T, Error> {
        parse_json(&self.body)
    }
}

pub(crate) fn parse_json<'a, T: Deserialize<'a>>(json: &'a [u8]) -> Result<T, Error> {
    // serde's own message would quote the payload.
    serde_json::from_slice(json).map_err(|_| unexpected_reply())
}

pub(crate) fn unexpected_reply() -> Error {
    Error::new("the API's reply is not the JSON that it documents; check the API base")
}

/// Ends a list that goes round in circles, or has no end.
#[derive(Default)]
pub(crate) struct PageGuard(HashSet<u64>);

impl PageGuard {
    pub(crate) fn visit(&mut self, page: &Url) -> Result<(), Error> {
        if !self.0.insert(self.0.hasher().hash_one(page)) {
            return Err(Error::new(
                "the API's list returns to an earlier page; check the API base",
            ));
        }
        if self.0.len() > MAX_PAGES {
            return Err(Error::new(format_args!(
                "the list has over {MAX_PAGES} pages; ask for a shorter time"
            )));
        }
        Ok(())
    }
}

/// Clamped to the years that an API can be asked about.
pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    time.max(UNIX_EPOCH).try_into().unwrap_or(Timestamp::MAX)
}

/// Whether `text` can stand in a path or a header as it is.
pub(crate) fn is_name(text: &str, punctuation: &str) -> bool {
    (1..=255).contains(&text.len())
        && !matches!(text, "." | "..")
        && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}
