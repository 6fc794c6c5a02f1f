//! This crate's senders by name, for settings files and command lines.

use tower_webhook::{ConfigError, Sender};

use crate::{
    AppleAppStore, AwsSns, Fal, GooglePubSub, Kick, LiveKit, MicrosoftGraphRich, Netlify, PayPal,
    Plaid, QStash, TestKey, Vonage, Wix,
};

/// What some senders need besides their secret, for [`named`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PkiOptions {
    /// Takes the sandbox's events in place of real ones: PayPal, Apple and Plaid.
    pub sandbox: bool,
    /// The audience of a Pub/Sub subscription. The default is the public URL.
    pub audience: Option<String>,
    /// Apple's number for the app, Microsoft's application id, Plaid's client id or LiveKit's API key.
    pub app_id: Option<String>,
    /// The URL that QStash or Pub/Sub calls. Other senders do not look at it.
    pub public_url: Option<String>,
    /// Stands in for a private key that only the sender has.
    pub test_key: Option<TestKey>,
}

/// Each takes the options that it uses, so that any others can be refused.
type Make = fn(&mut PkiOptions) -> Result<Sender, ConfigError>;

macro_rules! with_test_key {
    ($options:ident, $sender:expr) => {{
        let sender = $sender;
        Ok(match $options.test_key.take() {
            Some(key) => sender.test_key(&key).into(),
            None => sender.into(),
        })
    }};
}

const SENDERS: &[(&str, Make)] = &[
    ("apple-app-store", |options| with_test_key!(options, apple(options)?)),
    ("aws-sns", |options| with_test_key!(options, AwsSns::default())),
    ("fal", |options| with_test_key!(options, Fal::default())),
    ("google-pubsub", |options| {
        let audience = options.audience.take().or(options.public_url.take());
        let audience = required(audience, "`audience`: the subscription's, or else its push URL")?;
        with_test_key!(options, GooglePubSub::for_audience(audience))
    }),
    ("kick", |options| with_test_key!(options, Kick::default())),
    ("livekit", |options| {
        Ok(LiveKit::for_api_key(required(options.app_id.take(), "`app_id`: its API key")?).into())
    }),
    ("microsoft-graph-rich", |options| {
        let app_id = required(options.app_id.take(), "`app_id`: your application's id")?;
        with_test_key!(options, MicrosoftGraphRich::for_app(app_id))
    }),
    ("netlify", |_| Ok(Netlify.into())),
    ("paypal", |options| {
        with_test_key!(
            options,
            if options.take_sandbox() { PayPal::sandbox() } else { PayPal::live() }
        )
    }),
    ("plaid", |options| {
        let id = required(options.app_id.take(), "`app_id`: your client id")?;
        let plaid = if options.take_sandbox() { Plaid::sandbox(id) } else { Plaid::production(id) };
        with_test_key!(options, plaid)
    }),
    ("qstash", |options| {
        Ok(QStash::at(required(options.public_url.take(), "`public_url`: the URL that it calls")?)
            .into())
    }),
    ("vonage", |_| Ok(Vonage.into())),
    ("wix", |_| Ok(Wix.into())),
];

/// A sender, by one of the [`names`].
///
/// # Errors
///
/// If the name is unknown, or an option is missing, is unusable, or means nothing to this sender.
pub fn named(name: &str, options: &PkiOptions) -> Result<Sender, ConfigError> {
    let (_, make) = SENDERS.iter().find(|(known, _)| *known == name).ok_or_else(|| {
        let known = names().collect::<Vec<_>>().join(", ");
        ConfigError::new(format!("{name:?} is not a provider; choose from {known}"))
    })?;
    let mut unused = options.clone();
    let sender = make(&mut unused)?;
    unused.check_unused(name)?;
    sender.check()?;
    Ok(sender)
}

/// The senders of this crate.
pub fn names() -> impl Iterator<Item = &'static str> {
    SENDERS.iter().map(|(name, _)| *name)
}

/// What names you to this sender, if it takes that in place of a secret.
#[doc(hidden)]
pub fn account_kind(name: &str) -> Option<&'static str> {
    Some(match name {
        "apple-app-store" => "the app's bundle id",
        "aws-sns" => "the topic's ARN",
        "fal" => "your user id",
        "google-pubsub" => "the email of the subscription's service account",
        "kick" => "the broadcaster's user id",
        "paypal" => "the webhook id",
        _ => return None,
    })
}

impl PkiOptions {
    /// Refuses these options for a sender that takes none of them.
    ///
    /// # Errors
    ///
    /// If any is set, other than the public URL.
    #[doc(hidden)]
    pub fn check_unused(&self, sender: &str) -> Result<(), ConfigError> {
        let given = [
            (self.sandbox, "sandbox"),
            (self.audience.is_some(), "audience"),
            (self.app_id.is_some(), "app_id"),
            (self.test_key.is_some(), "test_key"),
        ];
        match given.into_iter().find(|(is_given, _)| *is_given) {
            Some((_, option)) => Err(ConfigError::new(format!("{sender} takes no `{option}`"))),
            None => Ok(()),
        }
    }

    fn take_sandbox(&mut self) -> bool {
        std::mem::take(&mut self.sandbox)
    }
}

fn apple(options: &mut PkiOptions) -> Result<AppleAppStore, ConfigError> {
    // The sandbox's notifications have no app id, but one set of options should serve both.
    let app_id = options.app_id.take().and_then(|id| id.trim().parse().ok());
    if options.take_sandbox() {
        return Ok(AppleAppStore::sandbox());
    }
    let wanted = "`app_id`: the number that App Store Connect calls its Apple ID";
    Ok(AppleAppStore::production(required(app_id, wanted)?))
}

fn required<T>(option: Option<T>, wanted: &str) -> Result<T, ConfigError> {
    option.ok_or_else(|| ConfigError::new(format!("this provider needs {wanted}")))
}
