//! Replicas on a Postgres of their own, and what can go wrong with it.

use std::collections::HashMap;
use std::process::Command;
use std::time::Duration;

use test_support::NetworkFault::{self, BlackHole, Cut, Stall};
use test_support::{Postgres as Server, Proxy, connect, eventually};
use tokio::time::sleep;
use tower_webhook_inbox::{Inbox, Operator};
use tower_webhook_postgres::tokio_postgres::{self, Client};

use super::CREATE_LEDGER;
use super::cluster::Cluster;
use super::deployment::{Database, Deployment};
use super::fault::{Fault, PAST_THE_LEASE};
use super::history::Row;
use super::node::{self, Role};
use crate::is_long;

/// The worst default that a server can have: a crash forgets up to ten seconds of the commits that
/// did not ask to be durable. No test cuts the power, so the disk need not be flushed.
const SETTINGS: &[&str] = &["synchronous_commit = off", "wal_writer_delay = 10s", "fsync = off"];
/// Replicas are not superusers, whom no connection limit binds.
const CREATE_ROLE: &str = "CREATE ROLE app LOGIN; GRANT CREATE ON DATABASE postgres TO app;
    GRANT ALL ON ledger TO app";

pub(crate) struct Postgres {
    /// The primary, then its standby if there is one.
    pub(crate) servers: Vec<Server>,
    /// Further arguments for each replica.
    pub(crate) arguments: Vec<&'static str>,
    /// With a standby, each replica has its own ways to the servers, so that it can be cut off alone.
    proxies: HashMap<usize, Vec<Proxy>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum PostgresFault {
    /// On all of one replica's connections.
    Network(Role, NetworkFault),
    /// On one connection, after the server has committed a request with this text and before its reply.
    LoseReply(Role, &'static str, NetworkFault),
    Crash,
    /// The primary crashes, its standby is promoted, and it comes back as the new standby.
    Failover,
    /// Every session is ended. Those that start in the next moments are read-only for good.
    ReadOnly,
    /// Every session is ended, and for longer than a lease there are fewer connections than replicas.
    LimitConnections,
    /// Every handler blocks while it holds a connection.
    ExhaustPools,
}

impl Postgres {
    /// A primary and its synchronous standby, behind proxies.
    pub(crate) async fn replicated() -> Self {
        let mut postgres = Self::empty().await;
        postgres.servers.push(postgres.servers[0].start_standby().await);
        postgres
    }

    /// Every fault that can meet replicas in these roles, on a replicated Postgres.
    pub(crate) fn faults(roles: &[Role]) -> Vec<Fault<PostgresFault>> {
        use PostgresFault::*;
        let mut own = vec![Crash, Failover, ReadOnly, LimitConnections, ExhaustPools];
        for &role in roles {
            let commits: &[_] = match role {
                Role::Inline => &["COMMIT\0", "webhook.claim_key", "webhook.complete_key"],
                Role::Receiver => &["webhook.enqueue"],
                _ => &["COMMIT\0", "webhook.complete_job", "webhook.lease", "webhook.settle"],
            };
            let breaks = [Cut, Stall, BlackHole];
            own.extend(breaks.map(|fault| Network(role, fault)));
            // The short form loses each reply in one way only.
            let ways = if is_long() { breaks.len() } else { 1 };
            for (place, commit) in commits.iter().enumerate() {
                let faults = breaks.iter().cycle().skip(place).take(ways);
                own.extend(faults.map(|fault| LoseReply(role, commit, *fault)));
            }
        }
        let mut all = Fault::of_processes(roles);
        all.extend(roles.iter().copied().map(Fault::SkewClock));
        all.extend(own.into_iter().map(Fault::Own));
        all
    }

    /// The primary's URL for the replicas' role.
    pub(crate) fn url(&self) -> String {
        self.servers[0].url().replace("postgres@", "app@")
    }

    /// A superuser's connection to the primary.
    pub(crate) async fn admin(&self) -> Client {
        connect(&self.servers[0].url()).await
    }

    /// Changes a setting for new sessions, ends all others, and changes it back after a time.
    async fn restrict(&self, restrict: &str, hold: Duration, release: &str) {
        let admin = self.admin().await;
        let run = async |sql| admin.batch_execute(sql).await.unwrap();
        run("SET synchronous_commit = on").await;
        run(restrict).await;
        run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'app'").await;
        sleep(hold).await;
        run(release).await;
    }
}

impl Deployment for Postgres {
    type Fault = PostgresFault;

    fn command(&mut self, replica: usize, role: Role) -> Command {
        let mut url = self.url();
        if self.servers.len() > 1 {
            let start = || self.servers.iter().map(|server| Proxy::start(server.port())).collect();
            let proxies = self.proxies.entry(replica).or_insert_with(start);
            let hosts: Vec<_> = proxies.iter().map(|proxy| proxy.address().to_string()).collect();
            url = format!("postgres://app@{}/postgres", hosts.join(","));
        }
        let mut command = node::command(role, &url, &[]);
        command.args(&self.arguments);
        command
    }

    async fn operator(&self) -> Operator {
        tower_webhook_postgres::Inbox::connect(&self.servers[0].url()).await.unwrap().into()
    }

    /// If its worker died just after the commit, that lasts until the lease has run out.
    async fn is_tidying_up(&self) -> bool {
        let committed = "SELECT FROM webhook.queue WHERE is_done LIMIT 1";
        !self.admin().await.query(committed, &[]).await.unwrap().is_empty()
    }

    async fn ledger(&self, _: &str) -> Vec<Row> {
        let rows = self.admin().await.query("TABLE ledger", &[]).await.unwrap();
        let read = |row: tokio_postgres::Row| Row {
            event: row.get("event"),
            endpoint: row.get("endpoint"),
            run: row.get("run"),
        };
        rows.into_iter().map(read).collect()
    }

    async fn inflict(cluster: &mut Cluster<Self>, fault: PostgresFault, moment: Duration) {
        let postgres = &mut cluster.deployment;
        match fault {
            PostgresFault::Network(role, fault) => {
                let replica = cluster.pick(role);
                let proxies = &cluster.deployment.proxies[&replica];
                proxies.iter().for_each(|proxy| proxy.inject(fault));
                sleep(if fault == Stall { PAST_THE_LEASE } else { moment }).await;
                proxies.iter().for_each(Proxy::heal);
            }
            PostgresFault::LoseReply(role, marker, fault) => {
                lose_reply(cluster, role, marker, fault, moment).await;
            }
            PostgresFault::Crash => {
                postgres.servers[0].crash();
                sleep(moment).await;
                postgres.servers[0].resume();
                if postgres.servers.len() > 1 {
                    postgres.servers[0].wait_for_standby().await;
                }
            }
            PostgresFault::Failover => {
                postgres.servers[0].crash();
                postgres.servers.swap(0, 1);
                postgres.servers[0].promote();
                postgres.servers[1].follow(&postgres.servers[0]).await;
            }
            PostgresFault::ReadOnly => {
                let restrict = "ALTER DATABASE postgres SET default_transaction_read_only = on";
                let release = "ALTER DATABASE postgres RESET default_transaction_read_only";
                postgres.restrict(restrict, moment, release).await;
            }
            PostgresFault::LimitConnections => {
                let limit = |connections| format!("ALTER ROLE app CONNECTION LIMIT {connections}");
                postgres.restrict(&limit(2), PAST_THE_LEASE, &limit(-1)).await;
            }
            PostgresFault::ExhaustPools => exhaust_pools(cluster, moment).await,
        }
    }

    /// Postgres stops when it has no room for its WAL.
    fn revive(&self) {
        if !self.servers[0].pg_ctl(&["status"]).output().unwrap().status.success() {
            self.servers[0].resume();
        }
    }
}

impl Database for Postgres {
    type Backend = tower_webhook_postgres::Postgres;

    async fn empty() -> Self {
        let servers = vec![Server::start_in_memory(SETTINGS)];
        let postgres = Self { servers, arguments: Vec::new(), proxies: HashMap::new() };
        let create = format!("SET synchronous_commit = on; {CREATE_LEDGER}; {CREATE_ROLE}");
        postgres.admin().await.batch_execute(&create).await.unwrap();
        postgres
    }

    async fn inbox(&self) -> Inbox<Self::Backend> {
        (*tower_webhook_postgres::Inbox::connect(&self.url()).await.unwrap()).clone()
    }

    async fn sessions(&self) -> Option<i64> {
        let sessions = "SELECT sum(sessions)::bigint FROM pg_stat_database";
        Some(self.admin().await.query_one(sessions, &[]).await.unwrap().get(0))
    }
}

async fn lose_reply(
    cluster: &Cluster<Postgres>,
    role: Role,
    marker: &str,
    fault: NetworkFault,
    hold: Duration,
) {
    let in_role = cluster.replicas.iter().enumerate().filter(|(_, replica)| replica.role == role);
    let proxies: Vec<_> =
        in_role.flat_map(|(number, _)| &cluster.deployment.proxies[&number]).collect();
    let caught = || proxies.iter().map(|proxy| proxy.replies_caught()).sum::<usize>();
    let before = caught();
    proxies.iter().for_each(|proxy| proxy.inject_after(marker, fault));
    eventually(format_args!("a reply to {marker:?} is caught"), async || {
        cluster.sender.send(1);
        caught() > before
    })
    .await;
    if fault == Stall {
        sleep(hold).await;
    }
    proxies.into_iter().for_each(Proxy::heal);
}

async fn exhaust_pools(cluster: &Cluster<Postgres>, hold: Duration) {
    let admin = cluster.deployment.admin().await;
    admin.batch_execute("BEGIN; LOCK TABLE ledger IN SHARE MODE").await.unwrap();
    let blocked = "SELECT FROM pg_locks WHERE relation = 'ledger'::regclass AND NOT granted";
    eventually("a whole pool's connections are blocked", async || {
        cluster.sender.send(2);
        admin.execute(blocked, &[]).await.unwrap() >= 8
    })
    .await;
    sleep(hold).await;
    admin.batch_execute("COMMIT").await.unwrap();
}
