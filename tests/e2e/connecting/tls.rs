use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair};
use testbed::{Authority, Certificate, scratch_dir};

use super::mock::Mock;
use super::*;

fn user_with(certificate: &Certificate) -> Value {
    json!({"client-certificate-data": encoded(&certificate.pem), "client-key-data": encoded(&certificate.key_pem)})
}

#[track_caller]
fn assert_untrusted(cluster: Value, expected: &str) {
    let error = status_of(&open(cluster, json!({"token": "hunter2"})), "/").unwrap_err();
    assert!(matches!(error, SendError::Tls(_)), "{error:?}");
    assert_says(error, expected);
}

fn self_signed(adjust: impl FnOnce(&mut CertificateParams)) -> Certificate {
    let (mut params, key) =
        (CertificateParams::new(["127.0.0.1".to_owned()]).unwrap(), KeyPair::generate().unwrap());
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    adjust(&mut params);
    Certificate { pem: params.self_signed(&key).unwrap().pem(), key_pem: key.serialize_pem() }
}

#[test]
fn client_certificates_work_inline_from_files_and_in_version_one() {
    let (bed, folder) = (Bed::new(), scratch_dir("certificates"));
    let certificate = bed.cluster.authority.client("me", "testers");
    assert_eq!(user_of(&open(cluster_of(&bed), user_with(&certificate))), "me");

    let both =
        write(folder.join("both.pem"), format!("{}{}", certificate.key_pem, certificate.pem));
    assert_eq!(
        user_of(&open(cluster_of(&bed), json!({"client-certificate": both, "client-key": both}))),
        "me"
    );

    let old = bed.cluster.authority.client_of_version_one("old", "testers");
    assert_eq!(user_of(&open(cluster_of(&bed), user_with(&old))), "old");
}

#[test]
fn a_key_that_cannot_be_used_says_why() {
    let authority = Authority::generate();
    let pem =
        |label: &str| format!("-----BEGIN {label}-----\naHVudGVyMg==\n-----END {label}-----\n");
    for (key_pem, expected) in [
        (authority.client("other", "us").key_pem, "doesn't belong to the client certificate"),
        (pem("ENCRYPTED PRIVATE KEY"), "is encrypted"),
        (pem("EC PRIVATE KEY"), "unsupported type"),
        ("hunter2".into(), "holds no private key"),
    ] {
        let user = user_with(&Certificate { key_pem, ..authority.client("me", "us") });
        assert_says(
            try_open(json!({"server": "https://127.0.0.1:1"}), user).unwrap_err(),
            expected,
        );
    }
}

#[test]
fn a_server_that_is_not_trusted_is_sent_nothing() {
    let authority = Authority::generate();
    let mock = Mock::presenting(&authority.server(&["api.test"]), &authority.pem, "h2");
    assert_untrusted(mock.cluster.clone(), "set the cluster's `tls-server-name`");
    assert_untrusted(
        mock.cluster_with("certificate-authority-data", encoded(&Authority::generate().pem)),
        "unknown authority",
    );
    assert_untrusted(json!({"server": mock.cluster["server"]}), "unknown authority");
    assert_says(
        try_open(mock.cluster_with("insecure-skip-tls-verify", true), json!({})).unwrap_err(),
        "remove `insecure-skip-tls-verify`",
    );
    assert_says(
        try_open(mock.cluster_with("certificate-authority-data", "AAAA"), json!({})).unwrap_err(),
        "no certificate",
    );
    assert!(mock.seen().is_empty());

    let insecure = json!({"server": mock.cluster["server"], "insecure-skip-tls-verify": true});
    for cluster in [mock.cluster_with("tls-server-name", "api.test"), insecure] {
        assert_eq!(status_of(&open(cluster, json!({})), "/").unwrap(), StatusCode::OK);
    }
}

#[test]
fn a_server_that_is_not_trusted_is_told_why() {
    let config = Authority::generate().server(&["127.0.0.1"]).server_config();
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("https://{}", listener.local_addr().unwrap());
    let handshake = std::thread::spawn(move || {
        let mut connection = rustls::ServerConnection::new(config).unwrap();
        connection.complete_io(&mut listener.accept().unwrap().0).unwrap_err().to_string()
    });
    assert_untrusted(json!({"server": server}), "unknown authority");
    assert_eq!(handshake.join().unwrap(), "received fatal alert: UnknownCA");
}

#[test]
fn the_servers_own_certificate_may_stand_as_the_authority() {
    let pinning = |certificate: &Certificate| Mock::presenting(certificate, &certificate.pem, "h2");
    for certificate in [self_signed(|_| {}), Authority::generate().server(&["127.0.0.1"])] {
        let mock = pinning(&certificate);
        assert_eq!(status_of(&open(mock.cluster.clone(), json!({})), "/").unwrap(), StatusCode::OK);
        assert_untrusted(mock.cluster_with("tls-server-name", "other.test"), "not valid for name");
        assert_untrusted(
            mock.cluster_with("certificate-authority-data", encoded(&self_signed(|_| {}).pem)),
            "no secure connection",
        );
    }
    let expired = self_signed(|params| params.not_after = rcgen::date_time_ymd(2001, 1, 1));
    assert_untrusted(pinning(&expired).cluster, "expired");
}

#[test]
fn an_authority_file_is_read_again_along_with_the_token() {
    let (mock, folder) = (Mock::start(), scratch_dir("account"));
    let pem = BASE64_STANDARD
        .decode(mock.cluster["certificate-authority-data"].as_str().unwrap())
        .unwrap();
    let authority = write(folder.join("ca.crt"), String::from_utf8(pem).unwrap());
    let cluster = json!({"server": mock.cluster["server"], "certificate-authority": authority});
    let connection = open(cluster, json!({"tokenFile": write(folder.join("token"), "t")}));
    write(authority, Authority::generate().pem);
    assert_eq!(status_of(&connection, "/401").unwrap(), StatusCode::UNAUTHORIZED);
    assert_says(status_of(&connection, "/").unwrap_err(), "unknown authority");
}
