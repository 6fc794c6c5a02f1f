//! The forms of an event's id.

use super::visible::is_visible;
use crate::support::{random_hex, sha256};

const LONGEST_ID: usize = 255;
const DIGEST_OF_ID: &str = "sha256:";
const DIGEST_OF_SIGNED_BYTES: &str = "signed:";
pub(crate) const RANDOM: &str = "random:";

/// The text itself if it is safe in a log or an index, and otherwise its digest.
pub fn printable(text: String) -> String {
    let is_printable = text.len() <= LONGEST_ID
        && (text.bytes().fold(true, |all, byte| all & matches!(byte, b' '..=b'~'))
            || text.chars().all(is_visible));
    // A sender's id must not be able to equal one that we made.
    let looks_made =
        [DIGEST_OF_ID, DIGEST_OF_SIGNED_BYTES, RANDOM].iter().any(|p| text.starts_with(p));
    if is_printable && !looks_made {
        return text;
    }
    format!("{DIGEST_OF_ID}{}", const_hex::encode(sha256([text])))
}

pub(crate) fn from_digest(digest: [u8; 32]) -> String {
    [DIGEST_OF_SIGNED_BYTES, const_hex::const_encode::<32, false>(&digest).as_str()].concat()
}

pub(crate) fn random() -> String {
    format!("{RANDOM}{}", random_hex())
}
