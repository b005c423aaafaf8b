//! What a row in a table of rules can say about its kind.

use crate::readiness::Readiness;
use crate::readiness::evaluation::Evaluation;
use k8s::object::Json;

pub(in crate::readiness) type Rule<T = Readiness> = fn(&Json, &mut Evaluation) -> T;

pub(in crate::readiness) struct KindRules {
    /// Every API group that has served the kind.
    pub groups: &'static [&'static str],
    pub kind: &'static str,
    pub ready: Rule,
    pub awaited: Awaited,
    /// `waitFor: endpoints`. It runs only once `ready` has passed.
    pub endpoints: Option<Rule>,
    /// `waitFor: reachable`. It runs only once `ready` has passed.
    pub reachable: Option<Rule>,
    /// `waitFor: containersReady`. It runs only while `ready` has not passed.
    pub containers_ready: Option<Rule<bool>>,
    /// Whether the object has run to its end, so that its status will not change again.
    pub has_finished: fn(&Json) -> bool,
    /// How an object ended that was deleted during the wait. With no answer, the deletion fails the wait.
    pub after_deletion: Rule<Option<Readiness>>,
    pub dependents: Option<Dependents>,
}

impl KindRules {
    /// A kind that is always awaited, and has only `ready`.
    pub const fn new(groups: &'static [&'static str], kind: &'static str, ready: Rule) -> Self {
        Self {
            groups,
            kind,
            ready,
            awaited: Awaited::Always,
            endpoints: None,
            reachable: None,
            containers_ready: None,
            has_finished: |_| false,
            after_deletion: |_, _| None,
            dependents: None,
        }
    }
}

/// Which objects of a kind are waited for when the user sets no `waitFor`.
#[derive(Clone, Copy)]
pub(in crate::readiness) enum Awaited {
    Always,
    /// Those that pass this test. `ready` must pass all the others.
    If(fn(&Json) -> bool),
    /// None, unless `PULUMI_K8S_AWAIT_ALL` is set.
    OnRequest,
}

/// What a foreground deletion of the object waits for.
#[derive(Clone, Copy)]
pub(in crate::readiness) enum Dependents {
    Pods,
    /// ReplicaSets, and through them their pods.
    ReplicaSets,
}
