//! Registers a component's children with the engine, each after the children that it needs.

use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use provider_core::component::{Child, Children};
use provider_core::pulumi::value::{Reference, Value};

/// How long slow children are held back while no registration finishes. The quick children may be waiting
/// for a slow one.
const STALL_LIMIT: Duration = Duration::from_secs(5);

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RegisterError {
    #[error("cannot connect to Pulumi to register the component: {0}")]
    Unreachable(String),
    #[error("{name} was not registered: {message}")]
    Refused { name: String, message: String },
    #[error("Pulumi did not store the component's outputs: {0}")]
    Outputs(String),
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

/// Registers all of the children, and returns them in the order of the component's `resources` output.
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
    let mut schedule = Schedule::new(&members, &listing, workers);
    let mut registered: Vec<Option<Registered>> = vec![None; members.len()];
    let mut unstarted: Vec<_> = members.into_iter().map(Some).collect();
    let mut running = FuturesUnordered::new();
    let mut first_failure = None;
    let mut has_stalled = false;
    loop {
        for index in schedule.take_startable(has_stalled) {
            let Some(child) = unstarted[index].take() else { continue };
            let needs = child.needs.iter().filter_map(|need| registered[*need].as_ref());
            let dependencies = needs.map(|need| need.reference.urn.clone()).collect();
            let registration = monitor.register_child(child, dependencies);
            running.push(async move { (index, registration.await) });
        }
        let next = tokio::time::timeout(STALL_LIMIT, running.next()).await;
        has_stalled = next.is_err();
        let (index, result) = match next {
            Ok(Some(finished)) => finished,
            Ok(None) => break,
            Err(_) => continue,
        };
        schedule.finish(index);
        match result {
            Ok(child) => {
                registered[index] = Some(child);
                schedule.release_dependents_of(index);
            }
            Err(failure) => {
                first_failure.get_or_insert(failure);
            }
        }
    }
    if let Some(failure) = first_failure {
        return Err(failure);
    }
    Ok(listing.into_iter().filter_map(|index| registered[index].take()).collect())
}

/// Decides when each child is registered. A child is known by its index.
struct Schedule {
    /// For each child, whether it is slow and must let the quick children go first.
    gives_way: Vec<bool>,
    /// For each child, how many of the children that it needs are not registered yet.
    unmet_needs: Vec<usize>,
    /// For each child, the children that need it.
    dependents: Vec<Vec<usize>>,
    /// The children whose needs have just been met.
    ready: Vec<usize>,
    /// The slow children whose needs are met, and that are giving way.
    held_back: Vec<usize>,
    /// How many of the children that don't give way are being registered.
    quick_running: usize,
}

impl Schedule {
    fn new(children: &[Child], listing: &[usize], workers: usize) -> Self {
        let could_take_all_workers =
            children.iter().filter(|child| child.is_slow).count() >= workers;
        let gives_way =
            children.iter().map(|child| child.is_slow && could_take_all_workers).collect();
        let unmet_needs: Vec<_> = children.iter().map(|child| child.needs.len()).collect();
        let mut dependents = vec![Vec::new(); children.len()];
        for (index, child) in children.iter().enumerate() {
            for need in &child.needs {
                dependents[*need].push(index);
            }
        }
        let ready = listing.iter().copied().filter(|index| unmet_needs[*index] == 0).collect();
        Self { gives_way, unmet_needs, dependents, ready, held_back: Vec::new(), quick_running: 0 }
    }

    /// Returns the children to register now. Those that give way are among them only if no quick child is
    /// running, or if the registrations have stalled.
    fn take_startable(&mut self, has_stalled: bool) -> Vec<usize> {
        let mut startable = Vec::new();
        for index in self.ready.drain(..) {
            if self.gives_way[index] {
                self.held_back.push(index);
            } else {
                startable.push(index);
                self.quick_running += 1;
            }
        }
        if self.quick_running == 0 || has_stalled {
            startable.append(&mut self.held_back);
        }
        startable
    }

    /// Records that a child's registration has returned, with or without success.
    fn finish(&mut self, index: usize) {
        if !self.gives_way[index] {
            self.quick_running -= 1;
        }
    }

    /// Records that a child is registered. Each dependent that needs nothing else becomes ready.
    fn release_dependents_of(&mut self, index: usize) {
        for &dependent in &self.dependents[index] {
            self.unmet_needs[dependent] -= 1;
            if self.unmet_needs[dependent] == 0 {
                self.ready.push(dependent);
            }
        }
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
