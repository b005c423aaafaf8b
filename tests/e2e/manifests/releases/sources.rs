//! A Release from an HTTP repository and from an OCI registry, on loopback.

use std::sync::{Arc, Mutex};

use testbed::{Authority, WebServer, scratch_dir};

use super::super::repositories::{PASSWORD, archive_with, serve};
use super::*;
use crate::harness::chart_files::ChartFiles;

#[test]
fn a_release_follows_a_range_in_a_repository_or_a_registry_that_wants_a_login() {
    with_each_helm(|rig| {
        let authority = Authority::generate();
        let server = serve(Some(&authority.server(&["127.0.0.1"])));
        let ca = write(rig.provider.scratch(), "ca.pem", &authority.pem);
        let login =
            json!({"repositoryOpts": {"username": "me", "password": PASSWORD, "caFile": ca}});
        // The folder `web` beside the program is not the chart of that name in a repository.
        for source in [
            json!({"chart": "web", "repositoryOpts": {"repo": server.url}}),
            json!({"chart": format!("oci://{}/charts/web", server.address)}),
        ] {
            let inputs = |more| source.clone().with(login.clone()).with(more);
            for (range, version) in [("~1.0", "1.0.0"), ("^1", "1.1.0")] {
                rig.up(inputs(json!({"version": range}))).unwrap();
                assert_eq!(
                    rig.release.state().outputs["resourceNames"],
                    json!({"ConfigMap/v1": [format!("v{version}")]})
                );
            }
            assert_eq!(rig.uid("v1", "ConfigMap", "v1.0.0"), None);
            let wrong = inputs(json!({"repositoryOpts": {"password": "wrong-hunter22"}}));
            assert!(!rig.up(wrong).failed(&["401"]).message.contains("hunter22"));
            rig.release.destroy().unwrap();
        }
    });
}

#[test]
fn dependencies_are_fetched_and_an_unsigned_chart_is_refused() {
    with_each_helm(|rig| {
        let server = serve(None);
        let dependency =
            json!({"name": "web", "alias": "sub", "version": "~1.0", "repository": server.url});
        let metadata = json!({"apiVersion": "v2", "name": "top", "version": "1.0.0", "dependencies": [dependency]});
        write(&rig.chart, "Chart.yaml", metadata.to_string());
        rig.up(json!({})).failed(&["missing in charts/"]);
        rig.up(json!({"dependencyUpdate": true})).unwrap();
        assert!(rig.uid("v1", "ConfigMap", "v1.0.0").is_some());

        let keyring = write(rig.provider.scratch(), "keyring.gpg", "");
        let unsigned = json!({"chart": format!("{}/web-1.0.0.tgz", server.url), "verify": true, "keyring": keyring});
        rig.up(unsigned).failed(&["provenance"]);
        assert_eq!(rig.history(), ["deployed"]);
    });
}

/// As for an image's tag, the program has not asked for the new content. An upgrade would also run hooks.
#[test]
fn a_version_that_is_pushed_again_comes_with_the_next_upgrade_whose_preview_shows_it() {
    let bed = Bed::new();
    let files: Arc<Mutex<ChartFiles>> = Arc::default();
    let served = files.clone();
    let server = WebServer::start(None, move |request| served.lock().unwrap().answer(request));
    let cache = scratch_dir("cache");
    let run = || Launch::new(&bed).tools(&[Tool::Helm3]).env("XDG_CACHE_HOME", &cache).start();
    let inputs =
        json!({"chart": "web", "version": "1.0.0", "repositoryOpts": {"repo": server.url}});

    files.lock().unwrap().push("web", "1.0.0", &archive_with("1.0.0", "first"));
    let release = run().resource("web").with_token(RELEASE);
    release.up(inputs.clone()).unwrap();

    files.lock().unwrap().push("web", "1.0.0", &archive_with("1.0.0", "second"));
    let release = release.on(&run());
    assert_eq!(release.up(inputs.clone()).unwrap(), Change::Same);
    let edited = inputs.with(json!({"values": {"unused": true}}));
    release.preview(edited.clone()).unwrap();
    release.wait_for_message("remove ConfigMap first.\nThe upgrade will add ConfigMap second.");
    release.up(edited).unwrap();
    let exists = |name| bed.get("v1", "ConfigMap", name).is_some();
    assert_eq!(["first", "second"].map(exists), [false, true]);
}
