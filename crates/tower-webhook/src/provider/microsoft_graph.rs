use std::time::SystemTime;

use bytes::Bytes;
use http::{Request, StatusCode};

use super::Sender;
use crate::auth::scheme::{Field, KeyRole};
use crate::auth::signer::edit_json;
use crate::auth::{
    AuthError, Authenticator, Delivery, Handshake, Profile, Proof, Rejection, Secret,
};
use crate::event::{Batch, Coverage, members};
use crate::support::{ConfigError, MIB};

sender! {
    /// Microsoft Graph's basic change notifications. A request is a batch;
    /// [`Sender::elements`](crate::Sender::elements) splits it.
    ///
    /// Each element holds the secret, which is replaced by `null` before the event is handled or
    /// stored. An element only says that something changed. Two can be equal, so each is delivered.
    MicrosoftGraph, "the `clientState` of the subscriptions that call this URL", sender
}

fn sender() -> Sender {
    let batch =
        Batch::at("value").event_type(Field::json("changeType").or(Field::json("lifecycleEvent")));
    let profile = Profile::new("microsoft-graph")
        .batch(batch)
        .handshake(Handshake::unsigned().echo(Field::query("validationToken")))
        .success_status(StatusCode::ACCEPTED)
        // The body is parsed before it is authenticated.
        .body_limit(MIB)
        .sample("", r#"{"value":[{"changeType":"updated","resource":"users/sample"}]}"#);
    Sender::new(profile, ClientState)
}

struct ClientState;

impl Authenticator for ClientState {
    type Key = Secret;

    fn keys(&self, secret: &Secret, _: KeyRole) -> Result<Vec<Secret>, ConfigError> {
        str::from_utf8(secret.expose_bytes())
            .map_err(|_| ConfigError::new("a `clientState` must be text"))?;
        Ok(vec![secret.clone()])
    }

    async fn authenticate(&self, request: Delivery<'_>, key: &Secret) -> Result<Proof, AuthError> {
        let body = request.body();
        let missing = || {
            AuthError::new(
                Rejection::MissingSignature,
                "each element of `value` needs one `clientState`",
            )
        };
        let elements = members::array(body, "value").filter(|elements| !elements.is_empty());
        let (mut without_secret, mut copied) = (Vec::with_capacity(body.len()), 0);
        for element in elements.ok_or_else(missing)? {
            let state = members::unambiguous(element.get().as_bytes(), ["clientState"]);
            let state = state.and_then(|[state]| state).ok_or_else(missing)?.get();
            let given: String = serde_json::from_str(state).map_err(|_| missing())?;
            if !key.matches(given.as_bytes()) {
                return Err(Rejection::SignatureMismatch.into());
            }
            let place = body.subslice_range(state.as_bytes()).ok_or_else(missing)?;
            without_secret.extend_from_slice(&body[copied..place.start]);
            without_secret.extend_from_slice(b"null");
            copied = place.end;
        }
        without_secret.extend_from_slice(&body[copied..]);
        Ok(Proof::new(Coverage::Sender).body(without_secret))
    }

    fn sign(
        &self,
        request: &mut Request<Bytes>,
        key: &Secret,
        _: SystemTime,
    ) -> Result<(), ConfigError> {
        let state = String::from_utf8_lossy(key.expose_bytes());
        edit_json(request, "JSON with objects in an array `value`", |body| {
            let elements = body.get_mut("value")?.as_array_mut().filter(|all| !all.is_empty())?;
            for element in elements {
                element.as_object_mut()?.insert("clientState".into(), state.as_ref().into());
            }
            Some(())
        })
    }
}
