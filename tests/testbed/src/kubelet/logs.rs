//! The kubelet's HTTPS endpoint, from which the API server fetches a container's log.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::listener::Listener;
use crate::{Authority, Client, elements};

pub(super) fn serve(client: &Client, authority: &Authority) -> Listener {
    let (client, tls) = (client.clone(), authority.server(&["127.0.0.1"]).server_config());
    Listener::start(move |socket| answer(&client, tls.clone(), socket))
}

fn answer(client: &Client, tls: Arc<rustls::ServerConfig>, socket: TcpStream) -> Result<()> {
    let mut stream = rustls::StreamOwned::new(rustls::ServerConnection::new(tls)?, socket);
    let head: Vec<_> = BufReader::new(&mut stream)
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let target =
        head.first().and_then(|line| line.split([' ', '?']).nth(1)).context("no request")?;
    let (status, body) = match log(client, target) {
        Some(log) => ("200 OK", log),
        None => ("404 Not Found", String::new()),
    };
    write!(
        stream,
        "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}",
        body.len()
    )?;
    Ok(stream.flush()?)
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
