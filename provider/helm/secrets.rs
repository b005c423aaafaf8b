//! Renders a chart with stand-ins for its secrets.

use std::sync::Arc;

use futures_util::future::join_all;
use k8s::object::Json;
use provider_core::component::known_json;
use provider_core::helm::secrets::templates::{LookupFilter, filter_lookups_in_values};
use provider_core::helm::secrets::{Coverage, Likeness, OtherRenderings, StandIns};
use provider_core::pulumi::value::Value;

use super::program::Chart;

/// How often a chart is rendered at most, to find the stand-ins that it refuses.
const MAX_RENDERS: usize = 48;

/// Renders a chart with stand-ins for the secrets in `values` and for what it reads by `lookup`, so that
/// the caller can see which fields depend on those, or on chance.
///
/// `render` gives the objects for some values: of a copy of the chart if it gets one, and else of the
/// chart itself. It does not run for a chart that can have no such field, unless `is_forced`. Its
/// errors are about values that no user gave, and are not shown.
pub async fn render_others<E, F: Future<Output = Result<Vec<Value>, E>>>(
    chart: &Chart,
    values: &Value,
    is_forced: bool,
    render: impl Fn(Option<Arc<Chart>>, Json) -> F,
) -> OtherRenderings {
    let real_values = known_json(values);
    // A chart that can't be read may do either.
    let uses_lookup = chart.uses_lookup(&real_values).await.unwrap_or(true);
    let may_be_random = chart.may_be_random(&real_values).await.unwrap_or(true);
    let render_chart = |values| render(None, values);
    if !uses_lookup && (values.contains_secret() || !(may_be_random || is_forced)) {
        let stand_ins = StandIns::new(values);
        let Some(attempt) = stand_ins.first_attempt() else { return OtherRenderings::default() };
        if let Ok(objects) = render_chart(stand_ins.values(&attempt)).await {
            return OtherRenderings { objects: vec![objects], coverage: Coverage::Whole };
        }
    }

    // A copy has no schema that could refuse a stand-in. It is also rendered anew, where the chart
    // itself would get its cached rendering.
    let filters = if uses_lookup { &LookupFilter::ALL[..] } else { &LookupFilter::ALL[..1] };
    for &filter in filters {
        let Ok(copy) = chart.with_lookup_filter(filter).await.map(Arc::new) else { break };
        let render_copy = |mut values: Json| {
            filter_lookups_in_values(&mut values);
            render(Some(copy.clone()), values)
        };
        let Ok(objects) = render_copy(real_values.clone()).await else { continue };
        // A chart may take a secret from the cluster or else from its values, so both are replaced at once.
        let mut others = render_with_other_values(values, render_copy).await;
        others.objects.push(objects);
        if !filter.replaces_everything() {
            others.coverage = Coverage::Incomplete;
        }
        return others;
    }
    let others = render_with_other_values(values, render_chart).await;
    OtherRenderings { coverage: Coverage::Incomplete, ..others }
}

/// Renders with stand-ins for the secrets in `values`. `render` runs once, unless the chart refuses
/// the stand-ins, and not at all without a secret.
async fn render_with_other_values<E, F: Future<Output = Result<Vec<Value>, E>>>(
    values: &Value,
    render: impl Fn(Json) -> F,
) -> OtherRenderings {
    let stand_ins = StandIns::new(values);
    let mut others = OtherRenderings::default();
    let mut attempts = Vec::from_iter(stand_ins.first_attempt());
    let mut renders_left = MAX_RENDERS;
    while !attempts.is_empty() {
        if attempts.len() > renders_left {
            attempts.truncate(renders_left);
            others.coverage = Coverage::Incomplete;
        }
        renders_left -= attempts.len();
        let renders: Vec<_> =
            attempts.iter().map(|attempt| render(stand_ins.values(attempt))).collect();
        let results = join_all(renders).await;
        for (attempt, result) in std::mem::take(&mut attempts).into_iter().zip(results) {
            let coverage = match result {
                Ok(objects) => {
                    others.objects.push(objects);
                    if attempt.likeness == Likeness::Nothing {
                        Coverage::Whole
                    } else {
                        Coverage::AllButShape
                    }
                }
                Err(_) if attempt.likeness == Likeness::Prefix => Coverage::Incomplete,
                Err(_) => {
                    attempts.extend(stand_ins.after_refusal(&attempt));
                    continue;
                }
            };
            others.coverage = others.coverage.max(coverage);
        }
    }
    others
}
