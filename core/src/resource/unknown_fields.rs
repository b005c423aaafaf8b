//! Finds the fields of an object that its kind does not have.

use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::normalize::is_zero;
use crate::suggest::nearest;

/// A field of the inputs that the kind's schema does not have.
#[derive(Debug, PartialEq, Eq)]
pub struct UnknownField {
    pub path: Path,
    /// The field that was probably meant.
    pub nearest: Option<String>,
    /// Whether its value is [empty](is_zero).
    pub is_zero: bool,
}

/// Removes from `value` the fields that the schema does not have, and returns them.
pub fn remove_unknown_fields(schema: Schema, value: &mut Value) -> Vec<UnknownField> {
    let mut unknown = Vec::new();
    remove_unknown_at(schema, value, &mut Path::default(), &mut unknown);
    unknown
}

/// [`remove_unknown_fields`] for the part of the object at `path`.
fn remove_unknown_at(
    schema: Schema,
    value: &mut Value,
    path: &mut Path,
    unknown: &mut Vec<UnknownField>,
) {
    match value.plain_mut() {
        Value::Object(map) => map.retain(|key, field| {
            path.within(Step::Key(key.clone()), |path| {
                let field_schema = schema.field(key);
                if field_schema.is_known() {
                    remove_unknown_at(field_schema, field, path, unknown);
                    return true;
                }
                // A type that lists no fields holds free-form JSON.
                if schema.field_names().next().is_none() {
                    return true;
                }
                let nearest = nearest(key, schema.field_names()).map(String::from);
                unknown.push(UnknownField { path: path.clone(), nearest, is_zero: is_zero(field) });
                false
            })
        }),
        Value::Array(elements) => {
            let schema = schema.element();
            for (index, element) in elements.iter_mut().enumerate() {
                path.within(Step::Index(index), |path| {
                    remove_unknown_at(schema, element, path, unknown)
                });
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use k8s::object::Gvk;

    use super::*;
    use crate::testing::{pod_document, yaml};

    #[test]
    fn unknown_fields_are_taken_out_with_the_nearest_name() {
        let mut pod = yaml(
            "{labels: {any: a}, raw: {any: {thing: 1}}, containers: [{name: a, imgae: b, zzz: c}]}",
        );
        let document = pod_document();
        let unknown = remove_unknown_fields(document.schema(&Gvk::new("v1", "Pod")), &mut pod);
        let found: Vec<_> = unknown
            .iter()
            .map(|field| (field.path.to_string(), field.nearest.as_deref()))
            .collect();
        assert_eq!(
            found,
            [("containers[0].imgae".into(), Some("image")), ("containers[0].zzz".into(), None)]
        );
        assert_eq!(
            pod,
            yaml("{labels: {any: a}, raw: {any: {thing: 1}}, containers: [{name: a}]}")
        );
    }
}
