//! One run of the `pulumi` command, and what came of it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::{PATIENCE, Process, elements, text};

pub(super) const EVENTS: &str = "events.jsonl";

pub struct Running {
    pulumi: Process,
    _host: Option<Process>,
    files: PathBuf,
    started: Instant,
}

#[must_use = "call ok() or failed()"]
pub struct Outcome {
    pub success: bool,
    /// From the start of `pulumi` to its end.
    pub elapsed: Duration,
    pub stdout: String,
    pub stderr: String,
    /// The engine's events, as `--event-log` writes them.
    pub events: Vec<Value>,
}

/// What the engine did, or would do, to a resource.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Step {
    /// `same`, `create`, `update`, `replace`, `create-replacement`, `delete-replaced`, `delete`, `import`, `read`, ...
    pub op: String,
    pub token: String,
    pub name: String,
    /// The paths of the detailed diff.
    pub paths: Vec<String>,
}

impl Running {
    pub(super) fn start(pulumi: &mut Command, files: PathBuf, host: Option<Process>) -> Running {
        let create = |name| File::create(files.join(name)).expect("the scratch folder is writable");
        let started = Instant::now();
        let pulumi = Process::spawn(pulumi.stdout(create("stdout")).stderr(create("stderr")));
        Running {
            pulumi: pulumi.unwrap_or_else(|error| panic!("{error:#}")),
            _host: host,
            files,
            started,
        }
    }

    /// The process ID of `pulumi`.
    pub fn id(&self) -> u32 {
        self.pulumi.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.pulumi.exit_status().is_none()
    }

    /// What has been printed and logged up to now.
    pub fn so_far(&mut self) -> Outcome {
        let success = self.pulumi.exit_status().is_some_and(|status| status.success());
        let elapsed = self.started.elapsed();
        let read = |name| {
            String::from_utf8_lossy(&fs::read(self.files.join(name)).unwrap_or_default())
                .into_owned()
        };
        let events = read(EVENTS)
            .lines()
            .filter_map(|line| crate::client::parse(line.as_bytes()).ok())
            .collect();
        Outcome {
            success,
            elapsed,
            stdout: read("stdout"),
            stderr: read("stderr") + &read("host"),
            events,
        }
    }

    /// Waits until a status line, warning or error contains `needle`. Panics if the run ends first.
    #[track_caller]
    pub fn wait_for_message(&mut self, needle: &str) -> &mut Running {
        crate::until(&format!("a message with {needle:?}"), || {
            let (running, outcome) = (self.is_running(), self.so_far());
            let found = outcome.messages(|_| true).iter().any(|message| message.contains(needle));
            assert!(
                found || running,
                "pulumi ended without saying {needle:?}:\n{}",
                outcome.output()
            );
            found
        });
        self
    }

    /// Presses Ctrl-C once.
    pub fn interrupt(&mut self) -> &mut Running {
        self.pulumi.signal(libc::SIGINT);
        self
    }

    /// Kills the engine, leaving its plugins orphaned and the stack locked. `pulumi cancel --yes` unlocks it.
    pub fn kill(&mut self) -> &mut Running {
        self.pulumi.signal(libc::SIGKILL);
        self
    }

    /// Kills the engine and its plugins at once, as the loss of a CI runner does. The stack stays locked.
    pub fn kill_with_plugins(&mut self) -> &mut Running {
        self.pulumi.kill_with_children();
        self
    }

    #[track_caller]
    pub fn wait(&mut self) -> Outcome {
        let ended = self.pulumi.wait_for(PATIENCE * 3).is_some();
        let outcome = self.so_far();
        assert!(
            ended,
            "pulumi is still running after {:?}:\n{}",
            outcome.elapsed,
            outcome.output()
        );
        outcome
    }
}

impl Outcome {
    /// Panics, with the output, unless the run succeeded.
    #[track_caller]
    pub fn ok(&self) -> &Outcome {
        assert!(self.success, "pulumi failed:\n{}", self.output());
        self
    }

    /// Panics unless the run failed and printed each of `needles`.
    #[track_caller]
    pub fn failed(&self, needles: &[&str]) -> &Outcome {
        let output = self.output();
        assert!(!self.success, "pulumi should have failed:\n{output}");
        for needle in needles {
            assert!(output.contains(needle), "pulumi failed without saying {needle:?}:\n{output}");
        }
        self
    }

    /// Everything that was printed.
    pub fn output(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }

    /// The standard output as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        crate::client::parse(self.stdout.as_bytes())
            .unwrap_or_else(|error| panic!("{error}:\n{}", self.output()))
    }

    /// The steps for this package's resources and explicit providers, in the order of their start.
    /// A refresh's steps are named for what it found: `same`, `update` or `delete`.
    pub fn steps(&self) -> Vec<Step> {
        let is_refresh = |step: &Value| step["op"] == "refresh";
        let is_explicit_provider = |step: &Value| {
            step["type"] == "pulumi:providers:kubernetes"
                && !text(&step["urn"]).contains(":kubernetes::default")
        };
        let refreshed = |urn: &Value| {
            let mut finished =
                self.events.iter().map(|event| &event["resOutputsEvent"]["metadata"]);
            finished.find(|step| step["urn"] == *urn)
        };
        let started = self.events.iter().map(|event| &event["resourcePreEvent"]["metadata"]);
        let steps = started.map(|step| {
            if is_refresh(step) { refreshed(&step["urn"]).unwrap_or(step) } else { step }
        });
        steps
            .filter(|step| {
                text(&step["type"]).starts_with("kubernetes:") || is_explicit_provider(step)
            })
            .map(|step| Step {
                op: if is_refresh(step) { "same" } else { text(&step["op"]) }.into(),
                token: text(&step["type"]).into(),
                name: text(&step["urn"]).splitn(4, "::").last().unwrap_or_default().into(),
                paths: match step["detailedDiff"].as_object() {
                    Some(diff) => diff.keys().cloned().collect(),
                    None => elements(&step["diffs"]).iter().map(|key| text(key).into()).collect(),
                },
            })
            .collect()
    }

    /// `<op> <name>` for each step that changes something, sorted. A replacement is the one entry `replace <name>`.
    pub fn changes(&self) -> Vec<String> {
        let counts = |step: &Step| {
            !["same", "read", "create-replacement", "delete-replaced"].contains(&step.op.as_str())
        };
        let mut changes: Vec<_> = self
            .steps()
            .into_iter()
            .filter(counts)
            .map(|step| format!("{} {}", step.op, step.name))
            .collect();
        changes.sort();
        changes.dedup();
        changes
    }

    #[track_caller]
    pub fn assert_no_changes(&self) -> &Outcome {
        let changed: Vec<_> = self
            .steps()
            .into_iter()
            .filter(|step| step.op != "same" && step.op != "read")
            .collect();
        assert!(changed.is_empty(), "expected no change, but got {changed:#?}\n{}", self.output());
        self
    }

    /// The texts shown on resources' status lines.
    pub fn statuses(&self) -> Vec<String> {
        self.messages(|diagnostic| diagnostic["ephemeral"] == true)
    }

    pub fn warnings(&self) -> Vec<String> {
        self.messages(|diagnostic| diagnostic["severity"] == "warning")
    }

    pub fn errors(&self) -> Vec<String> {
        self.messages(|diagnostic| diagnostic["severity"] == "error")
    }

    fn messages(&self, wanted: impl Fn(&Value) -> bool) -> Vec<String> {
        let diagnostics = self
            .events
            .iter()
            .map(|event| &event["diagnosticEvent"])
            .filter(|diagnostic| wanted(diagnostic));
        let messages = diagnostics.map(|diagnostic| text(&diagnostic["message"]).trim().to_owned());
        messages.filter(|message| !message.is_empty()).collect()
    }
}
