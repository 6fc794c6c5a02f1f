use std::net::SocketAddr;
use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use test_support::Process;
use tower_webhook_inbox::Operator;
use tower_webhook_inbox::backend::CRASH_ERROR;
use tower_webhook_inbox::operator::{Action, Entry, Filter, Status};

use super::deployment::Deployment;
use super::history::{History, Job, Promises};
use super::node::{self, Role};
use super::sender::{Mix, Sender};

/// Long enough for any backlog on a loaded machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(180);

/// Replicas, what they run on, and a sender.
pub(crate) struct Cluster<D> {
    pub(crate) sender: Sender,
    pub(crate) replicas: Vec<Replica>,
    pub(crate) deployment: D,
    pub(crate) random: Rng,
    /// How many events come with each fault.
    pub(crate) burst: usize,
    pub(super) faults: usize,
    promises: Promises,
    output: String,
    started: Instant,
}

pub(crate) struct Replica {
    pub(crate) role: Role,
    pub(crate) process: Option<Process>,
    pub(super) clock_offset: i64,
    address: Option<SocketAddr>,
}

impl<D: Deployment> Cluster<D> {
    /// Starts all the replicas at once, so that they race to migrate an empty database.
    pub(crate) async fn start(mut deployment: D, roles: &[Role], burst: usize) -> Self {
        let seed = seed();
        println!("FAULT_SEED={seed}");
        let mut random = Rng::with_seed(seed);
        let replica = |(number, &role)| {
            let process = Some(Process::spawn(&mut deployment.command(number, role)));
            Replica { role, process, clock_offset: 0, address: None }
        };
        let mut replicas: Vec<_> = roles.iter().enumerate().map(replica).collect();
        join_all(replicas.iter_mut().map(Replica::wait_until_ready::<D>)).await;

        let promises @ Promises { has_follow_ups, .. } = match roles {
            [Role::Gateway(_), ..] => Promises { has_follow_ups: false, ..Promises::ALL },
            _ => D::promises(roles),
        };
        // Inline, an event that always fails would never be acknowledged.
        let mix =
            Mix { has_follow_ups, has_doomed: has_follow_ups && !roles.contains(&Role::Inline) };
        let sender = Sender::start(random.fork(), addresses(&replicas), mix);
        let (output, started) = (String::new(), Instant::now());
        Self { sender, replicas, deployment, random, burst, faults: 0, promises, output, started }
    }

    pub(crate) async fn kill(&mut self, replica: usize) {
        if let Some(process) = self.replicas[replica].process.take() {
            self.output += &node::kill(process).await;
        }
    }

    /// Kills it with SIGKILL, and starts another in its place.
    pub(crate) async fn replace(&mut self, number: usize) {
        self.kill(number).await;
        let replica = &mut self.replicas[number];
        let mut command = self.deployment.command(number, replica.role);
        if replica.clock_offset != 0 {
            node::skew_clock(&mut command, replica.clock_offset);
        }
        replica.process = Some(Process::spawn(&mut command));
        replica.wait_until_ready::<D>().await;
        self.sender.state().targets = addresses(&self.replicas);
    }

    /// The number of a replica in this role.
    pub(crate) fn pick(&mut self, role: Role) -> usize {
        let in_role = (0..self.replicas.len()).filter(|index| self.replicas[*index].role == role);
        self.random.choice(in_role.collect::<Vec<_>>()).expect("a replica in that role")
    }

    /// What the running replicas have logged.
    pub(crate) fn logs(&self) -> impl Iterator<Item = String> {
        self.replicas.iter().flat_map(|replica| &replica.process).map(Process::stderr)
    }

    /// Their last lines say why a cluster is stuck.
    fn print_logs(&self) {
        for log in self.logs() {
            let lines: Vec<_> = log.lines().collect();
            println!("{}\n", lines[lines.len().saturating_sub(15)..].join("\n"));
        }
    }

    /// Sends a burst, once the cluster is no more than a few bursts behind.
    pub(crate) async fn feed(&self) {
        self.catch_up(3).await;
        self.sender.send(self.burst);
    }

    /// Waits until so many bursts are left. A slow machine may take its time, if it makes progress.
    pub(crate) async fn catch_up(&self, bursts: usize) {
        let (operator, start) = (self.deployment.operator().await, Instant::now());
        let most = (bursts * self.burst) as u64;
        let (mut least, mut least_since) = (u64::MAX, start);
        loop {
            let unsent = self.sender.unfinished() as u64;
            let backlog = backlogs(&operator).await.max().unwrap_or(0);
            if unsent.max(backlog) <= most {
                break;
            }
            // Storing an event moves it into the backlog, which is progress too.
            let left = 2 * unsent + backlog;
            if left < least {
                (least, least_since) = (left, Instant::now());
            } else if least_since.elapsed() > PATIENCE {
                self.print_logs();
                panic!("the cluster is stuck, with {unsent} unsent and a backlog of {backlog}");
            }
            tokio::time::sleep(Duration::from_millis(10).max(start.elapsed() / 50)).await;
        }
    }

    /// Waits for the work to end, for no longer than `patience`, and stops every replica.
    pub(crate) async fn finish(mut self, patience: Duration) -> History {
        let (operator, deadline) = (self.deployment.operator().await, Instant::now() + patience);
        let (mut retried, mut quiet_looks) = (0, 0);
        // Twice, since a job may commit before its follow-up shows.
        while Instant::now() < deadline && quiet_looks < 2 {
            let is_idle = self.sender.unfinished() == 0
                && !self.deployment.is_tidying_up().await
                && backlogs(&operator).await.all(|jobs| jobs == 0);
            let unlucky = if is_idle { retry_the_unlucky(&operator).await } else { 0 };
            quiet_looks = if is_idle && unlucky == 0 { quiet_looks + 1 } else { 0 };
            retried += unlucky;
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        if quiet_looks < 2 {
            self.print_logs();
        }
        for replica in 0..self.replicas.len() {
            self.kill(replica).await;
        }

        let job = |entry: Entry| Job { id: entry.id, endpoint: entry.name, status: entry.status };
        let jobs = entries(&operator, &Filter::new()).await.into_iter().map(job).collect();
        let rows = self.deployment.ledger(&self.output).await;
        let sender = self.sender.state();
        let history = History {
            promises: self.promises,
            genuine: sender.genuine.clone(),
            doomed: sender.doomed.clone(),
            acknowledged: sender.acknowledged.clone(),
            jobs,
            rows,
            runs: node::steps(&self.output, "start").map(|(id, _)| id.into()).collect(),
        };
        println!(
            "{}: {} faults, {} events ({} doomed), {} deliveries ({} forged), {} handler runs, \
             {} ledger rows, {retried} failed and retried, in {:.0?}",
            std::any::type_name::<D>(),
            self.faults,
            history.genuine.len(),
            history.doomed.len(),
            sender.deliveries,
            sender.forgeries,
            history.runs.len(),
            history.rows.len(),
            self.started.elapsed(),
        );
        history
    }
}

impl Replica {
    async fn wait_until_ready<D: Deployment>(&mut self) {
        let process = self.process.as_mut().expect("it was just started");
        self.address = D::ready(process, self.role).await;
        if self.clock_offset != 0 {
            let offset = node::clock_offset(process);
            assert!((offset - self.clock_offset).abs() < 600, "its clock is off by {offset} s");
        }
    }
}

pub(crate) fn seed() -> u64 {
    std::env::var("FAULT_SEED").map_or(1, |seed| seed.parse().expect("a number"))
}

fn addresses(replicas: &[Replica]) -> Vec<SocketAddr> {
    replicas.iter().filter_map(|replica| replica.address).collect()
}

/// How many jobs each endpoint has yet to run.
async fn backlogs(operator: &Operator) -> impl Iterator<Item = u64> {
    operator.stats().await.unwrap().into_iter().map(|stats| stats.pending + stats.running)
}

/// An event whose worker is lost four times in a row is `failed`, and waits for an operator.
async fn retry_the_unlucky(operator: &Operator) -> u64 {
    let mut retried = 0;
    for entry in entries(operator, &Filter::new().status(Status::Failed)).await {
        if entry.last_error.as_deref() == Some(CRASH_ERROR) {
            let unlucky = Filter::new().number(entry.number);
            retried += operator.apply(Action::Retry, &unlucky, drop).await.unwrap();
        }
    }
    retried
}

pub(crate) async fn entries(operator: &Operator, filter: &Filter) -> Vec<Entry> {
    let (mut entries, mut after) = (Vec::new(), None);
    loop {
        let page = operator.list(filter, after, 1000).await.unwrap();
        entries.extend(page.entries);
        after = page.next;
        if after.is_none() {
            return entries;
        }
    }
}
