use std::time::{Duration, Instant};

use test_support::eventually;
use tokio::time::sleep;

use super::cluster::{Cluster, PATIENCE};
use super::deployment::Deployment;
use super::disk::{self, Filler};
use super::history::History;
use super::node::Role;
use crate::is_long;

/// Longer than a replica's lease.
pub(crate) const PAST_THE_LEASE: Duration = Duration::from_millis(2200);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault<F> {
    /// SIGKILL, and a new process.
    Kill(Role),
    /// SIGSTOP for longer than a lease.
    Freeze(Role),
    /// A new process, whose clock is an hour from the others'.
    SkewClock(Role),
    /// No byte is free, for longer than a lease. Only for a test on a [small disk](disk::is_small).
    FillDisk,
    /// One of the deployment's own.
    Own(F),
}

impl<F> Fault<F> {
    /// A kill and a freeze of each role.
    pub(crate) fn of_processes(roles: &[Role]) -> Vec<Self> {
        roles.iter().flat_map(|&role| [Self::Kill(role), Self::Freeze(role)]).collect()
    }
}

/// Every fault once, in an order that the seed chooses. The long form repeats that, with more events.
pub(crate) async fn every_fault<D: Deployment>(
    deployment: D,
    replicas: &[Role],
    mut faults: Vec<Fault<D::Fault>>,
) -> History {
    let (least_faults, burst) = if is_long() { (40, 250) } else { (1, 40) };
    let mut cluster = Cluster::start(deployment, replicas, burst).await;
    for _ in 0..usize::div_ceil(least_faults, faults.len()) {
        cluster.random.shuffle(&mut faults);
        for fault in &faults {
            cluster.suffer(*fault).await;
        }
    }
    cluster.finish(PATIENCE).await
}

impl<D: Deployment> Cluster<D> {
    /// Sends a burst of events, injects the fault while they are under way, and takes it away again.
    pub(crate) async fn suffer(&mut self, fault: Fault<D::Fault>) {
        // A fork, so that later choices do not depend on timing.
        let (mut random, fed) = (self.random.fork(), Instant::now());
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
                sleep(D::PAST_THE_LEASE).await;
                process.signal("CONT");
            }
            Fault::SkewClock(role) => {
                let replica = self.pick(role);
                self.replicas[replica].clock_offset = if random.bool() { 3600 } else { -3600 };
                self.replace(replica).await;
            }
            Fault::FillDisk => self.fill_disk().await,
            Fault::Own(fault) => D::inflict(self, fault, moment).await,
        }
        self.faults += 1;
        println!("{fault:?} took {:.1?}, after {:.1?} to catch up", start.elapsed(), start - fed);
    }

    async fn fill_disk(&self) {
        let complaints = || self.logs().map(|log| disk::complaints(&log)).sum::<usize>();
        let (before, mut filler) = (complaints(), Filler::new());
        // A database may have room to spare in its own files.
        eventually("a replica says that the disk is full", async || {
            filler.top_up();
            if self.sender.unfinished() < self.burst {
                self.sender.send(20);
            }
            complaints() > before
        })
        .await;
        sleep(PAST_THE_LEASE).await;
        drop(filler);
        self.deployment.revive();
    }
}
