//! `compactState`: expands what the engine sends to an operation, and compacts what that returns.

use futures_util::FutureExt;
use k8s::object::ObjectRef;
use provider_core::pulumi::findings::Failure;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::readiness::is_awaited;
use provider_core::resource::crd_schemas::{describe, schema_of};
use provider_core::resource::diff::Kind;
use provider_core::resource::state::compact::{self, Form, Schemas};
use provider_core::resource::state::{gvk_of, is_crd};

use super::Update;
use super::create::finish;
use super::write::ObjectWriter;
use crate::call::Call;
use crate::cluster::Context;
use crate::cluster::Target;
use crate::cluster::WriteError;
use crate::resource::{Checked, Difference, Edit, Entry, Error, Stored};
use crate::run::Run;

/// What one call has taken off the engine's values.
pub struct Compaction<'a> {
    run: &'a Run,
    call: &'a Call,
    /// All the compressed schemas that the call has got.
    known: Schemas,
    /// Those in the inputs that the engine will store.
    in_inputs: Schemas,
    /// That of the outputs that an edit starts from.
    form: Form,
}

/// The call that an edit is expanded for.
#[derive(Clone, Copy)]
pub enum Purpose {
    Diff,
    Update,
}

impl<'a> Compaction<'a> {
    pub fn new(run: &'a Run, call: &'a Call) -> Self {
        let (known, in_inputs) = Default::default();
        Self { run, call, known, in_inputs, form: Form::Either }
    }

    /// `ignoreChanges` may have copied digests from the old inputs into the new. Some engines leave
    /// those in for a replacement, which must then fail here, before the old CRD is deleted.
    pub fn expand_unchecked(&mut self, inputs: &mut Value, old_inputs: &Value) -> Vec<Failure> {
        let urn = self.call.urn();
        if !is_crd(old_inputs) && !is_crd(inputs) {
            return Vec::new();
        }
        if compact::has_digests(old_inputs) {
            self.run.state().note_compact_old_inputs(urn, old_inputs);
        }
        let compact_old_inputs = self.run.state().compact_old_inputs(urn);
        if let Some(old_inputs) = compact_old_inputs {
            compact::keep_ignored_schemas(inputs, &old_inputs);
            self.known = Schemas::of(&old_inputs);
        }
        self.expand(inputs);
        // Without the key, render mode writes even a CRD that no server would take.
        let config = &self.run.config;
        let is_rendered_as_it_is = config.render_directory.is_some()
            && !config.compact_state
            && !compact::has_digests(inputs);
        if !old_inputs.is_empty() || is_rendered_as_it_is {
            return Vec::new();
        }
        let reason = "must be a schema. If ignoreChanges covers it under compactState, take that \
                      entry out for this update";
        let failure = |place: Path| Failure { property: place.to_string(), reason: reason.into() };
        compact::lost_schemas(inputs).into_iter().map(failure).collect()
    }

    pub fn expand_inputs(&mut self, inputs: &mut Value) {
        if is_crd(inputs) {
            self.expand(inputs);
        }
    }

    fn expand(&mut self, inputs: &mut Value) {
        self.in_inputs = Schemas::take_from(inputs);
        self.known.extend(&self.in_inputs);
        if !self.known.is_empty() {
            compact::expand_inputs(inputs, &self.known);
            self.call.learn_secrets(inputs);
        }
    }

    pub fn expand_stored(&mut self, Stored { inputs, outputs, .. }: &mut Stored) {
        if is_crd(outputs) {
            self.known.extend(&Schemas::take_from(outputs));
        }
        self.expand_inputs(inputs);
        compact::expand_outputs(outputs, &self.known);
    }

    /// If the state lacks a schema, the cluster has it. Once somebody has edited that, a Diff goes by
    /// the old inputs, since an edit alone is no change, and an Update by what it will write over.
    pub async fn expand_edit(
        &mut self,
        edit: &mut Edit,
        target: Target<'_>,
        purpose: Purpose,
    ) -> Result<(), Error> {
        self.form = Form::of(&edit.old.outputs);
        self.expand_stored(&mut edit.old);
        self.expand_inputs(&mut edit.inputs);
        let Stored { id, outputs, inputs } = &mut edit.old;
        let Some(gvk) = gvk_of(outputs).filter(|_| compact::has_digests(outputs)) else {
            return Ok(());
        };
        let (crd, mut live) = (ObjectRef::from_id(gvk, id), None);
        if let Target::Cluster(cluster) = target {
            match cluster.api.find(&self.call.budget, &crd).boxed().await {
                Ok(found) => live = found.map(|(_, live)| Value::from(live)),
                Err(error) if cluster.api.is_unreachable(&error) => {}
                Err(error) => return Err(Error::cannot("read", &crd, error)),
            }
        }
        let live = live.filter(|live| match purpose {
            Purpose::Diff => compact::has_lacking_schemas(live, outputs),
            Purpose::Update => true,
        });
        compact::fill_schemas(outputs, live.as_ref().unwrap_or(inputs));
        Ok(())
    }

    /// For a refresh, to which all that differs from the inputs is then drift.
    pub fn expand_for_refresh(&mut self, stored: &mut Stored) {
        self.expand_stored(stored);
        if compact::has_digests(&stored.outputs) {
            compact::fill_schemas(&mut stored.outputs, &stored.inputs);
        }
    }

    pub fn compact_checked(&self, mut checked: Checked) -> Checked {
        if self.run.config.compact_state && is_crd(&checked.inputs) {
            compact::compact_inputs(&mut checked.inputs, &self.known);
        }
        checked
    }

    fn compact(mut self, mut stored: Stored) -> Stored {
        if !self.run.config.compact_state {
            return stored;
        }
        if is_crd(&stored.inputs) {
            compact::compact_inputs(&mut stored.inputs, &self.known);
            self.in_inputs = Schemas::of(&stored.inputs);
        }
        // Render mode has no cluster to ask for a schema that the inputs no longer have.
        if self.run.config.render_directory.is_some() {
            self.in_inputs = Schemas::default();
        }
        compact::compact_outputs(&mut stored.outputs, &self.in_inputs);
        stored
    }

    pub fn compact_result(self, result: Result<Stored, Error>) -> Result<Stored, Error> {
        match result {
            Ok(stored) => Ok(self.compact(stored)),
            // The engine may keep the old inputs or the new, so the outputs count on neither.
            Err(Error::Partial { stored, reason }) => {
                let stored = Self { in_inputs: Schemas::default(), ..self }.compact(*stored);
                Err(Error::Partial { stored: stored.into(), reason })
            }
            Err(error) => Err(error),
        }
    }

    /// Whether it takes an update to give the state of an unchanged object the form that the config asks for.
    ///
    /// An import must be no change, so its state waits for the first write or refresh. The update
    /// that follows a lost reply or a failed rollback comes by itself.
    pub fn needs_update(&self, update: &Update) -> bool {
        let state = &update.old.state;
        let is_unfinished = state.unconfirmed.is_some()
            || state.has_unconfirmed_update
            || state.last_ready.is_some();
        !is_unfinished
            && match self.run.config.compact_state {
                true => self.form == Form::Plain && state.imported.is_none(),
                false => self.form == Form::Compact,
            }
    }

    /// The engine has only the digests of schemas to show. So each that changes is one entry, and we print the rest.
    pub fn show_schemas(&self, update: &Update, difference: &mut Difference, is_planned: bool) {
        let is_in_schema = |entry: &Entry| schema_of(&entry.path).is_some();
        if self.known.is_empty() || !difference.entries.iter().any(is_in_schema) {
            return;
        }
        let inside: Vec<_> = difference.entries.extract_if(.., |it| is_in_schema(it)).collect();
        let paths: Vec<_> = inside.iter().map(|entry| entry.path.clone()).collect();
        for entry in inside {
            let Some(path) = schema_of(&entry.path) else { continue };
            let kind = if path == entry.path { entry.kind } else { Kind::Update };
            if difference.entries.last().is_none_or(|last| last.path != path) {
                difference.entries.push(Entry { path, kind, old_is_input: true, ..entry });
            }
        }
        let (live, declared) = (&update.old.state.live, &update.desired.inputs);
        let (verb, old, new) =
            if is_planned { ("changes", live, declared) } else { ("has changed", declared, live) };
        let changes = describe(&paths, old, new, |text| self.call.show(&text.into()));
        self.call.info(format!("The schema of {} {verb}:{changes}", update.old.object));
    }
}

/// Whether the object was ready when it was last seen, so that an update for the form of its state needs no more.
///
/// If it was not, the engine may also be retrying a failed update, which no call is told of.
pub async fn was_ready(
    context: Context<'_>,
    Update { old, desired, .. }: &Update,
) -> Result<bool, Error> {
    let seen = old.state.live.to_json().unwrap_or_default();
    if !is_awaited(&old.object.gvk, &seen, &desired.options) {
        return Ok(true);
    }
    let resource = context.resolve(&old.object.gvk).await;
    let resource = resource.map_err(|cause| Error::cannot("update", &old.object, cause))?;
    let waiter = &context.cluster.waiter;
    Ok(waiter.check_once(context.call, &resource, &seen, &desired.options).await.is_ok())
}

/// That update, for an object that was not ready. It makes no write either.
pub async fn wait_again(context: Context<'_>, update: &Update) -> Result<Stored, Error> {
    let (Update { old, desired, .. }, writer) =
        (update, ObjectWriter::new(context, &update.desired, false));
    let read = async {
        let resource = context.resolve(&old.object.gvk).await?;
        Ok::<_, WriteError>((writer.read_own(&resource, update).await?, resource))
    };
    let (live, resource) = read.await.map_err(|it| Error::cannot("update", &old.object, it))?;
    finish(&writer, desired, &resource, live, old.state.clone()).await
}
