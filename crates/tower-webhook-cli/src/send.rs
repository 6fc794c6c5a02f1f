use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use clap::Args;
use http::Request;
use reqwest::Url;
use reqwest::redirect::Policy;
use tower_webhook::Outcome;
use tower_webhook_recovery::internal::client_for;

use crate::arguments::{http_url, read_body};
use crate::output;
use crate::sign::SigningArgs;

/// Longer than the layer's default deadline for a handler.
const TIMEOUT: Duration = Duration::from_secs(75);
const LONGEST_REPLY_SHOWN: usize = 2000;

/// Sign an event as a provider would, post it, and show the reply
///
/// It fails unless every reply is a 2xx. Public-key providers take the private key as their secret.
#[derive(Args)]
pub(crate) struct Send {
    #[command(flatten)]
    signing: SigningArgs,
    /// Where to send it
    #[arg(value_parser = http_url)]
    url: String,
    /// The file whose exact bytes are sent, or - for standard input [default: a small sample event]
    #[arg(long, value_name = "FILE")]
    body: Option<PathBuf>,
    /// Send the same request this many times
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// The URL to sign, for providers that do so, if it is not the one sent to
    #[arg(long, value_name = "URL")]
    public_url: Option<String>,
}

impl Send {
    pub(crate) async fn run(self) -> Result<ExitCode> {
        let public_url = self.public_url.as_ref().unwrap_or(&self.url);
        let body = self.body.as_deref().map(read_body).transpose()?;
        let request = self.signing.sign(body, &self.url, Some(public_url)).await?;
        post(&request, self.repeat).await
    }
}

/// Posts a request this many times, and shows each reply.
pub(crate) async fn post(request: &Request<Bytes>, times: u32) -> Result<ExitCode> {
    let client = client(&request.uri().to_string().parse()?).timeout(TIMEOUT).build()?;
    let mut exit = ExitCode::SUCCESS;
    for _ in 0..times {
        let sent = client.execute(request.clone().try_into()?).await;
        let reply = sent.map_err(reqwest::Error::without_url).context("cannot send the event")?;
        if !reply.status().is_success() {
            exit = ExitCode::FAILURE;
        }
        output::print_if_read(output::plain(&describe(reply).await))?;
    }
    Ok(exit)
}

/// A client for this URL that follows no redirect, as senders do not.
pub(crate) fn client(url: &Url) -> reqwest::ClientBuilder {
    client_for(url).redirect(Policy::none())
}

/// A reply's status and the start of its body.
pub(crate) async fn describe(mut reply: reqwest::Response) -> String {
    let mut line = reply.status().to_string();
    if let Some(outcome) = reply.headers().get(Outcome::HEADER) {
        line += &format!(" ({})", outcome.as_bytes().escape_ascii());
    }
    match String::from_utf8_lossy(&body_start(&mut reply).await).trim() {
        "" => line,
        body => format!("{line}: {body}"),
    }
}

pub(crate) async fn body_start(reply: &mut reqwest::Response) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() < LONGEST_REPLY_SHOWN
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        body.extend(chunk);
    }
    body.truncate(LONGEST_REPLY_SHOWN);
    body
}
