//! libpq's parameters, and where each gets its value. No error here quotes a value.

use std::collections::HashMap;
use std::env;
use std::str::FromStr;

use super::{files, invalid};
use crate::Error;

/// All of libpq 18's, each with its environment variable if it has one.
const PARAMETERS: &[(&str, Option<&str>)] = &[
    ("host", Some("PGHOST")),
    ("hostaddr", Some("PGHOSTADDR")),
    ("port", Some("PGPORT")),
    ("dbname", Some("PGDATABASE")),
    ("user", Some("PGUSER")),
    ("password", Some("PGPASSWORD")),
    ("passfile", Some("PGPASSFILE")),
    ("service", Some("PGSERVICE")),
    ("options", Some("PGOPTIONS")),
    ("application_name", Some("PGAPPNAME")),
    ("fallback_application_name", None),
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS")),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS")),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT")),
    ("tcp_user_timeout", None),
    ("keepalives", None),
    ("keepalives_idle", None),
    ("keepalives_interval", None),
    ("keepalives_count", None),
    ("require_auth", Some("PGREQUIREAUTH")),
    ("requirepeer", Some("PGREQUIREPEER")),
    ("channel_binding", Some("PGCHANNELBINDING")),
    ("sslmode", Some("PGSSLMODE")),
    ("sslnegotiation", Some("PGSSLNEGOTIATION")),
    ("sslrootcert", Some("PGSSLROOTCERT")),
    ("sslcrl", Some("PGSSLCRL")),
    ("sslcrldir", Some("PGSSLCRLDIR")),
    ("sslcert", Some("PGSSLCERT")),
    ("sslcertmode", Some("PGSSLCERTMODE")),
    ("sslkey", Some("PGSSLKEY")),
    ("sslpassword", None),
    ("sslsni", Some("PGSSLSNI")),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION")),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION")),
    // These can ask for what the driver cannot do. See `refuse_the_impossible`.
    ("gssencmode", Some("PGGSSENCMODE")),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION")),
    ("replication", None),
    ("scram_client_key", None),
    ("scram_server_key", None),
    // These change nothing here. The driver speaks protocol 3.0 in UTF-8, and fails to log in if
    // the server asks for GSSAPI or OAuth.
    ("client_encoding", None),
    ("max_protocol_version", None),
    ("sslcompression", None),
    ("sslkeylogfile", None),
    ("krbsrvname", None),
    ("gsslib", None),
    ("gssdelegation", None),
    ("oauth_issuer", None),
    ("oauth_client_id", None),
    ("oauth_client_secret", None),
    ("oauth_scope", None),
];

/// Parameters that tune other clients, in lower case and without `_` and `-`. None of them chooses
/// a database or protects a connection. Any other name might, so it is refused.
const HINTS: &str = "\
    pgbouncer schema connectionlimit pooltimeout sockettimeout statementcachesize \
    maxconnectionlifetime maxidleconnectionlifetime \
    supa workaround uselibpqcompat poolmode querytimeout statementtimeout locktimeout \
    idleintransactionsessiontimeout max idletimeout maxlifetime prepare \
    serverversion charset encoding driver \
    statementcachecapacity descriptioncachecapacity defaultqueryexecmode statementcachemode \
    prefersimpleprotocol binaryparameters poolmaxconns poolminconns poolminidleconns \
    poolmaxconnlifetime poolmaxconnlifetimejitter poolmaxconnidletime poolhealthcheckperiod \
    xmigrationstable \
    pool poolsize maxoverflow poolrecycle poolpreping checkouttimeout reapingfrequency reconnect \
    timeout preparedstatements advisorylocks preparedstatementcachesize connmaxage \
    connhealthchecks atomicrequests disableserversidecursors \
    pooling minpoolsize maxpoolsize commandtimeout \
    currentschema searchpath timezone logintimeout tcpkeepalive preparethreshold \
    preparedstatementcachequeries rewritebatchedinserts defaultrowfetchsize stringtype \
    assumeminserverversion useunicode characterencoding";

/// Values by libpq's names. They are bytes, because a password need not be UTF-8.
#[derive(Default)]
pub(super) struct Parameters(HashMap<&'static str, Vec<u8>>);

impl Parameters {
    pub(super) fn is_known(name: &str) -> bool {
        PARAMETERS.iter().any(|(known, _)| *known == name)
    }

    /// Replaces any earlier value.
    pub(super) fn set(&mut self, name: &str, value: impl Into<Vec<u8>>) -> Result<(), Error> {
        let value = value.into();
        let name = match (name, &value[..]) {
            ("ssl", b"true") | ("requiressl", [b'1', ..]) => {
                let is_stricter = self.get("sslmode").is_some_and(|m| m.starts_with("verify-"));
                return if is_stricter { Ok(()) } else { self.set("sslmode", "require") };
            }
            ("requiressl", _) => return Ok(()),
            // tokio-postgres's name for it.
            ("keepalives_retries", _) => "keepalives_count",
            _ => name,
        };
        let Some((name, _)) = PARAMETERS.iter().find(|(known, _)| *known == name) else {
            let plain = name.replace(['_', '-'], "").to_ascii_lowercase();
            if HINTS.split(' ').any(|hint| hint == plain) {
                return Ok(());
            }
            return Err(invalid(format_args!(
                "psql has no parameter {name:?}; correct its spelling, or leave it out"
            )));
        };
        if value.contains(&0) || (*name != "password" && str::from_utf8(&value).is_err()) {
            return Err(invalid(format_args!("{name} is not text; write a `%` in it as %25")));
        }
        self.0.insert(name, value);
        Ok(())
    }

    /// Fills the gaps from the service file, and those still left from the environment.
    pub(super) fn with_defaults(mut self) -> Result<Self, Error> {
        let mut variables = Self::default();
        let names = PARAMETERS.iter().filter_map(|(name, variable)| Some((*name, (*variable)?)));
        for (name, variable) in [("requiressl", "PGREQUIRESSL")].into_iter().chain(names) {
            if let Some(value) = env::var_os(variable).filter(|value| !value.is_empty()) {
                variables.set(name, value.into_encoded_bytes())?;
            }
        }
        if let Some(service) = self.get("service").or(variables.get("service")) {
            let service = files::service(service)?;
            self.fill_from(service);
        }
        self.fill_from(variables);
        self.refuse_the_impossible()?;
        Ok(self)
    }

    pub(super) fn fill_from(&mut self, defaults: Self) {
        for (name, value) in defaults.0 {
            self.0.entry(name).or_insert(value);
        }
    }

    fn refuse_the_impossible(&self) -> Result<(), Error> {
        let gss = [("disable", false), ("prefer", false), ("require", true)];
        let is_off = |value| ["0", "false", "off", "no"].contains(&value);
        let impossible = if self.choice("gssencmode", &gss)? == Some(true) {
            "gssencmode=require: there is no GSSAPI here; use sslmode=verify-full"
        } else if self.get("min_protocol_version").is_some_and(|version| version != "3.0") {
            "min_protocol_version: the driver speaks only 3.0"
        } else if self.get("replication").is_some_and(|value| !is_off(value)) {
            "replication: such a connection cannot run our queries"
        } else if self.get("scram_client_key").or(self.get("scram_server_key")).is_some() {
            "scram_client_key and scram_server_key: give the password instead"
        } else {
            return Ok(());
        };
        Err(Error::new(format!("cannot obey {impossible}")))
    }

    /// An empty value asks for the built-in default, whatever the environment says.
    pub(super) fn bytes(&self, name: &str) -> Option<&[u8]> {
        debug_assert!(Self::is_known(name));
        self.0.get(name).map(Vec::as_slice).filter(|value| !value.is_empty())
    }

    pub(super) fn get(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.bytes(name)?).ok()
    }

    pub(super) fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map_or_default(|list| list.split(',').collect())
    }

    pub(super) fn number<T: FromStr>(&self, name: &str) -> Result<Option<T>, Error> {
        let number = self.get(name).map(|text| text.trim().parse()).transpose();
        number.map_err(|_| invalid(format_args!("{} must be a whole number", described(name))))
    }

    /// Refuses an empty value too, which is what `sslmode=$UNSET` leaves.
    pub(super) fn choice<T: Copy>(
        &self,
        name: &str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>, Error> {
        let Some(value) = self.0.get(name) else { return Ok(None) };
        let chosen = choices.iter().find(|(word, _)| value.eq_ignore_ascii_case(word.as_bytes()));
        chosen.map(|(_, choice)| Some(*choice)).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            invalid(format_args!("{} must be one of {}", described(name), words.join(", ")))
        })
    }
}

/// A name and its variable, since the value may have come from either.
pub(super) fn described(name: &str) -> String {
    match PARAMETERS.iter().find(|(known, _)| *known == name) {
        Some((_, Some(variable))) => format!("{name} (or {variable})"),
        _ => name.into(),
    }
}
