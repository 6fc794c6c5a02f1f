//! A queue's consumer: it delivers each job to one worker, and again after a delay or a silence.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, UNIX_EPOCH};

use async_nats::{Message, Request, StatusCode};
use futures_util::StreamExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::{Instant, sleep, timeout};
use tower_webhook::internal::{Causes, lock};

use super::message::JobMessage;
use super::scan::Scan;
use super::{Place, Queue};
use crate::Error;
use crate::cluster::Cluster;
use crate::cluster::api::{
    NO_CONSUMER, TIMEOUT, has_code, leaderless, retry_during_election, silence,
};
use crate::cluster::document::Document;
use crate::cluster::names::token;
use crate::cluster::streams::{is_leaderless, number};
use crate::keys::{Record, State};

/// A job that nobody has answered for is delivered again after this time.
pub(crate) const ACK_WAIT: Duration = Duration::from_secs(10);
/// No job goes unseen for longer, in case the call that should wake it is lost.
pub(crate) const LONGEST_SLEEP: Duration = Duration::from_mins(10);
/// A pull gets no answer if another took the job that it was let in for. Its own expiry is no help:
/// 2.9 drops an expired pull in silence, and forgets the job that it was about to deliver again.
const ASK_WHY_AFTER: Duration = Duration::from_millis(100);
const MOST_SILENCES: u32 = 10;
const ASK_LEADER_EVERY: Duration = Duration::from_millis(50);
/// How often a pull that nobody listens for is sent again.
const MOST_UNHEARD: u32 = 10;
const PROBE_EVERY: Duration = Duration::from_millis(250);
/// For a delivery's subjects, which count towards a pull's bytes.
const ENVELOPE: usize = 4096;

pub(crate) struct Consumers {
    cluster: Arc<Cluster>,
    checked: Mutex<HashMap<Queue, Arc<OnceCell<()>>>>,
    /// Those that have left a pull unanswered since they were last repaired.
    stalled: Mutex<HashSet<Queue>>,
    /// Those whose last pull failed, and why. They are not asked again until they answer a probe.
    failing: Mutex<HashMap<Queue, Error>>,
}

pub(crate) struct Delivery {
    pub(crate) job: JobMessage,
    /// Where to answer for it.
    pub(crate) reply: String,
}

#[derive(Deserialize)]
pub(crate) struct Progress {
    pub(crate) delivered: Position,
    ack_floor: Position,
    num_ack_pending: u64,
    /// How many jobs were never delivered.
    pub(crate) num_pending: u64,
    config: Value,
    #[serde(default)]
    cluster: Value,
}

#[derive(Deserialize)]
pub(crate) struct Position {
    pub(crate) stream_seq: u64,
    consumer_seq: u64,
}

impl Consumers {
    pub(crate) fn new(cluster: Arc<Cluster>) -> Arc<Self> {
        let (checked, stalled, failing) = Default::default();
        Arc::new(Self { cluster, checked, stalled, failing })
    }

    /// Takes up to this many deliveries, without waiting for more. One may reach past `bytes`.
    pub(crate) async fn pull(
        self: &Arc<Self>,
        queue: &Queue,
        jobs: usize,
        bytes: usize,
    ) -> Result<Vec<Delivery>, Error> {
        if let Some(error) = lock(&self.failing).get(queue) {
            return Err(error.clone());
        }
        // A partition that is down must not hold up the others.
        let has_others = self.cluster.partitions().end > 1;
        if !has_others {
            self.ensure(queue).await?;
        }
        let mut deliveries = Vec::new();
        let pulled = timeout(TIMEOUT, self.pull_into(&mut deliveries, queue, jobs, bytes)).await;
        match pulled.unwrap_or_else(|_| Err(silence())) {
            Err(error) if deliveries.is_empty() => {
                // Someone may have deleted it.
                if error.code() == Some(NO_CONSUMER) {
                    lock(&self.checked).remove(queue);
                }
                if has_others
                    && !error.is_permanent()
                    && lock(&self.failing).insert(queue.clone(), error.clone()).is_none()
                {
                    tokio::spawn(probe(Arc::downgrade(self), queue.clone()));
                }
                Err(error)
            }
            _ => Ok(deliveries),
        }
    }

    async fn pull_into(
        &self,
        deliveries: &mut Vec<Delivery>,
        queue: &Queue,
        jobs: usize,
        bytes: usize,
    ) -> Result<(), Error> {
        self.cluster.api.check_connected()?;
        self.ensure(queue).await?;
        let client = &self.cluster.api.0;
        let request = json!({
            "batch": jobs,
            "max_bytes": bytes.min(1 << 25) + client.max_payload() + ENVELOPE,
            "no_wait": true,
        });
        let (subject, inbox) =
            (format!("$JS.API.CONSUMER.MSG.NEXT.{}", self.path(queue)), client.new_inbox());
        let mut messages = client.subscribe(inbox.clone()).await.map_err(|_| silence())?;
        let ask = || {
            client.publish_with_reply(subject.clone(), inbox.clone(), request.to_string().into())
        };
        ask().await.map_err(|_| silence())?;
        let (mut silences, mut unheard) = (0, 0);
        while deliveries.len() < jobs {
            let message = match timeout(ASK_WHY_AFTER, messages.next()).await {
                Ok(message) => message.ok_or_else(silence)?,
                Err(_) if silences >= MOST_SILENCES => {
                    lock(&self.stalled).insert(queue.clone());
                    messages.unsubscribe().await.map_err(|_| silence())?;
                    // This makes the server notice that nobody listens any more.
                    return self.info(queue).await.map(drop);
                }
                Err(_) => {
                    let is_empty = self.info(queue).await?.num_pending == 0;
                    silences = if is_empty { MOST_SILENCES } else { silences + 1 };
                    continue;
                }
            };
            silences = 0;
            match message.status {
                // A new leader listens for pulls a moment after it is elected.
                Some(StatusCode::NO_RESPONDERS) if unheard < MOST_UNHEARD => {
                    unheard += 1;
                    self.info(queue).await?;
                    sleep(ASK_LEADER_EVERY).await;
                    ask().await.map_err(|_| silence())?;
                }
                Some(StatusCode::NO_RESPONDERS) => return Err(leaderless()),
                Some(_) => break,
                None => deliveries.push(delivery(queue, message)?),
            }
        }
        Ok(())
    }

    /// Removes the job from its stream. If this is lost, the job's next delivery does it.
    pub(crate) async fn acknowledge(&self, place: &Place, reply: Option<&str>) {
        self.answer(place, reply, "+ACK".into()).await;
    }

    /// Has the job delivered again after this time. If this is lost, that happens sooner or later anyway.
    pub(crate) async fn redeliver(&self, place: &Place, reply: Option<&str>, after: Duration) {
        let answer = match after.min(LONGEST_SLEEP).as_nanos() {
            0 => "-NAK".into(),
            nanos => format!("-NAK {{\"delay\":{nanos}}}"),
        };
        self.answer(place, reply, answer).await;
    }

    async fn answer(&self, place: &Place, reply: Option<&str>, answer: String) {
        let answered = async {
            let reply = match reply {
                Some(reply) => reply.to_owned(),
                None => reply_subject(
                    &self.path(&place.queue),
                    place,
                    &self.progress(&place.queue).await?,
                ),
            };
            self.cluster.api.request(reply, Request::new().payload(answer.into())).await
        };
        if let Err(error) = answered.await {
            tracing::debug!(error = %Causes(&error), "could not answer for a delivery");
        }
    }

    pub(crate) async fn progress(&self, queue: &Queue) -> Result<Progress, Error> {
        self.ensure(queue).await?;
        self.info(queue).await
    }

    /// The last sequence that it has delivered, if there is a consumer.
    pub(crate) async fn delivered(&self, queue: &Queue) -> Result<Option<u64>, Error> {
        match self.info(queue).await {
            Err(error) if has_code(&error, &[NO_CONSUMER]) => Ok(None),
            info => Ok(Some(info?.delivered.stream_seq)),
        }
    }

    /// The sequence up to which it will deliver nothing more. Only for a queue that this process works on.
    pub(crate) async fn floor(&self, queue: &Queue) -> Result<Option<u64>, Error> {
        if !lock(&self.checked).get(queue).is_some_and(|checked| checked.initialized()) {
            return Ok(None);
        }
        let Progress { delivered, ack_floor, num_ack_pending, .. } = self.info(queue).await?;
        Ok(Some(if num_ack_pending == 0 { delivered } else { ack_floor }.stream_seq))
    }

    /// After a crash, a 2.9 consumer can await acknowledgements for messages that are gone. It stops at
    /// each of them again and again, and may never get to new jobs. A new consumer loses nothing.
    pub(crate) async fn repair(&self, queue: &Queue) -> Result<(), Error> {
        if !lock(&self.stalled).remove(queue) {
            return Ok(());
        }
        let before = self.info(queue).await?;
        let mut scan = Scan::new(&self.cluster, queue, 1..=before.delivered.stream_seq);
        let mut present = 0;
        while present < before.num_ack_pending && scan.next().await?.is_some() {
            present += 1;
        }
        let after = self.info(queue).await?;
        let state =
            |progress: &Progress| (progress.delivered.consumer_seq, progress.num_ack_pending);
        if present < before.num_ack_pending && state(&before) == state(&after) {
            tracing::warn!(
                endpoint = queue.endpoint,
                "replacing a consumer that is stuck on removed messages"
            );
            self.claim_creation(queue).await?;
            let call = format!("CONSUMER.DELETE.{}", self.path(queue));
            self.cluster.api.call::<Value>(&call, json!({})).await?;
            self.create(queue).await?;
        }
        Ok(())
    }

    /// Servers answer for a new consumer until they hear of its first leader, and may be quicker than it.
    async fn info(&self, queue: &Queue) -> Result<Progress, Error> {
        let (call, start) = (format!("CONSUMER.INFO.{}", self.path(queue)), Instant::now());
        loop {
            match self.led(self.cluster.api.call(&call, json!({})).await?) {
                Err(_) if start.elapsed() < TIMEOUT => sleep(ASK_LEADER_EVERY).await,
                info => return info,
            }
        }
    }

    /// Any answer but the leader's is a guess. One from a server that has not started the consumer
    /// yet names no cluster, and says that nothing was delivered.
    fn led(&self, info: Progress) -> Result<Progress, Error> {
        let is_unstarted = self.cluster.is_replicated && info.cluster.is_null();
        if is_unstarted || is_leaderless(&info.cluster) { Err(leaderless()) } else { Ok(info) }
    }

    async fn ensure(&self, queue: &Queue) -> Result<(), Error> {
        let checked = lock(&self.checked).entry(queue.clone()).or_default().clone();
        let check = || Box::pin(retry_during_election(|| self.find_or_create(queue)));
        checked.get_or_try_init(check).await.copied()
    }

    fn config(&self, queue: &Queue) -> Value {
        json!({
            "durable_name": token(&queue.endpoint),
            "filter_subject": queue.subject(&self.cluster, "*"),
            "deliver_policy": "all",
            "ack_policy": "explicit",
            "ack_wait": ACK_WAIT.as_nanos() as u64,
            // Jobs that wait for a retry or an operator are unacknowledged too.
            "max_ack_pending": -1,
            "max_deliver": -1,
        })
    }

    async fn create(&self, queue: &Queue) -> Result<Progress, Error> {
        let body = json!({ "stream_name": queue.stream(&self.cluster).name, "config": self.config(queue) });
        let call = format!("CONSUMER.DURABLE.CREATE.{}", self.path(queue));
        self.led(self.cluster.api.call(&call, body).await?)
    }

    async fn find_or_create(&self, queue: &Queue) -> Result<(), Error> {
        let wanted = self.config(queue);
        let path = self.path(queue);
        let Progress { config, .. } = match self.info(queue).await {
            Err(error) if has_code(&error, &[NO_CONSUMER]) => {
                self.claim_creation(queue).await?;
                self.create(queue).await
            }
            info => info,
        }?;
        let needed = [
            "filter_subject",
            "ack_policy",
            "max_deliver",
            "max_ack_pending",
            "deliver_subject",
            "headers_only",
        ];
        let differs = needed.into_iter().find(|setting| config[setting] != wanted[setting]);
        let is_limited =
            ["max_batch", "max_bytes"].into_iter().find(|limit| number(&config, limit) > 0);
        match differs.or(is_limited) {
            Some(setting) => Err(Error::permanent(format!(
                "the consumer {path} has a {setting} that could strand events; delete the consumer, and it is made anew"
            ))),
            None => Ok(()),
        }
    }

    /// A 2.9 cluster that is asked for one consumer twice at once makes two that fight.
    async fn claim_creation(&self, queue: &Queue) -> Result<(), Error> {
        let name = format!("consumers.{}.{}", queue.partition, token(&queue.endpoint));
        let claim = |known: Option<&Record>| {
            let now = self.cluster.now();
            let is_free = known.is_none_or(|known| known.has_expired(now));
            (is_free.then(|| Record::default().at(State::Claimed, now + 2 * TIMEOUT)), is_free)
        };
        match Document::new(&self.cluster.api, self.cluster.keys(0), &name).update(claim).await? {
            true => Ok(()),
            false => Err(Error::new("another process is making the endpoint's consumer")),
        }
    }

    fn path(&self, queue: &Queue) -> String {
        format!("{}.{}", queue.stream(&self.cluster).name, token(&queue.endpoint))
    }
}

/// Waits until the queue's consumer answers, and then lets it be pulled from again.
async fn probe(consumers: Weak<Consumers>, queue: Queue) {
    while let Some(consumers) = consumers.upgrade() {
        match consumers.progress(&queue).await {
            Err(error) if !error.is_permanent() && error.code() != Some(NO_CONSUMER) => {}
            _ => return drop(lock(&consumers.failing).remove(&queue)),
        }
        drop(consumers);
        sleep(PROBE_EVERY).await;
    }
}

/// For a job that was delivered to someone else. The server goes by the stream's sequence, and only
/// checks that the consumer's is recent.
fn reply_subject(path: &str, place: &Place, progress: &Progress) -> String {
    format!("$JS.ACK.{path}.1.{}.{}.0.0", place.sequence, progress.delivered.consumer_seq)
}

fn delivery(queue: &Queue, message: Message) -> Result<Delivery, Error> {
    let reply = message.reply.map_or_default(|reply| reply.to_string());
    // `$JS.ACK.[DOMAIN.ACCOUNT.]STREAM.CONSUMER.DELIVERIES.SEQUENCE.CONSUMER_SEQUENCE.TIME.…`
    let words: Vec<_> = reply.split('.').collect();
    let at = if words.len() > 9 { 7 } else { 5 };
    let number = |at: usize| words.get(at).and_then(|word| word.parse::<u64>().ok());
    let (sequence, nanos) = number(at).zip(number(at + 2)).ok_or_else(|| {
        Error::permanent("JetStream delivered a message that this version cannot answer")
    })?;
    let headers = message.headers.unwrap_or_default();
    let header = |name: &str| headers.get(name).map(|value| value.as_str());
    let time = UNIX_EPOCH + Duration::from_nanos(nanos);
    let job = JobMessage::decode(
        queue.clone(),
        &message.subject,
        sequence,
        time,
        header,
        message.payload,
    );
    Ok(Delivery { job, reply })
}
