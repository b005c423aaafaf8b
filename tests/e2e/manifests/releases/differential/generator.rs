//! Makes histories from `kinds.yaml` and a seed.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};
use testbed::Tool;

use super::super::job;
use super::history::{Action, Deploy, Edit, Flag, History, NAMESPACE, Step, id, text};
use crate::harness::objects::{self, With};

/// A label that the server refuses, on any kind and in any write.
pub const INVALID_LABEL: &str = "not valid";

static KINDS: LazyLock<Vec<Value>> = LazyLock::new(|| {
    let kinds = provider_core::manifest::read_value("kinds.yaml", include_str!("kinds.yaml"));
    list(&kinds.unwrap()).to_vec()
});

/// Variants that suit any kind.
static METADATA_VARIANTS: LazyLock<Value> = LazyLock::new(|| {
    json!([
        {"labels": {"tier": "web", "team": "a"}, "annotations": {"note": "before-rendering"}},
        {"labels": {"tier": ""}, "annotations": {}},
        {"labels": {"tier": null, "app.kubernetes.io/managed-by": "Tiller"}},
        {"labels": null, "annotations": {"note": null}, "creationTimestamp": null},
        {"annotations": {"helm.sh/resource-policy": "keep"}},
        {"annotations": {"helm.sh/resource-policy": "retain", "note": "other"}},
    ])
});

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Merges maps, and keeps the variant's nulls.
fn overlay(object: &mut Value, variant: &Value) {
    match (object.as_object_mut(), variant.as_object()) {
        (Some(fields), Some(variant)) => {
            for (key, value) in variant {
                overlay(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        _ => *object = variant.clone(),
    }
}

/// One object that a history's chart may have, as it is at the current step.
struct Slot {
    kind: &'static Value,
    is_in_chart: bool,
    is_in_subchart: bool,
    /// The chosen variant of each group, and last that of the metadata.
    variants: Vec<Value>,
}

impl Slot {
    fn object(&self) -> Value {
        let mut object = self.kind["base"].clone();
        self.variants.iter().for_each(|variant| overlay(&mut object, variant));
        object
    }

    fn is(&self, kind: &str) -> bool {
        self.kind["base"]["kind"] == kind
    }
}

pub struct Generator {
    random: Rng,
    helm: Tool,
}

impl Generator {
    pub fn new(helm: Tool, seed: u64) -> Self {
        let seed = seed * 2 + u64::from(helm == Tool::Helm4);
        Self { random: Rng::with_seed(seed), helm }
    }

    pub fn history(&mut self, length: usize) -> History {
        let mut slots = self.slots();
        let mut history = History {
            helm: self.helm,
            is_server_side: self.helm == Tool::Helm4 && self.chance(45),
            is_limited: self.chance(25),
            has_crds_folder: slots.iter().any(|slot| slot.is("Widget")),
            steps: Vec::new(),
        };
        let mut is_installed = false;
        for number in 1..=length {
            let mut edits = if is_installed { self.edits(&slots) } else { Vec::new() };
            let action = if is_installed && (number == length || self.chance(7)) {
                Action::Uninstall
            } else if is_installed && number > 2 && self.chance(5) {
                Action::Rollback
            } else {
                let newcomers = self.change_chart(&mut slots, is_installed);
                let mut deploy = self.deploy(&history, &slots, number);
                if let Some(&index) = newcomers.first().filter(|_| self.chance(35)) {
                    edits.push(self.stranger(slots[index].kind, &mut deploy));
                }
                Action::Deploy(deploy)
            };
            is_installed = !matches!(action, Action::Uninstall);
            history.steps.push(Step { edits, action });
        }
        history
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.random.u32(..100) < percent
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.random.usize(..choices.len())]
    }

    /// The objects of a history. Some charts have few, or none but their hooks.
    fn slots(&mut self) -> Vec<Slot> {
        let share = *self.pick(&[2, 16, 16, 16, 16, 16, 22, 22]);
        let mut slots: Vec<Slot> = Vec::new();
        for kind in KINDS.iter() {
            let is_crd_of_last =
                kind["weight"] == 0 && slots.last().is_some_and(|it| it.is("Gadget"));
            if is_crd_of_last || self.chance(share * kind["weight"].as_u64().unwrap() as u32) {
                slots.push(self.slot(kind));
            }
        }
        slots
    }

    fn slot(&mut self, kind: &'static Value) -> Slot {
        let groups = 0..=list(&kind["variants"]).len();
        let variants = groups.map(|group| self.variant(kind, group)).collect();
        Slot { kind, is_in_chart: false, is_in_subchart: self.chance(15), variants }
    }

    /// A variant from one group of a kind, which may be the empty one.
    fn variant(&mut self, kind: &Value, group: usize) -> Value {
        match kind["variants"].get(group) {
            Some(variants) if self.chance(75) => self.pick(list(variants)).clone(),
            None if self.chance(45) => json!({"metadata": self.pick(list(&METADATA_VARIANTS))}),
            _ => json!({}),
        }
    }

    /// Adds, drops and changes objects. Returns the indexes of those that it has added.
    fn change_chart(&mut self, slots: &mut [Slot], is_installed: bool) -> Vec<usize> {
        let mut newcomers = Vec::new();
        // Helm can't write a custom resource in the revision that brings its CRD.
        let has_crd = slots.iter().any(|it| it.is("CustomResourceDefinition") && it.is_in_chart);
        for (index, slot) in slots.iter_mut().enumerate() {
            let was_in_chart = slot.is_in_chart && is_installed;
            let percent = match was_in_chart {
                _ if slot.is("Gadget") && !(has_crd && is_installed) => 10,
                true if slot.is("CustomResourceDefinition") => 95,
                true => 86,
                false => 65,
            };
            slot.is_in_chart = self.chance(percent);
            if slot.is_in_chart && !was_in_chart {
                newcomers.push(index);
            }
            for group in 0..slot.variants.len() {
                if self.chance(45) {
                    slot.variants[group] = self.variant(slot.kind, group);
                }
            }
        }
        self.random.shuffle(&mut newcomers);
        newcomers
    }

    fn deploy(&mut self, history: &History, slots: &[Slot], number: usize) -> Deploy {
        let objects = |is_in_subchart| {
            let slots =
                slots.iter().filter(|it| it.is_in_chart && it.is_in_subchart == is_in_subchart);
            slots.map(Slot::object).collect()
        };
        let mut deploy = Deploy {
            templates: objects(false),
            subchart: objects(true),
            values: self.values(number),
            flags: self.flags(history),
        };
        if deploy.flags.contains(&Flag::ReuseValues) {
            // Helm would copy each null into the record of the previous revision too.
            deploy.values = json!({}).with(deploy.values);
        }
        self.add_trouble(&mut deploy, number);
        for _ in 0..*self.pick(&[0, 1, 2, 2, 3, 4]) {
            let hook = self.hook(history);
            if !deploy.templates.iter().chain(&deploy.subchart).any(|other| id(other) == id(&hook))
            {
                if self.chance(15) { &mut deploy.subchart } else { &mut deploy.templates }
                    .push(hook);
            }
        }
        deploy
    }

    /// They have the step's number, so that each step is a change.
    fn values(&mut self, number: usize) -> Value {
        let choices = [
            json!({}),
            json!({"nested": {"a": null, "c": 3}, "list": []}),
            json!({"nested": {}, "text": "", "global": {"region": "eu"}}),
            json!({"text": null, "list": [1.5, {"a": false}], "sub": {"own": 2}}),
            json!({"big": 12_345_678, "sub": {"enabled": true, "own": null}}),
        ];
        let mut values = self.pick(&choices).clone();
        values["step"] = number.into();
        if self.chance(10) {
            values["sub"]["enabled"] = false.into();
        }
        values
    }

    fn flags(&mut self, history: &History) -> Vec<Flag> {
        let chances = [
            (Flag::Atomic, 25),
            (Flag::CleanupOnFail, 25),
            (Flag::Force, if history.is_server_side { 1 } else { 7 }),
            (Flag::MaxHistory, 25),
            (Flag::NoHooks, 4),
            (Flag::PostRenderer, 15),
            (Flag::ReuseValues, 8),
            (Flag::TakeOwnership, 25),
            (Flag::HelmsTurn, 6),
        ];
        let chosen = chances.into_iter().filter(|(_, percent)| self.chance(*percent));
        chosen.map(|(flag, _)| flag).collect()
    }

    /// What is in a chart for one step only, since it may make every step fail that has it.
    fn add_trouble(&mut self, deploy: &mut Deploy, number: usize) {
        let extra = objects::config_map(&format!("extra-{number}"), json!({"a": "b"}));
        let count = deploy.templates.len();
        match self.random.u32(..100) {
            0..12 if count > 0 => {
                let invalid = json!({"metadata": {"labels": {"trouble": INVALID_LABEL}}});
                overlay(&mut deploy.templates[self.random.usize(..count)], &invalid);
            }
            12..22 => {
                let exported = json!({
                    "metadata": {
                        "resourceVersion": "12", "generation": 3, "creationTimestamp": "2020-01-01T00:00:00Z",
                        "uid": "3f0e5b1c-7a55-4e0b-9d58-2b1f6f0c8a11", "selfLink": "/exported",
                    },
                });
                if count > 0 && self.chance(25) {
                    overlay(&mut deploy.templates[self.random.usize(..count)], &exported);
                } else {
                    deploy.templates.push(extra.with(exported));
                }
            }
            22..26 => {
                let service =
                    objects::service("unready").with(json!({"spec": {"type": "LoadBalancer"}}));
                deploy.templates.push(service.annotated("testbed/load-balancer", "never"));
                // Helm's short timeout would also hold for hooks and for a rollback.
                deploy.flags.retain(|flag| *flag != Flag::Atomic);
                deploy.flags.extend([Flag::Unready, Flag::NoHooks]);
            }
            26..28 => {
                deploy.templates.extend([extra.clone(), extra.with(json!({"data": {"a": "c"}}))])
            }
            28..30 => {
                let metadata = json!({"name": null, "generateName": "generated-"});
                deploy.templates.push(extra.with(json!({"metadata": metadata})));
            }
            30..34 => {
                deploy.templates.push(json!({"apiVersion": "v1", "kind": "List", "items": [extra]}))
            }
            _ => {}
        }
    }

    fn hook(&mut self, history: &History) -> Value {
        let name = format!("hook-{}", self.pick(&["a", "b"]));
        let revision = json!({"revision": "THE-REVISION"});
        let pod = |name: &str, image| {
            let pod = objects::template(name, image).with(objects::object("v1", "Pod", name));
            pod.with(
                json!({"spec": {"restartPolicy": "Never", "automountServiceAccountToken": false}}),
            )
        };
        let group = format!("{NAMESPACE}.example.com");
        let hook = match self.random.u32(..100) {
            0..12 => pod("hook-passes", "testbed/complete"),
            12..21 => pod("hook-fails", "testbed/crash"),
            21..26 => job("hook-passes", "testbed/complete"),
            26..29 => job("hook-fails", "testbed/crash"),
            29..32 => objects::config_map("hook-refused", revision)
                .with(json!({"metadata": {"labels": {"trouble": INVALID_LABEL}}})),
            32..34 => objects::crd(&group, "Hook-Thing")
                .with(json!({"spec": {"names": {"kind": "Thing"}}})),
            34..36 => objects::config_map("", revision)
                .with(json!({"metadata": {"generateName": "hook-generated-"}})),
            36..46 if history.has_crds_folder => {
                objects::object(&format!("{group}/v1"), "Widget", &name)
                    .with(json!({"spec": revision}))
            }
            46..58 => objects::object("v1", "ServiceAccount", &name),
            _ => objects::config_map(&name, revision),
        };
        let annotations = json!({
            "helm.sh/hook": self.events(&hook),
            "helm.sh/hook-weight": self.pick(&[None, None, Some("-5"), Some("0"), Some("2"), Some("10"), Some("heavy")]),
            "helm.sh/hook-delete-policy": self.pick(&[
                None,
                None,
                Some("before-hook-creation"),
                Some("before-hook-creation,hook-succeeded"),
                Some("before-hook-creation, Hook-Failed"),
                Some("hook-succeeded,hook-failed"),
                Some("hook-succeeded"),
                Some("hook-failed"),
            ]),
        });
        hook.with(json!({"metadata": {"annotations": annotations}}))
    }

    /// A hook that fails has few events, so that most operations get past their hooks.
    fn events(&mut self, hook: &Value) -> String {
        let fails = ["hook-fails", "hook-refused"].contains(&text(&hook["metadata"]["name"]));
        let mut events = Vec::new();
        for when in ["pre", "post"] {
            for operation in ["install", "upgrade", "rollback", "delete"] {
                let is_of_deploy = ["install", "upgrade"].contains(&operation);
                if self.chance(if fails && !is_of_deploy { 15 } else { 42 }) {
                    events.push(format!("{when}-{operation}"));
                }
            }
        }
        if events.is_empty() || self.chance(8) {
            events.push(
                self.pick(&["test", "crd-install", " Post-Upgrade", "pre-upgrade"]).to_string(),
            );
        }
        events.join(",")
    }

    /// What people and controllers do to the objects that the chart has now.
    fn edits(&mut self, slots: &[Slot]) -> Vec<Edit> {
        let mut edits = Vec::new();
        for slot in slots.iter().filter(|slot| slot.is_in_chart) {
            let object = slot.kind["base"].clone();
            let own_edits = list(&slot.kind["edits"]);
            let patch = match self.random.u32(..100) {
                0..30 if !own_edits.is_empty() => self.pick(own_edits).clone(),
                30..38 => {
                    let group = self.random.usize(..slot.variants.len());
                    self.variant(slot.kind, group)
                }
                38..44 => {
                    json!({"metadata": {"labels": {"theirs": "x"}, "annotations": {"theirs": "x"}}})
                }
                44..49 if !slot.is("CustomResourceDefinition") => {
                    edits.push(Edit::Delete(object));
                    continue;
                }
                49..53 if slot.is("Deployment") => {
                    edits.push(Edit::Scale(object));
                    continue;
                }
                _ => continue,
            };
            let manager = *self.pick(&["kubectl-edit", "controller"]);
            edits.push(Edit::Patch { object, manager, patch });
        }
        edits
    }

    /// An object that is there before the chart has it: another's, or one with the release's marks.
    fn stranger(&mut self, kind: &'static Value, deploy: &mut Deploy) -> Edit {
        let mut object = self.slot(kind).object();
        if self.chance(30) {
            let marks = json!({"metadata": {
                "labels": {"app.kubernetes.io/managed-by": "Helm"},
                "annotations": {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": NAMESPACE},
            }});
            overlay(&mut object, &marks);
        } else if self.chance(85) && !deploy.flags.contains(&Flag::TakeOwnership) {
            deploy.flags.push(Flag::TakeOwnership);
        }
        Edit::Create(object)
    }
}
