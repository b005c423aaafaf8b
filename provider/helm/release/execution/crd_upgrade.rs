//! The option `upgradeCrds`, and the warning of a preview without it. Helm itself never changes what
//! it has created from a chart's `crds/` folder.

use std::collections::HashSet;
use std::fmt::Write;

use futures_util::future::try_join_all;
use k8s::key::ObjectKey;
use k8s::kinds;
use k8s::object::Json;
use provider_core::helm::crds::{body_to_apply, changed_paths, patch_without_webhook};
use provider_core::helm::objects::defined_group;
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::Operation;
use provider_core::safety::Guard;
use provider_core::suggest::some_of;

use super::PreviousObjects;
use crate::cluster::{Intent, Verb, WriteError, Writer};
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

/// How many objects, or fields of one, a message names.
const MAX_NAMED: usize = 10;

/// How the chart's `crds/` differ from the cluster's.
#[derive(Default)]
struct Differences {
    missing: Vec<ReleaseObject>,
    outdated: Vec<Outdated>,
}

/// An object of `crds/` that an apply would change.
struct Outdated {
    declared: ReleaseObject,
    live: Json,
    paths: Vec<String>,
}

impl Release<'_> {
    /// Applies the chart's `crds/`. It writes nothing unless the server takes all of the changes, and
    /// no custom resource loses a field by them.
    pub(super) async fn upgrade_crds(&self) -> Result<(), Failure> {
        let Differences { missing, outdated } = self.compare_crds().await?;
        let mut upgraded = Vec::new();
        for Outdated { declared, live, .. } in outdated {
            self.call.status(format!("Upgrading {}", declared.reference));
            let written = self.apply_crd(&declared, &live, false).await;
            written.map_err(|cause| Failure::cannot("update", &declared.reference, cause))?;
            if let Some(group) = defined_group(&live) {
                self.api().forget_schemas(group);
            }
            upgraded.push(declared);
        }
        self.create_crds(&missing).await?;
        self.wait_for_discovery(&upgraded).await
    }

    /// Says what `upgradeCrds` will change, or warns of what stays outdated without it. Gives the
    /// failure of the real operation, if that is certain.
    pub async fn preview_crds(&self, operation: Operation) -> Result<Option<Failure>, Failure> {
        let upgrades_crds = self.own_options().upgrade_crds;
        let mut differences = match self.compare_crds().await {
            Ok(differences) => differences,
            Err(failure) => return Ok(self.preview_failed_comparison(failure, upgrades_crds)),
        };
        let created =
            differences.missing.iter().filter(|_| upgrades_crds || operation == Operation::Install);
        let changed =
            differences.outdated.iter().filter(|_| upgrades_crds).map(|crd| &crd.declared);
        // A dry run changes no CRD, so the objects of its kind are tried against the old schema.
        for crd in created.chain(changed) {
            self.context.run.state().note_planned_write(self.call.urn(), &crd.reference);
        }
        if operation == Operation::Install {
            // The preview of an install lists these among the objects that it adds.
            differences.missing.clear();
        }
        if differences.missing.is_empty() && differences.outdated.is_empty() {
            return Ok(None);
        }
        if upgrades_crds {
            self.call.info(differences.as_plan(operation));
        } else {
            self.call.warn(differences.as_warning());
        }
        Ok(None)
    }

    /// Reports that the CRDs could not be compared, unless that shows that the real operation will fail.
    fn preview_failed_comparison(&self, failure: Failure, upgrades_crds: bool) -> Option<Failure> {
        let is_refused = matches!(&failure, Failure::Object { cause, .. } if cause.is_conclusive());
        let is_forbidden = failure.object_refusal().is_some_and(|it| it.is_unauthorized_verb());
        if upgrades_crds && is_refused && !is_forbidden {
            return Some(failure);
        }
        if is_refused && !is_forbidden {
            self.call.warn(format!(
                "The CRDs in the chart's crds/ folder differ from those on the cluster, and are not upgraded. \
                 With the option upgradeCrds, the update would fail: {failure}"
            ));
        } else if upgrades_crds {
            self.call.warn(format!("Cannot tell what upgradeCrds will change: {failure}"));
        } else {
            // As for Helm, an upgrade takes no right on CRDs, so lacking one is no cause for a warning.
            self.call.info(format!(
                "Cannot compare the chart's CRDs with those on the cluster: {failure}"
            ));
        }
        None
    }

    /// Keeps an upgrade from deleting a CRD that the chart has moved from `templates/` to `crds/`, and
    /// that `upgradeCrds` has just applied.
    pub async fn spare_upgraded_crds(&self, previous: &mut PreviousObjects) -> Result<(), Failure> {
        let had_crds = previous.base.iter().any(|old| kinds::is_crd(&old.reference.gvk));
        if had_crds && self.own_options().upgrade_crds {
            let crds = self.crds_to_install().await?;
            let keys: HashSet<_> = crds.iter().map(|crd| crd.reference.key()).collect();
            previous.base.retain(|old| !keys.contains(&old.reference.key()));
        }
        Ok(())
    }

    /// Reads the objects of `crds/`, and asks the server by dry runs what an apply would change.
    async fn compare_crds(&self) -> Result<Differences, Failure> {
        let mut crds = self.crds_to_install().await?;
        // Two subcharts may bring the same CRD. As in an install, the first one counts.
        let mut seen = HashSet::<ObjectKey>::new();
        crds.retain(|crd| seen.insert(crd.reference.key()));
        let found = self.find_all(&crds.iter().collect::<Vec<_>>()).await?;

        let mut differences = Differences::default();
        let mut dry_runs = Vec::new();
        for (declared, found) in crds.into_iter().zip(found) {
            match found {
                Some((_, live)) => dry_runs.push(self.compare_crd(declared, live)),
                None => differences.missing.push(declared),
            }
        }
        differences.outdated = try_join_all(dry_runs).await?.into_iter().flatten().collect();
        Ok(differences)
    }

    async fn compare_crd(
        &self,
        declared: ReleaseObject,
        live: Json,
    ) -> Result<Option<Outdated>, Failure> {
        let applied = self.apply_crd(&declared, &live, true).await;
        let applied =
            applied.map_err(|cause| Failure::cannot("update", &declared.reference, cause))?;
        let paths = changed_paths(&live, &applied);
        Ok((!paths.is_empty()).then_some(Outdated { declared, live, paths }))
    }

    /// The apply is forced, because Helm has created the object without server-side apply, and so
    /// each changed field would be a conflict.
    async fn apply_crd(
        &self,
        crd: &ReleaseObject,
        live: &Json,
        dry_run: bool,
    ) -> Result<Json, WriteError> {
        let call = &self.call_for_object(crd.options.timeout);
        let context = self.cluster_context(call);
        let resource = context.resolve(&crd.reference.gvk).await?;
        let manifest = &crd.body();
        let (verb, body) = match patch_without_webhook(manifest, live) {
            Some(patch) => (Verb::MergePatch, patch),
            None => (Verb::Apply { force: true }, body_to_apply(manifest, live)),
        };
        // Without `upgradeCrds` this is only a dry run for a warning, and no object can lose a field.
        let guard =
            if self.own_options().upgrade_crds { crd.options.guard_data } else { Guard::Off };
        let writer = Writer::new(context, &crd.reference, dry_run)
            .with_intent(Intent::Declared { before: Vec::new() }, guard);
        writer.send(verb, &resource, &body, MANAGER, Some(live)).await
    }
}

impl Differences {
    /// What the operation will add and change, with the changed fields of each object.
    fn as_plan(&self, operation: Operation) -> String {
        let noun = operation.verb();
        let mut text =
            format!("The {noun} will first apply the chart's crds/ folder (upgradeCrds).");
        for crd in &self.missing {
            let _ = write!(text, "\nIt will add {}.", crd.reference);
        }
        for Outdated { declared, paths, .. } in &self.outdated {
            let paths = some_of(paths, MAX_NAMED);
            let _ = write!(text, "\nIt will change {}: {paths}.", declared.reference);
        }
        text
    }

    fn as_warning(&self) -> String {
        let missing = self.missing.iter().map(|crd| format!("{} (missing)", crd.reference.name));
        let outdated = self.outdated.iter().map(|crd| crd.declared.reference.name.clone());
        let names = some_of(&Vec::from_iter(outdated.chain(missing)), MAX_NAMED);
        format!(
            "These CRDs in the chart's crds/ folder differ from those on the cluster, and are not upgraded: \
             {names}.\nTo apply them, set the option upgradeCrds on the Release. If something else manages them, set skipCrds."
        )
    }
}
