//! Reads a guide's code, commands and output from its Markdown, so that the tests run what the reader sees.

use std::fs;
use std::path::PathBuf;
use std::time::Instant;

use testbed::{Bed, Outcome, Stack, Tool};

pub fn folder() -> PathBuf {
    testbed::repository().join("docs/guides")
}

/// The first code block of this language in a part of a page.
#[track_caller]
pub fn first_block<'a>(markdown: &'a str, language: &str) -> &'a str {
    let Some((_, rest)) = markdown.split_once(&format!("```{language}\n")) else {
        panic!("there is no {language} block in:\n{markdown}");
    };
    rest.split_once("```").unwrap().0
}

/// A stack whose program is the TypeScript of these guides, each in a module of its own.
pub fn stack_of(bed: &Bed, guides: &[&Guide]) -> Stack {
    let exports: Vec<_> =
        guides.iter().map(|guide| format!("export * from './{}';\n", guide.name)).collect();
    let stack = Stack::typescript(bed, &exports.concat());
    stack.tools(&[Tool::Helm3, Tool::Kubectl]).env("PULUMI_SKIP_CONFIRMATIONS", "true");
    for guide in guides {
        stack.write(guide.module(), first_block(&guide.markdown, "typescript"));
    }
    stack
}

pub struct Guide {
    name: &'static str,
    markdown: String,
}

impl Guide {
    /// Reads a guide, with the bed's namespace in the place of `shop`.
    pub fn read(bed: &Bed, name: &'static str) -> Guide {
        let markdown = fs::read_to_string(folder().join(format!("{name}.md"))).unwrap();
        Guide { name, markdown: markdown.replace("shop", &bed.namespace) }
    }

    /// Replaces what the test bed does not have, such as an image or a chart repository.
    #[track_caller]
    pub fn replacing(mut self, from: &str, to: &str) -> Guide {
        assert!(self.markdown.contains(from), "{} does not contain {from:?}", self.name);
        self.markdown = self.markdown.replace(from, to);
        self
    }

    fn module(&self) -> String {
        format!("{}.ts", self.name)
    }

    #[track_caller]
    fn block(&self, heading: &str, language: &str) -> &str {
        let mut sections = self.markdown.split("\n## ");
        let Some(section) = sections.find(|section| section.lines().next() == Some(heading)) else {
            panic!("{} has no heading {heading:?}", self.name);
        };
        first_block(section, language)
    }

    /// Replaces text in this guide's module of the program.
    #[track_caller]
    pub fn edit(&self, stack: &Stack, from: &str, to: &str) {
        let source = fs::read_to_string(stack.dir.join(self.module())).unwrap();
        assert!(source.contains(from), "{} does not contain {from:?}", self.module());
        stack.write(self.module(), source.replace(from, to));
    }

    /// Makes the change under a heading, which is a diff of one line.
    #[track_caller]
    pub fn apply_diff(&self, stack: &Stack, heading: &str) {
        let (removed, added) = self.block(heading, "diff").trim().split_once("\n+").unwrap();
        self.edit(stack, removed.strip_prefix('-').unwrap(), added);
    }

    /// Runs the commands under a heading, and gives the outcome of the last. The others must succeed.
    #[track_caller]
    pub fn follow(&self, stack: &Stack, heading: &str) -> Outcome {
        let commands: Vec<_> = self.block(heading, "sh").lines().collect();
        let (last, earlier) = commands.split_last().unwrap();
        for command in earlier {
            run(stack, command).ok();
        }
        run(stack, last)
    }

    /// Checks that a run has printed each line of the output under a heading. `…` stands for any text.
    #[track_caller]
    pub fn assert_shown(&self, heading: &str, outcome: &Outcome) {
        let output = outcome.output();
        for shown in self.block(heading, "text").lines() {
            let is_printed = output.lines().any(|printed| has_line(printed, shown));
            assert!(is_printed, "{} shows {shown:?}, but the output is:\n{output}", self.name);
        }
    }
}

fn has_line(printed: &str, shown: &str) -> bool {
    let single_spaced = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let printed = single_spaced(printed);
    let mut rest = printed.as_str();
    for part in single_spaced(shown).split('…') {
        let Some((_, after)) = rest.split_once(part) else { return false };
        rest = after;
    }
    true
}

/// Runs one command. An operation goes through [`Stack::run`], which serves the program to the engine.
fn run(stack: &Stack, command: &str) -> Outcome {
    let words: Vec<_> = command.split_whitespace().map(|word| word.trim_matches('\'')).collect();
    match words[..] {
        ["pulumi", "up" | "preview" | "refresh" | "destroy" | "import", ..] => {
            stack.run(&words[1..])
        }
        [assignment, "pulumi", ..] => {
            let (variable, value) = assignment.split_once('=').unwrap();
            stack.env(variable, value).run(&words[2..])
        }
        _ => {
            let started = Instant::now();
            let output = stack.command("sh").args(["-ec", command]).output().unwrap();
            Outcome {
                success: output.status.success(),
                elapsed: started.elapsed(),
                stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
                stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
                events: Vec::new(),
            }
        }
    }
}
