//! The fault suite on three JetStream servers. Each fault of a server costs an election of up to 9 s,
//! so the short form has one, which the seed chooses.

use crate::harness::cluster::{Cluster, PATIENCE, seed};
use crate::harness::fault::Fault::{self, Own};
use crate::harness::nats::Leader::{Consumer, Jobs, Keys};
use crate::harness::nats::NatsFault::{Freeze, Kill, KillAll, LoseQuorum, Restart};
use crate::harness::nats::{JetStream, NatsFault};
use crate::harness::node::Role::{self, Inline, Receiver, Worker};
use crate::is_long;

async fn suffer(
    roles: &[Role],
    partitions: usize,
    burst: usize,
    mut faults: Vec<Fault<NatsFault>>,
) {
    let mut cluster = Cluster::start(JetStream::start(partitions).await, roles, burst).await;
    cluster.random.shuffle(&mut faults);
    for fault in faults {
        cluster.suffer(fault).await;
    }
    cluster.feed().await;
    cluster.catch_up(1).await;
    cluster.finish(PATIENCE).await.assert_clean();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn in_the_inbox() {
    let roles = [Receiver, Receiver, Worker, Worker];
    let mut faults = vec![Own(KillAll), Own(LoseQuorum)];
    for of in [Jobs, Keys, Consumer] {
        faults.extend([Restart(of), Kill(of), Freeze(of)].map(Own));
    }
    if !is_long() {
        let chosen = faults[seed() as usize % faults.len()];
        return suffer(&roles, 1, 60, vec![Fault::Kill(Worker), chosen]).await;
    }
    faults.extend(Fault::of_processes(&[Receiver, Worker]));
    faults.extend([Receiver, Worker].map(Fault::SkewClock));
    suffer(&roles, 3, 100_000 / faults.len(), faults).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn inline() {
    let mut faults = vec![Fault::Kill(Inline), Own(Restart(Keys))];
    if is_long() {
        faults.extend([Fault::Freeze(Inline), Fault::SkewClock(Inline)]);
        faults.extend([Kill(Keys), Freeze(Keys), LoseQuorum, KillAll].map(Own));
    }
    suffer(&[Inline; 2], 1, if is_long() { 1000 } else { 60 }, faults).await;
}
