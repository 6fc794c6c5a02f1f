//! Arguments that several commands share.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use clap::Args;
use clap::builder::PossibleValuesParser;
use tower_webhook::internal::Throttle;
use tower_webhook::provider::{Notion, SenderOptions};
use tower_webhook::{Secret, Sender};
use tower_webhook_pki::PkiOptions;

use crate::output;
use crate::public_keys::{KeyArgs, with_flags};

#[derive(Args)]
pub(crate) struct ProviderArgs {
    /// Who signs the requests; `tower-webhook providers` lists them. Meta's verify token comes from WEBHOOK_VERIFY_TOKEN
    #[arg(value_parser = PossibleValuesParser::new(sender_names()), hide_possible_values = true)]
    provider: String,
    /// Use Standard Webhooks v2a, for this endpoint
    #[arg(long, value_name = "ID")]
    endpoint_id: Option<String>,
    #[command(flatten)]
    secret: SecretArgs,
    #[command(flatten)]
    pub(crate) keys: KeyArgs,
}

impl ProviderArgs {
    /// `url_flag` is how the user would give the URL that some providers sign.
    pub(crate) fn sender(&self, public_url: Option<&str>, url_flag: &str) -> Result<Sender> {
        let (name, endpoint_id) = (&self.provider, self.endpoint_id.as_deref());
        let sender = named_sender(name, endpoint_id, public_url, url_flag, &self.keys)?;
        Ok(if name == "notion" { Notion::showing_token(show_token).into() } else { sender })
    }

    pub(crate) fn secrets(&self) -> Result<Vec<Secret>> {
        self.keys.secrets(&self.provider, &self.secret)
    }

    pub(crate) fn one_secret(&self) -> Result<Secret> {
        self.keys.one_secret(&self.provider, &self.secret)
    }
}

pub(crate) fn sender_names() -> impl Iterator<Item = &'static str> {
    Sender::names().chain(tower_webhook_pki::names())
}

pub(crate) fn named_sender(
    name: &str,
    endpoint_id: Option<&str>,
    public_url: Option<&str>,
    url_flag: &str,
    keys: &KeyArgs,
) -> Result<Sender> {
    let mut options = SenderOptions::default();
    options.public_url = public_url.map(String::from);
    options.endpoint_id = endpoint_id.map(String::from);
    // The variable may be set for a whole shell, so it is no mistake with another sender.
    if name == "meta" {
        options.verify_token = std::env::var("WEBHOOK_VERIFY_TOKEN").ok().map(Secret::from);
    }
    built_in_sender(name, options, keys.options()?, &format!("pass {url_flag}")).map_err(with_flags)
}

/// The one place where a name becomes a sender, for the command line and the settings file.
pub(crate) fn built_in_sender(
    name: &str,
    mut options: SenderOptions,
    mut key_options: PkiOptions,
    url_advice: &str,
) -> Result<Sender> {
    if !sender_names().any(|known| known == name) {
        let known = sender_names().collect::<Vec<_>>().join(", ");
        bail!("{name:?} is not a provider; choose from {known}");
    }
    for (option, is_given, reader) in [
        ("endpoint_id", options.endpoint_id.is_some(), "standard-webhooks"),
        ("verify_token_env", options.verify_token.is_some(), "meta"),
    ] {
        ensure!(!is_given || name == reader, "{name} takes no `{option}`; only {reader} does");
    }
    if tower_webhook_pki::names().any(|known| known == name) {
        key_options.public_url = options.public_url;
        return Ok(tower_webhook_pki::named(name, &key_options)?);
    }
    key_options.check_unused(name)?;
    Sender::named(name, &options).map_err(|error| {
        options.public_url = Some("https://example.com".into());
        match Sender::named(name, &options) {
            Ok(_) => anyhow::anyhow!("{error}: {url_advice}"),
            Err(other) => other.into(),
        }
    })
}

/// Anyone can send a token, so they are rationed.
fn show_token(token: &str) {
    static THROTTLE: LazyLock<Throttle> = LazyLock::new(Throttle::default);
    if THROTTLE.admit().is_some() {
        output::note(format_args!(
            "Notion's verification token, if Notion accepts it, is your secret: {}",
            output::plain(token)
        ));
    }
}

#[derive(Args)]
pub(crate) struct SecretArgs {
    /// Read the secret from this file instead of WEBHOOK_SECRET. `listen` takes several
    #[arg(long, value_name = "FILE")]
    secret_file: Vec<PathBuf>,
}

impl SecretArgs {
    pub(crate) fn has_file(&self) -> bool {
        !self.secret_file.is_empty()
    }

    pub(crate) fn all(&self) -> Result<Vec<Secret>> {
        if self.secret_file.is_empty() {
            // The variable's own error would quote its value.
            let secret = std::env::var("WEBHOOK_SECRET").ok();
            return Ok(vec![
                secret.context("no secret: set WEBHOOK_SECRET, or pass --secret-file")?.into(),
            ]);
        }
        // The path is left out, in case the secret itself was given as the path.
        let read = |path| std::fs::read_to_string(path).context("cannot read the --secret-file");
        self.secret_file.iter().map(|path| Ok(read(path)?.into())).collect()
    }

    pub(crate) fn one(&self) -> Result<Secret> {
        match <[Secret; 1]>::try_from(self.all()?) {
            Ok([secret]) => Ok(secret),
            Err(_) => bail!("this command takes one --secret-file"),
        }
    }
}

/// A file's exact bytes, or those of standard input for `-`.
pub(crate) fn read_body(path: &Path) -> Result<Bytes> {
    if path != "-" {
        return Ok(std::fs::read(path)
            .with_context(|| format!("cannot read {}", path.display()))?
            .into());
    }
    let mut body = Vec::new();
    std::io::stdin().read_to_end(&mut body).context("cannot read standard input")?;
    Ok(body.into())
}

/// An HTTP URL. An address as `listen` prints it will do.
pub(crate) fn http_url(text: &str) -> Result<String> {
    let text = text.trim();
    // A URL's parser would read a bare number as an IPv4 address.
    let first = text.split('/').next().unwrap_or_default();
    if let Ok(port) = first.trim_start_matches(':').parse::<u32>() {
        bail!("the URL has no host; for this machine, write localhost:{port}");
    }
    let url = if text.contains("://") { text.into() } else { format!("http://{text}") };
    match reqwest::Url::parse(&url)?.scheme() {
        "http" | "https" => Ok(url),
        _ => bail!("the URL must start with http:// or https://"),
    }
}
