//! `auth-provider: oidc`, against an issuer that takes each refresh token only once.

use std::sync::Mutex;

use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use testbed::{Authority, WebReply, WebRequest, WebServer, scratch_dir};

use super::mock::Mock;
use super::*;

const NEVER: i64 = 9_000_000_000;

fn id_token(expiry: i64) -> String {
    format!(
        "hunter2.{}.signature",
        BASE64_URL_SAFE_NO_PAD.encode(json!({"exp": expiry}).to_string())
    )
}

/// Its first refresh token is `hunter2-0`. It wants the client's secret in the form.
struct Issuer {
    server: WebServer,
    authority: Authority,
}

impl Issuer {
    /// Gives ID tokens with these expiries, in turn.
    fn start(expiries: &'static [i64]) -> Self {
        Self::with(expiries, |_| None)
    }

    /// `intercept` sees each request first, and may answer it.
    fn with(
        expiries: &'static [i64],
        intercept: impl Fn(&WebRequest) -> Option<WebReply> + Send + Sync + 'static,
    ) -> Self {
        let (authority, redeemed) = (Authority::generate(), Mutex::new(0));
        let url = std::sync::Arc::new(std::sync::OnceLock::<String>::new());
        let known_url = url.clone();
        let answer = move |request: &WebRequest| {
            if let Some(reply) = intercept(request) {
                return reply;
            }
            let (mut redeemed, form) =
                (redeemed.lock().unwrap(), String::from_utf8_lossy(&request.body));
            let expected = format!(
                "grant_type=refresh_token&refresh_token=hunter2-{redeemed}&client_id=app&client_secret=hunter2%26"
            );
            let (status, reply) = match request.target.trim_start_matches("/moved") {
                "/realm/.well-known/openid-configuration" => (
                    200,
                    json!({"token_endpoint": format!("{}/token?p=1", known_url.get().unwrap())}),
                ),
                "/token?p=1" if form == expected => {
                    *redeemed += 1;
                    let refresh_token = format!("hunter2-{redeemed}");
                    (
                        200,
                        json!({"id_token": id_token(expiries[*redeemed - 1]), "refresh_token": refresh_token}),
                    )
                }
                _ => (400, json!({"error": "invalid_grant", "error_description": form})),
            };
            WebReply::new(status, reply.to_string())
        };
        let server = WebServer::start(Some(&authority.server(&["127.0.0.1"])), answer);
        url.set(server.url.clone()).unwrap();
        Self { server, authority }
    }

    fn user(&self, expiry: i64, refresh_token: &str) -> Value {
        json!({"auth-provider": {"name": "oidc", "config": {
            "idp-issuer-url": format!("{}/realm/", self.server.url),
            "idp-certificate-authority-data": encoded(&self.authority.pem),
            "client-id": "app", "client-secret": "hunter2&",
            "id-token": id_token(expiry), "refresh-token": refresh_token,
        }}})
    }
}

#[test]
fn a_valid_token_is_sent_without_asking_the_issuer() {
    let (mock, issuer) = (Mock::start(), Issuer::start(&[]));
    status_of(&open(mock.cluster.clone(), issuer.user(NEVER, "hunter2-0")), "/").unwrap();
    assert_eq!(mock.authorizations(), [format!("Bearer {}", id_token(NEVER))]);
    assert!(issuer.server.requests().is_empty());
}

#[test]
fn providers_that_share_a_file_refresh_once_and_save_the_tokens_in_it() {
    let (mock, issuer, dir) = (Mock::start(), Issuer::start(&[NEVER]), scratch_dir("oidc"));
    let text = |user| {
        format!(
            "# Mine\n{}",
            provider_core::manifest::to_yaml(&kubeconfig(mock.cluster.clone(), user))
        )
    };
    let path = write(dir.join("config"), text(issuer.user(1, "hunter2-0")));
    let connections =
        [(); 3].map(|()| Connection::open_in(&source(&path), &Environment::default()).unwrap());
    let sent = futures_util::future::join_all(connections.iter().map(|it| it.send(get("/"))));
    assert!(RUNTIME.block_on(sent).iter().all(Result::is_ok));

    assert_eq!(mock.authorizations(), vec![format!("Bearer {}", id_token(NEVER)); 3]);
    let saved = fs::read_to_string(&path).unwrap();
    assert_eq!(saved.replace('"', ""), text(issuer.user(NEVER, "hunter2-1")).replace('"', ""));
    assert_eq!(fs::read_dir(dir).unwrap().count(), 1);
    let for_tools = connections[2].kubeconfig_for_tools();
    assert!(for_tools.contains(&id_token(NEVER)) && !for_tools.contains("hunter2-"));
}

#[test]
fn a_token_that_expires_during_the_run_is_refreshed_again() {
    let (mock, issuer) = (Mock::start(), Issuer::start(&[2, NEVER]));
    let connection = open(mock.cluster.clone(), issuer.user(1, "hunter2-0"));
    for _ in 0..3 {
        status_of(&connection, "/").unwrap();
    }
    assert_eq!(
        mock.authorizations(),
        [2, NEVER, NEVER].map(|it| format!("Bearer {}", id_token(it)))
    );
}

#[test]
fn a_refresh_that_fails_says_why_without_a_secret() {
    let (mock, issuer) = (Mock::start(), Issuer::start(&[]));
    let mut untrusted = issuer.user(1, "hunter2-0");
    untrusted["auth-provider"]["config"]["idp-certificate-authority-data"] =
        encoded(&Authority::generate().pem).into();
    for (user, expected) in [
        (issuer.user(1, "hunter2-revoked"), "400 Bad Request: invalid_grant"),
        (issuer.user(1, ""), "there is no `refresh-token`"),
        (untrusted, "no secure connection"),
    ] {
        assert_says(status_of(&open(mock.cluster.clone(), user), "/").unwrap_err(), expected);
    }
    assert!(mock.seen().is_empty());
}

fn redirect(status: u16, location: impl Into<String>) -> Option<WebReply> {
    Some(WebReply::new(status, "").header("location", location))
}

#[test]
fn the_issuers_redirects_are_followed() {
    let issuer = Issuer::with(&[NEVER], |request| match &*request.method {
        _ if request.target.starts_with("/moved") => None,
        "GET" => redirect(301, format!("/moved{}", request.target)),
        _ => redirect(307, format!("/moved{}", request.target)),
    });
    let mock = Mock::start();
    status_of(&open(mock.cluster.clone(), issuer.user(1, "hunter2-0")), "/").unwrap();
    assert_eq!(mock.authorizations(), [format!("Bearer {}", id_token(NEVER))]);
}

#[test]
fn a_redirect_takes_no_secret_to_another_host_and_no_request_out_of_tls() {
    let (mock, other) = (Mock::start(), WebServer::start(None, |_| WebReply::new(200, "{}")));
    for (method, location, expected) in [
        ("GET", other.url.clone(), "not safe to follow"),
        ("POST", format!("https://localhost:{}/", other.address.port()), "not safe to follow"),
        ("GET", "/again".into(), "redirects too many times"),
    ] {
        let issuer = Issuer::with(&[], move |request| {
            redirect(307, location.clone()).filter(|_| request.method == method)
        });
        let connection = open(mock.cluster.clone(), issuer.user(1, "hunter2-0"));
        assert_says(status_of(&connection, "/").unwrap_err(), expected);
    }
    assert!(other.requests().is_empty());
}

#[test]
fn kubectl_may_write_the_file_during_a_refresh_and_its_tokens_are_used() {
    let (mock, path) = (Mock::start(), scratch_dir("oidc").join("config"));
    let file = path.clone();
    let issuer = Issuer::with(&[], move |request| {
        if request.method == "GET" {
            let lock = file.with_added_extension("lock");
            fs::File::create_new(&lock).unwrap();
            let text = fs::read_to_string(&file).unwrap();
            fs::write(&file, text.replace(&id_token(1), &id_token(NEVER))).unwrap();
            fs::remove_file(lock).unwrap();
        }
        None
    });
    let text = kubeconfig(mock.cluster.clone(), issuer.user(1, "hunter2-spent")).to_string();
    let source = source(write(path, text));
    let connection = Connection::open_in(&source, &Environment::default()).unwrap();
    status_of(&connection, "/").unwrap();
    assert_eq!(mock.authorizations(), [format!("Bearer {}", id_token(NEVER))]);
    assert_eq!(connection.take_warning(), None);
}

#[test]
fn helm_gets_a_token_that_lasts() {
    let (mock, soon) = (Mock::start(), jiff::Timestamp::now().as_second() + 200);
    let for_helm = |connection: &Connection| {
        RUNTIME.block_on(connection.renew_for_tools()).map(|()| connection.kubeconfig_for_tools())
    };
    for expiry in [1, soon] {
        let issuer = Issuer::start(&[NEVER]);
        let connection = open(mock.cluster.clone(), issuer.user(expiry, "hunter2-0"));
        assert!(for_helm(&connection).unwrap().contains(&id_token(NEVER)));
    }

    let issuer = Issuer::start(&[]);
    let connection = open(mock.cluster.clone(), issuer.user(soon, "hunter2-revoked"));
    for _ in 0..2 {
        assert!(for_helm(&connection).unwrap().contains(&id_token(soon)));
        assert_eq!(issuer.server.requests().len(), 3, "only the first try asks the issuer");
    }
    let connection = open(mock.cluster.clone(), issuer.user(1, "hunter2-revoked"));
    assert_says(for_helm(&connection).unwrap_err(), "sign in again");
}
