//! What must hold after a run. Each function is one check, and is pure.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use testbed::Outcome;

use crate::cluster::{self, Datum, Snapshot};
use crate::engine::Report;
use crate::manifests::{self, SECRET_PREFIX, Site, Spelling};
use crate::oracle::{self, Failure};
use crate::program::{Home, Item, NamespaceSource, Presence, Program};

/// A check that did not hold.
#[derive(Clone, Debug)]
pub struct Violation {
    /// The same for each violation of one check, so that shrinking stays with one fault.
    pub rule: &'static str,
    pub detail: String,
}

pub type Checked = Result<(), Violation>;

pub fn ensure(holds: bool, rule: &'static str, detail: impl FnOnce() -> String) -> Checked {
    if holds { Ok(()) } else { Err(Violation { rule, detail: detail() }) }
}

pub fn no_data_is_lost(before: &Snapshot, after: &Snapshot, may_lose: &[Datum]) -> Checked {
    let remaining = after.data();
    let is_among =
        |data: &[Datum], datum: &Datum| data.iter().any(|other| other.identity == datum.identity);
    let mut lost = before.data();
    lost.retain(|datum| !is_among(&remaining, datum) && !is_among(may_lose, datum));
    ensure(lost.is_empty(), "no data goes that the program did not ask to lose", || {
        format!("lost: {lost:#?}")
    })
}

pub fn objects_stay(
    before: &Snapshot,
    after: &Snapshot,
    items: &[Item],
    rule: &'static str,
) -> Checked {
    for object in items.iter().flat_map(|item| before.objects_of(*item)) {
        let stays = after.lasting().any(|other| cluster::uid(other) == cluster::uid(object));
        ensure(stays, rule, || format!("{} was deleted", cluster::describe(object)))?;
    }
    Ok(())
}

/// Each claim of the database has the program's size, and no pod of it was restarted.
pub fn volumes_grew_under_the_pods(
    program: &Program,
    before: &Snapshot,
    after: &Snapshot,
) -> Checked {
    const RULE: &str = "a growth expands each claim and keeps each pod";
    let size = format!("{}Gi", program.database.gibibytes);
    let sets = after.objects_of(Item::Database);
    for object in after.lasting().filter(|object| object["kind"] == "PersistentVolumeClaim") {
        let is_of_database = cluster::replica_of_claim(object)
            .is_some_and(|(name, _)| sets.iter().any(|set| cluster::name(set) == name));
        let capacity = &object["status"]["capacity"]["storage"];
        ensure(!is_of_database || *capacity == size, RULE, || {
            format!("{} has {capacity}, and not {size}", cluster::describe(object))
        })?;
    }
    let is_database_pod = |object: &&Value| {
        object["kind"] == "Pod" && object["metadata"]["labels"]["app"] == "database"
    };
    for pod in before.lasting().filter(is_database_pod) {
        let stays = after.lasting().any(|other| cluster::uid(other) == cluster::uid(pod));
        ensure(stays, RULE, || format!("{} was deleted", cluster::describe(pod)))?;
    }
    Ok(())
}

pub fn no_secret_is_in_clear(outcome: &Outcome, state: &str) -> Checked {
    let forms = [SECRET_PREFIX.to_owned(), BASE64_STANDARD.encode(SECRET_PREFIX)];
    let (output, events) = (outcome.output(), format!("{:#}", json!(outcome.events)));
    for (place, text) in [("state", state), ("output", &output), ("engine's events", &events)] {
        let leak = forms.iter().find_map(|form| text.find(form));
        ensure(leak.is_none(), "no secret is in clear", || {
            let end = text.ceil_char_boundary(leak.unwrap_or_default() + 40);
            let start = text.floor_char_boundary(end.saturating_sub(3000));
            format!("in the {place}, at the end of: {}", &text[start..end])
        })?;
    }
    Ok(())
}

pub fn succeeds(outcome: &Outcome) -> Checked {
    ensure(outcome.success, "a run that should come up does", || outcome.errors().join("\n"))
}

pub fn fails(outcome: &Outcome, failure: &Failure) -> Checked {
    ensure(!outcome.success, "a run that must be refused fails", || {
        format!("expected {failure:?}")
    })?;
    let output = outcome.output();
    for text in &failure.says {
        ensure(output.contains(text), "a refusal says why", || format!("it lacks {text:?}"))?;
    }
    Ok(())
}

pub fn finds_drift(outcome: &Outcome) -> Checked {
    let is_found = !outcome.success && outcome.output().contains("no changes were expected");
    ensure(is_found, "an edit by kubectl is drift", || format!("it had {:?}", outcome.changes()))
}

pub fn finds_no_drift(outcome: &Outcome) -> Checked {
    ensure(outcome.success, "what a controller adds is no drift", || {
        format!("it had {:?}", outcome.changes())
    })
}

pub fn writes_nothing(report: &Report, rule: &'static str) -> Checked {
    ensure(report.writes.is_empty(), rule, || format!("it sent {:#?}", report.writes))
}

pub fn does_nothing(report: &Report) -> Checked {
    const RULE: &str = "a second up does nothing";
    let changes = report.outcome.changes();
    ensure(report.outcome.success, RULE, || "it failed".to_owned())?;
    ensure(changes.is_empty(), RULE, || format!("it did {changes:?}"))?;
    writes_nothing(report, RULE)
}

/// The engine took the steps of the preview, and the preview has a word about each object that changed.
pub fn preview_named_what_up_did(
    preview: &Outcome,
    up: &Outcome,
    before: &Snapshot,
    after: &Snapshot,
) -> Checked {
    const RULE: &str = "the preview names what up does";
    let (planned, done) = (preview.changes(), up.changes());
    ensure(planned == done, RULE, || format!("the preview had {planned:?}, and up did {done:?}"))?;

    let said = format!("{}\n{}", planned.join("\n"), messages(preview).join("\n"));
    // The preview of an install or an uninstall does not list the Release's objects.
    let covers_whole_release =
        planned.iter().any(|change| change.contains(" release") && !change.starts_with("update"));
    for item in Item::ALL {
        let has_changed = fingerprints(before, item) != fingerprints(after, item);
        let is_named = said.contains(item.name()) || covers_whole_release;
        ensure(!has_changed || is_named, RULE, || {
            format!("{item:?} changed, but the preview said:\n{said}")
        })?;
    }
    Ok(())
}

/// What tells a changed object from one whose status or field managers have moved on.
fn fingerprints(cluster: &Snapshot, item: Item) -> Vec<Value> {
    let fingerprint = |object: &Value| {
        let metadata = &object["metadata"];
        json!([
            metadata["uid"],
            metadata["labels"]["edition"],
            object["data"],
            object["spec"]["template"],
            object["spec"]["replicas"]
        ])
    };
    cluster.objects_of(item).into_iter().map(fingerprint).collect()
}

fn messages(outcome: &Outcome) -> Vec<&str> {
    outcome.events.iter().filter_map(|event| event["diagnosticEvent"]["message"].as_str()).collect()
}

/// `replicas` takes the place of the program's number for the database.
pub fn cluster_matches_program(
    site: &Site,
    program: &Program,
    replicas: Option<u32>,
    cluster: &Snapshot,
) -> Checked {
    const RULE: &str = "the cluster matches the program";
    if let Some(about) = cluster.find("ConfigMap", "about-release") {
        let wanted = if program.release_has_values { "release" } else { "none" };
        ensure(about["data"]["fullName"] == wanted, RULE, || {
            format!("the Release has rendered {}, and not {wanted:?}", about["data"]["fullName"])
        })?;
    }
    let mut spelling = Spelling::plain(site, program);
    if let Some(settings) = cluster.objects_of(Item::Settings).first() {
        spelling.settings_name = cluster::name(settings).to_owned();
    }
    for item in Item::ALL {
        let objects = cluster.objects_of(item);
        let wanted_count = match program.item(item).presence {
            Presence::Declared => 1,
            Presence::Absent => 0,
            Presence::LeftBehind => continue,
        };
        ensure(objects.len() == wanted_count, RULE, || {
            format!("{item:?} has {} objects", objects.len())
        })?;
        let Some(live) = objects.first().filter(|_| !program.is_only_installed(item)) else {
            continue;
        };
        let mut wanted = manifests::object(site, program, item, &spelling);
        if let (Item::Database, Some(replicas)) = (item, replicas) {
            wanted["spec"]["replicas"] = replicas.into();
        }
        if let Some(difference) = first_difference(&wanted, &as_declared(item, live), "") {
            return Err(Violation {
                rule: RULE,
                detail: format!("{item:?} differs at {difference}"),
            });
        }
    }

    let patch_value = manifests::patch_value(program);
    let shared = cluster.find("ConfigMap", "shared").map(|shared| &shared["data"]["ours"]);
    let web =
        cluster.objects_of(Item::Web).first().map(|web| &web["metadata"]["annotations"]["ours"]);
    for (found, is_patched) in
        [(shared, program.patches.are_declared), (web, program.patches_web())]
    {
        let found = found.and_then(Value::as_str);
        let wanted = is_patched.then_some(patch_value.as_str());
        ensure(found == wanted, RULE, || format!("a Patch's field is {found:?}, not {wanted:?}"))?;
    }
    Ok(())
}

/// The live object, with the fields that the server does not give back as they were written.
fn as_declared(item: Item, live: &Value) -> Value {
    let mut object = live.clone();
    object["apiVersion"] = item.api_version().into();
    if item == Item::Login {
        object["stringData"] = json!({"VALUE": cluster::value_of_key(live, "VALUE")});
    }
    object
}

/// A map may have more fields than are wanted. A list must have just the wanted elements.
fn first_difference(wanted: &Value, live: &Value, path: &str) -> Option<String> {
    match (wanted, live) {
        (Value::Object(fields), _) => fields
            .iter()
            .find_map(|(key, field)| first_difference(field, &live[key], &format!("{path}.{key}"))),
        (Value::Array(wanted), Value::Array(live)) if wanted.len() == live.len() => wanted
            .iter()
            .zip(live)
            .find_map(|(wanted, live)| first_difference(wanted, live, &format!("{path}[]"))),
        _ => (wanted != live).then(|| format!("{path}: {live}, and not {wanted}")),
    }
}

fn says_that_it_stays(warnings: &[String], name: &str) -> bool {
    warnings.iter().any(|warning| {
        let says_so =
            warning.contains("stays on the cluster") || warning.contains("stay on the cluster");
        says_so && warning.contains(name)
    })
}

pub fn warns_that_it_stays(warnings: &[String], item: Item) -> Checked {
    ensure(says_that_it_stays(warnings, item.name()), "a run warns of what it leaves", || {
        format!("no warning says that {item:?} stays on the cluster: {warnings:#?}")
    })
}

/// `was_killed` says that the warnings of one run may have been lost.
pub fn destroy_left_only_what_it_warned_of(
    program: &Program,
    cluster: &Snapshot,
    warnings: &[String],
    was_killed: bool,
) -> Checked {
    const RULE: &str = "a destroy leaves only what it warned of";
    let needs_no_warning = |item: Item| {
        let declaration = program.item(item);
        let is_kept = oracle::is_kept_in_destroy(program, item);
        // In a Chart, `keep` is the engine's `retainOnDelete`. What is in `crds/` is no part of a release.
        (is_kept && declaration.home == Home::Chart)
            || program.is_only_installed(item)
            || (was_killed && (is_kept || declaration.presence == Presence::LeftBehind))
    };
    for object in cluster.lasting() {
        let is_excused = match (cluster::text(&object["kind"]), cluster::replica_of_claim(object)) {
            // These stay with their workload or their CRD, which must be named itself.
            ("Pod" | "Widget", _) => true,
            ("Namespace", _) => program.namespace != NamespaceSource::Created || was_killed,
            ("PersistentVolumeClaim", Some((set, _))) => {
                !program.database.deletes_claims_when_deleted
                    || cluster.find("StatefulSet", &set).is_some()
            }
            _ => {
                cluster::name(object) == "shared"
                    || cluster::item_of(object).is_some_and(needs_no_warning)
            }
        };
        ensure(is_excused || says_that_it_stays(warnings, cluster::name(object)), RULE, || {
            format!("{} is left, and the warnings are {warnings:#?}", cluster::describe(object))
        })?;
    }
    let is_patched = cluster
        .find("ConfigMap", "shared")
        .is_some_and(|shared| shared["data"]["ours"].is_string());
    ensure(!is_patched, RULE, || "the Patch's field is left".to_owned())
}
