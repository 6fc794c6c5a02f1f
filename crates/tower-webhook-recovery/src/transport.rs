//! HTTP, as both the services' APIs and the user's endpoint need it.

use std::time::Duration;

use reqwest::header::{AsHeaderName, HeaderMap, RETRY_AFTER};
use reqwest::{Client, ClientBuilder};
use url::{Host, Url};

use crate::Error;
use crate::retry::{Failure, Retry};

/// The error does not quote `text`, which may hold a password or be a misplaced key.
pub(crate) fn parse_url(what: &str, text: &str) -> Result<Url, Error> {
    let url = Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| Error::new(format_args!("{what} must be a whole http:// or https:// URL")))
}

/// Whether the URL's host is this machine.
pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.to_canonical().is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The start of every client for requests to `url`'s host.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder().tls_backend_rustls();
    // A proxy named in the environment would read plain requests, and has another loopback.
    let builder = if is_loopback(url) { builder.no_proxy() } else { builder };
    // Plain HTTP must work on a machine without CA certificates.
    if url.scheme() == "http" { builder.tls_certs_only([]) } else { builder }
}

pub(crate) fn client(
    url: &Url,
    configure: impl FnOnce(ClientBuilder) -> ClientBuilder,
) -> Result<Client, Error> {
    let builder = client_for(url)
        .user_agent(concat!("tower-webhook/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(10))
        .referer(false);
    let client = configure(builder).build();
    client.map_err(|e| Error::new("TLS cannot be set up; install the CA certificates").caused_by(e))
}

pub(crate) fn no_answer(url: &Url, cause: reqwest::Error) -> Failure {
    let (origin, was_sent) = (url.origin().ascii_serialization(), !cause.is_connect());
    let error =
        Error::new(format_args!("no answer from {origin}; check the address and the network"));
    Retry::SOON.with(error.caused_by(cause.without_url())).may_be_the_event(was_sent)
}

pub(crate) fn header(headers: &HeaderMap, name: impl AsHeaderName) -> Option<&str> {
    headers.get(name)?.to_str().ok()
}

pub(crate) fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    header(headers, RETRY_AFTER)?.parse().ok().map(Duration::from_secs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_this_machines_own_names_are_loopback() {
        let judge = |host| is_loopback(&format!("http://{host}/").parse().unwrap());
        for host in ["localhost", "LOCALHOST:80", "127.0.0.2", "[::1]", "[::ffff:127.0.0.1]"] {
            assert!(judge(host), "{host}");
        }
        for host in ["app.test", "localhost.app.test", "127.0.0.1.app.test", "192.0.2.1", "[::]"] {
            assert!(!judge(host), "{host}");
        }
    }
}
