//! Changing an object that exists.

use provider_core::config::ApplyMode;
use provider_core::ignore::keep_live_values;
use provider_core::object::{Json, Object};
use provider_core::ownership::{self, Heir, MANAGER_PREFIX};
use provider_core::path::Path;
use provider_core::refusal::Refusal;
use provider_core::state::State;
use provider_core::{kinds, options, three_way};

use super::{WriteError, Writer};
use crate::cluster::{ApiError, ApiResource, Request};

/// How often a write is worked out again because a controller changed the object in between.
const RACES: usize = 10;

impl Writer<'_> {
    pub async fn update(
        &self,
        resource: &ApiResource,
        body: Json,
        old: &State,
        ignored: &[Path],
    ) -> Result<Json, WriteError> {
        let heir = self.heir(old);
        self.on_latest(resource, |live| {
            let mut body = body.clone();
            async move {
                if self.plugin.config.apply_mode == ApplyMode::ClientSide && !self.desired.is_patch
                {
                    keep_live_values(&mut body, &live, ignored, None);
                    return self.merge(resource, body, old, &live).await;
                }
                keep_live_values(&mut body, &live, ignored, Some(heir));
                self.apply_over(resource, body, &live, heir).await
            }
        })
        .await
    }

    /// A dry run of the update that no conflict stops, which shows what the server would make of the inputs.
    pub async fn dry_run_update(
        &self,
        resource: &ApiResource,
        mut body: Json,
        old: &State,
        ignored: &[Path],
    ) -> Result<Json, WriteError> {
        if self.plugin.config.apply_mode == ApplyMode::ClientSide {
            return self.update(resource, body, old, ignored).await;
        }
        if !ignored.is_empty() {
            let live = self.read(resource).await?.ok_or(WriteError::Missing)?;
            keep_live_values(&mut body, &live, ignored, Some(self.heir(old)));
        }
        self.place(resource, &mut body);
        Ok(self.exchange(self.apply(resource, &body, true).dry_run(true)).await?.json()?)
    }

    /// Upsert: applies over somebody's object, and marks it, so that its former resource does not delete it.
    pub(super) async fn adopt(
        &self,
        resource: &ApiResource,
        mut body: Json,
    ) -> Result<Json, WriteError> {
        self.place(resource, &mut body);
        let applied =
            match self.send(self.apply(resource, &body, self.desired.options.patch_force)).await {
                // In the preview of a replacement, the object that is in the way will have gone.
                Err(error) if self.dry_run && matches!(error.code(), Some(409 | 422)) => {
                    return Err(WriteError::exists(self.operation.urn(), None));
                }
                applied => applied?,
            };
        if self.dry_run {
            return Ok(applied);
        }
        let mark = |live: Json| async move {
            self.set_owners(resource, &live, ownership::mark_adopted(&live, self.manager)).await
        };
        let marked = self.on_latest(resource, mark).await;
        Ok(marked.unwrap_or_else(|error| {
            self.operation.warn(format!(
                "Could not mark {} as taken over by this resource: {error}",
                self.object()
            ));
            applied
        }))
    }

    pub(super) fn apply(&self, resource: &ApiResource, body: &Json, force: bool) -> Request {
        Request::apply(resource.object_path(self.object()), body, self.manager)
            .query_if(force, "force", true)
    }

    fn heir<'s>(&'s self, old: &'s State) -> Heir<'s> {
        Heir {
            manager: self.manager,
            former: old.field_manager.as_deref().unwrap_or(self.manager),
            is_patch: self.desired.is_patch,
        }
    }

    /// Runs `write` on the live object, and again on a newer one if that has changed meanwhile.
    async fn on_latest<F>(
        &self,
        resource: &ApiResource,
        write: impl Fn(Json) -> F,
    ) -> Result<Json, WriteError>
    where
        F: Future<Output = Result<Json, ApiError>>,
    {
        let mut last: Option<(Option<String>, ApiError)> = None;
        for _ in 0..RACES {
            let live = self.read(resource).await?.ok_or(WriteError::Missing)?;
            let version = live.resource_version().map(String::from);
            if last.as_ref().is_some_and(|(seen, _)| *seen == version) {
                break;
            }
            match write(live).await {
                Err(error) if error.is_refusal(Refusal::is_conflict) => {
                    last = Some((version, error))
                }
                result => return Ok(result?),
            }
        }
        Err(last.map_or(WriteError::Missing, |(_, error)| error.into()))
    }

    async fn apply_over(
        &self,
        resource: &ApiResource,
        mut body: Json,
        live: &Json,
        heir: Heir<'_>,
    ) -> Result<Json, ApiError> {
        self.place(resource, &mut body);
        // With the UID, an object that was deleted a moment ago is not created again.
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        let inherited = heir.migrate(live);
        let is_migrating = inherited.is_some();
        if let Some(entries) = inherited.filter(|_| !self.dry_run) {
            self.set_owners(resource, live, entries).await?;
        }
        // Go replaces a CRD whole, so programs count on there being no conflicts on one.
        let force = self.desired.options.patch_force
            || ownership::writers(live).is_empty()
            || (kinds::is_crd(&resource.gvk) && !self.desired.is_patch);
        let result = self.send(self.apply(resource, &body, force)).await;
        // A dry run cannot migrate, so it meets conflicts that the real update will not.
        let conflicts = result
            .as_ref()
            .err()
            .and_then(ApiError::refusal)
            .map(Refusal::conflicts)
            .unwrap_or_default();
        if self.dry_run
            && is_migrating
            && !conflicts.is_empty()
            && conflicts.iter().all(|conflict| heir.inherits_from(live, &conflict.manager))
        {
            return self.send(self.apply(resource, &body, true)).await;
        }
        result
    }

    /// Client-side apply.
    async fn merge(
        &self,
        resource: &ApiResource,
        mut body: Json,
        old: &State,
        live: &Json,
    ) -> Result<Json, ApiError> {
        const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";
        self.place(resource, &mut body);
        let mut applied = old.inputs.clone();
        applied.remove(&[options::INPUT]);
        let mut applied = applied.to_json().unwrap_or_default();
        // These count as ours, so that they go: Go wrote options to the cluster, and kubectl's copy would be stale.
        let annotations = live["metadata"]["annotations"].as_object().into_iter().flatten();
        for (key, value) in annotations
            .filter(|(key, _)| *key == LAST_APPLIED || options::is_option_annotation(key))
        {
            applied["metadata"]["annotations"][key] = value.clone();
        }
        let gvk = &resource.gvk;
        let document = if kinds::is_built_in(gvk) {
            self.cluster.openapi(self.operation, gvk).await?
        } else {
            None
        };
        let mut patch = three_way::patch(
            &applied,
            &body,
            live,
            document.as_ref().and_then(|document| document.schema(gvk)),
        );
        patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        self.send(
            Request::merge_patch(resource.object_path(self.object()), &patch)
                .query("fieldManager", MANAGER_PREFIX),
        )
        .await
    }
}
