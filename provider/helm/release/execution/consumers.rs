//! Gets the new data of a release's ConfigMaps and Secrets to the workloads that use them.

use std::collections::HashSet;

use jiff::Timestamp;
use k8s::object::{Json, Object, ObjectRef};
use provider_core::options::Options;
use provider_core::rollout::consumer::{has_other_data, is_config};
use provider_core::rollout::replaces_all_pods;

use super::Failure;
use super::execution::{Awaited, Execution};
use super::members::Member;
use crate::object::Consumers;

impl Execution<'_> {
    /// Says what [`Execution::restart_consumers`] will do.
    pub async fn announce_restarts(&self) {
        for config in self.with_new_data() {
            self.announce(config).await;
        }
    }

    async fn announce(&self, Member { object: config, options, .. }: &Member) {
        let is_covered = &|workload: &ObjectRef| {
            self.with_manifests().any(|(member, earlier)| {
                let is_other =
                    |it: &&Json| it["spec"]["template"] != member.json["spec"]["template"];
                member.object.key() == workload.key()
                    && (earlier.is_empty()
                        || earlier.iter().any(is_other)
                        || self.release.is_on("recreatePods"))
            })
        };
        let call = &self.release.for_one_step();
        Consumers { context: self.release.objects(call), config, options, is_covered }
            .announce(&[])
            .await;
    }

    /// Restarts or names the consumers, after the writes. Gives those to wait for.
    pub async fn restart_consumers(&self) -> Result<Vec<Awaited>, Failure> {
        let (release, since) = (self.release, Timestamp::now());
        let rolling = self.written().filter(|(_, it)| {
            let has_new_pods = |before| replaces_all_pods(before, &it.after);
            it.before.as_ref().is_none_or(has_new_pods) || release.is_on("recreatePods")
        });
        let rolling: HashSet<_> = rolling.map(|(member, _)| member.object.key()).collect();
        let (call, mut awaited) = (&release.for_one_step(), Vec::<Awaited>::new());
        let is_covered = &|workload: &ObjectRef| rolling.contains(&workload.key());
        for member in self.with_new_data() {
            if !member.options.restart_consumers {
                self.announce(member).await;
                continue;
            }
            // A Release waits for no ConfigMap to be ready, so only this tells whether `skipAwait` is set.
            let options =
                &Options { skip_await: !member.awaits_deletion, ..member.options.clone() };
            let consumers = Consumers {
                context: release.objects(call),
                config: &member.object,
                options,
                is_covered,
            };
            for (resource, live, options) in consumers.restart(since).await?.workloads {
                let own = self.written().find(|(_, it)| it.after.uid() == live.uid());
                if !awaited.iter().any(|(_, other, _)| other.uid() == live.uid()) {
                    awaited.push((
                        resource,
                        live,
                        own.map_or(options, |(it, _)| it.options.clone()),
                    ));
                }
            }
        }
        Ok(awaited)
    }

    /// The manifests decide, so that an upgrade after one that has failed finishes its restarts.
    fn with_new_data(&self) -> Vec<&Member> {
        let configs = self.with_manifests().filter(|(member, _)| is_config(&member.object.gvk));
        let changed = configs.filter(|(member, earlier)| {
            earlier
                .iter()
                .any(|it| has_other_data(&(*it).clone().into(), &member.json.clone().into()))
        });
        changed.map(|(member, _)| member).collect()
    }
}
