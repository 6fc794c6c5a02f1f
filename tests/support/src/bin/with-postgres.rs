//! Runs a command with `TEST_DATABASE_URL` and `DATABASE_URL` set to a throwaway PostgreSQL.
//!
//! With `--hardened` it also sets `TEST_POOLER_URL`, so that `TestDatabase::new` leads through
//! PgBouncer in transaction mode, over TLS, as a role without DDL rights.

use std::process::ExitCode;

use test_support::{PgBouncer, Postgres};
use tokio::process::Command;
use tokio::signal::unix::{SignalKind, signal};

#[tokio::main(flavor = "current_thread")]
async fn main() -> std::io::Result<ExitCode> {
    let mut arguments = std::env::args_os().skip(1).peekable();
    let is_hardened = arguments.next_if(|argument| argument == "--hardened").is_some();
    let program = arguments.next().expect("usage: with-postgres [--hardened] COMMAND [ARGUMENT…]");
    // Caught, so that the cluster is still removed.
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    // Each test leaves a database behind, which autovacuum would visit every minute.
    let postgres = Postgres::start_in_memory(&["fsync = off", "autovacuum = off"]);
    let pooler = if is_hardened { Some(PgBouncer::start(&postgres).await) } else { None };
    let mut command = Command::new(program);
    // `cargo run` sets these. Some build scripts watch them, so a nested Cargo would rebuild each time.
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            command.env_remove(&name);
        }
    }
    command.envs(pooler.as_ref().map(|pooler| ("TEST_POOLER_URL", pooler.url())));
    command
        .args(arguments)
        .env("TEST_DATABASE_URL", postgres.url())
        .env("DATABASE_URL", postgres.url());
    let succeeded = tokio::select! {
        status = command.kill_on_drop(true).status() => status?.success(),
        _ = interrupt.recv() => false,
        _ = terminate.recv() => false,
    };
    Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
