//! Registers a component's children, each once all that it needs is there.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use provider_core::component::{Child, Children};
use provider_core::pulumi::value::{Reference, Value};

/// How long slow children give way to quick ones that make no progress, and may be waiting for them.
const STALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegisterError {
    #[error("cannot reach the engine's resource monitor: {0}")]
    Unreachable(String),
    #[error("{name} was not registered: {message}")]
    Refused { name: String, message: String },
}

/// A child that the engine has dealt with.
#[derive(Clone)]
pub struct Registered {
    pub reference: Reference,
    /// False if it failed or was skipped, which the engine says only with `--continue-on-error`.
    pub has_succeeded: bool,
    /// The outputs of a child that is a Helm hook.
    pub hook_outputs: Option<Value>,
}

/// The engine, as a component sees it.
pub trait Monitor {
    /// Returns once the engine has created or updated the child, or has seen that it need not.
    fn register_child(
        &self,
        child: Child,
        dependencies: Vec<String>,
    ) -> impl Future<Output = Result<Registered, RegisterError>> + Send;
}

/// Returns the children in the order of the `resources` output.
///
/// The engine deletes a child that is not registered. So those that need a failed child are
/// registered too, with that as a dependency, and the engine skips them.
///
/// If slow children could take all of the engine's `workers`, the quick ones go first. That covers
/// needs that are too doubtful to be dependencies, such as a volume claim or a webhook's configuration.
pub async fn register(
    monitor: &impl Monitor,
    children: Children,
    workers: usize,
) -> Result<Vec<Registered>, RegisterError> {
    let Children { members, listing } = children;
    let is_crowded = members.iter().filter(|child| child.is_slow).count() >= workers;
    let gives_way: Vec<_> = members.iter().map(|child| child.is_slow && is_crowded).collect();
    let mut unmet: Vec<_> = members.iter().map(|child| child.needs.len()).collect();
    let mut dependents = vec![Vec::new(); members.len()];
    for (index, child) in members.iter().enumerate() {
        child.needs.iter().for_each(|need| dependents[*need].push(index));
    }

    let mut ready: Vec<_> = listing.iter().copied().filter(|index| unmet[*index] == 0).collect();
    let mut registered: Vec<Option<Registered>> = vec![None; members.len()];
    let mut members: Vec<_> = members.into_iter().map(Some).collect();
    let (mut running, mut quick_running) = (FuturesUnordered::new(), 0);
    let (mut held, mut failures, mut has_stalled) = (Vec::new(), Vec::new(), false);
    loop {
        held.extend(ready.extract_if(.., |index| gives_way[*index]));
        quick_running += ready.len();
        if quick_running == 0 || std::mem::take(&mut has_stalled) {
            ready.append(&mut held);
        }
        for index in ready.drain(..) {
            let Some(child) = members[index].take() else { continue };
            let needs = child.needs.iter().filter_map(|need| registered[*need].as_ref());
            let dependencies = needs.map(|need| need.reference.urn.clone()).collect();
            let registration = monitor.register_child(child, dependencies);
            running.push(async move { (index, registration.await) });
        }
        let (index, result) = match tokio::time::timeout(STALL_LIMIT, running.next()).await {
            Ok(Some(finished)) => finished,
            Ok(None) => break,
            Err(_) => {
                has_stalled = true;
                continue;
            }
        };
        quick_running -= usize::from(!gives_way[index]);
        match result {
            Ok(child) => {
                registered[index] = Some(child);
                dependents[index].iter().for_each(|dependent| unmet[*dependent] -= 1);
                ready.extend(dependents[index].iter().filter(|dependent| unmet[**dependent] == 0));
            }
            Err(failure) => failures.push(failure),
        }
    }
    match failures.into_iter().next() {
        Some(first) => Err(first),
        None => Ok(listing.into_iter().filter_map(|index| registered[index].take()).collect()),
    }
}

#[cfg(test)]
mod tests {

    use parking_lot::Mutex;
    use tokio::time::Instant;

    use super::*;

    /// Takes as many seconds over a child as its token says, and fails one whose token is no number.
    struct Engine {
        started: Instant,
        calls: Mutex<Vec<String>>,
    }

    impl Monitor for Engine {
        async fn register_child(
            &self,
            child: Child,
            dependencies: Vec<String>,
        ) -> Result<Registered, RegisterError> {
            let call =
                format!("{}s {} {dependencies:?}", self.started.elapsed().as_secs(), child.name);
            self.calls.lock().push(call);
            let seconds = child.token.parse();
            tokio::time::sleep(Duration::from_secs(seconds.clone().unwrap_or(0))).await;
            let reference = Reference { urn: child.name, id: None };
            Ok(Registered { reference, has_succeeded: seconds.is_ok(), hook_outputs: None })
        }
    }

    /// Each child is a name, its seconds and its needs. A name in capitals is slow.
    async fn run(
        workers: usize,
        children: &[(&str, &str, &[usize])],
    ) -> (Vec<String>, Result<String, RegisterError>) {
        let child = |(name, seconds, needs): &(&str, &str, &[usize])| Child {
            token: (*seconds).into(),
            name: (*name).into(),
            aliases: Vec::new(),
            inputs: Value::Null,
            retain_on_delete: false,
            needs: needs.to_vec(),
            is_slow: name.starts_with(char::is_uppercase),
        };
        let children = Children {
            members: children.iter().map(child).collect(),
            listing: (0..children.len()).collect(),
        };
        let engine = Engine { started: Instant::now(), calls: Mutex::default() };
        let result = register(&engine, children, workers).await;
        let urns =
            result.map(|children| children.into_iter().map(|child| child.reference.urn).collect());
        (engine.calls.into_inner(), urns)
    }

    #[tokio::test(start_paused = true)]
    async fn a_child_starts_as_soon_as_its_own_needs_are_met() {
        let (calls, urns) = run(8, &[("a", "1", &[1]), ("b", "2", &[]), ("C", "60", &[])]).await;
        assert_eq!(calls, ["0s b []", "0s C []", r#"2s a ["b"]"#]);
        assert_eq!(urns.unwrap(), "abC");
    }

    #[tokio::test(start_paused = true)]
    async fn with_few_workers_slow_children_give_way_but_not_for_ever() {
        let (calls, _) = run(1, &[("A", "60", &[]), ("b", "2", &[]), ("c", "1", &[1])]).await;
        assert_eq!(calls, ["0s b []", r#"2s c ["b"]"#, "3s A []"]);
        let (calls, _) = run(1, &[("A", "60", &[]), ("b", "100", &[])]).await;
        assert_eq!(calls, ["0s b []", "5s A []"]);
    }

    #[tokio::test(start_paused = true)]
    async fn what_needs_a_failed_child_is_registered_with_that_dependency() {
        let (calls, urns) =
            run(8, &[("a", "fails", &[]), ("b", "1", &[0]), ("c", "1", &[]), ("d", "1", &[2])])
                .await;
        assert_eq!(calls, ["0s a []", "0s c []", r#"0s b ["a"]"#, r#"1s d ["c"]"#]);
        assert_eq!(urns.unwrap(), "abcd");
    }
}
