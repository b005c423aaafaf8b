//! Sends every delete, unless the object has become somebody else's, or holds data that must stay.

use client::{ApiResource, DeleteOptions, Preconditions};
use k8s::key::{GroupKind, ObjectKey};
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::helm::ownership::{self as helm, Holder, ReleaseId};
use provider_core::options::Propagation;
use provider_core::pulumi::urn::Urn;
use provider_core::resource::ownership::{
    UnconfirmedCreate, adopter, is_taken_over, later_owner, was_made_by,
};
use provider_core::run::ResourceIdentity;
use provider_core::safety::{Cause, Guard, Loss, Mutation, Stake, Verdict, can_hold_data};

use super::guard::Risk;
use super::helm_records::is_in_release;
use super::imports::importer_elsewhere;
use super::{Context, WriteError};

/// The deletion of one object.
#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    pub context: Context<'a>,
    pub resource: &'a ApiResource,
    pub object: &'a ObjectRef,
    pub owner: Owner<'a>,
    pub propagation: Propagation,
    pub cause: Cause,
    pub guard: Guard,
    /// The object as the program has declared it.
    pub declared: &'a [&'a Json],
    /// Whether a new object is to take over the work of this one.
    pub is_replacement: bool,
    /// For a replacement: the new object, if that has the same name and namespace.
    pub namesake: Option<&'a Json>,
    /// The UIDs of objects that the same operation deletes in their own right.
    pub deleted_anyway: &'a [String],
}

/// On whose behalf an object is deleted.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Resource {
        identity: &'a ResourceIdentity,
        /// The object in the resource's state.
        stored: &'a Json,
        /// Set if the resource's create got no reply, so that the object may be a stranger's.
        unconfirmed: Option<&'a UnconfirmedCreate>,
    },
    Release(ReleaseId<'a>),
    /// For what belongs to no resource: a pod, a hook's object, or one of Helm's records.
    Nobody,
}

/// What the caller knows of the object.
#[derive(Clone, Copy)]
pub enum Seen<'a> {
    /// The state has it so. If it has changed since, it is read and judged again.
    InState(&'a Json),
    /// It has just been read or written. Another object that has its name by now is left alone.
    JustNow(&'a Json),
    /// The same, and it is also left alone if it has changed in any way.
    Exactly(&'a Json),
    /// Whatever has this name is to go.
    Never,
}

pub enum Decision {
    /// With the data that goes, if there is any to name.
    Delete(Option<Loss>),
    Spare(Spared),
    Refuse(Loss),
    /// Something else in this update has gone wrong, without which the object might have stayed.
    NotNow(WriteError),
}

/// Why an object stays.
#[derive(Clone, Debug)]
pub enum Spared {
    /// Another resource or a Helm release has it. The field manager is that one's, if it is known.
    TakenOver {
        manager: Option<String>,
    },
    /// Its owner has not made it.
    Foreign,
    HoldsData(Loss),
    /// It is a Namespace or a CRD, and would take along this object, which is to stay.
    HoldsStaying(ObjectKey),
}

pub enum Deleted {
    /// With the server's reply. The object may take a while to go.
    Accepted(Json),
    /// There is no such object, or no longer the one that was seen.
    Absent,
    Spared(Spared),
}

impl<'a> Deletion<'a> {
    /// A delete of something that belongs to no resource, and that no program asks to lose data with.
    pub fn new(context: Context<'a>, resource: &'a ApiResource, object: &'a ObjectRef) -> Self {
        Self {
            context,
            resource,
            object,
            owner: Owner::Nobody,
            propagation: Propagation::Background,
            cause: Cause::UnforeseenSideEffect,
            guard: Guard::Unset,
            declared: &[],
            is_replacement: false,
            namesake: None,
            deleted_anyway: &[],
        }
    }

    /// An object that nobody has touched since it was seen, and that can hold no data, goes in one request.
    pub async fn run(&self, seen: Seen<'_>) -> Result<Deleted, WriteError> {
        let read;
        let (live, version) = match seen {
            Seen::Never if !can_hold_data(&self.object.gvk) => return self.send(None, None).await,
            Seen::JustNow(live) => (live, None),
            Seen::Exactly(live) => (live, live.resource_version()),
            Seen::InState(_) | Seen::Never => {
                if let Seen::InState(stored) = seen
                    && let Some(deleted) = self.run_if_unchanged(stored).await?
                {
                    return Ok(deleted);
                }
                let address = self.resource.at(self.object);
                read = self.context.api().get(self.context.budget(), address).await?;
                let Some(live) = &read else { return Ok(Deleted::Absent) };
                (live, None)
            }
        };
        let loss = match self.decide(live).await? {
            Decision::Delete(loss) => loss,
            Decision::Spare(spared) => return Ok(Deleted::Spared(spared)),
            Decision::Refuse(loss) => return Err(self.refusal(&loss)),
            Decision::NotNow(error) => return Err(error),
        };
        if live.is_being_deleted() && matches!(seen, Seen::InState(_)) {
            return Ok(Deleted::Accepted(live.clone()));
        }
        match self.send(live.uid(), version).await {
            Err(error) if error.is_refusal(Refusal::is_conflict) => Ok(Deleted::Absent),
            deleted => Ok(self.name_what_goes(deleted?, loss)),
        }
    }

    /// `None` if the object must be read first.
    async fn run_if_unchanged(&self, stored: &Json) -> Result<Option<Deleted>, WriteError> {
        let is_unconfirmed = matches!(self.owner, Owner::Resource { unconfirmed: Some(_), .. });
        let Some(version) = stored.resource_version().filter(|_| !is_unconfirmed) else {
            return Ok(None);
        };
        let Decision::Delete(loss) = self.decide(stored).await? else { return Ok(None) };
        match self.send(stored.uid(), Some(version)).await {
            Err(error) if error.is_refusal(Refusal::is_conflict) => Ok(None),
            deleted => Ok(Some(self.name_what_goes(deleted?, loss))),
        }
    }

    /// What [`Deletion::run`] would do with this object. A Diff and a preview ask it too.
    pub async fn decide(&self, live: &Json) -> Result<Decision, client::Error> {
        if let Some(spared) = self.other_holder(live).await? {
            return Ok(Decision::Spare(spared));
        }
        let stake = self.mutation().stake(live);
        let verdict = match &stake {
            Some(stake) => {
                let cause = self.cause;
                let guard = self.guard_in_force();
                let risk = Risk { live, stake, cause, guard, deleted_anyway: self.deleted_anyway };
                risk.verdict(self.context).await?
            }
            None => Verdict::Proceed,
        };
        let loss = match verdict {
            Verdict::Refuse(loss) => return Ok(Decision::Refuse(loss)),
            Verdict::LeaveData(loss) => return Ok(Decision::Spare(Spared::HoldsData(loss))),
            Verdict::ProceedAndName(loss) => Some(loss),
            Verdict::Proceed => None,
        };
        if let Some(error) = self.objection_of_the_run(loss.as_ref()) {
            return Ok(Decision::NotNow(error));
        }
        let staying = match (&stake, &loss) {
            (Some(stake), Some(loss)) => self.staying_inside(stake).or(loss.kept_claim.clone()),
            _ => None,
        };
        Ok(match staying {
            Some(staying) => Decision::Spare(Spared::HoldsStaying(staying)),
            None => Decision::Delete(loss),
        })
    }

    /// With `--continue-on-error`, the engine deletes a resource although its successor has not come up.
    /// It also deletes the children that a ConfigGroup has lost only because its files are missing.
    fn objection_of_the_run(&self, loss: Option<&Loss>) -> Option<WriteError> {
        let state = self.context.run.state();
        let urn = self.context.call.urn();
        // A Release may drop an ordinary object, so that the resource which wants it can create it next time.
        if (loss.is_some() || matches!(self.owner, Owner::Resource { .. }))
            && let Some(wanting) = state.wanted_by_another(self.object, urn)
        {
            return Some(WriteError::wanted_by(Urn::parse(&wanting).name));
        }
        if matches!(self.owner, Owner::Resource { .. }) {
            if let Some(pattern) = state.unmatched_pattern_of(urn)
                && !state.is_being_replaced(urn)
            {
                return Some(WriteError::WouldLose(format!(
                    "no file matches the pattern {pattern:?} of its ConfigGroup, so the object's manifest may \
                     be missing by mistake. Restore the files. If you mean to delete the object, take that \
                     pattern out of `files`"
                )));
            }
            if let Some(workload) = state.workload_stuck_with(self.object, urn) {
                return Some(WriteError::WouldLose(format!(
                    "the update of {workload} has not succeeded, so its pods may still need this object. The \
                     next `pulumi up` that succeeds deletes it"
                )));
            }
        }
        let has_left_the_program =
            !matches!(self.owner, Owner::Nobody) && !state.is_being_replaced(urn);
        let loss = loss.filter(|_| has_left_the_program)?;
        let failed = state.other_failed_step(urn)?;
        Some(WriteError::WouldLose(format!(
            "that would {loss}. The resource {:?} has failed or was skipped, so the resource that was to take \
             this object over may not have been created.\nFix that failure, and run `pulumi up` again",
            Urn::parse(&failed).name
        )))
    }

    fn mutation(&self) -> Mutation<'a> {
        let Self { propagation, declared, namesake, .. } = *self;
        if self.is_replacement {
            Mutation::Replace { propagation, declared, namesake }
        } else {
            Mutation::Delete { propagation, declared }
        }
    }

    /// A claim for which `guardData` is true guards its Namespace too.
    fn guard_in_force(&self) -> Guard {
        let is_guarded_inside = kinds::is_namespace(&self.object.gvk)
            && self.context.run.state().has_guarded_claim_in(&self.object.name);
        if is_guarded_inside { Guard::On } else { self.guard }
    }

    fn staying_inside(&self, stake: &Stake) -> Option<ObjectKey> {
        let state = self.context.run.state();
        let urn = self.context.call.urn();
        match stake {
            Stake::ClaimsInNamespace => state.staying_in_namespace(&self.object.name, urn).cloned(),
            Stake::CustomObjects(gvk) => state.staying_of_kind(&gvk.into(), urn).cloned(),
            _ => None,
        }
    }

    /// `None` if the object is the owner's to delete.
    async fn other_holder(&self, live: &Json) -> Result<Option<Spared>, client::Error> {
        let Context { run, call, .. } = self.context;
        let taken_over =
            |manager: Option<&str>| Some(Spared::TakenOver { manager: manager.map(Into::into) });
        if !matches!(self.owner, Owner::Nobody)
            && can_hold_data(&self.object.gvk)
            && let Some(importer) = importer_elsewhere(call, live)
        {
            return Ok(taken_over(Some(&importer)));
        }
        match self.owner {
            Owner::Nobody => Ok(None),
            Owner::Release(id) => {
                let resource = run.state().other_resource(self.object, call.urn(), None);
                Ok(match (resource, id.holder(live)) {
                    (Some(resource), _) => taken_over(Some(&resource.manager)),
                    (None, Holder::Release) => None,
                    (None, Holder::Stranger) => Some(Spared::Foreign),
                    (None, Holder::OtherRelease | Holder::Resource) => taken_over(None),
                })
            }
            Owner::Resource { unconfirmed: Some(create), .. } if !was_made_by(live, create) => {
                Ok(Some(Spared::Foreign))
            }
            Owner::Resource { identity, stored, .. } => {
                let resource = run.state().other_resource(self.object, call.urn(), Some(identity));
                Ok(if let Some(resource) = resource {
                    taken_over(Some(&resource.manager))
                } else if is_taken_over(live, &identity.manager, stored) {
                    taken_over(adopter(live))
                } else if let Some(manager) = later_owner(live, &identity.manager) {
                    taken_over(Some(manager))
                } else if self.is_helms(live, identity.is_imported).await? {
                    taken_over(Some(helm::MANAGER))
                } else {
                    None
                })
            }
        }
    }

    /// Whether the release that the object's annotations name still has it.
    ///
    /// Those annotations, and Helm's records, also outlast an import. So an object that the resource has
    /// marked as taken over is its own, and so is one without volumes that it has written or is replacing.
    async fn is_helms(&self, live: &Json, is_imported: bool) -> Result<bool, client::Error> {
        let Context { run, call, .. } = self.context;
        let Some(id) = ReleaseId::named_by(live) else { return Ok(false) };
        if run.state().is_in_a_manifest(self.object) {
            return Ok(true);
        }
        let gvk = &self.object.gvk;
        let may_lose_much = GroupKind::from(gvk).may_have_volumes()
            || kinds::is_crd(gvk)
            || kinds::is_namespace(gvk);
        // `--replace` calls no Diff, so only an import shows then that the object is the resource's.
        let has_replacement = run.state().replacement(call.urn()).is_some();
        let is_being_replaced =
            has_replacement || (is_imported && run.state().is_being_replaced(call.urn()));
        let is_own = adopter(live).is_some()
            || !may_lose_much && (is_being_replaced || id.holder(live) == Holder::Resource);
        Ok(!is_own && is_in_release(self.context, id, self.object).await?)
    }

    fn refusal(&self, loss: &Loss) -> WriteError {
        let reason =
            if self.guard_in_force() == Guard::On { "guardData is true, and " } else { "" };
        WriteError::WouldLose(format!(
            "{reason}that would {loss}.\nTo go ahead and lose that data, first set the option `guardData: \
             false` on the resource that holds it, and run `pulumi up` with no other change. Then try again."
        ))
    }

    fn name_what_goes(&self, deleted: Deleted, loss: Option<Loss>) -> Deleted {
        if let (Deleted::Accepted(_), Some(loss)) = (&deleted, loss) {
            let warning = format!("Deleting {}, as the program asks, will {loss}.", self.object);
            self.context.call.warn(warning);
        }
        deleted
    }

    async fn send(&self, uid: Option<&str>, version: Option<&str>) -> Result<Deleted, WriteError> {
        let Context { run, cluster, call } = self.context;
        let options = DeleteOptions {
            propagation_policy: Some(format!("{:?}", self.propagation)),
            preconditions: Some(Preconditions {
                uid: uid.map(Into::into),
                resource_version: version.map(Into::into),
            }),
            ..DeleteOptions::default()
        };
        let address = self.resource.at(self.object);
        let reply = cluster.mutations()?.delete(&call.budget, address, &options).await?;
        run.state().forget_holder(&self.object.key(), call.urn());
        Ok(reply.map_or(Deleted::Absent, Deleted::Accepted))
    }
}

impl Spared {
    /// The warning for an object that stays for this reason.
    pub fn warning(&self, object: &ObjectRef) -> String {
        let reason = match self {
            Self::TakenOver { manager } if manager.as_deref() == Some(helm::MANAGER) => {
                "a Helm release has taken it over".into()
            }
            Self::TakenOver { .. } => "another Pulumi resource has taken it over".into(),
            Self::Foreign => "somebody else has created it".into(),
            Self::HoldsData(loss) => format!(
                "deleting it would {loss}, and the program has not asked for that. Once you no longer need \
                 that data, delete it with kubectl"
            ),
            Self::HoldsStaying(key) => format!(
                "deleting it would also delete the {} {}, which is being kept",
                key.kind.kind, key.name
            ),
        };
        format!("{object} stays on the cluster: {reason}.")
    }
}
