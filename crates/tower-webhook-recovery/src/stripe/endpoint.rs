//! Posts events to the user's own endpoint, as Stripe would.

use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Limited};
use reqwest::redirect::Policy;
use reqwest::{Body, Client, Response};
use tower_webhook::{Outcome, Secret, Signer, Stripe};
use url::Url;

use crate::progress::OnProgress;
use crate::retry::{Failure, Retry, Streak, with_retries};
use crate::{Error, Fate, transport};

/// Longer than the layer's default deadline for a handler.
const TIMEOUT: Duration = Duration::from_secs(90);
/// Reading a short reply to its end lets the connection be used again.
const MAX_DRAINED: usize = 64 << 10;

pub(super) struct Endpoint {
    url: Url,
    client: Client,
    signer: Signer,
    streak: Streak,
}

/// What the endpoint made of an event, or why it did not get through.
pub(super) type Posted = Result<Fate<'static>, Error>;

impl Endpoint {
    pub(super) fn new(url: &str, secret: Secret) -> Result<Self, Error> {
        let url = transport::parse_url("the endpoint", url)?;
        let signer = Signer::new(Stripe, secret)?;
        let client =
            transport::client(&url, |client| client.redirect(Policy::none()).timeout(TIMEOUT))?;
        Ok(Self { url, client, signer, streak: Streak::default() })
    }

    /// Fails if the events that follow would fail in the same way.
    pub(super) async fn post(
        &mut self,
        body: Bytes,
        progress: OnProgress<'_>,
    ) -> Result<Posted, Error> {
        let result = with_retries(progress, || self.attempt(body.clone())).await;
        self.streak.judge(result)
    }

    /// Signs afresh, so that no pause makes the timestamp stale.
    async fn attempt(&self, body: Bytes) -> Result<Posted, Failure> {
        let (head, _) = self.signer.request(body.clone()).sign().map_err(Error::from)?.into_parts();
        let request = self.client.post(self.url.clone()).headers(head.headers).body(body);
        let response = request.send().await.map_err(|e| transport::no_answer(&self.url, e))?;
        let posted = judge(&response);
        let _ = Limited::new(Body::from(response), MAX_DRAINED).collect().await;
        posted
    }
}

fn judge(response: &Response) -> Result<Posted, Failure> {
    let status = response.status().as_u16();
    let outcome = transport::header(response.headers(), Outcome::HEADER);
    let is = |expected: Outcome| outcome == Some(expected.as_str());
    let answered = |advice: &str| {
        let outcome = outcome.map_or_default(|outcome| format!(" {outcome:.32}"));
        Error::new(format_args!("the endpoint answered {status}{outcome}: {advice}"))
    };
    let hopeless = |advice| Err(answered(advice).into());
    match status {
        200..300 if is(Outcome::Duplicate) => Ok(Ok(Fate::Duplicate)),
        200..300 if is(Outcome::Ignored) => Ok(Ok(Fate::Ignored)),
        200..300 => Ok(Ok(Fate::New)),
        300..400 => hopeless("give the URL that it redirects to"),
        429 | 502..=504 => {
            let retry =
                Retry::After(transport::retry_after(response.headers()).unwrap_or_default());
            Err(retry.because(answered("it cannot take the event now")).may_be_the_event(true))
        }
        _ if is(Outcome::SignatureMismatch) => hopeless("use that endpoint's signing secret"),
        _ if is(Outcome::MissingSignature) || is(Outcome::MalformedSignature) => {
            hopeless("check that the URL is the Stripe endpoint's")
        }
        _ if is(Outcome::StaleTimestamp) || is(Outcome::FutureTimestamp) => {
            hopeless("its clock and this machine's differ; set them right")
        }
        _ if is(Outcome::ForbiddenAddress) => {
            hopeless("add this machine's address to its `allow_from` list")
        }
        // A handler may say the same of a single event, so the run goes on.
        404 | 405 => Ok(Err(answered("check the URL's path"))),
        _ => Ok(Err(answered("see its log"))),
    }
}
