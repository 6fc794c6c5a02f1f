//! What a cluster needs to know about the thing that it tests.

use std::fmt::Debug;
use std::net::SocketAddr;
use std::process::Command;
use std::time::Duration;

use test_support::Process;
use tower_webhook_inbox::backend::Backend;
use tower_webhook_inbox::{Inbox, Operator};

use super::cluster::Cluster;
use super::history::{Promises, Row};
use super::node::{self, Role};

/// A place to store events, and the way to start replicas on it.
pub(crate) trait Deployment: Sized {
    /// What can go wrong with it, apart from its replicas' processes.
    type Fault: Copy + Debug;

    /// How long a replica must be frozen to lose its leases.
    const PAST_THE_LEASE: Duration = super::fault::PAST_THE_LEASE;

    /// What it promises with replicas in these roles.
    fn promises(_: &[Role]) -> Promises {
        Promises::ALL
    }

    /// The command that starts the replica with this number, now and after each kill.
    fn command(&mut self, replica: usize, role: Role) -> Command;

    /// Waits until a replica has started, and gives its address if the sender is to deliver there.
    async fn ready(process: &mut Process, role: Role) -> Option<SocketAddr> {
        node::ready(process, role).await
    }

    /// A new way in, which no fault has touched. It is asked for only after the replicas have started.
    async fn operator(&self) -> Operator;

    /// What handlers have written. `output` is all that the replicas have printed.
    async fn ledger(&self, output: &str) -> Vec<Row>;

    /// Injects the fault, for about `moment` if it lasts, and takes it away again.
    async fn inflict(cluster: &mut Cluster<Self>, fault: Self::Fault, moment: Duration);

    /// Whether a job counts as done though its follow-ups are yet to be queued.
    async fn is_tidying_up(&self) -> bool {
        false
    }

    /// Starts any server that a full disk has stopped.
    fn revive(&self) {}
}

/// A deployment with the whole inbox and a completing transaction.
pub(crate) trait Database: Deployment {
    type Backend: Backend;

    /// With a ledger and nothing else. It is in `TMPDIR` if that is set.
    async fn empty() -> Self;

    async fn inbox(&self) -> Inbox<Self::Backend>;

    /// How many connections its server has accepted, if it has one.
    async fn sessions(&self) -> Option<i64> {
        None
    }
}
