//! Registers a component and its children with the engine's resource monitor, for Construct.

use provider_core::component::Child;
use provider_core::helm::annotations::HOOK;
use provider_core::pulumi::value::{Map, Reference, Value};
use provider_core::run::missing_files::CHILDREN;
use tonic::transport::{Channel, Endpoint};

use super::proto::resource_monitor_client::ResourceMonitorClient;
use super::proto::{self, construct_response, register_resource_request as register};
use super::{MAX_MESSAGE, codec};
use crate::components::{Monitor, RegisterError, Registered};

/// A registered component, under which children can be registered.
pub struct Parent {
    pub urn: String,
    client: ResourceMonitorClient<Channel>,
    provider: String,
    /// `<organization>/<project>/<stack>`.
    stack: String,
}

impl Parent {
    /// Registers the component with the options of the request, but with no inputs: the engine
    /// compares those, and the Go provider recorded none.
    pub async fn register(request: proto::ConstructRequest) -> Result<Self, RegisterError> {
        let connect = async {
            Endpoint::from_shared(format!("http://{}", request.monitor_endpoint))?.connect().await
        };
        let channel = connect.await.map_err(|error: tonic::transport::Error| {
            RegisterError::Unreachable(error.to_string())
        })?;
        let client = ResourceMonitorClient::new(channel).max_decoding_message_size(MAX_MESSAGE);
        let provider = request.providers.get("kubernetes").cloned().unwrap_or_default();
        let stack = format!("{}/{}/{}", request.organization, request.project, request.stack);
        let mut parent = Self { urn: String::new(), client, provider, stack };
        parent.urn = parent.send(component_request(request)).await?.urn;
        Ok(parent)
    }

    /// Each resource in the stack's state by its URN, with its `outputs`. `None` if the engine does not tell.
    pub async fn read_stack(&self) -> Option<Map> {
        let arguments = Value::Object([("stackName".into(), self.stack.as_str().into())].into());
        let request = proto::ResourceInvokeRequest {
            tok: "pulumi:pulumi:readStackResourceOutputs".into(),
            args: Some(codec::encode(&arguments)),
        };
        let reply = self.client.clone().invoke(request).await;
        let reply = reply.inspect_err(|status| tracing::debug!("cannot read the stack: {status}"));
        match codec::decode(reply.ok()?.into_inner().r#return).ok()?.remove(&["outputs"])? {
            Value::Object(resources) => Some(resources),
            _ => None,
        }
    }

    /// Stores the URNs of the children in the component's outputs. Pulumi shows no output that starts with `__`,
    /// so a stack that the Go provider made still has no change.
    pub async fn list_children(&self, children: &[Registered]) -> Result<(), RegisterError> {
        let urns = children.iter().map(|child| child.reference.urn.as_str().into()).collect();
        let outputs = Value::Object([(CHILDREN.into(), Value::Array(urns))].into());
        let request = proto::RegisterResourceOutputsRequest {
            urn: self.urn.clone(),
            outputs: Some(codec::encode(&outputs)),
        };
        match self.client.clone().register_resource_outputs(request).await {
            Ok(_) => Ok(()),
            Err(status) => Err(RegisterError::Outputs(status.message().into())),
        }
    }

    /// The reply to Construct, whose output `resources` lists the children. `children` is `None` while they are
    /// not known.
    pub fn response(self, children: Option<Vec<Registered>>) -> proto::ConstructResponse {
        let urns = children.iter().flatten().map(|child| child.reference.urn.clone()).collect();
        let resources = match children {
            Some(children) => Value::Array(children.into_iter().map(child_output).collect()),
            None => Value::Unknown,
        };
        let outputs = Value::Object([("resources".into(), resources)].into());
        let dependencies = construct_response::PropertyDependencies { urns };
        proto::ConstructResponse {
            urn: self.urn,
            state: Some(codec::encode(&outputs)),
            state_dependencies: [("resources".into(), dependencies)].into(),
        }
    }

    /// Registers one resource, with the flags that say what this client understands.
    async fn send(
        &self,
        request: proto::RegisterResourceRequest,
    ) -> Result<proto::RegisterResourceResponse, RegisterError> {
        let name = request.name.clone();
        let request = proto::RegisterResourceRequest {
            accept_secrets: true,
            accept_resources: true,
            supports_result_reporting: true,
            alias_specs: true,
            ..request
        };
        match self.client.clone().register_resource(request).await {
            Ok(reply) => Ok(reply.into_inner()),
            Err(status) => Err(RegisterError::Refused { name, message: status.message().into() }),
        }
    }
}

impl Monitor for Parent {
    async fn register_child(
        &self,
        child: Child,
        dependencies: Vec<String>,
    ) -> Result<Registered, RegisterError> {
        // Each input gets an empty list of dependencies. Without those, the engine takes every input to come from
        // every dependency, and replaces a Deployment along with the ConfigMap that it follows.
        let keys = child.inputs.as_object().into_iter().flat_map(Map::keys);
        let property_dependencies = keys.map(|key| (key.clone(), Default::default())).collect();
        let object = codec::encode(&child.inputs);
        let is_hook = !child.inputs.at(&["metadata", "annotations", HOOK]).is_null();
        // The reply may take minutes, and the inputs would hold memory for all that time.
        drop(child.inputs);
        let request = proto::RegisterResourceRequest {
            r#type: child.token,
            name: child.name,
            parent: self.urn.clone(),
            custom: true,
            object: Some(object),
            provider: self.provider.clone(),
            aliases: child.aliases.into_iter().map(alias).collect(),
            dependencies,
            property_dependencies,
            // An explicit false would keep the child from inheriting the option.
            retain_on_delete: child.retain_on_delete.then_some(true),
            ..Default::default()
        };
        let reply = self.send(request).await?;
        Ok(Registered {
            has_succeeded: reply.result == proto::Result::Success as i32,
            hook_outputs: is_hook.then(|| codec::decode(reply.object).unwrap_or_default()),
            reference: Reference { urn: reply.urn, id: Some(reply.id) },
        })
    }
}

/// A child as an element of the output `resources`.
///
/// An SDK can't look up a child that has failed, so its URN stands in for it. If it were left out, the engine
/// would delete whatever the program makes for each child.
fn child_output(child: Registered) -> Value {
    if child.has_succeeded {
        Value::Reference(Box::new(child.reference))
    } else {
        child.reference.urn.into()
    }
}

/// An alias that says that the resource may have had this type token before.
fn alias(token: String) -> proto::Alias {
    let spec = proto::alias::Spec { r#type: token, ..Default::default() };
    proto::Alias { alias: Some(proto::alias::Alias::Spec(spec)) }
}

/// The request that registers the component itself, with the resource options that Construct was given.
fn component_request(request: proto::ConstructRequest) -> proto::RegisterResourceRequest {
    proto::RegisterResourceRequest {
        r#type: request.r#type,
        name: request.name,
        parent: request.parent,
        object: Some(Default::default()),
        aliases: request.aliases,
        dependencies: request.dependencies,
        protect: request.protect,
        providers: request.providers,
        retain_on_delete: request.retain_on_delete,
        deleted_with: request.deleted_with,
        replace_with: request.replace_with,
        replacement_trigger: request.replacement_trigger,
        ignore_changes: request.ignore_changes,
        replace_on_changes: request.replace_on_changes,
        additional_secret_outputs: request.additional_secret_outputs,
        delete_before_replace: request.delete_before_replace.unwrap_or_default(),
        delete_before_replace_defined: request.delete_before_replace.is_some(),
        parent_stack_trace_handle: request.stack_trace_handle,
        custom_timeouts: request.custom_timeouts.map(|timeouts| register::CustomTimeouts {
            create: timeouts.create,
            update: timeouts.update,
            delete: timeouts.delete,
            read: timeouts.read,
        }),
        hooks: request.resource_hooks.map(|hooks| register::ResourceHooksBinding {
            before_create: hooks.before_create,
            after_create: hooks.after_create,
            before_update: hooks.before_update,
            after_update: hooks.after_update,
            before_delete: hooks.before_delete,
            after_delete: hooks.after_delete,
            on_error: hooks.on_error,
        }),
        ..Default::default()
    }
}
