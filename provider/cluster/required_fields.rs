//! Gives up a field manager's fields when the object can't do without some of their values.
//!
//! A forced Patch of a container's image is that field's only owner. An apply that drops the field removes
//! it, and the server refuses a container without an image.

use client::ApiResource;
use k8s::object::Json;
use k8s::refusal::Refusal;
use provider_core::pulumi::path::Path;
use provider_core::resource::ownership::FieldManager;
use provider_core::resource::patch::{entries_without, restore_around, restore_removed};
use provider_core::resource::three_way;

use super::{Verb, WriteError, Writer};

/// Removes the fields that only `manager` owns, except for those whose removal the server refuses. These keep
/// their values, and have no owner afterwards. It is all one write.
///
/// `empty_body` is the apply without fields that the server has refused.
pub(super) async fn remove_all_but_required(
    writer: &Writer<'_>,
    resource: &ApiResource,
    live: &Json,
    empty_body: &Json,
    manager: &str,
) -> Result<(), WriteError> {
    let document = writer.context.openapi(&resource.gvk).await?;
    let schema = document.schema(&resource.gvk);
    let owners = FieldManager::renamed(manager, manager).owners(live);
    let mut wanted = three_way::apply(empty_body, live, &owners, schema);
    let mut required: Vec<Path> = Vec::new();
    // Each round brings `wanted` closer to the live object, so the loop ends.
    loop {
        let mut patch = three_way::patch_to(&wanted, live);
        patch["metadata"]["managedFields"] = entries_without(live, manager).into();
        let error = match writer.send(Verb::MergePatch, resource, &patch, manager, Some(live)).await
        {
            Ok(_) => break,
            Err(error) if error.is_refusal(Refusal::is_invalid) => error,
            Err(error) => return Err(error),
        };
        let fields = error.refusal().into_iter().flat_map(Refusal::fields);
        let refused: Vec<_> = fields.filter_map(|field| Path::parse(field).ok()).collect();
        let restored = restore_removed(&mut wanted, live, &refused, schema);
        if restored.is_empty() {
            let first = refused.into_iter().next().unwrap_or_default();
            if !restore_around(&mut wanted, live, &first, schema) {
                return Err(error);
            }
            required.push(first);
        }
        required.extend(restored);
    }
    writer.say_values_stay(&required);
    Ok(())
}

impl Writer<'_> {
    /// Tells the user that values which the program no longer sets stay, for the sake of these fields.
    pub fn say_values_stay(&self, required: &[Path]) {
        if required.is_empty() || self.dry_run {
            return;
        }
        let mut paths: Vec<_> = required.iter().map(Path::to_string).collect();
        paths.dedup();
        self.context.call.info(format!(
            "{} keeps the present value of {}, because the server refuses the object without it. This \
             resource no longer manages that value.",
            self.object,
            paths.join(" and ")
        ));
    }
}
