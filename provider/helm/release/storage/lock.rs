//! The lock on a release, which works like client-go's leader election.
//!
//! It is a small object of the same kind as Helm's records, so it needs no more rights than Helm. Its
//! holder renews it every few seconds, and writes nothing once its last renewal is older than
//! [`WRITE_DEADLINE`]. Another run takes it over once it has seen no renewal for the longer [`LEASE`].
//! Each write of the lock names the version that it replaces, so only one run can succeed.

use std::time::Duration;

use client::{Budget, Lease, Moment, Retries};
use futures_util::FutureExt;
use k8s::object::{Json, Object, ObjectRef};
use k8s::refusal::Refusal;
use parking_lot::Mutex;
use provider_core::helm::history::{Entry, RUN};
use provider_core::helm::lock;
use provider_core::resource::ownership::MANAGER_PREFIX;
use tokio::sync::watch;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::records::Records;
use super::standstill::{LEASE, POLL_INTERVAL, Standstill};
use crate::cluster::{Deleted, Seen, Verb, WriteError};
use crate::helm::release::Failure;

const RENEWAL_INTERVAL: Duration = Duration::from_secs(3);
/// For how long after it has sent a successful renewal the holder may write.
const WRITE_DEADLINE: Duration = Duration::from_secs(9);
/// How long one request about the lock may take, where it is repeated anyway.
pub(super) const ATTEMPT_LIMIT: Duration = Duration::from_secs(6);
/// How long it may take to leave a record or the lock in order.
const CLOSING_LIMIT: Duration = Duration::from_secs(60);
/// How long that may go on after Ctrl-C.
const CLOSING_GRACE_PERIOD: Duration = Duration::from_secs(3);

/// What one call from the engine knows of the lock on its release.
pub struct LockState {
    /// A random ID, which names this call in the lock and in an unfinished record.
    pub(super) run_id: String,
    /// Holds back the writes of the call while the lock may be somebody else's.
    pub lease: Lease,
    holding: Mutex<Holding>,
    /// Locked during each renewal.
    renewing: tokio::sync::Mutex<()>,
    /// The revision whose plan is being carried out. Each renewal checks that it is still the latest.
    pub(super) watched: Mutex<Option<Entry>>,
    /// Why the call must stop, once it has lost the lock or somebody else has acted on the release.
    pub(super) overtaken: watch::Sender<Option<String>>,
}

#[derive(Clone)]
enum Holding {
    No,
    /// A write that would take the lock has been sent, and no reply has come.
    InDoubt,
    /// With the lock as we last saw it.
    Yes(Json),
}

/// Whether another run has had the lock, and so may have changed the release since we last looked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Acquired {
    AtOnce,
    AfterAnotherRun,
}

/// How an attempt to create the lock has ended.
#[derive(PartialEq, Eq)]
enum Creation {
    Held,
    HeldByAnother,
    /// There is no lock, and the server refuses to make one: the Namespace is missing or is being
    /// deleted, or a quota or a policy forbids it. The unfinished record is then the only lock, as for Helm.
    Refused,
}

/// The operations on the lock.
#[derive(Clone, Copy)]
pub struct Lock<'a> {
    records: &'a Records<'a>,
    state: &'a LockState,
}

impl Default for LockState {
    fn default() -> Self {
        Self {
            run_id: format!("{:016x}", fastrand::u64(..)),
            lease: Lease::default(),
            holding: Mutex::new(Holding::No),
            renewing: Default::default(),
            watched: Mutex::default(),
            overtaken: watch::Sender::default(),
        }
    }
}

impl<'a> Lock<'a> {
    pub fn of(records: &'a Records<'a>) -> Self {
        Self { records, state: &records.release.lock }
    }

    /// Runs `work`, which [acquires](Self::acquire) the lock before its first write. From then on this
    /// renews the lock, and at the end deletes it.
    pub async fn keep_during<T>(self, work: impl Future<Output = T>) -> T {
        let result = tokio::select! {
            biased;
            never = self.keep_renewing() => match never {},
            result = work => result,
        };
        // A lock that stays behind only makes the next run wait for one lease.
        let budget = self.budget().uncancelled(LEASE);
        let _ = self.records.despite_cancellation(self.delete(&budget)).await;
        result
    }

    pub fn is_held(self) -> bool {
        matches!(*self.state.holding.lock(), Holding::Yes(_))
    }

    /// Takes the lock, and waits for it while its holder is alive.
    pub async fn acquire(self) -> Result<Acquired, Failure> {
        if self.is_held() || self.create(&self.budget()).await? != Creation::HeldByAnother {
            return Ok(Acquired::AtOnce);
        }
        let call = &self.records.release.call;
        call.status("Waiting: another run of Pulumi has locked the release");
        let budget = self.budget();
        let mut standstill = Standstill::new();
        while !self.take_if_free(&mut standstill).await? {
            let budget = standstill.at_least_one_lease(&budget);
            if let Err(stop) = budget.within(sleep(POLL_INTERVAL)).await {
                return Err(Failure::Refused(format!(
                    "{stop} while another run of Pulumi had locked the release. Try again once that run has \
                     ended. A run that is killed loses its lock after {} s",
                    LEASE.as_secs()
                )));
            }
        }
        call.status("");
        Ok(Acquired::AfterAnotherRun)
    }

    /// Looks at the lock once, and takes it if it is gone or its holder is dead. Says whether the wait is over.
    async fn take_if_free(self, standstill: &mut Standstill) -> Result<bool, Failure> {
        let attempt = async {
            let Some(lock) = self.get(&self.one_attempt()).await? else {
                return Ok(self.create(&self.budget()).await? != Creation::HeldByAnother);
            };
            // It is ours if the reply to an earlier attempt was lost.
            if !self.is_ours(&lock) && standstill.observe(&lock) < LEASE {
                return Ok(false);
            }
            // If this write fails, the holder's renewals may have failed for the same reason.
            standstill.start_again();
            *self.state.holding.lock() = Holding::InDoubt;
            let sent = self.update(&lock).await?;
            self.state.lease.extend_to(sent.plus(WRITE_DEADLINE));
            Ok::<_, WriteError>(true)
        };
        match attempt.await {
            Err(WriteError::Api(error)) if may_pass(&error) || is_outdated(&error) => {
                standstill.lose_sight();
                Ok(false)
            }
            result => Ok(result?),
        }
    }

    async fn create(self, budget: &Budget) -> Result<Creation, WriteError> {
        if !self.is_held() {
            *self.state.holding.lock() = Holding::InDoubt;
        }
        let sent = Moment::now();
        let lock = match self.send(budget, Verb::Create, None).await {
            Ok(lock) => lock,
            // A quota refuses a create before the server notices that the name is taken.
            Err(WriteError::Api(error)) if error.refusal().is_some() && !may_pass(&error) => {
                match self.get(budget).await? {
                    Some(lock) if self.is_ours(&lock) => lock,
                    found => {
                        *self.state.holding.lock() = Holding::No;
                        let was_taken =
                            found.is_some() || error.is_refusal(Refusal::is_already_exists);
                        return Ok(if was_taken {
                            Creation::HeldByAnother
                        } else {
                            Creation::Refused
                        });
                    }
                }
            }
            Err(error) => return Err(error),
        };
        *self.state.holding.lock() = Holding::Yes(lock);
        self.state.lease.extend_to(sent.plus(WRITE_DEADLINE));
        Ok(Creation::Held)
    }

    /// Writes the lock as ours over the version `known`, and returns when the request was sent.
    async fn update(self, known: &Json) -> Result<Moment, WriteError> {
        let sent = Moment::now();
        let lock = self.send(&self.one_attempt(), Verb::Update, Some(known)).await?;
        *self.state.holding.lock() = Holding::Yes(lock);
        Ok(sent)
    }

    async fn keep_renewing(self) -> std::convert::Infallible {
        let mut ticks = interval(RENEWAL_INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        ticks.reset();
        loop {
            ticks.tick().await;
            let _renewing = self.state.renewing.lock().await;
            let holding = self.state.holding.lock().clone();
            let Holding::Yes(known) = holding else { continue };
            if let Err(cause) = self.renew(&known).await
                && !self.state.lease.allows_writes()
            {
                self.records.release.call.status(format!(
                    "Waiting: nothing is written until the release's lock is renewed: {cause}"
                ));
            }
        }
    }

    /// Renews the lock, and checks that nobody who ignores it, as Helm does, has acted on the release.
    async fn renew(self, known: &Json) -> Result<(), WriteError> {
        let sent = match self.update(known).await {
            Err(WriteError::Api(error)) if is_outdated(&error) => return self.find_again().await,
            result => result?,
        };
        // After a gap in the renewals, the writes go on only once that check has passed.
        if self.state.lease.allows_writes() {
            self.state.lease.extend_to(sent.plus(WRITE_DEADLINE));
        }
        let watched = self.state.watched.lock().clone();
        if let Some(revision) = &watched {
            let change =
                self.records.describe_outside_change(&self.one_attempt(), revision).await?;
            let is_still_watched = self.state.watched.lock().as_ref() == Some(revision);
            if change.is_some() && is_still_watched {
                self.state.overtaken.send_replace(change);
            }
        }
        self.state.lease.extend_to(sent.plus(WRITE_DEADLINE));
        Ok(())
    }

    /// Finds out whose the lock is, after the server has refused a renewal as outdated.
    async fn find_again(self) -> Result<(), WriteError> {
        let budget = &self.one_attempt();
        match self.get(budget).await? {
            // The reply to an earlier renewal was lost.
            Some(lock) if self.is_ours(&lock) => *self.state.holding.lock() = Holding::Yes(lock),
            // It is too early for another run to have taken it, so it went with its Namespace or by hand.
            None if self.state.lease.allows_writes() => match self.create(budget).await? {
                Creation::Held => {}
                Creation::Refused => self.state.lease.remove_limit(),
                Creation::HeldByAnother => self.give_up(),
            },
            _ => self.give_up(),
        }
        Ok(())
    }

    fn give_up(self) {
        *self.state.holding.lock() = Holding::No;
        self.state.lease.revoke();
        self.state.overtaken.send_replace(Some(
            "another run of Pulumi has taken over the release's lock, which this run did not renew in time. \
             That happens when a machine sleeps or loses its connection"
                .into(),
        ));
    }

    /// Deletes the lock, and lets the call write without one.
    pub(super) async fn go_on_without(self) -> Result<(), WriteError> {
        // A renewal that is under way would create the lock again.
        let _no_renewal = self.state.renewing.lock().await;
        self.delete(&self.budget()).await?;
        if self.state.overtaken.borrow().is_none() {
            self.state.lease.remove_limit();
        }
        Ok(())
    }

    /// Deletes the lock if it is ours.
    async fn delete(self, budget: &Budget) -> Result<(), WriteError> {
        let object = &self.object();
        let holding = std::mem::replace(&mut *self.state.holding.lock(), Holding::No);
        match holding {
            Holding::No => return Ok(()),
            Holding::InDoubt => {}
            Holding::Yes(known) => {
                let deleted =
                    self.records.delete_one(budget, object, Seen::Exactly(&known)).await?;
                if matches!(deleted, Deleted::Accepted(_)) {
                    return Ok(());
                }
            }
        }
        // A write of ours that got no reply may have changed it.
        if let Some(lock) = self.get(budget).await?.filter(|lock| self.is_ours(lock)) {
            self.records.delete_one(budget, object, Seen::Exactly(&lock)).await?;
        }
        Ok(())
    }

    async fn get(self, budget: &Budget) -> Result<Option<Json>, client::Error> {
        self.records.release.api().get(budget, self.records.resource.at(&self.object())).await
    }

    async fn send(
        self,
        budget: &Budget,
        verb: Verb,
        old: Option<&Json>,
    ) -> Result<Json, WriteError> {
        let release = self.records.release;
        let object = &self.object();
        let creator = release.is_create().then_some(&release.author);
        let body = lock::manifest(object, release.id().name, &self.state.run_id, creator, old);
        self.records.send(budget, verb, object, &body, MANAGER_PREFIX).await
    }

    fn is_ours(self, lock: &Json) -> bool {
        lock.label(RUN) == Some(&self.state.run_id)
    }

    fn object(self) -> ObjectRef {
        self.records.object_named(lock::name(self.records.release.id().name))
    }

    fn budget(self) -> Budget {
        self.records.budget().for_lock()
    }

    /// The budget of a request that is not retried, since the next round makes it again. Ctrl-C does not end it.
    fn one_attempt(self) -> Budget {
        self.budget().uncancelled(ATTEMPT_LIMIT).with_retries(Retries::None)
    }
}

impl Records<'_> {
    /// The budget of a write that leaves things in order. Use it with [`Self::despite_cancellation`].
    pub(super) fn closing_budget(&self) -> Budget {
        self.release.call.budget.uncancelled(CLOSING_LIMIT)
    }

    /// Runs `work`, and gives it a few more seconds after Ctrl-C.
    pub(super) async fn despite_cancellation<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, client::Stop> {
        let budget = &self.release.call.budget;
        tokio::select! {
            result = work => Ok(result),
            () = budget.cancelled().then(|()| sleep(CLOSING_GRACE_PERIOD)) => Err(client::Stop::Cancelled),
        }
    }
}

/// Whether a single attempt has failed in a way that the next one may not.
fn may_pass(error: &client::Error) -> bool {
    error.is_transient() || matches!(error, client::Error::Stopped { .. })
}

/// Whether a write was refused because the object has changed or gone since it was read.
pub(super) fn is_outdated(error: &client::Error) -> bool {
    error.is_refusal(|refusal| refusal.is_conflict() || refusal.is_object_missing())
}
