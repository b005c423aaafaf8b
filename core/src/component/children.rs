//! Gives a component's children their names, default namespace, options and dependencies.

use std::collections::hash_map::{Entry, HashMap};

use super::draft::Draft;
use super::json::known_json;
use super::scopes::Scopes;
use crate::config::Config;
use crate::manifest::order::{self, Member, Outline, Stage};
use crate::options::{ANNOTATION_PREFIX, Definition, Layer, Options};
use crate::pulumi::findings::Findings;
use crate::pulumi::token;
use crate::pulumi::value::Value;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, ObjectRef};

pub struct Settings<'a> {
    /// The `resourcePrefix`, which goes before each child's name.
    pub prefix: &'a str,
    /// For objects of namespaced kinds that have none.
    pub namespace: &'a str,
    pub scopes: &'a Scopes,
    /// The component's options, by name.
    pub options: &'a Value,
    pub config: &'a Config,
}

#[derive(Debug)]
pub struct Child {
    pub token: String,
    pub name: String,
    /// The tokens that the same object may have had before, under another API version.
    pub aliases: Vec<String>,
    pub inputs: Value,
    pub retain_on_delete: bool,
    /// The siblings that it depends on, by index.
    pub needs: Vec<usize>,
    /// Whether its create may hold one of the engine's workers for long.
    pub is_slow: bool,
}

#[derive(Debug, Default)]
pub struct Children {
    pub members: Vec<Child>,
    /// The order of the `resources` output, by index.
    pub listing: Vec<usize>,
}

/// Returns no children if `findings` has any failure, whether from this call or from before it.
pub fn children(drafts: Vec<Draft>, settings: &Settings<'_>, findings: &mut Findings) -> Children {
    let mut drafts = identify_all(drafts, settings, findings);
    for (_, draft) in &mut drafts {
        prepare_inputs(draft, settings.options);
    }
    let objects: Vec<_> =
        drafts.iter().map(|(_, draft)| Outline::of(&known_json(&draft.object))).collect();
    let members: Vec<_> = (drafts.iter().zip(&objects))
        .map(|((id, draft), object)| {
            // The child's own Check reports bad options.
            let options = settings.config.options_for(&draft.object, &mut Findings::default());
            let waits =
                !options.wait_for.is_empty() || options.await_all && !kinds::is_built_in(&id.gvk);
            Member { object, stage: draft.stage, has_own_wait: waits && !options.skip_await }
        })
        .collect();
    let plan = match order::plan(&members) {
        Ok(plan) if findings.failures.is_empty() => plan,
        Ok(_) => return Children::default(),
        Err(error) => {
            findings.fail(drafts[error.member].1.origin.to_string(), error.problem);
            return Children::default();
        }
    };

    let child = |(((id, draft), needs), member): (((ObjectRef, Draft), _), &Member)| Child {
        token: token::of(&id.gvk),
        aliases: settings.scopes.other_versions(&id.gvk).iter().map(token::of).collect(),
        name: if settings.prefix.is_empty() {
            id.id()
        } else {
            format!("{}:{}", settings.prefix, id.id())
        },
        is_slow: member.has_own_wait
            || member.object.is_workload()
            || waits_for_address(&draft.object),
        inputs: draft.object,
        retain_on_delete: draft.retain_on_delete,
        needs,
    };
    Children {
        members: drafts.into_iter().zip(plan.needs).zip(&members).map(child).collect(),
        listing: plan.listing,
    }
}

/// Whether the object waits for a load balancer's address. The controller that assigns it may be a sibling.
fn waits_for_address(object: &Value) -> bool {
    match object.get("kind").as_str() {
        Some("Service") => object.at(&["spec", "type"]).as_str() == Some("LoadBalancer"),
        kind => kind == Some("Ingress"),
    }
}

/// Gives each object its namespace. Of several with one identity, the last wins.
fn identify_all(
    drafts: Vec<Draft>,
    settings: &Settings<'_>,
    findings: &mut Findings,
) -> Vec<(ObjectRef, Draft)> {
    let mut kept: Vec<(ObjectRef, Draft)> = Vec::with_capacity(drafts.len());
    let mut positions = HashMap::new();
    for mut draft in drafts {
        let mut id = match identify(&draft) {
            Ok(id) => id,
            Err(error) => {
                findings.fail(draft.origin.to_string(), error.to_string());
                continue;
            }
        };
        draft.object.set(&["apiVersion"], id.gvk.api_version().into());
        match (&id.namespace, settings.scopes.get(&id.gvk)) {
            (None, Some(Scope::Namespaced)) => {
                draft.object.set(&["metadata", "namespace"], settings.namespace.into());
                id.namespace = Some(settings.namespace.into());
            }
            (None, None) => findings.warn(format!(
                "{}: {id} gets no default namespace, because neither this component nor the cluster has \
                 its CRD. If the kind is namespaced, set metadata.namespace, or its Pulumi name will \
                 change once the CRD exists.",
                draft.origin
            )),
            _ => {}
        }
        match positions.entry(id.key()) {
            Entry::Vacant(position) => {
                position.insert(kept.len());
                kept.push((id, draft));
            }
            Entry::Occupied(position) => {
                let earlier = &mut kept[*position.get()];
                if earlier.1.object != draft.object {
                    findings.warn(format!(
                        "{}: {id} is declared twice, and this declaration replaces the one from {}.",
                        draft.origin, earlier.1.origin
                    ));
                }
                *earlier = (id, draft);
            }
        }
    }
    kept
}

/// Why an object has no identity from which to make a URN.
#[derive(Debug, thiserror::Error)]
enum IdentityError {
    #[error("an object needs both apiVersion and kind")]
    NoGvk,
    #[error("{:?} is not an apiVersion and a kind, such as \"apps/v1 Deployment\"", .0.to_string())]
    InvalidGvk(Gvk),
    #[error("metadata.{field} of this {kind} is not text; put it in quotes")]
    NotText { field: &'static str, kind: String },
    #[error("this {kind} needs a metadata.name, from which its Pulumi name is made")]
    NoName { kind: String },
}

fn identify(draft: &Draft) -> Result<ObjectRef, IdentityError> {
    let gvk = draft.gvk().ok_or(IdentityError::NoGvk)?;
    if gvk.version.is_empty()
        || gvk.version.contains('/')
        || token::of(&gvk).matches(':').count() != 2
    {
        return Err(IdentityError::InvalidGvk(gvk));
    }
    let metadata = |field| match draft.object.at(&["metadata", field]) {
        value if value.is_null() || value.as_str().is_some() => Ok(value.text().map(String::from)),
        _ => Err(IdentityError::NotText { field, kind: gvk.kind.clone() }),
    };
    let name = metadata("name")?.ok_or_else(|| IdentityError::NoName { kind: gvk.kind.clone() })?;
    Ok(ObjectRef { namespace: metadata("namespace")?, name, gvk })
}

/// Drops nulls, adds the component's options, and makes a Secret's data secret.
fn prepare_inputs(draft: &mut Draft, options: &Value) {
    match draft.gvk().is_some_and(|gvk| kinds::is_built_in(&gvk)) {
        true => drop_nulls(&mut draft.object),
        // Its schema may allow a null.
        false => draft.object.at_mut(&["metadata"]).into_iter().for_each(drop_nulls),
    }
    let own = Layer::of_object(&draft.object, &mut Findings::default());
    // As annotations, the component's options rank below a child's own, even one that a transform adds.
    for (name, value) in options.as_object().into_iter().flatten() {
        let is_overridden = Definition::named(name).is_some_and(|option| own.sets(option));
        // What follows a hook depends on its result, so a hook is waited for regardless.
        let is_hook_wait = draft.stage != Stage::Main && name == Options::SKIP_AWAIT.name;
        if !is_overridden && !value.is_null() && !is_hook_wait {
            let key = format!("{ANNOTATION_PREFIX}{name}");
            draft.object.set(&["metadata", "annotations", &key], as_annotation(value));
        }
    }
    if draft.gvk().is_some_and(|gvk| kinds::is_secret(&gvk)) {
        for key in ["data", "stringData"] {
            if let Some(field) = draft.object.at_mut(&[key]) {
                *field = std::mem::take(field).revealed().secret();
            }
        }
    }
}

fn as_annotation(option: &Value) -> Value {
    let text = match option.to_json() {
        Ok(Json::String(text)) => text.into(),
        Ok(other) => other.to_string().into(),
        Err(_) => Value::Unknown,
    };
    text.secret_if(option.contains_secret())
}

fn drop_nulls(value: &mut Value) {
    match value.plain_mut() {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(map) => {
            map.retain(|_, field| !field.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}
