//! A run is killed or cancelled at each of its writes in turn, and the next one must end right.

use std::sync::mpsc;

use testbed::faults::{FOREVER, Fault, Proxy};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Operation {
    Install,
    Upgrade,
    Uninstall,
}

/// Ends the operation once the server has taken this write of it. `false` if it has fewer.
fn interrupt_at(write: usize, operation: Operation, is_killed: bool) -> bool {
    let mut rig = Rig::new(Tool::Helm3);
    let of_hook = |name: &str, events| {
        hook(objects::config_map(name, json!({"is": "{{ .Release.IsInstall }}"})), events)
    };
    let before = of_hook("before", "pre-install,pre-upgrade,pre-delete");
    rig.template("before", before.annotated("helm.sh/hook-delete-policy", "hook-succeeded"));
    rig.template("after", of_hook("after", "post-install,post-upgrade"));
    rig.template("extra", objects::config_map("{{ .Values.image | replace `:` `-` }}", json!({})));
    if operation != Operation::Install {
        rig.up(image("nginx:1")).unwrap();
    }

    let (proxy, (reached, has_reached), mut writes) =
        (Proxy::start(&rig.bed), mpsc::channel(), 0..);
    proxy.set(move |call| {
        (call.is_write() && writes.next() == Some(write))
            .then(|| reached.send(()).map(|()| Fault::Slow(FOREVER)).unwrap())
    });
    let provider =
        Launch::new(&rig.bed).tools(&[rig.helm]).env("KUBECONFIG", &proxy.kubeconfig_path).start();
    let (release, inputs, seen) =
        (rig.release.on(&provider), rig.inputs(image("nginx:2")), rig.bed.writes().len());
    let running = crate::harness::in_background(move || match operation {
        Operation::Uninstall => release.destroy(),
        _ => release.up(inputs).map(drop),
    });
    let mut is_reached = false;
    testbed::until("the write, or the end", || {
        is_reached |= has_reached.try_recv().is_ok();
        running.is_finished() || is_reached && rig.bed.writes().len() > seen + write
    });
    if is_killed {
        provider.process().signal(libc::SIGKILL)
    } else {
        provider.cancel()
    }
    let (is_done, context) = (running.wait().is_ok(), format!("{operation:?}, at write {write}"));
    assert!(is_done || is_reached, "{context}");

    rig.next_run();
    if write % 2 == 1 && rig.release.tracked().is_some() {
        rig.release.refresh().unwrap();
    }
    let names = |kind| {
        rig.bed
            .list("v1", kind)
            .iter()
            .map(|it| it["metadata"]["name"].as_str().unwrap().to_owned())
            .filter(|it| !it.starts_with("kube-"))
            .collect::<Vec<_>>()
    };
    if operation == Operation::Uninstall {
        rig.release.tracked().inspect(|_| rig.release.destroy().unwrap());
        assert_eq!([names("ConfigMap"), names("Secret")].concat(), ["after"], "{context}");
        assert_eq!(rig.uid("apps/v1", "Deployment", "app"), None, "{context}");
        return is_reached;
    }
    rig.up(image("nginx:2")).unwrap_or_else(|failure| panic!("{context}: {failure:?}"));
    let history = rig.history();
    let (latest, older) = history.split_last().unwrap();
    assert!(
        latest == "deployed" && older.iter().all(|it| it == "superseded" || it == "failed"),
        "{context}: {history:?}"
    );
    assert_eq!(names("ConfigMap"), ["after", "nginx-2", "settings"], "{context}");
    assert!(names("Secret").iter().all(|name| name.starts_with("sh.helm.")), "{context}");
    let is_install = (operation == Operation::Install).to_string();
    assert_eq!(
        rig.bed.get("v1", "ConfigMap", "after").unwrap()["data"]["is"],
        is_install,
        "{context}"
    );
    assert_eq!(
        rig.bed.get("apps/v1", "Deployment", "app").unwrap()["status"]["updatedReplicas"],
        1,
        "{context}"
    );
    is_reached
}

/// All at once, since each killed run is known to be dead only after some seconds.
fn sweep(operation: Operation, writes: usize) {
    for is_killed in [true, false] {
        // A sample has each write once: two are killed, the next two are cancelled, and so on.
        let is_sampled = |write: &usize| (write % 4 < 2) == is_killed;
        let chosen = (0..writes + 2).filter(|write| testbed::is_full_run() || is_sampled(write));
        std::thread::scope(|scope| {
            for write in chosen {
                scope.spawn(move || {
                    let is_reached = interrupt_at(write, operation, is_killed);
                    // A renewal of the lock may come between, so two more writes are tried than there must be.
                    assert!(is_reached || write >= writes, "{operation:?} has no write {write}");
                });
            }
        });
    }
}

#[test]
fn an_install_may_end_at_any_write() {
    sweep(Operation::Install, 10);
}

#[test]
fn an_upgrade_may_end_at_any_write() {
    sweep(Operation::Upgrade, 13);
}

#[test]
fn an_uninstall_may_end_at_any_write() {
    sweep(Operation::Uninstall, 10);
}
