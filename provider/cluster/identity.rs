//! Checks that the cluster of this run is the one that the stack was deployed to.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use client::connection::{Connection, is_given_as_text};
use client::{Address, Api, ApiResource, Budget, Retries};
use k8s::object::Object;
use provider_core::config::{ACCEPT_VARIABLE, Config};
use provider_core::safety::cluster::{ClusterRecord, Comparison};
use provider_core::stored_text::digest;

use crate::call::Call;
use crate::sys::memo::Memo;

/// How long the lookup for a new record may hold up its call. A later write or refresh tries again.
const RECORDING_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Identity {
    /// This run's cluster, without its UID. `None` for a provider that is not checked.
    current: Option<ClusterRecord>,
    /// Whether the program gives the kubeconfig as text, and so says for certain which cluster it means.
    /// Its resources get no record. One that has a record from before the provider got that text is still
    /// checked, because the text may name another cluster than the one that the resource is on.
    is_named_by_program: bool,
    accepted: Option<String>,
    /// The UID of `kube-system`, or `None` if the identity may not read it.
    uid: Memo<(), Option<String>>,
    /// Set once a call has found that the stack belongs to another cluster.
    mismatch: OnceLock<String>,
    has_warned: AtomicBool,
}

impl Identity {
    pub(super) fn of(connection: &Connection, config: &Config) -> Self {
        if config.cluster_identifier.is_some() {
            return Self::default();
        }
        let is_text = config.kubeconfig.as_deref().is_some_and(is_given_as_text);
        let server =
            [connection.server().as_bytes(), b"\n", connection.authority().trim_ascii()].concat();
        let context = if config.has_secret_context {
            format!("[secret {}]", digest(connection.context_name(), 2))
        } else {
            connection.context_name().into()
        };
        let current = ClusterRecord {
            uid: None,
            digest: digest(server, 12),
            context,
            is_loopback: connection.is_loopback(),
        };
        Self {
            current: Some(current),
            is_named_by_program: is_text && !config.has_ambient_kubeconfig,
            accepted: config.accepted_cluster.clone(),
            ..Self::default()
        }
    }

    /// Fails once any call of this run has found another cluster.
    pub fn check_no_mismatch(&self) -> Result<(), String> {
        self.mismatch.get().cloned().map_or(Ok(()), Err)
    }

    /// Compares a resource's record with the cluster. It costs no request if the server and its CA are the same.
    pub async fn verify(
        &self,
        api: &dyn Api,
        call: &Call,
        recorded: Option<&ClusterRecord>,
    ) -> Result<(), String> {
        self.check_no_mismatch()?;
        let (Some(recorded), Some(current)) = (recorded, &self.current) else { return Ok(()) };
        if recorded.digest == current.digest {
            return Ok(());
        }
        let current = match self.uid(api, &call.budget).await {
            Ok(uid) => ClusterRecord { uid, ..current.clone() },
            // Nothing can be written there either. The call itself says what that means for its resource.
            Err(error) if api.is_unreachable(&error) => return Ok(()),
            Err(error) => {
                return Err(format!(
                    "The kubeconfig names another server or certificate authority than the stack was deployed \
                     to, and we cannot tell whether it is the same cluster: {error}"
                ));
            }
        };
        let then = recorded.describe();
        let now = current.describe();
        let warning = match recorded.compare_with(&current, self.accepted.as_deref()) {
            Comparison::Same => return Ok(()),
            Comparison::Unverified => format!(
                "The stack was deployed to {then}, and the kubeconfig now has another server or certificate \
                 authority: that of {now}. Without the right to get the Namespace kube-system, we cannot tell \
                 whether it is the same cluster."
            ),
            Comparison::Rebuilt => format!(
                "The local cluster has been rebuilt: the stack was deployed to {then}, and this is {now}. \
                 Run `pulumi up --refresh` to create what it lacks."
            ),
            Comparison::Another => {
                let uid = current.uid.unwrap_or_default();
                let message = format!(
                    "The stack was deployed to {then}, but the kubeconfig now names {now}.\nSwitch the \
                     kubeconfig back. If the stack is to move to this cluster, leaving its objects on the old \
                     one, set {ACCEPT_VARIABLE}={uid} and run `pulumi up --refresh`."
                );
                return Err(self.mismatch.get_or_init(|| message).clone());
            }
        };
        if !self.has_warned.swap(true, Ordering::Relaxed) {
            call.warn(warning);
        }
        Ok(())
    }

    /// The record for a resource that is being written or refreshed, and that had this one until now.
    pub async fn next_record(
        &self,
        api: &dyn Api,
        call: &Call,
        old: Option<ClusterRecord>,
    ) -> Option<ClusterRecord> {
        let current = self.current.as_ref().filter(|_| !self.is_named_by_program)?;
        let is_same_server = |old: &ClusterRecord| old.digest == current.digest;
        if let Some(uid) =
            old.as_ref().filter(|old| is_same_server(old)).and_then(|old| old.uid.clone())
        {
            return Some(ClusterRecord { uid: Some(uid), ..current.clone() });
        }
        let budget = call.budget.at_most(RECORDING_LIMIT).with_retries(Retries::None);
        let Ok(uid) = self.uid(api, &budget).await else { return old };
        let current = ClusterRecord { uid, ..current.clone() };
        let is_unverified = |old: &ClusterRecord| {
            !is_same_server(old)
                && old.compare_with(&current, self.accepted.as_deref()) == Comparison::Unverified
        };
        old.filter(is_unverified).or(Some(current))
    }

    async fn uid(&self, api: &dyn Api, budget: &Budget) -> Result<Option<String>, client::Error> {
        let read = async {
            let resource = &ApiResource::built_in("v1", "Namespace", "namespaces");
            match api.get(budget, Address { resource, namespace: None, name: "kube-system" }).await
            {
                Err(error) if error.is_forbidden_or_unserved() => Ok(None),
                found => Ok(found?.and_then(|namespace| namespace.uid().map(String::from))),
            }
        };
        budget.within(self.uid.get((), read)).await?
    }
}
