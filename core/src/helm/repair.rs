//! Which drift of a Release's objects an update repairs, and what a repair leaves as it is.

use k8s::kinds;
use k8s::object::{Json, Object};
use k8s::openapi::Schema;

use super::ownership::{MANAGER, is_helm};
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::resource::claims::keep_expanded_size;
use crate::resource::drift::controllers::{Takeover, Takeovers, is_declared_alike};
use crate::resource::ignore::keep_live_values;
use crate::resource::normalize::normalize;
use crate::resource::ownership::{FieldManager, Owners};

/// What a refresh has found out about one object of a Release.
#[derive(Clone, Copy, Default)]
pub struct Finding {
    /// The object is gone, or a repair would change it.
    pub needs_write: bool,
    /// The server refuses the repair, or the object now belongs to somebody else.
    pub cannot_be_repaired: bool,
}

impl Finding {
    /// Whether the next update repairs the object. On a release that the Go plugin or Helm wrote last, an
    /// edit may be a hotfix that nobody expects Pulumi to undo.
    pub fn is_repaired(self, repair_drift: Option<bool>, is_last_written_by_us: bool) -> bool {
        self.needs_write
            && !self.cannot_be_repaired
            && repair_drift.unwrap_or(is_last_written_by_us)
    }
}

/// A write that puts the values of a manifest back into a live object.
#[derive(Clone, Copy)]
pub struct Restore<'a> {
    pub live: &'a Json,
    /// For an upgrade, the object's last manifest. `None` for a repair, which has no new manifest.
    pub upgraded_from: Option<&'a Json>,
    /// The object's `repairDrift`.
    pub repair_drift: Option<bool>,
    /// Whether the release is applied on the server side, as Helm 4 does.
    pub is_server_side: bool,
    pub schema: Schema<'a>,
}

impl Restore<'_> {
    /// The fields of the manifest that another field manager than Helm and kubectl has taken over.
    pub fn takeovers(self, manifest: &Json) -> Vec<(Path, Takeover)> {
        let is_built_in = self.live.gvk().is_some_and(|gvk| kinds::is_built_in(&gvk));
        let takeovers = Takeovers {
            declared: &with_stored_keys(manifest),
            live: self.live,
            is_own_manager: &is_helm,
            replaces_lists: !is_built_in && !self.is_server_side,
            schema: self.schema,
        };
        takeovers.find()
    }

    /// The manifest, changed so that writing it undoes nothing that must stay: what a controller has
    /// written, the size of an expanded PersistentVolumeClaim, and a value in a key that the chart leaves empty.
    pub fn body(self, manifest: &Json) -> Json {
        let mut body = with_stored_keys(manifest);
        let last_manifest = self.upgraded_from.map(with_stored_keys);
        let mut kept = Vec::new();
        for (path, takeover) in self.takeovers(manifest) {
            let stays = match takeover {
                Takeover::Filled | Takeover::Extended => true,
                // An upgrade looks for the autoscaler itself, and warns.
                Takeover::Scaled => self.upgraded_from.is_none(),
                Takeover::Changed => self.repair_drift != Some(true),
            };
            let is_edited =
                last_manifest.as_ref().is_some_and(|last| !is_declared_alike(&path, last, &body));
            if stays && !is_edited {
                kept.push(path);
            }
        }
        if self.upgraded_from.is_none() {
            kept.extend(empty_keys(&body));
            keep_expanded_size(&mut body, self.live, &manifest.clone().into());
        }
        let owners = if self.is_server_side {
            FieldManager::renamed(MANAGER, MANAGER).owners(self.live)
        } else {
            Owners::default()
        };
        keep_live_values(&mut body, self.live, &kept, &owners, self.schema);
        body
    }
}

/// Changes the `body` of an upgrade so that it leaves each `caBundle` that an injector has filled, unless the
/// chart has changed that field since its `last_manifest`. Helm would put the chart's placeholder back, and the
/// server could not call the webhook until the injector has noticed.
///
/// `owners` are empty unless the release is applied on the server side.
pub fn keep_injected_ca_bundles(
    body: &mut Json,
    live: &Json,
    last_manifest: &Json,
    owners: &Owners,
) {
    let schema = Schema::default();
    let takeovers =
        Takeovers { declared: body, live, is_own_manager: &is_helm, replaces_lists: false, schema };
    let mut injected: Vec<_> = takeovers.find().into_iter().map(|(path, _)| path).collect();
    injected.retain(|path| {
        path.key_from_end(0) == Some("caBundle") && is_declared_alike(path, last_manifest, body)
    });
    keep_live_values(body, live, &injected, owners, schema);
}

/// The manifest with a Secret's `stringData` moved into `data`, where the live object has it.
fn with_stored_keys(manifest: &Json) -> Json {
    let Some(gvk) = manifest.gvk().filter(kinds::is_secret) else { return manifest.clone() };
    let mut secret = Value::from(manifest.clone());
    normalize(&mut secret, &gvk);
    secret.to_json().unwrap_or_else(|_| manifest.clone())
}

/// The keys that the manifest of a Secret or a ConfigMap leaves empty, for somebody to fill in. No chart
/// could bring such a value back.
fn empty_keys(manifest: &Json) -> Vec<Path> {
    if !manifest.gvk().is_some_and(|gvk| matches!(gvk.group_kind(), ("", "ConfigMap" | "Secret"))) {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for map in ["data", "binaryData"] {
        let keys = manifest[map].as_object().into_iter().flatten();
        paths.extend(keys.filter(|(_, value)| *value == "").map(|(key, _)| Path::of(&[map, key])));
    }
    paths
}
