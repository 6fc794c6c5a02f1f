use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::time::timeout;

use crate::{Process, eventually, free_port, server_directory};

/// NATS servers with JetStream, removed when dropped. `NATS_SERVER` names another binary to run.
pub struct Nats {
    nodes: Vec<Node>,
}

struct Node {
    process: Option<Process>,
    directory: TempDir,
    port: u16,
}

impl Nats {
    /// Starts one server with these extra lines in its configuration.
    pub async fn start(settings: &str) -> Self {
        let mut server = Self { nodes: vec![Node::new(0, settings)] };
        server.resume(0).await;
        server
    }

    /// Starts a cluster, and waits until it can hold a stream on all of its nodes.
    pub async fn start_cluster(nodes: usize) -> Self {
        // Of 2.10 servers that start together, one sometimes never hears of the first leader.
        for _ in 0..4 {
            let cluster = Self::start_nodes(nodes).await;
            if timeout(Duration::from_secs(20), cluster.until_formed()).await.is_ok() {
                return cluster;
            }
        }
        panic!("the servers do not form a cluster");
    }

    async fn start_nodes(nodes: usize) -> Self {
        let ports: Vec<_> = (0..nodes).map(|_| free_port()).collect();
        let routes: Vec<_> = ports.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
        let node = |(index, port)| {
            let listen = format!("listen: \"127.0.0.1:{port}\"");
            Node::new(index, &format!("cluster {{ name: test, {listen}, routes: {routes:?} }}"))
        };
        let mut cluster = Self { nodes: ports.iter().enumerate().map(node).collect() };
        for index in 0..nodes {
            cluster.resume(index).await;
        }
        cluster
    }

    async fn until_formed(&self) {
        let probe = json!({ "name": "probe", "num_replicas": self.nodes.len().min(5) });
        eventually("the cluster is ready", async || {
            self.ask("STREAM.CREATE.probe", &probe).await["config"].is_object()
        })
        .await;
    }

    /// It lists every node.
    pub fn url(&self) -> String {
        let addresses: Vec<_> = (0..self.nodes.len()).map(|node| self.address(node)).collect();
        format!("nats://{}", addresses.join(","))
    }

    pub fn address(&self, node: usize) -> String {
        format!("127.0.0.1:{}", self.nodes[node].port)
    }

    /// A client of any node that answers.
    pub async fn client(&self) -> async_nats::Client {
        let nodes: Vec<_> = (0..self.nodes.len()).map(|node| self.address(node)).collect();
        let options = async_nats::ConnectOptions::new().connection_timeout(Duration::from_secs(2));
        options.retry_on_initial_connect().connect(nodes).await.unwrap()
    }

    /// The answer to a call of JetStream's API, such as `STREAM.INFO.x`; null if there is none in 2 s.
    pub async fn ask(&self, call: &str, body: &Value) -> Value {
        let client = self.client().await;
        let request = client.request(format!("$JS.API.{call}"), body.to_string().into());
        match timeout(Duration::from_secs(2), request).await {
            Ok(Ok(reply)) => serde_json::from_slice(&reply.payload).unwrap(),
            _ => Value::Null,
        }
    }

    /// Like [`ask`](Self::ask), until the answer is no error.
    pub async fn call(&self, call: &str, body: &Value) -> Value {
        let mut answer = Value::Null;
        eventually(format!("JetStream answers {call}"), async || {
            answer = self.ask(call, body).await;
            assert_ne!(answer["error"]["code"], 400, "{call}: {answer}");
            answer.is_object() && answer["error"].is_null()
        })
        .await;
        answer
    }

    /// The node that leads what this call describes, such as `CONSUMER.INFO.x.y`.
    pub async fn leader(&self, call: &str) -> usize {
        let mut leader = None;
        eventually(format!("{call} names a leader"), async || {
            let info = self.ask(call, &json!({})).await;
            leader = info["cluster"]["leader"].as_str().and_then(|name| name[1..].parse().ok());
            leader.is_some()
        })
        .await;
        leader.unwrap()
    }

    pub fn process(&self, node: usize) -> &Process {
        self.nodes[node].process.as_ref().expect("the server is not running")
    }

    /// Where it keeps its data.
    pub fn directory(&self, node: usize) -> &Path {
        self.nodes[node].directory.path()
    }

    /// Kills it at once.
    pub fn crash(&mut self, node: usize) {
        self.nodes[node].process = None;
    }

    /// Starts the stopped server, and waits until it takes clients.
    pub async fn resume(&mut self, node: usize) {
        let debian = Some("/usr/sbin/nats-server").filter(|path| Path::new(path).exists());
        let program =
            std::env::var_os("NATS_SERVER").unwrap_or(debian.unwrap_or("nats-server").into());
        let configuration = self.directory(node).join("nats.conf");
        let mut process = Process::spawn(Command::new(program).arg("-c").arg(configuration));
        eventually("NATS is ready", async || {
            let has_exited = process.has_exited();
            assert!(!has_exited, "NATS exited: {}", process.stderr());
            process.stderr().contains("Server is ready")
        })
        .await;
        self.nodes[node].process = Some(process);
    }
}

impl Node {
    fn new(index: usize, settings: &str) -> Self {
        let (directory, port) = (server_directory(), free_port());
        let path = directory.path();
        let base = format!(
            "server_name: n{index}\nlisten: \"127.0.0.1:{port}\"\njetstream {{ store_dir: {path:?} }}\n"
        );
        std::fs::write(path.join("nats.conf"), base + settings).unwrap();
        Self { process: None, directory, port }
    }
}
