//! Render mode: each object is a YAML file in a directory.

use std::io;
use std::path::{Path, PathBuf};

use k8s::kinds;
use k8s::object::{Json, Object, ObjectRef};
use parking_lot::Mutex;
use provider_core::manifest::{read_bytes, to_yaml};
use provider_core::resource::naming::with_suffix;
use provider_core::run::Rendered;

use super::diff_offline;
use crate::call::Call;
use crate::model::{Desired, Error, Existing, NewState, Update};
use crate::resource::Difference;
use crate::run::Run;
use crate::sys::files::{create_private_folder, if_present, remove_if_present, write_whole};
use crate::sys::os;

/// Held from the choice of a file until it is written.
static CHOOSING: Mutex<()> = Mutex::new(());

// The names sort in the order in which `kubectl apply -R` must read the folders.
const CRD_FOLDER: &str = "0-crd";
const MANIFEST_FOLDER: &str = "1-manifest";

pub fn diff(run: &Run, call: &Call, update: &Update) -> Difference {
    Difference { forced: run.config.always_render, ..diff_offline(run, call, update) }
}

pub fn create(
    run: &Run,
    call: &Call,
    directory: &Path,
    desired: &Desired,
) -> Result<NewState, Error> {
    write(run, call, directory, desired)?;
    Ok(NewState::new(desired.object.id(), desired.state(desired.as_object())))
}

/// Writes the object's file again. A new API version means a new file, and then the old one goes.
pub fn update(
    run: &Run,
    call: &Call,
    directory: &Path,
    update: &Update,
) -> Result<NewState, Error> {
    write(run, call, directory, &update.desired)?;
    if update.old.object != update.desired.object {
        remove(directory, &update.old.object)?;
    }
    Ok(update.stored(update.desired.as_object()))
}

/// Removes the object's file, unless a resource that was renamed, or replaced under its name, has
/// just written that file again.
pub fn delete(run: &Run, call: &Call, directory: &Path, old: &Existing) -> Result<(), Error> {
    let rendered = run.state().rendered(&old.object);
    if let Some(Rendered { urn, manager, file }) = rendered
        && file == file_of(directory, &old.object)
        && (urn != call.urn() || manager != old.manager())
    {
        return Ok(());
    }
    remove(directory, &old.object)
}

fn remove(directory: &Path, object: &ObjectRef) -> Result<(), Error> {
    let _choosing = CHOOSING.lock();
    let removed = choose_file(directory, object).and_then(|file| remove_if_present(&file));
    let file = file_of(directory, object);
    match removed {
        Ok(_) => Ok(()),
        Err(cause) => Err(Error::cannot("delete", object, format!("{}: {cause}", file.display()))),
    }
}

/// Writes the object's file, and tells the run which resource has written it.
fn write(run: &Run, call: &Call, directory: &Path, desired: &Desired) -> Result<(), Error> {
    let object = &desired.object;
    let usual = file_of(directory, object);
    let body = desired.body().map_err(|cause| Error::cannot("render", object, cause))?;
    let file = write_file(directory, object, &body).map_err(|cause| {
        Error::cannot("render", object, format!("{}: {cause}", usual.display()))
    })?;
    if desired.inputs.contains_secret() {
        call.warn(format!("{} holds secret values in plain text.", file.display()));
    }
    let rendered =
        Rendered { urn: call.urn().into(), manager: desired.manager.clone(), file: usual };
    run.state().note_rendered(object, rendered);
    Ok(())
}

/// Gives the path that it has written.
fn write_file(directory: &Path, object: &ObjectRef, body: &Json) -> io::Result<PathBuf> {
    for folder in [CRD_FOLDER, MANIFEST_FOLDER] {
        create_private_folder(&directory.join(folder))?;
    }
    let _choosing = CHOOSING.lock();
    let file = choose_file(directory, object)?;
    write_whole(&file, to_yaml(body).as_bytes())?;
    Ok(file)
}

/// The file that has the object, or is to have it.
///
/// `shop/prod-db` and `shop-prod/db` have the same [`file_of`]. The one that comes second gets a
/// suffix, and keeps it.
fn choose_file(directory: &Path, object: &ObjectRef) -> io::Result<PathBuf> {
    let usual = file_of(directory, object);
    let stem = usual.file_stem().unwrap_or_default().to_string_lossy();
    let suffixed = usual.with_file_name(with_suffix(&stem, object.id().as_bytes()) + ".yaml");
    if suffixed.try_exists()? {
        return Ok(suffixed);
    }
    let text = if_present(std::fs::read(&usual))?.unwrap_or_default();
    // A file that somebody has made unreadable is overwritten, as any other edit is.
    let documents = read_bytes("", &text).unwrap_or_default();
    let namespace_and_name = |object: &ObjectRef| {
        (object.namespace.clone().unwrap_or("default".into()), object.name.clone())
    };
    let holder = documents.first().and_then(|document| document.object.object_ref());
    let is_taken =
        holder.is_some_and(|holder| namespace_and_name(&holder) != namespace_and_name(object));
    Ok(if is_taken { suffixed } else { usual })
}

/// The object's usual file, which has the name that Go gives it.
fn file_of(directory: &Path, object: &ObjectRef) -> PathBuf {
    let ObjectRef { gvk, namespace, name } = object;
    let api_version = gvk.api_version().replace(':', "_");
    let file = format!(
        "{api_version}-{}-{}-{name}.yaml",
        gvk.kind.to_lowercase(),
        namespace.as_deref().unwrap_or("default")
    );
    let file = file.replace(|character| !os::is_allowed_in_a_name(character), "_");
    let folder = if kinds::is_crd(gvk) { CRD_FOLDER } else { MANIFEST_FOLDER };
    directory.join(folder).join(file)
}

#[cfg(test)]
mod tests {
    use super::*;
    use k8s::object::Gvk;

    #[test]
    fn a_file_has_gos_name_and_stays_in_its_folder() {
        for (api_version, kind, name, file) in [
            ("apps/v1", "Deployment", "web", "1-manifest/apps_v1-deployment-default-web.yaml"),
            (
                "apiextensions.k8s.io/v1",
                "CustomResourceDefinition",
                "a.b",
                "0-crd/apiextensions.k8s.io_v1-customresourcedefinition-default-a.b.yaml",
            ),
            ("v1", "Pod", "/../../a", "1-manifest/v1-pod-default-_.._.._a.yaml"),
        ] {
            let object =
                ObjectRef { gvk: Gvk::new(api_version, kind), namespace: None, name: name.into() };
            assert_eq!(file_of(Path::new("out"), &object), Path::new("out").join(file));
        }
    }
}
