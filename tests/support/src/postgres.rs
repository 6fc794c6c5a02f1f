use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::process::server_directory_in;
use crate::{free_port, quick_directory, server_command, server_directory};

/// A new cluster's `data` folder as a tar archive, since `initdb` takes a second each time.
static NEW_CLUSTER: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let directory = quick_directory();
    run(Postgres::program("initdb")
        .args([
            "--username=postgres",
            "--auth=trust",
            "--encoding=UTF8",
            "--no-locale",
            "--no-sync",
        ])
        .arg(directory.path().join("data")));
    run(Command::new("tar").args(["--create", "--file=-", "data"]).current_dir(&directory))
});

/// A PostgreSQL cluster of its own, removed when dropped. Its user `postgres` needs no password.
pub struct Postgres {
    directory: TempDir,
    port: u16,
}

impl Postgres {
    /// Starts a cluster with these extra lines in `postgresql.conf`.
    pub fn start(settings: &[&str]) -> Self {
        Self::start_in(server_directory(), settings)
    }

    /// Like [`start`](Self::start), in a [`quick_directory`].
    pub fn start_in_memory(settings: &[&str]) -> Self {
        Self::start_in(quick_directory(), settings)
    }

    fn start_in(directory: TempDir, settings: &[&str]) -> Self {
        let cluster = Self { directory, port: free_port() };
        let mut tar = server_command("tar");
        tar.args(["--extract", "--file=-", "--directory"]).arg(cluster.directory.path());
        let mut tar = tar.stdin(Stdio::piped()).spawn().unwrap();
        tar.stdin.take().unwrap().write_all(&NEW_CLUSTER).unwrap();
        assert!(tar.wait().unwrap().success(), "could not unpack a new cluster");
        cluster.configure(&["listen_addresses = '127.0.0.1'", "unix_socket_directories = ''"]);
        cluster.configure(&[&format!("port = {}", cluster.port), "max_connections = 300"]);
        cluster.configure(settings);
        cluster.resume();
        cluster
    }

    /// A folder beside this one's and a port, with no data yet.
    pub(crate) fn empty_neighbour(&self) -> Self {
        let parent = self.directory.path().parent().expect("a temporary folder has a parent");
        Self { directory: server_directory_in(parent), port: free_port() }
    }

    /// One of the server's programs: from `PG_BIN`, the `PATH`, or the newest that Debian installed.
    pub fn program(name: &str) -> Command {
        let on_path = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .collect::<Vec<_>>();
        let debian =
            (13..40).rev().map(|version| format!("/usr/lib/postgresql/{version}/bin").into());
        // Through any link, since a folder of links may lack the other programs.
        let real = |bin: PathBuf| Some(bin.join("initdb").canonicalize().ok()?.parent()?.into());
        let found = || on_path.into_iter().chain(debian).find_map(real);
        let bin = std::env::var_os("PG_BIN").map(PathBuf::from).or_else(found);
        let bin = bin.expect(
            "install PostgreSQL (apt-get install postgresql), or set PG_BIN to its bin folder",
        );
        server_command(bin.join(name))
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn data(&self) -> PathBuf {
        self.directory.path().join("data")
    }

    /// Appends to `postgresql.conf`.
    pub fn configure(&self, settings: &[&str]) {
        let mut file = std::fs::File::options()
            .append(true)
            .open(self.data().join("postgresql.conf"))
            .unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// Stops at once, with no checkpoint, as a crash does.
    pub fn crash(&self) {
        run(&mut self.pg_ctl(&["stop", "--mode=immediate"]));
    }

    /// Starts the stopped cluster, and waits until it takes connections.
    pub fn resume(&self) {
        let log = self.directory.path().join("log");
        let started =
            self.pg_ctl(&["start", "--timeout=120", "--log"]).arg(&log).output().unwrap().status;
        assert!(
            started.success(),
            "Postgres did not start: {}",
            std::fs::read_to_string(log).unwrap_or_default()
        );
    }

    pub fn pg_ctl(&self, arguments: &[&str]) -> Command {
        let mut command = Self::program("pg_ctl");
        command.arg("--pgdata").arg(self.data()).arg("--wait").args(arguments);
        command
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = self.pg_ctl(&["stop", "--mode=immediate"]).output();
    }
}

/// Gives what it printed.
pub(crate) fn run(command: &mut Command) -> Vec<u8> {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?} failed: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}
