//! The options of the providers in `tower-webhook-pki`.

use std::path::PathBuf;

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use clap::Args;
use tower_webhook::Secret;
use tower_webhook_pki::{PkiOptions, TestKey};

use crate::arguments::SecretArgs;

const HEADING: &str = "PayPal, SNS, Pub/Sub, Apple and other public-key providers";

#[derive(Args)]
pub(crate) struct KeyArgs {
    /// In place of a secret, what names you: a webhook id, topic ARN, service account's email,
    /// bundle id or user id. `listen` takes several
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    account: Vec<String>,
    /// Pub/Sub's audience [default: the public URL]
    #[arg(long, help_heading = HEADING)]
    audience: Option<String>,
    /// Apple's number for the app, Microsoft's application id, Plaid's client id or LiveKit's API key
    #[arg(long, value_name = "ID", help_heading = HEADING)]
    app_id: Option<String>,
    /// Use the sandbox of PayPal, Apple or Plaid
    #[arg(long, help_heading = HEADING)]
    sandbox: bool,
    /// Sign with this RSA private key, and trust only it. `openssl genpkey -algorithm RSA` makes one
    #[arg(long, value_name = "FILE", help_heading = HEADING)]
    test_key: Option<PathBuf>,
}

impl KeyArgs {
    pub(crate) fn options(&self) -> Result<PkiOptions> {
        let mut options = PkiOptions::default();
        (options.audience, options.app_id) = (self.audience.clone(), self.app_id.clone());
        options.sandbox = self.sandbox;
        if let Some(path) = &self.test_key {
            let pem = std::fs::read_to_string(path).context("cannot read the --test-key")?;
            options.test_key = Some(TestKey::from_pem(pem).context("the --test-key is unusable")?);
        }
        Ok(options)
    }

    /// The accounts, or the secrets of a provider that takes no account.
    pub(crate) fn secrets(&self, provider: &str, secret: &SecretArgs) -> Result<Vec<Secret>> {
        match tower_webhook_pki::account_kind(provider) {
            Some(kind) if self.account.is_empty() => bail!("{provider} needs --account: {kind}"),
            Some(_) if secret.has_file() => bail!("{provider} takes no --secret-file"),
            Some(_) => Ok(self.account.iter().map(Secret::from).collect()),
            None => {
                ensure!(self.account.is_empty(), "{provider} takes a secret, and no --account");
                secret.all()
            }
        }
    }

    pub(crate) fn one_secret(&self, provider: &str, secret: &SecretArgs) -> Result<Secret> {
        match <[Secret; 1]>::try_from(self.secrets(provider, secret)?) {
            Ok([secret]) => Ok(secret),
            Err(_) if self.account.is_empty() => bail!("this command takes one --secret-file"),
            Err(_) => bail!("this command takes one --account"),
        }
    }

    pub(crate) fn has_test_key(&self) -> bool {
        self.test_key.is_some()
    }
}

/// The library names its options as a settings file does.
pub(crate) fn with_flags(error: impl Into<Error>) -> Error {
    let names = ["app_id", "audience", "sandbox", "test_key", "public_url", "endpoint_id"];
    let as_flag = |text: String, name: &str| {
        text.replace(&format!("`{name}`"), &format!("--{}", name.replace('_', "-")))
    };
    anyhow!(names.into_iter().fold(format!("{:#}", error.into()), as_flag))
}

pub(crate) fn warn_of_test_key(endpoint: &str) {
    tracing::warn!(endpoint, "only the test key is trusted, so the real sender is refused");
}
