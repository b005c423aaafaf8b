//! Calls Construct with a resource monitor that only takes down what is registered.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use provider::grpc::proto::{self, resource_monitor_server};
use serde_json::Value;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::{Request, Response, Status};

use crate::harness::{Failure, Provider, block_on, from_struct, to_struct};

#[derive(Debug)]
pub struct Child {
    pub name: String,
    pub inputs: Value,
    /// The names of the siblings that it depends on.
    pub dependencies: Vec<String>,
    pub retain_on_delete: Option<bool>,
}

/// Constructs a component named `app`, and returns its children in the order of `resources`.
pub fn construct(provider: &Provider, token: &str, inputs: Value) -> Result<Vec<Child>, Failure> {
    let monitor = Monitor::default();
    let reply = block_on(async {
        let incoming =
            TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
        let request = proto::ConstructRequest {
            r#type: token.into(),
            name: "app".into(),
            inputs: to_struct(&inputs),
            monitor_endpoint: incoming.local_addr().unwrap().to_string(),
            ..Default::default()
        };
        let service = resource_monitor_server::ResourceMonitorServer::new(monitor.clone());
        let mut client = provider.client();
        tokio::select! {
            reply = client.construct(request) => reply,
            end = Server::builder().serve_with_incoming(service, incoming) => panic!("the monitor ended: {end:?}"),
        }
    })?;
    let registered = monitor.0.lock().unwrap();
    let by_urn: HashMap<_, _> = registered.iter().map(|request| (urn(request), request)).collect();
    let child = |reference: &Value| {
        let request = by_urn[reference["urn"].as_str().unwrap()];
        Child {
            name: request.name.clone(),
            inputs: from_struct(request.object.clone()),
            dependencies: request
                .dependencies
                .iter()
                .map(|urn| urn.rsplit("::").next().unwrap().into())
                .collect(),
            retain_on_delete: request.retain_on_delete,
        }
    };
    Ok(from_struct(reply.into_inner().state)["resources"]
        .as_array()
        .into_iter()
        .flatten()
        .map(child)
        .collect())
}

/// The children's names, without the prefix and the namespace.
pub fn names(children: &[Child]) -> Vec<&str> {
    children.iter().map(|child| child.name.rsplit([':', '/']).next().unwrap()).collect()
}

fn urn(request: &proto::RegisterResourceRequest) -> String {
    format!("urn:pulumi:test::app::{}::{}", request.r#type, request.name)
}

#[derive(Clone, Default)]
struct Monitor(Arc<Mutex<Vec<proto::RegisterResourceRequest>>>);

#[tonic::async_trait]
impl resource_monitor_server::ResourceMonitor for Monitor {
    async fn register_resource(
        &self,
        request: Request<proto::RegisterResourceRequest>,
    ) -> Result<Response<proto::RegisterResourceResponse>, Status> {
        let reply =
            proto::RegisterResourceResponse { urn: urn(request.get_ref()), ..Default::default() };
        self.0.lock().unwrap().push(request.into_inner());
        Ok(Response::new(reply))
    }

    async fn register_resource_outputs(
        &self,
        request: Request<proto::RegisterResourceOutputsRequest>,
    ) -> Result<Response<()>, Status> {
        let outputs = from_struct(request.into_inner().outputs);
        if outputs.as_object().unwrap().keys().all(|key| key.starts_with("__")) {
            return Ok(Response::new(()));
        }
        Err(Status::failed_precondition(
            "visible outputs on a component would show as a change to a stack made by Go",
        ))
    }

    async fn invoke(
        &self,
        _: Request<proto::ResourceInvokeRequest>,
    ) -> Result<Response<proto::ResourceInvokeResponse>, Status> {
        Err(Status::unimplemented("there is no stack to read"))
    }
}
