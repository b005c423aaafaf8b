//! `compactState`: expands what the engine sends to an operation, and compacts what that returns.

use futures_util::FutureExt;
use k8s::object::ObjectRef;
use provider_core::pulumi::findings::Failure;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::crd_schemas::{describe, schema_of};
use provider_core::resource::diff::Kind;
use provider_core::resource::state::compact::{self, Form, Schemas};
use provider_core::resource::state::{gvk_of, is_crd};

use crate::call::Call;
use crate::cluster::Target;
use crate::model::Update;
use crate::resource::{Checked, Difference, Edit, Entry, Error, Stored};
use crate::run::Run;

/// Expands and compacts the values of one call, and keeps the compressed schemas in between.
pub struct Compaction<'a> {
    run: &'a Run,
    call: &'a Call,
    /// All the compressed schemas that the call has got.
    known: Schemas,
    /// The compressed schemas in the inputs that the engine will store.
    in_inputs: Schemas,
    /// Whether the old outputs were stored compact or plain.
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
        Self {
            run,
            call,
            known: Schemas::default(),
            in_inputs: Schemas::default(),
            form: Form::Either,
        }
    }

    /// Expands a CRD's new inputs for a Check, and gives a failure for each schema that is lost.
    ///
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
        self.expand_crd_inputs(inputs);
        // Without `compactState`, render mode writes even a CRD that no server would take.
        let config = &self.run.config;
        let is_rendered_as_it_is = config.render_directory.is_some()
            && !config.compact_state
            && !compact::has_digests(inputs);
        if !old_inputs.is_empty() || is_rendered_as_it_is {
            return Vec::new();
        }
        let reason = "must be a schema. With compactState, a CRD whose schema is in ignoreChanges cannot be \
            created again, so remove that path from ignoreChanges for this update";
        let failure = |place: Path| Failure { property: place.to_string(), reason: reason.into() };
        compact::lost_schemas(inputs).into_iter().map(failure).collect()
    }

    /// Puts the schemas back into a CRD's inputs. Other inputs are never compact.
    pub fn expand_inputs(&mut self, inputs: &mut Value) {
        if is_crd(inputs) {
            self.expand_crd_inputs(inputs);
        }
    }

    fn expand_crd_inputs(&mut self, inputs: &mut Value) {
        self.in_inputs = Schemas::take_from(inputs);
        self.known.extend(&self.in_inputs);
        if !self.known.is_empty() {
            compact::expand_inputs(inputs, &self.known);
            self.call.learn_secrets(inputs);
        }
    }

    /// Expands the inputs and the outputs of a stored resource. The digest of a schema that neither
    /// has stays.
    pub fn expand_stored(&mut self, stored: &mut Stored) {
        let Stored { inputs, outputs, .. } = stored;
        if is_crd(outputs) {
            self.known.extend(&Schemas::take_from(outputs));
        }
        self.expand_inputs(inputs);
        compact::expand_outputs(outputs, &self.known);
    }

    /// Expands the stored resource and the new inputs.
    ///
    /// A schema that the state lacks is read from the cluster. If somebody has edited it there, a Diff
    /// takes the schema of the old inputs, since an edit alone is no change. An Update takes the edited
    /// one, which it will write over.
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
        let live = self.read_crd(target, &ObjectRef::from_id(gvk, id)).await?;
        let source = match (&live, purpose) {
            (Some(live), Purpose::Update) => live,
            (Some(live), Purpose::Diff) if compact::has_lacking_schemas(live, outputs) => live,
            _ => &*inputs,
        };
        compact::fill_schemas(outputs, source);
        Ok(())
    }

    /// `None` if the CRD does not exist, or if there is no cluster to ask.
    async fn read_crd(&self, target: Target<'_>, crd: &ObjectRef) -> Result<Option<Value>, Error> {
        let Target::Cluster(cluster) = target else { return Ok(None) };
        match cluster.api.find(&self.call.budget, crd).boxed().await {
            Ok(found) => Ok(found.map(|(_, live)| Value::from(live))),
            Err(error) if cluster.api.is_unreachable(&error) => Ok(None),
            Err(error) => Err(Error::cannot("read", crd, error)),
        }
    }

    /// Expands a stored resource, and takes any schema that the outputs lack from the inputs. The
    /// refresh then sees each difference from the inputs as drift.
    pub fn expand_for_refresh(&mut self, stored: &mut Stored) {
        self.expand_stored(stored);
        if compact::has_digests(&stored.outputs) {
            compact::fill_schemas(&mut stored.outputs, &stored.inputs);
        }
    }

    /// Compacts the result of a Check, if `compactState` is set.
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

    /// Compacts the resource in a result, also as partial state, if `compactState` is set.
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

    /// Whether it takes an update to give the state of an unchanged object the form that the config
    /// asks for.
    ///
    /// An import must be no change, so its state waits for the first write or refresh. The update
    /// that follows a lost reply or a failed rollback comes by itself.
    pub fn needs_update(&self, update: &Update) -> bool {
        let state = &update.old.state;
        let is_unfinished = state.unconfirmed.is_some()
            || state.has_unconfirmed_update
            || state.last_ready.is_some();
        if is_unfinished {
            false
        } else if self.run.config.compact_state {
            self.form == Form::Plain && state.imported.is_none()
        } else {
            self.form == Form::Compact
        }
    }

    /// Joins the entries inside each compressed schema into one, and prints the changed fields in a
    /// message. The engine could show only the digests.
    pub fn show_schemas(&self, update: &Update, difference: &mut Difference, is_planned: bool) {
        let is_in_schema = |entry: &Entry| schema_of(&entry.path).is_some();
        if self.known.is_empty() || !difference.entries.iter().any(is_in_schema) {
            return;
        }
        let inside: Vec<_> =
            difference.entries.extract_if(.., |entry| is_in_schema(entry)).collect();
        let paths: Vec<_> = inside.iter().map(|entry| entry.path.clone()).collect();
        for entry in inside {
            let Some(path) = schema_of(&entry.path) else { continue };
            let kind = if path == entry.path { entry.kind } else { Kind::Update };
            if difference.entries.last().is_none_or(|last| last.path != path) {
                difference.entries.push(Entry { path, kind, old_is_input: true, ..entry });
            }
        }
        let live = &update.old.state.live;
        let declared = &update.desired.inputs;
        let show = |text: &str| self.call.show(&text.into());
        // A plan goes from the live schema to the declared one, and a refresh the other way.
        let changes = if is_planned {
            describe(&paths, live, declared, show)
        } else {
            describe(&paths, declared, live, show)
        };
        let verb = if is_planned { "changes" } else { "has changed" };
        self.call.info(format!("The schema of {} {verb}:{changes}", update.old.object));
    }
}
