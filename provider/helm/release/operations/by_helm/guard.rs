//! Keeps Helm from deleting data that the program has not asked to lose.
//!
//! An upgrade or a rollback leaves an object that has `helm.sh/resource-policy: keep` on the cluster, so
//! what must stay has that annotation while Helm runs. Where Helm has no such switch, it is not run.

use std::collections::HashSet;

use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::helm::annotations::RESOURCE_POLICY;
use provider_core::helm::hooks::{HookEvent, HookMode, HookPolicy, HookStart, hooks_to_run};
use provider_core::helm::objects::is_kept_by_uninstall;
use provider_core::helm::ownership::MANAGER;
use provider_core::helm::plan::Operation;
use provider_core::helm::record::Record;
use provider_core::safety::{Cause, WriteForm, can_hold_data, deletes_claims_when_scaled};
use provider_core::suggest::some_of;
use serde_json::json;

use crate::cluster::{Decision, Deletion, Intent, Verb, WriteError, Writer};
use crate::helm::release::execution::Reason;
use crate::helm::release::render::{ReleaseObject, Rendering, Role};
use crate::helm::release::{Failure, Release};

const WAY_OUT: &str = "To go ahead and lose that data, set the option `guardData: false`, in the \
    Release's pulumiOptions or in a rule of awaitRules.";

/// An install, an upgrade or a rollback that Helm is about to do.
pub struct Change<'a> {
    pub release: &'a Release<'a>,
    pub operation: Operation,
    pub old: &'a [ReleaseObject],
    pub new: &'a Rendering,
}

impl<'a> Change<'a> {
    /// The old objects that Helm would delete and that must stay, of which it warns. It fails if Helm
    /// would lose data in any other way.
    pub async fn objects_to_keep(&self) -> Result<Vec<&'a ReleaseObject>, Failure> {
        let release = self.release;
        self.check_scaling().await?;
        self.check_schemas().await?;
        if release.inputs.hook_mode(self.operation) == HookMode::Run {
            let events = match self.operation {
                Operation::Install => [HookEvent::PreInstall, HookEvent::PostInstall],
                Operation::Rollback => [HookEvent::PreRollback, HookEvent::PostRollback],
                _ => [HookEvent::PreUpgrade, HookEvent::PostUpgrade],
            };
            check_hooks(release, &self.new.record, &self.new.option_stubs, events).await?;
        }
        let new: HashSet<_> =
            self.new.objects.iter().map(|object| object.reference.key()).collect();
        let mut dropped: Vec<_> =
            self.old.iter().filter(|object| !new.contains(&object.reference.key())).collect();
        let is_rollback = self.operation == Operation::Rollback;
        let reason = if is_rollback { Reason::Dropped } else { Reason::WillBeDropped };
        let groups = [dropped.clone()];
        let removal = release.plan_deletions(&groups, &HashSet::new(), reason).await?;
        removal.warn_of_data_that_stays();
        let mut deleted: HashSet<_> =
            removal.deleted().map(|object| object.reference.key()).collect();
        if !deleted.is_empty() && release.own_options().upgrade_crds {
            for crd in release.crds_to_install().await? {
                deleted.remove(&crd.reference.key());
            }
        }
        dropped.retain(|object| !deleted.contains(&object.reference.key()));
        Ok(dropped)
    }

    /// Fails if Helm would scale a StatefulSet down, and so delete claims, without the program asking for it.
    async fn check_scaling(&self) -> Result<(), Failure> {
        let release = self.release;
        let sets = self.new.objects.iter().filter(|new| new.reference.gvk.kind == "StatefulSet");
        let sets: Vec<_> = sets.collect();
        for (set, found) in sets.iter().zip(release.find_all(&sets).await?) {
            let Some((resource, live)) = found else { continue };
            if !deletes_claims_when_scaled(&live) && !deletes_claims_when_scaled(&set.manifest) {
                continue;
            }
            let old = self.old.iter().find(|old| old.reference.key() == set.reference.key());
            let before = Vec::from_iter(old.map(|old| old.manifest.clone()));
            // Helm's patch removes a field that only the old manifest has.
            let mut body = set.body();
            for field in ["replicas", "ordinals"] {
                let was_declared = before.iter().any(|old| !old["spec"][field].is_null());
                if was_declared && let Some(spec) = body["spec"].as_object_mut() {
                    spec.entry(field).or_insert(Json::Null);
                }
            }
            let form =
                if release.inputs.force_update { WriteForm::Whole } else { WriteForm::MergePatch };
            let intent = match self.operation {
                Operation::Rollback => Intent::Incidental,
                _ => Intent::Declared { before },
            };
            let call = &release.call_for_step();
            let writer = Writer::new(release.cluster_context(call), &set.reference, true)
                .with_intent(intent, set.options.guard_data);
            match writer.judge(form, &resource, &body, Some(&live)).await {
                Ok(None) => writer.take_warnings().into_iter().for_each(|text| call.warn(text)),
                Ok(Some(_)) => {
                    return Err(Failure::Guarded(format!(
                        "with the sql driver, Helm would scale {} down, and so delete PersistentVolumeClaims.\n\
                         To keep them, have the chart declare `replicas: {}`. {WAY_OUT}",
                        set.reference, live["spec"]["replicas"]
                    )));
                }
                Err(cause) => return Err(refused_update(&set.reference, cause)),
            }
        }
        Ok(())
    }

    /// Fails if Helm would give a CRD a schema that lacks a field of one of its objects.
    async fn check_schemas(&self) -> Result<(), Failure> {
        let release = self.release;
        self.new.note_custom_resources(release);
        let crds: Vec<_> =
            self.new.objects.iter().filter(|new| kinds::is_crd(&new.reference.gvk)).collect();
        for (crd, found) in crds.iter().zip(release.find_all(&crds).await?) {
            let Some((resource, live)) = found else { continue };
            let call = &release.call_for_step();
            let writer = Writer::new(release.cluster_context(call), &crd.reference, true)
                .with_intent(Intent::Declared { before: Vec::new() }, crd.options.guard_data);
            let judged = writer.judge(WriteForm::Whole, &resource, &crd.body(), Some(&live)).await;
            judged.map_err(|cause| refused_update(&crd.reference, cause))?;
        }
        Ok(())
    }
}

/// The failure of a check of Helm's write to this object. If the write would lose data, it fails a preview too.
fn refused_update(object: &ObjectRef, cause: WriteError) -> Failure {
    let would_lose_data = matches!(cause, WriteError::WouldLose(_));
    let failure = Failure::cannot("update", object, cause);
    if would_lose_data { Failure::Guarded(failure.to_string()) } else { failure }
}

/// Fails if Helm would delete a hook's object that holds data, in order to create it again for one of these events.
async fn check_hooks(
    release: &Release<'_>,
    record: &Record,
    option_stubs: &[Json],
    events: [HookEvent; 2],
) -> Result<(), Failure> {
    let call = &release.call_for_step();
    for index in events.into_iter().flat_map(|event| hooks_to_run(record, event)) {
        let hook = record.hooks()[index];
        let objects = release.objects_in(hook.manifest(), option_stubs, Role::Hook).await?;
        let policy = HookPolicy::in_release(hook, objects.iter().map(|it| &it.reference.gvk));
        if !policy.deletes_existing_object(HookStart::Normal) {
            continue;
        }
        let guarded: Vec<_> = objects
            .iter()
            .filter(|object| object.is_guarded() && !object.reference.name.is_empty())
            .filter(|object| !kinds::is_crd(&object.reference.gvk))
            .collect();
        for (object, found) in guarded.iter().zip(release.find_all(&guarded).await?) {
            let Some((resource, live)) = found else { continue };
            let deletion = Deletion {
                cause: Cause::Replacement,
                guard: object.options.guard_data,
                declared: &[&object.manifest],
                ..Deletion::new(release.cluster_context(call), &resource, &object.reference)
            };
            if let Decision::Refuse(loss) = deletion.decide(&live).await? {
                return Err(Failure::Guarded(format!(
                    "with the sql driver, Helm would delete the hook {} in order to create it again, and so {loss}.\n{WAY_OUT}",
                    object.reference
                )));
            }
        }
    }
    Ok(())
}

/// Runs `helm`, while those of the `kept` objects that exist have the annotation that makes it leave them.
pub async fn keeping(
    release: &Release<'_>,
    kept: &[&ReleaseObject],
    helm: impl Future<Output = Result<(), Failure>>,
) -> Result<(), Failure> {
    let mut annotated = Vec::new();
    let work = async {
        for (object, found) in kept.iter().zip(release.find_all(kept).await?) {
            let Some((_, live)) = found else { continue };
            let object = &object.reference;
            if can_hold_data(&object.gvk) {
                release.context.run.state().note_left(release.call.urn(), object);
            }
            let policy = live.annotation(RESOURCE_POLICY).map(String::from);
            if policy.as_deref() != Some("keep") {
                annotated.push((object, policy));
                set_policy(release, object, Some("keep")).await?;
            }
        }
        helm.await
    };
    let result = work.await;
    let budget = release.call.budget.uncancelled(release.timeout());
    let release = &Release { call: release.call.with_budget(budget), ..release.clone() };
    for (object, policy) in annotated {
        if let Err(cause) = set_policy(release, object, policy.as_deref()).await {
            release.call.warn(format!(
                "The annotation `{RESOURCE_POLICY}: keep`, which kept Helm from deleting {object}, could not be \
                 removed again: {cause}\nRemove it with kubectl, or else no later upgrade deletes that object."
            ));
        }
    }
    result
}

async fn set_policy(
    release: &Release<'_>,
    object: &ObjectRef,
    policy: Option<&str>,
) -> Result<(), Failure> {
    let call = &release.call_for_step();
    let Some(resource) = release.api().resolve_any_version(&call.budget, &object.gvk).await? else {
        return Ok(());
    };
    let patch = json!({"metadata": {"annotations": {RESOURCE_POLICY: policy}}});
    let writer = Writer::new(release.cluster_context(call), object, false);
    let written = writer.send(Verb::MergePatch, &resource, &patch, MANAGER, None).await;
    written.map(drop).map_err(|cause| Failure::cannot("annotate", object, cause))
}

/// Fails if `helm uninstall` would delete data that must stay. It goes by the manifest of the `latest`
/// revision, so no annotation on the cluster can hold it back.
pub async fn check_uninstall(
    release: &Release<'_>,
    latest: &Record,
    reason: Reason,
) -> Result<(), Failure> {
    let option_stubs = &release.extras.options;
    let budget = release.call_for_step().budget;
    let with_hooks = budget.within(release.helm().await?.with_hooks(None)).await??;
    check_hooks(release, &with_hooks, option_stubs, [HookEvent::PreDelete, HookEvent::PostDelete])
        .await?;
    let objects = release.objects_in(latest.manifest(), option_stubs, Role::Object).await?;
    let groups = [Vec::from_iter(objects.iter().filter(|object| object.is_guarded()))];
    let removal = release.plan_deletions(&groups, &HashSet::new(), reason).await?;
    let deleted: HashSet<_> = removal.deleted().map(|object| object.reference.key()).collect();
    let mut spared = groups.concat();
    spared.retain(|object| {
        !deleted.contains(&object.reference.key()) && !is_kept_by_uninstall(&object.manifest)
    });
    let mut names = Vec::new();
    for (object, found) in spared.iter().zip(release.find_all(&spared).await?) {
        names.extend(found.map(|_| object.reference.to_string()));
    }
    if names.is_empty() {
        return Ok(());
    }
    Err(Failure::Guarded(format!(
        "with the sql driver, Helm's uninstall would also delete {}, which may hold data that is to stay.\n\
         To keep it, give it `{RESOURCE_POLICY}: keep` in the chart and upgrade, or leave the release on the \
         cluster with `retainOnDelete`. {WAY_OUT}",
        some_of(&names, 10)
    )))
}
