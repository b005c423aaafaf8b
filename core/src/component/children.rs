//! Names, completes and orders a component's children.

use std::collections::hash_map::{Entry, HashMap};

use super::{Draft, Scopes, known_json};
use crate::config::Config;
use crate::findings::Findings;
use crate::kinds::{self, Scope};
use crate::manifest::order::{self, Member, Stage};
use crate::object::{Json, ObjectRef};
use crate::options::{ANNOTATION_PREFIX, Layer};
use crate::value::Value;

pub struct Settings<'a> {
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

/// Reports every fault in `findings`, and then returns no children.
pub fn children(drafts: Vec<Draft>, settings: &Settings<'_>, findings: &mut Findings) -> Children {
    let mut drafts = distinct(drafts, settings, findings);
    for (_, draft) in &mut drafts {
        complete(draft, settings.options);
    }
    let objects: Vec<Json> = drafts.iter().map(|(_, draft)| known_json(&draft.object)).collect();
    let members: Vec<_> = (drafts.iter().zip(&objects))
        .map(|((id, draft), object)| {
            // The child's own Check reports bad options.
            let options = settings.config.options_for(&draft.object, &mut Findings::default());
            let waits =
                !options.wait_for.is_empty() || options.await_all && !kinds::is_built_in(&id.gvk);
            Member { object, stage: draft.stage, has_own_wait: waits && !options.skip_await }
        })
        .collect();
    let plan = order::plan(&members).map_err(|error| {
        findings.fail(drafts[error.member].1.origin.to_string(), error.problem);
    });
    let Some(plan) = plan.ok().filter(|_| findings.failures.is_empty()) else {
        return Children::default();
    };

    let child = |(((id, draft), needs), member): (((ObjectRef, Draft), _), &Member)| Child {
        token: id.gvk.token(),
        name: if settings.prefix.is_empty() {
            id.id()
        } else {
            format!("{}:{}", settings.prefix, id.id())
        },
        inputs: draft.object,
        retain_on_delete: draft.retain_on_delete,
        needs,
        is_slow: member.has_own_wait
            || order::is_workload(member.object)
            || has_address(member.object),
    };
    Children {
        members: drafts.into_iter().zip(plan.needs).zip(&members).map(child).collect(),
        listing: plan.listing,
    }
}

/// Whether the object waits for an address, which a workload of the same set may be the one to give.
fn has_address(object: &Json) -> bool {
    object["kind"] == "Ingress"
        || object["kind"] == "Service" && object["spec"]["type"] == "LoadBalancer"
}

/// Gives each object its namespace. Of several with one identity, the last wins.
fn distinct(
    drafts: Vec<Draft>,
    settings: &Settings<'_>,
    findings: &mut Findings,
) -> Vec<(ObjectRef, Draft)> {
    let mut kept: Vec<(ObjectRef, Draft)> = Vec::with_capacity(drafts.len());
    let mut positions = HashMap::new();
    for mut draft in drafts {
        let mut id = match identify(&draft) {
            Ok(id) => id,
            Err(problem) => {
                findings.fail(draft.origin.to_string(), problem);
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
        match positions.entry((id.gvk.group.clone(), id.gvk.kind.clone(), id.id())) {
            Entry::Vacant(position) => {
                position.insert(kept.len());
                kept.push((id, draft));
            }
            Entry::Occupied(position) => {
                let earlier = &mut kept[*position.get()];
                if earlier.1.object != draft.object {
                    findings.warn(format!(
                        "{}: {id} replaces the one from {}.",
                        draft.origin, earlier.1.origin
                    ));
                }
                *earlier = (id, draft);
            }
        }
    }
    kept
}

fn identify(draft: &Draft) -> Result<ObjectRef, String> {
    let gvk = draft.gvk().ok_or("an object needs both apiVersion and kind")?;
    let kind = &gvk.kind;
    if gvk.version.is_empty() || gvk.version.contains('/') || gvk.token().matches(':').count() != 2
    {
        return Err(format!(
            "{:?} is not an apiVersion and a kind, such as \"apps/v1 Deployment\"",
            gvk.to_string()
        ));
    }
    let field = |key: &str| match draft.object.at(&["metadata", key]) {
        value if value.is_null() || value.as_str().is_some() => Ok(value.text().map(String::from)),
        _ => Err(format!("metadata.{key} of this {kind} is not text; put it in quotes")),
    };
    let name = field("name")?.ok_or_else(|| {
        format!("this {kind} needs a metadata.name, which names it in Pulumi too")
    })?;
    Ok(ObjectRef { namespace: field("namespace")?, name, gvk })
}

fn complete(draft: &mut Draft, options: &Value) {
    drop_nulls(&mut draft.object);
    let own = Layer::of_object(&draft.object, &mut Findings::default());
    // As annotations, the component's options rank below a child's own, even one that a transform adds.
    for (name, value) in options.as_object().into_iter().flatten() {
        let is_hook_wait = draft.stage != Stage::Main && name == "skipAwait";
        if !own.sets(name) && !value.is_null() && !is_hook_wait {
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
