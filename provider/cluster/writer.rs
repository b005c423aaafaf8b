//! Sends every create, apply, patch and update, real or as a dry run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use client::{ApiResource, Backoff, FailedWrite, Written};
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use parking_lot::Mutex;
use provider_core::resource::normalize::add_default_protocols;
use provider_core::resource::ownership::{FieldManager, MANAGER_PREFIX};
use provider_core::safety::{Cause, Guard, Loss, Mutation, Stake, Verdict, Write, WriteForm};
use serde_json::json;
use tokio::time::sleep;

use super::guard::Risk;
use super::{Context, WriteError};

/// How often a write is worked out again because a controller changed the object in between.
const MAX_ATTEMPTS: usize = 10;

/// Writes one object.
pub struct Writer<'a> {
    pub context: Context<'a>,
    pub object: &'a ObjectRef,
    pub dry_run: bool,
    intent: Intent,
    guard: Guard,
    in_doubt: AtomicBool,
    /// Kept until [`Writer::take_warnings`], since a Diff makes dry runs too, and has nothing to say.
    warnings: Mutex<Vec<String>>,
}

/// What is known of an object on the cluster, before it is written.
#[derive(Clone, Copy)]
pub enum LiveObject<'a> {
    /// It has not been read, or may have changed since.
    Unknown,
    Absent,
    Exists(&'a Json),
}

/// Why an object is written, which decides whether the program has asked for a loss.
pub enum Intent {
    /// The program declares the object, and until now has declared it as in these manifests.
    Declared { before: Vec<Json> },
    /// A new Patch, each of whose fields is a request to change that field.
    NewPatch,
    /// A write of our own that no program spells out: a rollback, a restart, or a change of field managers.
    Incidental,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verb {
    Create,
    /// An apply whose body has a `resourceVersion` that no object has, so that it can only create.
    CreateByApply,
    Apply {
        force: bool,
    },
    /// An apply that is always a dry run.
    CheckConflicts,
    MergePatch,
    /// Outside of lists, which hold no data, it acts as a merge patch does.
    StrategicPatch,
    /// Replaces the whole object.
    Update,
}

impl Verb {
    /// `None` for a request that can't change an object which exists.
    fn form(self, manager: &str) -> Option<WriteForm<'_>> {
        match self {
            Self::Create | Self::CreateByApply | Self::CheckConflicts => None,
            Self::Apply { .. } => Some(WriteForm::Apply { manager }),
            Self::MergePatch | Self::StrategicPatch => Some(WriteForm::MergePatch),
            Self::Update => Some(WriteForm::Whole),
        }
    }
}

impl<'a> Writer<'a> {
    /// A writer for [incidental](Intent::Incidental) writes, which never lose data.
    pub fn new(context: Context<'a>, object: &'a ObjectRef, dry_run: bool) -> Self {
        Self {
            context,
            object,
            dry_run,
            intent: Intent::Incidental,
            guard: Guard::Unset,
            in_doubt: false.into(),
            warnings: Mutex::default(),
        }
    }

    pub fn with_intent(self, intent: Intent, guard: Guard) -> Self {
        Self { intent, guard, ..self }
    }

    pub fn take_warnings(&self) -> Vec<String> {
        std::mem::take(&mut self.warnings.lock())
    }

    /// Whether a write may have been stored although it did not succeed.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(Ordering::Relaxed)
    }

    /// What the program has declared before this write.
    pub fn declared_before(&self) -> &[Json] {
        match &self.intent {
            Intent::Declared { before } => before,
            Intent::NewPatch | Intent::Incidental => &[],
        }
    }

    pub async fn read(&self, resource: &ApiResource) -> Result<Option<Json>, client::Error> {
        self.context.api().get(self.context.budget(), resource.at(self.object)).await
    }

    /// Runs `write` on the live object, and again on a newer one if that has changed meanwhile.
    ///
    /// What is `known` saves the first read. `write` gets `None` for an object that does not exist.
    pub async fn on_latest<T, F>(
        &self,
        resource: &ApiResource,
        mut known: LiveObject<'_>,
        write: impl Fn(Option<Json>) -> F,
    ) -> Result<T, WriteError>
    where
        F: Future<Output = Result<T, WriteError>>,
    {
        let mut last_failure: Option<(Option<String>, WriteError)> = None;
        for _ in 0..MAX_ATTEMPTS {
            let live = match std::mem::replace(&mut known, LiveObject::Unknown) {
                LiveObject::Exists(live) => Some(live.clone()),
                LiveObject::Absent => None,
                LiveObject::Unknown => self.read(resource).await?,
            };
            let version = live.as_ref().and_then(Object::resource_version).map(String::from);
            if last_failure.as_ref().is_some_and(|(seen, _)| *seen == version) {
                break;
            }
            match write(live).await {
                Err(error)
                    if error.is_refusal(Refusal::is_conflict)
                        || error.is_refusal(Refusal::is_object_missing) =>
                {
                    last_failure = Some((version, error));
                }
                result => return result,
            }
        }
        Err(last_failure.map_or(WriteError::Missing, |(_, error)| error))
    }

    /// Sends one request, unless it would lose data that must stay. Then it is refused, or changed to spare that data.
    ///
    /// `live` is the object that the body was made for. Without it, the object is read if this request could lose any.
    pub async fn send(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
        live: Option<&Json>,
    ) -> Result<Json, WriteError> {
        let spared = match verb.form(manager) {
            Some(form) => self.judge(form, resource, body, live).await?,
            None => None,
        };
        let body = spared.as_ref().unwrap_or(body);
        match self.request_past_quota_conflicts(verb, resource, body, manager).await {
            Err(error)
                if error.is_refusal(Refusal::wants_protocol)
                    && kinds::is_built_in(&resource.gvk) =>
            {
                let mut body = body.clone();
                add_default_protocols(&mut body);
                self.request(verb, resource, &body, manager).await
            }
            result => result,
        }
    }

    /// Gives the body to send in the place of this one, if that would lose data that must stay.
    /// A preview that can't make a dry run calls it with the result that it has worked out.
    pub async fn judge(
        &self,
        form: WriteForm<'_>,
        resource: &ApiResource,
        body: &Json,
        live: Option<&Json>,
    ) -> Result<Option<Json>, WriteError> {
        let declared_before: Vec<_> = self.declared_before().iter().collect();
        let write = Write { form, body, declared_before: &declared_before };
        if self.guard == Guard::Off || !write.may_lose_data(&resource.gvk) {
            return Ok(None);
        }
        let read = if live.is_none() { self.read(resource).await? } else { None };
        let Some(live) = live.or(read.as_ref()) else { return Ok(None) };
        let Some(stake) = Mutation::Write(write).stake(live) else { return Ok(None) };
        let cause = match (&stake, &self.intent) {
            // An update always leaves an added key.
            (Stake::Keys(_), _) | (_, Intent::Incidental) => Cause::UnforeseenSideEffect,
            (Stake::CustomFields { .. }, _) => Cause::Replacement,
            (_, Intent::NewPatch) if body["spec"]["replicas"].is_number() => Cause::Requested,
            _ if write.is_requested(live) => Cause::Requested,
            _ => Cause::SideEffect,
        };
        let risk = Risk { live, stake: &stake, cause, guard: self.guard, deleted_anyway: &[] };
        match risk.verdict(self.context).await? {
            Verdict::Proceed => Ok(None),
            Verdict::ProceedAndName(loss) => {
                self.warn(format!(
                    "Scaling {} down, as the program asks, will {loss}.",
                    self.object
                ));
                Ok(None)
            }
            Verdict::LeaveData(loss) => {
                self.warn(self.says_what_stays(live, &stake, &loss));
                Ok(Some(write.sparing(live, &stake)))
            }
            Verdict::Refuse(loss) if matches!(stake, Stake::CustomFields { .. }) => {
                Err(WriteError::WouldLose(format!(
                    "its new schema lacks fields that the old one has, and that would {loss}.\nRemove those \
                     fields from the objects in one update, and from the schema in the next. To go ahead and \
                     lose that data, set the option `guardData: false` for the CRD, or for its Release or \
                     component."
                )))
            }
            Verdict::Refuse(loss) => Err(WriteError::WouldLose(format!(
                "guardData is true, and scaling it down would {loss}.\nTo keep that data, declare \
                 `replicas: {}`. To go ahead and lose it, set the option `guardData: false` for the StatefulSet.",
                live["spec"]["replicas"]
            ))),
        }
    }

    fn says_what_stays(&self, live: &Json, stake: &Stake, loss: &Loss) -> String {
        if let Stake::Keys(_) = stake {
            return format!("The update leaves {}, so that data stays on the cluster.", loss.what);
        }
        if let Stake::CustomFields { .. } = stake {
            let object = self.object;
            return format!(
                "{object} keeps its present schema. Going back to the earlier schema would {loss}."
            );
        }
        let replicas = &live["spec"]["replicas"];
        format!(
            "{} keeps its {replicas} replicas, so that their data stays on the cluster. Scaling it down would {loss}.\n\
             Declare `replicas: {replicas}`. Or, to scale down and lose that data, set the option \
             `guardData: false` for the StatefulSet.",
            self.object
        )
    }

    /// Repeats an apply that has conflicts only with kubectl, by force. If the object has changed since
    /// `live`, a controller may own one of those fields by now, and the server answers 409.
    pub async fn apply_over_hand_edits(
        &self,
        resource: &ApiResource,
        body: &Json,
        live: &Json,
        manager: &str,
    ) -> Result<Json, WriteError> {
        let mut body = body.clone();
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        body["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        self.send(Verb::Apply { force: true }, resource, &body, manager, Some(live)).await
    }

    /// Asks by a dry run whether the server would take a merge patch of this object.
    pub async fn probe(&self, resource: &ApiResource, body: &Json) -> Result<(), WriteError> {
        let probe = Writer::new(self.context, self.object, true);
        probe.send(Verb::MergePatch, resource, body, MANAGER_PREFIX, None).await.map(drop)
    }

    /// Replaces the object's `managedFields`, unless it has changed since `live`.
    pub async fn set_field_managers(
        &self,
        resource: &ApiResource,
        live: &Json,
        entries: Vec<Json>,
        manager: &str,
    ) -> Result<Json, WriteError> {
        let metadata =
            json!({"resourceVersion": live.resource_version(), "managedFields": entries});
        let body = &json!({"metadata": metadata});
        self.send(Verb::MergePatch, resource, body, manager, Some(live)).await
    }

    /// Gives the entries of a field manager its new name and this `operation`, on the object that was `seen`.
    pub async fn rename_field_manager(
        &self,
        resource: &ApiResource,
        seen: &Json,
        manager: FieldManager<'_>,
        operation: &str,
    ) -> Result<Json, WriteError> {
        let rename = |latest: Option<Json>| async move {
            let latest = latest.filter(|latest| latest.uid() == seen.uid());
            let latest = latest.ok_or(WriteError::Missing)?;
            match manager.rename(&latest, operation) {
                Some(entries) => {
                    self.set_field_managers(resource, &latest, entries, manager.name).await
                }
                None => Ok(latest),
            }
        };
        self.on_latest(resource, LiveObject::Exists(seen), rename).await
    }

    /// Sends a request, and again if it has lost the race to count itself into a ResourceQuota. The
    /// server answers 409 for that. A create has no other reason for a conflict, unless its object exists.
    async fn request_past_quota_conflicts(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
    ) -> Result<Json, WriteError> {
        let is_of_quota = |refusal: &Refusal| {
            let names_quota = refusal.says("resourcequotas") && resource.plural != "resourcequotas";
            let is_create = verb == Verb::Create;
            refusal.is_conflict() && !refusal.is_already_exists() && (is_create || names_quota)
        };
        let mut backoff = Backoff::up_to(Duration::from_millis(500));
        for _ in 1..MAX_ATTEMPTS {
            match self.request(verb, resource, body, manager).await {
                Err(error) if error.is_refusal(is_of_quota) => sleep(backoff.delay()).await,
                result => return result,
            }
        }
        self.request(verb, resource, body, manager).await
    }

    async fn request(
        &self,
        verb: Verb,
        resource: &ApiResource,
        body: &Json,
        manager: &str,
    ) -> Result<Json, WriteError> {
        let mutations = self.context.cluster.mutations()?;
        let budget = self.context.budget();
        let write = client::Write {
            object: resource.at(self.object),
            body,
            manager: Some(manager),
            dry_run: self.dry_run || verb == Verb::CheckConflicts,
        };
        let result = match verb {
            Verb::Create => mutations.create(budget, write).await,
            Verb::Apply { force } => mutations.apply(budget, write, force).await,
            Verb::CreateByApply | Verb::CheckConflicts => {
                mutations.apply(budget, write, false).await
            }
            Verb::Update => mutations.update(budget, write).await,
            Verb::MergePatch => mutations.patch(budget, write).await,
            Verb::StrategicPatch => mutations.strategic_patch(budget, write).await,
        };
        let Written { object, warnings } = result.map_err(|FailedWrite { error, in_doubt }| {
            self.in_doubt.fetch_or(in_doubt, Ordering::Relaxed);
            error
        })?;
        let hides_deprecations = self.context.run.config.suppress_deprecation_warnings;
        for warning in warnings {
            if !(hides_deprecations && warning.contains("deprecated")) {
                self.warn(format!("The API server warns: {warning}"));
            }
        }
        Ok(object)
    }

    fn warn(&self, warning: String) {
        self.warnings.lock().push(warning);
    }
}
