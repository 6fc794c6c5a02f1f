use std::time::{Duration, Instant};

use test_support::NetworkFault::{self, BlackHole, Cut, Stall};
use test_support::{Proxy, eventually};
use tokio::time::sleep;

use super::cluster::Cluster;
use super::node::Role;

/// Longer than a replica's lease.
const PAST_THE_LEASE: Duration = Duration::from_millis(2200);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// SIGKILL, and a new process.
    Kill(Role),
    /// SIGSTOP for longer than a lease.
    Freeze(Role),
    /// A new process, whose clock is an hour from the others'.
    SkewClock(Role),
    /// On all of one replica's connections.
    Network(Role, NetworkFault),
    /// On one connection, after the server has committed a request with this text and before its reply.
    LoseReply(Role, &'static str, NetworkFault),
    CrashPostgres,
    /// The primary crashes, its standby is promoted, and it comes back as the new standby.
    Failover,
    /// Every session is ended. Those that start in the next moments are read-only for good.
    ReadOnly,
    /// Every handler blocks while it holds a connection.
    ExhaustPools,
}

impl Fault {
    /// Every fault that can meet replicas in these roles.
    pub(crate) fn all(roles: &[Role]) -> Vec<Self> {
        let mut all = vec![Self::CrashPostgres, Self::Failover, Self::ReadOnly, Self::ExhaustPools];
        for &role in roles {
            all.extend([Self::Kill(role), Self::Freeze(role), Self::SkewClock(role)]);
            let commits: &[_] = match role {
                Role::Inline => &["COMMIT\0", "webhook.claim_key", "webhook.complete_key"],
                Role::Receiver => &["webhook.enqueue"],
                Role::Worker => {
                    &["COMMIT\0", "webhook.complete_job", "webhook.lease", "webhook.finish"]
                }
            };
            for fault in [Cut, Stall, BlackHole] {
                all.push(Self::Network(role, fault));
                all.extend(commits.iter().map(|commit| Self::LoseReply(role, commit, fault)));
            }
        }
        all
    }
}

impl Cluster {
    /// Sends a burst of events, injects the fault while they are under way, and takes it away again.
    pub(crate) async fn suffer(&mut self, fault: Fault) {
        // A fork, so that later choices do not depend on timing.
        let mut random = self.random.fork();
        self.feed().await;
        sleep(Duration::from_millis(random.u64(20..120))).await;
        let (start, moment) = (Instant::now(), Duration::from_millis(random.u64(100..600)));
        match fault {
            Fault::Kill(role) => {
                let replica = self.pick(role);
                self.replace(replica).await;
            }
            Fault::Freeze(role) => {
                let replica = self.pick(role);
                let process = self.replicas[replica].process.as_ref().unwrap();
                process.signal("STOP");
                sleep(PAST_THE_LEASE).await;
                process.signal("CONT");
            }
            Fault::SkewClock(role) => {
                let replica = self.pick(role);
                self.replicas[replica].clock_offset = if random.bool() { 3600 } else { -3600 };
                self.replace(replica).await;
            }
            Fault::Network(role, fault) => {
                let replica = self.pick(role);
                let proxies = &self.replicas[replica].proxies;
                proxies.iter().for_each(|proxy| proxy.inject(fault));
                sleep(if fault == Stall { PAST_THE_LEASE } else { moment }).await;
                proxies.iter().for_each(Proxy::heal);
            }
            Fault::LoseReply(role, marker, fault) => {
                self.lose_reply(role, marker, fault, moment).await;
            }
            Fault::CrashPostgres => {
                self.servers[0].crash();
                sleep(moment).await;
                self.servers[0].resume();
                if self.servers.len() > 1 {
                    self.servers[0].wait_for_standby().await;
                }
            }
            Fault::Failover => {
                self.servers[0].crash();
                self.servers.swap(0, 1);
                self.servers[0].promote();
                self.servers[1].follow(&self.servers[0]).await;
            }
            Fault::ReadOnly => self.be_read_only(moment).await,
            Fault::ExhaustPools => self.exhaust_pools(moment).await,
        }
        self.faults += 1;
        println!("{fault:?} took {:.1?}", start.elapsed());
    }

    fn pick(&mut self, role: Role) -> usize {
        let in_role = (0..self.replicas.len()).filter(|index| self.replicas[*index].role == role);
        self.random.choice(in_role.collect::<Vec<_>>()).expect("a replica in that role")
    }

    async fn lose_reply(&self, role: Role, marker: &str, fault: NetworkFault, hold: Duration) {
        let in_role = self.replicas.iter().filter(|replica| replica.role == role);
        let proxies: Vec<_> = in_role.flat_map(|replica| &replica.proxies).collect();
        let caught = || proxies.iter().map(|proxy| proxy.replies_caught()).sum::<usize>();
        let before = caught();
        proxies.iter().for_each(|proxy| proxy.inject_after(marker, fault));
        eventually(format_args!("a reply to {marker:?} is caught"), async || {
            self.sender.send(1);
            caught() > before
        })
        .await;
        if fault == Stall {
            sleep(hold).await;
        }
        proxies.into_iter().for_each(Proxy::heal);
    }

    async fn be_read_only(&self, hold: Duration) {
        let admin = self.admin().await;
        let run = async |sql| admin.batch_execute(sql).await.unwrap();
        run("SET synchronous_commit = on").await;
        run("ALTER DATABASE postgres SET default_transaction_read_only = on").await;
        run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = 'postgres' AND backend_type = 'client backend' AND pid <> pg_backend_pid()")
        .await;
        sleep(hold).await;
        run("ALTER DATABASE postgres RESET default_transaction_read_only").await;
    }

    async fn exhaust_pools(&self, hold: Duration) {
        let admin = self.admin().await;
        admin.batch_execute("BEGIN; LOCK TABLE ledger IN SHARE MODE").await.unwrap();
        let blocked = "SELECT FROM pg_locks WHERE relation = 'ledger'::regclass AND NOT granted";
        eventually("a whole pool's connections are blocked", async || {
            self.sender.send(2);
            admin.execute(blocked, &[]).await.unwrap() >= 8
        })
        .await;
        sleep(hold).await;
        admin.batch_execute("COMMIT").await.unwrap();
    }
}
