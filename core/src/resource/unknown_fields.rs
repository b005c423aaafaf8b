//! Finds the fields of an object that its kind does not have.

use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use crate::resource::normalize::is_zero;
use crate::suggest::nearest;

#[derive(Debug, PartialEq, Eq)]
pub struct UnknownField {
    pub path: Path,
    /// The field that was probably meant.
    pub nearest: Option<String>,
    pub is_zero: bool,
}

/// Takes out the fields that the schema does not have.
pub fn remove_unknown_fields(schema: Schema, value: &mut Value) -> Vec<UnknownField> {
    let mut unknown = Vec::new();
    sweep(schema, value, &mut Path::default(), &mut unknown);
    unknown
}

fn sweep(schema: Schema, value: &mut Value, path: &mut Path, unknown: &mut Vec<UnknownField>) {
    match value.plain_mut() {
        Value::Object(map) => map.retain(|key, field| {
            path.within(Step::Key(key.clone()), |path| match schema.field(key) {
                schema if schema.is_known() => {
                    sweep(schema, field, path, unknown);
                    true
                }
                // A type that lists no fields holds free-form JSON.
                _ if schema.field_names().next().is_none() => true,
                _ => {
                    let nearest = nearest(key, schema.field_names()).map(String::from);
                    unknown.push(UnknownField {
                        path: path.clone(),
                        nearest,
                        is_zero: is_zero(field),
                    });
                    false
                }
            })
        }),
        Value::Array(elements) => {
            let schema = schema.element();
            for (index, element) in elements.iter_mut().enumerate() {
                path.within(Step::Index(index), |path| sweep(schema, element, path, unknown));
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
