//! Works out the requests that make up a resource's create or update. The cluster's [`Writer`]
//! sends them.

mod existing;
mod merge;
mod new;
mod others;

use client::ApiResource;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use k8s::views::Metadata;
use provider_core::resource::normalize::drop_nulls;
use provider_core::resource::ownership::{
    MANAGER_PREFIX, SECRET_PATHS, UnconfirmedCreate, creating_manager, new_manager,
};
use provider_core::resource::state::secret_paths_annotation;
use provider_core::safety::declared_before;

use super::create_mark::Mark;
use crate::cluster::{Context, Intent, Writer};
use crate::model::{Desired, Error, Method, Update};

/// Writes one resource's object.
pub struct ObjectWriter<'a> {
    pub context: Context<'a>,
    pub writer: Writer<'a>,
    desired: &'a Desired,
    /// Whether an apply takes over the fields that conflict.
    force: bool,
    /// The field manager and the time of a create, which distinguish its object from a stranger's.
    create: UnconfirmedCreate,
    pub(super) mark: Mark,
}

impl<'a> ObjectWriter<'a> {
    /// For a resource that has no state yet.
    pub fn new(context: Context<'a>, desired: &'a Desired, dry_run: bool) -> Self {
        let intent = match desired.method {
            Method::Patch => Intent::NewPatch,
            Method::Object(_) => Intent::Declared { before: Vec::new() },
        };
        Self::with_intent(context, desired, dry_run, intent)
    }

    /// For a resource that has a state.
    pub fn for_update(context: Context<'a>, update: &'a Update, dry_run: bool) -> Self {
        let intent = if update.is_rollback {
            Intent::Incidental
        } else {
            Intent::Declared {
                before: declared_before(&update.old.state, &update.old.engine_inputs),
            }
        };
        Self::with_intent(context, &update.desired, dry_run, intent)
    }

    fn with_intent(
        context: Context<'a>,
        desired: &'a Desired,
        dry_run: bool,
        intent: Intent,
    ) -> Self {
        // Client-side apply has one name for all resources, which would prove nothing.
        let manager = match desired.manager.as_str() {
            MANAGER_PREFIX => new_manager(MANAGER_PREFIX, context.call.urn(), fastrand::u32(..)),
            own => own.into(),
        };
        let writer = Writer::new(context, &desired.object, dry_run);
        Self {
            context,
            writer: writer.with_intent(intent, desired.options.guard_data),
            desired,
            force: desired.options.patch_force,
            create: UnconfirmedCreate { manager, since: jiff::Timestamp::now() },
            mark: Mark::Never,
        }
    }

    /// Has the create use a field manager by which a later run can find the object, if this one is killed.
    pub(super) fn marking(mut self, mark: Mark) -> Self {
        if mark != Mark::Never {
            self.create.manager = creating_manager(self.context.call.urn());
        }
        Self { mark, ..self }
    }

    /// Has each apply take over the fields that conflict.
    pub fn forced(self) -> Self {
        Self { force: true, ..self }
    }

    /// `Some` if a write has failed but may have been stored. It holds what identifies the object
    /// of a create.
    pub fn unconfirmed_write(&self) -> Option<&UnconfirmedCreate> {
        self.writer.is_in_doubt().then_some(&self.create)
    }

    pub fn object(&self) -> &'a ObjectRef {
        &self.desired.object
    }

    pub fn is_dry_run(&self) -> bool {
        self.writer.dry_run
    }

    /// Gives the body its name, a namespace only if its kind has one, and the list of its unusual secrets. It
    /// also leaves out the nulls that the server would refuse in an apply.
    async fn prepare(&self, resource: &ApiResource, mut body: Json) -> Result<Json, client::Error> {
        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.insert("name".into(), self.object().name.as_str().into());
            // Inputs may give a cluster-scoped object a namespace.
            match self.object().namespace.as_deref().filter(|_| resource.namespaced) {
                Some(namespace) => metadata.insert("namespace".into(), namespace.into()),
                None => metadata.remove("namespace"),
            };
        }
        if self.desired.method != Method::Patch
            && let Some(paths) = secret_paths_annotation(&self.desired.inputs)
            && let annotations @ (Json::Null | Json::Object(_)) =
                &mut body["metadata"]["annotations"]
        {
            annotations[SECRET_PATHS] = paths.into();
        }
        // In client-side apply a null removes the field, as it does for kubectl.
        if !kinds::is_built_in(&resource.gvk) && !self.is_client_side() && has_null_field(&body) {
            drop_nulls(&mut body, self.context.openapi(&resource.gvk).await?.schema(&resource.gvk));
        }
        Ok(body)
    }
}

fn has_null_field(value: &Json) -> bool {
    match value {
        Json::Object(fields) => {
            fields.values().any(|field| field.is_null() || has_null_field(field))
        }
        Json::Array(items) => items.iter().any(has_null_field),
        _ => false,
    }
}

/// Fails if the written object is being deleted, since it will soon be gone. A Patch only gets a
/// warning: it may be there to remove a finalizer.
pub fn check_not_deleted(
    context: Context<'_>,
    desired: &Desired,
    written: &Json,
) -> Result<(), Error> {
    if !written.is_being_deleted() {
        return Ok(());
    }
    let object = &desired.object;
    let finalizers = Metadata(written).finalizers().join(", ");
    let problem = if finalizers.is_empty() {
        format!("{object} is being deleted")
    } else {
        format!("{object} is being deleted, and is waiting for its finalizers ({finalizers})")
    };
    if desired.method == Method::Patch {
        context.call.warn(format!("{problem}."));
        return Ok(());
    }
    Err(Error::Failed(format!(
        "{problem}. Once it is gone, `pulumi up --refresh` creates it again."
    )))
}
