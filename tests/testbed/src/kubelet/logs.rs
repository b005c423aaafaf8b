//! The kubelet's HTTPS endpoint, from which the API server fetches a container's log.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use anyhow::{Context, Result};

use crate::{Authority, Client, elements};

pub(super) struct Server {
    pub(super) port: u16,
    stopped: Arc<AtomicBool>,
}

impl Server {
    pub(super) fn start(client: &Client, authority: &Authority) -> Server {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port");
        let server = Server {
            port: listener.local_addr().expect("a bound port").port(),
            stopped: Arc::default(),
        };
        let (client, tls, stopped) = (
            client.clone(),
            authority.server(&["127.0.0.1"]).server_config(),
            server.stopped.clone(),
        );
        thread::spawn(move || {
            for socket in
                listener.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let (client, tls) = (client.clone(), tls.clone());
                thread::spawn(move || answer(&client, tls, socket));
            }
        });
        server
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        // Wakes the listener.
        let _ = TcpStream::connect(("127.0.0.1", self.port));
    }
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
