//! Changing an object that exists.

use client::ApiResource;
use k8s::kinds;
use k8s::object::{Json, Object};
use k8s::refusal::Refusal;
use provider_core::config::ApplyMode;
use provider_core::options;
use provider_core::resource::ignore::keep_live_values;
use provider_core::resource::ownership::{self, FieldManager, MANAGER_PREFIX};
use provider_core::resource::state::State;
use provider_core::resource::three_way;

use super::{Verb, WriteError, Writer};
use crate::object::{Method, Update};

/// How often a write is worked out again because a controller changed the object in between.
const RACES: usize = 10;

impl Writer<'_> {
    pub async fn update(
        &self,
        resource: &ApiResource,
        body: Json,
        update: &Update,
    ) -> Result<Json, WriteError> {
        let (old, ignored) = (&update.old.state, &update.ignored);
        let manager = self.field_manager(old);
        self.on_latest(resource, |live| {
            let mut body = body.clone();
            async move {
                if self.desired.method == Method::Object(ApplyMode::ClientSide) {
                    keep_live_values(&mut body, &live, ignored, None);
                    return self.merge(resource, body, old, &live).await;
                }
                keep_live_values(&mut body, &live, ignored, Some(manager));
                self.apply_over(resource, body, &live, manager).await
            }
        })
        .await
    }

    /// A dry run of the update that no conflict stops, which shows what the server would make of the inputs.
    pub async fn dry_run_update(
        &self,
        resource: &ApiResource,
        mut body: Json,
        update: &Update,
    ) -> Result<Json, WriteError> {
        if self.desired.method == Method::Object(ApplyMode::ClientSide) {
            return self.update(resource, body, update).await;
        }
        if !update.ignored.is_empty() {
            let live = self.read(resource).await?.ok_or(WriteError::Missing)?;
            keep_live_values(
                &mut body,
                &live,
                &update.ignored,
                Some(self.field_manager(&update.old.state)),
            );
        }
        self.place(resource, &mut body);
        Ok(self
            .send_quietly(Verb::Apply { force: true }, resource, &body, &self.desired.manager)
            .await?
            .object)
    }

    /// Upsert: applies over somebody's object, and marks it, so that its former resource does not delete it.
    pub(super) async fn adopt(
        &self,
        resource: &ApiResource,
        body: Json,
    ) -> Result<Json, WriteError> {
        let applied = match self.apply(resource, &body, self.desired.options.patch_force).await {
            // In the preview of a replacement, the object that is in the way will have gone.
            Err(error) if self.dry_run && matches!(error.code(), Some(409 | 422)) => {
                return Err(WriteError::exists(self.context.call.urn(), None));
            }
            applied => applied?,
        };
        if self.dry_run {
            return Ok(applied);
        }
        let mark = |live: Json| async move {
            self.set_owners(resource, &live, ownership::mark_adopted(&live, &self.desired.manager))
                .await
        };
        let marked = self.on_latest(resource, mark).await;
        Ok(marked.unwrap_or_else(|error| {
            self.context.call.warn(format!(
                "Could not mark {} as taken over by this resource: {error}",
                self.object()
            ));
            applied
        }))
    }

    fn field_manager<'s>(&'s self, old: &'s State) -> FieldManager<'s> {
        let name = &self.desired.manager;
        let former = old.field_manager.as_deref().unwrap_or(name);
        FieldManager { name, former, takes_legacy_fields: self.desired.method != Method::Patch }
    }

    /// Runs `write` on the live object, and again on a newer one if that has changed meanwhile.
    async fn on_latest<F>(
        &self,
        resource: &ApiResource,
        write: impl Fn(Json) -> F,
    ) -> Result<Json, WriteError>
    where
        F: Future<Output = Result<Json, client::Error>>,
    {
        let mut last: Option<(Option<String>, client::Error)> = None;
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
        manager: FieldManager<'_>,
    ) -> Result<Json, client::Error> {
        self.place(resource, &mut body);
        // With the UID, an object that was deleted a moment ago is not created again.
        body["metadata"]["uid"] = live["metadata"]["uid"].clone();
        let inherited = manager.migrate(live);
        let is_migrating = inherited.is_some();
        if let Some(entries) = inherited.filter(|_| !self.dry_run) {
            self.set_owners(resource, live, entries).await?;
        }
        // Go replaces a CRD whole, so programs count on there being no conflicts on one.
        let force = self.desired.options.patch_force
            || ownership::writers(live).is_empty()
            || (kinds::is_crd(&resource.gvk) && self.desired.method != Method::Patch);
        let result = self.apply(resource, &body, force).await;
        // A dry run cannot migrate, so it meets conflicts that the real update will not.
        let conflicts = result
            .as_ref()
            .err()
            .and_then(client::Error::refusal)
            .map(Refusal::conflicts)
            .unwrap_or_default();
        if self.dry_run
            && is_migrating
            && !conflicts.is_empty()
            && conflicts.iter().all(|conflict| manager.inherits_from(live, &conflict.manager))
        {
            return self.apply(resource, &body, true).await;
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
    ) -> Result<Json, client::Error> {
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
            self.context.api().openapi(self.context.budget(), gvk).await?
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
        self.send(Verb::Patch, resource, &patch, MANAGER_PREFIX).await
    }
}
