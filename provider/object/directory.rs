//! Render mode: each object is a YAML file in a directory.

use std::path::{Path, PathBuf};

use k8s::kinds;
use k8s::object::ObjectRef;
use provider_core::manifest::to_yaml;

use super::{Desired, Update, diff_offline};
use crate::call::Call;
use crate::resource::{Difference, Error, Stored};
use crate::run::Run;
use crate::sys::files::{create_private_folder, remove_if_present, write_whole};

/// In the order in which `kubectl apply -R` must read them.
const FOLDERS: [&str; 2] = ["0-crd", "1-manifest"];

pub fn diff(run: &Run, call: &Call, update: &Update) -> Difference {
    Difference { forced: run.config.always_render, ..diff_offline(run, call, update) }
}

pub fn create(call: &Call, directory: &Path, desired: &Desired) -> Result<Stored, Error> {
    write(call, directory, desired)?;
    Ok(Stored::new(desired.object.id(), desired.state(desired.as_object()).into_outputs()))
}

pub fn update(call: &Call, directory: &Path, update: &Update) -> Result<Stored, Error> {
    write(call, directory, &update.desired)?;
    if update.old.object != update.desired.object {
        delete(directory, &update.old.object)?;
    }
    Ok(update.stored(update.desired.as_object()))
}

pub fn delete(directory: &Path, object: &ObjectRef) -> Result<(), Error> {
    let file = file_of(directory, object);
    let fail = |cause| Error::cannot("delete", object, format!("{}: {cause}", file.display()));
    remove_if_present(&file).map(drop).map_err(fail)
}

fn write(call: &Call, directory: &Path, desired: &Desired) -> Result<(), Error> {
    let file = file_of(directory, &desired.object);
    let body = desired.body().map_err(|cause| Error::cannot("render", &desired.object, cause))?;
    (FOLDERS.iter().try_for_each(|folder| create_private_folder(&directory.join(folder))))
        .and_then(|()| write_whole(&file, to_yaml(&body).as_bytes()))
        .map_err(|cause| {
            Error::cannot("render", &desired.object, format!("{}: {cause}", file.display()))
        })?;
    if desired.inputs.contains_secret() {
        call.warn(format!("{} holds secret values in clear.", file.display()));
    }
    Ok(())
}

fn file_of(directory: &Path, object: &ObjectRef) -> PathBuf {
    let ObjectRef { gvk, namespace, name } = object;
    let api_version = gvk.api_version().replace(':', "_");
    let file = format!(
        "{api_version}-{}-{}-{name}.yaml",
        gvk.kind.to_lowercase(),
        namespace.as_deref().unwrap_or("default")
    );
    directory.join(FOLDERS[usize::from(!kinds::is_crd(gvk))]).join(file.replace(['/', '\\'], "_"))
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
