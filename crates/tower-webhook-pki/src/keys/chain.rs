//! Checks the certificate chain that Apple sends with each notification.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustls_pki_types::{CertificateDer, UnixTime};
use tower_webhook::auth::AuthError;
use tower_webhook::internal::lock;
use tower_webhook::{BoxError, Rejection};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter};
use x509_cert::Certificate;
use x509_cert::der::oid::ObjectIdentifier;
use x509_cert::der::{Decode, Encode};

use super::{Algorithm, PublicKey};
use crate::refuse::malformed;

/// The SHA-256 of the `SubjectPublicKeyInfo` of "Apple Root CA - G3", which lasts until 2039.
const APPLE_ROOT: &str = "9b219d0fbff36a5fb32090571906bceea68617c833a3f61b81e962a8e64db8af";
/// Apple also certifies developers' own keys. Only these extensions set the App Store's apart.
pub(crate) const LEAF_MARK: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.11.1");
pub(crate) const INTERMEDIATE_MARK: ObjectIdentifier =
    ObjectIdentifier::new_unwrap("1.2.840.113635.100.6.2.1");
const MOST_CHAINS: usize = 16;

type Checked = VecDeque<([String; 3], Arc<PublicKey>)>;

#[derive(Clone)]
pub(crate) struct AppleChains {
    root: String,
    /// A check costs many times as much as the notification's own signature.
    checked: Arc<Mutex<Checked>>,
}

impl Default for AppleChains {
    fn default() -> Self {
        Self { root: APPLE_ROOT.into(), checked: Arc::default() }
    }
}

impl AppleChains {
    pub(crate) fn under(root: &[u8]) -> Result<Self, BoxError> {
        Ok(Self { root: key_digest(&Certificate::from_der(root)?)?, checked: Arc::default() })
    }

    /// The key of the first certificate, if the App Store held it at that time.
    pub(crate) fn key(
        &self,
        chain: &[String],
        at: SystemTime,
    ) -> Result<Arc<PublicKey>, AuthError> {
        let chain = <&[String; 3]>::try_from(chain)
            .map_err(|_| malformed("the token does not have Apple's three certificates"))?;
        let checked = || lock(&self.checked);
        if let Some((_, key)) = checked().iter().find(|(known, _)| known == chain) {
            return key.check_dates(at).map(|()| Arc::clone(key));
        }
        let key = self.check(chain, at).map_err(|error| {
            let cause = format!("the certificates are not the App Store's: {error}");
            AuthError::new(Rejection::SignatureMismatch, cause)
        });
        let (key, mut checked) = (Arc::new(key?), checked());
        checked.truncate(MOST_CHAINS - 1);
        checked.push_front((chain.clone(), Arc::clone(&key)));
        Ok(key)
    }

    fn check(&self, chain: &[String; 3], at: SystemTime) -> Result<PublicKey, BoxError> {
        let read = |text: &String| {
            let der = STANDARD.decode(text).ok()?;
            Some((Certificate::from_der(&der).ok()?, CertificateDer::from(der)))
        };
        let [Some((leaf, leaf_der)), Some((issuer, issuer_der)), Some((root, root_der))] =
            chain.each_ref().map(read)
        else {
            return Err("one cannot be read".into());
        };
        // The third certificate only supplies a key whose digest we hold already.
        if key_digest(&root)? != self.root {
            return Err("their root is another".into());
        }
        if !has_extension(&leaf, LEAF_MARK) || !has_extension(&issuer, INTERMEDIATE_MARK) {
            return Err("they were issued for another purpose".into());
        }
        let (anchors, issuers) = ([webpki::anchor_from_trusted_cert(&root_der)?], [issuer_der]);
        let time = UnixTime::since_unix_epoch(at.duration_since(UNIX_EPOCH)?);
        let end = EndEntityCert::try_from(&leaf_der)?;
        let algorithms = webpki::ALL_VERIFICATION_ALGS;
        let path =
            end.verify_for_usage(algorithms, &anchors, &issuers, time, AnyUsage, None, None)?;
        if path.intermediate_certificates().count() != 1 {
            return Err("the second did not issue the first".into());
        }
        let mut key = PublicKey::certified(Algorithm::EcdsaP256, &leaf)?;
        let dates = issuer.tbs_certificate().validity();
        key.not_before = key.not_before.max(Some(dates.not_before.to_system_time()));
        key.not_after = key.not_after.min(Some(dates.not_after.to_system_time()));
        Ok(key)
    }
}

fn key_digest(certificate: &Certificate) -> Result<String, BoxError> {
    let key = certificate.tbs_certificate().subject_public_key_info().to_der()?;
    Ok(const_hex::encode(digest(&SHA256, &key)))
}

fn has_extension(certificate: &Certificate, id: ObjectIdentifier) -> bool {
    certificate
        .tbs_certificate()
        .extensions()
        .into_iter()
        .flatten()
        .any(|found| found.extn_id == id)
}

/// Apple states the purpose in its own extensions, and not as an extended key usage.
struct AnyUsage;

impl ExtendedKeyUsageValidator for AnyUsage {
    fn validate(&self, mut usages: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        usages.try_for_each(|usage| usage.map(drop))
    }
}
