//! From `webhooks.toml` to receivers and destinations.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::num::NonZeroU32;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderName;
use http::uri::PathAndQuery;
use toml::{Spanned, Value};
use tower_webhook::internal::endpoint_name;
use tower_webhook::provider::SenderOptions;
use tower_webhook::{Receiver, Secret, Sender, Signer, Verifier, WebhookLayer};
use tower_webhook_pki::{PkiOptions, TestKey, account_kind};

use super::destination::{self, Destination, Rate};
use super::file::{DestinationTable, EndpointTable, File};
use super::labels;
use super::request::is_passed_on;
use crate::arguments::built_in_sender;
use crate::database::Database;
use crate::{public_keys, time};

/// All that a file describes. Either the whole of it is valid, or there is none.
#[derive(Default)]
pub(super) struct Config {
    /// By path, without a slash at its end.
    pub(super) receivers: HashMap<String, Receiver>,
    pub(super) destinations: Vec<Destination>,
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} endpoint(s), {} destination(s)",
            self.receivers.len(),
            self.destinations.len()
        )
    }
}

/// Makes the receiver of the endpoint with this name.
pub(super) type MakeReceiver<'a> = &'a dyn Fn(&str, WebhookLayer) -> Receiver;

pub(super) fn load(path: &Path, database: &Database, make: MakeReceiver<'_>) -> Result<Config> {
    let file = File::read(path)?;
    let contents = file.contents()?;
    ensure!(
        !contents.endpoints.is_empty(),
        "{} has no endpoint; start one with [endpoints.NAME]",
        file.name()
    );
    let from_file = |path: &String| destination::signer(file.read_beside(path)?.into());
    let signer = match file.parse_optional(&contents.forward_secret_file, from_file)? {
        None => destination::default_signer()?,
        signer => signer,
    };

    let (mut config, mut names) = (Config::default(), HashSet::new());
    for (name, table) in &contents.endpoints {
        if let Some(key) = key_for_whole_inbox(table).filter(|_| !database.has_whole_inbox()) {
            return Err(file.mistake(name.span(), format!("an inbox on {database} has no `{key}`")));
        }
        let sender = sender(&file, name, table)?;
        for (consumer, destination_table) in [(name, &table.forward)].into_iter().chain(&table.also)
        {
            file.parse(consumer, |consumer| {
                let is_new = names.insert(endpoint_name(consumer)?.to_owned());
                ensure!(is_new, "another endpoint or consumer has the name {consumer:?}");
                Ok(())
            })?;
            let consumer = consumer.get_ref();
            let made = destination(&file, consumer, &sender, destination_table, signer.clone());
            config.destinations.push(made?);
        }
        let receiver = receiver(&file, name, sender, table, make)?;
        let path = table.path.as_ref().unwrap_or(name);
        file.parse(path, |path| {
            let is_new = config.receivers.insert(route(path)?, receiver).is_none();
            ensure!(is_new, "another endpoint has this path");
            Ok(())
        })?;
    }
    Ok(config)
}

/// The first of the endpoint's keys that not every back end can keep to.
fn key_for_whole_inbox(table: &EndpointTable) -> Option<&'static str> {
    let destinations = [&table.forward].into_iter().chain(table.also.values());
    let mut keys = destinations.flat_map(|to| {
        [
            ("order_by", table.order_by.is_some()),
            ("group_by", table.group_by.is_some()),
            ("concurrency", to.concurrency.is_some()),
            ("group_concurrency", to.group_concurrency.is_some()),
            ("rate", to.rate.is_some()),
            ("group_rate", to.group_rate.is_some()),
            ("keep_finished", to.keep_finished.is_some()),
        ]
    });
    keys.find_map(|(key, is_set)| is_set.then_some(key))
}

fn receiver(
    file: &File,
    name: &Spanned<String>,
    sender: Sender,
    table: &EndpointTable,
    make: MakeReceiver<'_>,
) -> Result<Receiver> {
    let mut layer = WebhookLayer::new(verifier(file, name, sender, table)?);
    layer = table.body_limit.into_iter().fold(layer, |layer, bytes| layer.body_limit(bytes.get()));
    let mut receiver = make(name.get_ref(), layer);
    if let Some(types) = &table.only {
        receiver = file.parse(types, |types| receiver.try_only(types.items()))?;
    }
    if let Some(names) = &table.keep_headers {
        let keep = |receiver: Receiver, name: &String| -> Result<Receiver> {
            let receiver = receiver.try_keep_header(name)?;
            let name = HeaderName::try_from(name.trim())?;
            ensure!(
                is_passed_on(&name),
                "`{name}` is never passed on, since it describes the sender's connection or \
                 would contradict the gateway's own headers"
            );
            Ok(receiver)
        };
        receiver = file.parse(names, |names| names.items().iter().try_fold(receiver, keep))?;
    }
    if let Some(place) = &table.order_by {
        receiver = file.parse(place, |place| labels::order_by(receiver, name.get_ref(), place))?;
    }
    if let Some(place) = &table.group_by {
        receiver = file.parse(place, |place| labels::group_by(receiver, place))?;
    }
    Ok(table.also.keys().try_fold(receiver, |receiver, name| receiver.try_also(name.get_ref()))?)
}

fn verifier(
    file: &File,
    name: &Spanned<String>,
    sender: Sender,
    table: &EndpointTable,
) -> Result<Verifier> {
    let has_secret = table.secret_env.is_some() || table.secret_file.is_some();
    match (table.sender.as_ref().and(account_kind(sender.name())), &table.account) {
        (Some(_), Some(accounts)) if !has_secret => {
            return file.parse(accounts, |ids| Verifier::new(sender, ids.items().to_vec()));
        }
        (Some(kind), _) => {
            let problem = format!("this sender needs `account`, and no secret: {kind}");
            return Err(file.mistake(name.span(), problem));
        }
        (None, Some(account)) => {
            return Err(file.mistake(account.span(), "this sender takes a secret, and no account"));
        }
        (None, None) => {}
    }
    let mut secrets = Vec::new();
    for (places, is_file) in [(&table.secret_env, false), (&table.secret_file, true)] {
        file.parse_optional(places, |places| {
            for place in places.items() {
                let secret =
                    if is_file { file.read_beside(place)?.into() } else { variable(place)? };
                // One at a time, so that the right line is blamed.
                Verifier::new(sender.clone(), secret.clone())?;
                secrets.push(secret);
            }
            anyhow::Ok(())
        })?;
    }
    file.parse(name, |_| {
        ensure!(
            !secrets.is_empty(),
            "the endpoint has no secret; add `secret_env` or `secret_file`"
        );
        Ok(Verifier::new(sender, secrets)?)
    })
}

fn sender(file: &File, name: &Spanned<String>, table: &EndpointTable) -> Result<Sender> {
    let text =
        |value: &Option<Spanned<String>>| value.as_ref().map(|value| value.get_ref().trim().into());
    match (&table.sender, &table.scheme) {
        (Some(sender), None) => {
            let mut options = SenderOptions::default();
            (options.public_url, options.endpoint_id) =
                (text(&table.public_url), text(&table.endpoint_id));
            options.verify_token =
                file.parse_optional(&table.verify_token_env, |name| variable(name))?;
            let keys = key_options(file, name, table)?;
            file.parse(sender, |sender| {
                let sender = sender.trim().to_ascii_lowercase();
                let needs_no_url = Sender::named(&sender, &SenderOptions::default()).is_ok();
                ensure!(
                    !needs_no_url || options.public_url.is_none(),
                    "{sender} takes no `public_url`, since it does not sign its URL"
                );
                built_in_sender(&sender, options, keys, "add `public_url`")
            })
        }
        (None, Some(scheme)) => {
            let keys = key_options(file, name, table)?;
            file.parse(name, |_| keys.check_unused("a `scheme`"))?;
            let options = [&table.public_url, &table.endpoint_id, &table.verify_token_env];
            match options.into_iter().flatten().next() {
                Some(option) => {
                    Err(file.mistake(option.span(), "this goes with `sender`, not with a `scheme`"))
                }
                None => Ok(scheme.clone()),
            }
        }
        _ => Err(file.mistake(name.span(), "an endpoint needs either a `sender` or a `scheme`")),
    }
}

fn key_options(file: &File, name: &Spanned<String>, table: &EndpointTable) -> Result<PkiOptions> {
    let mut options = PkiOptions::default();
    options.audience = table.audience.clone().map(Spanned::into_inner);
    options.app_id = file.parse_optional(&table.app_id, |id| match id {
        Value::String(text) => Ok(text.clone()),
        Value::Integer(number) => Ok(number.to_string()),
        _ => bail!("give text or a number"),
    })?;
    options.sandbox = table.sandbox.as_ref().is_some_and(|is_on| *is_on.get_ref());
    options.test_key = file.parse_optional(&table.test_key, |path| {
        public_keys::warn_of_test_key(name.get_ref());
        anyhow::Ok(TestKey::from_pem(file.read_beside(path)?)?)
    })?;
    Ok(options)
}

fn destination(
    file: &File,
    name: &str,
    sender: &Sender,
    table: &DestinationTable,
    signer: Option<Signer>,
) -> Result<Destination> {
    let defaults =
        file.parse(&table.url, |url| Destination::new(name, sender.clone(), url, signer))?;
    Ok(Destination {
        timeout: file
            .parse_optional(&table.timeout, |value| period(as_typed(value)))?
            .unwrap_or(defaults.timeout),
        keep_finished: file
            .parse_optional(&table.keep_finished, |value| period(as_typed(value)))?,
        rate: file.parse_optional(&table.rate, |value| rate(as_typed(value)))?,
        group_rate: file.parse_optional(&table.group_rate, |value| rate(as_typed(value)))?,
        max_attempts: table.max_attempts.map(NonZeroU32::get),
        concurrency: table.concurrency.map(NonZeroU32::get),
        group_concurrency: table.group_concurrency.map(NonZeroU32::get),
        ..defaults
    })
}

/// The name is left out of the error, in case the secret itself was given as the name.
fn variable(name: &str) -> Result<Secret> {
    let value = std::env::var(name.trim().trim_matches(['$', '{', '}'])).ok();
    Ok(value.context("a variable that is named here is not set")?.into())
}

fn route(path: &str) -> Result<String> {
    let path = format!("/{}", path.trim().trim_matches('/'));
    let is_plain = path.is_ascii() && !path.contains(['?', '#', '*', '{', ':']);
    ensure!(
        is_plain && path.parse::<PathAndQuery>().is_ok(),
        "give a `path` such as \"/stripe\", with no host, query, space or wildcard"
    );
    Ok(path.trim_end_matches('/').into())
}

/// A bare number gets the same advice as any other mistake, and not an error about types.
fn as_typed(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn period(text: &str) -> Result<Duration> {
    Some(time::duration(text)?).filter(|period| !period.is_zero()).context("it must not be zero")
}

/// Such as `10/s` or `100/5m`.
fn rate(text: &str) -> Result<Rate> {
    let advice = "give events per time, such as \"10/s\" or \"100/5m\"";
    let (events, per) = text.split_once('/').context(advice)?;
    let events: NonZeroU32 = events.trim().parse().ok().context(advice)?;
    let per = per.trim();
    let one = if per.starts_with(|c: char| c.is_ascii_digit()) { "" } else { "1" };
    Ok((events.get(), period(&format!("{one}{per}"))?))
}
