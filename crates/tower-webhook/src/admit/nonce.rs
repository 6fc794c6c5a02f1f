//! Lets a nonce serve one body only, where a signature does not cover the body.
//!
//! A store holds keys and no values, so there are two keys: one says that the nonce is used, and the
//! other that it came with this body. The second is completed first, so that a crash between them
//! never refuses a true retry.

use crate::admit::reply::Reply;
use crate::admit::route::Route;
use crate::auth::Rejection;
use crate::event::{Event, Key};
use crate::store::{Claim, StoreError, Token};
use crate::support::sha256;

impl Route {
    /// Refuses the event if its nonce came with another body before.
    pub(super) async fn bind_nonce(&self, nonce: &str, event: &Event) -> Result<(), Reply> {
        match self.try_bind(nonce, event).await.map_err(Reply::store_failed)? {
            Claim::Acquired { .. } => Ok(()),
            Claim::InFlight => Err(Reply::in_flight()),
            Claim::Done => Err(Reply::from(Rejection::SignatureMismatch)
                .because("the signature is right, but it came with another body before")
                .likely("someone who saw a genuine request is reusing its signature")),
        }
    }

    async fn try_bind(&self, nonce: &str, event: &Event) -> Result<Claim, StoreError> {
        let (store, limits) = (&self.endpoint.store, &self.endpoint.limits);
        // A sender may sign for several endpoints and tenants with one key, so these keys belong to
        // none. No endpoint's name has a NUL.
        let key = |kind, id: &str| Key::new(kind, event.provider(), None, id);
        let used = key("\0nonce", nonce);
        let bound = key("\0body", &(const_hex::encode(sha256([event.body()])) + nonce));
        let retention = match (event.signed_at(), &self.endpoint.confirmer) {
            // After that the timestamp refuses it, even on a replica whose clock differs.
            (Some(_), None) => limits.tolerance.past + 2 * limits.tolerance.future,
            _ => event.retention(),
        };
        // Long enough for the four calls.
        let (token, lease) = (Token::generate(), 4 * limits.store_timeout);
        let claim = |key| self.ask_store("claim", store.claim(key, token, lease, retention));
        let complete = |key| self.ask_store("complete", store.complete(key, retention));

        match claim(&bound).await? {
            Claim::Done => {}
            Claim::InFlight => return Ok(Claim::InFlight),
            Claim::Acquired { .. } => match claim(&used).await {
                Ok(Claim::Acquired { .. }) => complete(&bound).await?,
                taken => {
                    self.ask_store("release", store.release(&bound, token)).await?;
                    return taken;
                }
            },
        }
        complete(&used).await?;
        Ok(Claim::Acquired { receipt: None })
    }
}
