//! Checks that the cluster of this run is the one that the stack was deployed to.
//!
//! Credentials that are limited to a namespace can't read the UID of `kube-system`. If the server's URL or
//! certificate authority has changed for them, any one of the stack's objects shows that the cluster is still
//! the same. A missing object shows nothing, since it may have been deleted. So its call waits a moment for
//! the other calls of the run to find theirs, and fails if none does.
//!
//! An object speaks only for the resources that have recorded the same server, since a stray create may have
//! put it on the wrong cluster. A Job with a time to live is expected to go, so any resource speaks for that.

use std::collections::BTreeMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use client::connection::{Connection, is_given_as_text};
use client::{Address, Api, ApiResource, Budget, Retries};
use k8s::object::{Object, ObjectRef};
use provider_core::config::{ACCEPT_VARIABLE, Config};
use provider_core::safety::cluster::{ClusterRecord, Comparison};
use provider_core::stored_text::digest;
use tokio::sync::watch;

use crate::call::Call;
use crate::sys::memo::Memo;

/// How long the lookup for a new record may hold up its call. A later write or refresh tries again.
const RECORDING_LIMIT: Duration = Duration::from_secs(5);

/// How long a call waits for another one to find an object of the stack.
const EVIDENCE_LIMIT: Duration = Duration::from_secs(5);

/// Whether a server that a resource has recorded is this run's cluster under another URL or authority.
enum Evidence {
    SameCluster,
    /// No object of the stack has been found so far. `call` was the first to miss its own.
    Missing {
        message: String,
        call: Call,
    },
}

/// What a call has found of the object in its resource's state.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Found,
    Missing,
    /// It is a Job that the cluster may have removed for its time to live.
    Expired,
}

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
    /// By the digest of each recorded server. The current one's says whether any resource is on this cluster.
    evidence: watch::Sender<BTreeMap<String, Evidence>>,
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
            former_digest: None,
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
    ///
    /// `presence` says whether the cluster has the very `object` that is in the resource's state. It runs only if
    /// the UIDs of the two clusters can't be compared.
    pub async fn verify(
        &self,
        api: &dyn Api,
        call: &Call,
        recorded: &ClusterRecord,
        object: &ObjectRef,
        presence: impl Future<Output = Result<Presence, client::Error>>,
    ) -> Result<(), String> {
        let Some(current) = &self.current else { return Ok(()) };
        if recorded.digest == current.digest {
            self.note_same_cluster(recorded, current);
            return Ok(());
        }
        let current = match self.uid(api, &call.budget).await {
            Ok(uid) => ClusterRecord { uid, ..current.clone() },
            // Nothing can be written there either. The call itself says what that means for its resource.
            Err(error) if api.is_unreachable(&error) => return Ok(()),
            Err(error) => return Err(cannot_check(error)),
        };
        let then = recorded.describe();
        let now = current.describe();
        let accept = format!("{ACCEPT_VARIABLE}={}", current.id());
        match recorded.compare_with(&current, self.accepted.as_deref()) {
            Comparison::Accepted => {}
            Comparison::Same => self.note_same_cluster(recorded, &current),
            Comparison::Unverified if self.is_same_cluster(&recorded.digest) => {}
            Comparison::Unverified => match presence.await {
                Ok(Presence::Found) => self.note_same_cluster(recorded, &current),
                Err(error) if !error.is_forbidden_or_unserved() => return Err(cannot_check(error)),
                presence => {
                    let is_expired = matches!(presence, Ok(Presence::Expired));
                    let in_doubt = if is_expired { &current.digest } else { &recorded.digest };
                    let message = format!(
                        "The kubeconfig may name the wrong cluster. Its server or certificate authority has \
                         changed since the stack was deployed to {then}, and this stack's {object} was not \
                         found on {now}.\nSwitch the kubeconfig back. If this is the right cluster, run \
                         `pulumi refresh` once with {accept}"
                    );
                    let missing = Evidence::Missing { message, call: call.clone() };
                    self.evidence.send_modify(|servers| {
                        servers.entry(in_doubt.clone()).or_insert(missing);
                    });
                }
            },
            Comparison::Rebuilt => {
                if !self.has_warned.swap(true, Ordering::Relaxed) {
                    call.warn(format!(
                        "The local cluster has been rebuilt: the stack was deployed to {then}, and this is \
                         {now}. Run `pulumi up --refresh` to create what it lacks."
                    ));
                }
            }
            Comparison::Another => {
                let message = format!(
                    "The stack was deployed to {then}, but the kubeconfig now names {now}.\nSwitch the \
                     kubeconfig back. If the stack is to move to this cluster, leaving its objects on the old \
                     one, set {accept} and run `pulumi up --refresh`."
                );
                return Err(self.mismatch.get_or_init(|| message).clone());
            }
        }
        Ok(())
    }

    /// Fails unless an object of the stack is soon found, if the cluster of a resource with this record is in
    /// doubt. A resource without a record shares the doubt of any other.
    pub async fn wait_for_evidence(
        &self,
        call: &Call,
        recorded: Option<&ClusterRecord>,
    ) -> Result<(), String> {
        let concerns_resource = |digest: &str| {
            recorded.is_none_or(|recorded| recorded.digest == digest)
                || self.current.as_ref().is_some_and(|current| current.digest == digest)
        };
        let doubt = |servers: &BTreeMap<String, Evidence>| {
            servers.iter().find_map(|(digest, evidence)| match evidence {
                Evidence::Missing { message, .. } if concerns_resource(digest) => {
                    Some(message.clone())
                }
                _ => None,
            })
        };
        if doubt(&self.evidence.borrow()).is_none() {
            return Ok(());
        }
        let mut changes = self.evidence.subscribe();
        let found = async { changes.wait_for(|servers| doubt(servers).is_none()).await.is_ok() };
        let _ = call.budget.at_most(EVIDENCE_LIMIT).within(found).await;
        let remaining = doubt(&self.evidence.borrow());
        match remaining {
            Some(message) => Err(self.mismatch.get_or_init(|| message).clone()),
            None => Ok(()),
        }
    }

    /// For the end of a run: says whether its cluster is still in doubt, and warns if no call has failed for that.
    pub fn warn_if_in_doubt(&self) -> bool {
        for evidence in self.evidence.borrow().values() {
            if let Evidence::Missing { message, call } = evidence {
                if self.mismatch.get().is_none() {
                    call.warn(message);
                }
                return true;
            }
        }
        false
    }

    /// The resource with the `recorded` server is on the `current` cluster.
    fn note_same_cluster(&self, recorded: &ClusterRecord, current: &ClusterRecord) {
        self.evidence.send_modify(|servers| {
            for digest in
                [&recorded.digest, &current.digest].into_iter().chain(&recorded.former_digest)
            {
                servers.insert(digest.clone(), Evidence::SameCluster);
            }
        });
    }

    fn is_same_cluster(&self, digest: &str) -> bool {
        matches!(self.evidence.borrow().get(digest), Some(Evidence::SameCluster))
    }

    /// The record for a resource that is being written or refreshed, and that had this one until now.
    pub async fn next_record(
        &self,
        api: &dyn Api,
        call: &Call,
        old: Option<ClusterRecord>,
    ) -> Option<ClusterRecord> {
        let mut next = self.current.clone().filter(|_| !self.is_named_by_program)?;
        if let Some(old) = &old {
            if old.digest == next.digest {
                next.uid = old.uid.clone();
                next.former_digest = old.former_digest.clone();
            } else if self.is_same_cluster(&old.digest) {
                next.uid = old.uid.clone();
                // Unchanged resources keep the old digest, and their objects may be gone, as a finished Job is.
                next.former_digest = Some(old.digest.clone());
            }
        }
        if next.uid.is_none() {
            let budget = call.budget.at_most(RECORDING_LIMIT).with_retries(Retries::None);
            let Ok(uid) = self.uid(api, &budget).await else { return old };
            next.uid = uid;
        }
        Some(next)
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

fn cannot_check(error: client::Error) -> String {
    format!(
        "The kubeconfig's server or certificate authority has changed since the stack was deployed, and the \
         request that checks whether this is still the same cluster failed: {error}"
    )
}

#[cfg(test)]
mod tests {
    use k8s::object::Gvk;

    use super::*;
    use crate::testing::{Server, call};

    fn record(digest: &str) -> ClusterRecord {
        ClusterRecord {
            uid: None,
            digest: digest.into(),
            former_digest: None,
            context: "prod".into(),
            is_loopback: false,
        }
    }

    /// A run whose server has the digest `new`, and no readable `kube-system`.
    fn new_run() -> Identity {
        Identity { current: Some(record("new")), ..Identity::default() }
    }

    async fn verify(identity: &Identity, recorded: &ClusterRecord, presence: Presence) {
        let object = ObjectRef::from_id(Gvk::new("batch/v1", "Job"), "shop/migrate");
        let presence = async { Ok(presence) };
        identity.verify(&Server::default(), &call(), recorded, &object, presence).await.unwrap();
    }

    #[tokio::test(start_paused = true)]
    async fn a_missing_object_stops_every_write_unless_another_call_finds_its_own() {
        for is_other_found in [true, false] {
            let identity = new_run();
            let old = record("old");
            verify(&identity, &old, Presence::Missing).await;
            let other_call = async {
                tokio::time::sleep(EVIDENCE_LIMIT / 2).await;
                let presence = if is_other_found { Presence::Found } else { Presence::Missing };
                verify(&identity, &old, presence).await;
            };
            let call = call();
            let (update, create, ()) = tokio::join!(
                identity.wait_for_evidence(&call, Some(&old)),
                identity.wait_for_evidence(&call, None),
                other_call
            );
            for result in [update, create, identity.check_no_mismatch()] {
                assert_eq!(result.is_ok(), is_other_found, "{result:?}");
            }
            assert_eq!(identity.warn_if_in_doubt(), !is_other_found);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_resource_that_has_the_new_server_already_vouches_for_the_old_one() {
        let old = ClusterRecord { uid: Some("uid".into()), ..record("old") };
        let identity = new_run();
        verify(&identity, &old, Presence::Found).await;
        let moved = identity.next_record(&Server::default(), &call(), Some(old.clone())).await;
        let moved = moved.unwrap();
        assert_eq!((moved.digest.as_str(), &moved.uid), ("new", &old.uid));

        let identity = new_run();
        verify(&identity, &old, Presence::Missing).await;
        verify(&identity, &moved, Presence::Missing).await;
        assert_eq!(identity.wait_for_evidence(&call(), Some(&old)).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn any_resource_on_this_cluster_speaks_for_an_expired_job_and_for_no_other_object() {
        use Presence::{Expired, Found, Missing};
        for (presence, other_server, other_presence, goes_on) in [
            (Expired, "new", Missing, true),
            (Expired, "older", Found, true),
            (Expired, "older", Missing, false),
            (Expired, "old", Expired, false),
            (Missing, "new", Missing, false),
            (Missing, "older", Found, false),
        ] {
            let identity = new_run();
            let old = record("old");
            verify(&identity, &old, presence).await;
            verify(&identity, &record(other_server), other_presence).await;
            for recorded in [Some(&old), None] {
                let result = identity.wait_for_evidence(&call(), recorded).await;
                assert_eq!(result.is_ok(), goes_on, "{other_server}: {result:?}");
            }
        }
    }
}
