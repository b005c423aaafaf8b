//! What a call starts from: the object that the program wants, and the one that the state has.

use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, ObjectRef};
use k8s::openapi::Schema;
use provider_core::config::{ApplyMode, Config};
use provider_core::options::{self, Options};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::path::Path;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use provider_core::pulumi::value::{NotJson, Value};
use provider_core::resource::crd_schemas;
use provider_core::resource::diff::{Change, Comparison, Doubt, Mutable};
use provider_core::resource::naming::{self, AUTO_NAME, GENERATE_NAME, NAME, NAMESPACE};
use provider_core::resource::normalize::{drop_zeros, normalize};
use provider_core::resource::ownership::{
    FieldManager, Inheritance, MANAGER_PREFIX, SECRET_MANAGER_PREFIX, new_manager, secret_manager,
};
use provider_core::resource::state::{State, gvk_of};
use provider_core::run::{Holding, ResourceIdentity};

use crate::call::Call;
use crate::resource::{Edit, Error, Stored};
use crate::run::Run;

/// How a resource writes its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Object(ApplyMode),
    /// Server-side apply of some fields, whoever made the object.
    Patch,
}

impl Method {
    /// Brings normalized inputs into the form in which this method sends them.
    pub(super) fn prepare(self, inputs: &mut Value, gvk: &Gvk) {
        if self != Self::Patch {
            drop_zeros(inputs, gvk);
        }
    }

    /// The field manager, which is the `known` one if there is one: under another, removed fields would stay.
    pub(super) fn manager(self, known: Option<&str>, inputs: &Value, urn: &str) -> String {
        let prefix = match (self, known) {
            (Self::Object(ApplyMode::ClientSide), _) => return MANAGER_PREFIX.into(),
            (_, Some(name)) => return name.into(),
            (Self::Patch, None) if inputs.contains_secret() => SECRET_MANAGER_PREFIX,
            (_, None) => MANAGER_PREFIX,
        };
        new_manager(prefix, urn, fastrand::u32(..))
    }
}

/// The object that the program wants.
pub struct Desired {
    pub inputs: Value,
    /// The name is empty while it is unknown.
    pub object: ObjectRef,
    pub options: Options,
    pub(super) method: Method,
    pub(super) manager: String,
}

impl Desired {
    /// For a create, which is where an object gets its name for good.
    pub fn new(run: &Run, call: &Call, method: Method, inputs: Value) -> Result<Self, Error> {
        let seed = fastrand::u128(..).to_be_bytes();
        let name = match (
            inputs.at(&NAME).text().or(inputs.get(AUTO_NAME).text()),
            inputs.at(&GENERATE_NAME).text(),
        ) {
            (Some(name), _) => name.into(),
            _ if inputs.at(&NAME).is_unknown() || inputs.at(&GENERATE_NAME).is_unknown() => {
                String::new()
            }
            (None, Some(prefix)) => naming::generated(prefix, &seed),
            (None, None) => naming::with_suffix(Urn::parse(call.urn()).name, &seed),
        };
        let namespace = inputs.at(&NAMESPACE).text().map(String::from);
        Self::named(run, call, method, inputs, (namespace, name), None)
    }

    fn named(
        run: &Run,
        call: &Call,
        method: Method,
        mut inputs: Value,
        (namespace, name): (Option<String>, String),
        stored_manager: Option<&str>,
    ) -> Result<Self, Error> {
        let gvk = gvk_of(&inputs)
            .ok_or_else(|| Error::Invalid("the inputs have no apiVersion or no kind".into()))?;
        normalize(&mut inputs, &gvk);
        method.prepare(&mut inputs, &gvk);
        let object = ObjectRef { gvk, namespace, name };
        run.state().note_secrets(&object, &inputs);
        let options = options_of(run, &inputs, &object);
        let is_secret_patch = method == Method::Patch && inputs.contains_secret();
        let renamed = stored_manager.filter(|_| is_secret_patch).map(secret_manager);
        let known = options.field_manager.as_deref().or(renamed.as_deref()).or(stored_manager);
        let manager = method.manager(known, &inputs, call.urn());
        Ok(Self { inputs, object, options, method, manager })
    }

    /// Until its create has succeeded, no other resource's delete may take the object: it may be this one under its old name.
    pub fn note_as_wanted(&self, run: &Run, call: &Call) {
        if self.method != Method::Patch {
            let mut object = self.object.key();
            object.namespace.take_if(|_| kinds::scope(&self.object.gvk) == Some(Scope::Cluster));
            run.state().note_holder(object, call.urn(), Holding::Wanted);
        }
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
    pub(super) fn body(&self) -> Result<Json, NotJson> {
        as_body(self.as_object())
    }

    /// The body with the `old` inputs in the place of those that are unknown.
    pub(super) fn known_body(&self, old: &Value) -> Result<Json, NotJson> {
        as_body(self.as_object().known_or(old))
    }

    pub(super) fn state(&self, live: Value) -> State {
        let mut state = State::new(live, self.inputs.clone(), self.manager.clone());
        state.has_exact_inputs |= self.method == Method::Patch;
        state
    }

    /// The inputs that the server has changed or dropped in its reply to their write.
    pub(super) fn admitted(&self, written: &Json, ignored: &[Path]) -> Vec<Path> {
        let mut live = Value::from(written.clone());
        options::put_back(&mut live, &self.inputs);
        let (object, old, old_inputs) = (&self.object, &self.state(live), &self.inputs);
        let comparison = Comparison {
            object,
            old,
            old_inputs,
            ignored,
            schema: Schema::default(),
            is_patch: self.method == Method::Patch,
        };
        let changes = comparison.changes(&self.inputs).into_iter();
        changes.filter(|it| it.doubt == Some(Doubt::Rewritten)).map(|it| it.path).collect()
    }

    /// The result of a create's preview, which has no ID.
    pub fn previewed(&self, live: Value) -> Stored {
        Stored::new(String::new(), self.state(live).into_outputs())
    }
}

fn as_body(mut object: Value) -> Result<Json, NotJson> {
    object.remove(&[AUTO_NAME]);
    options::take_off(&mut object);
    object.to_json()
}

/// The object that the state has.
pub struct Existing {
    pub(super) id: String,
    pub object: ObjectRef,
    pub(super) state: State,
    /// The engine's own copy, which is newer than the state's after a Diff that found nothing.
    pub(super) engine_inputs: Value,
}

impl Existing {
    pub fn open(call: &Call, method: Method, stored: Stored) -> Result<Self, Error> {
        let Stored { id, outputs, inputs } = stored;
        let mut state = State::from_outputs(outputs, &inputs);
        let token = Urn::parse(call.urn()).token;
        let gvk = state.gvk().or_else(|| token::gvk(token));
        let gvk = gvk.ok_or_else(|| {
            Error::Invalid(format!("{token:?} is not the type of a Kubernetes object"))
        })?;
        method.prepare(&mut state.inputs, &gvk);
        let mut object = ObjectRef::from_id(gvk, &id);
        // An import keeps the ID that it was given, which may be a bare name.
        if object.namespace.is_none() && state.uid().is_some() {
            object.namespace = state.live.at(&NAMESPACE).text().map(String::from);
        }
        Ok(Self { id, object, state, engine_inputs: inputs })
    }

    pub fn inputs(&self) -> &Value {
        &self.state.inputs
    }

    pub fn options(&self, run: &Run) -> Options {
        options_of(run, &self.state.inputs, &self.object)
    }

    pub(super) fn manager(&self) -> &str {
        self.state.field_manager.as_deref().unwrap_or(MANAGER_PREFIX)
    }

    pub(super) fn identity(&self) -> ResourceIdentity {
        ResourceIdentity {
            manager: self.manager().into(),
            uid: self.state.uid().map(String::from),
            is_imported: self.state.imported.is_some(),
        }
    }
}

/// New inputs for an existing object.
pub struct Update {
    pub old: Existing,
    /// It has the old object's name and namespace, whatever the inputs say.
    pub desired: Desired,
    pub(super) ignored: Vec<Path>,
    /// Whether the inputs are earlier ones that a rollback puts back, and not the program's.
    pub(super) is_rollback: bool,
}

impl Update {
    pub fn new(run: &Run, call: &Call, method: Method, edit: Edit) -> Result<Self, Error> {
        let old = Existing::open(call, method, edit.old)?;
        let name = (old.object.namespace.clone(), old.object.name.clone());
        let mut inputs = edit.inputs;
        if kinds::is_crd(&old.object.gvk) {
            crd_schemas::ignore_changes(&mut inputs, &old.state.live, &edit.ignored);
        }
        let desired =
            Desired::named(run, call, method, inputs, name, old.state.field_manager.as_deref())?;
        Ok(Self { old, desired, ignored: edit.ignored, is_rollback: false })
    }

    /// Whether a new object would have the old one's name, so that the old one would have to go first.
    pub(super) fn keeps_its_name(&self) -> bool {
        let Self { old, desired, .. } = self;
        let namespace = desired.inputs.at(&NAMESPACE);
        let stays = |old| !namespace.is_unknown() && namespace.text().unwrap_or("default") == old;
        desired.inputs.at(&NAME).as_str() == Some(&old.object.name)
            && !naming::is_named_by_go(&desired.inputs)
            && old.object.namespace.as_deref().is_none_or(stays)
    }

    /// Whether the provider's config, or `restartConsumers`, lets the data of a ConfigMap or a Secret change in place.
    pub(super) fn mutable(&self, config: &Config) -> Mutable {
        let restarts = self.desired.options.restart_consumers;
        Mutable {
            config_maps: config.config_map_mutable || restarts,
            secrets: config.secret_mutable || restarts,
        }
    }

    pub(super) fn comparison<'a>(&'a self, schema: Schema<'a>) -> Comparison<'a> {
        let Self { old: Existing { object, state, engine_inputs, .. }, ignored, .. } = self;
        Comparison {
            object,
            old: state,
            old_inputs: engine_inputs,
            ignored,
            schema,
            is_patch: self.desired.method == Method::Patch,
        }
    }

    pub(super) fn changes(&self, schema: Schema) -> Vec<Change> {
        self.comparison(schema).changes(&self.desired.inputs)
    }

    pub(super) fn known_body(&self) -> Result<Json, NotJson> {
        self.desired.known_body(&self.old.state.inputs)
    }

    /// The paths at which the program wants another value than the `live` object has, since it or
    /// somebody else has made an edit. What admission did in our last write is not among them.
    pub(super) fn edits(&self, changes: &[Change], live: &Json, schema: Schema) -> Vec<Change> {
        let mut now = State { live: live.clone().into(), ..self.old.state.clone() };
        options::put_back(&mut now.live, &now.inputs);
        let mut since =
            Comparison { old: &now, ..self.comparison(schema) }.changes(&self.desired.inputs);
        since.retain(|it| it.doubt == Some(Doubt::Rewritten) && !changes.contains(it));
        changes.iter().filter(|it| it.is_edit()).cloned().chain(since).collect()
    }

    /// The inputs that admission changed in our last write. Go's state shows them only as changes.
    pub(super) fn rewritten(&self, changes: &[Change]) -> Vec<Path> {
        let changes = changes.iter().filter(|it| it.doubt == Some(Doubt::Rewritten));
        changes.map(|it| it.path.clone()).chain(self.old.state.admitted.iter().cloned()).collect()
    }

    pub(super) fn field_manager(&self) -> FieldManager<'_> {
        let (name, old) = (&self.desired.manager, &self.old.state);
        let inherits = match self.desired.method {
            Method::Patch => Inheritance::Nothing,
            Method::Object(_) if old.imported.is_some() => Inheritance::Imported,
            Method::Object(_) => Inheritance::Legacy,
        };
        let former = old.field_manager.as_deref().unwrap_or(name);
        FieldManager { name, former, inherits, leaves: &[] }
    }

    pub(super) fn state(&self, live: Value) -> State {
        State {
            initial_api_version: self.old.state.initial_api_version.clone(),
            new_data: self.old.state.new_data.clone(),
            restarted_for: self.old.state.restarted_for,
            ..self.desired.state(live)
        }
    }

    pub fn stored(&self, live: Value) -> Stored {
        Stored::new(self.old.id.clone(), self.state(live).into_outputs())
    }
}

/// The options in force. Bad ones failed Check, and must not stand in the way of a refresh or a delete.
pub(super) fn options_of(run: &Run, inputs: &Value, object: &ObjectRef) -> Options {
    let mut subject = Value::object();
    for key in ["metadata", options::INPUT] {
        subject.set(&[key], inputs.get(key).clone());
    }
    run.config.options_for(&identified(subject, object), &mut Findings::default())
}

/// The value with the object's `apiVersion`, `kind`, name and namespace.
pub(super) fn identified(mut value: Value, object: &ObjectRef) -> Value {
    value.set(&["apiVersion"], object.gvk.api_version().into());
    value.set(&["kind"], object.gvk.kind.as_str().into());
    value.set(&NAME, object.name.as_str().into());
    match &object.namespace {
        Some(namespace) => value.set(&NAMESPACE, namespace.as_str().into()),
        None => drop(value.remove(&NAMESPACE)),
    }
    value
}

/// What a rule may match on. Option annotations on somebody else's object are not for us.
pub(super) fn labels_of(live: Option<&Value>) -> Value {
    const LABELS: [&str; 2] = ["metadata", "labels"];
    let mut subject = Value::object();
    subject.set(&LABELS, live.map(|live| live.at(&LABELS).clone()).unwrap_or_default());
    subject
}
