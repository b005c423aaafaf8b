//! The kubelet's HTTPS endpoint, from which the API server fetches a container's log.

use crate::{Authority, Client, WebReply, WebServer, elements};

pub(super) fn serve(client: &Client, authority: &Authority) -> WebServer {
    let client = client.clone();
    WebServer::start(Some(&authority.server(&["127.0.0.1"])), move |request| {
        let path = request.target.split('?').next().unwrap_or_default();
        log(&client, path).map_or(WebReply::new(404, ""), |log| WebReply::new(200, log))
    })
}

fn log(client: &Client, target: &str) -> Option<String> {
    let ["", "containerLogs", namespace, pod, name] = target.split('/').collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let pod = client
        .try_request("GET", &format!("/api/v1/namespaces/{namespace}/pods/{pod}"), None)
        .ok()?
        .body;
    let mut containers = ["initContainers", "containers"]
        .into_iter()
        .flat_map(|field| elements(&pod["spec"][field]));
    let container = containers.find(|container| container["name"] == name)?;
    Some(
        super::script::variable(container, "LOG")
            .map_or(format!("{name} is starting\n"), |log| format!("{log}\n")),
    )
}
