use k8s::object::{Json, Object};
use serde_json::json;

use super::*;
use crate::manifest::read_value;
use crate::options::Propagation;

fn yaml(text: &str) -> Json {
    read_value("", text).unwrap()
}

fn object(api_version: &str, kind: &str, name: &str, fields: &str) -> Json {
    let mut object = yaml(&format!("{{apiVersion: {api_version}, kind: {kind}, {fields}}}"));
    object["metadata"]["name"] = name.into();
    object["metadata"]["uid"] = format!("uid-{name}").into();
    if k8s::kinds::scope(&object.gvk().unwrap()) != Some(k8s::kinds::Scope::Cluster) {
        object["metadata"]["namespace"] = "shop".into();
    }
    object
}

fn claim(name: &str) -> Json {
    let spec = "spec: {volumeName: pv, resources: {requests: {storage: 1Gi}}}";
    object("v1", "PersistentVolumeClaim", name, spec)
}

fn unbound_claim(name: &str) -> Json {
    let mut claim = claim(name);
    claim["spec"]["volumeName"] = Json::Null;
    claim
}

fn owned_by(mut object: Json, owner: &str) -> Json {
    object["metadata"]["ownerReferences"] = json!([{"uid": format!("uid-{owner}")}]);
    object
}

fn with_managers(mut object: Json, entries: &[(&str, &str, &str)]) -> Json {
    let entry = |(manager, operation, fields): &(&str, &str, &str)| json!({"manager": manager, "operation": operation, "fieldsV1": yaml(fields)});
    object["metadata"]["managedFields"] = entries.iter().map(entry).collect();
    object
}

/// The StatefulSet `db` with three replicas, the claim template `data` and this retention policy.
fn stateful_set(policy: &str) -> Json {
    let spec = format!(
        "spec: {{replicas: 3, volumeClaimTemplates: [{{metadata: {{name: data}}}}], \
         persistentVolumeClaimRetentionPolicy: {{{policy}}}}}"
    );
    object("apps/v1", "StatefulSet", "db", &spec)
}

fn claims_of_set() -> Vec<Json> {
    ["data-db-0", "data-db-1", "data-db-2", "data-db-old-0"].map(claim).into()
}

/// What a mutation would do, with `PersistentVolumeClaim shop/<name> (1Gi)` cut down to the name.
fn loss(mutation: Mutation, live: &Json, found: &[Json], guard: Guard) -> String {
    let found: Vec<_> = found.iter().collect();
    let loss = mutation.stake(live).and_then(|stake| stake.loss(live, &found, guard));
    assert!(loss.is_none() || can_hold_data(&live.gvk().unwrap()));
    let words = loss.map_or("nothing".into(), |loss| loss.to_string());
    words.replace("PersistentVolumeClaim shop/", "").replace(" (1Gi)", "")
}

const DELETE: Mutation = Mutation::Delete { propagation: Propagation::Foreground, declared: &[] };

#[test]
fn the_cause_and_the_option_decide() {
    let loss = || Loss::deletion_of("data".into());
    let (name, leave, refuse) =
        (Verdict::ProceedAndName(loss()), Verdict::LeaveData(loss()), Verdict::Refuse(loss()));
    for (cause, when_unset, when_on) in [
        (Cause::Requested, &name, &refuse),
        (Cause::Replacement, &refuse, &refuse),
        (Cause::SideEffect, &leave, &refuse),
        (Cause::UnforeseenSideEffect, &leave, &leave),
    ] {
        for (guard, expected) in
            [(Guard::Unset, when_unset), (Guard::On, when_on), (Guard::Off, &Verdict::Proceed)]
        {
            assert_eq!(&judge(Some(loss()), cause, guard), expected, "{cause:?} {guard:?}");
            assert_eq!(judge(None, cause, guard), Verdict::Proceed);
            assert_eq!(is_loss_decisive(cause, guard), [&leave, &refuse].contains(&expected));
        }
    }
}

#[test]
fn a_delete_loses_what_goes_with_the_object() {
    let mut going = claim("going");
    going["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into();
    let namespace = object("v1", "Namespace", "shop", "");
    let volume = |spec| object("v1", "PersistentVolume", "pv", spec);
    let crd = "spec: {group: a.io, names: {kind: Widget}, versions: [{name: v1, served: true}]}";
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "widgets.a.io", crd);
    let database = object("a.io/v1", "Widget", "main", "");
    let of_operator = vec![
        owned_by(claim("direct"), "main"),
        owned_by(claim("indirect"), "db"),
        owned_by(stateful_set(""), "main"),
        owned_by(claim("foreign"), "other"),
    ];
    for (live, found, expected) in [
        (claim("data"), vec![], "delete data"),
        (unbound_claim("data"), vec![], "nothing"),
        (going.clone(), vec![], "nothing"),
        (
            volume("spec: {claimRef: {name: a}, capacity: {storage: 1Gi}}"),
            vec![],
            "delete PersistentVolume pv",
        ),
        (volume("spec: {}"), vec![], "nothing"),
        (namespace.clone(), vec![claim("a"), unbound_claim("b"), going], "delete a"),
        (namespace, vec![], "nothing"),
        (
            stateful_set("whenDeleted: Delete"),
            claims_of_set(),
            "delete data-db-0, data-db-1, data-db-2",
        ),
        (stateful_set("whenDeleted: Retain"), claims_of_set(), "nothing"),
        (crd.clone(), vec![database.clone()], "delete Widget shop/main"),
        (crd, vec![], "nothing"),
        (database.clone(), of_operator, "delete direct, indirect"),
        (database, claims_of_set(), "nothing"),
        (object("apps/v1", "Deployment", "web", ""), claims_of_set(), "nothing"),
    ] {
        assert_eq!(loss(DELETE, &live, &found, Guard::Unset), expected, "{live}");
    }
    assert_eq!(loss(DELETE, &unbound_claim("data"), &[], Guard::On), "delete data");
    let orphaning = Mutation::Delete { propagation: Propagation::Orphan, declared: &[] };
    let set = stateful_set("whenDeleted: Delete");
    assert_eq!(loss(orphaning, &set, &claims_of_set(), Guard::Unset), "nothing");
}

#[test]
fn a_new_name_for_a_set_or_for_its_template_leaves_its_claims_behind() {
    let (live, claims) = (stateful_set(""), [claim("data-db-0")]);
    let renamed_template = yaml("spec: {volumeClaimTemplates: [{metadata: {name: disk}}]}");
    let left = "start on empty volumes, and leave data-db-0 unused";
    for (namesake, expected) in
        [(None, left), (Some(&renamed_template), left), (Some(&live), "nothing")]
    {
        let replace =
            Mutation::Replace { propagation: Propagation::Foreground, declared: &[], namesake };
        assert_eq!(loss(replace, &live, &claims, Guard::Unset), expected);
    }
}

#[test]
fn a_write_that_scales_a_set_down_is_seen_in_every_form_and_can_be_mended() {
    use WriteForm::{MergePatch, Whole};
    let apply = WriteForm::Apply { manager: "own" };
    let policy = "persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}";
    let two = "delete data-db-1, data-db-2";
    // The owner of `replicas`, the form, the body's `spec`, the loss, and `replicas` in the mended body.
    for (owner, form, spec, expected, mended) in [
        ("own", apply, format!("replicas: 1, {policy}"), two, json!(3)),
        ("kubectl", apply, format!("replicas: 1, {policy}"), two, json!(null)),
        ("own", apply, policy.into(), two, json!(3)),
        ("kubectl", apply, policy.into(), "nothing", json!(null)),
        ("own", apply, format!("replicas: 4, {policy}"), "nothing", json!(null)),
        ("own", MergePatch, "replicas: 2".into(), "delete data-db-2", json!(null)),
        ("own", MergePatch, "replicas: null".into(), two, json!(null)),
        ("own", MergePatch, "ordinals: {start: 1}".into(), "delete data-db-0", json!(null)),
        ("own", MergePatch, "template: {}".into(), "nothing", json!(null)),
        ("own", Whole, policy.into(), two, json!(3)),
        ("own", Whole, "replicas: 1".into(), "nothing", json!(null)),
    ] {
        let entry = (owner, "Apply", "{f:spec: {f:replicas: {}}}");
        let live = with_managers(stateful_set("whenScaled: Delete"), &[entry]);
        let body = yaml(&format!("spec: {{{spec}}}"));
        let write = Write { form, body: &body, declared_before: &[] };
        assert_eq!(
            loss(Mutation::Write(write), &live, &claims_of_set(), Guard::Unset),
            expected,
            "{spec}"
        );
        if let Some(stake) = Mutation::Write(write).stake(&live) {
            let body = write.sparing(&live, &stake);
            assert_eq!(body["spec"]["replicas"], mended, "{spec}");
            assert_eq!(
                Mutation::Write(Write { body: &body, ..write }).stake(&live),
                None,
                "{spec}"
            );
        }
    }
}

#[test]
fn only_a_program_that_lowers_its_replicas_asks_for_a_scale_down() {
    let live = stateful_set("whenScaled: Delete");
    for (before, now, is_requested) in [
        ("replicas: 3", "replicas: 1", true),
        ("replicas: 2", "replicas: 1", true),
        ("replicas: 3", "replicas: 3, ordinals: {start: 1}", true),
        ("replicas: 1", "replicas: 1", false),
        ("replicas: 1", "replicas: 2", false),
        ("replicas: 3", "", false),
        ("", "replicas: 1", false),
    ] {
        let [before, body] = [before, now].map(|spec| yaml(&format!("spec: {{{spec}}}")));
        let write = Write { form: WriteForm::Whole, body: &body, declared_before: &[&before] };
        assert_eq!(write.is_requested(&live), is_requested, "from {before} to {body}");
    }
}

#[test]
fn a_key_that_kubectl_added_outlasts_a_write_unless_the_program_had_it() {
    use WriteForm::{MergePatch, Whole};
    let bare = object("v1", "Secret", "login", "data: {user: YQ==, password: Yg==}");
    let managed = with_managers(
        bare.clone(),
        &[
            ("own", "Apply", "{f:data: {}}"),
            ("kubectl-patch", "Update", "{f:data: {f:password: {}}}"),
        ],
    );
    let lost = r#"delete the key "password" that kubectl added to Secret shop/login"#;
    for live in [&managed, &bare] {
        for (form, before, body, expected) in [
            (MergePatch, "data: {user: a}", "data: null", lost),
            (MergePatch, "data: {user: a}", "data: {password: null}", lost),
            (MergePatch, "data: {user: a}", "data: {user: null}", "nothing"),
            (MergePatch, "stringData: {user: a, password: b}", "data: null", "nothing"),
            (Whole, "data: {user: a}", "data: {user: a}", lost),
            (Whole, "data: {user: a}", "stringData: {password: b}", "nothing"),
        ] {
            let (before, body) = (yaml(before), yaml(body));
            let write = Write { form, body: &body, declared_before: &[&before] };
            assert_eq!(loss(Mutation::Write(write), live, &[], Guard::Unset), expected, "{body}");
            if let Some(stake) = Mutation::Write(write).stake(live) {
                let body = write.sparing(live, &stake);
                assert_eq!(Mutation::Write(Write { body: &body, ..write }).stake(live), None);
            }
        }
    }
    let write = Write { form: MergePatch, body: &yaml("data: null"), declared_before: &[] };
    let stake = Mutation::Write(write).stake(&managed).unwrap();
    assert_eq!(write.sparing(&managed, &stake), yaml("data: {user: null}"));
    assert_eq!(loss(DELETE, &managed, &[], Guard::Unset), lost);
}
