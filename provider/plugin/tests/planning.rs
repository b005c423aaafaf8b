use super::*;

fn stateful_set() -> Json {
    object("apps/v1", "StatefulSet", json!({"spec": {"serviceName": "a", "replicas": 1}}))
}

fn invalid(field: &str) -> Result<Json, FailedWrite> {
    refused(422, json!({"message": "it is invalid", "details": {"causes": [{"field": field}]}}))
}

impl Rig {
    fn created_on(mut self, day: u8) -> Self {
        self.created_at = Some(format!("2026-01-0{day}T00:00:00Z"));
        self
    }

    /// Check and Diff, as for a resource that the program has registered.
    async fn plan(&self, edit: Edit) -> Result<Difference, Error> {
        self.check(edit.inputs.clone()).await;
        self.plugin.diff(&self.call, edit).await
    }
}

fn replaces(difference: &Difference) -> bool {
    difference.entries.iter().any(|entry| entry.replaces)
}

#[tokio::test(start_paused = true)]
async fn only_a_refused_update_and_a_valid_new_object_replace_what_may_hold_data() {
    let denial =
        || refused(422, json!({"message": "ValidatingAdmissionPolicy 'a' denied request: no"}));
    let read_only = || refused(403, json!({"message": "User \"a\" cannot patch resource"}));
    for (update, create, expected) in [
        (invalid("spec"), Some(conflict()), true),
        (read_only(), Some(read_only()), true),
        (invalid("spec"), Some(invalid("metadata.labels")), false),
        (invalid("spec"), Some(denial()), false),
        (invalid("spec"), Some(refused(403, json!({"message": "exceeded quota: a"}))), false),
        (invalid("spec"), Some(read_only()), false),
        (invalid("spec"), Some(lost_reply()), false),
        (invalid("metadata.labels"), None, false),
        (Ok(stateful_set()), None, false),
        (denial(), None, false),
        (refused(503, json!({"message": "not now"})), None, false),
        (lost_reply(), None, false),
    ] {
        let (rig, case) = (Rig::new(stateful_set()), format!("{update:?} {create:?}"));
        rig.server.script("dry-run apply StatefulSet", update);
        create.into_iter().for_each(|reply| rig.server.script("dry-run create StatefulSet", reply));
        let difference = rig.plan(rig.edit(&["spec", "serviceName"], "b")).await.unwrap();
        assert_eq!((replaces(&difference), difference.delete_first), (expected, true), "{case}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_ordinary_change_and_a_new_name_cost_no_request() {
    let rig = Rig::new(stateful_set());
    let update = rig
        .plugin
        .diff(&rig.call, rig.edit(&["spec", "replicas"], Value::Number(2.0)))
        .await
        .unwrap();
    let rename =
        rig.plugin.diff(&rig.call, rig.edit(&["metadata", "name"], "other")).await.unwrap();
    assert_eq!((update.entries.len(), replaces(&update)), (1, false));
    assert_eq!((replaces(&rename), rename.delete_first), (true, false));
    // Check has fetched the schema.
    assert_eq!(rig.server.count(""), rig.server.count("openapi"));
}

#[tokio::test(start_paused = true)]
async fn a_dependent_is_replaced_only_once_it_is_seen_to_be_gone() {
    let rig = Rig::new(account());
    let unchanged = || rig.edit(&["kind"], "ServiceAccount");
    let question =
        rig.plugin.diff(&rig.call, rig.edit(&["metadata"], Value::Unknown)).await.unwrap();
    assert!(question.entries.is_empty() && !question.forced);
    assert!(rig.plan(unchanged()).await.unwrap().entries.is_empty());

    let edit = unchanged();
    rig.server.remove(&rig.live());
    assert!(replaces(&rig.plan(edit).await.unwrap()));

    rig.server.state().faults = vec![("get", 500)];
    assert!(
        plain_failure(rig.plan(unchanged()).await)
            .starts_with("Cannot plan the update of ServiceAccount shop/app")
    );
}

/// Plans the Namespace `shop`, which the state says was created on this day, under the name `name`.
async fn plan_namespace(rig: &Rig, name: &str, day: u8) {
    let inputs = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}});
    let own = Rig::new(inputs).created_on(day);
    let edit = own.edit(&["metadata", "name"], name);
    let inputs = edit.inputs.clone();
    rig.plugin.check(&own.call, edit.old.inputs.clone(), inputs.clone(), Naming::Disabled).await;
    if replaces(&rig.plugin.diff(&own.call, edit).await.unwrap()) {
        rig.plugin.check(&own.call, Value::object(), inputs, Naming::Disabled).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_dependent_goes_first_only_if_its_own_namespace_has_just_been_replaced() {
    let rig = Rig::new(object("v1", "Pod", json!({"spec": {}})));
    let goes_first = async |key| {
        replaces(&rig.plugin.diff(&rig.call, rig.edit(&[key], Value::Unknown)).await.unwrap())
    };
    plan_namespace(&rig, "shop", 1).await;
    assert!(!goes_first("metadata").await);
    plan_namespace(&rig, "store", 1).await;
    assert!(goes_first("metadata").await && !goes_first("spec").await);

    let other = Rig::new(account());
    rig.plugin.check(&other.call, Value::object(), account().into(), Naming::Disabled).await;
    assert!(!goes_first("metadata").await);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_is_older_than_its_namespace_is_looked_for() {
    for (namespace_day, requests) in [(1, 0), (2, 0), (3, 1)] {
        let rig = Rig::new(account()).created_on(2);
        let edit = rig.edit(&["kind"], "ServiceAccount");
        rig.server.remove(&rig.live());
        plan_namespace(&rig, "shop", namespace_day).await;
        let difference = rig.plan(edit).await.unwrap();
        assert_eq!((rig.server.count("get"), replaces(&difference)), (requests, requests == 1));
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_preview_overlooks_that_the_new_pod_lacks_its_priority_class() {
    let missing = json!({"message": "forbidden: no PriorityClass with name b was found"});
    for is_preview in [false, true] {
        let rig = Rig::new(object("v1", "Pod", json!({"spec": {"priorityClassName": "a"}})));
        rig.plugin.run.state().note_preview(is_preview);
        rig.server.script("dry-run apply Pod", invalid("spec"));
        rig.server.script("dry-run create Pod", refused(403, missing.clone()));
        let difference = rig.plan(rig.edit(&["spec", "priorityClassName"], "b")).await.unwrap();
        assert_eq!(
            (replaces(&difference), rig.warned("is not replaced")),
            (is_preview, !is_preview)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_job_that_cannot_be_read_is_not_taken_for_complete() {
    let rig =
        Rig::new(object("batch/v1", "Job", json!({"pulumiOptions": {"replaceUnready": true}})));
    assert!(replaces(&rig.plan(rig.edit(&["kind"], "Job")).await.unwrap()));
    rig.server.state().faults = vec![("get", 500)];
    plain_failure(rig.plan(rig.edit(&["kind"], "Job")).await);
}

#[tokio::test(start_paused = true)]
async fn check_says_so_if_it_cannot_get_the_schema() {
    for is_strict in [false, true] {
        let rig = Rig::with(
            Config { reject_unknown_fields: is_strict, ..Config::default() },
            "",
            account(),
        );
        rig.server.state().faults = vec![("openapi", 500)];
        let failures = rig.check(account().into()).await.failures;
        assert_eq!(
            (failures.len(), rig.warned("can't be checked")),
            (usize::from(is_strict), !is_strict)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_config_never_reaches_the_ambient_cluster() {
    let rig = Rig::with(Config { is_target_unknown: true, ..Config::default() }, "", account());
    rig.check(account().into()).await;
    rig.plugin.create(&rig.call, account().into(), true).await.unwrap();
    assert!(
        plain_failure(rig.plugin.delete(&rig.call, rig.stored()).await).contains("not known yet")
    );
    assert_eq!(rig.server.count(""), 0);
}
