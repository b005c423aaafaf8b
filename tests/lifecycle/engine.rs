//! Runs the engine's operations through a proxy, which counts writes and picks the moment of an interruption.

use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use testbed::faults::{Call, Fault, Proxy};
use testbed::{Bed, Outcome, PATIENCE, Running, Stack};

use crate::history::{Command, Flags, Moment, Trouble};
use crate::person::Person;

/// One run of `pulumi`.
#[derive(Clone, Debug)]
pub struct Operation {
    pub command: Command,
    pub arguments: Vec<String>,
    /// The troubles that are part of the program or of the arguments don't count here.
    pub trouble: Option<Trouble>,
}

pub struct Report {
    pub outcome: Outcome,
    /// The requests that asked for a change.
    pub writes: Vec<String>,
    /// Whether the run got as far as the moment of its Ctrl-C or kill.
    pub was_interrupted: bool,
}

pub struct Engine {
    pub stack: Stack,
    proxy: Proxy,
}

impl Operation {
    pub fn new(command: Command, flags: Flags) -> Operation {
        let mut arguments = Vec::new();
        if flags.refresh && command != Command::Refresh {
            arguments.push("--refresh".to_owned());
        }
        if flags.continue_on_error && matches!(command, Command::Up | Command::Destroy) {
            arguments.push("--continue-on-error".to_owned());
        }
        if flags.parallel_1 {
            arguments.push("--parallel=1".to_owned());
        }
        Operation { command, arguments, trouble: None }
    }

    /// Adds the flag, if there is a value for it.
    pub fn with_flag(mut self, flag: &str, value: Option<&str>) -> Operation {
        self.arguments.extend(value.map(|value| format!("{flag}={value}")));
        self
    }

    fn subcommand(&self) -> &'static str {
        match self.command {
            Command::Preview => "preview",
            Command::Up => "up",
            Command::Refresh => "refresh",
            Command::Destroy => "destroy",
            Command::Import => "import",
        }
    }

    pub fn describe(&self) -> String {
        format!("pulumi {} {}", self.subcommand(), self.arguments.join(" ")).trim_end().to_owned()
    }
}

impl Engine {
    pub fn new(bed: &Bed) -> Engine {
        let engine = Engine { stack: Stack::yaml(bed, "{}"), proxy: Proxy::start(bed) };
        engine.use_own_cluster();
        // The engine and the YAML host are short-lived, and spend much of their time collecting garbage.
        engine.stack.env("GOGC", "800");
        // Nothing here takes that long, so a wait that hangs fails its run well before the test bed gives up.
        engine.stack.config("kubernetes:awaitRules", r#"[{"match": {}, "timeoutSeconds": 90}]"#);
        engine
    }

    pub fn use_own_cluster(&self) {
        self.stack.env("KUBECONFIG", &self.proxy.kubeconfig_path);
    }

    pub fn run(&self, operation: &Operation, person: &Person) -> Report {
        let earlier_requests = self.proxy.history().len();
        let moment = match operation.trouble {
            Some(Trouble::CtrlC(moment) | Trouble::Kill(moment)) => Some(moment),
            _ => None,
        };
        let has_come = match operation.trouble {
            Some(Trouble::SecondCtrlC | Trouble::KillBeforeRollback) => {
                Some(self.report_wait_for_deployment())
            }
            _ => moment.map(|moment| self.hold_reply_at(moment)),
        };
        let rolls_back = operation.trouble == Some(Trouble::HelmRollback);
        let has_written_web = rolls_back.then(|| self.hold_reply_to_write_of_deployment());

        // With `--diff` the output has every value that the engine takes for no secret.
        let mut arguments = vec![operation.subcommand(), "--diff"];
        arguments.extend(operation.arguments.iter().map(String::as_str));
        let mut running = self.stack.start(&arguments);
        if has_written_web.is_some_and(|has_come| wait_for(&has_come, &mut running)) {
            person.roll_back_with_helm();
        }
        let was_interrupted = has_come.is_some_and(|has_come| wait_for(&has_come, &mut running));
        if was_interrupted {
            if matches!(operation.trouble, Some(Trouble::Kill(_) | Trouble::KillBeforeRollback)) {
                running.kill_with_plugins();
            } else {
                running.interrupt();
            }
            if operation.trouble == Some(Trouble::SecondCtrlC) {
                // Two signals that are pending together count as one.
                std::thread::sleep(Duration::from_millis(2));
                running.interrupt();
            }
        }
        let outcome = running.wait();
        self.proxy.set(|_| None);

        let calls = self.proxy.history().split_off(earlier_requests);
        let writes = calls
            .iter()
            .filter(|(call, _)| is_change(call))
            .map(|(call, _)| format!("{} {}", call.method, call.uri))
            .collect();
        Report { outcome, writes, was_interrupted }
    }

    /// Reports when the Release has written `Web`, which is the only Deployment.
    fn hold_reply_to_write_of_deployment(&self) -> Receiver<()> {
        let (sender, has_come) = mpsc::channel();
        self.proxy.set(move |call| {
            let is_due = is_change(call)
                && call.uri.contains("/deployments/")
                && call.uri.contains("fieldManager=helm");
            (is_due && sender.send(()).is_ok()).then_some(Fault::Slow(Duration::from_secs(2)))
        });
        has_come
    }

    /// Reports when the plugin has written `Web`, which is the only Deployment, and begins to watch it.
    fn report_wait_for_deployment(&self) -> Receiver<()> {
        let (sender, has_come) = mpsc::channel();
        let mut is_written = false;
        self.proxy.set(move |call| {
            if call.uri.contains("/deployments") {
                is_written |= is_change(call) && call.method != "DELETE";
                if is_written && call.is_watch() {
                    let _ = sender.send(());
                }
            }
            None
        });
        has_come
    }

    /// Holds back the reply to one request, and reports when that request has come.
    fn hold_reply_at(&self, moment: Moment) -> Receiver<()> {
        let (sender, has_come) = mpsc::channel();
        let (mut requests, mut writes) = (0.., 0..);
        self.proxy.set(move |call| {
            let is_due = match moment {
                Moment::Request(number) => requests.next() == Some(number),
                Moment::Write(number) => is_change(call) && writes.next() == Some(number),
            };
            (is_due && sender.send(()).is_ok()).then_some(Fault::Slow(Duration::from_secs(2)))
        });
        has_come
    }
}

/// Whether the moment came before the run's end.
fn wait_for(has_come: &Receiver<()>, running: &mut Running) -> bool {
    let start = Instant::now();
    while running.is_running() && start.elapsed() < PATIENCE {
        if has_come.recv_timeout(Duration::from_millis(20)).is_ok() {
            return true;
        }
    }
    false
}

/// An access review is a POST, but only asks a question.
fn is_change(call: &Call) -> bool {
    call.is_write() && !call.uri.contains("reviews")
}
