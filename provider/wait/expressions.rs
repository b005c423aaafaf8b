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

/// Runs evaluations on blocking threads, at most [`THREADS`] at a time.
pub struct Evaluator(Arc<Semaphore>);

impl Default for Evaluator {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(THREADS)))
    }
}

impl Evaluator {
    /// Waits for a permit, calls `prepare`, and runs the function that `prepare` returns on a blocking thread.
    ///
    /// The thread holds the permit, since it goes on running when the caller is cancelled.
    async fn run<T: Send + 'static, Work: FnOnce() -> T + Send + 'static>(
        &self,
        prepare: impl FnOnce() -> Work,
    ) -> Result<T, JoinError> {
        let permit = Arc::clone(&self.0).acquire_owned().await;
        let work = prepare();
        tokio::task::spawn_blocking(move || {
            let _permit = permit;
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
    /// The expressions in these options that need a thread, each without an outcome yet.
    pub fn of(options: &Options) -> Self {
        let all = options
            .wait_for
            .iter()
            .chain(&options.fail_when)
            .filter(|expression| matches!(expression, Expression::JsonPath(_) | Expression::Cel(_)))
            .map(|expression| (expression.clone(), not_evaluated_yet()))
            .collect();
        Self { all, is_current: false }
    }

    /// Each expression with its outcome.
    ///
    /// Until an [`update`](Self::update) succeeds, every outcome is "not yet". The caller must not take that to
    /// mean that a `failWhen` does not hold.
    pub fn all(&self) -> &[(Expression, Outcome)] {
        &self.all
    }

    /// Forgets the outcomes, because the object has changed.
    pub fn forget(&mut self) {
        for (_, outcome) in &mut self.all {
            *outcome = not_evaluated_yet();
        }
        self.is_current = false;
    }

    /// Evaluates the expressions on `object`, unless the outcomes are current. If the budget ends first, the
    /// thread is left to finish by itself.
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
            let expressions = self.all.clone();
            let object = object.clone();
            let evaluate = move |(expression, _): (Expression, _)| {
                expression.evaluate(&object).map(|outcome| (expression, outcome))
            };
            move || expressions.into_iter().filter_map(evaluate).collect()
        });
        self.all = match budget.within(evaluation).await? {
            Ok(outcomes) => outcomes,
            Err(error) if error.is_panic() => std::panic::resume_unwind(error.into_panic()),
            // The plugin is shutting down.
            Err(_) => return Err(Stop::Cancelled),
        };
        self.is_current = true;
        Ok(())
    }
}

fn not_evaluated_yet() -> Outcome {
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
