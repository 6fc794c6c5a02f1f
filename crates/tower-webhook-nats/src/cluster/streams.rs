//! Makes the streams, and refuses those whose settings could lose something.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::api::{Api, NO_STREAM, has_code, leaderless, retry_during_election};
use super::names::Stream;
use super::url::Url;
use crate::Error;

/// Paddle's is the longest that a built-in sender needs.
const DEFAULT_RETENTION: Duration = Duration::from_hours(95 * 24);
/// How much longer than the retention a record is kept.
const MARGIN: Duration = Duration::from_hours(24);
/// It need only outlast the replication of one write. See `Document::write`.
const DUPLICATE_WINDOW: Duration = Duration::from_mins(2);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Settings,
    Keys,
    Jobs,
}

pub(super) struct Streams<'a> {
    pub(super) api: &'a Api,
    pub(super) url: &'a Url,
    pub(super) may_create: bool,
    /// JetStream puts a new stream on the servers that hold the fewest, so it must know of the last.
    pub(super) one_at_a_time: Mutex<()>,
}

impl Streams<'_> {
    /// Makes or checks the stream, and gives the longest retention that it can keep to.
    pub(super) async fn ensure(&self, kind: Kind, stream: &Stream) -> Result<Duration, Error> {
        let wanted = self.wanted(kind, stream);
        let mut config =
            retry_during_election(|| self.find_or_create(stream, &wanted)).await?["config"].take();
        if let Some(fault) = self.fault(kind, &wanted, &config) {
            let name = &stream.name;
            return Err(Error::permanent(format!("the stream {name} cannot be used: {fault}")));
        }
        if kind == Kind::Keys && self.url.retention.is_some() && self.may_create {
            self.lengthen(stream, &mut config, number(&wanted, "max_age")).await?;
        }
        Ok(match number(&config, "max_age") {
            0 => Duration::MAX,
            nanos => Duration::from_nanos(nanos).saturating_sub(MARGIN),
        })
    }

    fn wanted(&self, kind: Kind, stream: &Stream) -> Value {
        let max_age = match kind {
            Kind::Keys => self.url.retention.unwrap_or(DEFAULT_RETENTION) + MARGIN,
            Kind::Settings | Kind::Jobs => Duration::ZERO,
        };
        json!({
            "name": stream.name,
            "subjects": [stream.subject(">")],
            "storage": "file",
            "retention": if kind == Kind::Jobs { "workqueue" } else { "limits" },
            "discard": "new",
            "num_replicas": least_replicas(self.api, self.url),
            "max_age": max_age.as_nanos() as u64,
            "duplicate_window": DUPLICATE_WINDOW.as_nanos() as u64,
        })
    }

    async fn find_or_create(&self, stream: &Stream, wanted: &Value) -> Result<Value, Error> {
        let name = &stream.name;
        match find(self.api, stream).await {
            Err(error) if has_code(&error, &[NO_STREAM]) && self.may_create => {
                let _turn = self.one_at_a_time.lock().await;
                self.api.call(&format!("STREAM.CREATE.{name}"), wanted.clone()).await.and_then(led)
            }
            Err(error) if has_code(&error, &[NO_STREAM]) => Err(Error::permanent(format!(
                "there is no inbox here: the stream {name} does not exist; check the URL's name"
            ))),
            Err(_) if !self.api.0.server_info().jetstream => Err(Error::permanent(
                "this NATS server has no JetStream; start it with --jetstream",
            )),
            info => info,
        }
    }

    fn fault(&self, kind: Kind, wanted: &Value, config: &Value) -> Option<String> {
        for setting in ["subjects", "storage", "retention", "discard"] {
            let (is, must_be) = (&config[setting], &wanted[setting]);
            if is != must_be {
                return Some(format!("its {setting} is {is}, and must be {must_be}"));
            }
        }
        let (replicas, least) = (number(config, "num_replicas"), number(wanted, "num_replicas"));
        if replicas < least {
            return Some(format!(
                "its num_replicas is {replicas}; raise that to {least}, or put replicas={replicas} in the URL"
            ));
        }
        let is_set = |setting: &str| match &config[setting] {
            Value::Number(_) => number(config, setting) > 0,
            value => value.is_object() || *value == true,
        };
        let mut unsafe_settings = vec![
            "max_msgs_per_subject",
            "max_msg_size",
            "no_ack",
            "sealed",
            "mirror",
            "subject_transform",
        ];
        match kind {
            Kind::Keys => {}
            Kind::Settings => unsafe_settings.push("max_age"),
            Kind::Jobs => unsafe_settings.extend(["max_age", "deny_delete"]),
        }
        if let Some(setting) = unsafe_settings.into_iter().find(|setting| is_set(setting)) {
            return Some(format!("it has {setting}, which could lose or block events; unset that"));
        }
        // Before, a message that just fits can push out the oldest, and replicas can disagree on which fit.
        if let Some(limit) = ["max_bytes", "max_msgs"].into_iter().find(|limit| is_set(limit))
            && !self.api.0.is_server_compatible(2, 11, 0)
        {
            return Some(format!(
                "it has {limit}, at which a server before 2.11 can drop events; unset that, and put max_backlog_mb in the URL"
            ));
        }
        if config["persist_mode"] == "async" {
            return Some("its persist_mode is async, which acknowledges before it writes".into());
        }
        let window = Duration::from_nanos(number(config, "duplicate_window"));
        (kind != Kind::Jobs && window < DUPLICATE_WINDOW)
            .then(|| format!("its duplicate_window must be at least {DUPLICATE_WINDOW:?}"))
    }

    async fn lengthen(
        &self,
        stream: &Stream,
        config: &mut Value,
        wanted: u64,
    ) -> Result<(), Error> {
        let (name, max_age) = (&stream.name, number(config, "max_age"));
        if max_age == 0 || max_age > wanted {
            return Err(Error::permanent(format!(
                "the stream {name} keeps keys for longer than retention_days; since a shorter time \
                 forgets keys, lower its max_age yourself, to one day more than that"
            )));
        }
        if max_age < wanted {
            config["max_age"] = wanted.into();
            self.api.call::<Value>(&format!("STREAM.UPDATE.{name}"), config.clone()).await?;
        }
        Ok(())
    }
}

/// How many servers must hold each stream.
pub(super) fn least_replicas(api: &Api, url: &Url) -> u64 {
    let is_cluster = api.0.server_info().cluster.is_some_and(|name| !name.is_empty());
    url.replicas.unwrap_or(if is_cluster { 3 } else { 1 })
}

pub(super) async fn find(api: &Api, stream: &Stream) -> Result<Value, Error> {
    api.call(&format!("STREAM.INFO.{}", stream.name), json!({})).await.and_then(led)
}

/// JetStream writes "no limit" as 0, as -1, or not at all.
pub(crate) fn number(config: &Value, setting: &str) -> u64 {
    config[setting].as_u64().unwrap_or_default()
}

/// Without a leader, the answer is a follower's guess.
fn led(info: Value) -> Result<Value, Error> {
    if is_leaderless(&info["cluster"]) { Err(leaderless()) } else { Ok(info) }
}

pub(crate) fn is_leaderless(cluster: &Value) -> bool {
    cluster["name"].is_string() && !cluster["leader"].is_string()
}
