//! Senders for [`tower_webhook`] that sign with RSA, certificates or JWTs.
//!
//! ```
//! use tower_webhook::{Verifier, WebhookLayer};
//! use tower_webhook_pki::{AwsSns, PayPal};
//!
//! let paypal = WebhookLayer::new(Verifier::new(PayPal::live(), "8PT597110X687430L")?);
//! let topic = "arn:aws:sns:eu-west-1:123456789012:orders";
//! let sns = WebhookLayer::new(Verifier::new(AwsSns::default(), topic)?);
//! # Ok::<_, tower_webhook::ConfigError>(())
//! ```
//!
//! Most of these sign for all of their customers with one key. So where another sender has a
//! secret, they take what names you, such as a topic. Each type says what that is. A list of them
//! works as a list of secrets does, and so does a tenant's.
//!
//! Public keys are fetched from the sender when a request first needs them. In tests, a
//! [`TestKey`] stands in for them, and signs too.

#![warn(missing_docs, missing_debug_implementations)]

mod catalog;
mod jwt;
mod keys;
mod refuse;
mod sender;
mod test_key;

pub use crate::catalog::{PkiOptions, account_kind, named, names};
pub use crate::sender::apple::AppleAppStore;
pub use crate::sender::aws_sns::AwsSns;
pub use crate::sender::fal::Fal;
pub use crate::sender::google_pubsub::GooglePubSub;
pub use crate::sender::hashed_body::{LiveKit, Netlify, QStash, Vonage};
pub use crate::sender::kick::Kick;
pub use crate::sender::microsoft_graph::MicrosoftGraphRich;
pub use crate::sender::paypal::PayPal;
pub use crate::sender::plaid::Plaid;
pub use crate::sender::wix::Wix;
pub use crate::test_key::TestKey;
