//! Cuts a YAML stream at its `---` lines, without parsing it.

/// Which lines that start with `---` separate documents. The programs that we follow disagree.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Separator {
    /// All of them, as in kubectl. Files that were joined end to end keep their byte order marks,
    /// so one may come first.
    Kubectl,
    /// Those where white space or the end of the stream follows the dashes, as in YAML itself.
    Yaml,
    /// A bare `---`, as `helm template` prints. One directly after another is part of a chart's file.
    HelmTemplate,
}

/// A separator line and the lines up to the next one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Part<'a> {
    /// The separator and the body. The parts of a stream add up to that stream, byte for byte.
    pub text: &'a str,
    /// With its line break. It is empty in the first part of a stream that starts without one.
    pub separator: &'a str,
    pub body: &'a str,
    /// The number of the body's first line in the stream.
    pub line: usize,
}

/// There is always at least one part.
pub(crate) fn split(stream: &str, rule: Separator) -> Vec<Part<'_>> {
    let part = |start: usize, body_start: usize, end: usize, line| Part {
        text: &stream[start..end],
        separator: &stream[start..body_start],
        body: &stream[body_start..end],
        line,
    };
    let mut parts = Vec::new();
    let (mut start, mut body_start, mut body_line, mut offset) = (0, 0, 1, 0);
    for (number, line) in (1..).zip(stream.split_inclusive('\n')) {
        let follows_separator = offset > 0 && offset == body_start;
        if rule.matches(line, follows_separator) {
            if offset > 0 {
                parts.push(part(start, body_start, offset, body_line));
            }
            (start, body_start, body_line) = (offset, offset + line.len(), number + 1);
        }
        offset += line.len();
    }
    parts.push(part(start, body_start, offset, body_line));
    parts
}

impl Separator {
    fn matches(self, line: &str, follows_separator: bool) -> bool {
        match self {
            Self::Kubectl => line.trim_start_matches('\u{FEFF}').starts_with("---"),
            Self::Yaml => line
                .strip_prefix("---")
                .is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace)),
            Self::HelmTemplate => line == "---\n" && !follows_separator,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_cuts_at_its_own_separators_and_loses_nothing() {
        let stream = "---\na: |\n  ---\n--- # b\n---c\n---\n---\nd";
        for (rule, lines) in [
            (Separator::Kubectl, &[2, 5, 6, 7, 8][..]),
            (Separator::Yaml, &[2, 5, 7, 8]),
            (Separator::HelmTemplate, &[2, 7]),
        ] {
            let parts = split(stream, rule);
            assert_eq!(parts.iter().map(|part| part.line).collect::<Vec<_>>(), lines, "{rule:?}");
            assert_eq!(parts.iter().map(|part| part.text).collect::<String>(), stream);
        }
    }
}
