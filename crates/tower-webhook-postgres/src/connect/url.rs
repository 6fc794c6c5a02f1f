//! libpq's two notations: a URL, and `name=value` pairs. No error here quotes a value.

use std::iter::Peekable;
use std::str::Chars;

use percent_encoding::percent_decode_str;

use super::invalid;
use super::parameters::Parameters;
use crate::Error;

pub(super) fn parse(text: &str) -> Result<Parameters, Error> {
    let text = text.trim_start_matches('\u{feff}').trim();
    let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_circumfix(quote, quote));
    let text = unquoted.unwrap_or(text);
    match text.strip_prefix("postgres://").or_else(|| text.strip_prefix("postgresql://")) {
        Some(rest) => parse_url(rest),
        None if text.split_once('=').is_some_and(|(name, _)| Parameters::is_known(name.trim())) => {
            parse_pairs(text)
        }
        None => Err(invalid("it must look like postgres://user:password@host:5432/database")),
    }
}

fn parse_url(rest: &str) -> Result<Parameters, Error> {
    let (credentials, rest) = split_credentials(rest);
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (addresses, database) = place.split_once('/').unwrap_or((place, ""));
    let (hosts, ports) = split_addresses(addresses).ok_or_else(|| {
        invalid("a host must look like `name`, `name:5432` or `[::1]:5432`, with a numeric port")
    })?;

    let decode = |text| Vec::from_iter(percent_decode_str(text));
    let mut parameters = Parameters::default();
    for (name, value) in [
        ("user", user),
        ("password", password),
        ("host", &hosts),
        ("port", &ports),
        ("dbname", database),
    ] {
        if !value.is_empty() {
            parameters.set(name, decode(value))?;
        }
    }
    // A parameter replaces the part of the URL that has its name.
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        let (name, value) = pair.split_once('=').ok_or_else(no_value)?;
        parameters.set(&percent_decode_str(name).decode_utf8_lossy(), decode(value))?;
    }
    Ok(parameters)
}

/// People leave `@`, `/` and `?` unescaped in passwords. So the last `@` ends the password, unless
/// `psql` would find it in a parameter or in the database's name.
fn split_credentials(rest: &str) -> (&str, &str) {
    // `psql` takes the first `@`, if no `/` comes before it.
    let start = rest.find(['@', '/', '?']).filter(|at| rest[*at..].starts_with('@'));
    let start = start.map_or(0, |at| at + 1);
    let (place, query) = rest[start..].split_once('?').unwrap_or((&rest[start..], ""));
    let (addresses, database) = place.split_once('/').unwrap_or((place, ""));
    let is_parameter =
        |pair: &str| pair.split_once('=').is_some_and(|(name, _)| Parameters::is_known(name));
    let is_sound = !addresses.contains('@')
        && split_addresses(addresses).is_some()
        && !(database.contains('@') && database.contains(['/', ':']))
        && query.split('&').filter(|pair| pair.contains('@')).all(is_parameter);
    if is_sound {
        return (&rest[..start.saturating_sub(1)], &rest[start..]);
    }
    let last_query = rest.rfind('?').unwrap_or(rest.len());
    let end = rest[..last_query].rfind('@').filter(|_| {
        rest[last_query..].split(['?', '&']).filter(|pair| pair.contains('@')).all(is_parameter)
    });
    end.or(rest.rfind('@')).map_or(("", rest), |at| (&rest[..at], &rest[at + 1..]))
}

/// From `a:1,[::1]:2` to `a,::1` and `1,2`.
fn split_addresses(addresses: &str) -> Option<(String, String)> {
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    for address in addresses.split(',') {
        let (host, port) = match address.strip_prefix('[') {
            Some(rest) => rest.split_once(']').filter(|(host, _)| !host.is_empty())?,
            None => address.split_at(address.find(':').unwrap_or(address.len())),
        };
        let port = if port.is_empty() { port } else { port.strip_prefix(':')? };
        hosts.push(host);
        ports.push(port.bytes().all(|byte| byte.is_ascii_digit()).then_some(port)?);
    }
    Some((hosts.join(","), ports.join(",")))
}

fn parse_pairs(text: &str) -> Result<Parameters, Error> {
    let mut parameters = Parameters::default();
    let mut rest = text.chars().peekable();
    let skip_spaces = |rest: &mut Peekable<Chars<'_>>| {
        while rest.next_if(char::is_ascii_whitespace).is_some() {}
    };
    while rest.peek().is_some() {
        let name = std::iter::from_fn(|| rest.next_if(|c| *c != '=' && !c.is_ascii_whitespace()));
        let name = String::from_iter(name);
        skip_spaces(&mut rest);
        rest.next_if_eq(&'=').ok_or_else(no_value)?;
        skip_spaces(&mut rest);
        parameters.set(&name, read_value(&mut rest)?)?;
        skip_spaces(&mut rest);
    }
    Ok(parameters)
}

/// A word, or text in single quotes. A backslash escapes the next character.
fn read_value(rest: &mut Peekable<Chars<'_>>) -> Result<String, Error> {
    let is_quoted = rest.next_if_eq(&'\'').is_some();
    let mut value = String::new();
    loop {
        match rest.next() {
            Some('\\') => value.extend(rest.next()),
            Some('\'') if is_quoted => return Ok(value),
            Some(c) if is_quoted || !c.is_ascii_whitespace() => value.push(c),
            None if is_quoted => return Err(invalid("a quote is not closed")),
            _ => return Ok(value),
        }
    }
}

/// The word is not shown, because it may be the rest of a password.
fn no_value() -> Error {
    invalid("a parameter has no `=`; if it is part of a value, escape that value")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> String {
        let parameters = parse(text).unwrap_or_else(|error| panic!("{text}: {error}"));
        let names = ["user", "password", "host", "port", "dbname", "sslmode"];
        names.map(|name| parameters.get(name).unwrap_or("-")).join(" ")
    }

    #[test]
    fn takes_urls_as_hosts_print_them() {
        for (text, expected) in [
            ("\u{feff} \"postgresql://u:p@db:6543/app\"\r\n", "u p db 6543 app -"),
            ("postgres://", "- - - - - -"),
            ("postgres://a,[::1]:2/app?pgbouncer=true&", "- - a,::1 ,2 app -"),
            ("postgres://%2Frun%2Fpg/a%2Fb", "- - /run/pg - a/b -"),
            ("postgres://u@localhost/db?host=/run/a:b:c", "u - /run/a:b:c - db -"),
            ("postgres://db/app?user=me@server", "me@server - db - app -"),
            ("postgres://db?user=me@server", "me@server - db - - -"),
            ("postgres://u:p@ss@db/app?user=me@server", "me@server p@ss db - app -"),
            ("postgres://me@server:p@db/app", "me@server p db - app -"),
            ("postgres://u:p@db/app@eu", "u p db - app@eu -"),
            ("postgres://db?ssl=true", "- - db - - require"),
            ("postgres://db?sslmode=verify-full&ssl=true", "- - db - - verify-full"),
            (r"host = db password='it\'s a' user=a\ b dbname=''", "a b it's a db - - -"),
        ] {
            assert_eq!(read(text), expected, "{text}");
        }
    }

    #[test]
    fn passwords_need_no_escaping() {
        for password in
            ["p@ss", "p/s?s=x", "p#s&s", "p:@:@", "?sslx=p", "12/x", "p@s/s", "9%", "1?"]
        {
            for (query, mode) in [("", "-"), ("?sslmode=disable", "disable")] {
                let found = read(&format!("postgres://u:{password}@db/app{query}"));
                assert_eq!(found, format!("u {password} db - app {mode}"));
            }
        }
    }

    #[test]
    fn errors_name_the_cause_and_not_the_password() {
        for (url, cause) in [
            ("", "postgres://"),
            ("mysql://u:hunter2@db/app?a=b", "postgres://"),
            ("postgres://u:hunter2@db:port/app", "port"),
            ("postgres://u:hunter2", "port"),
            ("postgres://u:hunter2@db/app?sslmode=yes", "sslmode"),
            ("postgres://u:a?hunter2=b@db/app?colour=red", "colour"),
            ("postgres://db/app?password=a&hunter2", "no `=`"),
            ("postgres://u:hunter2%00@db/app", "password is not text"),
            ("host=db password=a hunter2", "no `=`"),
            ("host=db password='hunter2", "quote"),
        ] {
            let message = crate::pool(url).unwrap_err().to_string();
            assert!(message.contains(cause) && !message.contains("hunter2"), "{message}");
        }
    }
}
