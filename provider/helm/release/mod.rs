//! The operations on a `helm.sh/v3:Release`. Helm writes the objects, and we wait for them.

mod check;
mod delete;
mod deploy;
mod objects;
mod read;
mod records;
mod recovery;

use std::time::Duration;

use k8s::object::{Gvk, ObjectRef};
use provider_core::helm::{inputs, state};
use provider_core::options::{Layer, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;

pub use check::check;
pub use delete::delete;
pub use deploy::{create, update};
pub use read::read;

use crate::call::Call;
use crate::helm::program::{Handle, Helm};
use crate::resource::{Difference, Edit, Entry, Error};
use crate::run::{Cluster, Removal, Run, Target};

/// How long the steps after a failure may take, each.
const CLEANUP_LIMIT: Duration = Duration::from_secs(30);

/// What a Release uses of the configured provider.
pub struct Context<'a> {
    pub run: &'a Run,
    pub target: Target<'a>,
    pub helm: &'a Helm,
}

pub async fn diff(context: &Context<'_>, call: &Call, edit: &Edit) -> Result<Difference, Error> {
    let changes = state::changes(&edit.old.outputs, &edit.old.inputs, &edit.inputs, &edit.ignored);
    let entries = changes.into_iter().map(|change| Entry {
        replaces: matches!(change.path.top_key(), Some("name" | "namespace")),
        old_is_input: change.path.find(&edit.old.outputs).is_none(),
        kind: change.kind,
        path: change.path,
    });
    let entries: Vec<_> = entries.collect();
    let forced = state::was_interrupted(&edit.old.outputs)
        || entries.is_empty() && is_gone(context, call, edit).await?;
    // For a replacement that the engine decides on. A generated name is another one next time.
    let keeps_its_name = !entries.iter().any(|entry| entry.replaces)
        && context.run.ledger.is_named_by_program(call.urn());
    Ok(Difference { forced, delete_first: keeps_its_name, ..Difference::of(entries) })
}

/// Whether this run takes the release away with its Namespace. An update then installs it again.
async fn is_gone(context: &Context<'_>, call: &Call, edit: &Edit) -> Result<bool, Error> {
    let identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), &edit.old.id);
    let replacements = &context.run.replacements;
    if replacements.planned_removal(&identity) == Some(Removal::Deleted)
        || replacements.has_deleted(&identity)
    {
        return Ok(true);
    }
    if !replacements.is_dependent(call.urn()) || context.target.cluster().is_err() {
        return Ok(false);
    }
    let release = Release::open(context, call, "read", &edit.old.id, &edit.inputs).await?;
    if release.contact().await.is_err_and(|error| release.cluster.api.is_unreachable(&error)) {
        return Ok(false);
    }
    let latest = release.until_stopped(release.latest()).await;
    Ok(latest.map_err(|cause| Error::cannot("read", &identity, cause))?.is_none())
}

/// One release, and the means to act on it.
struct Release<'a> {
    context: &'a Context<'a>,
    cluster: &'a Cluster,
    /// Has a timeout only if `customTimeouts` or `timeoutSeconds` sets one for the whole.
    call: Call,
    helm: Handle<'a>,
    /// Names it in messages and in the ledger.
    identity: ObjectRef,
    inputs: &'a Value,
    /// What it gives to each of its objects.
    options: Layer,
}

impl<'a> Release<'a> {
    async fn open(
        context: &'a Context<'a>,
        call: &Call,
        verb: &str,
        id: &str,
        inputs: &'a Value,
    ) -> Result<Self, Error> {
        let mut identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), id);
        let namespace =
            identity.namespace.get_or_insert_with(|| context.run.default_namespace.clone()).clone();
        let cluster =
            context.target.cluster().map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let helm = context.helm.release(
            &cluster.kubeconfig,
            &context.run.config.client,
            &namespace,
            &identity.name,
        );
        let helm = helm.await.map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let options = inputs::options(inputs, &mut Findings::default());
        let call = call.with_timeout(Options::from(options.clone()).timeout);
        Ok(Self { context, cluster, call, helm, identity, inputs, options })
    }

    fn is_on(&self, flag: &str) -> bool {
        inputs::is_on(self.inputs, flag)
    }

    fn waits(&self) -> bool {
        !Options::from(self.options.clone()).skip_await
    }

    /// The limit on each hook and on the wait.
    fn timeout(&self) -> Duration {
        match self.call.budget.has_own_timeout() {
            true => self.call.budget.timeout(),
            false => inputs::timeout(self.inputs),
        }
    }

    /// Completes when Helm must be stopped. Helm keeps the input `timeout` by itself.
    async fn stopped(&self) -> String {
        self.with_default_timeout(Duration::from_secs(u32::MAX.into()))
            .budget
            .stopped()
            .await
            .to_string()
    }

    /// The call with the budget of one hook or wait.
    fn for_one_step(&self) -> Call {
        self.with_default_timeout(self.timeout())
    }

    fn with_default_timeout(&self, limit: Duration) -> Call {
        if self.call.budget.has_own_timeout() {
            self.call.clone()
        } else {
            self.with_new_timeout(limit)
        }
    }

    fn with_new_timeout(&self, limit: Duration) -> Call {
        self.call.with_budget(self.call.budget.renewed(limit))
    }

    async fn until_stopped<T, E: ToString>(
        &self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, String> {
        tokio::select! {
            biased;
            stop = self.stopped() => Err(stop),
            result = work => result.map_err(|error| error.to_string()),
        }
    }

    /// Asks the server before Helm does, since our errors and retries are the better ones.
    async fn contact(&self) -> Result<(), client::Error> {
        match self.cluster.api.version(&self.call.budget).await {
            Err(error) if error.code() != Some(403) => Err(error),
            _ => Ok(()),
        }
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
