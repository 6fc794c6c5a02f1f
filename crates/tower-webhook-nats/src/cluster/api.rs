//! JetStream's requests and answers. Only a stream's leader answers any of them.
//!
//! async-nats has these too, but logs the messages that it reads at debug level.

use std::time::{Duration, SystemTime};

use async_nats::connection::State;
use async_nats::{Client, HeaderMap, Request, RequestErrorKind};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::Error;

/// Shorter than the layer waits for a store, so that its log names the cause.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(4);
/// An election takes up to 9 s, and may need a second round.
const ELECTION: Duration = Duration::from_secs(20);

pub(crate) const NO_CONSUMER: &str = "10014";
pub(crate) const NO_STREAM: &str = "10059";
/// Also while the servers are still finding each other.
const NO_PEERS: &str = "10005";
const NO_MESSAGE: &str = "10037";
const NOT_DELETED: [&str; 2] = ["10043", "10057"];
const NOT_ENABLED: [&str; 2] = ["10039", "10076"];
/// The subject has changed, or another change of it is under way.
const CONFLICTS: [&str; 3] = ["10071", "10158", "10164"];

#[derive(Clone)]
pub(crate) struct Api(pub(crate) Client);

/// A message as a stream holds it.
#[derive(Deserialize)]
pub(crate) struct Message {
    pub(crate) subject: String,
    #[serde(rename = "seq")]
    pub(crate) sequence: u64,
    time: jiff::Timestamp,
    #[serde(default, rename = "hdrs", deserialize_with = "base64")]
    pub(crate) headers: Bytes,
    #[serde(default, deserialize_with = "base64")]
    pub(crate) data: Bytes,
}

impl Message {
    /// When the leader took it.
    pub(crate) fn time(&self) -> SystemTime {
        self.time.try_into().unwrap_or(SystemTime::UNIX_EPOCH)
    }
}

/// Of the messages in a stream.
#[derive(Deserialize)]
pub(crate) struct Extent {
    pub(crate) bytes: u64,
    pub(crate) first_seq: u64,
    pub(crate) last_seq: u64,
}

/// The parts of any answer that matter here.
#[derive(Deserialize)]
struct Answer {
    error: Option<Refusal>,
    message: Option<Message>,
    #[serde(default)]
    seq: u64,
    #[serde(default)]
    duplicate: bool,
}

#[derive(Deserialize)]
struct Refusal {
    code: u16,
    #[serde(default)]
    err_code: u32,
    #[serde(default)]
    description: String,
}

impl Api {
    /// Gives the message's sequence once a quorum has it, or `None` if a condition in its headers failed.
    pub(crate) async fn publish(
        &self,
        subject: String,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<Option<u64>, Error> {
        let request = Request::new().headers(headers).payload(payload);
        match answer(&self.request(subject, request).await?) {
            Ok(answer) if answer.duplicate => Ok(None),
            // Some other subscriber may have answered.
            Ok(Answer { seq: 0, .. }) => Err(Error::new("no stream acknowledged the message")),
            Ok(answer) => Ok(Some(answer.seq)),
            Err(error) if has_code(&error, &CONFLICTS) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Like [`publish`](Self::publish), without conditions.
    pub(crate) async fn append(
        &self,
        subject: String,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<u64, Error> {
        let sequence = self.publish(subject, headers, payload).await?;
        sequence.ok_or_else(|| Error::new("JetStream did not take the message"))
    }

    pub(crate) async fn at(&self, stream: &str, sequence: u64) -> Result<Option<Message>, Error> {
        self.get(stream, json!({ "seq": sequence })).await
    }

    pub(crate) async fn last(&self, stream: &str, subject: &str) -> Result<Option<Message>, Error> {
        self.get(stream, json!({ "last_by_subj": subject })).await
    }

    /// The first message on these subjects from this sequence on.
    pub(crate) async fn next(
        &self,
        stream: &str,
        subjects: &str,
        from: u64,
    ) -> Result<Option<Message>, Error> {
        self.get(stream, json!({ "seq": from, "next_by_subj": subjects })).await
    }

    async fn get(&self, stream: &str, which: Value) -> Result<Option<Message>, Error> {
        match answer(&self.ask(&format!("STREAM.MSG.GET.{stream}"), which).await?) {
            Ok(answer) => Ok(answer.message),
            Err(error) if has_code(&error, &[NO_MESSAGE]) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Messages go one at a time, since 2.9 replays a purge by subject as a purge of everything.
    pub(crate) async fn delete(&self, stream: &str, sequence: u64) -> Result<(), Error> {
        let which = json!({ "seq": sequence, "no_erase": true });
        match self.call::<Value>(&format!("STREAM.MSG.DELETE.{stream}"), which).await {
            Err(error) if !has_code(&error, &NOT_DELETED) => Err(error),
            _ => Ok(()),
        }
    }

    pub(crate) async fn extent(&self, stream: &str) -> Result<Extent, Error> {
        #[derive(Deserialize)]
        struct Info {
            state: Extent,
        }
        Ok(self.call::<Info>(&format!("STREAM.INFO.{stream}"), json!({})).await?.state)
    }

    pub(crate) async fn call<T: DeserializeOwned>(
        &self,
        call: &str,
        body: Value,
    ) -> Result<T, Error> {
        let text = self.ask(call, body).await?;
        answer(&text)?;
        parse(&text)
    }

    async fn ask(&self, call: &str, body: Value) -> Result<Bytes, Error> {
        let request = Request::new().payload(body.to_string().into());
        self.request(format!("$JS.API.{call}"), request).await
    }

    pub(crate) async fn request(&self, subject: String, request: Request) -> Result<Bytes, Error> {
        self.check_connected()?;
        // The client's own limit does not cover the wait for room in its queue.
        let sent = timeout(TIMEOUT, self.0.send_request(subject, request.timeout(None))).await;
        let reply = sent.map_err(|_| silence())?.map_err(|error| match error.kind() {
            RequestErrorKind::NoResponders => leaderless(),
            RequestErrorKind::MaxPayloadExceeded => Error::permanent(format!("NATS: {error}")),
            _ => Error::new(format!("could not ask NATS: {error}")),
        })?;
        Ok(reply.payload)
    }

    /// What is sent without a connection would wait in memory for the next one.
    pub(crate) fn check_connected(&self) -> Result<(), Error> {
        match self.0.connection_state() {
            State::Disconnected => Err(Error::new("the connection to NATS is lost; reconnecting")),
            State::Connected | State::Pending => Ok(()),
        }
    }
}

/// Tries again for as long as an election may take.
pub(crate) async fn retry_during_election<T, F: Future<Output = Result<T, Error>>>(
    call: impl Fn() -> F,
) -> Result<T, Error> {
    let start = Instant::now();
    loop {
        match call().await {
            Err(error) if !error.is_permanent() && start.elapsed() < ELECTION => {
                sleep(Duration::from_millis(fastrand::u64(50..250))).await;
            }
            result => return result,
        }
    }
}

pub(crate) fn silence() -> Error {
    Error::new(format!(
        "JetStream did not answer within {TIMEOUT:?}; it may have lost its quorum, or this user may lack a permission"
    ))
}

pub(crate) fn leaderless() -> Error {
    Error::new(
        "JetStream has no leader for the stream; it may be electing one, or have lost its quorum",
    )
}

pub(crate) fn has_code(error: &Error, codes: &[&str]) -> bool {
    error.code().is_some_and(|code| codes.contains(&code))
}

/// The parser's own error could quote the text.
pub(crate) fn parse<T: DeserializeOwned>(text: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(text)
        .map_err(|_| Error::permanent("JetStream gave something that this version cannot read"))
}

fn answer(text: &[u8]) -> Result<Answer, Error> {
    let answer: Answer = parse(text)?;
    let Some(Refusal { code, err_code, description }) = answer.error else { return Ok(answer) };
    let (message, err_code) = (format!("JetStream refused: {description}"), err_code.to_string());
    let is_permanent = (code == 400 && err_code != NO_PEERS) || NOT_ENABLED.contains(&&*err_code);
    Err(if is_permanent { Error::permanent(message) } else { Error::new(message) }
        .with_code(err_code))
}

fn base64<'de, D: Deserializer<'de>>(from: D) -> Result<Bytes, D::Error> {
    let decoded = BASE64_STANDARD.decode(String::deserialize(from)?);
    decoded.map(Bytes::from).map_err(serde::de::Error::custom)
}
