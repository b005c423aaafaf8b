//! One case on its way through its steps, and what must hold after each.

use serde_json::{Value, json};
use testbed::Bed;

use super::generator::{Case, Choices, Mode, Step, place};
use crate::harness::objects::{self, With};
use crate::harness::{Change, Failure, Provider, Resource, State, reveal};

const JSON: &str = "application/json";
const APPLY: &str = "application/apply-patch+yaml";

pub struct Plugins {
    pub server_side: Provider,
    pub client_side: Provider,
}

/// Where an object is.
struct Address {
    name: String,
    collection: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Twin {
    Due,
    Applied,
    Refused,
    /// We have done what kubectl refuses, such as removing a default that was in the way.
    Lost,
}

pub struct Trial<'a> {
    case: &'a Case,
    bed: &'a Bed,
    pub mode: Mode,
    ours: Address,
    twins: Address,
    twin: Twin,
    state: Option<State>,
    /// What the last `up` that succeeded had.
    deployed: Choices,
    /// `None` between steps.
    program: Option<Choices>,
    is_edited_by_hand: bool,
    is_over: bool,
    pub outcomes: Vec<&'static str>,
    pub fault: Option<String>,
}

macro_rules! ensure {
    ($holds:expr, $($fault:tt)*) => {
        if !$holds {
            return Err(format!($($fault)*));
        }
    };
}

impl<'a> Trial<'a> {
    pub fn new(case: &'a Case, bed: &'a Bed, twins: &Bed, name: &str) -> Self {
        let address = |bed: &Bed| {
            let collection =
                bed.client().collection(case.kind.api_version(), case.kind.name(), &bed.namespace);
            let collection = collection.unwrap();
            // Without a namespace, only the name keeps the two apart.
            let suffix = if collection.contains("/namespaces/") { "" } else { &bed.namespace };
            Address { name: format!("{name}{suffix}"), collection }
        };
        Self {
            case,
            bed,
            mode: case.mode,
            ours: address(bed),
            twins: address(twins),
            twin: Twin::Applied,
            state: None,
            deployed: Choices::new(),
            program: None,
            is_edited_by_hand: false,
            is_over: false,
            outcomes: Vec::new(),
            fault: None,
        }
    }

    /// Makes the step's edit, to the program or to both objects.
    pub fn begin(&mut self, step: usize) {
        let Some(step) =
            self.case.steps.get(step).filter(|_| self.fault.is_none() && !self.is_over)
        else {
            return;
        };
        let (kind, mut program) = (&self.case.kind, self.deployed.clone());
        self.is_edited_by_hand = false;
        if self.mode == Mode::Patch && self.read(&self.ours).is_none() {
            self.apply_to_both("owner", kind.base.clone());
        }
        match step {
            Step::Edit(edits) => edits.iter().for_each(|(path, value)| match value {
                Some(value) => drop(program.insert(path.clone(), value.clone())),
                None => drop(program.remove(path)),
            }),
            _ if self.state.is_none() => return,
            Step::ByHand(path, value) => {
                // A Patch takes nothing back from kubectl.
                let is_declared = program.get(path).is_some_and(|it| kind.is_owned_whole(path, it));
                if self.mode == Mode::Patch || !is_declared || !kind.is_owned_whole(path, value) {
                    return;
                }
                self.is_edited_by_hand = true;
                for address in [&self.ours, &self.twins] {
                    let Some(mut object) = self.read(address) else { continue };
                    *place(&mut object, path) = value.clone();
                    self.send("PUT", address, "fieldManager=kubectl-edit", JSON, &object);
                }
            }
            Step::ByController => {
                // kubectl's client-side apply replaces a custom resource's lists, and we merge them by their keys.
                let is_comparable = !kind.is_custom() || self.mode != Mode::ClientSide;
                let theirs = Some(kind.theirs.clone()).filter(|it| it.is_object() && is_comparable);
                let label = json!({"metadata": {"labels": {"theirs": "kept"}}});
                self.apply_to_both("controller", theirs.unwrap_or(json!({})).with(label));
            }
            Step::ToServerSide => self.mode = Mode::ServerSide,
        }
        // For a null in the place of an object, kubectl's server-side apply keeps the object's defaults.
        let was_object = |path: &String| self.deployed.get(path).is_some_and(Value::is_object);
        if matches!(self.mode, Mode::Imported | Mode::Patch)
            && program.iter().any(|(path, it)| it.is_null() && was_object(path))
        {
            self.twin = Twin::Lost;
        }
        // kubectl's client-side apply folds two ports of one number into one.
        let repeats_port = |ports: &Value| {
            ["containerPort", "port"]
                .iter()
                .any(|key| !ports[0][key].is_null() && ports[0][key] == ports[1][key])
        };
        if self.case.mode == Mode::ClientSide && program.values().any(repeats_port) {
            self.twin = Twin::Lost;
        }
        self.program = Some(program);
        if self.twin != Twin::Lost {
            self.twin = Twin::Due;
        }
    }

    pub fn twin_to_apply(&self) -> Option<Value> {
        Some(self.object(self.program.as_ref().filter(|_| self.twin == Twin::Due)?, &self.twins))
    }

    pub fn note_twin(&mut self, is_applied: bool) {
        self.twin = if is_applied { Twin::Applied } else { Twin::Refused };
    }

    pub fn deploy(&mut self, previews: &Plugins, updates: &Plugins) {
        let Some(program) = self.program.clone() else { return };
        match self.try_deploy(&program, previews, updates) {
            Ok("refused") => (self.program, _) = (None, self.outcomes.push("refused")),
            Ok(outcome) => (self.deployed, _) = (program, self.outcomes.push(outcome)),
            Err(fault) => (self.program, self.fault) = (None, Some(fault)),
        }
    }

    fn try_deploy(
        &mut self,
        program: &Choices,
        previews: &Plugins,
        updates: &Plugins,
    ) -> Result<&'static str, String> {
        let (object, resource) = (self.object(program, &self.ours), self.resource(updates));
        let is_import = self.mode == Mode::Imported && self.state.is_none();
        if is_import {
            let path = format!("{}?fieldManager=helm", self.ours.collection);
            if self.bed.client().post(&path, &object).status >= 300 {
                return Ok("refused");
            }
            let namespace = self
                .ours
                .collection
                .contains("/namespaces/")
                .then(|| format!("{}/", self.bed.namespace));
            resource
                .import(&(namespace.unwrap_or_default() + &self.ours.name))
                .map_err(describe)?;
        }
        if self.is_edited_by_hand {
            resource.refresh().map_err(describe)?;
        }
        let before = self.read(&self.ours);
        let previewed =
            resource.on(previews.of(self.mode)).preview(object.clone()).map(|(change, _)| change);
        ensure!(self.read(&self.ours) == before, "the preview wrote");
        let needs_verdict = self.mode != Mode::Patch
            && !matches!(previewed, Ok(Change::Same | Change::Create | Change::Update));
        let verdict = needs_verdict.then(|| self.ask_server(&object, before.as_ref()));
        let done = resource.up(object.clone());
        self.state = resource.tracked();
        let after = self.read(&self.ours);
        ensure!(
            previewed.as_ref().ok() == done.as_ref().ok(),
            "previewed {previewed:?}, but did {done:?}"
        );

        let is_same_object = before.as_ref().is_none_or(|it| {
            Some(&it["metadata"]["uid"]) == after.as_ref().map(|it| &it["metadata"]["uid"])
        });
        ensure!(
            is_same_object != matches!(done, Ok(Change::Replace)),
            "{done:?} of {before:?} left {after:?}"
        );
        let (is_valid, is_taken_in_place) = verdict.unwrap_or_default();
        match done {
            Err(failure) => {
                ensure!(self.twin != Twin::Applied, "kubectl applied what we refuse: {failure:?}");
                ensure!(
                    before.map(essence) == after.map(essence),
                    "a failed update changed the object"
                );
                let is_explained = is_taken_in_place
                    || ["replaceOnChanges", "conflicts with"]
                        .iter()
                        .any(|it| failure.message.contains(it));
                ensure!(
                    !is_valid || is_explained,
                    "a valid object was neither applied nor replaced: {failure:?}"
                );
                // An edit by hand that can't be undone would fail every later step.
                if self.is_edited_by_hand {
                    self.is_over = true;
                }
                Ok("refused")
            }
            Ok(Change::Replace) => {
                ensure!(is_valid, "replaced for an invalid object");
                let is_in_place = is_taken_in_place || self.twin == Twin::Applied;
                ensure!(
                    !is_in_place || self.is_replaced_by_policy(program),
                    "replaced for what the server takes in place"
                );
                self.bed.client().request("DELETE", &self.twins.deletion(), None);
                self.twin = Twin::Due;
                Ok("replaced")
            }
            Ok(change) => {
                ensure!(
                    !is_import || change == Change::Same,
                    "the import of {object} was followed by {change:?}"
                );
                Ok(match change {
                    _ if is_import => "imported",
                    Change::Create => "created",
                    Change::Same => "unchanged",
                    _ if self.is_edited_by_hand => "put back",
                    _ => "updated",
                })
            }
        }
    }

    /// Whether the server takes the object as a new one, and whether it takes it in place of the `live` one.
    fn ask_server(&self, object: &Value, live: Option<&Value>) -> (bool, bool) {
        let mut renamed = object.clone();
        renamed["metadata"]["name"] = format!("new-{}", self.ours.name).into();
        let created =
            self.bed.client().post(&format!("{}?dryRun=All", self.ours.collection), &renamed);
        let mut whole = object.clone();
        whole["metadata"]["resourceVersion"] =
            live.map(|it| it["metadata"]["resourceVersion"].clone()).into();
        (
            created.status < 300,
            live.is_some() && self.send("PUT", &self.ours, "dryRun=All", JSON, &whole),
        )
    }

    fn is_replaced_by_policy(&self, program: &Choices) -> bool {
        let paths = program.keys().chain(self.deployed.keys());
        let mut edited = paths.filter(|path| {
            self.is_edited_by_hand || program.get(*path) != self.deployed.get(*path)
        });
        edited.any(|path| match self.case.kind.name() {
            "ConfigMap" | "Secret" => path.starts_with("data/") || path.starts_with("binaryData/"),
            "Pod" => path.starts_with("spec/containers/"),
            // The server takes the update, and leaves the Service headless.
            "Service" => {
                path == "spec/clusterIP" && self.deployed.get(path).is_some_and(|it| it == "None")
            }
            _ => false,
        })
    }

    /// `plain` are the plugins without `compactState`, if the others have it.
    pub fn compare(&mut self, updates: &Plugins, plain: Option<&Plugins>) {
        let Some(program) = self.program.take() else { return };
        let round_trip = |trial: &mut Self| {
            plain.map_or(Ok(()), |plain| trial.turn_off_and_on(&program, updates, plain))
        };
        self.fault = self.try_compare(&program, updates).and_then(|()| round_trip(self)).err();
    }

    fn turn_off_and_on(
        &mut self,
        program: &Choices,
        compact: &Plugins,
        plain: &Plugins,
    ) -> Result<(), String> {
        let (object, resource) = (self.object(program, &self.ours), self.resource(compact));
        let (live, before) = (self.read(&self.ours), resource.state());
        let entries = |object: &Value| reveal(&object["metadata"]["managedFields"]);
        ensure!(entries(&before.outputs).is_null(), "the state is not compact: {before:?}");
        resource.on(plain.of(self.mode)).up(object.clone()).map_err(describe)?;
        let outputs = resource.state().outputs;
        // Entries that name a secret key are whole only in an output of their own.
        let stored = outputs.get("__secretManagers").map_or_else(|| entries(&outputs), reveal);
        ensure!(Some(stored) == live.as_ref().map(entries), "turning it off left {outputs}");
        resource.up(object).map_err(describe)?;
        let is_imported = !before.outputs["__imported"].is_null();
        ensure!(
            is_imported || resource.state() == before,
            "{before:?} became {:?}",
            resource.state()
        );
        ensure!(self.read(&self.ours) == live, "turning it off or on wrote");
        self.state = resource.tracked();
        Ok(())
    }

    fn try_compare(&mut self, program: &Choices, updates: &Plugins) -> Result<(), String> {
        let (object, resource) = (self.object(program, &self.ours), self.resource(updates));
        let live = self.read(&self.ours).ok_or("the object is missing")?;
        let again = resource.diff(object.clone()).map_err(describe)?;
        ensure!(again.change == Change::Same, "a second up would do {again:?}");
        resource.up(object.clone()).map_err(describe)?;
        let drift = resource.refresh().map_err(describe)?.ok_or("a refresh lost the object")?;
        ensure!(drift.change == Change::Same, "a refresh shows {drift:?}");
        let again = resource.up(object).map_err(describe)?;
        ensure!(again == Change::Same, "after a refresh, a second up did {again:?}");
        ensure!(self.read(&self.ours).as_ref() == Some(&live), "a second up wrote");
        self.state = resource.tracked();

        if self.twin != Twin::Applied {
            self.twin = Twin::Lost;
            return Ok(());
        }
        let (ours, twins) =
            (essence(live), essence(self.read(&self.twins).ok_or("the twin is missing")?));
        // A merge patch can't set a null, and kubectl's first server-side apply does.
        let is_merged = self.case.mode == Mode::ClientSide;
        let [ours, twins] = [ours, twins].map(|it| if is_merged { json!({}).with(it) } else { it });
        let [lacks, has] = [(&ours, &twins), (&twins, &ours)]
            .map(|(from, to)| provider_core::resource::three_way::patch(from, to));
        ensure!(ours == twins, "we left {has}, and kubectl {lacks}");
        Ok(())
    }

    pub fn clean_up(&mut self) {
        for address in [&self.ours, &self.twins] {
            self.bed.client().request("DELETE", &address.deletion(), None);
        }
    }

    fn resource(&self, plugins: &Plugins) -> Resource {
        let suffix = if self.mode == Mode::Patch { "Patch" } else { "" };
        let token = objects::token(&self.case.kind.base).unwrap() + suffix;
        let resource = plugins.of(self.mode).resource(&self.ours.name).with_token(&token);
        resource.set_state(self.state.clone());
        resource
    }

    fn object(&self, choices: &Choices, address: &Address) -> Value {
        let mut object = self.case.kind.object(choices, self.mode == Mode::Patch);
        object["metadata"]["name"] = address.name.as_str().into();
        // With the last label, kubectl's client-side apply would remove those of others too.
        if self.case.mode == Mode::ClientSide {
            object["metadata"]["labels"]["always"] = "there".into();
        }
        object
    }

    fn read(&self, address: &Address) -> Option<Value> {
        self.bed.client().get(&format!("{}/{}", address.collection, address.name))
    }

    fn apply_to_both(&self, manager: &str, fields: Value) {
        for address in [&self.ours, &self.twins] {
            let identity =
                objects::object(self.case.kind.api_version(), self.case.kind.name(), &address.name);
            self.send(
                "PATCH",
                address,
                &format!("fieldManager={manager}"),
                APPLY,
                &fields.clone().with(identity),
            );
        }
    }

    fn send(
        &self,
        method: &str,
        address: &Address,
        query: &str,
        media: &str,
        body: &Value,
    ) -> bool {
        let path = format!("{}/{}?{query}", address.collection, address.name);
        self.bed.client().request(method, &path, Some((media, body))).status < 300
    }
}

impl Address {
    fn deletion(&self) -> String {
        format!("{}/{}?propagationPolicy=Background", self.collection, self.name)
    }
}

impl Plugins {
    fn of(&self, mode: Mode) -> &Provider {
        if mode == Mode::ClientSide { &self.client_side } else { &self.server_side }
    }
}

fn describe(failure: Failure) -> String {
    format!("{failure:?}")
}

/// An object without what the server chooses for each one anew, and without the marks of who applied it.
fn essence(mut object: Value) -> Value {
    fn blank(value: &mut Value) {
        const CHOSEN: [&str; 4] = ["clusterIP", "clusterIPs", "nodePort", "healthCheckNodePort"];
        match value {
            Value::Array(items) => items.iter_mut().for_each(blank),
            Value::Object(fields) => fields.retain(|key, field| {
                blank(field);
                if key.ends_with("controller-uid")
                    || CHOSEN.contains(&key.as_str()) && field != "None"
                {
                    *field = "chosen".into();
                }
                let is_mark =
                    key.ends_with("/managed-by") || key.ends_with("/last-applied-configuration");
                let is_empty =
                    ["labels", "annotations"].contains(&key.as_str()) && *field == json!({});
                !is_mark && !is_empty
            }),
            _ => {}
        }
    }
    let metadata = object["metadata"].take();
    object["metadata"] =
        json!({"labels": metadata["labels"], "annotations": metadata["annotations"]});
    object["metadata"].as_object_mut().unwrap().retain(|_, field| !field.is_null());
    object["status"] = Value::Null;
    blank(&mut object);
    object
}
