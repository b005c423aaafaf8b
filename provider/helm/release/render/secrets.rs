//! Follows a release's secret values into its objects.

use k8s::object::Json;
use provider_core::helm::objects;
use provider_core::helm::record::Record;
use provider_core::helm::secrets::{Coverage, OtherRenderings};
use provider_core::helm::values::merge_values;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::copy_secrets;

use super::members::Member;
use super::render::Previous;
use super::{Failure, Release};
use crate::helm::secrets::render_others;

/// The revision that an install or an upgrade makes.
#[derive(Clone, Copy)]
pub(super) struct NextRevision<'a> {
    pub release: &'a Release<'a>,
    pub number: u64,
    pub previous: Option<Previous<'a>>,
}

impl NextRevision<'_> {
    /// The chart with stand-ins for the secrets of the new values.
    pub async fn other_renderings(self) -> OtherRenderings {
        self.render_others(&self.values()).await
    }

    /// Today's chart with stand-ins for the secrets of the `base`'s values, and for those of the new ones.
    pub async fn other_renderings_since(
        self,
        base: Option<&Record>,
    ) -> (OtherRenderings, OtherRenderings) {
        let new = self.values();
        // The state says nothing of the secrets of another revision.
        let old = base.filter(|it| it.number() == self.release.stored_revision());
        match old.map(|it| self.with_secrets(it.values().clone().into())) {
            Some(old) if old == new => {
                let others = self.render_others(&new).await;
                (others.clone(), others)
            }
            Some(old) => tokio::join!(self.render_others(&old), self.render_others(&new)),
            None => {
                let unknown =
                    OtherRenderings { objects: Vec::new(), coverage: Coverage::Incomplete };
                (unknown, self.render_others(&new).await)
            }
        }
    }

    /// A refusal or a log may quote what a template has made of a secret.
    pub fn learn_secrets(self, members: &[Member], others: &OtherRenderings) {
        if !others.objects.is_empty() {
            let mut objects: Vec<Value> = members.iter().map(|it| it.body().into()).collect();
            others.hide_differences(&mut objects.iter_mut().collect::<Vec<_>>());
            members.iter().for_each(|it| self.release.call.learn_name(&it.object));
            self.release.call.learn_secrets(&Value::Array(objects));
        }
    }

    fn values(self) -> Value {
        let reused = self.previous.filter(|_| self.release.reuses_values());
        let mut values = reused.map_or(Value::Null, |it| it.base.values().clone().into());
        merge_values(&mut values, self.release.inputs.get("values").clone());
        self.with_secrets(values)
    }

    fn with_secrets(self, mut values: Value) -> Value {
        for marked in [self.release.inputs, self.release.old_outputs] {
            copy_secrets(&mut values, marked.get("values"));
        }
        values
    }

    async fn render_others(self, values: &Value) -> OtherRenderings {
        let Self { release, number, previous } = self;
        let render = |values: Json| async move {
            let record = release.record(&values, number, previous).await?;
            let mut rendered = release.objects_of(record.manifest()).await?;
            rendered.iter_mut().for_each(|object| drop(objects::take_off_options(object)));
            Ok::<_, Failure>(rendered.into_iter().map(Value::from).collect())
        };
        render_others(values, render).await
    }
}
