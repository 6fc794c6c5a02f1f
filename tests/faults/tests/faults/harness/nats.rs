//! Replicas on three JetStream servers, and what can go wrong with those.

use std::collections::{HashMap, HashSet};
use std::process::Command;
use std::time::{Duration, Instant};

use async_nats::Message;
use futures_util::StreamExt;
use serde_json::{Value, json};
use test_support::HttpClient;
use tokio::time::{sleep, timeout};
use tower_webhook::store::Key;
use tower_webhook::{Signer, Stripe};
use tower_webhook_inbox::Operator;
use tower_webhook_nats::Inbox;

use super::SECRET;
use super::cluster::{Cluster, PATIENCE};
use super::deployment::Deployment;
use super::history::{AUDIT, LEDGER, Promises, Row};
use super::node::{self, Role};

const NODES: usize = 3;
/// Longer than the others wait before they elect a new leader.
const PAST_AN_ELECTION: Duration = Duration::from_secs(10);
const STUCK_AFTER: Duration = Duration::from_secs(40);

pub(crate) struct JetStream {
    servers: test_support::Nats,
    partitions: usize,
}

/// Whose leader is struck.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Leader {
    Jobs,
    Keys,
    /// The consumer of the ledger's jobs.
    Consumer,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum NatsFault {
    /// SIGKILL, and a restart at once.
    Restart(Leader),
    /// SIGKILL, and a restart after the others have taken over.
    Kill(Leader),
    /// SIGSTOP until the others have taken over. It wakes believing that it still leads.
    Freeze(Leader),
    /// Two servers are killed.
    LoseQuorum,
    /// All three are killed.
    KillAll,
}

impl JetStream {
    pub(crate) async fn start(partitions: usize) -> Self {
        Self { servers: test_support::Nats::start_cluster(NODES).await, partitions }
    }

    fn url(&self) -> String {
        format!("{}?partitions={}", self.servers.url(), self.partitions)
    }

    /// The servers' last lines say why they are stuck.
    fn logs(&self) -> String {
        let tail = |node| {
            let log = self.servers.process(node).stderr();
            let lines: Vec<_> = log.lines().collect();
            lines[lines.len().saturating_sub(30)..].join("\n")
        };
        (0..NODES).map(tail).collect::<Vec<_>>().join("\n\n")
    }

    async fn leader(&self, of: Leader, partition: usize) -> usize {
        let call = match of {
            Leader::Jobs => format!("STREAM.INFO.webhook_jobs_{partition}"),
            Leader::Keys => format!("STREAM.INFO.webhook_keys_{partition}"),
            Leader::Consumer => format!("CONSUMER.INFO.webhook_jobs_{partition}.{LEDGER}"),
        };
        self.servers.leader(&call).await
    }

    /// The next fault waits until every stream and consumer has its three copies again, and takes writes.
    ///
    /// After an election, a 2.9 server can stop following a consumer, or committing to a stream that it
    /// leads. As the manual tells an operator to, this then restarts that server.
    async fn until_whole(&mut self) {
        let (start, mut restarted_at) = (Instant::now(), Instant::now());
        while let Some((lack, suspect)) = self.trouble().await {
            let logs = || self.logs();
            assert!(
                start.elapsed() < PATIENCE,
                "the servers have not recovered: {lack}\n{}",
                logs()
            );
            if let Some(node) = suspect.filter(|_| restarted_at.elapsed() > STUCK_AFTER) {
                println!("restarting server {node}, which is stuck: {lack}");
                self.servers.crash(node);
                self.servers.resume(node).await;
                restarted_at = Instant::now();
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    /// What is wrong, and the server that is to blame if it lasts.
    async fn trouble(&self) -> Option<(String, Option<usize>)> {
        if let Some(lack) = self.lack().await {
            let mut followers = lack["cluster"]["replicas"].as_array().into_iter().flatten();
            let behind = followers.find(|follower| !is_following(follower));
            let node = behind.and_then(|follower| follower["name"].as_str()?[1..].parse().ok());
            return Some((lack.to_string(), node));
        }
        let client = self.servers.client().await;
        for partition in 0..self.partitions {
            let write = client.request(format!("webhook.keys.{partition}.ready"), "".into());
            if !matches!(timeout(Duration::from_secs(4), write).await, Ok(Ok(_))) {
                let leader = self.leader(Leader::Keys, partition).await;
                return Some((format!("keys {partition} take no write"), Some(leader)));
            }
        }
        None
    }

    async fn lack(&self) -> Option<Value> {
        let consumers = (0..self.partitions).map(|n| format!("CONSUMER.LIST.webhook_jobs_{n}"));
        for call in consumers.chain(["STREAM.LIST".into()]) {
            let list = self.servers.ask(&call, &json!({})).await;
            let all = list["streams"].as_array().or(list["consumers"].as_array());
            let Some(all) = all.filter(|_| list["missing"].is_null() && list["error"].is_null())
            else {
                return Some(list);
            };
            let is_whole = |info: &&Value| {
                let followers = info["cluster"]["replicas"].as_array().into_iter().flatten();
                let current = followers.filter(|follower| is_following(follower));
                info["cluster"]["leader"].is_string() && current.count() == NODES - 1
            };
            if let Some(info) = all.iter().find(|info| !is_whole(info)) {
                return Some(info.clone());
            }
        }
        None
    }

    /// Every version of every key's record, oldest first.
    async fn records(&self) -> HashMap<String, Vec<Value>> {
        let mut records = HashMap::<_, Vec<_>>::new();
        for partition in 0..self.partitions {
            let stream = format!("webhook_keys_{partition}");
            let mut attempt = 0;
            // Just after a restart, a server can leave a pull unanswered.
            let messages = loop {
                attempt += 1;
                match self.read_whole(&stream, &format!("checker{attempt}")).await {
                    Some(messages) => break messages,
                    None => assert!(attempt < 5, "cannot read {stream}:\n{}", self.logs()),
                }
            };
            for message in messages {
                let key = message.subject.rsplit('.').next().unwrap().to_owned();
                let record = serde_json::from_slice::<Value>(&message.payload);
                records.entry(key).or_default().extend(record);
            }
        }
        records
    }

    /// All of the stream's messages, through a new consumer, or nothing if one does not arrive.
    async fn read_whole(&self, stream: &str, consumer: &str) -> Option<Vec<Message>> {
        let client = self.servers.client().await;
        let inbox = client.new_inbox();
        let mut replies = client.subscribe(inbox.clone()).await.unwrap();
        let config = json!({ "durable_name": consumer, "ack_policy": "none", "num_replicas": 1 });
        let body = json!({ "stream_name": stream, "config": config });
        let create = format!("CONSUMER.DURABLE.CREATE.{stream}.{consumer}");
        let count = self.servers.call(&create, &body).await["num_pending"].as_u64().unwrap();
        let mut messages = Vec::new();
        while let batch @ 1.. = (count - messages.len() as u64).min(10_000) {
            let next = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}");
            client.publish_with_reply(next, inbox.clone(), batch.to_string().into()).await.unwrap();
            for _ in 0..batch {
                let reply = timeout(Duration::from_secs(10), replies.next()).await.ok().flatten();
                let Some(message) = reply.filter(|reply| reply.status.is_none()) else {
                    println!("only {} of {count} records of {stream} came", messages.len());
                    return None;
                };
                messages.push(message);
            }
        }
        Some(messages)
    }

    /// Each run of a handler must have had a lease or a claim of its own, from before its event was done.
    async fn assert_none_ran_after_it_was_done(&self, output: &str) {
        let mut leases = HashMap::new();
        for (key, versions) in self.records().await {
            let version = |record: &Value| record["version"].as_u64().unwrap();
            let done =
                versions.iter().filter(|record| record["state"] == "done").map(version).min();
            let is_held =
                |record: &&Value| record["state"] == "running" || record["state"] == "claimed";
            let held = || versions.iter().filter(is_held);
            let is_late = |record| done.is_some_and(|done| version(record) > done);
            assert!(!held().any(is_late), "{key} was taken after it was done: {versions:?}");
            let tokens: HashSet<_> = held().filter_map(|record| record["token"].as_str()).collect();
            leases.insert(key, tokens.len());
        }
        for (id, _) in node::steps(output, "start") {
            let left = leases.entry(Key::new(LEDGER, "stripe", None, id).to_string()).or_default();
            *left = left.checked_sub(1).unwrap_or_else(|| panic!("{id} ran without a lease"));
        }
    }
}

impl Deployment for JetStream {
    type Fault = NatsFault;

    const PAST_THE_LEASE: Duration = Duration::from_secs(7);

    fn promises(roles: &[Role]) -> Promises {
        let has_second_consumer = !roles.contains(&Role::Inline);
        Promises { is_exactly_once: false, has_follow_ups: false, has_second_consumer }
    }

    fn command(&mut self, _: usize, role: Role) -> Command {
        // Each renewal is a replicated write. With the usual 1.5 s, they crowd out the work itself.
        let mut command = node::command(role, &self.url(), &[]);
        command.arg("--lease-millis=6000");
        command
    }

    async fn operator(&self) -> Operator {
        // The last fault's election may not be over.
        let start = Instant::now();
        loop {
            match Inbox::without_migrating(self.url()).await {
                Ok(inbox) => return inbox.into(),
                Err(error) => assert!(start.elapsed() < PATIENCE, "{error}\n{}", self.logs()),
            }
            sleep(Duration::from_millis(200)).await;
        }
    }

    async fn ledger(&self, output: &str) -> Vec<Row> {
        self.assert_none_ran_after_it_was_done(output).await;
        let rows = output.lines().filter_map(|line| line.strip_prefix("row ")?.split_once(' '));
        let rows: Vec<_> = rows
            .map(|(event, to)| Row { event: event.into(), endpoint: to.into(), run: String::new() })
            .collect();
        // Finished events are not listed, so the checker cannot tell which the second consumer must have.
        let events = |endpoint| -> HashSet<_> {
            rows.iter().filter(|row| row.endpoint == endpoint).map(|row| &row.event).collect()
        };
        let (credited, audited) = (events(LEDGER), events(AUDIT));
        let missing: Vec<_> = credited.difference(&audited).take(5).collect();
        assert!(audited.is_empty() || missing.is_empty(), "the second consumer lost {missing:?}");
        rows
    }

    async fn inflict(cluster: &mut Cluster<Self>, fault: NatsFault, moment: Duration) {
        let partition = cluster.random.usize(..cluster.deployment.partitions);
        let victims = match fault {
            NatsFault::Restart(of) | NatsFault::Kill(of) | NatsFault::Freeze(of) => {
                vec![cluster.deployment.leader(of, partition).await]
            }
            NatsFault::LoseQuorum => vec![partition % NODES, (partition + 1) % NODES],
            NatsFault::KillAll => (0..NODES).collect(),
        };
        let servers = &mut cluster.deployment.servers;
        if let NatsFault::Freeze(_) = fault {
            servers.process(victims[0]).signal("STOP");
            sleep(PAST_AN_ELECTION).await;
            servers.process(victims[0]).signal("CONT");
        } else {
            victims.iter().for_each(|node| servers.crash(*node));
            match fault {
                NatsFault::Kill(_) => sleep(PAST_AN_ELECTION).await,
                NatsFault::LoseQuorum => assert_refuses(cluster).await,
                _ => sleep(moment).await,
            }
            for node in victims {
                cluster.deployment.servers.resume(node).await;
            }
        }
        cluster.deployment.until_whole().await;
    }
}

/// Where nothing is written, one can stay a few entries behind.
fn is_following(follower: &Value) -> bool {
    let number = |name: &str| follower[name].as_u64().unwrap_or_default();
    let is_heard = (1..2_000_000_000).contains(&number("active"));
    follower["current"] == true || (is_heard && number("lag") < 10)
}

/// Without a quorum a new event gets a 503, and its sender is not left waiting.
async fn assert_refuses(cluster: &Cluster<JetStream>) {
    let id = format!("unanswered_{}", fastrand::u64(..));
    let signer = Signer::new(Stripe, SECRET).unwrap();
    let request = signer.request(json!({ "id": id }).to_string());
    let (target, start) = (cluster.sender.state().targets[0], Instant::now());
    let answer = HttpClient::new().send(target, request.uri("/stripe").sign().unwrap()).await;
    assert_eq!(answer.status, 503);
    println!("without a quorum, a 503 took {:.1?}", start.elapsed());
}
