//! The certificates of a test key. They never expire, so that a test may use any clock.

use aws_lc_rs::signature::EcdsaKeyPair;
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DnType, IsCa, Issuer, KeyPair,
    date_time_ymd,
};
use tower_webhook::BoxError;
use x509_cert::der::Encode;
use x509_cert::der::asn1::Null;

use crate::keys::{INTERMEDIATE_MARK, LEAF_MARK};

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// For PayPal and SNS.
    Rsa,
    Leaf,
    Issuer,
    Root,
}

/// Certifies the public half of `key`, which is in PKCS #8 form.
pub(super) fn issue(role: Role, key: &[u8], by: &EcdsaKeyPair) -> Result<Vec<u8>, BoxError> {
    let above = if matches!(role, Role::Leaf) { Role::Issuer } else { Role::Root };
    let issuer = Issuer::new(describe(above)?, KeyPair::try_from(by.to_pkcs8v1()?.as_ref())?);
    Ok(describe(role)?.signed_by(&KeyPair::try_from(key)?, &issuer)?.der().to_vec())
}

fn describe(role: Role) -> Result<CertificateParams, BoxError> {
    let authority = IsCa::Ca(BasicConstraints::Unconstrained);
    let (name, mark, is_ca) = match role {
        Role::Rsa => ("test-key.paypal.com", None, IsCa::ExplicitNoCa),
        Role::Leaf => ("Test signer", Some(LEAF_MARK), IsCa::ExplicitNoCa),
        Role::Issuer => ("Test issuer", Some(INTERMEDIATE_MARK), authority),
        Role::Root => ("Test root", None, authority),
    };
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, name);
    params.is_ca = is_ca;
    params.not_before = date_time_ymd(1970, 1, 1);
    params.not_after = date_time_ymd(9999, 12, 31);
    if let Some(mark) = mark {
        let arcs: Vec<_> = mark.arcs().map(u64::from).collect();
        params.custom_extensions.push(CustomExtension::from_oid_content(&arcs, Null.to_der()?));
    }
    Ok(params)
}
