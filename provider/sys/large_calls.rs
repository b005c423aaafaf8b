//! Keeps a call that has much to compute from stalling the others.
//!
//! All calls share one async worker. A call counts the bytes that it takes in: its request, files,
//! downloads and the output of programs. Once they are many, the worker's other tasks move to
//! another thread whenever that call runs. A small call pays nothing for this.

use std::cell::Cell;
use std::task::Poll;

use futures_util::future::poll_fn;
use tokio::sync::Semaphore;
use tokio::task;

/// Decoding and comparing less than this takes a few milliseconds.
const LARGE: usize = 256 << 10;

/// How many large calls compute at once, each on a thread. None keeps its turn while it waits.
static TURNS: Semaphore = Semaphore::const_new(4);

tokio::task_local! {
    static BYTES: Cell<usize>;
}

/// Runs one call.
pub async fn run<T>(call: impl Future<Output = T>) -> T {
    let steps = async {
        let mut call = std::pin::pin!(call);
        loop {
            let turn = if is_large() { Some(TURNS.acquire().await) } else { None };
            let step = poll_fn(|context| {
                let mut step = || call.as_mut().poll(context);
                Poll::Ready(if turn.is_some() { task::block_in_place(step) } else { step() })
            });
            if let Poll::Ready(result) = step.await {
                return result;
            }
            drop(turn);
            until_woken().await;
        }
    };
    BYTES.scope(Cell::new(0), steps).await
}

/// Counts bytes that the current call is about to work on.
pub async fn count(bytes: usize) {
    let was_large = is_large();
    // Work outside a call has no count.
    let _ = BYTES.try_with(|sum| sum.set(sum.get().saturating_add(bytes)));
    if is_large() && !was_large {
        task::yield_now().await;
    }
}

pub fn is_large() -> bool {
    BYTES.try_with(|sum| sum.get() >= LARGE).unwrap_or(false)
}

/// Gives way once. Whatever the call waits for has this task's waker.
async fn until_woken() {
    let mut is_woken = false;
    poll_fn(
        |_| if std::mem::replace(&mut is_woken, true) { Poll::Ready(()) } else { Poll::Pending },
    )
    .await;
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn the_worker_serves_others_while_a_large_call_computes() {
        let large = tokio::spawn(run(async {
            count(LARGE / 2).await;
            count(LARGE / 2).await;
            let (sender, receiver) = mpsc::channel();
            tokio::spawn(async move {
                tokio::time::sleep(Duration::from_millis(1)).await;
                sender.send(())
            });
            receiver.recv_timeout(Duration::from_secs(60))
        }));
        assert_eq!(large.await.unwrap(), Ok(()));
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    async fn large_calls_that_wait_for_each_other_all_finish() {
        let barrier = std::sync::Arc::new(tokio::sync::Barrier::new(20));
        let calls = (0..20).map(|_| {
            let barrier = barrier.clone();
            tokio::spawn(run(async move {
                count(LARGE).await;
                barrier.wait().await;
            }))
        });
        let all = futures_util::future::try_join_all(calls);
        tokio::time::timeout(Duration::from_secs(60), all).await.unwrap().unwrap();
    }

    /// This runtime has no second thread, and would panic if it were asked for one.
    #[tokio::test]
    async fn a_small_call_stays_on_the_worker() {
        let small = async {
            count(LARGE - 1).await;
            task::yield_now().await;
            is_large()
        };
        assert!(!run(small).await);
    }
}
