//! The invariants of `docs/architecture.md` that the compiler does not check.

mod imports;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use imports::{Crate, Import};

const CRATES: [&str; 5] = ["core/k8s/src", "core/src", "client/src", "provider", "sdk-gen/src"];

/// Each top-level module of the plugin, and those that it may import.
const PROVIDER: &[(&str, &str)] = &[
    ("call", ""),
    ("sys", ""),
    ("resource", "call"),
    ("wait", "call"),
    ("run", "call sys"),
    ("cluster", "call run sys wait"),
    ("model", "call resource run"),
    ("features", "call cluster model resource run"),
    ("object", "call cluster features model resource run sys"),
    ("chart_hooks", "call cluster model object resource run"),
    ("helm", "call cluster features object resource run sys"),
    ("components", "call cluster helm run sys"),
    ("schema", "call cluster helm run sys"),
    ("plugin", "call chart_hooks cluster components features helm model object resource run"),
    ("grpc", "call components object plugin resource schema sys"),
    ("cli", "call cluster run sys"),
];

/// A crate, paths that it must not name, and the modules that may all the same.
const FORBIDDEN: &[(&str, &str, &str)] = &[
    ("core/k8s/src", IO, ""),
    ("core/src", IO, ""),
    ("client/src", "provider_core provider", ""),
    ("provider", "tonic tonic_prost prost prost_types", "grpc"),
    ("provider", "hyper hyper_util", "grpc"),
    ("provider", "http reqwest tokio::process std::process::Command", "sys"),
    ("provider", "client::Client", "cluster::target"),
    ("provider", MUTATING_VERBS, "cluster"),
    ("provider", SYSTEM, "sys::os"),
    ("client/src", SYSTEM, "sys"),
    ("core/k8s/src", SYSTEM, ""),
    ("core/src", SYSTEM, ""),
    ("sdk-gen/src", SYSTEM, ""),
    ("provider", "provider_core::pulumi::token::Resource", "plugin"),
];

const IO: &str = "client tokio http hyper reqwest std::fs std::env std::process std::net::TcpStream \
                  std::time::Instant std::time::SystemTime Timestamp::now jiff::Timestamp::now";

/// The trait with the verbs that change a cluster, and what each of them takes.
const MUTATING_VERBS: &str = "client::Mutations client::Write client::DeleteOptions";

/// What differs by operating system.
const SYSTEM: &str = "std::os tokio::signal libc windows_sys cfg::unix cfg::windows cfg::target_os \
                      cfg::target_family cfg::target_env cfg::target_vendor";

fn read(folder: &str) -> Crate {
    Crate::read(&Path::new(env!("CARGO_MANIFEST_DIR")).join(folder))
}

fn describe(import: &Import) -> String {
    format!("{} names {}", import.from.join("::"), import.path.join("::"))
}

/// The edges between modules of one parent that lie on a circle, or lead from one circle to another.
fn circles(found: &Crate) -> BTreeSet<(String, String)> {
    let edge = |Import { from, path }: &Import| {
        let depth = 1 + from.iter().zip(path).take_while(|(a, b)| a == b).count();
        let (from, to) = (from.get(..depth)?, path.get(..depth)?);
        found.modules.contains(to).then(|| (from.join("::"), to.join("::")))
    };
    let mut edges: BTreeSet<_> = found.imports.iter().filter_map(edge).collect();
    loop {
        let (sources, targets): (BTreeSet<_>, BTreeSet<_>) = edges.iter().cloned().unzip();
        let before = edges.len();
        edges.retain(|(from, to)| targets.contains(from) && sources.contains(to));
        if edges.len() == before {
            return edges;
        }
    }
}

#[test]
fn no_modules_import_each_other_in_a_circle() {
    let found: BTreeMap<_, _> = CRATES.map(|folder| (folder, circles(&read(folder)))).into();
    assert!(found.values().all(BTreeSet::is_empty), "{found:#?}");
}

#[test]
fn a_circle_is_found_through_any_kind_of_path() {
    let folder = tempfile::tempdir().unwrap();
    let source = "mod a { use crate::{b::inner::X}; } mod b { mod inner { fn f() { super::super::c::g() } } }
                  mod c { use super::a::*; } mod d { use crate::a; #[cfg(test)] mod tests { use crate::e; } }
                  mod e { use crate::d; }";
    std::fs::write(folder.path().join("lib.rs"), source).unwrap();
    let on_circle: Vec<_> =
        circles(&Crate::read(folder.path())).into_iter().map(|edge| edge.0).collect();
    assert_eq!(on_circle, ["crate::a", "crate::b", "crate::c"]);
}

#[test]
fn each_layer_of_the_plugin_imports_only_what_it_may() {
    let plugin = read("provider");
    let is_wrong = |Import { from, path }: &&Import| {
        let (Some(from), Some(to)) = (from.get(1), path.get(..2)) else { return false };
        let allowed = PROVIDER.iter().find(|row| row.0 == from).map_or("", |row| row.1);
        plugin.modules.contains(to) && to[1] != *from && !allowed.split(' ').any(|it| it == to[1])
    };
    let wrong: Vec<_> = plugin.imports.iter().filter(is_wrong).map(describe).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

/// Where a crate names one of `paths` outside the module `exempt`.
fn strays(found: &Crate, paths: &str, exempt: &str) -> Vec<String> {
    let is_under =
        |path: &[String], top: &str| (path.join("::") + "::").starts_with(&format!("{top}::"));
    let is_wrong = |import: &&Import| {
        paths.split_whitespace().any(|forbidden| is_under(&import.path, forbidden))
            && !is_under(&import.from, &format!("crate::{exempt}"))
    };
    found.imports.iter().filter(is_wrong).map(describe).collect()
}

#[test]
fn each_subject_stays_in_its_own_layer() {
    let mut wrong = Vec::new();
    for (folder, paths, exempt) in FORBIDDEN {
        wrong.extend(
            strays(&read(folder), paths, exempt).iter().map(|it| format!("{folder}: {it}")),
        );
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn only_the_writer_and_the_deleter_send_a_mutation() {
    let plugin = read("provider");
    let senders = |verbs: &str| -> BTreeSet<_> {
        let found = plugin.imports.iter().filter(|import| import.path.join("::") == verbs);
        found.map(|import| import.from.join("::")).collect()
    };
    assert_eq!(senders("client::Write"), ["crate::cluster::writer".into()].into());
    assert_eq!(senders("client::DeleteOptions"), ["crate::cluster::deleter".into()].into());
    // A glob would hide which of the client's names a module uses.
    assert_eq!(senders("client"), BTreeSet::new());
}

#[test]
fn code_for_one_system_is_found_in_any_form() {
    let folder = tempfile::tempdir().unwrap();
    let source = r#"mod a { use std::os::unix::fs; } mod b { #[cfg(not(target_os = "macos"))] fn f() {} }
                    mod c { fn f() -> bool { cfg!(windows) } } mod sys { #[cfg(unix)] mod unix {} }
                    #[cfg(all(test, unix))] mod tests { use std::os::unix::fs; }"#;
    std::fs::write(folder.path().join("lib.rs"), source).unwrap();
    assert_eq!(
        strays(&Crate::read(folder.path()), SYSTEM, "sys"),
        [
            "crate::a names std::os::unix::fs",
            "crate::b names cfg::target_os",
            "crate::c names cfg::windows"
        ]
    );
}
