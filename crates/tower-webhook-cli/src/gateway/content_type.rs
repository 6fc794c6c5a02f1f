//! What kind of body an event has.
//!
//! No sender signs its content type. If that decided how an app parses the body, whoever replays
//! JSON could have a `&amount=` in one of its strings read as a form's field.

use tower_webhook::internal::looks_like_json;

const JSON: &str = "application/json";
const FORM: &str = "application/x-www-form-urlencoded";

/// The type that the app is told. The body decides, as far as it can.
pub(super) fn of(body: &[u8], declared: Option<&str>) -> Option<String> {
    let lowered = declared.unwrap_or_default().to_ascii_lowercase();
    let claims_fields = ["urlencoded", "multipart"].iter().any(|word| lowered.contains(word));
    if looks_like_json(body) {
        // Without its parameters, since another charset would give other text.
        let name = lowered.split(';').next().unwrap_or_default().trim();
        let is_json = name.starts_with("application/") && name.ends_with("json") && !claims_fields;
        Some(if is_json { name } else { JSON }.to_owned())
    } else if let Some(boundary) = boundary(body).filter(|_| claims_fields) {
        Some(format!("multipart/form-data; boundary={boundary}"))
    } else if is_form(body) {
        Some(FORM.to_owned())
    } else if claims_fields && !body.is_empty() {
        Some("application/octet-stream".to_owned())
    } else {
        declared.map(String::from)
    }
}

/// Whether it starts with a field's name and `=`.
pub(super) fn is_form(body: &[u8]) -> bool {
    let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"%*+-.[]_~".contains(byte);
    let end = body.iter().position(|byte| !is_in_name(byte));
    end.is_some_and(|end| end > 0 && body[end] == b'=')
}

/// A multipart body's first line holds it.
fn boundary(body: &[u8]) -> Option<&str> {
    let rest = body.strip_prefix(b"--")?;
    str::from_utf8(&rest[..rest.iter().position(|byte| *byte == b'\r')?]).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_body_decides_its_type() {
        let (parts, cloud) = ("multipart/form-data; boundary=a", "application/cloudevents+json");
        for (body, declared, expected) in [
            (r#" {"note":"&amount=1"}"#, FORM, JSON),
            ("[]", parts, JSON),
            ("{}", "application/json; charset=utf-7", JSON),
            ("{}", cloud, cloud),
            ("Body=hi", "text/plain", FORM),
            ("--a\r\n\r\n--b\r\n", "multipart/form-data; boundary=b", parts),
            ("<a>&amount=1</a>", FORM, "application/octet-stream"),
            ("<a b='c'/>", "text/xml", "text/xml"),
        ] {
            assert_eq!(of(body.as_bytes(), Some(declared)).as_deref(), Some(expected), "{body}");
        }
    }
}
