use super::*;

const DELETE: &str = "delete ServiceAccount";

fn success() -> Result<Json, FailedWrite> {
    Ok(json!({"apiVersion": "v1", "kind": "Status", "status": "Success"}))
}

#[tokio::test(start_paused = true)]
async fn an_untouched_object_goes_in_one_request_that_can_hit_no_other() {
    let rig = Rig::new(account());
    rig.server.script(DELETE, success());
    rig.plugin.delete(&rig.call, rig.stored()).await.unwrap();
    assert_eq!(
        rig.server.state().bodies[0]["preconditions"],
        json!({"uid": "ours", "resourceVersion": "1"})
    );
    assert_eq!(rig.server.count("get"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_changed_object_is_read_first_and_stays_if_another_resource_has_made_it_anew() {
    let rig = Rig::new(account());
    rig.server.script(DELETE, conflict());
    rig.server.script(DELETE, success());
    rig.plugin.delete(&rig.call, rig.stored()).await.unwrap();
    assert_eq!(rig.server.state().bodies[1]["preconditions"], json!({"uid": "ours"}));

    let (stored, mut theirs) = (rig.stored(), rig.live());
    theirs["metadata"]["uid"] = "theirs".into();
    theirs["metadata"]["managedFields"][0]["manager"] = "pulumi-kubernetes-other".into();
    rig.server.put(&theirs);
    rig.server.script(DELETE, conflict());
    rig.plugin.delete(&rig.call, stored).await.unwrap();
    assert!(rig.warned("stays on the cluster"));
}

#[tokio::test(start_paused = true)]
async fn a_delete_that_cannot_ask_keeps_the_resource() {
    let rig = Rig::new(account());
    rig.server.state().faults = vec![("resolve", 503)];
    plain_failure(rig.plugin.delete(&rig.call, rig.stored()).await);
    rig.server.state().faults = vec![("get", 403)];
    rig.server.script(DELETE, conflict());
    plain_failure(rig.plugin.delete(&rig.call, rig.stored()).await);
}

#[tokio::test(start_paused = true)]
async fn a_patch_takes_back_its_fields_and_never_deletes() {
    let rig = Rig::with(Config::default(), "Patch", account());
    rig.server.script("apply ServiceAccount", Ok(rig.live()));
    rig.plugin.delete(&rig.call, rig.stored()).await.unwrap();
    assert_eq!(rig.server.state().bodies[0]["metadata"], json!({"name": "app", "uid": "ours"}));
}

#[tokio::test(start_paused = true)]
async fn in_render_mode_a_file_that_cannot_be_deleted_is_an_error_and_a_missing_one_is_not() {
    let folder = tempfile::tempdir().unwrap();
    let render_directory = Some(folder.path().to_str().unwrap().into());
    let rig = Rig::with(Config { render_directory, ..Config::default() }, "", account());
    rig.plugin.delete(&rig.call, rig.stored()).await.unwrap();
    std::fs::create_dir_all(folder.path().join("1-manifest/v1-serviceaccount-shop-app.yaml"))
        .unwrap();
    assert!(
        plain_failure(rig.plugin.delete(&rig.call, rig.stored()).await).contains("shop-app.yaml")
    );
    assert_eq!(rig.server.count(""), 0);
}
