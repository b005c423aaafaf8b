//! Tells the engine's Cancel at the end of a run from its Cancel on Ctrl-C.

use std::time::Duration;

use tonic::Request;

/// The two calls differ only in their deadline: 5 s at the end of a run, and 30 s or none on Ctrl-C.
const LONGEST_AT_END_OF_RUN: Duration = Duration::from_secs(10);

/// A Cancel with no deadline, or with one that can't be read, counts as Ctrl-C.
pub fn is_end_of_run(request: &Request<()>) -> bool {
    let header = request.metadata().get("grpc-timeout").and_then(|value| value.to_str().ok());
    header.and_then(parse_timeout).is_some_and(|timeout| timeout <= LONGEST_AT_END_OF_RUN)
}

/// gRPC writes a timeout as a number and a letter for its unit. Minutes and hours are too long to matter here.
fn parse_timeout(header: &str) -> Option<Duration> {
    let (number, unit) = header.split_at_checked(header.len().checked_sub(1)?)?;
    let number = number.parse().ok()?;
    match unit {
        "S" => Some(Duration::from_secs(number)),
        "m" => Some(Duration::from_millis(number)),
        "u" => Some(Duration::from_micros(number)),
        "n" => Some(Duration::from_nanos(number)),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_deadline_means_the_end_of_the_run() {
        for (seconds, expected) in [(Some(5), true), (Some(30), false), (None, false)] {
            let mut request = Request::new(());
            if let Some(seconds) = seconds {
                request.set_timeout(Duration::from_secs(seconds));
            }
            assert_eq!(is_end_of_run(&request), expected, "{seconds:?}");
        }
    }
}
