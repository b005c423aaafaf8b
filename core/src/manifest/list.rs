//! Lists, such as `kubectl get -o yaml` prints.

use super::document::{Document, ManifestError};
use super::problem::Problem;
use k8s::object::{Json, Object, text};

/// Replaces each List by its items, at any depth. An item keeps its List's origin.
pub fn expand_lists(documents: Vec<Document>) -> Result<Vec<Document>, ManifestError> {
    let mut objects = Vec::with_capacity(documents.len());
    documents.into_iter().try_for_each(|document| expand(document, &mut objects))?;
    Ok(objects)
}

fn expand(mut document: Document, objects: &mut Vec<Document>) -> Result<(), ManifestError> {
    if !is_list(&document.object) {
        objects.push(document);
        return Ok(());
    }
    let Json::Array(items) = document.object["items"].take() else { return Ok(()) };
    let list = &document.object;
    let item_kind = text(&list["kind"]).and_then(|kind| kind.strip_suffix("List"));
    for (index, mut item) in items.into_iter().enumerate() {
        let Some(fields) = item.as_object_mut() else {
            return Err(document.origin.error(Problem::ItemIsNotMap(index)));
        };
        // The API server leaves these out of the items of a typed list.
        if let Some(kind) = item_kind.filter(|kind| !kind.is_empty())
            && !fields.contains_key("kind")
        {
            fields.insert("kind".into(), kind.into());
            fields.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
        }
        expand(Document { object: item, origin: document.origin.clone() }, objects)?;
    }
    Ok(())
}

/// Whether the object is a List. A custom resource may also have a field `items`, or a kind that ends
/// in `List`, but it has a name, and its items are not Kubernetes objects.
pub fn is_list(object: &Json) -> bool {
    let kind = text(&object["kind"]).unwrap_or_default();
    let unnamed = object.name().is_none();
    match &object["items"] {
        Json::Array(items) if items.is_empty() => unnamed || kind == "List",
        Json::Array(items) => unnamed || items.iter().all(|item| item["metadata"].is_object()),
        Json::Null => kind == "List" || unnamed && kind.ends_with("List"),
        _ => false,
    }
}
