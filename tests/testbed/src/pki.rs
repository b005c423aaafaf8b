//! Throwaway certificates.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, IsCa, Issuer, KeyPair,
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
        let key = KeyPair::generate().expect("a key");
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

    fn sign(&self, params: CertificateParams) -> Certificate {
        let key = KeyPair::generate().expect("a key");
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

fn params(names: &[&str], common_name: &str) -> CertificateParams {
    let names: Vec<_> = names.iter().map(|name| name.to_string()).collect();
    let mut params = CertificateParams::new(names).expect("valid host names");
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}
