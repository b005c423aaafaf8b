//! Measurements as Markdown.

use crate::meter::Usage;

#[derive(Clone, Copy, Default)]
pub struct Sample {
    pub seconds: f64,
    pub usage: Usage,
    pub requests: usize,
}

impl Sample {
    pub fn and(self, other: Sample) -> Sample {
        Sample {
            seconds: self.seconds + other.seconds,
            usage: self.usage.and(other.usage),
            requests: self.requests + other.requests,
        }
    }

    /// The median of each measure by itself.
    pub fn median(samples: &[Sample]) -> Sample {
        let of = |measure: fn(&Sample) -> f64| median(samples.iter().map(measure));
        Sample {
            seconds: of(|it| it.seconds),
            usage: Usage {
                cpu_seconds: of(|it| it.usage.cpu_seconds),
                peak_megabytes: of(|it| it.usage.peak_megabytes),
            },
            requests: of(|it| it.requests as f64) as usize,
        }
    }
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// A row for each label, whose cells read `first / second (second ÷ first)`.
pub fn comparison(title: &str, legend: &str, rows: &[(String, Sample, Sample)]) -> String {
    let mut table = format!(
        "### {title}\n\n| {legend} | Wall time, s | Plugin CPU, s | Plugin memory, MB | Requests |\n|---|---|---|---|---|\n"
    );
    for (label, first, second) in rows {
        let cell = |digits: usize, measure: fn(&Sample) -> f64| {
            let (first, second) = (measure(first), measure(second));
            let ratio = if first.min(second) > 0.0 {
                format!(" ({:.1}x)", second / first)
            } else {
                String::new()
            };
            format!("{first:.digits$} / {second:.digits$}{ratio}")
        };
        let cells = [
            cell(2, |sample| sample.seconds),
            cell(3, |sample| sample.usage.cpu_seconds),
            cell(0, |sample| sample.usage.peak_megabytes),
            cell(0, |sample| sample.requests as f64),
        ];
        table += &format!("| {label} | {} |\n", cells.join(" | "));
    }
    table
}

/// Each row is a label and the seconds with our plugin, with Go's, and of a program with one ConfigMap.
pub fn beside_go_and_floor(title: &str, rows: &[(&str, f64, f64, f64)]) -> String {
    let mut table = format!(
        "### {title}\n\n| Seconds | Ours | Go | Go ÷ ours | The floor |\n|---|---|---|---|---|\n"
    );
    for (label, ours, go, floor) in rows {
        table += &format!("| {label} | {ours:.2} | {go:.2} | {:.1}x | {floor:.2} |\n", go / ours);
    }
    table
}
