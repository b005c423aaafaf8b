//! Grows a StatefulSet's volumes when the sizes in its claim templates go up. No pod is restarted.
//!
//! [`GrowingWrite::prepare`] comes before each write over a StatefulSet. It
//!
//! 1. asks the server by dry runs whether the growth would work,
//! 2. expands the PersistentVolumeClaims and waits for the storage driver, in [`expansion`], and
//! 3. creates the StatefulSet again with the new sizes, in [`recreation`].
//!
//! The write then makes the update's other changes as usual. A run that is killed in the second step
//! has not touched the StatefulSet, so the next one begins again. One that is killed in the third
//! has left a copy of it on the cluster, from which [`finish_interrupted`] goes on.
//!
//! If another change replaces the StatefulSet anyway, only its PVCs need to grow, in [`replacement`].

mod expansion;
mod recreation;
pub mod replacement;

use std::time::Duration;

use client::Retries;
use futures_util::FutureExt;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::component::known_json;
use provider_core::growth::saved::{Stage, secret_of};
use provider_core::growth::sizes::{
    SizeChange, SizePlan, SizedWrite, has_claim_templates, is_stateful_set,
};
use provider_core::options::Options;
use provider_core::pulumi::path::Path;

use self::expansion::Expansion;
use self::recreation::Recreation;
use crate::cluster::{Blocker, Context, WriteError};
use crate::model::{Error, Existing, Method, Update};

/// How long the Diff of a StatefulSet may look for a saved copy.
const LOOKUP_LIMIT: Duration = Duration::from_secs(5);

/// A write over an object that may be a StatefulSet with new sizes.
pub struct GrowingWrite<'a> {
    pub context: Context<'a>,
    pub object: &'a ObjectRef,
    pub options: &'a Options,
    /// The object as the program declared it for the last update that succeeded.
    pub declared_before: &'a [Json],
    /// The paths in `ignoreChanges`.
    pub ignored: &'a [Path],
    /// Whether this is a rollback or a repair, which keeps the live sizes.
    pub is_incidental: bool,
    pub dry_run: bool,
    /// Whether the live object is the writer's. Any other is left for the write to refuse.
    pub is_own: &'a (dyn Fn(&Json) -> bool + Sync),
}

/// What [`GrowingWrite::prepare`] has done.
#[derive(Default)]
pub struct Prepared {
    /// Whether the StatefulSet has been created again, so that an earlier read of it is out of date.
    pub is_recreated: bool,
    /// The sizes that a dry run has left out of the body.
    postponed: Vec<SizeChange>,
}

impl Prepared {
    /// Gives the result of a dry run the sizes that the real write will have.
    pub fn complete(&self, dry_run_result: &mut Json) {
        for change in &self.postponed {
            change.set_declared_size(dry_run_result);
        }
    }
}

impl GrowingWrite<'_> {
    /// Grows the volumes if `body` asks for that, or for a dry run says which will grow. Afterwards
    /// `body` has the sizes of the live StatefulSet, so that the server takes it.
    pub async fn prepare(&self, body: &mut Json) -> Result<Prepared, WriteError> {
        if !has_claim_templates(&self.object.gvk, body) {
            return Ok(Prepared::default());
        }
        self.prepare_stateful_set(body).boxed().await
    }

    async fn prepare_stateful_set(&self, body: &mut Json) -> Result<Prepared, WriteError> {
        let Self { context, object, .. } = *self;
        let recreation = Recreation::new(context, object);
        let mut prepared = Prepared::default();
        if !self.dry_run {
            prepared.is_recreated = recreation.finish_interrupted().await?;
        }
        let live = match recreation.read_set().await {
            // A preview may be made by an identity that may not read the StatefulSet.
            Err(error) if self.dry_run && error.code() == Some(403) => return Ok(prepared),
            live => live?,
        };
        if self.dry_run
            && let Some(saved) = recreation.read_saved().await?
            && !matches!(saved.stage(live.as_ref()), Stage::NotDeleted | Stage::Complete)
        {
            // There is nothing to try the write on, until the real update has finished that growth.
            context.call.warn(interrupted_warning(object));
            return Err(Blocker::Predecessor.into());
        }
        let Some(live) = live.filter(|live| !live.is_being_deleted() && (self.is_own)(live)) else {
            return Ok(prepared);
        };

        let write = SizedWrite {
            body,
            live: &live,
            declared_before: self.declared_before,
            ignored: self.ignored,
            is_incidental: self.is_incidental,
        };
        let replaces_pods = write.replaces_pods();
        let (grown, kept) = self.accept(write.plan())?;
        for change in &kept {
            change.set_live_size(body);
            self.warn_of_kept_size(change);
        }
        if grown.is_empty() {
            return Ok(prepared);
        }

        let expansion = Expansion { context, set: &live, grown: &grown };
        expansion.check(self.dry_run).await?;
        recreation.check(&live, &grown).await?;
        if self.dry_run {
            for change in &grown {
                change.set_live_size(body);
            }
            prepared.postponed = grown;
            return Ok(prepared);
        }
        expansion.expand().await?;
        if !self.options.skip_await {
            expansion.wait(replaces_pods).await?;
        }
        let created = recreation.run(&grown).await?;
        // The old StatefulSet may have made another PVC of the old size meanwhile.
        Expansion { set: &created, ..expansion }.expand().await?;
        prepared.is_recreated = true;
        Ok(prepared)
    }

    /// The claim templates that grow, and those that keep their live size. It fails for a lowered size.
    fn accept(&self, plan: SizePlan) -> Result<(Vec<SizeChange>, Vec<SizeChange>), WriteError> {
        match plan {
            SizePlan::Update { grown, kept } => Ok((grown, kept)),
            SizePlan::Shrink(SizeChange { template, live, declared }) => {
                Err(WriteError::CannotGrow(format!(
                    "a volume can't shrink, and the claim template {template} goes from {live} to {declared}.\n\
                     Put {live} back in the program. To get smaller volumes, copy the data to a new StatefulSet."
                )))
            }
            // The server refuses this write.
            SizePlan::NeedsReplacement => Ok((Vec::new(), Vec::new())),
        }
    }

    fn warn_of_kept_size(&self, SizeChange { template, live, declared }: &SizeChange) {
        // Such a dry run only looks for drift.
        let is_silent = self.is_incidental && self.dry_run;
        if !is_silent && declared.is_less_than(live) {
            self.context.call.warn(format!(
                "{} keeps {live} in its claim template {template}, since a volume can't shrink to {declared}. \
                 Put {live} in the program.",
                self.object
            ));
        }
    }
}

/// What the program has declared for a resource so far, if that is a StatefulSet. The engine's copy
/// of the inputs is newer than the state's after a Diff that found nothing.
pub fn declared_before(old: &Existing) -> Vec<Json> {
    if !is_stateful_set(&old.object.gvk) {
        return Vec::new();
    }
    let all = [&old.state.inputs, &old.engine_inputs];
    all.into_iter().filter(|inputs| !inputs.is_empty()).map(known_json).collect()
}

/// Finishes the growth of a StatefulSet that an earlier run has left unfinished, if there is one. A
/// delete calls it too: without the StatefulSet, its pods would stay and its retention policy would not hold.
pub async fn finish_interrupted(
    context: Context<'_>,
    object: &ObjectRef,
    declared: &Json,
) -> Result<(), WriteError> {
    if has_claim_templates(&object.gvk, declared) {
        Recreation::new(context, object).finish_interrupted().boxed().await?;
    }
    Ok(())
}

/// [`finish_interrupted`], for the object of a resource.
pub async fn finish_for_resource(context: Context<'_>, old: &Existing) -> Result<(), Error> {
    if !has_volumes(old) {
        return Ok(());
    }
    let finished = finish_interrupted(context, &old.object, &known_json(&old.state.live)).await;
    finished.map_err(|cause| Error::cannot("finish growing the volumes of", &old.object, cause))
}

/// For a refresh: whether the resource's StatefulSet is in the middle of a growth. Then it must stay
/// in the state as it is, also if it is missing. This warns if so.
pub async fn is_interrupted(context: Context<'_>, old: &Existing) -> Result<bool, Error> {
    if !has_volumes(old) {
        return Ok(false);
    }
    let saved = Recreation::new(context, &old.object).read_saved().await;
    let saved = saved.map_err(|cause| Error::cannot("read", &old.object, cause))?;
    if saved.is_some() {
        context.call.warn(interrupted_warning(&old.object));
    }
    Ok(saved.is_some())
}

/// [`is_interrupted`], for a StatefulSet that is missing and an identity that may not read Secrets, such
/// as that of a nightly refresh.
pub async fn seems_interrupted(context: Context<'_>, old: &Existing) -> Result<bool, Error> {
    if !has_volumes(old) {
        return Ok(false);
    }
    let stored = known_json(&old.state.live);
    let is_shown = Recreation::new(context, &old.object).is_shown_by_claims(&stored).boxed().await;
    let is_shown = is_shown.map_err(|cause| Error::cannot("read", &old.object, cause))?;
    if is_shown {
        context.call.warn(interrupted_warning(&old.object));
    }
    Ok(is_shown)
}

/// For a Diff that has found no change: whether an update must finish a growth all the same. The
/// program may have been put back since. A preview may be made without its cluster, so this can't fail.
pub async fn needs_update(context: Context<'_>, update: &Update) -> bool {
    if update.desired.method == Method::Patch {
        return false;
    }
    let budget = context.budget().at_most(LOOKUP_LIMIT).with_retries(Retries::None);
    let call = &context.call.with_budget(budget);
    is_interrupted(Context { call, ..context }, &update.old).await.unwrap_or(false)
}

fn has_volumes(old: &Existing) -> bool {
    let templates = old.state.live.at(&["spec", "volumeClaimTemplates"]);
    is_stateful_set(&old.object.gvk) && !templates.is_null()
}

fn interrupted_warning(set: &ObjectRef) -> String {
    format!(
        "An earlier update was interrupted while it grew the volumes of {set}. `pulumi up` finishes that, \
         from the copy in {}.",
        secret_of(set)
    )
}
