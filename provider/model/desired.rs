//! The object that the program wants.

use k8s::kinds::{self, Scope};
use k8s::object::{Json, ObjectRef};
use k8s::openapi::Schema;
use k8s::workload::has_rollouts;
use provider_core::options::{self, Options};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::{NotJson, Value};
use provider_core::resource::diff::{Comparison, NeedsDryRun};
use provider_core::resource::naming::{self, AUTO_NAME, GENERATE_NAME, NAME, NAMESPACE};
use provider_core::resource::normalize::{has_empty_string, normalize};
use provider_core::resource::ownership::{secret_manager, with_mark_of_provider};
use provider_core::resource::patch::sets_no_field;
use provider_core::resource::state::{State, gvk_of, keys_of_secret_maps};
use provider_core::run::Holding;

use super::method::Method;
use super::new_state::{Error, NewState};
use super::options::options_of;
use crate::call::Call;
use crate::run::Run;

/// A resource's normalized inputs, with what follows from them.
pub struct Desired {
    pub inputs: Value,
    /// The name is empty while it is unknown.
    pub object: ObjectRef,
    pub options: Options,
    pub method: Method,
    /// The field manager that the resource writes with.
    pub manager: String,
}

impl Desired {
    /// For a create, which is where an object gets its name for good.
    pub fn new(run: &Run, call: &Call, method: Method, inputs: Value) -> Result<Self, Error> {
        let name = choose_name(call, &inputs);
        let namespace = inputs.at(&NAMESPACE).text().map(String::from);
        Self::named(run, call, method, inputs, namespace, name, None)
    }

    /// For an object whose name is settled. It also tells the run of the secrets in the inputs.
    pub(super) fn named(
        run: &Run,
        call: &Call,
        method: Method,
        mut inputs: Value,
        namespace: Option<String>,
        name: String,
        stored_manager: Option<&str>,
    ) -> Result<Self, Error> {
        let gvk = gvk_of(&inputs)
            .ok_or_else(|| Error::Invalid("the inputs have no apiVersion or no kind".into()))?;
        normalize(&mut inputs, &gvk);
        method.prepare_inputs(&mut inputs, &gvk);
        let object = ObjectRef { gvk, namespace, name };
        run.state().note_secrets(&object, &inputs);
        for key in keys_of_secret_maps(&inputs) {
            call.learn_secret_text(&key);
        }
        let options = options_of(run, &inputs, &object);
        // The name of its field manager tells other resources that a Patch's fields are secret.
        let is_secret_patch = method == Method::Patch && inputs.contains_secret();
        let renamed = stored_manager.filter(|_| is_secret_patch).map(secret_manager);
        let known = options.field_manager.as_deref().or(renamed.as_deref()).or(stored_manager);
        let mut random = fastrand::u32(..);
        if method != Method::Patch && has_rollouts(&object.gvk) {
            random = with_mark_of_provider(random, &run.state().provider_identity(call.urn()));
        }
        let manager = method.field_manager(known, &inputs, call.urn(), random);
        Ok(Self { inputs, object, options, method, manager })
    }

    /// Tells the run that this resource wants the object. Until its create has succeeded, no other
    /// resource's delete may take the object: that may be this very resource under its old name.
    pub fn note_as_wanted(&self, run: &Run, call: &Call) {
        if self.method == Method::Patch {
            return;
        }
        let mut key = self.object.key();
        if kinds::scope(&self.object.gvk) == Some(Scope::Cluster) {
            key.namespace = None;
        }
        run.state().note_holder(key, call.urn(), Holding::Wanted);
    }

    /// Whether this is a Patch that writes nothing, and waits for an object that somebody else makes.
    pub fn only_waits(&self) -> bool {
        self.method == Method::Patch
            && !self.options.wait_for.is_empty()
            && sets_no_field(&self.inputs)
    }

    /// The inputs with the object's name. They stand in for an object that no server has returned.
    pub fn as_object(&self) -> Value {
        let mut object = self.inputs.clone();
        if !naming::is_named(&object) {
            let name = self.object.name.as_str();
            object.set(&NAME, if name.is_empty() { Value::Unknown } else { name.into() });
        }
        object
    }

    /// The object as it is sent or written. This is the one place where options are taken off.
    pub fn body(&self) -> Result<Json, NotJson> {
        as_body(self.as_object())
    }

    /// The body with the `old` inputs in the place of those that are unknown.
    pub fn known_body(&self, old: &Value) -> Result<Json, NotJson> {
        as_body(self.as_object().known_or(old))
    }

    /// The state after a create, with this `live` object.
    pub fn state(&self, live: Value) -> State {
        let mut state = State::new(live, self.inputs.clone(), self.manager.clone());
        state.has_exact_inputs |= self.method == Method::Patch || has_empty_string(&self.inputs);
        state
    }

    /// The inputs that the server has changed or dropped in its reply to their write.
    pub fn admitted(&self, written: &Json, ignored: &[Path]) -> Vec<Path> {
        let mut live = Value::from(written.clone());
        options::put_back(&mut live, &self.inputs);
        let comparison = Comparison {
            object: &self.object,
            old: &self.state(live),
            old_inputs: &self.inputs,
            ignored,
            schema: Schema::default(),
            is_patch: self.method == Method::Patch,
        };
        let changes = comparison.changes(&self.inputs).into_iter();
        let rewritten =
            changes.filter(|change| change.needs_dry_run == Some(NeedsDryRun::Rewritten));
        rewritten.map(|change| change.path).collect()
    }

    /// The result of a create's preview, which has no ID.
    pub fn previewed(&self, live: Value) -> NewState {
        NewState::new(String::new(), self.state(live))
    }
}

/// The name of a new object: the one in the inputs, or else a random one. It is empty while it is
/// unknown.
fn choose_name(call: &Call, inputs: &Value) -> String {
    if let Some(name) = inputs.at(&NAME).text().or(inputs.get(AUTO_NAME).text()) {
        return name.into();
    }
    if inputs.at(&NAME).is_unknown() || inputs.at(&GENERATE_NAME).is_unknown() {
        return String::new();
    }
    let seed = fastrand::u128(..).to_be_bytes();
    match inputs.at(&GENERATE_NAME).text() {
        Some(prefix) => naming::generated(prefix, &seed),
        None => naming::with_suffix(Urn::parse(call.urn()).name, &seed),
    }
}

/// Takes off what only the provider reads. It fails if a value is unknown.
fn as_body(mut object: Value) -> Result<Json, NotJson> {
    object.remove(&[AUTO_NAME]);
    options::take_off(&mut object);
    object.to_json()
}
