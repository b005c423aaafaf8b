//! The `ResourceProvider` service. Each handler decodes, runs one operation and encodes.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use futures_util::{FutureExt, stream};
use tonic::{Request, Response, Status};

use super::cancellation::is_end_of_run;
use super::codec::{Element, UNKNOWN, decode, encode, encode_list};
use super::messages::{self, properties, timeout};
use super::monitor::Parent;
use super::proto::resource_provider_server::ResourceProvider;
use super::proto::*;
use super::service::Service;
use crate::components::{self, Component};
use crate::object::Query;
use crate::plugin::config;
use crate::resource::Error;
use crate::schema::{self, Identity};

type Answer<T> = std::result::Result<Response<T>, Status>;

pub struct Server(pub Arc<Service>);

#[tonic::async_trait]
impl ResourceProvider for Server {
    async fn handshake(
        &self,
        request: Request<ProviderHandshakeRequest>,
    ) -> Answer<ProviderHandshakeResponse> {
        // No flag says that the engine sends Cancel at the end of a run, but each engine with this flag does.
        self.0.engine_ends_runs.store(request.get_ref().accepts_byte_string, Ordering::Relaxed);
        let address = request.into_inner().engine_address;
        if !address.is_empty() {
            self.0.engine.connect(&address);
        }
        Ok(Response::new(ProviderHandshakeResponse {
            accept_secrets: true,
            accept_resources: true,
            accept_outputs: false,
            supports_autonaming_configuration: true,
        }))
    }

    async fn get_plugin_info(&self, _: Request<()>) -> Answer<PluginInfo> {
        Ok(Response::new(PluginInfo { version: crate::PLUGIN_VERSION.into() }))
    }

    async fn attach(&self, request: Request<PluginAttach>) -> Answer<()> {
        self.0.attach(&request.into_inner().address);
        Ok(Response::new(()))
    }

    async fn cancel(&self, request: Request<()>) -> Answer<()> {
        if !is_end_of_run(&request)
            && let Ok(plugin) = self.0.plugin()
        {
            plugin.note_failure(&self.0.call(""));
        }
        self.0.cancel();
        self.0.finish().await;
        Ok(Response::new(()))
    }

    async fn check_config(&self, request: Request<CheckRequest>) -> Answer<CheckResponse> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn);
        let inputs = properties(call, request.news)?;
        let work = async { Ok(messages::check_response(call, config::check_config(call, inputs))) };
        self.0.answer("CheckConfig", call, work.boxed()).await
    }

    async fn diff_config(&self, request: Request<DiffRequest>) -> Answer<DiffResponse> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn);
        let old = properties(call, request.olds)?;
        let new = properties(call, request.news)?;
        // Once a provider is configured, the engine only compares it with a resource's former provider.
        if let Ok(plugin) = self.0.plugin() {
            plugin.compare_with_former_provider(&old, &new);
        }
        let work = async { config::diff_config(call, &old, &new).map(messages::diff_response) };
        self.0.answer("DiffConfig", call, work.boxed()).await
    }

    async fn configure(&self, request: Request<ConfigureRequest>) -> Answer<ConfigureResponse> {
        let call = &self.0.call("");
        let request = request.into_inner();
        // The provider's own ID is unknown only in a preview.
        let is_preview = request.id.as_deref() == Some(UNKNOWN);
        let name = request.name.clone().unwrap_or_default();
        let inputs = messages::config(call, request)?;
        let work = async {
            let plugin = config::configure(&inputs)?;
            plugin.note_preview(is_preview);
            plugin.note_provider_name(&name);
            self.0.configure(plugin);
            Ok(ConfigureResponse {
                accept_secrets: true,
                supports_preview: true,
                accept_resources: true,
                accept_outputs: false,
                supports_autonaming_configuration: true,
            })
        };
        self.0.answer("Configure", call, work.boxed()).await
    }

    async fn check(&self, request: Request<CheckRequest>) -> Answer<CheckResponse> {
        let mut request = request.into_inner();
        let plugin = self.0.plugin()?;
        let call = &self.0.call(&request.urn);
        let old = properties(call, request.olds.take())?;
        let new = properties(call, request.news.take())?;
        let work = async {
            let checked = plugin.check(call, old, new, messages::naming(&request)).await;
            if !checked.failures.is_empty() {
                plugin.note_incomplete();
            }
            Ok(messages::check_response(call, checked))
        };
        self.0.answer("Check", call, work.boxed()).await
    }

    async fn diff(&self, request: Request<DiffRequest>) -> Answer<DiffResponse> {
        let request = request.into_inner();
        let plugin = self.0.plugin()?;
        let call = &self.0.call(&request.urn);
        let old = messages::stored(call, request.id, request.olds, request.old_inputs)?;
        let edit = messages::edit(call, old, request.news, &request.ignore_changes)?;
        let work = async { plugin.diff(call, edit).await.map(messages::diff_response) };
        self.0.answer("Diff", call, work.boxed()).await
    }

    async fn create(&self, request: Request<CreateRequest>) -> Answer<CreateResponse> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn).with_timeout(timeout(request.timeout));
        let plugin = self.0.plugin()?;
        let inputs = properties(call, request.properties)?;
        let work = async {
            let stored = plugin.create(call, inputs, request.preview).await?;
            Ok(CreateResponse { id: stored.id, properties: Some(encode(&stored.outputs)) })
        };
        self.0.answer("Create", call, work.boxed()).await
    }

    async fn read(&self, request: Request<ReadRequest>) -> Answer<ReadResponse> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn).with_timeout(timeout(request.timeout));
        let plugin = self.0.plugin()?;
        let stored = messages::stored(call, request.id, request.properties, request.inputs)?;
        let work = async { plugin.read(call, stored).await.map(messages::read_response) };
        self.0.answer("Read", call, work.boxed()).await
    }

    async fn update(&self, request: Request<UpdateRequest>) -> Answer<UpdateResponse> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn).with_timeout(timeout(request.timeout));
        let plugin = self.0.plugin()?;
        let old = messages::stored(call, request.id, request.olds, request.old_inputs)?;
        let edit = messages::edit(call, old, request.news, &request.ignore_changes)?;
        let work = async {
            let stored = plugin.update(call, edit, request.preview).await?;
            Ok(UpdateResponse { properties: Some(encode(&stored.outputs)) })
        };
        self.0.answer("Update", call, work.boxed()).await
    }

    async fn delete(&self, request: Request<DeleteRequest>) -> Answer<()> {
        let request = request.into_inner();
        let call = &self.0.call(&request.urn).with_timeout(timeout(request.timeout));
        let plugin = self.0.plugin()?;
        let stored = messages::stored(call, request.id, request.properties, request.old_inputs)?;
        self.0.answer("Delete", call, plugin.delete(call, stored).boxed()).await
    }

    type ListStream = stream::Iter<std::vec::IntoIter<std::result::Result<ListResponse, Status>>>;

    async fn list(&self, request: Request<ListRequest>) -> Answer<Self::ListStream> {
        let ListRequest { token, query, limit, page_size, continuation_token } =
            request.into_inner();
        let plugin = self.0.plugin()?;
        let call = &self.0.call("");
        let query = Query {
            token,
            filters: properties(call, query)?,
            limit,
            page_size,
            continuation: continuation_token,
        };
        let work = async {
            let page = if query.filters.contains_unknown() {
                None
            } else {
                Some(plugin.list(call, query).await?)
            };
            Ok(stream::iter(messages::list_responses(page)))
        };
        self.0.answer("List", call, work.boxed()).await
    }

    async fn call(&self, request: Request<CallRequest>) -> Answer<CallResponse> {
        Err(Status::unimplemented(format!(
            "no Kubernetes resource has methods, so {} cannot be called",
            request.into_inner().tok
        )))
    }

    async fn invoke(&self, request: Request<InvokeRequest>) -> Answer<InvokeResponse> {
        let request = request.into_inner();
        let plugin = self.0.plugin()?;
        let call = &self.0.call("");
        let arguments = properties(call, request.args)?;
        // An old engine leaves the flag out, so only `true` says anything.
        if request.preview {
            plugin.note_preview(true);
        }
        let work = async {
            let context = plugin.components(call);
            let objects = components::invoke(&context, call, &request.tok, arguments, Element::of);
            let result = encode_list("result", objects.await.map_err(failed)?);
            Ok(InvokeResponse { r#return: Some(result), failures: Vec::new() })
        };
        self.0.answer("Invoke", call, work.boxed()).await
    }

    async fn construct(&self, request: Request<ConstructRequest>) -> Answer<ConstructResponse> {
        let mut request = request.into_inner();
        let Some(component) = Component::from_token(&request.r#type) else {
            return Err(Status::invalid_argument(format!(
                "this provider has no component {:?}",
                request.r#type
            )));
        };
        let plugin = self.0.plugin()?;
        let inputs = decode(request.inputs.take())?;
        let name = request.name.clone();
        let workers = match usize::try_from(request.parallel) {
            Ok(count) if count > 0 => count,
            _ => usize::MAX,
        };
        let is_preview = request.dry_run;
        plugin.note_preview(is_preview);
        let parent =
            Parent::register(request).await.map_err(|error| Status::unknown(error.to_string()))?;
        let call = &self.0.call(&parent.urn);
        let work = async {
            let context = plugin.components(call);
            let children =
                component.children(&context, call, &name, &inputs).await.map_err(failed)?;
            let Some(children) = children else {
                plugin.note_incomplete();
                return Ok(parent.response(None));
            };
            let lists_children = component == Component::ConfigGroup
                && components::check_for_missing_files(&context, call, parent.read_stack())
                    .await
                    .map_err(failed)?;
            let registered =
                components::register(&parent, children, workers).await.map_err(failed)?;
            if lists_children {
                parent.list_children(&registered).await.map_err(failed)?;
            }
            if component == Component::Chart && !is_preview {
                plugin.finish_chart(call, &registered).await;
            }
            Ok(parent.response(Some(registered)))
        };
        self.0.answer("Construct", call, work.boxed()).await
    }

    async fn parameterize(
        &self,
        request: Request<ParameterizeRequest>,
    ) -> Answer<ParameterizeResponse> {
        use parameterize_request::{Parameters, ParametersValue};
        let schemas = &self.0.schemas;
        let call = &self.0.call("");
        let work = async {
            let Identity { name, version } = match request.into_inner().parameters {
                Some(Parameters::Args(arguments)) => {
                    schemas.add(call, &arguments.args).await.map_err(failed)?
                }
                Some(Parameters::Value(ParametersValue { name, version, value })) => {
                    let identity = Identity { name, version };
                    schemas.restore(identity.clone(), value);
                    identity
                }
                None => return Err(Error::Invalid("the request has no parameters".into())),
            };
            Ok(ParameterizeResponse { name, version })
        };
        self.0.answer("Parameterize", call, work.boxed()).await
    }

    async fn get_schema(&self, request: Request<GetSchemaRequest>) -> Answer<GetSchemaResponse> {
        let GetSchemaRequest {
            version: format,
            subpackage_name: name,
            subpackage_version: version,
        } = request.into_inner();
        let extension = (!name.is_empty()).then_some(Identity { name, version });
        let work = async {
            Ok(GetSchemaResponse { schema: self.0.schemas.get(format, extension).map_err(failed)? })
        };
        self.0.answer("GetSchema", &self.0.call(""), work.boxed()).await
    }

    async fn get_mapping(&self, request: Request<GetMappingRequest>) -> Answer<GetMappingResponse> {
        let request = request.into_inner();
        let (provider, mapping) =
            schema::mapping(&request.key, &request.provider).unwrap_or_default();
        Ok(Response::new(GetMappingResponse {
            provider: provider.into(),
            data: mapping.into_bytes(),
        }))
    }

    async fn get_mappings(
        &self,
        request: Request<GetMappingsRequest>,
    ) -> Answer<GetMappingsResponse> {
        let providers = schema::mapped_providers(&request.into_inner().key);
        Ok(Response::new(GetMappingsResponse {
            providers: providers.iter().map(|name| name.to_string()).collect(),
        }))
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}
