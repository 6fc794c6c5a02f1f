use std::time::SystemTime;

use aws_lc_rs::digest::{self, Context};
use aws_lc_rs::signature::{self, ParsedPublicKey, VerificationAlgorithm};
use tower_webhook::auth::AuthError;
use tower_webhook::{BoxError, Rejection};
use x509_cert::Certificate;
use x509_cert::der::Encode;

use crate::refuse::require;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Algorithm {
    RsaSha256,
    /// SNS's signature version 1, which is still a topic's default.
    RsaSha1,
    EcdsaP256,
    Ed25519,
}

/// A key that is parsed once, and serves one algorithm only.
#[derive(Clone)]
pub(crate) struct PublicKey {
    pub(crate) id: Option<String>,
    pub(crate) algorithm: Algorithm,
    pub(crate) not_before: Option<SystemTime>,
    pub(crate) not_after: Option<SystemTime>,
    parsed: ParsedPublicKey,
}

impl PublicKey {
    /// From a DER `SubjectPublicKeyInfo`, or the bare point of an elliptic curve.
    pub(crate) fn new(algorithm: Algorithm, bytes: &[u8]) -> Result<Self, BoxError> {
        let verification: &dyn VerificationAlgorithm = match algorithm {
            Algorithm::RsaSha256 => &signature::RSA_PKCS1_2048_8192_SHA256,
            Algorithm::RsaSha1 => &signature::RSA_PKCS1_2048_8192_SHA1_FOR_LEGACY_USE_ONLY,
            Algorithm::EcdsaP256 => &signature::ECDSA_P256_SHA256_FIXED,
            Algorithm::Ed25519 => &signature::ED25519,
        };
        let parsed = ParsedPublicKey::new(verification, bytes)?;
        Ok(Self { id: None, algorithm, not_before: None, not_after: None, parsed })
    }

    pub(crate) fn certified(algorithm: Algorithm, by: &Certificate) -> Result<Self, BoxError> {
        let (key, dates) =
            (by.tbs_certificate().subject_public_key_info(), by.tbs_certificate().validity());
        Ok(Self {
            not_before: Some(dates.not_before.to_system_time()),
            not_after: Some(dates.not_after.to_system_time()),
            ..Self::new(algorithm, &key.to_der()?)?
        })
    }

    pub(crate) fn verify(&self, message: &[u8], signature: &[u8]) -> Result<(), AuthError> {
        Ok(self.parsed.verify_sig(message, signature).map_err(|_| Rejection::SignatureMismatch)?)
    }

    /// For an RSA key, and a message in pieces that are too large to join.
    pub(crate) fn verify_pieces<'a>(
        &self,
        pieces: impl IntoIterator<Item = &'a [u8]>,
        signature: &[u8],
    ) -> Result<(), AuthError> {
        let mut hash = Context::new(match self.algorithm {
            Algorithm::RsaSha1 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
            _ => &digest::SHA256,
        });
        pieces.into_iter().for_each(|piece| hash.update(piece));
        let verified = self.parsed.verify_digest_sig(&hash.finish(), signature);
        Ok(verified.map_err(|_| Rejection::SignatureMismatch)?)
    }

    /// A key is judged at the time of signing, so that a retry outlives it.
    pub(crate) fn check_dates(&self, signed_at: SystemTime) -> Result<(), AuthError> {
        require(
            self.not_before.is_none_or(|start| start <= signed_at)
                && self.not_after.is_none_or(|end| signed_at <= end),
            "the key had expired, or was not yet valid, when this was signed",
        )
    }
}
