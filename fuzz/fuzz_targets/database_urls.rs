//! Redis and Postgres URLs. Both calls only parse: neither connects until it is used.
#![no_main]

use arbitrary::Arbitrary;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tower_webhook_redis::RedisConfig;

/// Stands in each password. It is valid as a host, a database and a parameter's name.
const CANARY: &str = "jjjj";

#[derive(Arbitrary, Debug)]
enum Input<'a> {
    Anything(&'a str),
    Password { before: &'a str, after: &'a str, address: &'a str },
}

libfuzzer_sys::fuzz_target!(|input: Input<'_>| match input {
    Input::Anything(url) => drop(parse(url)),
    Input::Password { before, after, address } => {
        // An address may be shown, so it must not be able to spell the canary.
        if decoded(address).contains('j') {
            return;
        }
        let pasted = format!("{before}{CANARY}{after}");
        let escaped = utf8_percent_encode(&pasted, NON_ALPHANUMERIC).to_string();
        let check = |scheme: &str, password: &str| {
            let url = format!("{scheme}://user:{password}@{address}");
            let shown = parse(&url);
            assert!(!shown.contains(CANARY), "{url}: {shown}");
        };
        check("redis", &pasted);
        check("redis", &escaped);
        check("postgres", &escaped);
        // `postgres://user:1?user=me@host` is also a whole URL without a password.
        if !pasted.contains('=') {
            check("postgres", &pasted);
        }
        RedisConfig::new(format!("redis://user:{escaped}@host/0")).unwrap();
        // Postgres has no password with a NUL in it.
        let pool = tower_webhook_postgres::pool(&format!("postgres://user:{escaped}@host/app"));
        assert_eq!(pool.is_ok(), !pasted.contains('\0'));
    }
});

/// All that a program could print of the results.
fn parse(url: &str) -> String {
    let redis = RedisConfig::new(url);
    // A pool reads its certificates and its service file when it is built.
    let names_file = ["sslrootcert", "sslcert", "sslkey", "sslcrl", "service"]
        .iter()
        .any(|p| decoded(url).contains(p));
    let postgres = (!names_file).then(|| tower_webhook_postgres::pool(url));
    format!("{redis:?} {postgres:?}")
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().to_lowercase()
}
