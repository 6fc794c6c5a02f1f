//! libpq's service file and password file, and the folder of its default certificates.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use super::parameters::Parameters;
use crate::Error;

/// A file in `~/.postgresql`, if it is there.
pub(super) fn default_tls_file(name: &str) -> Option<PathBuf> {
    user_file(&format!(".postgresql/{name}"), name).filter(|path| path.exists())
}

pub(super) fn default_password_file() -> Option<PathBuf> {
    user_file(".pgpass", "pgpass.conf")
}

fn user_file(on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    if cfg!(windows) {
        return Some(Path::new(&env::var_os("APPDATA")?).join("postgresql").join(on_windows));
    }
    Some(env::home_dir()?.join(on_unix))
}

/// The parameters under `[name]`, in the user's service file or else in the system's.
pub(super) fn service(name: &str) -> Result<Parameters, Error> {
    let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let users = variable("PGSERVICEFILE")
        .or_else(|| user_file(".pg_service.conf", ".pg_service.conf").filter(|path| path.exists()));
    // libpq has this folder compiled in. These are Debian's and Red Hat's.
    let usual = ["/etc/postgresql-common", "/etc/sysconfig/pgsql", "/etc"].map(PathBuf::from);
    let folders = variable("PGSYSCONFDIR").map_or(usual.into(), |folder| vec![folder]);
    let systems = folders.into_iter().map(|folder| folder.join("pg_service.conf"));

    for path in users.into_iter().chain(systems.filter(|path| path.exists())) {
        let unusable = |cause| Error::new(format!("cannot use the service file {path:?}: {cause}"));
        let text = fs::read(&path).map_err(|error| unusable(error.to_string()))?;
        if let Some(found) = section(&String::from_utf8_lossy(&text), name).map_err(unusable)? {
            return Ok(found);
        }
    }
    Err(Error::new(format!("no service file defines the service {name:?}; set PGSERVICEFILE")))
}

fn section(text: &str, name: &str) -> Result<Option<Parameters>, String> {
    let heading = format!("[{name}]");
    let mut lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).zip(1..);
    if !lines.any(|(line, _)| line.starts_with(&heading)) {
        return Ok(None);
    }
    let mut parameters = Parameters::default();
    for (line, number) in lines.take_while(|(line, _)| !line.starts_with('[')) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let pair = line.split_once('=');
        let pair = pair.filter(|(name, _)| Parameters::is_known(name) && *name != "service");
        // Of two values for one name, the first counts.
        let mut one = Parameters::default();
        pair.and_then(|(name, value)| one.set(name, value).ok()).ok_or_else(|| {
            format!("line {number} must be one of psql's parameters, as name=value")
        })?;
        parameters.fill_from(one);
    }
    Ok(Some(parameters))
}

/// The password on the first line that matches this host, port, database and user.
pub(super) fn password(path: &Path, wanted: [&str; 4]) -> Option<Vec<u8>> {
    let text = read_private(path).inspect_err(|error| {
        if error.kind() != io::ErrorKind::NotFound {
            tracing::warn!(?path, %error, "the Postgres password file is not used");
        }
    });
    let text = text.ok()?;
    let lines = text.split(|byte| *byte == b'\n').filter(|line| !line.starts_with(b"#"));
    lines.map(|line| line.trim_suffix(b"\r")).find_map(|mut line| {
        for wanted in wanted {
            let is_wildcard = line.starts_with(b"*:");
            let (field, rest) = split_field(line);
            line = rest.filter(|_| is_wildcard || field == wanted.as_bytes())?;
        }
        Some(split_field(line).0)
    })
}

fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    let metadata = fs::metadata(path)?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o077 != 0 {
        return Err(io::Error::other("others can read it; run `chmod 600` on it"));
    }
    fs::read(path)
}

/// The text up to the first `:` that has no backslash, and what follows that `:`.
fn split_field(line: &[u8]) -> (Vec<u8>, Option<&[u8]>) {
    let (mut field, mut bytes) = (Vec::new(), line.iter());
    while let Some(byte) = bytes.next() {
        match byte {
            b':' => return (field, Some(bytes.as_slice())),
            b'\\' => field.push(*bytes.next().unwrap_or(byte)),
            _ => field.push(*byte),
        }
    }
    (field, None)
}
