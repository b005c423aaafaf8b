//! Whether two values mean the same.

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;
use k8s::kinds;
use k8s::object::Gvk;
use k8s::openapi::Schema;
use k8s::quantity::Quantity;

/// Whether two values are equal. Secretness and null fields don't count, and an unknown equals nothing.
pub fn same(a: &Value, b: &Value) -> bool {
    is_equal_at(None, &mut Path::default(), a, b)
}

/// A kind, with its schema if the server has been asked for that.
#[derive(Clone, Copy)]
pub struct KindSchema<'a> {
    pub gvk: &'a Gvk,
    pub schema: Schema<'a>,
}

impl<'a> KindSchema<'a> {
    pub fn without_schema(gvk: &'a Gvk) -> Self {
        Self { gvk, schema: Schema::default() }
    }

    /// The schema of the field at `path`.
    pub fn at(self, path: &Path) -> Schema<'a> {
        path.0.iter().fold(self.schema, |schema, step| match step {
            Step::Key(key) => schema.field(key),
            Step::Index(_) | Step::Any => schema.element(),
        })
    }

    /// Like [`same`], for two values of the field at `path`. If that field is a quantity, two spellings of
    /// one amount, such as `1Gi` and `1024Mi`, are equal too.
    pub fn same(self, path: &mut Path, a: &Value, b: &Value) -> bool {
        is_equal_at(Some(self), path, a, b)
    }

    /// Whether the server keeps a field as a quantity. Elsewhere `1.1` and `1.10` are different texts.
    fn is_quantity(self, path: &Path) -> bool {
        if self.schema.is_known() {
            self.at(path).is_quantity()
        } else {
            is_well_known_quantity(self.gvk, path)
        }
    }
}

/// Compares two values at `path`, to any depth. Quantities are recognised only if there is a `shape`.
fn is_equal_at(shape: Option<KindSchema>, path: &mut Path, a: &Value, b: &Value) -> bool {
    match (a.plain(), b.plain()) {
        (Value::Unknown, _) | (_, Value::Unknown) => false,
        (Value::Object(a_fields), Value::Object(b_fields)) => {
            let b_matches_a = a_fields.iter().all(|(key, field)| {
                path.within(Step::Key(key.clone()), |path| {
                    is_equal_at(shape, path, field, b.get(key))
                })
            });
            b_matches_a
                && b_fields.iter().all(|(key, field)| field.is_null() || a_fields.contains_key(key))
        }
        (Value::Array(a_items), Value::Array(b_items)) => {
            if a_items.len() != b_items.len() {
                return false;
            }
            let mut pairs = a_items.iter().zip(b_items);
            pairs.all(|(a, b)| path.within(Step::Any, |path| is_equal_at(shape, path, a, b)))
        }
        (a, b) if a == b => true,
        (a, b) => is_same_amount(a, b) && shape.is_some_and(|shape| shape.is_quantity(path)),
    }
}

/// Whether two values would be equal as quantities.
pub(super) fn is_same_amount(a: &Value, b: &Value) -> bool {
    let quantity = |value: &Value| match value.plain() {
        Value::String(text) => Quantity::parse(text.trim()),
        other => Quantity::from_number(other.as_f64()?),
    };
    quantity(a).is_some_and(|a| quantity(b) == Some(a))
}

/// Whether the field at `path` is a quantity of a built-in kind, judging by its name alone.
///
/// This is for render mode, and wherever else there is no schema. It is needed because the Go plugin
/// stores each quantity in the server's spelling, which may not be the program's.
fn is_well_known_quantity(gvk: &Gvk, path: &Path) -> bool {
    let is_free_form =
        |step: &Step| matches!(step, Step::Key(key) if kinds::is_free_form(gvk, key));
    if !kinds::is_built_in(gvk) || path.0.iter().any(is_free_form) {
        return false;
    }
    let key = path.key_from_end(0).unwrap_or_default();
    let parent = path.key_from_end(1).unwrap_or_default();
    let grandparent = path.key_from_end(2).unwrap_or_default();
    match gvk.kind.as_str() {
        "LimitRange" => {
            matches!(parent, "max" | "min" | "default" | "defaultRequest" | "maxLimitRequestRatio")
        }
        "HorizontalPodAutoscaler" => {
            let is_v2_target = parent == "target" && matches!(key, "value" | "averageValue");
            let is_v2beta1_target = matches!(parent, "object" | "pods" | "resource" | "external")
                && matches!(key, "averageValue" | "targetValue" | "targetAverageValue");
            is_v2_target || is_v2beta1_target
        }
        _ => {
            matches!(parent, "hard" | "capacity" | "overhead" | "podFixed")
                || matches!((grandparent, parent), ("resources", "limits" | "requests"))
                || matches!(
                    (parent, key),
                    ("emptyDir", "sizeLimit") | ("resourceFieldRef", "divisor")
                )
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_says_which_fields_are_quantities() {
        let (document, gvk) = (crate::testing::pod_document(), Gvk::new("v1", "Pod"));
        let shape = KindSchema { gvk: &gvk, schema: document.schema(&gvk) };
        for (path, is_quantity) in [("containers[0].size", true), ("raw.overhead.cpu", false)] {
            let path = &mut Path::parse(path).unwrap();
            assert_eq!(shape.same(path, &"0.5".into(), &"500m".into()), is_quantity, "{path}");
        }
    }

    #[test]
    fn only_a_quantity_of_a_built_in_kind_has_several_spellings() {
        for (kind, path, is_quantity) in [
            ("apps/v1 Deployment", "spec.template.spec.containers[0].resources.limits.cpu", true),
            ("v1 Pod", "spec.volumes[0].emptyDir.sizeLimit", true),
            ("v1 LimitRange", "spec.limits[0].default.cpu", true),
            ("v1 ResourceQuota", "spec.hard.cpu", true),
            (
                "autoscaling/v2 HorizontalPodAutoscaler",
                "spec.metrics[0].pods.target.averageValue",
                true,
            ),
            ("example.com/v1 Widget", "spec.default.version", false),
            ("example.com/v1 Widget", "spec.resources.limits.cpu", false),
            ("example.com/v1 LimitRange", "spec.limits[0].default.cpu", false),
            ("apiextensions.k8s.io/v1 CustomResourceDefinition", "spec.a.default.version", false),
            ("storage.k8s.io/v1 StorageClass", "parameters.sizeLimit", false),
            ("v1 Pod", "spec.volumes[0].csi.volumeAttributes.sizeLimit", false),
            ("v1 Pod", "spec.nodeSelector.divisor", false),
            ("v1 ConfigMap", "data.averageValue", false),
        ] {
            let (api_version, kind) = kind.split_once(' ').unwrap();
            let (gvk, path) = (Gvk::new(api_version, kind), &mut Path::parse(path).unwrap());
            assert_eq!(
                KindSchema::without_schema(&gvk).same(path, &"1.1".into(), &"1.10".into()),
                is_quantity,
                "{gvk} {path}"
            );
        }
    }
}
