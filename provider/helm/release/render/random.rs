//! Finds the ConfigMaps and Secrets whose data changes only because the chart makes it at random.

use std::collections::HashMap;

use k8s::object::Json;
use provider_core::helm::objects::{differs_only_by_chance, identify};
use provider_core::rollout::consumer::is_config;

use super::{NextRevision, ReleaseObject, Rendering};
use crate::helm::release::Failure;

impl NextRevision<'_> {
    /// Sets `has_random_data` on each such object of the `rendering`, and warns of them. `previous` are
    /// the objects of the base revision.
    pub async fn find_random_data(self, rendering: &mut Rendering, previous: &[ReleaseObject]) {
        let configs = previous.iter().filter(|old| is_config(&old.reference.gvk));
        let old_manifests: HashMap<_, _> =
            configs.map(|old| (old.reference.key(), &old.manifest)).collect();
        let mut changed = Vec::new();
        for object in &mut rendering.objects {
            let Some(&old) = old_manifests.get(&object.reference.key()) else { continue };
            let has_other_data = ["data", "stringData", "binaryData"]
                .iter()
                .any(|key| old[key] != object.manifest[key]);
            if has_other_data {
                changed.push((object, old));
            }
        }
        if changed.is_empty() {
            return;
        }
        // This only serves a message, so a rendering that fails does not stop the upgrade.
        let Ok(again) = self.render_again_if_random().await else { return };
        for (object, old) in changed {
            let is_same_object =
                |other: &&Json| identify(other).as_ref() == Some(&object.as_declared);
            let Some(again) = again.iter().find(is_same_object) else { continue };
            if differs_only_by_chance(old, &object.manifest, again) {
                object.has_random_data = true;
                self.release.call.learn_name(&object.reference);
                self.release.call.warn(format!(
                    "{} gets new data in every upgrade, because the chart renders differently each time, \
                     as it does with randAlphaNum or genCA. Whatever has the old data, such as a running \
                     pod or a database, no longer matches it. To keep the data, set it in the chart's values.",
                    object.reference
                ));
            }
        }
    }

    /// The objects of a second rendering with the same values. There are none if it can't differ.
    async fn render_again_if_random(self) -> Result<Vec<Json>, Failure> {
        let release = self.release;
        let values = release.values()?;
        if !release.fetch_chart().await?.may_be_random(&values).await? {
            return Ok(Vec::new());
        }
        let record = self.render_record(&values).await?;
        release.parse_manifest(record.manifest()).await
    }
}
