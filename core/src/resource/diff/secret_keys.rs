//! Keeps the keys of secret maps out of the paths of a diff, which the engine shows and logs in clear.

use k8s::openapi::Schema;

use crate::pulumi::path::{Path, Step};
use crate::pulumi::value::Value;

/// The path up to its first key that is inside a secret in one of the `versions` of the inputs. The name
/// of a field in the `schema` is no secret, so the path goes on through those.
pub fn up_to_secret_key(path: &Path, mut schema: Schema, versions: &[&Value]) -> Path {
    let mut shown = Path::default();
    for step in &path.0 {
        if let Step::Key(key) = step {
            let is_in_secret = versions.iter().any(|version| shown.is_secret_in(version));
            if is_in_secret && !shown.0.is_empty() && !schema.field_names().any(|name| name == key)
            {
                break;
            }
            schema = schema.field(key);
        } else {
            schema = schema.element();
        }
        shown.0.push(step.clone());
    }
    shown
}
