//! Fails a resource whose API `targetKubernetesVersion` no longer serves.
//!
//! This is a part of Check, which is the one call that every resource gets, changed or not. A refresh and a
//! destroy have no Check, so they work with the key set.

use futures_util::FutureExt;
use k8s::object::Gvk;
use provider_core::pulumi::findings::Failure;
use provider_core::pulumi::token::{self, Resource};
use provider_core::pulumi::urn::Urn;
use provider_core::resource::state::gvk_of;
use provider_core::target_version::WAY_OUT;

use super::{Plugin, resource_of};
use crate::call::Call;
use crate::helm::release;
use crate::resource::{Checked, Error};

const CHARTS: [&str; 2] = [token::CHART, "kubernetes:helm.sh/v3:Chart"];

impl Plugin {
    /// Adds a failure to the result of a Check, if the resource would not work on the target version.
    pub(super) async fn check_target_version(&self, call: &Call, checked: &mut Checked) {
        let Some(target) = self.run.config.target_version else { return };
        let inputs = &checked.inputs;
        let problem = if resource_of(call, inputs) == Resource::Release {
            if !checked.failures.is_empty() {
                return;
            }
            let context = self.releases(call);
            release::check_target_version(&context, call, inputs, target).boxed().await.err()
        } else if CHARTS.contains(&Urn::parse(call.urn()).parent_token) {
            // The chart may use another API on the target version, and has been checked for that.
            None
        } else {
            gvk_of(inputs).and_then(|gvk| self.describe_removal(&gvk))
        };
        if let Some(reason) = problem {
            checked.failures.push(Failure { property: String::new(), reason });
        }
    }

    /// For a `.get`, which has no Check.
    pub(super) fn check_target_version_of_read(&self, call: &Call) -> Result<(), Error> {
        let gvk = token::object_gvk(Urn::parse(call.urn()).token);
        match gvk.and_then(|gvk| self.describe_removal(&gvk)) {
            Some(problem) => Err(Error::Failed(problem)),
            None => Ok(()),
        }
    }

    fn describe_removal(&self, gvk: &Gvk) -> Option<String> {
        let target = self.run.config.target_version?;
        let removal = target.removal_of(gvk)?;
        Some(format!(
            "{target}, where this {} would not be served: {removal}.\n{WAY_OUT}",
            gvk.kind
        ))
    }
}
