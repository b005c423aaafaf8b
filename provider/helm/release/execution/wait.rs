//! Waits until a release's objects are ready.

use client::ApiResource;
use k8s::object::{Json, Object};
use provider_core::options::Options;
use provider_core::readiness::is_awaited;
use tokio::time::Instant;

use super::Execution;
use crate::helm::release::{Failure, Release};

/// An object to wait for: its API resource, the object as it was last seen, and its options.
pub type Awaited = (ApiResource, Json, Options);

impl Execution<'_> {
    /// Waits for the objects that were written, and for the workloads that were `restarted` since.
    pub(super) async fn wait(&self, restarted: Vec<Awaited>) -> Result<(), Failure> {
        let mut awaited = Vec::new();
        for (object, written) in self.written() {
            let was_restarted =
                restarted.iter().any(|(_, live, _)| live.uid() == written.after.uid());
            if !was_restarted {
                awaited.push((
                    written.resource.clone(),
                    written.after.clone(),
                    object.options.clone(),
                ));
            }
        }
        awaited.extend(restarted);
        self.release.wait_until_ready(awaited).await
    }

    /// Waits for the objects that were written, and then for those of the `unwritten` ones that exist.
    pub(super) async fn wait_including(&self, unwritten: &[usize]) -> Result<(), Failure> {
        let objects: Vec<_> = unwritten
            .iter()
            .map(|&index| &self.rendering.objects[index])
            .filter(|object| !object.options.skip_await)
            .collect();
        let found = self.release.find_all(&objects).await?;
        let mut awaited = Vec::new();
        for (object, found) in objects.iter().zip(found) {
            if let Some((resource, live)) = found {
                awaited.push((resource, live, object.options.clone()));
            }
        }
        self.wait(Vec::new()).await?;
        self.release.wait_until_ready(awaited).await
    }
}

impl Release<'_> {
    /// Waits for all of these objects at once, except for those whose options skip the wait. Each may
    /// take its own `timeoutSeconds`, or else the release's timeout.
    pub(super) async fn wait_until_ready(&self, mut objects: Vec<Awaited>) -> Result<(), Failure> {
        objects.retain(|(resource, live, options)| is_awaited(&resource.gvk, live, options));
        let started = Instant::now();
        for (_, _, options) in &mut objects {
            options.timeout.get_or_insert(self.timeout());
        }
        let Some(longest) = objects.iter().filter_map(|(_, _, options)| options.timeout).max()
        else {
            return Ok(());
        };
        let call = &self.call_for_object(Some(longest));
        let Err(unready) = self.cluster.waiter.until_all_ready(call, objects).await else {
            return Ok(());
        };
        let mut message = unready.message;
        let is_limited_by_input = !self.call.budget.has_explicit_timeout();
        if is_limited_by_input && started.elapsed() >= self.timeout() {
            message += "\nTo have the Release wait longer, raise its input `timeout`, or the object's timeoutSeconds.";
        }
        Err(Failure::Unready(message))
    }
}
