//! Checks the server's certificate.
//!
//! rustls does it by the web's rules. psql also takes three kinds that the Postgres manual's own
//! commands make: X.509 version 1, a self-signed one that is its own root, and one whose only name
//! is its Common Name. Those are checked here.

use std::net::IpAddr;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, ServerName, SignatureVerificationAlgorithm,
    SubjectPublicKeyInfoDer, UnixTime,
};
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};
use x509_cert::der::oid::db::rfc4519::COMMON_NAME;
use x509_cert::der::{Decode, Encode};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, NameConstraints, SubjectAltName};
use x509_cert::{Certificate, Version};

use crate::Error;

type Verified<T> = Result<T, rustls::Error>;

#[derive(Debug)]
pub(super) struct Verifier {
    /// Without it, the server need only hold the key of the certificate that it shows.
    pub(super) trust: Option<Trust>,
    pub(super) algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
pub(super) struct Trust {
    web: Arc<WebPkiServerVerifier>,
    roots: Vec<CertificateDer<'static>>,
    has_revocation_lists: bool,
    checks_name: bool,
}

impl Trust {
    pub(super) fn new(
        roots: Vec<CertificateDer<'static>>,
        revocation_lists: Vec<CertificateRevocationListDer<'static>>,
        checks_name: bool,
        provider: Arc<CryptoProvider>,
    ) -> Result<Self, Error> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        if store.is_empty() {
            return Err(Error::new(
                "there is no root certificate to check the server with; set sslrootcert",
            ));
        }
        let has_revocation_lists = !revocation_lists.is_empty();
        let web = WebPkiServerVerifier::builder_with_provider(store.into(), provider);
        let web = web.with_crls(revocation_lists).enforce_revocation_expiration().build();
        let web = web.map_err(|error| {
            Error::new(format!(
                "cannot use sslcrl: {error}; it must be version 2, with a CRL number"
            ))
        })?;
        Ok(Self { web, roots, has_revocation_lists, checks_name })
    }

    fn check(
        &self,
        der: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Verified<()> {
        let Err(refusal) = self.web.verify_server_cert(der, intermediates, name, &[], now) else {
            return Ok(());
        };
        // rustls looks at the name last, so then the chain is sound.
        let is_only_the_name = matches!(
            refusal,
            rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }
            )
        );
        if is_only_the_name && !self.checks_name {
            return Ok(());
        }
        let Ok(certificate) = Certificate::from_der(der) else { return Err(refusal) };
        let body = certificate.tbs_certificate();
        if !is_only_the_name {
            let is_own_root =
                body.subject() == body.issuer() && self.roots.iter().any(|r| r[..] == der[..]);
            if !is_own_root && body.version() != Version::V1 {
                return Err(refusal);
            }
            self.check_without_chain(&certificate, is_own_root, now, algorithms)?;
        }
        if !self.checks_name {
            return Ok(());
        }
        // rustls holds only alternative names to an authority's name constraints.
        let is_constrained = parsed(intermediates).chain(parsed(&self.roots)).any(|authority| {
            is_above(&authority, &certificate, intermediates)
                && !matches!(
                    authority.tbs_certificate().get_extension::<NameConstraints>(),
                    Ok(None)
                )
        });
        match (has_name(&certificate, name) && !is_constrained, is_only_the_name) {
            (true, _) => Ok(()),
            (false, true) => Err(refusal),
            (false, false) => Err(refused(format!("not valid for name {:?}", name.to_str()))),
        }
    }

    /// For a certificate that is a root, or that a root signed itself.
    fn check_without_chain(
        &self,
        certificate: &Certificate,
        is_own_root: bool,
        now: UnixTime,
        algorithms: &[&dyn SignatureVerificationAlgorithm],
    ) -> Verified<()> {
        let body = certificate.tbs_certificate();
        let is_current = |certificate: &Certificate| {
            let validity = certificate.tbs_certificate().validity();
            let [from, to] =
                [validity.not_before, validity.not_after].map(|t| t.to_unix_duration().as_secs());
            (from..=to).contains(&now.as_secs())
        };
        let has_signed = |root: Certificate| {
            let is_authority = match root.tbs_certificate().get_extension::<BasicConstraints>() {
                Ok(Some((_, constraints))) => constraints.ca,
                _ => root.tbs_certificate().version() == Version::V1,
            };
            let signature = certificate.signature().raw_bytes();
            is_authority
                && is_current(&root)
                && root.tbs_certificate().subject() == body.issuer()
                && body
                    .to_der()
                    .is_ok_and(|signed| is_signed_by(&root, &signed, signature, algorithms))
        };
        if !is_own_root && !parsed(&self.roots).any(has_signed) {
            return Err(refused(
                "UnknownIssuer; it is X.509 version 1, so its own issuer must be in sslrootcert",
            ));
        }
        if self.has_revocation_lists {
            return Err(refused(
                "sslcrl cannot be checked for a self-signed or X.509 version 1 certificate; \
                 issue the server one of version 3",
            ));
        }
        if !is_current(certificate) {
            return Err(refused("it has expired, or is not valid yet"));
        }
        Ok(())
    }
}

/// Whether the authority issued this certificate or one of those that came with it.
fn is_above(
    authority: &Certificate,
    certificate: &Certificate,
    others: &[CertificateDer<'_>],
) -> bool {
    let issued = |below: &Certificate| {
        below.tbs_certificate().issuer() == authority.tbs_certificate().subject()
    };
    issued(certificate) || parsed(others).any(|other| issued(&other))
}

fn parsed<'a>(certificates: &'a [CertificateDer<'_>]) -> impl Iterator<Item = Certificate> + 'a {
    certificates.iter().filter_map(|der| Certificate::from_der(der).ok())
}

/// libpq's rule: the Common Name counts if no alternative name is of the host's kind.
fn has_name(certificate: &Certificate, host: &ServerName<'_>) -> bool {
    let body = certificate.tbs_certificate();
    let Ok(alternatives) = body.get_extension::<SubjectAltName>() else { return false };
    let host = host.to_str();
    let ip = host.parse().ok().map(|ip| match ip {
        IpAddr::V4(ip) => ip.octets().to_vec(),
        IpAddr::V6(ip) => ip.octets().to_vec(),
    });
    let matches = |pattern: &[u8]| match pattern.strip_prefix(b"*.") {
        Some(domain) => host
            .split_once('.')
            .is_some_and(|(_, rest)| domain.eq_ignore_ascii_case(rest.as_bytes())),
        None => pattern.eq_ignore_ascii_case(host.as_bytes()),
    };
    let mut has_its_kind = false;
    for name in alternatives.map_or_default(|(_, names)| names.0) {
        match name {
            GeneralName::DnsName(name) if matches(name.as_bytes()) => return true,
            GeneralName::IpAddress(name) if ip.as_deref() == Some(name.as_bytes()) => return true,
            GeneralName::DnsName(_) => has_its_kind |= ip.is_none(),
            GeneralName::IpAddress(_) => has_its_kind |= ip.is_some(),
            _ => {}
        }
    }
    let common_name = body.subject().iter().find(|attribute| attribute.oid == COMMON_NAME);
    !has_its_kind && common_name.is_some_and(|name| matches(name.value.value()))
}

fn is_signed_by(
    signer: &Certificate,
    message: &[u8],
    signature: &[u8],
    algorithms: &[&dyn SignatureVerificationAlgorithm],
) -> bool {
    let Ok(key) = signer.tbs_certificate().subject_public_key_info().to_der() else { return false };
    webpki::RawPublicKeyEntity::try_from(&SubjectPublicKeyInfoDer::from(key)).is_ok_and(|key| {
        algorithms
            .iter()
            .any(|algorithm| key.verify_signature(*algorithm, message, signature).is_ok())
    })
}

fn refused(cause: impl std::fmt::Display) -> rustls::Error {
    rustls::Error::General(format!("invalid peer certificate: {cause}"))
}

fn version_one(der: &CertificateDer<'_>) -> Option<Certificate> {
    Certificate::from_der(der)
        .ok()
        .filter(|parsed| parsed.tbs_certificate().version() == Version::V1)
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Verified<ServerCertVerified> {
        if let Some(trust) = &self.trust {
            trust.check(certificate, intermediates, name, now, self.algorithms.all)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        let Some(certificate) = version_one(der) else {
            return crypto::verify_tls12_signature(message, der, signed, &self.algorithms);
        };
        let scheme = self.algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
        if scheme
            .is_some_and(|(_, ways)| is_signed_by(&certificate, message, signed.signature(), ways))
        {
            return Ok(HandshakeSignatureValid::assertion());
        }
        Err(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        der: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Verified<HandshakeSignatureValid> {
        let Some(certificate) = version_one(der) else {
            return crypto::verify_tls13_signature(message, der, signed, &self.algorithms);
        };
        let key = certificate.tbs_certificate().subject_public_key_info().to_der();
        let key = key.map_err(|_| CertificateError::BadEncoding)?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
