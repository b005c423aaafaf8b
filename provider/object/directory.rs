//! Render mode: each object is a YAML file in a directory.

use std::io;
use std::path::{Path, PathBuf};

use k8s::kinds;
use k8s::object::{Object, ObjectRef};
use parking_lot::Mutex;
use provider_core::manifest::{read_bytes, to_yaml};
use provider_core::resource::naming::with_suffix;
use provider_core::run::Rendered;

use super::{Desired, Existing, Update, diff_offline};
use crate::call::Call;
use crate::resource::{Difference, Error, Stored};
use crate::run::Run;
use crate::sys::files::{create_private_folder, if_present, remove_if_present, write_whole};
use crate::sys::os;

/// Held from the choice of a file until it is written.
static CHOOSING: Mutex<()> = Mutex::new(());

/// In the order in which `kubectl apply -R` must read them.
const FOLDERS: [&str; 2] = ["0-crd", "1-manifest"];

pub fn diff(run: &Run, call: &Call, update: &Update) -> Difference {
    Difference { forced: run.config.always_render, ..diff_offline(run, call, update) }
}

pub fn create(
    run: &Run,
    call: &Call,
    directory: &Path,
    desired: &Desired,
) -> Result<Stored, Error> {
    write(run, call, directory, desired)?;
    Ok(Stored::new(desired.object.id(), desired.state(desired.as_object()).into_outputs()))
}

pub fn update(run: &Run, call: &Call, directory: &Path, update: &Update) -> Result<Stored, Error> {
    write(run, call, directory, &update.desired)?;
    if update.old.object != update.desired.object {
        remove(directory, &update.old.object)?;
    }
    Ok(update.stored(update.desired.as_object()))
}

/// A resource that was renamed, or replaced under its name, has just written the file again.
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
    removed
        .map(drop)
        .map_err(|cause| Error::cannot("delete", object, format!("{}: {cause}", file.display())))
}

fn write(run: &Run, call: &Call, directory: &Path, desired: &Desired) -> Result<(), Error> {
    let (object, usual) = (&desired.object, file_of(directory, &desired.object));
    let body = desired.body().map_err(|cause| Error::cannot("render", object, cause))?;
    let write = || {
        FOLDERS.iter().try_for_each(|folder| create_private_folder(&directory.join(folder)))?;
        let _choosing = CHOOSING.lock();
        let file = choose_file(directory, object)?;
        write_whole(&file, to_yaml(&body).as_bytes()).map(|()| file)
    };
    let file = write().map_err(|cause| {
        Error::cannot("render", object, format!("{}: {cause}", usual.display()))
    })?;
    if desired.inputs.contains_secret() {
        call.warn(format!("{} holds secret values in clear.", file.display()));
    }
    let (urn, manager) = (call.urn().into(), desired.manager.clone());
    run.state().note_rendered(object, Rendered { urn, manager, file: usual });
    Ok(())
}

/// `shop/prod-db` and `shop-prod/db` have the same [`file_of`]. The one that comes second gets a suffix, and keeps it.
fn choose_file(directory: &Path, object: &ObjectRef) -> io::Result<PathBuf> {
    let usual = file_of(directory, object);
    let stem = usual.file_stem().unwrap_or_default().to_string_lossy();
    let other = usual.with_file_name(with_suffix(&stem, object.id().as_bytes()) + ".yaml");
    if other.try_exists()? {
        return Ok(other);
    }
    let text = if_present(std::fs::read(&usual))?.unwrap_or_default();
    // A file that somebody has made unreadable is overwritten, as any other edit is.
    let documents = read_bytes("", &text).unwrap_or_default();
    let place =
        |it: &ObjectRef| (it.namespace.clone().unwrap_or("default".into()), it.name.clone());
    let holder = documents.first().and_then(|document| document.object.object_ref());
    Ok(if holder.is_some_and(|holder| place(&holder) != place(object)) { other } else { usual })
}

fn file_of(directory: &Path, object: &ObjectRef) -> PathBuf {
    let ObjectRef { gvk, namespace, name } = object;
    let api_version = gvk.api_version().replace(':', "_");
    let file = format!(
        "{api_version}-{}-{}-{name}.yaml",
        gvk.kind.to_lowercase(),
        namespace.as_deref().unwrap_or("default")
    );
    let file = file.replace(|character| !os::is_allowed_in_a_name(character), "_");
    directory.join(FOLDERS[usize::from(!kinds::is_crd(gvk))]).join(file)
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
