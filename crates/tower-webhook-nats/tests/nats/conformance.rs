//! Both conformance suites, on three nodes.

use std::sync::Arc;

use test_support::Nats;
use tower_webhook::DedupeStore;
use tower_webhook::store::Token;
use tower_webhook_inbox::testing::{Conformance, Part, Storage};
use tower_webhook_nats::{Inbox, JetStream, NatsStore};

const LACKS: [Part; 10] = [
    Part::Ordering,
    Part::Groups,
    Part::Turns,
    Part::Limits,
    Part::FollowUps,
    Part::Transactions,
    Part::Archive,
    Part::Stories,
    Part::Erasure,
    Part::Activity,
];

/// The URL of streams that no other check uses.
struct Streams(String);

impl Storage for Streams {
    type Backend = JetStream;

    async fn open(&self) -> tower_webhook_inbox::Inbox<JetStream> {
        (*Inbox::connect(&self.0).await.unwrap()).clone()
    }

    async fn store(&self) -> Arc<dyn DedupeStore> {
        Arc::new(NatsStore::connect(&self.0).await.unwrap())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_store_and_the_inbox_conform() {
    let cluster = Nats::start_cluster(3).await;
    let store = NatsStore::connect(format!("{}?key_partitions=2", cluster.url())).await.unwrap();
    tower_webhook::testing::Conformance::new(store).run().await.unwrap();

    let empty = async || Streams(format!("{}?name={}", cluster.url(), Token::generate()));
    Conformance::new(empty).without(LACKS).at_once(8).run().await.unwrap();
}
