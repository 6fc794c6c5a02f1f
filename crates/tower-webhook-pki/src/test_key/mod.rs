mod certificates;

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::{self, KeySize};
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1_SIGNING, ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair,
    EcdsaSigningAlgorithm, Ed25519KeyPair, KeyPair, RSA_PKCS1_SHA256,
};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use bytes::Bytes;
use http::{Request, Response};
use pem::{EncodeConfig, LineEnding, Pem};
use serde_json::{Value, json};
use tower_webhook::{BoxError, ConfigError, Secret};
use x509_cert::der::Decode;
use x509_cert::der::asn1::Uint;
use zeroize::Zeroizing;

use self::certificates::{Role, issue};
use crate::jwt;

/// A private key that stands in for a sender's own, so that tests can sign as the sender does.
///
/// A sender that has one trusts nothing else, and fetches nothing.
///
/// ```
/// use tower_webhook::{Signer, Verifier, WebhookLayer};
/// use tower_webhook_pki::{PayPal, TestKey};
///
/// let paypal = PayPal::sandbox().test_key(&TestKey::generate());
/// let layer = WebhookLayer::new(Verifier::new(paypal.clone(), "8PT597110X687430L")?);
/// let request = Signer::new(paypal, "8PT597110X687430L")?.sample().sign()?;
/// # Ok::<_, tower_webhook::ConfigError>(())
/// ```
#[derive(Clone)]
pub struct TestKey(Arc<Keys>);

/// All follow from the RSA key, so that one file serves every sender.
struct Keys {
    rsa: rsa::KeyPair,
    ecdsa: EcdsaKeyPair,
    ed25519: Ed25519KeyPair,
    private_pem: Zeroizing<String>,
    public_pem: String,
    certificate_pem: String,
    /// As Apple's: the signing certificate, its issuer, and the root.
    chain: [Vec<u8>; 3],
}

impl TestKey {
    /// Its name in a token, and in a certificate's address.
    pub(crate) const ID: &str = "0123456789abcdef";

    /// A new one.
    ///
    /// # Panics
    ///
    /// If the system has no source of randomness.
    pub fn generate() -> Self {
        let keys = || Keys::new(rsa::KeyPair::generate(KeySize::Rsa2048)?);
        Self(Arc::new(keys().expect("the system has a source of randomness")))
    }

    /// From an RSA private key, as `openssl genpkey -algorithm RSA` writes it.
    ///
    /// # Errors
    ///
    /// If it is not one in PKCS #8 form, with at least 2,048 bits and no password.
    pub fn from_pem(pem: impl Into<Secret>) -> Result<Self, ConfigError> {
        let der = pem::parse(pem.into().expose_bytes()).map(Pem::into_contents).map(Zeroizing::new);
        let rsa = der.ok().and_then(|der| rsa::KeyPair::from_pkcs8(&der).ok());
        let keys = rsa.and_then(|rsa| Keys::new(rsa).ok()).ok_or_else(|| {
            ConfigError::new(
                "this is not an RSA private key; make one with `openssl genpkey -algorithm RSA`",
            )
        })?;
        Ok(Self(Arc::new(keys)))
    }

    /// The private key, for [`from_pem`](Self::from_pem) or to sign as [`Wix`](crate::Wix).
    pub fn private_pem(&self) -> &str {
        &self.0.private_pem
    }

    /// The RSA public key, to verify as [`Wix`](crate::Wix).
    pub fn public_pem(&self) -> &str {
        &self.0.public_pem
    }

    /// What the sender's key server would answer, for a fetcher of your own to start from.
    pub fn answer(&self, request: &Request<Bytes>) -> Response<Bytes> {
        let keys = &*self.0;
        let body = match request.uri().path() {
            path if path.ends_with(".pem") || path.contains("/CERT-") => {
                return Response::new(keys.certificate_pem.clone().into());
            }
            "/webhook_verification_key/get" => json!({ "key": keys.ecdsa_jwk() }),
            "/public/v1/public-key" => json!({ "data": { "public_key": keys.public_pem } }),
            _ => json!({ "keys": [keys.rsa_jwk(), keys.ed25519_jwk()] }),
        };
        Response::new(body.to_string().into())
    }

    pub(crate) fn chain(&self) -> &[Vec<u8>; 3] {
        &self.0.chain
    }

    pub(crate) fn sign_rsa(&self, message: &[u8]) -> Vec<u8> {
        let mut signature = vec![0; self.0.rsa.public_modulus_len()];
        let signed =
            self.0.rsa.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), message, &mut signature);
        signed.expect("the buffer has the key's length");
        signature
    }

    pub(crate) fn sign_ed25519(&self, message: &[u8]) -> Vec<u8> {
        self.0.ed25519.sign(message).as_ref().into()
    }

    pub(crate) fn rs256(&self, claims: &Value) -> String {
        let header = json!({ "alg": "RS256", "kid": Self::ID, "typ": "JWT" });
        jwt::encode(&header, claims, |message| self.sign_rsa(message))
    }

    pub(crate) fn es256(&self, header: &Value, claims: &Value) -> String {
        jwt::encode(header, claims, |message| {
            let signature = self.0.ecdsa.sign(&SystemRandom::new(), message);
            signature.expect("the system has a source of randomness").as_ref().into()
        })
    }
}

impl fmt::Debug for TestKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("TestKey(..)")
    }
}

impl Keys {
    fn new(rsa: rsa::KeyPair) -> Result<Self, BoxError> {
        let private = rsa.as_der()?;
        let seed = |purpose: &str| {
            digest(&SHA256, &Zeroizing::new([purpose.as_bytes(), private.as_ref()].concat()))
        };
        let ecdsa = p256(&ECDSA_P256_SHA256_FIXED_SIGNING, seed("ecdsa").as_ref())?;
        let issuer = p256(&ECDSA_P256_SHA256_ASN1_SIGNING, seed("issuer").as_ref())?;
        let root = p256(&ECDSA_P256_SHA256_ASN1_SIGNING, seed("root").as_ref())?;
        let public = rsa.public_key().as_der()?;
        Ok(Self {
            ed25519: Ed25519KeyPair::from_seed_unchecked(seed("ed25519").as_ref())?,
            private_pem: Zeroizing::new(to_pem("PRIVATE KEY", private.as_ref())),
            public_pem: to_pem("PUBLIC KEY", public.as_ref()),
            certificate_pem: to_pem("CERTIFICATE", &issue(Role::Rsa, private.as_ref(), &root)?),
            chain: [
                issue(Role::Leaf, ecdsa.to_pkcs8v1()?.as_ref(), &issuer)?,
                issue(Role::Issuer, issuer.to_pkcs8v1()?.as_ref(), &root)?,
                issue(Role::Root, root.to_pkcs8v1()?.as_ref(), &root)?,
            ],
            ecdsa,
            rsa,
        })
    }

    fn rsa_jwk(&self) -> Value {
        let numbers = Vec::<Uint>::from_der(self.rsa.public_key().as_ref());
        let numbers = numbers.expect("an RSA public key is two numbers");
        let [n, e] = [0, 1].map(|index| URL_SAFE_NO_PAD.encode(numbers[index].as_bytes()));
        json!({ "kty": "RSA", "kid": TestKey::ID, "use": "sig", "n": n, "e": e })
    }

    fn ecdsa_jwk(&self) -> Value {
        let point = self.ecdsa.public_key().as_ref();
        let [x, y] = [&point[1..33], &point[33..]].map(|number| URL_SAFE_NO_PAD.encode(number));
        json!({ "kty": "EC", "kid": TestKey::ID, "use": "sig", "crv": "P-256", "x": x, "y": y })
    }

    fn ed25519_jwk(&self) -> Value {
        let x = URL_SAFE_NO_PAD.encode(self.ed25519.public_key());
        json!({ "kty": "OKP", "use": "sig", "crv": "Ed25519", "x": x })
    }
}

/// The library takes a private key without its public half only as an RFC 5915 `ECPrivateKey`.
fn p256(
    algorithm: &'static EcdsaSigningAlgorithm,
    scalar: &[u8],
) -> Result<EcdsaKeyPair, BoxError> {
    const VERSION: &[u8] = b"\x30\x31\x02\x01\x01\x04\x20";
    const CURVE: &[u8] = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    let der = Zeroizing::new([VERSION, scalar, CURVE].concat());
    Ok(EcdsaKeyPair::from_private_key_der(algorithm, &der)?)
}

fn to_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
