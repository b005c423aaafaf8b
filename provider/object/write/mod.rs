//! Works out the requests that make up a resource's create or update. The cluster's [`Writer`] sends them.

mod existing;
mod merge;
mod new;
mod others;

use client::ApiResource;
use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef, items, text};
use provider_core::resource::normalize::drop_nulls;
use provider_core::resource::ownership::{
    MANAGER_PREFIX, UnconfirmedCreate, creating_manager, new_manager,
};
use provider_core::safety::declared_before;

pub use self::others::keep_replicas;
use super::desired::{Desired, Method, Update};
use crate::cluster::{Context, Intent, Writer};
use crate::resource::Error;

/// Writes one resource's object.
pub struct ObjectWriter<'a> {
    pub context: Context<'a>,
    pub writer: Writer<'a>,
    desired: &'a Desired,
    /// Whether an apply takes over the fields that conflict.
    force: bool,
    /// What tells the object of a create from a stranger's.
    create: UnconfirmedCreate,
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
        }
    }

    /// For a create that will wait, and may be killed meanwhile. See [`ObjectWriter::take_own_manager`].
    pub fn recoverable(mut self) -> Self {
        self.create.manager = creating_manager(self.context.call.urn());
        self
    }

    pub fn forced(self) -> Self {
        Self { force: true, ..self }
    }

    /// What tells the object, if a write may have been stored although it did not succeed.
    pub fn unconfirmed_write(&self) -> Option<&UnconfirmedCreate> {
        self.writer.is_in_doubt().then_some(&self.create)
    }

    pub fn object(&self) -> &'a ObjectRef {
        &self.desired.object
    }

    pub fn is_dry_run(&self) -> bool {
        self.writer.dry_run
    }

    /// Puts the object where the server has its kind, and leaves out the nulls that it would refuse in an apply.
    async fn prepare(&self, resource: &ApiResource, mut body: Json) -> Result<Json, client::Error> {
        if let Some(metadata) = body["metadata"].as_object_mut() {
            metadata.insert("name".into(), self.object().name.as_str().into());
            // Inputs may give a cluster-scoped object a namespace.
            match self.object().namespace.as_deref().filter(|_| resource.namespaced) {
                Some(namespace) => metadata.insert("namespace".into(), namespace.into()),
                None => metadata.remove("namespace"),
            };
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
        Json::Object(fields) => fields.values().any(|it| it.is_null() || has_null_field(it)),
        Json::Array(items) => items.iter().any(has_null_field),
        _ => false,
    }
}

/// An object that is being deleted is gone soon, so writing it is no success. A Patch may be there to let it go.
pub fn check_not_deleted(
    context: Context<'_>,
    desired: &Desired,
    written: &Json,
) -> Result<(), Error> {
    if !written.is_being_deleted() {
        return Ok(());
    }
    let finalizers: Vec<_> =
        items(&written["metadata"]["finalizers"]).iter().filter_map(text).collect();
    let problem = match finalizers.join(", ") {
        names if names.is_empty() => format!("{} is being deleted", desired.object),
        names => format!(
            "{} is being deleted, and only its finalizers hold it ({names})",
            desired.object
        ),
    };
    if desired.method == Method::Patch {
        context.call.warn(format!("{problem}."));
        return Ok(());
    }
    Err(Error::Failed(format!(
        "{problem}. Once it is gone, `pulumi up --refresh` creates it again."
    )))
}
