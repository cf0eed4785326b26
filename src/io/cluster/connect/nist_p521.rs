//! Keys on the curve P-521, which Go has and ring has not.

use std::sync::LazyLock;

use p521::ecdsa::signature::Signer as _;
use p521::ecdsa::signature::hazmat::PrehashVerifier;
use p521::ecdsa::{Signature, SigningKey, VerifyingKey};
use rustls::crypto::{CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{AlgorithmIdentifier, InvalidSignature, PrivateKeyDer, SignatureVerificationAlgorithm, alg_id};
use rustls::{SignatureAlgorithm, SignatureScheme, sign};
use sha2::{Digest, Sha256, Sha384, Sha512};

type Algorithm = &'static dyn SignatureVerificationAlgorithm;

const SCHEME: SignatureScheme = SignatureScheme::ECDSA_NISTP521_SHA512;
/// TLS 1.3 takes only the first.
const ALGORITHMS: &[Algorithm] = &[&Hash::Sha512, &Hash::Sha384, &Hash::Sha256];

/// ring's cryptography, able to check signatures of P-521 keys too.
pub(super) fn provider() -> CryptoProvider {
    #[allow(deprecated, reason = "the alternative, AWS-LC, is a large C build on every platform")]
    fn ring() -> CryptoProvider {
        rustls::crypto::ring::default_provider()
    }
    static ALL: LazyLock<Vec<Algorithm>> =
        LazyLock::new(|| [ring().signature_verification_algorithms.all, ALGORITHMS].concat());
    static MAPPING: LazyLock<Vec<(SignatureScheme, &[Algorithm])>> =
        LazyLock::new(|| [ring().signature_verification_algorithms.mapping, &[(SCHEME, &ALGORITHMS[..1])]].concat());
    let algorithms = WebPkiSupportedAlgorithms { all: &ALL, mapping: &MAPPING };
    CryptoProvider { signature_verification_algorithms: algorithms, ..ring() }
}

/// Checks a signature over this hash of the message.
#[derive(Debug)]
enum Hash {
    Sha256,
    Sha384,
    Sha512,
}

impl SignatureVerificationAlgorithm for Hash {
    fn verify_signature(&self, key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), InvalidSignature> {
        let hash = match self {
            Self::Sha256 => Sha256::digest(message).to_vec(),
            Self::Sha384 => Sha384::digest(message).to_vec(),
            Self::Sha512 => Sha512::digest(message).to_vec(),
        };
        let verify = || VerifyingKey::from_sec1_bytes(key)?.verify_prehash(&hash, &Signature::from_der(signature)?);
        verify().map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        alg_id::ECDSA_P521
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        match self {
            Self::Sha256 => alg_id::ECDSA_SHA256,
            Self::Sha384 => alg_id::ECDSA_SHA384,
            Self::Sha512 => alg_id::ECDSA_SHA512,
        }
    }
}

#[derive(Clone, Debug)]
pub(super) struct P521Key(SigningKey);

impl P521Key {
    pub fn parse(key: &PrivateKeyDer<'_>) -> Option<Self> {
        Some(Self(p521::SecretKey::from_der(key.secret_der()).ok()?.into()))
    }
}

impl sign::SigningKey for P521Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn sign::Signer>> {
        offered.contains(&SCHEME).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl sign::Signer for P521Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let signature: Signature =
            self.0.try_sign(message).map_err(|error| rustls::Error::General(error.to_string()))?;
        Ok(signature.to_der().as_bytes().to_vec())
    }

    fn scheme(&self) -> SignatureScheme {
        SCHEME
    }
}
