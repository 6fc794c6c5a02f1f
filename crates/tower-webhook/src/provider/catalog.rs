//! The built-in senders, by name.

use super::*;
use crate::auth::Secret;
use crate::event::{Event, Key};
use crate::support::ConfigError;

/// What some senders need besides a secret, for [`Sender::named`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct SenderOptions {
    /// The URL that Twilio, Square or HubSpot calls.
    pub public_url: Option<String>,
    /// Meta's verify token. Without it, Meta's handshake is refused.
    pub verify_token: Option<Secret>,
    /// Selects Standard Webhooks v2a, for this endpoint.
    pub endpoint_id: Option<String>,
}

type Make = fn(&SenderOptions) -> Result<Sender, ConfigError>;

const BUILT_IN: &[(&str, Make)] = &[
    ("stripe", |_| Ok(Stripe.into())),
    ("github", |_| Ok(GitHub.into())),
    ("standard-webhooks", |options| match &options.endpoint_id {
        #[cfg(feature = "ed25519")]
        Some(endpoint_id) => Ok(StandardWebhooksV2a::for_endpoint(endpoint_id)?.into()),
        #[cfg(not(feature = "ed25519"))]
        Some(_) => Err(ConfigError::new("v2a needs tower-webhook's feature `ed25519`")),
        None => Ok(StandardWebhooks.into()),
    }),
    ("svix", |_| Ok(Svix.into())),
    ("adyen", |_| Ok(Adyen.into())),
    ("adyen-platform", |_| Ok(AdyenPlatform.into())),
    ("anthropic", |_| Ok(Anthropic.into())),
    ("bitbucket", |_| Ok(Bitbucket.into())),
    ("box", |_| Ok(BoxCom.into())),
    ("cal-com", |_| Ok(CalCom.into())),
    ("chargebee", |_| Ok(Chargebee.into())),
    ("clerk", |_| Ok(Clerk.into())),
    ("customer-io", |_| Ok(CustomerIo.into())),
    #[cfg(feature = "ed25519")]
    ("discord-events", |_| Ok(DiscordEvents.into())),
    #[cfg(feature = "ed25519")]
    ("discord-interactions", |_| Ok(DiscordInteractions.into())),
    ("docusign", |_| Ok(Docusign.into())),
    ("dodo-payments", |_| Ok(DodoPayments.into())),
    ("dropbox", |_| Ok(Dropbox.into())),
    ("elevenlabs", |_| Ok(ElevenLabs.into())),
    ("forgejo", |_| Ok(Forgejo.into())),
    ("gitea", |_| Ok(Gitea.into())),
    ("gitlab", |_| Ok(GitLab.into())),
    ("gitlab-token", |_| Ok(GitLabToken.into())),
    ("gocardless", |_| Ok(GoCardless.into())),
    ("hubspot", |options| Ok(HubSpot::at(options.required_url()?).into())),
    #[cfg(feature = "sha1")]
    ("intercom", |_| Ok(Intercom.into())),
    ("jira", |_| Ok(Jira.into())),
    ("lemon-squeezy", |_| Ok(LemonSqueezy.into())),
    ("line", |_| Ok(Line.into())),
    ("linear", |_| Ok(Linear.into())),
    ("lithic", |_| Ok(Lithic.into())),
    ("mailgun", |_| Ok(Mailgun.into())),
    ("meta", |options| match &options.verify_token {
        Some(token) => Ok(Meta::with_verify_token(token.clone())?.into()),
        None => Ok(Meta::default().into()),
    }),
    ("microsoft-graph", |_| Ok(MicrosoftGraph.into())),
    ("mollie", |_| Ok(Mollie.into())),
    ("mux", |_| Ok(Mux.into())),
    ("notion", |_| Ok(Notion::default().into())),
    ("okta", |_| Ok(Okta.into())),
    ("openai", |_| Ok(OpenAi.into())),
    ("orb", |_| Ok(Orb.into())),
    ("paddle", |_| Ok(Paddle.into())),
    ("pagerduty", |_| Ok(PagerDuty.into())),
    ("paystack", |_| Ok(Paystack.into())),
    ("polar", |_| Ok(Polar.into())),
    ("postmark", |_| Ok(Postmark.into())),
    ("razorpay", |_| Ok(Razorpay.into())),
    ("replicate", |_| Ok(Replicate.into())),
    ("resend", |_| Ok(Resend.into())),
    ("revenuecat", |_| Ok(RevenueCat.into())),
    ("sanity", |_| Ok(Sanity.into())),
    #[cfg(feature = "ecdsa")]
    ("sendgrid", |_| Ok(SendGrid.into())),
    ("sentry", |_| Ok(Sentry.into())),
    ("shopify", |_| Ok(Shopify.into())),
    ("slack", |_| Ok(Slack.into())),
    ("square", |options| Ok(Square::at(options.required_url()?).into())),
    ("supabase", |_| Ok(Supabase.into())),
    ("telegram", |_| Ok(Telegram.into())),
    #[cfg(feature = "ed25519")]
    ("telnyx", |_| Ok(Telnyx.into())),
    #[cfg(feature = "sha1")]
    ("twilio", |options| Ok(Twilio::at(options.required_url()?).into())),
    ("twitch", |_| Ok(Twitch.into())),
    ("typeform", |_| Ok(Typeform.into())),
    #[cfg(feature = "sha1")]
    ("vercel", |_| Ok(Vercel.into())),
    ("webflow", |_| Ok(Webflow.into())),
    ("woocommerce", |_| Ok(WooCommerce.into())),
    ("workos", |_| Ok(WorkOs.into())),
    ("x", |_| Ok(X.into())),
    ("xero", |_| Ok(Xero.into())),
    ("zendesk", |_| Ok(Zendesk.into())),
    ("zoom", |_| Ok(Zoom.into())),
];

impl Sender {
    /// A built-in sender, by one of the [`names`](Self::names).
    ///
    /// # Errors
    ///
    /// If the name is unknown, or an option that the sender needs is missing or unusable.
    pub fn named(name: &str, options: &SenderOptions) -> Result<Self, ConfigError> {
        let (_, make) = BUILT_IN.iter().find(|(known, _)| *known == name).ok_or_else(|| {
            let known = Self::names().collect::<Vec<_>>().join(", ");
            ConfigError::new(format!("{name:?} is not a provider; choose from {known}"))
        })?;
        make(options)
    }

    /// The built-in senders that the enabled Cargo features allow.
    pub fn names() -> impl Iterator<Item = &'static str> {
        BUILT_IN.iter().map(|(name, _)| *name)
    }

    /// The [key](Event::key) that an event from an inbox had when this sender delivered it.
    #[doc(hidden)]
    pub fn key_on_arrival(&self, stored: &Event, endpoint: &str) -> Key {
        let mut event = stored.clone();
        event.envelope = Some(self.profile().envelope.clone());
        event.key(endpoint)
    }
}

impl SenderOptions {
    fn required_url(&self) -> Result<&str, ConfigError> {
        let missing =
            || ConfigError::new("this provider signs its URL, so it needs the public URL");
        self.public_url.as_deref().ok_or_else(missing)
    }
}
