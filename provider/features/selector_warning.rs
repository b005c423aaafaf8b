//! Warns of a Service whose selector matches no pod of the program, but nearly matches one.
//!
//! A workload may be registered after its Service, so the answer is known only when the run is
//! over. The engine then calls Cancel, and still shows what the plugin logs. Older engines
//! (3.215, but not 3.245) send no Cancel, and so never show this warning.

use provider_core::resource::selector::Typo;
use provider_core::run::{Service, UnmatchedService, Workload};

use crate::run::Run;

const MAX_SERVICES: usize = 50;

/// Says whether it has warned. It makes no request.
pub fn warn_of_misspelt_selectors(run: &Run) -> bool {
    let unmatched_services = run.state().take_unmatched_services(MAX_SERVICES);
    let mut has_warned = false;
    for unmatched in &unmatched_services {
        let Service { urn, object, .. } = &unmatched.service;
        let Some(call) = run.kept_call(urn) else { continue };
        let Some((typo, workload)) = find_near_match(unmatched) else { continue };
        let show_label =
            |(key, value): (String, String)| call.show(&format!("{key}: {value}").into());
        call.warn(format!(
            "The selector of {object} matches no pod of this program. It has `{}`. Did you mean `{}`, as in {}?",
            show_label(typo.written),
            show_label(typo.meant),
            workload.title
        ));
        has_warned = true;
    }
    has_warned
}

/// The first workload whose pods the selector would match with one label spelt a little differently.
///
/// A label that may name a custom resource of the program is no typo: its operator may make such pods.
fn find_near_match(unmatched: &UnmatchedService) -> Option<(Typo, &Workload)> {
    unmatched.workloads.iter().find_map(|workload| {
        let typo = unmatched.service.selector.typo(&workload.labels)?;
        let may_be_intended =
            unmatched.custom_resources.iter().any(|name| typo.may_stand_for(name));
        (!may_be_intended).then_some((typo, workload))
    })
}
