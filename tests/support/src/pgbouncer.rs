use std::path::Path;

use tempfile::TempDir;

use crate::{
    Postgres, PrivateCa, Process, connect, eventually, free_port, server_command, server_directory,
};

/// PgBouncer in transaction mode, in front of every database of one cluster. It takes only TLS, from
/// a private CA, and SCRAM. It stops when dropped.
pub struct PgBouncer {
    _process: Process,
    _directory: TempDir,
    ca: PrivateCa,
    port: u16,
}

impl PgBouncer {
    /// The only role that it lets in.
    pub const ROLE: &str = "app";
    pub const PASSWORD: &str = "Pz3mVa8QwK5tXc0R";

    /// Creates the role, and starts `pgbouncer`.
    pub async fn start(postgres: &Postgres) -> Self {
        let create = format!("CREATE ROLE {} LOGIN", Self::ROLE);
        connect(&postgres.url()).await.batch_execute(&create).await.unwrap();

        let (directory, ca, port) = (server_directory(), PrivateCa::generate(), free_port());
        let identity = ca.issue(&["localhost"]);
        let [users, settings] = ["users", "pgbouncer.ini"].map(|name| directory.path().join(name));
        // Given the password itself, PgBouncer would hash it again at each login.
        let secret = postgres_protocol::password::scram_sha_256(Self::PASSWORD.as_bytes());
        std::fs::write(&users, format!("{:?} {secret:?}\n", Self::ROLE)).unwrap();
        let lines = [
            "[databases]",
            &format!("* = host=127.0.0.1 port={}", postgres.port()),
            "[pgbouncer]",
            "listen_addr = 127.0.0.1",
            &format!("listen_port = {port}"),
            "unix_socket_dir =",
            "auth_type = scram-sha-256",
            &format!("auth_file = {}", users.display()),
            "client_tls_sslmode = require",
            &format!("client_tls_cert_file = {}", identity.certificate.display()),
            &format!("client_tls_key_file = {}", identity.key.display()),
            "pool_mode = transaction",
            "max_client_conn = 900",
            "default_pool_size = 40",
            // Each test has a database, and so a pool, of its own.
            "server_idle_timeout = 2",
            // The worst case: no session state outlives a transaction.
            "server_round_robin = 1",
            "server_reset_query_always = 1\n",
        ];
        std::fs::write(&settings, lines.join("\n")).unwrap();

        // Debian's is not on an ordinary user's PATH.
        let program = Some("/usr/sbin/pgbouncer").filter(|path| Path::new(path).exists());
        let mut process =
            Process::spawn(server_command(program.unwrap_or("pgbouncer")).arg(settings));
        eventually("PgBouncer is ready", async || {
            assert!(!process.has_exited(), "PgBouncer exited: {}", process.stderr());
            process.stderr().contains("process up")
        })
        .await;
        Self { _process: process, _directory: directory, ca, port }
    }

    /// For the database `postgres`, with the certificate and its name checked.
    pub fn url(&self) -> String {
        format!(
            "postgres://{}:{}@localhost:{}/postgres?sslmode=verify-full&sslrootcert={}",
            Self::ROLE,
            Self::PASSWORD,
            self.port,
            self.ca.certificate().display()
        )
    }
}
