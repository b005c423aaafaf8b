//! A key that kubectl added to a Secret or a ConfigMap is data: the program has no copy of it.

use super::holders::{PASSWORD, add_password};
use super::*;
use crate::harness::{Change, Failed};

const KINDS: [&str; 2] = ["Secret", "ConfigMap"];

/// Values of the key `user`, which the program declares. They are base64, as a Secret needs.
const FIRST_USER: &str = "YWxpY2U=";
const SECOND_USER: &str = "Ym9i";

/// An empty `name` leaves the object to be auto-named.
fn login(kind: &str, name: &str, user: &str) -> Value {
    objects::object("v1", kind, name).with(json!({"data": {"user": user}}))
}

/// Creates the object, and then adds the password with kubectl.
fn create_and_add_password(bed: &Bed, inputs: Value) -> (Resource, Original<'_>) {
    let resource = new_run(bed).resource("login");
    resource.up(inputs).unwrap();
    let created = resource.state().outputs;
    add_password(bed, &created);
    (resource, Original::of(bed, &created))
}

#[test]
fn a_secret_without_data_keeps_a_password_when_the_program_changes_a_label() {
    let bed = Bed::new();
    let secrets = ["plain", "ignoring"]
        .map(|name| objects::object("v1", "Secret", name).annotated("team", "shop"));
    let program_with = |[plain, ignoring]: &[Value; 2]| {
        let ignoring = with_options(&declared(ignoring), json!({"ignoreChanges": ["data"]}));
        program(json!({"plain": declared(plain), "ignoring": ignoring}))
    };
    let stack = Stack::yaml(&bed, &program_with(&secrets));
    stack.up().ok();
    let originals = secrets.each_ref().map(|secret| {
        add_password(&bed, secret);
        Original::of(&bed, secret)
    });

    stack.program(&program_with(&secrets.each_ref().map(with_new_label)));
    let outcome = stack.up();
    let live_secrets = originals.each_ref().map(Original::assert_kept);
    assert_eq!(live_secrets.each_ref().map(|live| &live["data"]["password"]), [PASSWORD; 2]);
    assert_eq!(outcome.ok().changes(), ["update ignoring", "update plain"]);
    live_secrets.iter().for_each(assert_has_new_label);
    assert!(!outcome.output().contains(PASSWORD), "{}", outcome.output());
}

#[test]
fn the_guard_holds_for_a_key_that_an_imported_secret_only_has_through_ignore_changes() {
    let bed = Bed::new();
    let secret = objects::object("v1", "Secret", "login");
    bed.apply(secret.clone().annotated("team", "shop"));
    add_password(&bed, &secret);
    let original = Original::of(&bed, &secret);
    let guarded = declared(&secret.annotated("pulumi.com/guardData", "true"));
    let login = with_options(&guarded, json!({"ignoreChanges": ["data"]}));
    let stack = Stack::yaml(&bed, &program(json!({"login": login})));
    stack.import("kubernetes:core/v1:Secret", "login", &format!("{}/login", bed.namespace)).ok();
    stack.up().ok();

    let outcome = stack.destroy();
    assert_eq!(original.assert_kept()["data"]["password"], PASSWORD);
    assert!(outcome.output().contains("guardData is true"), "{}", outcome.output());
}

/// An object that was created without any field has no field managers, so the server does not record kubectl's either.
/// At the next apply it gives the key to the manager `before-first-apply`.
#[test]
fn updates_leave_a_key_that_was_added_to_an_object_without_field_managers() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let empty = objects::object("v1", kind, "login");
        let (resource, original) = create_and_add_password(&bed, empty.clone());
        for inputs in [with_new_label(&empty), empty] {
            assert_eq!(in_new_run(&bed, &resource).up(inputs).unwrap(), Change::Update);
            assert_eq!(original.assert_kept()["data"], json!({"password": PASSWORD}));
        }
    });
}

#[test]
fn an_update_leaves_an_added_key_with_or_without_a_refresh() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let inputs = login(kind, "login", FIRST_USER);
        let (resource, original) = create_and_add_password(&bed, inputs.clone());
        let both_keys = json!({"user": FIRST_USER, "password": PASSWORD});

        let change = in_new_run(&bed, &resource).up(with_new_label(&inputs)).unwrap();
        assert_eq!(original.assert_kept()["data"], both_keys);
        assert_eq!(change, Change::Update);

        in_new_run(&bed, &resource).refresh().unwrap();
        assert_eq!(in_new_run(&bed, &resource).up(inputs).unwrap(), Change::Update);
        assert_eq!(original.assert_kept()["data"], both_keys);
    });
}

#[test]
fn new_data_updates_an_object_of_fixed_name_in_place_if_it_has_an_added_key() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let (resource, original) = create_and_add_password(&bed, login(kind, "login", FIRST_USER));

        let changed = login(kind, "login", SECOND_USER);
        let (planned, _) = in_new_run(&bed, &resource).preview(changed.clone()).unwrap();
        let made = in_new_run(&bed, &resource).up(changed.clone()).unwrap();
        assert_eq!(
            original.assert_kept()["data"],
            json!({"user": SECOND_USER, "password": PASSWORD})
        );
        assert_eq!([planned, made], [Change::Update; 2]);
        assert_eq!(in_new_run(&bed, &resource).up(changed).unwrap(), Change::Same);
    });
}

#[test]
fn new_data_is_refused_for_an_immutable_object_that_has_an_added_key() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let (resource, original) = create_and_add_password(&bed, login(kind, "login", FIRST_USER));
        let immutable = |user| login(kind, "login", user).with(json!({"immutable": true}));
        in_new_run(&bed, &resource).up(immutable(FIRST_USER)).unwrap();
        assert_replaced_only_with_the_guard_off(&resource, &original, &immutable(SECOND_USER));
    });
}

#[test]
fn new_data_is_refused_for_an_auto_named_object_that_has_an_added_key() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let (resource, original) = create_and_add_password(&bed, login(kind, "", FIRST_USER));
        assert_replaced_only_with_the_guard_off(
            &resource,
            &original,
            &login(kind, "", SECOND_USER),
        );
    });
}

#[track_caller]
fn assert_replaced_only_with_the_guard_off(
    resource: &Resource,
    original: &Original,
    changed: &Value,
) {
    let bed = original.bed;
    let refusal = in_new_run(bed, resource).preview(changed.clone()).failed(&["password", WAY_OUT]);
    assert!(!refusal.message.contains(PASSWORD), "{refusal:?}");
    in_new_run(bed, resource).up(changed.clone()).failed(&["password", WAY_OUT]);
    assert_eq!(original.assert_kept()["data"], json!({"user": FIRST_USER, "password": PASSWORD}));

    assert_eq!(in_new_run(bed, resource).up(Guard::Off.set_on(changed)).unwrap(), Change::Replace);
    original.assert_deleted();
}

#[test]
fn a_replacement_goes_ahead_once_the_program_declares_the_added_key() {
    for_each_case(KINDS, |kind| {
        let bed = Bed::new();
        let (resource, original) = create_and_add_password(&bed, login(kind, "", FIRST_USER));
        let declaring = login(kind, "", SECOND_USER).with(json!({"data": {"password": PASSWORD}}));
        assert_eq!(in_new_run(&bed, &resource).up(declaring).unwrap(), Change::Replace);
        original.assert_deleted();
    });
}
