use super::*;

#[tokio::test(start_paused = true)]
async fn a_refresh_drops_a_resource_only_on_the_servers_word() {
    let rig = Rig::with(Config { delete_unreachable: true, ..Config::default() }, "", account());
    for fault in [("get", 401), ("get", 403), ("get", 404), ("get", 500), ("resolve", 503)] {
        rig.server.state().faults = vec![fault];
        let message = plain_failure(rig.plugin.read(&rig.call, rig.stored()).await);
        assert!(message.starts_with("Cannot read ServiceAccount shop/app"), "{message}");
    }
    rig.server.state().faults.clear();
    let stored = rig.stored();
    rig.server.remove(&rig.live());
    assert!(rig.plugin.read(&rig.call, stored).await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_refresh_records_drift_in_the_inputs_and_an_unready_object_as_partial_state() {
    let rig = Rig::new(object("v1", "Pod", json!({"spec": {"hostname": "a"}})));
    let (stored, mut drifted) = (rig.stored(), rig.live());
    drifted["spec"]["hostname"] = "b".into();
    rig.server.put(&drifted);
    let refreshed = partial_state(rig.plugin.read(&rig.call, stored).await.map(Option::unwrap));
    assert_eq!(refreshed.inputs.at(&["spec", "hostname"]).text(), Some("b"));
}

#[tokio::test(start_paused = true)]
async fn an_import_gives_inputs_without_what_the_server_sets() {
    let rig = Rig::new(account());
    let by_id = || Stored { id: "shop/app".into(), ..Stored::default() };
    assert!(rig.plugin.read(&rig.call, by_id()).await.unwrap().is_none());
    rig.server.put(&rig.live());
    let mut expected = account();
    expected["__importMark"] = true.into();
    let imported = rig.plugin.read(&rig.call, by_id()).await.unwrap().unwrap();
    assert_eq!(imported.inputs, expected.into());
}
