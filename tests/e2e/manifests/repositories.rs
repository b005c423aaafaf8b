//! Charts from an HTTP repository and an OCI registry on loopback, with logins and TLS.

use std::fs;
use std::process::Command;

use serde_json::json;
use testbed::{Authority, Bed, Certificate, Tool, WebReply, WebServer, scratch_dir};

use super::construct::{construct, names};
use super::programs::spied;
use super::*;
use crate::harness::Failed;
use crate::harness::chart_files::{ChartFiles, pack};
use crate::harness::objects::With;

const VERSIONS: [&str; 3] = ["1.0.0", "1.1.0", "2.0.0-rc.1"];
pub const PASSWORD: &str = "p@ss:hunter22";
pub const AUTHORIZATION: &str = "Basic bWU6cEBzczpodW50ZXIyMg==";

/// The chart `web`, whose one object has this name.
pub fn archive_with(version: &str, object: &str) -> Vec<u8> {
    let metadata = format!("{{apiVersion: v2, name: web, version: {version}}}");
    pack(
        "web",
        &[("Chart.yaml".into(), metadata), ("templates/a.yaml".into(), config_map(object, ""))],
    )
}

/// The chart `web`, whose one object is named after its version.
fn archive(version: &str) -> Vec<u8> {
    archive_with(version, "v{{ .Chart.Version }}")
}

/// Serves the chart both as a repository and as `oci://<address>/charts/web`. With TLS it wants a login.
pub fn serve(certificate: Option<&Certificate>) -> WebServer {
    let mut files = ChartFiles::default();
    for version in VERSIONS {
        files.push("web", version, &archive(version));
    }
    let wants_login = certificate.is_some();
    WebServer::start(certificate, move |request| {
        if wants_login && request.authorization != AUTHORIZATION {
            return WebReply::new(401, "").header("www-authenticate", "Basic realm=\"charts\"");
        }
        files.answer(request)
    })
}

pub fn version_of(provider: &Provider, inputs: Value) -> Result<String, Failure> {
    construct(provider, CHART, inputs).map(|children| names(&children).concat())
}

#[test]
fn versions_are_resolved_and_each_chart_is_downloaded_once() {
    let bed = Bed::new();
    for helm in HELMS {
        let (provider, server) = (start(&bed, helm), serve(None));
        let in_repository = json!({"chart": "web", "repositoryOpts": {"repo": server.url}});
        let in_registry =
            json!({"chart": format!("oci://{}/charts/web", server.address), "plainHttp": true});
        for source in [in_repository, in_registry] {
            let version = |choice: Value| version_of(&provider, source.clone().with(choice));
            assert_eq!(version(json!({})).unwrap(), "v1.1.0");
            let requests = server.requests().len();
            assert_eq!(version(json!({"name": "other"})).unwrap(), "v1.1.0");
            assert_eq!(server.requests().len(), requests);
            assert_eq!(version(json!({"version": "~1.0"})).unwrap(), "v1.0.0");
            assert_eq!(version(json!({"devel": true})).unwrap(), "v2.0.0-rc.1");
            version(json!({"version": "9.9.9"})).failed(&["Downloading the chart", "9.9.9"]);
        }
        write(provider.scratch(), "web.tgz", archive("1.0.0"));
        assert_eq!(version_of(&provider, json!({"chart": "web.tgz"})).unwrap(), "v1.0.0");
        let unsigned = json!({"chart": format!("{}/web-1.0.0.tgz", server.url), "verify": true, "keyring": text_asset("")});
        version_of(&provider, unsigned).failed(&["provenance"]);
    }
}

#[test]
fn a_login_reaches_the_server_but_no_argument_message_or_file_of_the_users() {
    let (bed, authority) = (Bed::new(), Authority::generate());
    let server = serve(Some(&authority.server(&["127.0.0.1"])));
    let options =
        json!({"username": "me", "password": PASSWORD, "caFile": text_asset(&authority.pem)});
    let oci = format!("oci://{}/charts/web", server.address);
    for helm in HELMS {
        let (provider, log) = spied(&bed, helm, "");
        let known = json!({"repositories": [{"name": "known", "url": server.url}]});
        write(provider.scratch(), ".config/helm/repositories.yaml", known.to_string());
        for source in [
            json!({"chart": "web", "repositoryOpts": {"repo": server.url}}),
            json!({"chart": "known/web"}),
            json!({"chart": format!("{}/web-1.1.0.tgz", server.url)}),
            json!({"chart": oci}),
        ] {
            let inputs = source.with(json!({"repositoryOpts": options}));
            assert_eq!(version_of(&provider, inputs.clone()).unwrap(), "v1.1.0");
            let wrong = inputs.with(json!({"repositoryOpts": {"password": "wrong-hunter22"}}));
            assert!(!version_of(&provider, wrong).failed(&["401"]).message.contains("hunter22"));
        }
        let untrusted =
            json!({"chart": oci, "repositoryOpts": options.clone().with(json!({"caFile": null}))});
        version_of(&provider, untrusted).failed(&["certificate"]);

        let ca = write(provider.scratch(), "ca.pem", &authority.pem);
        let in_url = format!("https://me:p%40ss%3Ahunter22@{}", server.address);
        for fetch_opts in [
            json!({"repo": server.url, "username": "me", "password": PASSWORD, "ca_file": ca, "version": "1.0.0"}),
            json!({"repo": in_url, "caFile": ca, "version": "1.0.0"}),
        ] {
            let objects = template(
                &provider,
                json!({"chart": "web", "repo": "ignored", "fetch_opts": fetch_opts}),
            );
            assert_eq!(ids(&objects.unwrap()), ["v1.0.0"]);
        }
        assert!(!fs::read_to_string(log).unwrap().contains("hunter22"));
        let found = Command::new("grep")
            .args(["-rlE", "hunter22|bWU6cEBz", "."])
            .current_dir(provider.scratch())
            .output();
        assert_eq!(String::from_utf8_lossy(&found.unwrap().stdout), "");
    }
}

#[test]
fn a_repository_that_helm_knows_is_used_by_its_name() {
    let (server, dir) = (serve(None), scratch_dir("helm"));
    let (config, cache) = (dir.join("repositories.yaml"), dir.join("cache"));
    let mut add = Command::new(Tool::Helm3.program("helm"));
    add.args(["repo", "add", "known", &server.url])
        .env_clear()
        .env("HELM_REPOSITORY_CONFIG", &config)
        .env("HELM_REPOSITORY_CACHE", &cache);
    assert!(add.env("HOME", &dir).output().unwrap().status.success());
    let settings =
        json!({"helmReleaseSettings": {"repositoryConfigPath": config, "repositoryCache": cache}});
    let provider = Launch::new(&Bed::new()).tools(&[Tool::Helm3]).config(settings).start();
    assert_eq!(version_of(&provider, json!({"chart": "known/web"})).unwrap(), "v1.1.0");
    assert_eq!(
        ids(&template(&provider, json!({"chart": "web", "repo": "known", "version": "1.0.0"}))
            .unwrap()),
        ["v1.0.0"]
    );
}
