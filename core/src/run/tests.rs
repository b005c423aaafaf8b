//! Each table has the calls that the engine makes, in its order, and what the run then knows.

use k8s::object::{Gvk, ObjectRef};
use serde_json::json;

use super::*;

fn urn(name: &str) -> String {
    format!("urn:pulumi:test::app::kubernetes:core/v1:Thing::{name}")
}

fn namespace(name: &str) -> ObjectRef {
    ObjectRef::from_id(Gvk::new("v1", "Namespace"), name)
}

/// The PersistentVolumeClaim `shop/data`.
fn claim() -> ObjectRef {
    ObjectRef::from_id(Gvk::new("v1", "PersistentVolumeClaim"), "shop/data")
}

fn identity(manager: &str) -> ResourceIdentity {
    ResourceIdentity { manager: manager.into(), uid: Some("uid".into()), is_imported: false }
}

/// Plays calls such as `check ns; diff ns`, and gives what the last one turned out to be for.
///
/// A resource whose name starts with `ns` is the Namespace `shop`, and any other has the [`claim`].
/// `check-new` is a Check without old inputs, and may be followed by another name for the Namespace.
fn play(run: &mut RunState, calls: &str) -> String {
    let mut last = String::new();
    for call in calls.split(';') {
        let words: Vec<_> = call.split_whitespace().collect();
        let (name, urn) = (words[1], &urn(words[1]));
        let object = if name.starts_with("ns") { namespace("shop") } else { claim() };
        let mut inputs = Value::from(json!({"apiVersion": "v1", "kind": object.gvk.kind}));
        match words.get(2) {
            Some(new_name) if new_name.starts_with(name) => {
                inputs.set(&["__autoName"], (*new_name).into())
            }
            new_name => {
                inputs.set(&["metadata", "name"], new_name.copied().unwrap_or(&object.name).into())
            }
        }
        match words[0] {
            "check" | "check-new" => {
                run.on_check(urn, words[0] == "check");
                run.on_checked(urn, words[0] == "check", &inputs, Guard::Unset);
            }
            "diff" | "diff-replace" => {
                let kind = run.on_diff(urn, &inputs);
                run.note_stored(urn, StoredObject { object: object.clone(), is_imported: false });
                if words[0] == "diff-replace" {
                    run.note_replacement(urn, Replacement::Planned);
                } else if kind == DiffKind::Plan {
                    run.note_holder(object.key(), urn, Holding::Object(identity(name)));
                }
                last = format!("{kind:?}");
            }
            "ask" => {
                inputs.set(&["metadata"], Value::Unknown);
                last = format!("{:?}", run.on_diff(urn, &inputs));
            }
            "create" | "create-fails" | "create-flagged" => {
                let kind = run.on_step(urn, words[0] == "create-flagged");
                run.note_holder(object.key(), urn, Holding::Wanted);
                match (words[0], kind) {
                    ("create", _) => {
                        run.note_holder(object.key(), urn, Holding::Object(identity("new")))
                    }
                    (_, StepKind::Preview) => run.note_created_again(&object, &inputs),
                    _ => {}
                }
                if kind == StepKind::Real {
                    run.on_step_ended(urn, words[0] == "create");
                }
                last = format!("{kind:?}");
            }
            "delete" => {
                run.on_delete(urn);
                run.forget_holdings(urn);
                run.note_deleted(&object, &inputs);
            }
            other => panic!("no call is named {other}"),
        }
    }
    last
}

fn after(calls: &str) -> RunState {
    let mut run = RunState::default();
    play(&mut run, calls);
    run
}

#[test]
fn each_call_is_told_apart_by_those_before_it() {
    for (calls, expected) in [
        ("check a; diff a", "Plan"),
        ("diff a", "Refresh"),
        ("diff a; check a; diff a", "Plan"),
        ("check a; diff a; diff a", "Refresh"),
        ("check b; diff a", "Refresh"),
        ("check-new b; ask a", "Dependent"),
        ("check-new b; ask a; ask a", "Dependent"),
        // In a preview, a whole input of an ordinary Diff may be unknown.
        ("check a; ask a", "Plan"),
        ("check-new a; create a", "Real"),
        ("check-new a; create-flagged a", "Preview"),
        ("check a; diff a; create-flagged a", "Preview"),
        ("create-flagged a", "Skipped"),
        ("diff a; create-flagged a", "Skipped"),
        ("check-new b; ask a; create-flagged a", "Skipped"),
    ] {
        assert_eq!(play(&mut RunState::default(), calls), expected, "{calls}");
    }
}

#[test]
fn a_skipped_step_does_not_make_a_preview_of_the_run() {
    for (calls, is_preview, removal) in [
        ("check-new ns; create-flagged ns", true, Some(Removal::Deleted)),
        ("create-flagged ns", false, None),
        ("check-new a; create-fails a; create-flagged ns", false, None),
        ("check-new ns; create-flagged ns; check-new b; create-fails b", false, None),
    ] {
        let run = after(calls);
        assert_eq!(
            (run.is_preview(), run.planned_removal(&claim())),
            (is_preview, removal),
            "{calls}"
        );
    }
}

#[test]
fn a_dependent_goes_first_only_on_evidence_about_its_own_namespace() {
    for (calls, name, expected) in [
        // A new name, replaceOnChanges, replacementTrigger and --replace.
        ("check ns; diff-replace ns; check-new ns store", "shop", true),
        ("check ns; diff ns; check-new ns", "shop", true),
        ("check ns; check-new ns", "shop", true),
        ("check-new ns", "shop", true),
        ("check-new ns; ask a; ask b", "shop", true),
        ("check-new ns ns-11111111", "ns-22222222", true),
        ("check-new ns ns-11111111", "shop", false),
        ("check ns; diff-replace ns; check-new ns store", "store", false),
        ("check-new ns", "store", false),
        // The engine replaces something else, perhaps a resource of another provider.
        ("check ns", "shop", false),
        ("check ns; diff ns", "shop", false),
        ("check-new ns; check-new a", "shop", false),
        ("check-new ns; create ns", "shop", false),
        ("check-new ns; ask a; delete ns", "shop", false),
        ("create-flagged ns", "shop", false),
    ] {
        assert_eq!(after(calls).is_replacing_namespace(name), expected, "{calls}: {name}");
    }
}

#[test]
fn a_delete_learns_who_else_has_or_wants_its_object() {
    for (calls, has, wants) in [
        ("check old; diff old", false, false),
        // An import, under another URN.
        ("check new; diff new", true, false),
        ("diff new", false, false),
        // A rename without an alias, whose create fails or is skipped.
        ("check-new new; create-fails new", false, true),
        ("create-flagged new", false, true),
        // An upsert, under another URN or as the new half of a replacement.
        ("check-new new; create new", true, false),
        ("check-new old; create old", true, false),
        ("check-new old; create-fails old", false, false),
        // An alias together with a replacement: the Delete comes under the old URN.
        ("check new; diff new; check-new new", false, false),
        ("check-new new", false, false),
        ("check new; diff new; delete new", false, false),
    ] {
        let run = after(calls);
        let other = run.other_resource(&claim(), &urn("old"), Some(&identity("old")));
        let wanting = run.wanted_by_another(&claim(), &urn("old"));
        assert_eq!((other.is_some(), wanting.is_some()), (has, wants), "{calls}");
    }
}

#[test]
fn a_delete_learns_that_the_update_has_failed_elsewhere() {
    for (calls, has_failed) in [
        ("check-new a; create a", false),
        ("check-new a; create-fails a", true),
        ("create-flagged a", true),
        ("check-new a; create-flagged a", false),
        ("check-new old; create-fails old", false),
    ] {
        assert_eq!(after(calls).other_failed_step(&urn("old")).is_some(), has_failed, "{calls}");
    }
}

#[test]
fn a_replacement_is_known_only_where_the_calls_show_it() {
    for (calls, expected) in [
        ("check a; diff-replace a; check-new a", Some(Replacement::Planned)),
        ("check a; diff a; check-new a", Some(Replacement::ByEngine)),
        ("check a; check-new a", Some(Replacement::ByEngine)),
        ("check-new a", None),
        ("diff a; check-new a", None),
        ("check a; diff-replace a; check-new a; check a; diff a", None),
    ] {
        assert_eq!(after(calls).replacement(&urn("a")), expected, "{calls}");
    }
}

#[test]
fn a_namespace_knows_of_the_claim_that_the_program_keeps_in_it() {
    for (calls, stays) in [
        ("check a; diff a", true),
        ("check-new a; create a", true),
        ("diff a", false),
        ("check a; diff a; delete a", false),
        ("check a; diff-replace a; check-new a", false),
    ] {
        assert_eq!(
            after(calls).staying_in_namespace("shop", &urn("ns")).is_some(),
            stays,
            "{calls}"
        );
    }
}

#[test]
fn the_hooks_of_a_chart_are_found_by_the_prefix_of_their_names() {
    let object = |kind, id| ObjectRef::from_id(Gvk::new("v1", kind), id);
    let account = object("ServiceAccount", "shop/system:migrate");
    let hook = PassiveHook {
        object: account.clone(),
        inputs: Value::Null,
        manager: "m".into(),
        exists: false,
    };
    let mut run = RunState::default();
    run.note_passive_hook(&urn("app:shop/system:migrate"), &account, hook);
    for (name, job, found) in [
        ("app:shop/migrate", "shop/migrate", 1),
        ("app:shop/migrate", "moved/migrate", 1),
        ("other:shop/migrate", "shop/migrate", 0),
    ] {
        assert_eq!(run.passive_hooks_missing_before(&urn(name), &object("Pod", job)).len(), found);
    }
}
