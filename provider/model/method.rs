//! Whether a resource owns a whole object or only some fields, and which field manager it writes with.

use k8s::object::Gvk;
use provider_core::config::ApplyMode;
use provider_core::pulumi::value::Value;
use provider_core::resource::normalize::drop_zeros;
use provider_core::resource::ownership::{MANAGER_PREFIX, SECRET_MANAGER_PREFIX, new_manager};

/// How a resource writes its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Object(ApplyMode),
    /// Server-side apply of some fields, whoever made the object.
    Patch,
}

impl Method {
    /// Whether the resource writes to an object that somebody else has made, as a Patch and an upsert do.
    pub fn writes_to_any_object(self) -> bool {
        matches!(self, Self::Patch | Self::Object(ApplyMode::Upsert))
    }

    /// Brings normalized inputs into the form in which this method sends them.
    pub fn prepare_inputs(self, inputs: &mut Value, gvk: &Gvk) {
        if self != Self::Patch {
            drop_zeros(inputs, gvk);
        }
    }

    /// Chooses the field manager. Server-side apply keeps a `known` one, since under another name
    /// the fields that the program removes would stay on the object. `random` is for a new name.
    pub fn field_manager(
        self,
        known: Option<&str>,
        inputs: &Value,
        urn: &str,
        random: u32,
    ) -> String {
        if self == Self::Object(ApplyMode::ClientSide) {
            return MANAGER_PREFIX.into();
        }
        if let Some(name) = known {
            return name.into();
        }
        let is_secret_patch = self == Self::Patch && inputs.contains_secret();
        let prefix = if is_secret_patch { SECRET_MANAGER_PREFIX } else { MANAGER_PREFIX };
        new_manager(prefix, urn, random)
    }
}
