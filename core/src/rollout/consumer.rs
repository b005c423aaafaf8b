//! The consumers of a ConfigMap or Secret: the workloads whose pods get its data when they start.

use jiff::Timestamp;
use k8s::object::{Gvk, Json, Object, ObjectRef, items};
use k8s::text::command;
use k8s::workload::{config_references, has_rollouts, pod_template};

use super::{Pods, lasting_uid, pod_template_digest, times_of_new_pods};
use crate::helm::ownership::ReleaseId;
use crate::pulumi::path::Path;
use crate::pulumi::value::Value;
use crate::readiness::fields::count;
use crate::readiness::has_finished;
use crate::resource::equality::same;
use crate::resource::ownership::{STACK_DIGEST, is_written_by_pulumi};
use crate::suggest::some_of;

const DATA: [&str; 3] = ["data", "binaryData", "stringData"];

/// Whether it is a ConfigMap or a Secret.
pub fn is_config(gvk: &Gvk) -> bool {
    matches!(gvk.group_kind(), ("", "ConfigMap" | "Secret"))
}

/// Whether a path in a ConfigMap or Secret leads to what its consumers get.
pub fn is_data(path: &Path) -> bool {
    path.top_key().is_some_and(|key| DATA.contains(&key))
}

pub fn has_other_data(before: &Value, after: &Value) -> bool {
    DATA.iter()
        .map(|key| (before.get(key), after.get(key)))
        .any(|(before, after)| !(before.is_empty() && after.is_empty() || same(before, after)))
}

#[derive(Clone, Debug)]
pub struct Consumer {
    pub object: ObjectRef,
    /// Its [`lasting_uid`].
    pub uid: String,
    /// False for one that is scaled to zero.
    pub has_pods: bool,
    /// Whether a resource of some stack has written it.
    pub is_of_pulumi: bool,
    /// Whether a run of some stack has annotated it as part of its program. That is the only sign of an import.
    pub has_stack_digest: bool,
    /// The Helm release that it is in, which may be a Release of the program.
    pub release: Option<ObjectRef>,
    pub has_ready_pods: bool,
    /// Shows whether the workload gets another pod template later in the run.
    pub template_digest: Option<u64>,
    times_of_new_pods: Vec<Timestamp>,
    /// The kind and name of each ConfigMap and Secret.
    configs: Vec<(&'static str, String)>,
    obstacle: Option<Obstacle>,
}

/// What keeps a restart from reaching every pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Obstacle {
    NoRollouts,
    Paused,
    OnDelete,
    Partition,
}

impl Consumer {
    /// `None` for a Job that has finished, and for what starts anew by itself: a CronJob, its Jobs,
    /// and a Helm hook.
    pub fn of(workload: &Json) -> Option<Self> {
        let (pod, object) = (pod_template(workload)?, workload.object_ref()?);
        let (spec, strategy) = (&workload["spec"], &workload["spec"]["updateStrategy"]);
        let is_managed = !items(&workload["metadata"]["ownerReferences"]).is_empty()
            || workload.annotation("helm.sh/hook").is_some();
        let obstacle = match has_rollouts(&object.gvk) {
            _ if workload.is_being_deleted() => return None,
            false if is_managed || has_finished(workload) => return None,
            false => Some(Obstacle::NoRollouts),
            true if spec["paused"] == true => Some(Obstacle::Paused),
            true if strategy["type"] == "OnDelete" => Some(Obstacle::OnDelete),
            true => {
                (count(&strategy["rollingUpdate"]["partition"]) > 0).then_some(Obstacle::Partition)
            }
        };
        Some(Self {
            object,
            uid: lasting_uid(workload).unwrap_or_default().into(),
            has_pods: spec["replicas"] != 0,
            is_of_pulumi: is_written_by_pulumi(workload),
            has_stack_digest: workload.annotation(STACK_DIGEST).is_some(),
            release: ReleaseId::named_by(workload).map(|release| ObjectRef {
                gvk: Gvk::new("helm.sh/v3", "Release"),
                namespace: Some(release.namespace.into()),
                name: release.name.into(),
            }),
            has_ready_pods: Pods::of(workload).ready > 0,
            template_digest: pod_template_digest(workload),
            times_of_new_pods: times_of_new_pods(workload),
            configs: config_references(pod).map(|it| (it.kind, it.name.into())).collect(),
            obstacle,
        })
    }

    pub fn uses(&self, config: &ObjectRef) -> bool {
        self.object.namespace == config.namespace
            && self
                .configs
                .iter()
                .any(|(kind, name)| *kind == config.gvk.kind && *name == config.name)
    }

    /// Whether it has been given new pods `since` some data was written. A time after `now` is that
    /// of a wrong clock, and proves nothing.
    pub fn has_data_of(&self, since: Timestamp, now: Timestamp) -> bool {
        self.times_of_new_pods.iter().any(|time| (since..=now).contains(time))
    }

    pub fn can_restart(&self) -> bool {
        self.obstacle != Some(Obstacle::NoRollouts)
    }

    /// What it takes besides a restart for the pods to get new data, as a sentence.
    pub fn caveat(&self) -> Option<String> {
        let object = &self.object;
        Some(match self.obstacle? {
            Obstacle::NoRollouts => format!(
                "{object} can't be restarted. To run it with the new data, replace it, as `pulumi up --replace` does."
            ),
            Obstacle::Paused => format!(
                "{object} is paused, so its pods keep the old data until you resume it with\n  {}",
                rollout_command("resume", &[self])
            ),
            Obstacle::OnDelete => format!(
                "{object} has the update strategy OnDelete, so its pods keep the old data until you delete them."
            ),
            Obstacle::Partition => format!(
                "{object} has a partition, and the pods below it keep the old data until you lower it."
            ),
        })
    }
}

/// A `kubectl rollout` command for consumers in one namespace.
pub fn rollout_command(verb: &str, consumers: &[&Consumer]) -> String {
    let namespace = consumers.first().and_then(|it| it.object.namespace.as_deref());
    let name = |it: &&Consumer| format!("{}/{}", it.object.gvk.kind.to_lowercase(), it.object.name);
    let names: Vec<_> = consumers.iter().map(name).collect();
    let words = ["kubectl", "rollout", verb].into_iter().chain(names.iter().map(String::as_str));
    command(words.chain(["-n", namespace.unwrap_or("default")]))
}

pub fn names(consumers: &[&Consumer]) -> String {
    some_of(&consumers.iter().map(|it| it.object.to_string()).collect::<Vec<_>>(), 50)
}

/// Names the consumers that nothing restarts, and says how to. `None` if there are none.
pub fn old_data_warning(config: &ObjectRef, consumers: &[&Consumer]) -> Option<String> {
    let mut lines = vec![format!(
        "The new data of {config} does not restart {}. A pod keeps the variables that it started with, \
         and what it has read from its files.",
        names(consumers)
    )];
    let restartable: Vec<_> = consumers.iter().copied().filter(|it| it.can_restart()).collect();
    if !restartable.is_empty() {
        lines.push(format!(
            "Unless the same update changes the pod template, restart afterwards with\n  {}\n\
             To have each change do that, set the option restartConsumers on the {}.",
            rollout_command("restart", &restartable),
            config.gvk.kind
        ));
    }
    lines.extend(consumers.iter().filter_map(|it| it.caveat()));
    (!consumers.is_empty()).then(|| lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::yaml;

    fn config(kind: &str, id: &str) -> ObjectRef {
        ObjectRef::from_id(Gvk::new("v1", kind), id)
    }

    fn consumer(kind: &str, metadata: &str, spec: &str) -> Option<Consumer> {
        let group = if kind.ends_with("Job") { "batch" } else { "apps" };
        let text = format!(
            "{{apiVersion: {group}/v1, kind: {kind}, metadata: {{name: web, namespace: shop, {metadata}}}, spec: {{{spec}}}}}"
        );
        Consumer::of(&yaml(&text).to_json().unwrap())
    }

    #[test]
    fn a_workload_uses_what_its_pods_mount_or_take_variables_from() {
        for (pod, kind) in [
            ("volumes: [{configMap: {name: a}}]", "ConfigMap"),
            ("volumes: [{secret: {secretName: a, optional: true}, name: v}]", "Secret"),
            ("volumes: [{projected: {sources: [{}, {configMap: {name: a}}]}}]", "ConfigMap"),
            ("containers: [{envFrom: [{secretRef: {name: a}}]}]", "Secret"),
            ("initContainers: [{env: [{valueFrom: {configMapKeyRef: {name: a}}}]}]", "ConfigMap"),
            ("imagePullSecrets: [{name: a}]", "neither"),
        ] {
            // The tests' YAML takes the key `secret` for a mark, so this reads plain YAML.
            let text = format!(
                "{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: web, namespace: shop}}, spec: {{template: {{spec: {{{pod}}}}}}}}}"
            );
            let consumer =
                Consumer::of(&crate::manifest::read_value("test", &text).unwrap()).unwrap();
            for other in ["ConfigMap", "Secret"] {
                assert_eq!(consumer.uses(&config(other, "shop/a")), other == kind, "{pod}");
                assert!(
                    !consumer.uses(&config(other, "shop/b"))
                        && !consumer.uses(&config(other, "bank/a"))
                );
            }
        }
    }

    #[test]
    fn what_starts_anew_by_itself_is_no_consumer() {
        assert!(consumer("CronJob", "", "").is_none());
        assert!(consumer("Job", "ownerReferences: [{kind: CronJob}]", "").is_none());
        assert!(consumer("Job", "annotations: {helm.sh/hook: pre-upgrade}", "").is_none());
        assert!(consumer("Deployment", "deletionTimestamp: now", "").is_none());
        assert!(consumer("Deployment", "ownerReferences: [{kind: Operator}]", "").is_some());
    }

    #[test]
    fn the_warning_has_the_way_out_for_each_consumer() {
        let consumers = [
            consumer("Deployment", "", "paused: true").unwrap(),
            consumer("StatefulSet", "", "updateStrategy: {type: OnDelete}").unwrap(),
            consumer("Job", "", "").unwrap(),
        ];
        let config = config("Secret", "shop/a");
        assert_eq!(old_data_warning(&config, &[]), None);
        assert_eq!(
            old_data_warning(&config, &consumers.each_ref()).unwrap(),
            "The new data of Secret shop/a does not restart Deployment shop/web, StatefulSet shop/web, Job shop/web. \
             A pod keeps the variables that it started with, and what it has read from its files.
Unless the same update changes the pod template, restart afterwards with
  kubectl rollout restart deployment/web statefulset/web -n shop
To have each change do that, set the option restartConsumers on the Secret.
Deployment shop/web is paused, so its pods keep the old data until you resume it with
  kubectl rollout resume deployment/web -n shop
StatefulSet shop/web has the update strategy OnDelete, so its pods keep the old data until you delete them.
Job shop/web can't be restarted. To run it with the new data, replace it, as `pulumi up --replace` does."
        );
    }
}
