//! The operations on a `helm.sh/v3:Release`. Helm writes the objects, and we wait for them.

mod check;
mod delete;
mod deploy;
mod objects;
mod read;
mod records;
mod recovery;

use std::time::Duration;

use provider_core::findings::Findings;
use provider_core::object::{Gvk, ObjectRef};
use provider_core::options::{Layer, Options};
use provider_core::release::{self, inputs, state};
use provider_core::urn::Urn;
use provider_core::value::Value;

pub(super) use check::check;
pub(super) use delete::delete;
pub(super) use deploy::{create, update};
pub(super) use read::read;

use super::desired::is_unreachable;
use super::{Difference, Edit, Entry, Error};
use crate::cluster::{ApiError, Cluster};
use crate::operation::Operation;
use crate::plugin::Plugin;
use crate::replacements::Fate;
use crate::tools::helm::Handle;

/// How long the steps after a failure may take, each.
const AFTERMATH: Duration = Duration::from_secs(30);

pub(super) fn is_release(operation: &Operation) -> bool {
    Urn::parse(operation.urn()).token == release::TOKEN
}

/// `is_dependent` is for the engine's question before it deletes something that the release depends on.
pub(super) async fn diff(
    plugin: &Plugin,
    operation: &Operation,
    edit: &Edit,
    is_dependent: bool,
) -> Result<Difference, Error> {
    let changes = state::changes(&edit.old.outputs, &edit.old.inputs, &edit.inputs, &edit.ignored);
    let entries = changes.into_iter().map(|change| Entry {
        replaces: !is_dependent && matches!(change.path.top_key(), Some("name" | "namespace")),
        old_is_input: change.path.find(&edit.old.outputs).is_none(),
        kind: change.kind,
        path: change.path,
    });
    let entries: Vec<_> = entries.collect();
    let forced = state::was_interrupted(&edit.old.outputs)
        || entries.is_empty() && is_gone(plugin, operation, edit).await?;
    Ok(Difference { forced, ..Difference::of(entries) })
}

/// Whether this run takes the release away with its Namespace. An update then installs it again.
async fn is_gone(plugin: &Plugin, operation: &Operation, edit: &Edit) -> Result<bool, Error> {
    let identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), &edit.old.id);
    let replacements = &plugin.replacements;
    if replacements.planned_fate(&identity) == Fate::Gone || replacements.has_deleted(&identity) {
        return Ok(true);
    }
    if !replacements.is_dependent(operation.urn()) || plugin.cluster_in_any_mode().is_err() {
        return Ok(false);
    }
    let release = Release::open(plugin, operation, "read", &edit.old.id, &edit.inputs).await?;
    if release.contact().await.is_err_and(|error| is_unreachable(release.cluster, &error)) {
        return Ok(false);
    }
    let latest = release.until_stopped(release.latest()).await;
    Ok(latest.map_err(|cause| Error::cannot("read", &identity, cause))?.is_none())
}

/// One release, and the means to act on it.
struct Release<'a> {
    plugin: &'a Plugin,
    cluster: &'a Cluster,
    /// Has a timeout only if `customTimeouts` or `timeoutSeconds` sets one for the whole.
    operation: Operation,
    helm: Handle<'a>,
    /// Names it in messages and in the ledger.
    identity: ObjectRef,
    inputs: &'a Value,
    /// What it gives to each of its objects.
    options: Layer,
}

impl<'a> Release<'a> {
    async fn open(
        plugin: &'a Plugin,
        operation: &Operation,
        verb: &str,
        id: &str,
        inputs: &'a Value,
    ) -> Result<Self, Error> {
        let mut identity = ObjectRef::from_id(Gvk::new("helm.sh/v3", "Release"), id);
        let namespace =
            identity.namespace.get_or_insert_with(|| plugin.default_namespace.clone()).clone();
        let cluster =
            plugin.cluster_in_any_mode().map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let kubeconfig = cluster.connection().kubeconfig_for_tools();
        let helm = plugin.tools.helm.release(
            &kubeconfig,
            &plugin.config.client,
            &namespace,
            &identity.name,
        );
        let helm = helm.await.map_err(|cause| Error::cannot(verb, &identity, cause))?;
        let options = inputs::options(inputs, &mut Findings::default());
        let operation = operation.or_timeout(Options::from(options.clone()).timeout);
        Ok(Self { plugin, cluster, operation, helm, identity, inputs, options })
    }

    fn is_on(&self, flag: &str) -> bool {
        inputs::is_on(self.inputs, flag)
    }

    fn waits(&self) -> bool {
        !Options::from(self.options.clone()).skip_await
    }

    /// The limit on each hook and on the wait.
    fn timeout(&self) -> Duration {
        match self.operation.has_own_timeout() {
            true => self.operation.timeout(),
            false => inputs::timeout(self.inputs),
        }
    }

    /// Completes when Helm must be stopped. Helm keeps the input `timeout` by itself.
    async fn stopped(&self) -> String {
        self.operation.or_from_now(Duration::from_secs(u32::MAX.into())).stopped().await.to_string()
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
    async fn contact(&self) -> Result<(), ApiError> {
        match self.cluster.version(&self.operation).await {
            Err(error) if error.code() != Some(403) => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether the error lets `deleteUnreachable` drop the release from the state, which it then says.
    fn is_dropped_for(&self, error: &ApiError) -> bool {
        let is_dropped =
            is_unreachable(self.cluster, error) && self.plugin.config.delete_unreachable;
        if is_dropped {
            let release = &self.identity;
            self.operation.warn(format!(
                "{release} is dropped from the state, because deleteUnreachable is set and {error}"
            ));
        }
        is_dropped
    }
}
