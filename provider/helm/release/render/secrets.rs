//! Follows a release's secret values into its objects, by rendering the chart again with stand-ins
//! for them. Whatever differs between the renderings depends on a secret.

use k8s::object::Json;
use provider_core::helm::objects::take_off_options;
use provider_core::helm::record::Record;
use provider_core::helm::secrets::{Coverage, OtherRenderings};
use provider_core::helm::state;
use provider_core::helm::values::merge_values;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::copy_secrets;

use super::NextRevision;
use super::objects::ReleaseObject;
use crate::helm::release::Failure;
use crate::helm::secrets::render_others;

impl NextRevision<'_> {
    /// Renders the chart with stand-ins for the secrets among the new values.
    pub async fn render_with_stand_ins(self) -> OtherRenderings {
        self.render_others(&self.new_values()).await
    }

    /// Renders the new chart with stand-ins twice, and returns in this order: for the values of the
    /// `base` revision, and for the new values. A preview needs both, as it shows old and new fields.
    pub async fn render_old_and_new_with_stand_ins(
        self,
        base: Option<&Record>,
    ) -> (OtherRenderings, OtherRenderings) {
        let new = self.new_values();
        // The state says which values are secret only for the revision that it has.
        let Some(base) = base.filter(|base| base.number() == self.release.stored_revision()) else {
            let unknown = OtherRenderings { objects: Vec::new(), coverage: Coverage::Incomplete };
            return (unknown, self.render_others(&new).await);
        };
        let old = self.mark_secrets(base.values().clone().into());
        if old == new {
            let others = self.render_others(&new).await;
            return (others.clone(), others);
        }
        tokio::join!(self.render_others(&old), self.render_others(&new))
    }

    /// Has the call mask each field that depends on a secret, because a refusal or a pod's log may
    /// quote what a template has made of one.
    pub fn learn_secrets(self, objects: &[ReleaseObject], others: &OtherRenderings) {
        if others.objects.is_empty() {
            return;
        }
        let call = &self.release.call;
        let mut bodies: Vec<Value> = objects.iter().map(|object| object.body().into()).collect();
        others.hide_differences(&mut bodies.iter_mut().collect::<Vec<_>>());
        for object in objects {
            call.learn_name(&object.reference);
        }
        call.learn_secrets(&Value::Array(bodies));
    }

    /// The values of the next revision, including any that it reuses, with their secrets marked.
    fn new_values(self) -> Value {
        let mut values = match self.previous {
            Some(previous) if self.release.reuses_values() => previous.base.values().clone().into(),
            _ => Value::Null,
        };
        merge_values(&mut values, self.release.inputs.values.clone());
        self.mark_secrets(values)
    }

    /// Marks as secret each value that is secret in the inputs or in the state.
    fn mark_secrets(self, mut values: Value) -> Value {
        copy_secrets(&mut values, self.release.inputs.values);
        copy_secrets(&mut values, state::values(self.release.old_outputs));
        values
    }

    /// Renders this revision with stand-ins for the secrets in `values`.
    async fn render_others(self, values: &Value) -> OtherRenderings {
        let render = |values: Json| async move {
            let record = self.render_record(&values).await?;
            let mut objects = self.release.parse_manifest(record.manifest()).await?;
            for object in &mut objects {
                take_off_options(object);
            }
            Ok::<_, Failure>(objects.into_iter().map(Value::from).collect())
        };
        render_others(values, render).await
    }
}
