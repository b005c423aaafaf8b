//! Follows a release's secrets into its objects and hooks, by rendering the chart again with stand-ins
//! for them. Whatever differs between the renderings depends on a secret.

use std::sync::Arc;

use k8s::object::Json;
use provider_core::helm::objects::take_off_options;
use provider_core::helm::record::Record;
use provider_core::helm::secrets::values::keep_secrets;
use provider_core::helm::secrets::{
    Coverage, OtherRenderings, SecretFields, may_have_unmarked_secrets,
};
use provider_core::helm::state;
use provider_core::helm::values::merge_values;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::copy_secrets;

use super::objects::ReleaseObject;
use super::{NextRevision, Rendering};
use crate::helm::program::Chart;
use crate::helm::release::{Failure, Release};
use crate::helm::secrets::render_others;

/// What says which fields of an earlier revision depend on a secret.
pub enum OldSecrets {
    Stored(SecretFields),
    /// The state does not say. So an old value counts as secret unless today's chart gives it too,
    /// from the old values with stand-ins.
    Rendered(OtherRenderings),
}

impl OldSecrets {
    /// The objects and hooks of that revision, with their secrets marked.
    pub fn mark(&self, mut objects: Vec<Value>) -> Vec<Value> {
        match self {
            Self::Stored(fields) => objects.iter_mut().for_each(|object| fields.mark(object)),
            Self::Rendered(others) => others.hide_all_that_may_be_secret(&mut objects),
        }
        objects
    }
}

impl NextRevision<'_> {
    /// Renders the chart with stand-ins for the secrets among the new values, and for what it looks up.
    pub async fn render_with_stand_ins(self) -> OtherRenderings {
        self.render_others(&self.new_values(), false).await
    }

    /// Finds out which fields of the `base` revision a preview must hide.
    pub async fn find_old_secrets(self, base: Option<&Record>) -> OldSecrets {
        let Some(base) = base else { return OldSecrets::Rendered(OtherRenderings::default()) };
        let release = self.release;
        let mut values = base.values().clone().into();
        copy_secrets(&mut values, release.inputs.values);
        copy_secrets(&mut values, state::values(release.old_outputs));
        if let Some(fields) = SecretFields::stored_in(release.old_outputs)
            && fields.describe(base, &values)
        {
            return OldSecrets::Stored(fields);
        }
        // The state says which values are secret only for the revision that it has.
        if base.number() != release.stored_revision() {
            let unknown = OtherRenderings { objects: Vec::new(), coverage: Coverage::Incomplete };
            return OldSecrets::Rendered(unknown);
        }
        OldSecrets::Rendered(self.render_others(&values, may_have_unmarked_secrets(base)).await)
    }

    /// Finds the fields of the `rendering` that depend on a secret, and tells the run of them. From now
    /// on the call masks those, because a refusal or a pod's log may quote what a template has made of one.
    pub async fn learn_secrets(
        self,
        rendering: &Rendering,
        others: &OtherRenderings,
    ) -> Result<SecretFields, Failure> {
        let release = self.release;
        let Rendering { record, objects, .. } = rendering;
        if others.objects.is_empty() && others.coverage == Coverage::Whole {
            return Ok(SecretFields::of(record, &[]));
        }
        let mut bodies = release.objects_and_hooks(objects, record).await?;
        others.hide_differences(&mut bodies.iter_mut().collect::<Vec<_>>());
        for object in objects {
            release.call.learn_name(&object.reference);
        }
        release.call.learn_secrets(&Value::Array(bodies.clone()));

        others.hide_all_that_may_be_secret(&mut bodies);
        let fields = SecretFields::of(record, &bodies);
        release.context.run.state().note_secret_fields(&release.identity, &fields);
        Ok(fields)
    }

    /// The values of the next revision, including any that it reuses, with their secrets marked.
    fn new_values(self) -> Value {
        let release = self.release;
        let mut values = match self.previous {
            Some(previous) if release.reuses_values() => previous.base.values().clone().into(),
            _ => Value::Null,
        };
        merge_values(&mut values, release.inputs.values.clone());
        keep_secrets(&mut values, state::values(release.old_outputs), release.inputs.values);
        values
    }

    /// Renders this revision with stand-ins for the secrets in `values`. If `is_forced`, it renders
    /// even a chart that has no secret.
    async fn render_others(self, values: &Value, is_forced: bool) -> OtherRenderings {
        let Ok(chart) = self.release.fetch_chart().await else {
            return OtherRenderings { objects: Vec::new(), coverage: Coverage::Incomplete };
        };
        let render = |copy: Option<Arc<Chart>>, values: Json| {
            let chart = copy.unwrap_or_else(|| chart.clone());
            async move {
                let record = self.render_chart(&chart, &values).await?;
                let mut objects = self.release.parse_manifest(record.manifest()).await?;
                objects.extend(self.release.parse_hooks(&record).await?);
                for object in &mut objects {
                    take_off_options(object);
                }
                Ok::<_, Failure>(objects.into_iter().map(Value::from).collect())
            }
        };
        render_others(&chart, values, is_forced, render).await
    }
}

impl Release<'_> {
    /// Has the call mask the fields that the state lists as secret in the `objects` and hooks of a
    /// `record` that is not rendered again. A pod's log may quote what the chart has looked up.
    pub async fn learn_stored_secrets(
        &self,
        objects: &[ReleaseObject],
        record: &Record,
    ) -> Result<(), Failure> {
        let Some(fields) = SecretFields::stored_in(self.old_outputs) else { return Ok(()) };
        let bodies =
            OldSecrets::Stored(fields).mark(self.objects_and_hooks(objects, record).await?);
        for object in objects {
            self.call.learn_name(&object.reference);
        }
        self.call.learn_secrets(&Value::Array(bodies));
        Ok(())
    }

    /// The bodies of a revision's `objects`, followed by those of the hooks in its `record`.
    pub async fn objects_and_hooks(
        &self,
        objects: &[ReleaseObject],
        record: &Record,
    ) -> Result<Vec<Value>, Failure> {
        let hooks = self.parse_hooks(record).await?;
        Ok(objects.iter().map(ReleaseObject::body).chain(hooks).map(Value::from).collect())
    }

    /// The objects of all of a record's hooks, without our options.
    pub async fn parse_hooks(&self, record: &Record) -> Result<Vec<Json>, Failure> {
        let mut objects = Vec::new();
        for hook in record.hooks() {
            objects.extend(self.parse_manifest(hook.manifest()).await?);
        }
        for object in &mut objects {
            take_off_options(object);
        }
        Ok(objects)
    }
}
