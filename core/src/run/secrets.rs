//! Which fields of an object are secret. A Patch or a `.get` has the whole object as its outputs, and
//! learns that here from the object's own resource or Release.

use k8s::key::ObjectKey;
use k8s::object::{Gvk, ObjectRef};

use super::{Holding, RunState};
use crate::component::UnmarkedSecrets;
use crate::helm::ownership::is_helm;
use crate::helm::secrets::SecretFields;
use crate::helm::state;
use crate::pulumi::value::Value;
use crate::resource::state::{copy_secrets, secret_outline};

impl RunState {
    pub fn note_secrets(&mut self, object: &ObjectRef, inputs: &Value) {
        self.note_secrets_by_key(object.key(), inputs);
    }

    pub fn note_secrets_of_v3_chart(&mut self, secrets: UnmarkedSecrets) {
        self.invokes.secrets.push(secrets);
    }

    /// If a `helm.v3.Chart` has rendered the object with these inputs, hides the chart's secrets in them.
    pub fn hide_secrets_of_v3_charts(&self, inputs: &mut Value) {
        for secrets in &self.invokes.secrets {
            secrets.hide_in(inputs);
        }
    }

    /// Notes the secret fields of the objects of a Helm release.
    pub fn note_secret_fields(&mut self, release: &ObjectRef, fields: &SecretFields) {
        for (object, outline) in fields.outlines(release.namespace.as_deref()) {
            self.note_secrets_by_key(object, &outline);
        }
    }

    fn note_secrets_by_key(&mut self, object: ObjectKey, inputs: &Value) {
        let Some(outline) = secret_outline(inputs) else { return };
        let outlines = &mut self.objects.entry(object).or_default().secrets;
        if !outlines.contains(&outline) {
            outlines.push(outline);
        }
    }

    /// Notes the secret fields that a Release's `outputs` list. `values` are the program's.
    pub fn note_secrets_of_release(
        &mut self,
        release: &ObjectRef,
        outputs: &Value,
        values: &Value,
    ) {
        let Some(fields) = SecretFields::stored_in(outputs) else { return };
        self.note_secret_fields(release, &fields);
        self.object_mut(release).has_known_secrets =
            fields.describe_revision(state::revision(outputs), values);
    }

    /// A live object with the secrets of all its resources. A Patch or a `.get` sees its owner's fields too.
    pub fn with_secrets(&self, object: &ObjectRef, mut live: Value) -> Value {
        for outline in self.object(object).into_iter().flat_map(|record| &record.secrets) {
            copy_secrets(&mut live, outline);
        }
        live
    }

    /// Whether a resource of this run has said which fields of this field manager are secret.
    pub fn knows_secrets_of(&self, object: &ObjectRef, metadata: &Value, manager: &str) -> bool {
        if is_helm(manager) {
            let annotation = |key| metadata.at(&["annotations", key]).text().map(String::from);
            let release = ObjectRef {
                gvk: Gvk::new("helm.sh/v3", "Release"),
                namespace: annotation("meta.helm.sh/release-namespace"),
                name: annotation("meta.helm.sh/release-name").unwrap_or_default(),
            };
            return self.object(&release).is_some_and(|record| record.has_known_secrets);
        }
        let mut holders = self.object(object).into_iter().flat_map(|record| &record.holders);
        self.has_patch_under(object, manager)
            || holders.any(|holder| matches!(holder.holding, Holding::Object(_)))
    }
}
