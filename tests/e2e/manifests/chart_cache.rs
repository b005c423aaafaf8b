//! What a run reads of a repository or a registry, and what it keeps for the next run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use testbed::{Authority, WebReply, WebRequest, WebServer, scratch_dir};

use super::construct::construct;
use super::repositories::{AUTHORIZATION, PASSWORD, archive_with, version_of};
use super::*;
use crate::harness::Failed;
use crate::harness::chart_files::{ChartFiles, pack};
use crate::harness::objects::With;

/// A server with the chart `web`, and a user whose runs share a cache.
struct Rig {
    bed: Bed,
    helm: Tool,
    server: WebServer,
    files: Arc<Mutex<ChartFiles>>,
    /// The paths of the files that the server has sent in full.
    sent: Arc<Mutex<Vec<String>>>,
    cache_home: PathBuf,
}

impl Rig {
    fn new(helm: Tool) -> Self {
        Self::with_gate(helm, |_| None)
    }

    /// `gate` may answer a request in the server's place.
    fn with_gate(
        helm: Tool,
        gate: impl Fn(&WebRequest) -> Option<WebReply> + Send + Sync + 'static,
    ) -> Self {
        let files: Arc<Mutex<ChartFiles>> = Arc::default();
        let sent: Arc<Mutex<Vec<String>>> = Arc::default();
        let (served, log) = (files.clone(), sent.clone());
        let server = WebServer::start(None, move |request| {
            let reply = gate(request).unwrap_or_else(|| served.lock().unwrap().answer(request));
            if request.method == "GET"
                && reply.status == 200
                && !request.target.starts_with("/token")
            {
                log.lock().unwrap().push(request.target.clone());
            }
            reply
        });
        let rig =
            Self { bed: Bed::new(), helm, server, files, sent, cache_home: scratch_dir("cache") };
        rig.files().push("web", "1.0.0", &archive_with("1.0.0", "first"));
        rig
    }

    fn files(&self) -> MutexGuard<'_, ChartFiles> {
        self.files.lock().unwrap()
    }

    fn start_run(&self) -> Provider {
        Launch::new(&self.bed).tools(&[self.helm]).env("XDG_CACHE_HOME", &self.cache_home).start()
    }

    /// The name of the chart's object in a new run, and the files that the server has sent for it.
    fn run(&self, source: &Value) -> (String, Vec<String>) {
        let name = version_of(&self.start_run(), source.clone()).unwrap();
        (name, std::mem::take(&mut self.sent.lock().unwrap()))
    }

    fn in_repository(&self) -> Value {
        json!({"chart": "web", "version": "1.0.0", "repositoryOpts": {"repo": self.server.url}})
    }

    /// The chart in the repository, by its URL and in the registry.
    fn sources(&self) -> [Value; 3] {
        let reference = format!("oci://{}/charts/web", self.server.address);
        [
            self.in_repository(),
            json!({"chart": format!("{}/web-1.0.0.tgz", self.server.url)}),
            json!({"chart": reference, "version": "1.0.0", "plainHttp": true}),
        ]
    }

    fn cache(&self) -> PathBuf {
        self.cache_home.join("pulumi-kubernetes/charts")
    }

    fn cached_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.cache()).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

#[test]
fn an_index_is_read_once_for_all_of_its_charts_and_ranges() {
    let rig = Rig::new(Tool::Helm3);
    let metadata = ("Chart.yaml".into(), "{apiVersion: v2, name: db, version: 2.1.0}".into());
    rig.files().push(
        "db",
        "2.1.0",
        &pack("db", &[metadata, ("templates/a.yaml".into(), config_map("db", ""))]),
    );
    let provider = rig.start_run();
    std::thread::scope(|scope| {
        for (chart, version, object) in [("web", "1.0.0", "first"), ("db", "^2", "db")] {
            let inputs = rig.in_repository().with(json!({"chart": chart, "version": version}));
            let provider = &provider;
            scope.spawn(move || assert_eq!(version_of(provider, inputs).unwrap(), object));
        }
    });
    let asking_for = |more| version_of(&provider, rig.in_repository().with(more));
    asking_for(json!({"chart": "wbe"})).failed(&["Downloading the chart wbe", "has no chart"]);
    asking_for(json!({"version": "^3"}))
        .failed(&["no version that matches \"^3\"", "such as 1.0.0"]);
    asking_for(json!({"version": "newest"})).failed(&["Downloading the chart web", "constraint"]);
    let mut requests: Vec<_> =
        rig.server.requests().into_iter().map(|request| request.target).collect();
    requests.sort();
    assert_eq!(requests, ["/db-2.1.0.tgz", "/index.yaml", "/web-1.0.0.tgz"]);

    let index = rig.files().index();
    rig.files().put("/stable/index.yaml", index);
    for path in ["/stable", "/stable/"] {
        let repository = format!("{}{path}", rig.server.url);
        asking_for(json!({"chart": "wbe", "repositoryOpts": {"repo": repository}}))
            .failed(&["has no chart"]);
    }
    assert_eq!(rig.server.requests().len(), requests.len() + 1);
}

#[test]
fn the_next_run_downloads_nothing_unless_the_version_was_pushed_again() {
    for helm in HELMS {
        let rig = Rig::new(helm);
        for object in ["first", "second"] {
            rig.files().push("web", "1.0.0", &archive_with("1.0.0", object));
            for source in rig.sources() {
                assert_eq!(rig.run(&source).0, object, "{source}");
                assert_eq!(rig.run(&source), (object.into(), Vec::new()), "{source}");
            }
        }
        let newest = rig.in_repository().with(json!({"version": "^1"}));
        rig.files().push("web", "1.1.0", &archive_with("1.1.0", "newer"));
        assert_eq!(rig.run(&newest).0, "newer");
    }
}

#[test]
fn an_archive_that_lacks_the_digest_of_the_index_is_used_with_a_warning_and_not_cached() {
    let rig = Rig::new(Tool::Helm3);
    assert_eq!(rig.run(&rig.in_repository()).0, "first");
    rig.files().put("/web-1.0.0.tgz", archive_with("1.0.0", "second"));
    let provider = rig.start_run();
    assert_eq!(version_of(&provider, rig.in_repository()).unwrap(), "second");
    assert!(said(&provider, "does not have the digest"));
    rig.sent.lock().unwrap().clear();
    assert_eq!(rig.run(&rig.in_repository()), ("second".into(), vec!["/web-1.0.0.tgz".into()]));
}

#[test]
fn a_login_that_was_revoked_and_a_server_that_is_gone_are_errors_although_the_chart_is_cached() {
    let is_revoked = Arc::new(AtomicBool::new(false));
    let refuses = is_revoked.clone();
    // The registry wants a token, which it gives for the login.
    let issuer = WebServer::start(None, move |request| {
        if request.authorization == AUTHORIZATION && !refuses.load(Ordering::SeqCst) {
            WebReply::new(200, r#"{"token": "hunter22-token"}"#)
        } else {
            WebReply::new(401, "")
        }
    });
    let challenge = format!(
        r#"Bearer realm="{}/token",service="charts",scope="repository:charts/web:pull""#,
        issuer.url
    );
    let refuses = is_revoked.clone();
    let rig = Rig::with_gate(Tool::Helm3, move |request| {
        if request.target.starts_with("/v2/") {
            let refusal = WebReply::new(401, "").header("www-authenticate", &challenge);
            return (request.authorization != "Bearer hunter22-token").then_some(refusal);
        }
        (request.authorization != AUTHORIZATION || refuses.load(Ordering::SeqCst))
            .then(|| WebReply::new(401, ""))
    });
    let login = json!({"repositoryOpts": {"username": "me", "password": PASSWORD}});
    let sources = rig.sources().map(|source| source.with(login.clone()));
    for source in &sources {
        rig.run(source);
        assert_eq!(rig.run(source), ("first".into(), Vec::new()), "{source}");
    }
    for file in rig.cached_files() {
        let text = String::from_utf8_lossy(&fs::read(&file).unwrap()).into_owned();
        assert!(!text.contains("hunter22") && !text.contains("bWU6cEBz"), "{file:?}");
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o077, 0);
    }

    is_revoked.store(true, Ordering::SeqCst);
    let provider = rig.start_run();
    for source in &sources {
        let result = version_of(&provider, source.clone());
        let message = result.failed(&["Downloading the chart", "401"]).message;
        assert!(!message.contains("Hang tight") && !message.contains("update"), "{message}");
    }
    let provider = rig.start_run();
    drop(rig.server);
    for source in sources {
        version_of(&provider, source).failed(&["Downloading the chart", "connection refused"]);
    }
}

#[test]
fn runs_share_a_cache_at_once_and_one_that_is_damaged_or_unusable_costs_only_time() {
    let rig = Rig::new(Tool::Helm3);
    let source = rig.in_repository();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| assert_eq!(rig.run(&source).0, "first"));
        }
    });
    assert_eq!(rig.run(&source), ("first".into(), Vec::new()));

    let downloads_all = || {
        let everything = vec!["/index.yaml".into(), "/web-1.0.0.tgz".into()];
        assert_eq!(rig.run(&source), ("first".into(), everything));
    };
    for damages_records in [false, true] {
        for file in rig.cached_files() {
            if file.extension().is_some() == damages_records {
                fs::write(file, archive_with("1.0.0", "planted")).unwrap();
            }
        }
        downloads_all();
        assert_eq!(rig.run(&source), ("first".into(), Vec::new()));
    }
    fs::set_permissions(rig.cache(), fs::Permissions::from_mode(0o777)).unwrap();
    downloads_all();
    fs::remove_dir_all(rig.cache()).unwrap();
    fs::write(rig.cache(), "A file is in the folder's place.").unwrap();
    downloads_all();
}

#[test]
fn a_login_goes_to_no_other_server_that_an_index_or_a_redirect_names_and_a_signed_url_is_not_kept()
{
    let other = Rig::new(Tool::Helm3);
    let moved = format!("{}/web-1.0.0.tgz", other.server.url);
    let signed = format!("{moved}?signature=hunter22");
    let rig = Rig::with_gate(Tool::Helm3, move |request| {
        (request.target == "/moved.tgz").then(|| WebReply::new(302, "").header("location", &moved))
    });
    let in_registry = format!("oci://{}/charts/web:1.0.0", other.server.address);
    let source = rig.in_repository().with(
        json!({"plainHttp": true, "repositoryOpts": {"username": "me", "password": PASSWORD}}),
    );
    for location in ["moved.tgz", &in_registry, &signed] {
        let entry = json!({"name": "web", "version": "1.0.0", "urls": [location]});
        rig.files().put(
            "/index.yaml",
            json!({"apiVersion": "v1", "entries": {"web": [entry]}}).to_string(),
        );
        assert_eq!(rig.run(&source), ("first".into(), vec!["/index.yaml".into()]));
    }
    assert!(rig.server.requests().iter().all(|request| request.authorization == AUTHORIZATION));
    assert!(other.server.requests().iter().all(|request| request.authorization.is_empty()));
    for file in rig.cached_files() {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hunter22"));
    }
}

#[test]
fn a_login_stays_behind_when_another_server_redirects_to_itself() {
    let other = Rig::with_gate(Tool::Helm3, |request| {
        let path = request.target.strip_prefix("/mirror")?;
        Some(WebReply::new(302, "").header("location", path))
    });
    other.files().put("/app.yaml", config_map("app", ""));
    let mirror = format!("{}/mirror", other.server.url);
    // The repository first redirects to itself, and still wants the login there.
    let rig = Rig::with_gate(Tool::Helm3, move |request| {
        let location = match request.target.strip_prefix("/new") {
            Some(path) => format!("{mirror}{path}"),
            None => format!("/new{}", request.target),
        };
        Some(WebReply::new(307, "").header("location", location))
    });
    let provider = rig.start_run();
    let login = json!({"repositoryOpts": {"username": "me", "password": PASSWORD}});
    assert_eq!(version_of(&provider, rig.in_repository().with(login)).unwrap(), "first");
    let file = format!("http://me:p%40ss%3Ahunter22@{}/app.yaml", rig.server.address);
    construct(&provider, CONFIG_FILE, json!({"file": file})).unwrap();

    let logins = |server: &WebServer| -> Vec<_> {
        server.requests().into_iter().map(|request| request.authorization).collect()
    };
    assert_eq!(logins(&other.server), [""; 6]);
    assert_eq!(logins(&rig.server), [AUTHORIZATION; 6]);
}

#[test]
fn a_token_in_the_path_of_a_repository_is_not_kept() {
    let rig = Rig::new(Tool::Helm3);
    let repository = format!("{}/hunter22/charts", rig.server.url);
    let url = format!("{repository}/files/web.tgz");
    let entry = json!({"name": "web", "version": "1.0.0", "urls": [url]});
    let index = json!({"apiVersion": "v1", "entries": {"web": [entry]}});
    rig.files().put("/hunter22/charts/index.yaml", index.to_string());
    rig.files().put("/hunter22/charts/files/web.tgz", archive_with("1.0.0", "first"));
    let source = rig.in_repository().with(json!({"repositoryOpts": {"repo": repository}}));
    rig.run(&source);
    assert_eq!(rig.run(&source), ("first".into(), Vec::new()));
    for file in rig.cached_files() {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains("hunter22"));
    }
}

#[test]
fn of_versions_that_differ_only_in_their_build_a_range_takes_the_first_in_the_index() {
    let rig = Rig::new(Tool::Helm3);
    for build in 1..=9 {
        let version = format!("1.1.0+{build}");
        rig.files().push("web", &version, &archive_with(&version, &format!("build-{build}")));
    }
    let provider = rig.start_run();
    for range in ["1.1.0", "^1", "~1.1"] {
        let source = rig.in_repository().with(json!({"version": range}));
        assert_eq!(version_of(&provider, source).unwrap(), "build-9", "{range}");
    }
}

#[test]
fn a_range_passes_over_an_invalid_entry_and_keys_may_be_in_any_case_as_for_helm() {
    let rig = Rig::new(Tool::Helm3);
    rig.files().push("web", "1.1.0", &archive_with("1.1.0", "newer"));
    let first = json!({"name": "web", "version": "1.0.0", "urls": ["web-1.0.0.tgz"]});
    let newer = json!({"name": "web", "version": "1.1.0", "urls": ["web-1.1.0.tgz"]});
    let capitalised = json!({"Name": "web", "Version": "1.1.0", "URLs": ["web-1.1.0.tgz"]});
    for (entry, expected) in
        [(newer.with(json!({"type": "other"})), "first"), (capitalised, "newer")]
    {
        let index = json!({"apiVersion": "v1", "entries": {"web": [entry, first]}});
        rig.files().put("/index.yaml", index.to_string());
        assert_eq!(rig.run(&rig.in_repository().with(json!({"version": "^1"}))).0, expected);
    }
}

#[test]
fn a_dependency_whose_repository_refuses_helm_fails_with_that_cause() {
    for helm in HELMS {
        let rig = Rig::with_gate(helm, |_| Some(WebReply::new(403, "")));
        let provider = rig.start_run();
        let dependency = json!({"name": "web", "version": "1.0.0", "repository": rig.server.url});
        let chart = json!({"apiVersion": "v2", "name": "shop", "version": "1.0.0", "dependencies": [dependency]});
        write(provider.scratch(), "shop/Chart.yaml", chart.to_string());
        let result = version_of(&provider, json!({"chart": "./shop", "dependencyUpdate": true}));
        let message = result.failed(&["index.yaml", "403"]).message;
        assert!(!message.contains("Getting updates"), "{message}");
    }
}

#[test]
fn a_named_repository_is_used_with_its_saved_index_and_its_own_login_and_ca() {
    let authority = Authority::generate();
    let server = super::repositories::serve(Some(&authority.server(&["127.0.0.1"])));
    let rig = Rig::new(Tool::Helm3);
    let ca = write(&rig.cache_home, "ca.pem", &authority.pem);
    let known = json!({"name": "known", "url": server.url, "username": "me", "password": PASSWORD, "caFile": ca});
    let index =
        "{apiVersion: v1, entries: {web: [{name: web, version: 1.0.0, urls: [web-1.0.0.tgz]}]}}";
    write(&rig.cache_home, "helm/repository/known-index.yaml", format!("---\n{index}"));
    for _ in 0..2 {
        let provider = rig.start_run();
        write(
            provider.scratch(),
            ".config/helm/repositories.yaml",
            json!({"repositories": [known]}).to_string(),
        );
        assert_eq!(version_of(&provider, json!({"chart": "known/web"})).unwrap(), "v1.0.0");
        version_of(&provider, json!({"chart": "known/web", "version": "1.1.0"}))
            .failed(&["helm repo update"]);
    }
    let is_conditional: Vec<_> =
        server.requests().iter().map(|request| !request.if_none_match.is_empty()).collect();
    assert_eq!(is_conditional, [false, true]);
}

#[test]
fn a_downloader_plugin_still_brings_its_charts() {
    let rig = Rig::new(Tool::Helm3);
    let provider = rig.start_run();
    let plugin = provider.scratch().join(".local/share/helm/plugins/bucket");
    write(
        &plugin,
        "plugin.yaml",
        "{name: bucket, version: 1.0.0, downloaders: [{command: get, protocols: [bucket]}]}",
    );
    write_script(&plugin, "get", r#"exec cat "$HELM_PLUGIN_DIR/${4##*/}""#);
    write(&plugin, "index.yaml", rig.files().index());
    write(&plugin, "web-1.0.0.tgz", archive_with("1.0.0", "first"));
    let source = json!({"chart": "web", "repositoryOpts": {"repo": "bucket://charts"}});
    assert_eq!(version_of(&provider, source).unwrap(), "first");
}

/// The files in `signed_chart` come from `helm package --sign`, with a key that was made for it and thrown away.
#[test]
fn helm_checks_the_provenance_of_a_cached_chart_too() {
    for helm in HELMS {
        let rig = Rig::new(helm);
        rig.files().push("web", "1.0.0", include_bytes!("signed_chart/web-1.0.0.tgz"));
        rig.files().put("/web-1.0.0.tgz.prov", include_bytes!("signed_chart/web-1.0.0.tgz.prov"));
        let keyring =
            write(&rig.cache_home, "keyring.gpg", include_bytes!("signed_chart/keyring.gpg"));
        let mut source =
            rig.in_repository().with(json!({"verify": true, "keyring": text_asset("")}));
        source["keyring"].as_object_mut().unwrap().remove("text");
        source["keyring"]["path"] = json!(keyring);
        rig.run(&source);
        assert_eq!(rig.run(&source), ("signed".into(), vec!["/web-1.0.0.tgz.prov".into()]));

        rig.files().push("web", "1.0.0", &archive_with("1.0.0", "forged"));
        assert_eq!(rig.run(&rig.in_repository()).0, "forged");
        version_of(&rig.start_run(), source).failed(&["sha256 sum does not match"]);
    }
}

#[test]
fn an_index_over_the_limit_is_refused_without_being_read() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    // The server announces the size, and never sends the body.
    let server = std::thread::spawn(move || {
        let (mut socket, _) = listener.accept().unwrap();
        std::io::Read::read_exact(&mut socket, &mut [0; 3]).unwrap();
        std::io::Write::write_all(
            &mut socket,
            b"HTTP/1.1 200 OK\r\ncontent-length: 200000000\r\n\r\n",
        )
        .unwrap();
        socket
    });
    let source = json!({"chart": "web", "repositoryOpts": {"repo": url}});
    version_of(&start(&Bed::new(), Tool::Helm3), source)
        .failed(&["the repository's index", "limit of 128 MiB"]);
    server.join().unwrap();
}
