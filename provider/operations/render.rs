//! Render mode: each object is a YAML file in a directory.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::{fs, io};

use provider_core::kinds;
use provider_core::manifest::to_yaml;
use provider_core::object::ObjectRef;

use super::Error;
use super::desired::Desired;
use crate::operation::Operation;

/// In the order in which `kubectl apply -R` must read them.
const FOLDERS: [&str; 2] = ["0-crd", "1-manifest"];

pub fn write(operation: &Operation, directory: &Path, desired: &Desired) -> Result<(), Error> {
    let file = file_of(directory, &desired.object);
    let body = desired.body().map_err(|cause| Error::cannot("render", &desired.object, cause))?;
    write_privately(directory, &file, &to_yaml(&body)).map_err(|cause| {
        Error::cannot("render", &desired.object, format!("{}: {cause}", file.display()))
    })?;
    if desired.inputs.contains_secret() {
        operation.warn(format!("{} holds secret values in clear.", file.display()));
    }
    Ok(())
}

/// A file that cannot be removed is no reason to keep its resource.
pub fn remove(directory: &Path, object: &ObjectRef) {
    let _ = fs::remove_file(file_of(directory, object));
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

/// Only the user can read the file, and nobody ever sees half of it.
fn write_privately(directory: &Path, file: &Path, text: &str) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    for folder in FOLDERS {
        builder.recursive(true).create(directory.join(folder))?;
    }
    let mut temporary = tempfile::NamedTempFile::new_in(directory)?;
    temporary.write_all(text.as_bytes())?;
    temporary.persist(file).map(drop).map_err(|error| error.error)
}

#[cfg(test)]
mod tests {
    use super::*;
    use provider_core::object::Gvk;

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
