use super::*;

const APPLY: &str = "apply ServiceAccount";
const LABEL: [&str; 3] = ["metadata", "labels", "a"];

impl Rig {
    async fn create(&self) -> Result<Stored, Error> {
        self.plugin.create(&self.call, self.inputs.clone().into(), false).await
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_is_one_write_without_options_and_no_read() {
    let rig =
        Rig::new(object("v1", "ServiceAccount", json!({"pulumiOptions": {"skipAwait": true}})));
    rig.server.script(APPLY, Ok(account()));
    assert_eq!(rig.create().await.unwrap().id, "shop/app");
    let mut sent = account();
    sent["metadata"]["resourceVersion"] = "1".into();
    assert_eq!(rig.server.state().bodies, [sent]);
    assert_eq!(rig.server.count("get"), 0);
}

#[tokio::test(start_paused = true)]
async fn a_create_never_takes_a_strangers_object_even_if_it_cannot_read_it() {
    for faults in [vec![], vec![("get", 403)]] {
        let rig = Rig::new(account());
        rig.server.put(&rig.live());
        rig.server.state().faults = faults;
        rig.server.script(APPLY, conflict());
        assert!(plain_failure(rig.create().await).contains("already exists"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_that_got_no_reply_is_stored_and_made_by_the_next_update() {
    let rig = Rig::new(account());
    rig.server.script(APPLY, lost_reply());
    let old = partial_state(rig.create().await);
    assert!(!old.outputs.get("__unconfirmed").is_null());

    rig.server.script(APPLY, Ok(account()));
    let edit = Edit { old, inputs: account().into(), ignored: Vec::new() };
    let stored = rig.plugin.update(&rig.call, edit, false).await.unwrap();
    assert!(stored.outputs.get("__unconfirmed").is_null());
    assert_eq!(rig.server.state().bodies[1]["metadata"]["resourceVersion"], "1");
}

#[tokio::test(start_paused = true)]
async fn a_create_waits_for_its_namespace_and_gives_up_after_two_minutes() {
    let no_namespace = || refused(404, json!({"details": {"kind": "namespaces", "name": "shop"}}));
    let rig = Rig::new(account());
    for reply in [no_namespace(), no_namespace(), Ok(account())] {
        rig.server.script(APPLY, reply);
    }
    rig.create().await.unwrap();
    assert_eq!(rig.log.said(Level::Status), ["Waiting: the Namespace shop does not exist"]);

    let rig = Rig::new(object("example.com/v1", "Widget", json!({})));
    assert!(plain_failure(rig.create().await).contains("Install its CRD"));
    assert!(matches!(rig.call.budget.started().elapsed().as_secs(), 120..=121));
}

#[tokio::test(start_paused = true)]
async fn a_preview_fails_only_for_a_refusal_that_the_update_would_meet_too() {
    for (code, passes) in [(403, true), (422, false)] {
        let rig = Rig::new(account());
        rig.server.script("dry-run apply ServiceAccount", refused(code, json!({"message": "no"})));
        rig.check(account().into()).await;
        assert_eq!(rig.plugin.create(&rig.call, account().into(), true).await.is_ok(), passes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_step_that_a_real_update_skips_asks_nothing() {
    let rig = Rig::new(account());
    rig.plugin.create(&rig.call, account().into(), true).await.unwrap();
    rig.plugin.update(&rig.call, rig.edit(&LABEL, "b"), true).await.unwrap();
    assert_eq!(rig.server.count(""), 0);
}

#[tokio::test(start_paused = true)]
async fn an_update_applies_only_over_the_object_that_it_read() {
    let rig = Rig::new(account());
    rig.server.script(APPLY, Ok(rig.live()));
    rig.plugin.update(&rig.call, rig.edit(&LABEL, "b"), false).await.unwrap();
    assert_eq!(rig.server.state().bodies[0]["metadata"]["uid"], "ours");

    let edit = rig.edit(&LABEL, "b");
    rig.server.remove(&rig.live());
    assert!(
        plain_failure(rig.plugin.update(&rig.call, edit, false).await).contains("no longer exists")
    );
}

#[tokio::test(start_paused = true)]
async fn an_update_that_got_no_reply_keeps_the_old_state_and_a_refused_one_changes_nothing() {
    let rig = Rig::new(account());
    let edit = rig.edit(&LABEL, "b");
    let mut before = edit.old.outputs.clone();
    before.set(&["__unconfirmedUpdate"], true.into());
    rig.server.script(APPLY, lost_reply());
    assert_eq!(partial_state(rig.plugin.update(&rig.call, edit, false).await).outputs, before);

    rig.server.script(APPLY, refused(422, json!({"message": "it is invalid"})));
    let message = plain_failure(rig.plugin.update(&rig.call, rig.edit(&LABEL, "b"), false).await);
    assert_eq!(message, "Cannot update ServiceAccount shop/app: it is invalid");
}

#[tokio::test(start_paused = true)]
async fn an_update_of_options_alone_writes_nothing() {
    let rig = Rig::new(account());
    let stored =
        rig.plugin.update(&rig.call, rig.edit(&["pulumiOptions", "skipAwait"], true), false).await;
    assert_eq!(stored.unwrap().outputs.at(&["pulumiOptions", "skipAwait"]).as_bool(), Some(true));
    assert!(rig.server.state().bodies.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_update_that_got_no_reply_is_undone_although_the_form_of_the_state_changes() {
    let plain = Rig::new(account());
    plain.server.script(APPLY, lost_reply());
    let mut old =
        partial_state(plain.plugin.update(&plain.call, plain.edit(&LABEL, "b"), false).await);
    old.inputs = account().into();

    let rig = Rig::with(Config { compact_state: true, ..Config::default() }, "", account());
    rig.server.put(&rig.live());
    rig.server.script(APPLY, Ok(rig.live()));
    let edit = || {
        let old =
            Stored { id: old.id.clone(), outputs: old.outputs.clone(), inputs: old.inputs.clone() };
        Edit { old, inputs: account().into(), ignored: Vec::new() }
    };
    rig.check(account().into()).await;
    rig.plugin.diff(&rig.call, edit()).await.unwrap();
    let stored = rig.plugin.update(&rig.call, edit(), false).await.unwrap();
    assert_eq!(rig.server.count(APPLY), 1);
    assert!(stored.outputs.get("__unconfirmedUpdate").is_null());
}
