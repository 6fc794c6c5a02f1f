use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Read};
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};

use tempfile::TempDir;

use crate::eventually;

const NOBODY: u32 = 65534;

/// A folder that a server started by [`server_command`] may write to.
pub fn server_directory() -> TempDir {
    server_directory_in(std::env::temp_dir())
}

/// Like [`server_directory`], but in memory if there is room and `TMPDIR` is not set. A disk can take
/// longer to remove a database's files than a test took to run.
pub fn quick_directory() -> TempDir {
    const MEMORY: &str = "/dev/shm";
    let free = Command::new("df").args(["--output=avail", "--block-size=1G", MEMORY]).output();
    let free = free.map(|df| String::from_utf8_lossy_owned(df.stdout));
    match free.ok().and_then(|text| text.split_whitespace().last()?.parse::<u32>().ok()) {
        Some(8..) if std::env::var_os("TMPDIR").is_none() => server_directory_in(MEMORY),
        _ => server_directory(),
    }
}

pub(crate) fn server_directory_in(parent: impl AsRef<Path>) -> TempDir {
    let directory = tempfile::Builder::new().prefix("tower-webhook-").tempdir_in(parent).unwrap();
    if is_root() {
        std::os::unix::fs::chown(directory.path(), Some(NOBODY), Some(NOBODY)).unwrap();
    }
    directory
}

/// A command for a server that refuses to run as root.
pub fn server_command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").stdin(Stdio::null());
    if is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    command
}

fn is_root() -> bool {
    tempfile::tempfile().and_then(|file| file.metadata()).unwrap().uid() == 0
}

/// A child process whose output is collected. It is killed when dropped.
pub struct Process {
    child: Child,
    stdout: Arc<Mutex<String>>,
    stderr: Arc<Mutex<String>>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let spawned =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
        let mut child = spawned
            .unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        let (stdout, stderr) =
            (collect(child.stdout.take().unwrap()), collect(child.stderr.take().unwrap()));
        Self { child, stdout, stderr }
    }

    /// Waits for the line `listening on ADDR` on its standard error.
    pub async fn address(&mut self) -> SocketAddr {
        let mut address = None;
        eventually("the process listens", async || {
            let stderr = self.stderr();
            address =
                stderr.lines().find_map(|line| line.strip_prefix("listening on ")?.parse().ok());
            assert!(
                address.is_some() || !self.has_exited(),
                "the process exited: {}",
                self.stderr()
            );
            address.is_some()
        })
        .await;
        address.unwrap()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends a signal by its name, such as `STOP`.
    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.id());
        assert!(
            Command::new("sh").args(["-c", &kill]).status().unwrap().success(),
            "{kill} failed"
        );
    }

    pub fn has_exited(&mut self) -> bool {
        self.exit_status().is_some()
    }

    /// Whether all of its output has been collected.
    pub fn is_read_to_end(&self) -> bool {
        Arc::strong_count(&self.stdout) + Arc::strong_count(&self.stderr) == 2
    }

    pub fn exit_status(&mut self) -> Option<std::process::ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn stdout(&self) -> String {
        self.stdout.lock().unwrap().clone()
    }

    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn collect(stream: impl Read + Send + 'static) -> Arc<Mutex<String>> {
    let text = Arc::new(Mutex::new(String::new()));
    let collected = text.clone();
    std::thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            *collected.lock().unwrap() += &(String::from_utf8_lossy(&line) + "\n");
        }
    });
    text
}
