//! TLS that takes the certificates and keys that Go takes.

use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{WebPkiServerVerifier, verify_server_name};
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::nist_p521;

/// Who may vouch for a server.
#[derive(Clone, PartialEq, Eq)]
pub(super) enum Trust {
    System,
    /// The certificates in this PEM text.
    Authority(Vec<u8>),
    Anyone,
}

/// A client certificate and its key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct ClientIdentity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub(super) fn config(trust: &Trust, identity: Option<&ClientIdentity>) -> anyhow::Result<ClientConfig> {
    let provider = Arc::new(nist_p521::provider());
    let verifier: Arc<dyn ServerCertVerifier> = match trust {
        Trust::System => Arc::new(
            rustls_platform_verifier::Verifier::new(provider.clone())
                .context("no certificate authority is named, and the system's cannot be read")?,
        ),
        Trust::Authority(pem) => Arc::new(Verifier::of(pem, provider.clone())?),
        Trust::Anyone => Arc::new(Verifier::Anyone),
    };
    let builder = ClientConfig::builder_with_provider(provider.clone()).with_safe_default_protocol_versions()?;
    let builder = builder.dangerous().with_custom_certificate_verifier(verifier);
    Ok(match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(identity.load(&provider)?)),
        None => builder.with_no_client_auth(),
    })
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

impl ClientIdentity {
    fn load(&self, provider: &CryptoProvider) -> anyhow::Result<SingleCertAndKey> {
        let chain = certificates(&self.certificate);
        ensure!(!chain.is_empty(), "the client certificate is not in PEM");
        let key = PrivateKeyDer::from_pem_slice(&self.key);
        let key = key.map_err(|_| anyhow!("the client key is not in PEM, or is encrypted"))?;
        let key = provider.key_provider.load_private_key(key.clone_key()).or_else(|_| {
            let key = nist_p521::P521Key::parse(&key).map(|key| Arc::new(key) as _);
            key.context("the client key is not RSA of 2048 to 4096 bits, P-256, P-384, P-521 or Ed25519")
        })?;
        // rustls cannot read a version 1 certificate, and need not: it is the server that judges it.
        let pair = CertifiedKey::new(chain, key);
        let is_mismatch = pair.keys_match() == Err(rustls::InconsistentKeys::KeyMismatch.into());
        ensure!(!is_mismatch, "the client key does not belong to the client certificate");
        Ok(pair.into())
    }
}

#[derive(Debug)]
enum Verifier {
    Authority { roots: Vec<CertificateDer<'static>>, chains: Arc<WebPkiServerVerifier> },
    Anyone,
}

impl Verifier {
    fn of(pem: &[u8], provider: Arc<CryptoProvider>) -> anyhow::Result<Self> {
        let (roots, mut store) = (certificates(pem), RootCertStore::empty());
        store.add_parsable_certificates(roots.iter().cloned());
        ensure!(!store.is_empty(), "the certificate authority holds no certificate in PEM");
        Ok(Self::Authority {
            roots,
            chains: WebPkiServerVerifier::builder_with_provider(store.into(), provider).build()?,
        })
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Self::Authority { roots, chains } = self else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(own, intermediates, name, ocsp, now) {
            // To Go, a certificate that is itself trusted needs no issuer, and may be marked as an authority's.
            // webpki has checked its dates before it says either.
            Err(Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::Other(_)))
                if roots.iter().any(|root| root == own) =>
            {
                verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
            }
            verdict => verdict,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Authority { chains, .. } => chains.verify_tls12_signature(message, certificate, signature),
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        match self {
            Self::Authority { chains, .. } => chains.verify_tls13_signature(message, certificate, signature),
            Self::Anyone => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        nist_p521::provider().signature_verification_algorithms.supported_schemes()
    }
}
