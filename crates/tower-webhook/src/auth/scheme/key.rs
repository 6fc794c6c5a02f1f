use std::fmt;
use std::ops::RangeInclusive;

use hmac::digest::Output;
use hmac::{Hmac, KeyInit, Mac};
#[cfg(feature = "ecdsa")]
use p256::ecdsa::signature::hazmat::{PrehashSigner, PrehashVerifier};
use sha2::{Sha256, Sha512};

use super::{Encoding, Stamp};
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
use crate::support::sha256;
use crate::support::{ConfigError, Pieces, constant_time_eq};

/// A DER-encoded P-256 signature is the longest.
pub(super) const LONGEST_SIGNATURE: usize = 72;

/// How a signature is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "deserialize", derive(serde::Deserialize), serde(rename_all = "kebab-case"))]
#[non_exhaustive]
pub enum Algorithm {
    /// HMAC with SHA-256.
    HmacSha256,
    /// HMAC with SHA-512.
    HmacSha512,
    /// HMAC with SHA-1. Needs the feature `sha1`.
    HmacSha1,
    /// Ed25519, with 32-byte keys. Needs the feature `ed25519`.
    Ed25519,
    /// Ed25519 over the SHA-256 of the signed bytes. Needs the feature `ed25519`.
    Ed25519OverSha256,
    /// ECDSA on P-256 with SHA-256, and DER keys and signatures. Needs the feature `ecdsa`.
    EcdsaP256,
}

impl Algorithm {
    pub(crate) fn is_hmac(self) -> bool {
        matches!(self, Self::HmacSha1 | Self::HmacSha256 | Self::HmacSha512)
    }

    pub(crate) fn signature_len(self) -> RangeInclusive<usize> {
        match self {
            Self::HmacSha1 => 20..=20,
            Self::HmacSha256 => 32..=32,
            Self::HmacSha512 | Self::Ed25519 | Self::Ed25519OverSha256 => 64..=64,
            Self::EcdsaP256 => 8..=LONGEST_SIGNATURE,
        }
    }
}

/// What a secret is for. Public-key schemes verify with one key and sign with another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeyRole {
    /// Checking signatures: a shared secret or a public key.
    Verify,
    /// Making signatures: a shared secret or a private key.
    Sign,
}

/// A key that is ready to check or make signatures.
#[derive(Clone)]
pub struct SignatureKey {
    algorithm: Algorithm,
    material: Material,
}

#[derive(Clone)]
enum Material {
    Sha256(Hmac<Sha256>),
    Sha512(Box<Hmac<Sha512>>),
    #[cfg(feature = "sha1")]
    Sha1(Hmac<sha1::Sha1>),
    #[cfg(feature = "ed25519")]
    Ed25519(Box<(ed25519_dalek::VerifyingKey, Option<ed25519_dalek::SigningKey>)>),
    #[cfg(feature = "ecdsa")]
    P256(Box<(p256::ecdsa::VerifyingKey, Option<p256::ecdsa::SigningKey>)>),
}

impl SignatureKey {
    /// A key from its decoded bytes.
    ///
    /// # Errors
    ///
    /// If the bytes are no key for the algorithm, or the algorithm's Cargo feature is off.
    #[cfg_attr(not(any(feature = "ed25519", feature = "ecdsa")), expect(unused_variables))]
    pub fn new(algorithm: Algorithm, bytes: &[u8], role: KeyRole) -> Result<Self, ConfigError> {
        // HMAC pads its key with zeros, so zeros alone are the empty key.
        if bytes.iter().all(|byte| *byte == 0) {
            return Err(ConfigError::new("the secret is empty, or only zeros"));
        }
        let material = match algorithm {
            Algorithm::HmacSha256 => Material::Sha256(keyed(bytes)),
            Algorithm::HmacSha512 => Material::Sha512(Box::new(keyed(bytes))),
            #[cfg(feature = "sha1")]
            Algorithm::HmacSha1 => Material::Sha1(keyed(bytes)),
            #[cfg(feature = "ed25519")]
            Algorithm::Ed25519 | Algorithm::Ed25519OverSha256 => ed25519_key(bytes, role)?,
            #[cfg(feature = "ecdsa")]
            Algorithm::EcdsaP256 => p256_key(bytes, role)?,
            #[cfg(not(all(feature = "sha1", feature = "ed25519", feature = "ecdsa")))]
            _ => {
                let feature = match algorithm {
                    Algorithm::HmacSha1 => "sha1",
                    Algorithm::EcdsaP256 => "ecdsa",
                    _ => "ed25519",
                };
                let advice = format!("{algorithm:?} needs tower-webhook's feature `{feature}`");
                return Err(ConfigError::new(advice));
            }
        };
        Ok(Self { algorithm, material })
    }

    /// Signs the pieces, joined. A public key cannot, and gives `None`.
    pub fn sign(&self, message: &[&[u8]]) -> Option<Vec<u8>> {
        match &self.material {
            Material::Sha256(key) => Some(mac(key, message).to_vec()),
            Material::Sha512(key) => Some(mac(&**key, message).to_vec()),
            #[cfg(feature = "sha1")]
            Material::Sha1(key) => Some(mac(key, message).to_vec()),
            #[cfg(feature = "ed25519")]
            Material::Ed25519(pair) => {
                use ed25519_dalek::Signer;
                Some(pair.1.as_ref()?.sign(&self.ed25519_message(message)).to_bytes().into())
            }
            #[cfg(feature = "ecdsa")]
            Material::P256(pair) => {
                let signature: p256::ecdsa::Signature =
                    pair.1.as_ref()?.sign_prehash(&sha256(message)).ok()?;
                Some(signature.to_der().as_bytes().to_vec())
            }
        }
    }

    /// Whether `signature` is this key's HMAC of the message.
    pub(crate) fn has_made(&self, message: &[u8], signature: &str, encoding: Encoding) -> bool {
        let mut given = [0; LONGEST_SIGNATURE];
        let given = encoding.decode(signature.as_bytes(), &mut given).map(|len| &given[..len]);
        given.zip(self.sign(&[message])).is_some_and(|(given, own)| constant_time_eq(given, &own))
    }

    pub(crate) fn algorithm(&self) -> Algorithm {
        self.algorithm
    }

    #[cfg(feature = "ed25519")]
    pub(crate) fn ed25519_public_key(&self) -> Option<&[u8]> {
        match &self.material {
            Material::Ed25519(pair) => Some(pair.0.as_bytes()),
            _ => None,
        }
    }

    /// Whether one of the signatures fits. An HMAC hashes the message once, however many there are.
    pub(super) fn verifies(&self, message: impl Pieces, stamp: &Stamp<'_>) -> bool {
        let any_equal =
            |expected: &[u8]| stamp.any(self.algorithm, |bytes| constant_time_eq(expected, bytes));
        match &self.material {
            Material::Sha256(key) => any_equal(&mac(key, message)),
            Material::Sha512(key) => any_equal(&mac(&**key, message)),
            #[cfg(feature = "sha1")]
            Material::Sha1(key) => any_equal(&mac(key, message)),
            #[cfg(feature = "ed25519")]
            Material::Ed25519(pair) => {
                let message = self.ed25519_message(message);
                stamp.any(
                    self.algorithm,
                    rationed(|bytes| {
                        ed25519_dalek::Signature::from_slice(bytes).is_ok_and(|signature| {
                            pair.0.verify_strict(&message, &signature).is_ok()
                        })
                    }),
                )
            }
            #[cfg(feature = "ecdsa")]
            Material::P256(pair) => {
                let digest = sha256(message);
                stamp.any(
                    self.algorithm,
                    rationed(|bytes| {
                        p256::ecdsa::Signature::from_der(bytes).is_ok_and(|signature| {
                            pair.0.verify_prehash(&digest, &signature).is_ok()
                        })
                    }),
                )
            }
        }
    }

    #[cfg(feature = "ed25519")]
    fn ed25519_message(&self, message: impl Pieces) -> Vec<u8> {
        match self.algorithm {
            Algorithm::Ed25519OverSha256 => sha256(message).to_vec(),
            _ => message.into_iter().fold(Vec::new(), |mut joined, piece| {
                joined.extend_from_slice(piece.as_ref());
                joined
            }),
        }
    }
}

impl fmt::Debug for SignatureKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignatureKey").field("algorithm", &self.algorithm).finish_non_exhaustive()
    }
}

fn keyed<M: KeyInit>(key: &[u8]) -> M {
    M::new_from_slice(key).expect("HMAC takes a key of any length")
}

fn mac<M: Mac + Clone>(key: &M, message: impl Pieces) -> Output<M> {
    let mut mac = key.clone();
    message.into_iter().for_each(|piece| mac.update(piece.as_ref()));
    mac.finalize().into_bytes()
}

/// Each public-key check is slow, so a forger must not be able to ask for hundreds.
#[cfg(any(feature = "ed25519", feature = "ecdsa"))]
fn rationed(fits: impl Fn(&[u8]) -> bool) -> impl FnMut(&[u8]) -> bool {
    const MOST_CHECKS: usize = 8;
    let mut turns = 0..MOST_CHECKS;
    move |signature| turns.next().is_some() && fits(signature)
}

#[cfg(feature = "ed25519")]
fn ed25519_key(bytes: &[u8], role: KeyRole) -> Result<Material, ConfigError> {
    use ed25519_dalek::{SigningKey, VerifyingKey};
    let pair = match role {
        KeyRole::Verify => {
            let public = VerifyingKey::try_from(bytes).ok().filter(|key| !key.is_weak());
            (public.ok_or_else(|| ConfigError::new("the key is not an Ed25519 public key"))?, None)
        }
        KeyRole::Sign => {
            // Many tools write the seed and then the public key.
            let seed = bytes.first_chunk().filter(|_| matches!(bytes.len(), 32 | 64));
            let seed =
                seed.ok_or_else(|| ConfigError::new("the key is not an Ed25519 private key"))?;
            let private = SigningKey::from_bytes(seed);
            (private.verifying_key(), Some(private))
        }
    };
    Ok(Material::Ed25519(Box::new(pair)))
}

#[cfg(feature = "ecdsa")]
fn p256_key(bytes: &[u8], role: KeyRole) -> Result<Material, ConfigError> {
    use p256::ecdsa::{SigningKey, VerifyingKey};
    use p256::pkcs8::{DecodePrivateKey, DecodePublicKey};
    let pair = match role {
        KeyRole::Verify => VerifyingKey::from_public_key_der(bytes)
            .map(|public| (public, None))
            .map_err(|_| ConfigError::new("the key is not a P-256 public key"))?,
        KeyRole::Sign => SigningKey::from_pkcs8_der(bytes)
            .map(|private| (*private.verifying_key(), Some(private)))
            .map_err(|_| ConfigError::new("the key is not a P-256 private key in PKCS #8"))?,
    };
    Ok(Material::P256(Box::new(pair)))
}
