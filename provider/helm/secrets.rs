//! Renders a chart with stand-ins for its secrets.

use futures_util::future::join_all;
use k8s::object::Json;
use provider_core::helm::secrets::{Coverage, Likeness, OtherRenderings, StandIns};
use provider_core::pulumi::value::Value;

/// How often a chart is rendered at most, to find the stand-ins that it refuses.
const MAX_RENDERS: usize = 48;

/// Renders a chart with stand-ins for the secrets in `values`, so that the caller can see which
/// fields depend on a secret.
///
/// `render` gives the chart's objects for some values. It runs once, unless the chart refuses the
/// stand-ins, and not at all without a secret. Its errors are about values that no user gave, and
/// are not shown.
pub async fn render_others<E, F: Future<Output = Result<Vec<Value>, E>>>(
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
