//! The Job that comes between the config and `Web`. Its runs are counted by its events, which outlast it.

use serde_json::{Value, json};
use testbed::Bed;

use crate::checks::{Checked, ensure};
use crate::cluster::{self, Snapshot};
use crate::manifests::Site;
use crate::program::{Item, Migration, Mistake, Program};

pub const RESOURCE_NAME: &str = "migrate";
/// The variable in which `Web` has the version of the migration that it needs.
pub const VARIABLE: &str = "SCHEMA";

fn job_name(version: u32) -> String {
    format!("migrate-{version}")
}

/// The Job is outside the items' namespace, so that a replacement of that is no reason to run it again.
pub fn job(site: &Site, program: &Program, migration: Migration) -> Value {
    let must_fail = program.mistake == Some(Mistake::FailingMigration);
    let image = if must_fail { "testbed/crash" } else { "testbed/complete" };
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": image}]});
    let mut job = json!({
        "metadata": {
            "name": job_name(migration.version),
            "namespace": site.outside_namespace,
            // A new label is an update of the Job that must not run it again.
            "labels": {"image": format!("v{}", program.image)},
        },
        "spec": {"backoffLimit": 0, "template": {"spec": pod}},
    });
    if migration.has_time_to_live {
        job["spec"]["ttlSecondsAfterFinished"] = 3600.into();
    }
    job
}

/// Deletes the Job of a settled stack, as the cluster will once its time to live is over.
pub fn let_time_to_live_pass(bed: &Bed, program: &Program) {
    let Some(migration) = program.migration.filter(|migration| migration.has_time_to_live) else {
        return;
    };
    let name = job_name(migration.version);
    if bed.get("batch/v1", "Job", &name).is_some() {
        bed.delete("batch/v1", "Job", &name);
        testbed::until("the Job to go", || bed.get("batch/v1", "Job", &name).is_none());
    }
}

/// The name of a Job, once for each of its objects that has completed.
fn completed_jobs(bed: &Bed) -> Vec<String> {
    let mut jobs = bed.list("batch/v1", "Job");
    jobs.retain(|job| job["status"]["succeeded"] == 1);
    let mut events = bed.list("v1", "Event");
    events.retain(|event| event["reason"] == "Completed");
    let of_events = events.iter().map(|event| &event["involvedObject"]);
    let identities = jobs.iter().map(|job| &job["metadata"]).chain(of_events);
    let mut completed: Vec<_> =
        identities.map(|job| (cluster::text(&job["name"]), cluster::text(&job["uid"]))).collect();
    completed.sort();
    completed.dedup();
    completed.into_iter().map(|(name, _)| name.to_owned()).collect()
}

/// Holds after every run, however it has ended.
pub fn ran_once_and_before_rollout(bed: &Bed, cluster: &Snapshot) -> Checked {
    let completed = completed_jobs(bed);
    let has_repeat = completed.windows(2).any(|pair| pair[0] == pair[1]);
    ensure(!has_repeat, "a migration runs once", || {
        format!("these have completed: {completed:?}")
    })?;
    for web in cluster.objects_of(Item::Web) {
        let variables = cluster::elements(&web["spec"]["template"]["spec"]["containers"][0]["env"]);
        let Some(needed) = variables.iter().find(|variable| variable["name"] == VARIABLE) else {
            continue;
        };
        let version = cluster::text(&needed["value"]).parse().expect("the version is a number");
        ensure(completed.contains(&job_name(version)), "a migration precedes its rollout", || {
            format!("Web needs version {version}, and these have completed: {completed:?}")
        })?;
    }
    Ok(())
}

/// Holds after an update whose migration has failed.
pub fn web_is_untouched(before: &Snapshot, after: &Snapshot) -> Checked {
    let templates = |cluster: &Snapshot| -> Vec<Value> {
        cluster.objects_of(Item::Web).iter().map(|web| web["spec"]["template"].clone()).collect()
    };
    ensure(templates(before) == templates(after), "a failed migration stops the rollout", || {
        format!("the pod template of Web is now {}", json!(templates(after)))
    })
}
