//! Puts a name into the manifest for each ordinary object that has only a `generateName`.

use provider_core::helm::body::NameGenerator;
use provider_core::helm::objects::rewrite;
use provider_core::helm::record::Record;

use super::NextRevision;
use crate::helm::release::Failure;

impl NextRevision<'_> {
    /// Does nothing to a record that Helm 3 has rendered, since Helm 3 refuses such an object.
    pub(super) async fn generate_names(self, record: &mut Record) -> Result<(), Failure> {
        if !record.is_of_helm_4() || !record.manifest().contains("generateName") {
            return Ok(());
        }
        let id = self.release.id();
        let mut generator = NameGenerator::new(id.namespace, id.name, self.number);
        let mut manifest = String::new();
        for (document, mut objects) in self.release.parse_documents(record.manifest()).await? {
            let mut has_named_any = false;
            for object in &mut objects {
                has_named_any |= generator.name(object);
            }
            if has_named_any {
                manifest.push_str(&rewrite(document, &objects));
            } else {
                manifest.push_str(document);
            }
        }
        record.set_manifest(manifest);
        Ok(())
    }
}
