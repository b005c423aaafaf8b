//! TLS settings: how the server's certificate is verified, and the client certificate.

use std::sync::{Arc, LazyLock};

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{CryptoProvider, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, InconsistentKeys, RootCertStore,
    SignatureScheme,
};

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but needs only a C compiler")]
static CRYPTO: LazyLock<Arc<CryptoProvider>> =
    LazyLock::new(|| Arc::new(rustls::crypto::ring::default_provider()));
/// A root that fails to load is left out, which can only make verification stricter.
static SYSTEM_ROOTS: LazyLock<Vec<CertificateDer<'static>>> =
    LazyLock::new(|| rustls_native_certs::load_native_certs().certs);

/// Why TLS can't be set up. A parser's own error may quote the key, so none is kept.
#[derive(Debug, thiserror::Error)]
pub(super) enum TlsError {
    #[error("the certificate authority holds no certificate in PEM")]
    ParseAuthority,
    #[error("the client certificate holds no certificate in PEM")]
    ParseClientCertificate,
    #[error("the client key holds no private key in PEM")]
    ParseKey,
    #[error("the client key is encrypted; decrypt it with `openssl pkey`, or use an exec plugin")]
    EncryptedKey,
    #[error(
        "the client key is of an unsupported type; use RSA of 2048 to 4096 bits, ECDSA P-256 or P-384, or Ed25519"
    )]
    UnsupportedKey,
    #[error("the client key doesn't belong to the client certificate")]
    KeyMismatch,
    #[error("{0:?} can't be the name in a certificate")]
    ParseServerName(String),
    #[error(transparent)]
    SelectProtocolVersions(Error),
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum Trust {
    System,
    Authorities(Vec<CertificateDer<'static>>),
    Insecure,
}

impl Trust {
    pub fn from_pem(pem: &[u8]) -> Result<Self, TlsError> {
        certificates(pem).map(Self::Authorities).ok_or(TlsError::ParseAuthority)
    }

    /// A proxy's certificate usually comes from a public or company authority, but kubectl takes the cluster's.
    pub fn for_proxy(&self) -> Self {
        match self {
            Self::Authorities(own) => {
                Self::Authorities(SYSTEM_ROOTS.iter().chain(own).cloned().collect())
            }
            other => other.clone(),
        }
    }
}

/// A client certificate and its key, in PEM.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct Identity {
    pub certificate: Vec<u8>,
    pub key: Vec<u8>,
}

pub(super) fn client_config(
    trust: &Trust,
    identity: Option<&Identity>,
    protocols: &[&str],
) -> Result<ClientConfig, TlsError> {
    let builder = ClientConfig::builder_with_provider(Arc::clone(&CRYPTO))
        .with_safe_default_protocol_versions()
        .map_err(TlsError::SelectProtocolVersions)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Verifier::new(trust)));
    let mut config = match identity {
        Some(identity) => builder
            .with_client_cert_resolver(Arc::new(SingleCertAndKey::from(certified_key(identity)?))),
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = protocols.iter().map(|protocol| protocol.as_bytes().to_vec()).collect();
    Ok(config)
}

/// `None` if there are none. As with kubectl, a damaged block in a bundle doesn't spoil the others.
fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_slice_iter(pem).filter_map(Result::ok).collect();
    (!found.is_empty()).then_some(found)
}

fn certified_key(identity: &Identity) -> Result<CertifiedKey, TlsError> {
    if String::from_utf8_lossy(&identity.key).contains("ENCRYPTED") {
        return Err(TlsError::EncryptedKey);
    }
    let key = PrivateKeyDer::from_pem_slice(&identity.key).map_err(|_| TlsError::ParseKey)?;
    let key = CRYPTO.key_provider.load_private_key(key).map_err(|_| TlsError::UnsupportedKey)?;
    let chain = certificates(&identity.certificate).ok_or(TlsError::ParseClientCertificate)?;
    let certified = CertifiedKey::new(chain, key);
    // Any other error means that rustls can't read the certificate, as with the X.509 v1 ones of MicroK8s.
    // That is fine, since it is the server that verifies a client's certificate.
    match certified.keys_match() {
        Err(Error::InconsistentKeys(InconsistentKeys::KeyMismatch)) => Err(TlsError::KeyMismatch),
        _ => Ok(certified),
    }
}

/// Verifies as rustls does, and like kubectl also accepts a server certificate that is itself the authority.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    pinned: Vec<CertificateDer<'static>>,
    skips_verification: bool,
}

impl Verifier {
    fn new(trust: &Trust) -> Self {
        let pinned = match trust {
            Trust::System => SYSTEM_ROOTS.clone(),
            Trust::Authorities(authorities) => authorities.clone(),
            Trust::Insecure => Vec::new(),
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(pinned.iter().cloned());
        Self { roots, pinned, skips_verification: *trust == Trust::Insecure }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if self.skips_verification {
            return Ok(ServerCertVerified::assertion());
        }
        let parsed = ParsedCertificate::try_from(leaf)?;
        let algorithms = CRYPTO.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &self.roots,
            intermediates,
            now,
            algorithms,
        ) {
            // The dates are checked first, so neither of these hides an expired certificate.
            // `Other` is how rustls reports a leaf that calls itself an authority.
            Err(Error::InvalidCertificate(
                CertificateError::UnknownIssuer | CertificateError::Other(_),
            )) if self.pinned.contains(leaf) => {}
            verdict => verdict?,
        }
        verify_server_name(&parsed, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(
            message,
            certificate,
            signed,
            &CRYPTO.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(
            message,
            certificate,
            signed,
            &CRYPTO.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        CRYPTO.signature_verification_algorithms.supported_schemes()
    }
}

/// Describes a failed handshake, with the usual fix where there is one.
pub(super) fn explain(error: &Error) -> String {
    match error {
        Error::InvalidCertificate(CertificateError::UnknownIssuer | CertificateError::BadSignature) => {
            "its certificate is signed by an unknown authority; if the cluster has been created again, fetch its new kubeconfig".into()
        }
        Error::InvalidCertificate(CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. }) => {
            format!("{error}; set the cluster's `tls-server-name` to a name that the certificate has")
        }
        Error::InvalidMessage(_) => "it doesn't speak TLS on this port".into(),
        Error::AlertReceived(alert) => format!("it refused the handshake ({alert:?}); check the client certificate"),
        _ => error.to_string(),
    }
}

pub(super) fn is_about_a_certificate(alert: rustls::AlertDescription) -> bool {
    use rustls::AlertDescription::{
        BadCertificate, CertificateExpired, CertificateRequired, CertificateUnknown, UnknownCA,
    };
    matches!(
        alert,
        BadCertificate | CertificateExpired | CertificateRequired | CertificateUnknown | UnknownCA
    )
}
