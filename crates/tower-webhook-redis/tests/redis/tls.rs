use test_support::{PrivateCa, Redis, eventually};

use crate::{ACQUIRED, assert_fails, claim, conforms, connect, try_connect, until_ok};

fn trusting(url: &str, ca: &PrivateCa) -> String {
    format!("{url}?ssl_ca_certs={}", ca.certificate().display())
}

#[tokio::test]
async fn a_private_ca_conforms_and_no_other_is_trusted() {
    let ca = PrivateCa::generate();
    let (settings, url) = Redis::tls_settings(&ca, "127.0.0.1");
    let _server = Redis::start(&[&settings, "tls-auth-clients no"]).await;
    conforms(&trusting(&url, &ca)).await;

    assert_fails(try_connect(&trusting(&url, &PrivateCa::generate())).await, "UnknownIssuer");
    assert_fails(try_connect(&url).await, "UnknownIssuer");
    assert_fails(try_connect(&url).await, "add ssl_ca_certs=FILE");
    let with_file = |path: &str| format!("{url}?ssl_ca_certs={}{path}", env!("CARGO_MANIFEST_DIR"));
    assert_fails(try_connect(&with_file("/missing.pem")).await, "missing.pem");
    assert_fails(try_connect(&with_file("/Cargo.toml")).await, "no PEM certificate");
}

#[tokio::test]
async fn a_certificate_for_another_host_is_refused() {
    let ca = PrivateCa::generate();
    let (settings, url) = Redis::tls_settings(&ca, "other.test");
    let _server = Redis::start(&[&settings, "tls-auth-clients no"]).await;
    assert_fails(try_connect(&trusting(&url, &ca)).await, "not valid for name");
}

#[tokio::test]
async fn a_cluster_that_wants_client_certificates_conforms_and_reconnects() {
    let ca = PrivateCa::generate();
    let servers = [(); 3].map(|()| Redis::tls_settings(&ca, "127.0.0.1"));
    let mut nodes = Vec::new();
    for (settings, _) in &servers {
        nodes.push(Redis::start_node(&[settings, "tls-cluster yes"]).await);
    }
    Redis::form_cluster(&nodes).await;
    let (anonymous, client) = (trusting(&servers[0].1, &ca), ca.issue(&["client"]));
    assert_fails(try_connect(&anonymous).await, "Redis at 127.0.0.1");

    let (certificate, key) = (client.certificate.display(), client.key.display());
    let url = format!("{anonymous}&ssl_certfile={certificate}&ssl_keyfile={key}");
    conforms(&url).await;

    let store = connect(&url).await;
    for node in &nodes {
        assert_ne!(node.run("CLIENT KILL TYPE normal"), "0");
    }
    assert_eq!(claim(&store, 1).await.unwrap(), ACQUIRED);
}

/// A node that announces 127.0.0.1 and holds a certificate for `name`, and its URL by `localhost`.
async fn named_node(ca: &PrivateCa, name: &str) -> (Redis, String) {
    let (settings, url) = Redis::tls_settings(ca, name);
    let rest = ["tls-cluster yes", "tls-replication yes", "tls-auth-clients no"];
    let node =
        Redis::start_node(&[&settings, &rest.join("\n"), "repl-diskless-sync-delay 0"]).await;
    (node, trusting(&url.replace("127.0.0.1", "localhost"), ca))
}

#[tokio::test]
async fn nodes_may_announce_addresses_and_hold_certificates_for_the_urls_name() {
    let ca = PrivateCa::generate();
    let (first, url) = named_node(&ca, "localhost").await;
    let mut nodes = [first, named_node(&ca, "localhost").await.0];
    Redis::form_cluster(&nodes).await;
    conforms(&url).await;
    nodes[1].run_ok("CONFIG SET maxmemory-policy volatile-lru");
    assert_fails(try_connect(&url).await, "if the host allows neither");
    nodes[1].run_ok("CONFIG SET maxmemory-policy noeviction");

    // A node that the store has never heard of takes the place of the one in the URL.
    let store = connect(&url).await;
    let (newcomer, _) = named_node(&ca, "localhost").await;
    nodes.iter().for_each(|node| newcomer.meet(node));
    let follow = format!("CLUSTER REPLICATE {}", nodes[0].run("CLUSTER MYID"));
    eventually("it knows its primary", async || newcomer.run(&follow) == "OK").await;
    let id = newcomer.run("CLUSTER MYID");
    eventually("it is known", async || nodes[1].run("CLUSTER NODES").contains(&id)).await;
    // It takes over only the slots that it has heard of.
    let knows_slots =
        async || newcomer.run("CLUSTER INFO").contains("cluster_slots_assigned:16384");
    eventually("it knows who has each slot", knows_slots).await;
    nodes[0].crash();
    newcomer.run_ok("CLUSTER FAILOVER TAKEOVER");
    newcomer.run_ok("FLUSHALL");
    for id in 0..20 {
        until_ok(async || claim(&store, id).await).await;
    }
    assert_ne!(newcomer.run("DBSIZE"), "0");
}

#[tokio::test]
async fn a_node_with_a_certificate_for_neither_name_nor_address_is_refused() {
    let ca = PrivateCa::generate();
    let (first, url) = named_node(&ca, "localhost").await;
    let nodes = [first, named_node(&ca, "other.test").await.0];
    Redis::form_cluster(&nodes).await;
    assert_fails(try_connect(&url).await, "of its cluster's 2 primaries");
}
