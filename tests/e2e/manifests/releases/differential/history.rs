//! A history: what happens to one release, step by step.

use std::fmt;

use serde_json::Value;
use testbed::Tool;

/// Stands for the release's namespace in charts, in edits and in what is compared.
pub const NAMESPACE: &str = "the-namespace";

#[derive(Clone)]
pub struct History {
    pub helm: Tool,
    /// Whether Helm 4 makes each install on both sides, with server-side apply.
    pub is_server_side: bool,
    /// Whether both sides have only the rights that Helm needs.
    pub is_limited: bool,
    /// Whether the chart has the Widget's CRD in `crds/`.
    pub has_crds_folder: bool,
    pub steps: Vec<Step>,
}

/// Each step has its whole chart, so any of them can be left out.
#[derive(Clone)]
pub struct Step {
    /// What others do to the cluster before the action.
    pub edits: Vec<Edit>,
    pub action: Action,
}

#[derive(Clone)]
pub enum Action {
    /// `pulumi up`, or `helm upgrade --install`.
    Deploy(Deploy),
    /// `helm rollback` on both sides, which shows that Helm can use our records.
    Rollback,
    /// `pulumi destroy`, or `helm uninstall`.
    Uninstall,
}

#[derive(Clone)]
pub struct Deploy {
    /// The chart's own objects and hooks.
    pub templates: Vec<Value>,
    /// Those of its subchart, which the values can turn off.
    pub subchart: Vec<Value>,
    pub values: Value,
    pub flags: Vec<Flag>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Atomic,
    CleanupOnFail,
    Force,
    MaxHistory,
    NoHooks,
    PostRenderer,
    ReuseValues,
    TakeOwnership,
    /// The chart has a Service that never gets ready, so the wait fails.
    Unready,
    /// Helm takes this step on our side too.
    HelmsTurn,
}

#[derive(Clone)]
pub enum Edit {
    /// A strategic merge patch, or for a custom resource a merge patch.
    Patch {
        object: Value,
        manager: &'static str,
        patch: Value,
    },
    /// An autoscaler sets the replicas.
    Scale(Value),
    Delete(Value),
    /// Somebody creates an object that the chart is about to have.
    Create(Value),
}

impl Step {
    pub fn deploy(&self) -> Option<&Deploy> {
        match &self.action {
            Action::Deploy(deploy) => Some(deploy),
            Action::Rollback | Action::Uninstall => None,
        }
    }

    pub fn has(&self, flag: Flag) -> bool {
        self.deploy().is_some_and(|deploy| deploy.flags.contains(&flag))
    }

    /// The objects and hooks of the step's chart and subchart.
    pub fn objects(&self) -> impl Iterator<Item = &Value> {
        self.deploy().into_iter().flat_map(|deploy| deploy.templates.iter().chain(&deploy.subchart))
    }
}

impl Edit {
    pub fn object(&self) -> &Value {
        match self {
            Self::Patch { object, .. }
            | Self::Scale(object)
            | Self::Delete(object)
            | Self::Create(object) => object,
        }
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The kind and the name of an object. For a generated name, it has the prefix.
pub fn id(object: &Value) -> String {
    let metadata = &object["metadata"];
    let name = metadata.get("generateName").unwrap_or(&metadata["name"]);
    format!("{} {}", text(&object["kind"]), text(name))
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { helm, is_server_side, is_limited, has_crds_folder, steps } = self;
        writeln!(
            f,
            "{helm:?}, server-side: {is_server_side}, limited rights: {is_limited}, crds/: {has_crds_folder}"
        )?;
        for (index, step) in steps.iter().enumerate() {
            for edit in &step.edits {
                let id = id(edit.object());
                match edit {
                    Edit::Patch { manager, patch, .. } => {
                        writeln!(f, "   {manager} patches {id}: {patch}")?
                    }
                    Edit::Scale(_) => writeln!(f, "   an autoscaler scales {id}")?,
                    Edit::Delete(_) => writeln!(f, "   somebody deletes {id}")?,
                    Edit::Create(object) => writeln!(f, "   somebody creates {object}")?,
                }
            }
            write!(f, "{}. ", index + 1)?;
            match &step.action {
                Action::Rollback => writeln!(f, "helm rollback")?,
                Action::Uninstall => writeln!(f, "uninstall")?,
                Action::Deploy(Deploy { templates, subchart, values, flags }) => {
                    writeln!(f, "deploy with {flags:?} and the values {values}")?;
                    for object in templates {
                        writeln!(f, "     {object}")?;
                    }
                    for object in subchart {
                        writeln!(f, "     in the subchart: {object}")?;
                    }
                }
            }
        }
        Ok(())
    }
}
