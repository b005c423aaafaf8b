//! The operations on a `helm.sh/v3:Release`. Helm fetches and renders. We write the objects and
//! Helm's records, run the hooks and wait.

mod by_helm;
mod check;
mod consumers;
mod delete;
mod deploy;
mod deployment;
mod diff;
mod drift;
mod execution;
mod existence;
mod hooks;
mod left;
mod lock;
mod members;
mod preview;
mod read;
mod records;
mod removal;
mod render;
mod rollback;
mod secrets;
mod unchanged;
mod undo;
mod write;

use std::time::Duration;

use client::Api;
use futures_util::FutureExt;
use k8s::object::{Gvk, ObjectRef};
use provider_core::helm::history::Author;
use provider_core::helm::inputs;
use provider_core::helm::ownership::ReleaseId;
use provider_core::helm::record::Record;
use provider_core::helm::state::{self, Extras};
use provider_core::manifest::ManifestError;
use provider_core::options::{Guard, Layer, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::run::Holding;

pub use check::check;
pub use delete::delete;
pub use deploy::{create, update};
pub use diff::diff;
pub use read::read;

use crate::call::Call;
use crate::cluster::{self, Cluster, Target, WriteError};
use crate::helm::program::{Handle, Helm};
use crate::object;
use crate::resource::Error;
use crate::run::Run;
use crate::sys::SysError;

/// What a Release uses of the configured provider.
pub struct Context<'a> {
    pub run: &'a Run,
    pub target: Target<'a>,
    pub helm: Helm<'a>,
}

/// Why an operation on a release has not succeeded.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error(transparent)]
    Api(#[from] client::Error),
    #[error(transparent)]
    Helm(#[from] SysError),
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error(transparent)]
    Restart(#[from] object::RestartError),
    #[error(transparent)]
    Stopped(#[from] client::Stop),
    #[error("cannot {verb} {object}: {cause}")]
    Object { verb: &'static str, object: Box<ObjectRef>, cause: Box<WriteError> },
    #[error("the {event} hook failed: {cause}")]
    Hook { event: &'static str, cause: Box<Failure> },
    #[error("somebody else has taken revision {0} for an abandoned one, or has deleted it")]
    LockLost(u64),
    /// The message of a wait.
    #[error("{0}")]
    Unready(String),
    /// The inputs, the chart or the cluster don't allow it. The message has the way out.
    #[error("{0}")]
    Refused(String),
    /// It would lose data that must stay. The message has the way out.
    #[error("{0}")]
    Guarded(String),
}

impl From<WriteError> for Failure {
    fn from(error: WriteError) -> Self {
        match error {
            WriteError::Api(error) => Self::Api(error),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl Failure {
    fn of(verb: &'static str, object: &ObjectRef, cause: impl Into<WriteError>) -> Self {
        Self::Object { verb, object: object.clone().into(), cause: cause.into().into() }
    }
}

/// One release, and the means to act on it.
#[derive(Clone)]
struct Release<'a> {
    context: &'a Context<'a>,
    cluster: &'a Cluster,
    /// Has a timeout only if `customTimeouts` or `timeoutSeconds` sets one for the whole.
    call: Call,
    /// Names it in messages and in the state of the run.
    identity: ObjectRef,
    inputs: &'a Value,
    /// What it gives to each of its objects.
    options: Layer,
    /// Null for a create.
    old_outputs: &'a Value,
    extras: Extras,
    author: Author,
    /// Whether an update changes nothing but options.
    is_same_chart: bool,
}

impl<'a> Release<'a> {
    fn open(
        context: &'a Context<'a>,
        call: &Call,
        verb: &str,
        id: &str,
        inputs: &'a Value,
        old_outputs: &'a Value,
    ) -> Result<Self, Error> {
        let identity = identity(context, id);
        let cluster =
            context.target.cluster().map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let options = inputs::options(inputs, &mut Findings::default());
        let call = call.with_timeout(Options::from(options.clone()).timeout);
        call.learn_secrets(old_outputs.get("values"));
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
            is_same_chart: false,
        })
    }

    /// For a call that writes records. A resource without an owner's ID takes the one that a killed run of it has `recorded`, or a new one.
    fn into_owner(mut self, recorded: Option<&Author>) -> Self {
        let own = recorded.filter(|it| it.is(&self.author)).and_then(|it| it.owner.clone());
        self.author.owner =
            self.author.owner.or(own).or_else(|| Some(format!("{:016x}", fastrand::u64(..))));
        self
    }

    /// For a release that is opened with its stored inputs. What the program now has for `guardData` counts at once.
    fn with_present_guard(mut self) -> Self {
        let guard = self.context.run.state().present_guard(self.call.urn(), &self.identity);
        if let Some(guard) = guard {
            self.options = self.options.with_guard(guard);
        }
        self
    }

    /// Whether the release was uninstalled and installed again since the state was stored.
    fn is_other_install(&self, latest: &Record) -> bool {
        match self.extras.first_deployed {
            Some(own) => latest.first_deployed().is_some_and(|it| it != own),
            None => latest.number() < self.stored_revision(),
        }
    }

    fn is_cancelled(&self) -> bool {
        self.call.budget.cancelled().now_or_never().is_some()
    }

    fn id(&self) -> ReleaseId<'_> {
        let namespace = self.identity.namespace.as_deref().unwrap_or_default();
        ReleaseId { name: &self.identity.name, namespace }
    }

    fn api(&self) -> &'a dyn Api {
        &*self.cluster.api
    }

    fn objects<'c>(&'c self, call: &'c Call) -> cluster::Context<'c> {
        cluster::Context { run: self.context.run, cluster: self.cluster, call }
    }

    async fn helm(&self) -> Result<Handle<'a>, Failure> {
        let (Context { run, helm, .. }, ReleaseId { name, namespace }) = (self.context, self.id());
        let kubeconfig = self.cluster.kubeconfig(&self.for_one_step()).await?;
        Ok(helm.release(&kubeconfig, &run.config.client, namespace, name).await?)
    }

    fn is_on(&self, flag: &str) -> bool {
        inputs::is_on(self.inputs, flag)
    }

    fn stored_revision(&self) -> u64 {
        state::revision(self.old_outputs)
    }

    fn error(&self, verb: &str, cause: impl std::fmt::Display) -> Error {
        Error::cannot(verb, &self.identity, cause)
    }

    /// The limit on each hook and on the wait.
    fn timeout(&self) -> Duration {
        match self.call.budget.has_own_timeout() {
            true => self.call.budget.timeout(),
            false => inputs::timeout(self.inputs),
        }
    }

    /// The call with the budget of one step, such as a hook or the wait.
    fn for_one_step(&self) -> Call {
        self.for_object(None)
    }

    /// The same for an object, whose own `timeoutSeconds` takes the place of the input `timeout`.
    fn for_object(&self, own: Option<Duration>) -> Call {
        let budget = &self.call.budget;
        self.call.with_budget(match budget.has_own_timeout() {
            true => own.map_or_else(|| budget.clone(), |it| budget.at_most(it)),
            false => budget.renewed(own.unwrap_or(self.timeout())),
        })
    }

    /// For what is undone after a failure, which may have been the timeout of the whole.
    fn with_new_timeout(&self) -> Self {
        let budget = &self.call.budget;
        let budget = if budget.has_own_timeout() {
            budget.renewed(budget.timeout())
        } else {
            budget.clone()
        };
        Self { call: self.call.with_budget(budget), ..self.clone() }
    }

    /// Whether the error lets `deleteUnreachable` drop the release from the state, which it then says.
    fn is_dropped_for(&self, error: &client::Error) -> bool {
        self.cluster.drop_if_unreachable(
            &self.context.run.config,
            &self.call,
            &self.identity,
            error,
        )
    }
}

fn identity(context: &Context<'_>, id: &str) -> ObjectRef {
    let mut identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), id);
    identity.namespace.get_or_insert_with(|| context.run.default_namespace.clone());
    identity
}

/// Tells the later calls of the run that the program has this release, with the objects in these outputs.
fn note_as_held(run: &Run, call: &Call, release: &ObjectRef, inputs: &Value, outputs: &Value) {
    let (mut state, urn) = (run.state(), call.urn());
    state.forget_holdings(urn);
    state.note_holder(release.key(), urn, Holding::Release);
    for object in state::objects_with_data(outputs, release.namespace.as_deref()) {
        state.note_guard(object.clone(), guard_of(inputs));
        state.note_holder(object, urn, Holding::InManifest);
    }
}

/// The value of `guardData` that a Release gives to its objects.
fn guard_of(inputs: &Value) -> Guard {
    Options::from(inputs::options(inputs, &mut Findings::default())).guard_data
}
