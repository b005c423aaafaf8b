//! Measures each request before it is decoded, so that a large call runs off the async worker from
//! its decoding to the encoding of its reply.

use std::convert::Infallible;

use futures_util::FutureExt;
use http_body_util::{BodyExt, Full, Limited};
use tonic::Status;
use tonic::body::Body;
use tonic::codegen::http::{Request, Response};
use tonic::codegen::{Body as _, BoxFuture, Service};
use tonic::server::NamedService;

use super::MAX_MESSAGE;
use crate::sys::large_calls;

/// Has a service, whose requests are each one message, answer one.
pub fn answer<S>(service: S, request: Request<Body>) -> BoxFuture<Response<Body>, Infallible>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible, Future: Send>,
    S: NamedService + Send + 'static,
{
    let answer = measure_and_call(service, request);
    Box::pin(large_calls::run(answer.map(|it| Ok(it.unwrap_or_else(Status::into_http)))))
}

async fn measure_and_call<S>(
    mut service: S,
    request: Request<Body>,
) -> Result<Response<Body>, Status>
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible> + NamedService,
{
    // The request to another service may be a stream that never ends.
    if request.uri().path().split('/').nth(1) != Some(S::NAME) {
        return Err(Status::unimplemented(""));
    }
    // A message that was read in part while its call waits would use up the connection's window.
    let (head, body) = request.into_parts();
    let message = Limited::new(body, MAX_MESSAGE).collect().await.map_err(|cause| {
        let limit = MAX_MESSAGE >> 20;
        Status::out_of_range(format!(
            "cannot read the request, whose limit is {limit} MiB: {cause}"
        ))
    })?;
    let message = message.to_bytes();
    large_calls::count(message.len()).await;
    let Ok(response) = service.call(Request::from_parts(head, Body::new(Full::new(message)))).await;
    // An error is only a head, which must end the stream.
    if !large_calls::is_large() || response.body().is_end_stream() {
        return Ok(response);
    }
    let (head, body) = response.into_parts();
    Ok(Response::from_parts(head, Body::new(body.collect().await?)))
}

#[cfg(test)]
mod tests {
    use http_body_util::StreamBody;

    use super::*;
    use crate::grpc::proto::resource_provider_server::ResourceProviderServer;
    use crate::grpc::{server, service};

    #[tokio::test(start_paused = true)]
    async fn a_stream_to_another_service_is_refused_before_it_ends() {
        let provider =
            ResourceProviderServer::new(server::Server(service::Service::start().into()));
        let frames =
            futures_util::stream::pending::<Result<hyper::body::Frame<bytes::Bytes>, Status>>();
        let request = Request::post("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo");
        let answer =
            measure_and_call(provider, request.body(Body::new(StreamBody::new(frames))).unwrap());
        let answer = tokio::time::timeout(std::time::Duration::from_secs(1), answer).await;
        assert_eq!(answer.unwrap().unwrap_err().code(), tonic::Code::Unimplemented);
    }
}
