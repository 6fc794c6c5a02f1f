//! HTTP, as both the services' APIs and the user's endpoint need it.

use std::sync::Arc;
use std::time::Duration;

use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder};
use rustls::{ClientConfig, RootCertStore};
use rustls_platform_verifier::BuilderVerifierExt;
use tower_webhook::internal::Causes;
use url::{Host, Url};

use crate::Error;
use crate::retry::{Failure, Retry};

/// The error does not quote `text`, which may hold a password or be a misplaced key.
pub(crate) fn parse_url(what: &str, text: &str) -> Result<Url, Error> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::new(format_args!("{what} must be a whole http:// or https:// URL")))
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// A client for requests to `url`'s host.
pub(crate) fn client(
    url: &Url,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, Error> {
    let tls = tls(url).map_err(|error| {
        Error::new(format_args!("TLS cannot be set up ({error}); install the CA certificates"))
    })?;
    let builder = Client::builder()
        .tls_backend_preconfigured(tls)
        .user_agent(concat!("tower-webhook/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .referer(false);
    // A proxy named in the environment would read plain requests, and has another loopback.
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    configure(builder).build().map_err(|error| Error::new(Causes(&error)))
}

/// Names its provider, because the process's default is the application's to choose.
fn tls(url: &Url) -> Result<ClientConfig, rustls::Error> {
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let builder = match url.scheme() {
        "https" => builder.with_platform_verifier()?,
        _ => builder.with_root_certificates(RootCertStore::empty()),
    };
    Ok(builder.with_no_client_auth())
}

pub(crate) fn no_answer(url: &Url, error: reqwest::Error) -> Failure {
    let was_sent = !error.is_connect();
    let failure = Retry::SOON.because(format_args!(
        "no answer from {} ({}); check the address and the network",
        url.origin().ascii_serialization(),
        Causes(&error.without_url())
    ));
    failure.may_be_the_event(was_sent)
}

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    header(headers, RETRY_AFTER)?.parse().ok().map(Duration::from_secs)
}
