//! Throwaway certificates.

use std::sync::Arc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
    SigningKey,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub struct Authority {
    issuer: Issuer<'static, KeyPair>,
    pub pem: String,
}

/// A certificate and its key, in PEM.
#[derive(Clone)]
pub struct Certificate {
    pub pem: String,
    pub key_pem: String,
}

impl Authority {
    pub fn generate() -> Authority {
        let mut params = params(&[], "testbed authority");
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = new_key();
        let pem = params.self_signed(&key).expect("a certificate").pem();
        Authority { issuer: Issuer::new(params, key), pem }
    }

    /// A server's certificate for these host names and IP addresses.
    pub fn server(&self, names: &[&str]) -> Certificate {
        self.sign(params(names, "testbed server"))
    }

    /// A client's certificate. Kubernetes takes the user and the group from its subject.
    pub fn client(&self, user: &str, group: &str) -> Certificate {
        let mut params = params(&[], user);
        params.distinguished_name.push(DnType::OrganizationName, group);
        self.sign(params)
    }

    /// The same as an X.509 v1 certificate, which `openssl x509 -req` used to make and rcgen can't.
    pub fn client_of_version_one(&self, user: &str, group: &str) -> Certificate {
        const SEQUENCE: u8 = 0x30;
        const BIT_STRING: u8 = 0x03;
        const VERSION_THREE: [u8; 5] = [0xa0, 3, 2, 1, 2];
        let modern = self.client(user, group);
        let der = CertificateDer::from_pem_slice(modern.pem.as_bytes()).expect("our own PEM");
        let (fields, rest) = open_der(open_der(&der).0);
        let fields = wrap_der(SEQUENCE, fields.strip_prefix(&VERSION_THREE).expect("a version"));
        let algorithm = wrap_der(SEQUENCE, open_der(rest).0);
        let signature = [vec![0], self.issuer.key().sign(&fields).expect("a signature")].concat();
        let der =
            wrap_der(SEQUENCE, &[fields, algorithm, wrap_der(BIT_STRING, &signature)].concat());
        let pem = format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            BASE64_STANDARD.encode(der)
        );
        Certificate { pem, ..modern }
    }

    fn sign(&self, params: CertificateParams) -> Certificate {
        let key = new_key();
        Certificate {
            pem: params.signed_by(&key, &self.issuer).expect("a certificate").pem(),
            key_pem: key.serialize_pem(),
        }
    }
}

impl Certificate {
    /// The configuration of a TLS server that presents this certificate.
    pub fn server_config(&self) -> Arc<rustls::ServerConfig> {
        let chain = vec![CertificateDer::from_pem_slice(self.pem.as_bytes()).expect("our own PEM")];
        let key = PrivateKeyDer::from_pem_slice(self.key_pem.as_bytes()).expect("our own PEM");
        let builder = rustls::ServerConfig::builder_with_provider(Arc::new(ring()))
            .with_safe_default_protocol_versions();
        Arc::new(
            builder
                .expect("ring speaks TLS")
                .with_no_client_auth()
                .with_single_cert(chain, key)
                .expect("a matching key"),
        )
    }
}

#[allow(deprecated, reason = "loopback needs no post-quantum key exchange")]
pub(crate) fn ring() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// P-256, as k3s has it. The library's default, P-384, is rare in clusters and far slower to verify.
fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key")
}

fn params(names: &[&str], common_name: &str) -> CertificateParams {
    let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
    let mut params = CertificateParams::new(names).expect("valid host names");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}

/// The content of the first DER element, and what follows it.
fn open_der(der: &[u8]) -> (&[u8], &[u8]) {
    match *der {
        [_, 0x82, high, low, ..] => der[4..].split_at(u16::from_be_bytes([high, low]).into()),
        [_, 0x81, length, ..] => der[3..].split_at(length.into()),
        _ => der[2..].split_at(der[1].into()),
    }
}

fn wrap_der(tag: u8, content: &[u8]) -> Vec<u8> {
    let head = match u16::try_from(content.len()).expect("a small element").to_be_bytes() {
        [0, length @ ..0x80] => vec![tag, length],
        [0, length] => vec![tag, 0x81, length],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [&head, content].concat()
}
