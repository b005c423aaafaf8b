use testbed::scratch_dir;

use super::mock::Mock;
use super::*;

#[test]
fn untidy_but_valid_entries_are_accepted() {
    let bed = Bed::new();
    let authority = encoded(&bed.cluster.authority.pem);
    let wrapped = format!("{}\n  {}\n", &authority[..64], &authority[64..]);
    let cluster = json!({"server": bed.cluster.server, "certificate-authority-data": wrapped, "proxy-url": "", "tls-server-name": ""});
    let user = json!({
        "token": format!("{}\n", bed.admin.token), "tokenFile": "", "client-certificate": "", "client-key-data": "", "as": "",
    });
    let file = write(scratch_dir("home").join("config"), kubeconfig(cluster, user));
    assert_eq!(
        user_of(&Connection::open_in(&source(file), &Environment::default()).unwrap()),
        bed.admin.user
    );
}

#[test]
fn a_token_file_is_read_again_after_a_401() {
    let bed = Bed::new();
    let file = write(scratch_dir("token").join("token"), "revoked\n");
    let connection = open(cluster_of(&bed), json!({"tokenFile": file, "token": "outranked"}));
    assert_eq!(status_of(&connection, "/api").unwrap(), StatusCode::UNAUTHORIZED);
    write(&file, format!("{}\n", bed.admin.token));
    assert_eq!(user_of(&connection), bed.admin.user);
}

#[test]
fn a_401_is_resent_once_and_only_with_new_credentials() {
    let mock = Mock::start();
    let file = write(scratch_dir("token").join("token"), "first");
    let connection = open(mock.cluster.clone(), json!({"tokenFile": file}));
    assert_eq!(status_of(&connection, "/401").unwrap(), StatusCode::UNAUTHORIZED);
    write(&file, "second");
    let request = Request::post("/401").body(Bytes::from_static(b"object")).unwrap();
    assert_eq!(
        RUNTIME.block_on(connection.send(request)).unwrap().status(),
        StatusCode::UNAUTHORIZED
    );
    assert_eq!(mock.authorizations(), ["Bearer first", "Bearer first", "Bearer second"]);
    assert_eq!(mock.seen()[2].body, "object");
}

#[test]
fn impersonation_reaches_the_server() {
    let bed = Bed::new();
    let user = json!({
        "token": bed.admin.token, "as": "zoë", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"example.com/team": ["x", "y"]},
    });
    assert_eq!(
        RUNTIME.block_on(user_info(&open(cluster_of(&bed), user))),
        json!({"username": "zoë", "uid": "7", "groups": ["a", "b", "system:authenticated"], "extra": {"example.com/team": ["x", "y"]}})
    );
}

#[test]
fn a_password_is_sent() {
    let mock = Mock::start();
    for user in [json!({"username": "me", "password": "pw"}), json!({})] {
        status_of(&open(mock.cluster.clone(), user), "/").unwrap();
    }
    assert_eq!(mock.authorizations(), [format!("Basic {}", encoded("me:pw")), String::new()]);
}

#[test]
fn credentials_that_cannot_work_are_explained_without_being_quoted() {
    let key = testbed::Authority::generate().client("me", "us").key_pem;
    for (user, expected) in [
        (json!({"token": "hunter2\nhunter2"}), "the token contains a line break"),
        (json!({"tokenFile": "/missing"}), "the token file /missing can't be read"),
        (json!({"tokenFile": "eyJhbGc.hunter2"}), "`tokenFile` must be a path"),
        (json!({"client-key-data": "hunter2!"}), "`client-key-data` is not base64"),
        (json!({"client-key-data": encoded(&key)}), "a client key but no certificate"),
        (json!({"client-key": key}), "`client-key` must be a path"),
        (json!({"client-key": encoded(&key)}), "`client-key` must be a path"),
        (json!({"as-groups": ["a"]}), "need a user in `as`"),
        (json!({"auth-provider": {"name": "azure"}}), "kubelogin"),
        (json!({"auth-provider": {"name": "gcp"}}), "gke-gcloud-auth-plugin"),
    ] {
        assert_says(
            try_open(json!({"server": "https://127.0.0.1:1"}), user).unwrap_err(),
            expected,
        );
    }
}
