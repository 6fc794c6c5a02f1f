//! Runs the verifier for one request, and answers whatever turns out to be a handshake.

use std::pin::pin;

use bytes::Bytes;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use http_body::Body;

use crate::admit::endpoint::Endpoint;
use crate::admit::read;
use crate::admit::reply::{Mismatch, Reply};
use crate::admit::route::Route;
use crate::auth::verifier::Authentic;
use crate::auth::{Answer, AuthError, Delivery, Handshake, Rejection, Verifier};
use crate::support::setting::bounded;
use crate::support::{Causes, telemetry, within};

impl Route {
    /// The request as an event. It may be stale, but it is no handshake.
    pub(super) async fn authenticate<'a>(
        &self,
        verifier: &'a Verifier,
        request: Delivery<'_>,
        tenant: Option<String>,
    ) -> Result<Authentic<'a>, Reply> {
        let Endpoint { sender, limits, .. } = &*self.endpoint;
        let check = pin!(verifier.authenticate(request, limits.tolerance));
        let mut authentic = within(|| limits.store_timeout, check)
            .await
            .unwrap_or_else(|| {
                Err(AuthError::unavailable(format!("it took over {:?}", limits.store_timeout)))
            })
            .map_err(|error| refuse(&error, verifier, request))?;
        telemetry::count_secret(self.name(), authentic.event.secret_index());
        // A key must last as long as the sender retries, and as long as a replay is fresh.
        let mut retention = limits.retention.max(sender.profile().shortest_retention());
        if authentic.event.signed_at().is_some() {
            retention = retention.max(bounded(limits.tolerance.past + limits.tolerance.future));
        }
        if tenant.is_some() || retention != authentic.event.retention() {
            let event = authentic.event.event_mut();
            (event.tenant, event.retention) = (tenant, retention);
        }

        if let Some(answer) = verifier.handshake(request.method(), &authentic.event, authentic.key)
        {
            authentic.freshness?;
            return Err(self.answer_handshake(answer).await);
        }
        Ok(authentic)
    }

    async fn answer_handshake(&self, Answer(mut work): Answer<'_>) -> Reply {
        let answer = within(|| self.endpoint.limits.store_timeout, work.as_mut()).await;
        match answer.unwrap_or_else(|| Err("no answer in time".into())) {
            Ok(reply) => Reply::Handshake(reply.into()),
            Err(error) => {
                Reply::unavailable(format_args!("a handshake failed: {}", Causes(&*error)))
            }
        }
    }

    pub(super) async fn answer_challenge(&self, head: &Parts) -> Result<Reply, Reply> {
        let Endpoint { sender, keys, limits, .. } = &*self.endpoint;
        let (_, verifier) = keys.resolve(sender, head, limits.store_timeout).await?;
        let refused =
            || Reply::from(Rejection::SignatureMismatch).because("a handshake was refused");
        Ok(Reply::Handshake(verifier.answer_challenge(head).ok_or_else(refused)?.into()))
    }

    /// Refuses it unread, unless it is short enough to be a handshake.
    pub(super) async fn answer_unsigned(
        &self,
        head: &Parts,
        body: impl Body<Data = Bytes>,
    ) -> Result<Reply, Reply> {
        const LONGEST: usize = Handshake::LONGEST_UNSIGNED;
        let profile = self.endpoint.sender.profile();
        if profile.has_unsigned_handshake()
            && body.size_hint().upper().is_some_and(|length| length <= LONGEST as u64)
            && let (body, _charge) = read::body(&self.endpoint, body, LONGEST).await?
            && let Some(reply) =
                profile.answer_unsigned(Delivery::new(head, &body, self.endpoint.clock.now()))
        {
            return Ok(Reply::Handshake(reply.into()));
        }
        Err(Rejection::MissingSignature.into())
    }
}

fn refuse(error: &AuthError, verifier: &Verifier, request: Delivery<'_>) -> Reply {
    let reply = Reply::from(error.rejection()).because(Causes(error));
    let profile = verifier.sender.profile();
    // A sender that signs in the body gets this far without a signature.
    if (error.rejection() == Rejection::MissingSignature || profile.learns_key_in_handshake())
        && let Some(answer) = profile.answer_unsigned(request)
    {
        return Reply::Handshake(answer.into());
    }
    if error.rejection() != Rejection::SignatureMismatch {
        return reply;
    }
    let (body, verifier) = (request.body().clone(), verifier.clone());
    let detail = describe_mismatch(error, &verifier, request);
    reply.because(detail).with_mismatch(Mismatch { body, verifier })
}

fn describe_mismatch(error: &AuthError, verifier: &Verifier, request: Delivery<'_>) -> String {
    let secrets = verifier.secrets.0.len();
    let mut detail = format!("{} bytes, {secrets} secret(s) tried", request.body().len());
    if let Some(cause) = std::error::Error::source(error) {
        detail += &format!("; {}", Causes(cause));
    }
    if let Some(encoding) = request.headers().get(CONTENT_ENCODING) {
        let encoding = &encoding.as_bytes()[..encoding.len().min(32)];
        detail += &format!(
            "; the body is {}-encoded, so decompress it first if the sender signs the plain bytes",
            encoding.escape_ascii()
        );
    }
    detail
}
