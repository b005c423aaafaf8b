//! The operations on a `helm.sh/v3:Release`. Helm fetches and renders the chart. We write the objects
//! and Helm's records, run the hooks and wait.
//!
//! - [`operations`] has Pulumi's calls, from Check to Delete. It uses the three modules below.
//! - [`execution`] carries out the plan of an install, an upgrade, a rollback or an uninstall.
//! - [`render`] gets the next revision from Helm, and reads the objects of a manifest.
//! - [`storage`] keeps Helm's records on the cluster, and locks the release.

mod execution;
mod failure;
mod operations;
mod render;
mod storage;

use std::sync::Arc;
use std::time::Duration;

use client::Api;
use k8s::object::{Gvk, ObjectRef};
use provider_core::helm::history::Author;
use provider_core::helm::inputs::ReleaseInputs;
use provider_core::helm::ownership::ReleaseId;
use provider_core::helm::record::Record;
use provider_core::helm::state::{self, Extras};
use provider_core::options::{Layer, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;

use self::failure::Failure;
pub use self::operations::{check, check_target_version, create, delete, diff, read, update};
use self::storage::LockState;
use crate::call::Call;
use crate::cluster::{self, Cluster, Target};
use crate::helm::program::{Helm, ReleaseCommands};
use crate::resource::{Error, Stored};
use crate::run::Run;

/// What a Release uses of the configured provider.
pub struct Context<'a> {
    pub run: &'a Run,
    pub target: Target<'a>,
    pub helm: Helm<'a>,
}

impl Context<'_> {
    /// What names the release with this Pulumi ID, in messages and in the state of the run.
    fn release_identity(&self, id: &str) -> ObjectRef {
        let mut identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), id);
        identity.namespace.get_or_insert_with(|| self.run.default_namespace.clone());
        identity
    }

    /// The options that hold for the Release itself: those `given` in its inputs, and those of the rules
    /// that match it.
    fn options_of_release(&self, identity: &ObjectRef, given: &Layer) -> Options {
        let ObjectRef { gvk, namespace, name } = identity;
        let metadata = serde_json::json!({"name": name, "namespace": namespace});
        let object = serde_json::json!({"apiVersion": gvk.api_version(), "kind": gvk.kind, "metadata": metadata});
        self.run.config.options_in_release(given, &object.into())
    }
}

/// One Release resource during one call from the engine, and the means to act on it.
#[derive(Clone)]
struct Release<'a> {
    context: &'a Context<'a>,
    cluster: &'a Cluster,
    /// It has a timeout only if `customTimeouts` or `timeoutSeconds` sets one for the whole call.
    call: Call,
    /// Names the release in messages and in the state of the run.
    identity: ObjectRef,
    inputs: ReleaseInputs<'a>,
    /// The options that the Release gives to each of its objects.
    options: Layer,
    /// The outputs in Pulumi's state. They are null for a create.
    old_outputs: &'a Value,
    /// Our own part of `old_outputs`.
    extras: Extras,
    /// This resource, as the labels of its records name it.
    author: Author,
    lock: Arc<LockState>,
}

impl<'a> Release<'a> {
    /// Sends no request. It fails, with "cannot `verb` …", if the provider has no cluster.
    fn open(
        context: &'a Context<'a>,
        call: &Call,
        verb: &str,
        id: &str,
        inputs: ReleaseInputs<'a>,
        old_outputs: &'a Value,
    ) -> Result<Self, Error> {
        let identity = context.release_identity(id);
        let cluster =
            context.target.cluster().map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let options = inputs.options(&mut Findings::default());
        let call = call.with_timeout(Options::from(options.clone()).timeout);
        let lock = Arc::new(LockState::default());
        let call = call.with_budget(call.budget.with_lease(&lock.lease));
        call.learn_secrets(state::values(old_outputs));
        let extras = Extras::of(old_outputs);
        let author = Author::new(call.urn(), extras.owner.clone());
        Ok(Self {
            context,
            cluster,
            call,
            identity,
            inputs,
            options,
            old_outputs,
            extras,
            author,
            lock,
        })
    }

    /// Makes sure that the resource has an owner ID, which a call needs in order to write records. If
    /// the state has none, it takes the one that a killed run of this resource has `recorded`, or
    /// else a random one.
    fn with_owner_id(mut self, recorded: Option<&Author>) -> Self {
        if self.author.owner.is_none() {
            let killed_run = recorded.filter(|author| author.is_same_resource(&self.author));
            let recorded_id = killed_run.and_then(|author| author.owner.clone());
            let id = recorded_id.unwrap_or_else(|| format!("{:016x}", fastrand::u64(..)));
            self.author.owner = Some(id);
        }
        self
    }

    /// Takes the `guardData` that the program has now, which counts at once. This is for a release
    /// that was opened with its stored inputs.
    fn with_present_guard(mut self) -> Self {
        let guard = self.context.run.state().present_guard(self.call.urn(), &self.identity);
        if let Some(guard) = guard {
            self.options = self.options.with_guard(guard);
        }
        self
    }

    /// The same release with its whole timeout again. This is for cleaning up after a failure, which
    /// may have been that the timeout ran out.
    fn with_new_timeout(&self) -> Self {
        let budget = &self.call.budget;
        let budget = if budget.has_explicit_timeout() {
            budget.renewed(budget.timeout())
        } else {
            budget.clone()
        };
        Self { call: self.call.with_budget(budget), ..self.clone() }
    }

    /// The options that concern the release as a whole. A rule of the provider matches it by the kind `Release`.
    fn own_options(&self) -> Options {
        self.context.options_of_release(&self.identity, &self.options)
    }

    /// Whether the call is Pulumi's Create, for which there is no state yet.
    fn is_create(&self) -> bool {
        self.old_outputs.is_null()
    }

    /// Whether the `latest` record shows that the release was uninstalled and installed again since
    /// the state was stored.
    fn was_reinstalled(&self, latest: &Record) -> bool {
        match self.extras.first_deployed {
            Some(stored) => latest.first_deployed().is_some_and(|recorded| recorded != stored),
            None => latest.number() < self.stored_revision(),
        }
    }

    /// Whether the user has pressed Ctrl-C.
    fn is_cancelled(&self) -> bool {
        self.call.budget.is_cancelled()
    }

    fn id(&self) -> ReleaseId<'_> {
        let namespace = self.identity.namespace.as_deref().unwrap_or_default();
        ReleaseId { name: &self.identity.name, namespace }
    }

    fn api(&self) -> &'a dyn Api {
        &*self.cluster.api
    }

    /// What the `cluster` module needs in order to read or write objects within the budget of `call`.
    fn cluster_context<'c>(&'c self, call: &'c Call) -> cluster::Context<'c> {
        cluster::Context { run: self.context.run, cluster: self.cluster, call }
    }

    /// The Helm program, pointed at this release on its cluster.
    async fn helm(&self) -> Result<ReleaseCommands<'a>, Failure> {
        let Context { run, helm, .. } = self.context;
        let ReleaseId { name, namespace } = self.id();
        let kubeconfig = self.cluster.kubeconfig(&self.call_for_step()).await?;
        Ok(helm.release(&kubeconfig, &run.config.client, namespace, name).await?)
    }

    /// The number of the revision in Pulumi's state, or 0 for a create.
    fn stored_revision(&self) -> u64 {
        state::revision(self.old_outputs)
    }

    /// The state to store for a revision. `objects` are those of its manifest.
    fn state_for(&self, record: &Record, objects: Vec<ObjectRef>, extras: Extras) -> Stored {
        let revision = record.revision(objects);
        let outputs = state::outputs(self.inputs.raw, Some(&revision), self.old_outputs);
        Stored::new(self.identity.id(), extras.added_to(outputs))
    }

    /// The error "cannot `verb` this release: `cause`".
    fn error(&self, verb: &str, cause: impl std::fmt::Display) -> Error {
        Error::cannot(verb, &self.identity, cause)
    }

    /// The limit on each hook and on the wait: `customTimeouts` or `timeoutSeconds` if one is set, and else the input `timeout`.
    fn timeout(&self) -> Duration {
        if self.call.budget.has_explicit_timeout() {
            self.call.budget.timeout()
        } else {
            self.inputs.timeout
        }
    }

    /// The call with the budget of one step, such as a hook or the wait.
    fn call_for_step(&self) -> Call {
        self.call_for_object(None)
    }

    /// The call with the budget of one step on an object. The object's own `timeoutSeconds` takes the
    /// place of the input `timeout`, but can't extend a timeout that is set for the whole call.
    fn call_for_object(&self, object_timeout: Option<Duration>) -> Call {
        let whole = &self.call.budget;
        let budget = if !whole.has_explicit_timeout() {
            whole.renewed(object_timeout.unwrap_or(self.timeout()))
        } else if let Some(object_timeout) = object_timeout {
            whole.at_most(object_timeout)
        } else {
            whole.clone()
        };
        self.call.with_budget(budget)
    }

    /// Whether `deleteUnreachable` drops the release from the state after this error. If so, the user
    /// gets a message.
    fn drop_if_unreachable(&self, error: &client::Error) -> bool {
        let config = &self.context.run.config;
        self.cluster.drop_if_unreachable(config, &self.call, &self.identity, error)
    }
}
