//! Evaluates `waitFor` and `failWhen` on other threads, so that a slow expression holds up no call.

use std::sync::Arc;

use client::{Budget, Stop};
use k8s::object::Json;
use provider_core::expression::{Expression, Outcome};
use provider_core::options::Options;
use tokio::sync::Semaphore;
use tokio::task::JoinError;

/// How many evaluations run at once. Each takes a thread, and may take much memory.
const THREADS: usize = 4;

pub struct Evaluator(Arc<Semaphore>);

impl Default for Evaluator {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(THREADS)))
    }
}

impl Evaluator {
    /// Calls `prepare` once it has a turn, and runs the work that it gives. The thread holds the
    /// turn, since it goes on when the caller is cancelled.
    async fn run<T: Send + 'static, Work: FnOnce() -> T + Send + 'static>(
        &self,
        prepare: impl FnOnce() -> Work,
    ) -> Result<T, JoinError> {
        let turn = Arc::clone(&self.0).acquire_owned().await;
        let work = prepare();
        tokio::task::spawn_blocking(move || {
            let _turn = turn;
            work()
        })
        .await
    }
}

/// The outcomes of one wait's `jsonpath=` and `cel=` expressions.
pub struct Outcomes {
    all: Vec<(Expression, Outcome)>,
    is_current: bool,
}

impl Outcomes {
    pub fn of(options: &Options) -> Self {
        let given = options.wait_for.iter().chain(&options.fail_when);
        let slow = given.filter(|it| matches!(it, Expression::JsonPath(_) | Expression::Cel(_)));
        Self { all: slow.map(|it| (it.clone(), unknown())).collect(), is_current: false }
    }

    /// Before an [`update`](Self::update) has succeeded, none holds. That is no reason to pass a `failWhen`.
    pub fn all(&self) -> &[(Expression, Outcome)] {
        &self.all
    }

    /// The object has changed.
    pub fn forget(&mut self) {
        self.all.iter_mut().for_each(|(_, outcome)| *outcome = unknown());
        self.is_current = false;
    }

    /// If the budget ends first, the thread is left to finish by itself.
    pub async fn update(
        &mut self,
        evaluator: &Evaluator,
        budget: &Budget,
        object: &Json,
    ) -> Result<(), Stop> {
        if self.is_current || self.all.is_empty() {
            return Ok(());
        }
        let evaluation = evaluator.run(|| {
            let (all, object) = (self.all.clone(), object.clone());
            let evaluate = move |(expression, _): (Expression, _)| {
                expression.evaluate(&object).map(|outcome| (expression, outcome))
            };
            move || all.into_iter().filter_map(evaluate).collect()
        });
        self.all = match budget.within(evaluation).await?.map_err(|it| it.try_into_panic()) {
            Ok(all) => all,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The plugin is shutting down.
            Err(Err(_)) => return Err(Stop::Cancelled),
        };
        self.is_current = true;
        Ok(())
    }
}

fn unknown() -> Outcome {
    Outcome::NotYet("it is still being evaluated".into())
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn a_cancelled_evaluation_keeps_its_turn_until_its_thread_ends() {
        let evaluator = Evaluator::default();
        let (finish, finished) = std::sync::mpsc::channel::<()>();
        assert!(evaluator.run(|| move || finished.recv()).now_or_never().is_none());
        assert_eq!(evaluator.0.available_permits(), THREADS - 1);
        drop(finish);
        assert!(evaluator.0.acquire_many(THREADS as u32).await.is_ok());
    }
}
