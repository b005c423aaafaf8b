//! Kinds that the control plane itself makes ready.

use super::{unobserved, waiting};
use crate::object::{Json, Object, text};
use crate::readiness::Readiness;
use crate::readiness::fields::{condition, count, counted, is_observed, is_true, says};
use crate::readiness::inquiry::Inquiry;
use crate::readiness::verdict::{Problem, Trouble};

/// Until a quota's limits are in its status, admission does not enforce them.
pub fn quota(quota: &Json, _: &mut Inquiry) -> Readiness {
    // The server writes both sets of quantities in canonical form.
    let limits = |part: &str| quota[part]["hard"].as_object().filter(|hard| !hard.is_empty());
    match limits("spec") == limits("status") {
        true => Readiness::Ready,
        false => waiting("its limits are not in force yet"),
    }
}

pub fn secret(secret: &Json, _: &mut Inquiry) -> Readiness {
    if secret["type"] != "kubernetes.io/service-account-token"
        || text(&secret["data"]["token"]).is_some()
    {
        return Readiness::Ready;
    }
    let account = secret.annotation("kubernetes.io/service-account.name").unwrap_or_default();
    waiting(format!("no token yet for ServiceAccount \"{account}\", which must exist"))
}

pub fn definition(definition: &Json, inquiry: &mut Inquiry) -> Readiness {
    if is_true(definition, "Established") {
        return Readiness::Ready;
    }
    // The definition that holds the name may be about to go, in this very update.
    if let Some(names) = condition(definition, "NamesAccepted").filter(|it| it["status"] == "False")
    {
        let cause = format!("its names are refused: {}", says(names));
        inquiry.report(Problem::healable(Trouble::Other, cause));
    }
    waiting("not established yet")
}

pub fn api_service(service: &Json, _: &mut Inquiry) -> Readiness {
    match condition(service, "Available") {
        Some(available) if available["status"] == "True" => Readiness::Ready,
        Some(available) => waiting(format!("not available: {}", says(available))),
        None => waiting("not available yet"),
    }
}

pub fn disruption_budget(budget: &Json, _: &mut Inquiry) -> Readiness {
    if !is_observed(budget) {
        return unobserved();
    }
    if let Some(failure) =
        condition(budget, "DisruptionAllowed").filter(|it| it["reason"] == "SyncFailed")
    {
        return waiting(says(failure));
    }
    let [healthy, wanted] =
        ["currentHealthy", "desiredHealthy"].map(|it| count(&budget["status"][it]));
    match healthy >= wanted {
        true => Readiness::Ready,
        false => waiting(format!(
            "{healthy} of the {} that it needs are healthy",
            counted(wanted, "pod")
        )),
    }
}
