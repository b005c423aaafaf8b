//! Measures a plugin's CPU time and peak memory, as the kernel accounts for them.
//!
//! The engine starts this very program in the plugin's place. It runs the real plugin as its child and, when that ends,
//! writes down what it used.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use testbed::Plugin;

pub const NAME: &str = "pulumi-resource-kubernetes";

/// The variable that names the meter's folder to the stand-in.
pub const VARIABLE: &str = "BENCHMARK_METER";

#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// User and system time of all processes.
    pub cpu_seconds: f64,
    /// The largest resident set of any one process.
    pub peak_megabytes: f64,
}

impl Usage {
    pub fn and(self, other: Usage) -> Usage {
        Usage {
            cpu_seconds: self.cpu_seconds + other.cpu_seconds,
            peak_megabytes: self.peak_megabytes.max(other.peak_megabytes),
        }
    }
}

pub struct Meter {
    pub dir: PathBuf,
}

impl Meter {
    pub fn of(plugin: &Plugin) -> Meter {
        let dir = testbed::scratch_dir("meter");
        symlink(plugin.path(), dir.join("real")).unwrap();
        symlink(std::env::current_exe().unwrap(), dir.join(NAME)).unwrap();
        fs::create_dir(dir.join("usage")).unwrap();
        Meter { dir }
    }

    /// What to run as the plugin, with [`VARIABLE`] set to [`Meter::dir`].
    pub fn stand_in(&self) -> Plugin {
        Plugin::At(self.dir.join(NAME))
    }

    /// What the plugin's processes have used since the last call. They must all have ended.
    pub fn take(&self) -> Usage {
        let read = |file: fs::DirEntry| {
            let text = fs::read_to_string(file.path()).unwrap();
            fs::remove_file(file.path()).unwrap();
            let (cpu, memory) = text
                .split_once(' ')
                .expect("a plugin was killed before its use could be taken down");
            Usage { cpu_seconds: cpu.parse().unwrap(), peak_megabytes: memory.parse().unwrap() }
        };
        fs::read_dir(self.dir.join("usage"))
            .unwrap()
            .flatten()
            .map(read)
            .reduce(Usage::and)
            .expect("the plugin has run")
    }
}

pub fn run_if_called_as_plugin() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    let dir = PathBuf::from(std::env::var_os(VARIABLE)?);
    arguments.next().filter(|program| Path::new(program).ends_with(NAME))?;

    let record = dir.join("usage").join(std::process::id().to_string());
    fs::write(&record, "").unwrap();
    let mut plugin = Command::new(dir.join("real")).args(arguments).spawn().unwrap();
    // The engine ends a plugin by interrupting its whole process group.
    ignore_interrupts();
    let status = plugin.wait().unwrap();
    let usage = usage_of_children();
    fs::write(record, format!("{} {}", usage.cpu_seconds, usage.peak_megabytes)).unwrap();
    Some(ExitCode::from(status.code().unwrap_or_default() as u8))
}

#[allow(unsafe_code)]
fn ignore_interrupts() {
    // SAFETY: ignoring a signal installs no code.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };
}

#[allow(unsafe_code)]
fn usage_of_children() -> Usage {
    // SAFETY: all zeros is a valid rusage, and getrusage writes only to the one that it is given.
    let usage = unsafe {
        let mut usage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    // Linux counts in KiB.
    Usage {
        cpu_seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        peak_megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
    }
}
