use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{Call, FOREVER, Fault};
use crate::Bed;
use crate::listener::Listener;

type Rule = Box<dyn FnMut(&Call) -> Option<Fault> + Send>;
type Stream = BufReader<rustls::StreamOwned<rustls::ServerConnection, TcpStream>>;

/// Passes requests on to the bed's API server, but for those that its rule spoils.
pub struct Proxy {
    /// The bed's administrator, going through the proxy.
    pub kubeconfig_path: PathBuf,
    shared: Arc<Shared>,
    _listener: Listener,
}

struct Shared {
    server: String,
    upstream: reqwest::blocking::Client,
    rule: Mutex<Rule>,
    history: Mutex<Vec<(Call, Option<Fault>)>>,
}

impl Proxy {
    pub fn start(bed: &Bed) -> Proxy {
        let shared = Arc::new(Shared {
            server: bed.cluster.server.clone(),
            upstream: crate::client::https_client(&bed.cluster.authority.pem),
            rule: Mutex::new(Box::new(|_| None)),
            history: Mutex::default(),
        });
        let (tls, state) =
            (bed.cluster.authority.server(&["127.0.0.1"]).server_config(), shared.clone());
        let listener = Listener::start(move |socket| {
            reset_on_close(&socket);
            let mut stream = BufReader::new(rustls::StreamOwned::new(
                rustls::ServerConnection::new(tls.clone())?,
                socket,
            ));
            loop {
                state.exchange(&mut stream)?;
            }
        });
        Proxy {
            kubeconfig_path: super::write_kubeconfig(bed, listener.port),
            shared,
            _listener: listener,
        }
    }

    /// Decides the fate of each request from now on.
    pub fn set(&self, rule: impl FnMut(&Call) -> Option<Fault> + Send + 'static) {
        *self.shared.rule.lock().unwrap() = Box::new(rule);
    }

    /// Spoils the next `count` requests that `wanted` picks, and no others.
    pub fn spoil(
        &self,
        count: usize,
        fault: Fault,
        wanted: impl Fn(&Call) -> bool + Send + 'static,
    ) {
        let mut faults = std::iter::repeat_n(fault, count);
        self.set(move |call| wanted(call).then(|| faults.next()).flatten());
    }

    /// Holds back the reply to every request from now on, for longer than any test waits. Open watches go on.
    pub fn stall(&self) {
        self.set(|_| Some(Fault::Slow(FOREVER)));
    }

    /// Every request so far, with what was done to it.
    pub fn history(&self) -> Vec<(Call, Option<Fault>)> {
        self.shared.history.lock().unwrap().clone()
    }

    pub fn faults_injected(&self) -> usize {
        self.history().iter().filter(|(_, fault)| fault.is_some()).count()
    }
}

impl Shared {
    /// Answers one request. An error resets the connection.
    fn exchange(&self, stream: &mut Stream) -> Result<()> {
        let (call, request) = self.read_request(stream)?;
        let fault = (self.rule.lock().unwrap())(&call);
        self.history.lock().unwrap().push((call, fault.clone()));
        match fault {
            None => pass_on(stream, request.send()?),
            Some(Fault::Refuse(code)) => refuse(stream, code),
            Some(Fault::Throttle(seconds)) => throttle(stream, seconds),
            Some(Fault::RefuseAfter(code)) => {
                request.send().map_err(Into::into).and_then(|_| refuse(stream, code))
            }
            Some(Fault::Reset) => bail!("reset"),
            Some(Fault::ResetAfter) => bail!("reset after {:?}", request.send()?.status()),
            Some(Fault::Slow(delay)) => {
                let reply = request.send()?;
                std::thread::sleep(delay);
                pass_on(stream, reply)
            }
            Some(Fault::Cut) => {
                let (mut reply, mut buffer) = (request.send()?, [0; 256]);
                write_head(stream, reply.status().as_u16(), "")?;
                let length = reply.read(&mut buffer)?;
                if length > 1 {
                    write_chunk(stream, &buffer[..length / 2])?;
                }
                bail!("cut")
            }
            Some(Fault::Answer(body)) => answer(stream, 200, "", &body),
            Some(Fault::Expire) => {
                answer(stream, 200, "", &json!({"type": "ERROR", "object": status(410)}))
            }
            Some(Fault::Silence) => {
                write_head(stream, 200, "")?;
                bail!("the client gave up after {} bytes", stream.read(&mut [0])?)
            }
        }
    }

    fn read_request(
        &self,
        stream: &mut Stream,
    ) -> Result<(Call, reqwest::blocking::RequestBuilder)> {
        let head: Vec<_> =
            stream.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let [method, uri, _] = head.first().context("closed")?.split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("not HTTP")
        };
        let mut call = Call { method: method.into(), uri: uri.into(), token: String::new() };
        let mut request = self.upstream.request(method.parse()?, format!("{}{uri}", self.server));
        for (name, value) in head.iter().skip(1).filter_map(|line| line.split_once(": ")) {
            match name.to_lowercase().as_str() {
                "content-length" => {
                    let mut body = vec![0; value.parse()?];
                    stream.read_exact(&mut body)?;
                    request = request.body(body);
                }
                "authorization" => {
                    call.token = value.trim_start_matches("Bearer ").into();
                    request = request.header(name, value);
                }
                "accept" | "content-type" | "user-agent" => request = request.header(name, value),
                _ => {}
            }
        }
        Ok((call, request))
    }
}

fn pass_on(stream: &mut Stream, mut reply: reqwest::blocking::Response) -> Result<()> {
    let kept = reply
        .headers()
        .iter()
        .filter(|(name, _)| ["content-type", "retry-after", "warning"].contains(&name.as_str()));
    let headers: String = kept
        .map(|(name, value)| format!("{name}: {}\r\n", value.to_str().unwrap_or_default()))
        .collect();
    write_head(stream, reply.status().as_u16(), &headers)?;
    let mut buffer = vec![0; 1 << 16];
    loop {
        let length = reply.read(&mut buffer)?;
        write_chunk(stream, &buffer[..length])?;
        if length == 0 {
            return Ok(());
        }
    }
}

fn refuse(stream: &mut Stream, code: u16) -> Result<()> {
    match code {
        429 => throttle(stream, 1),
        // This comes from a load balancer, which knows nothing of Kubernetes.
        502 => answer(stream, code, "", &json!("Bad Gateway")),
        _ => answer(stream, code, "", &status(code)),
    }
}

fn throttle(stream: &mut Stream, seconds: u64) -> Result<()> {
    answer(stream, 429, &format!("retry-after: {seconds}\r\n"), &status(429))
}

/// What an API server in trouble says with each status.
fn status(code: u16) -> Value {
    let (reason, message) = match code {
        401 => ("Unauthorized", "Unauthorized"),
        403 => ("Forbidden", "forbidden"),
        410 => ("Expired", "too old resource version"),
        429 => ("TooManyRequests", "Too many requests, please try again later."),
        503 => ("ServiceUnavailable", "the server is currently unable to handle the request"),
        504 => ("Timeout", "Timeout: request did not complete within the allotted timeout"),
        _ => ("InternalError", "Internal error occurred: etcdserver: leader changed"),
    };
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": message})
}

fn answer(stream: &mut Stream, code: u16, headers: &str, body: &Value) -> Result<()> {
    write_head(stream, code, &format!("content-type: application/json\r\n{headers}"))?;
    write_chunk(stream, format!("{body}\n").as_bytes())?;
    write_chunk(stream, &[])
}

fn write_head(stream: &mut Stream, code: u16, headers: &str) -> Result<()> {
    send(
        stream,
        format!("HTTP/1.1 {code} \r\n{headers}transfer-encoding: chunked\r\n\r\n").as_bytes(),
    )
}

/// An empty chunk ends the body.
fn write_chunk(stream: &mut Stream, chunk: &[u8]) -> Result<()> {
    send(stream, &[format!("{:x}\r\n", chunk.len()).as_bytes(), chunk, b"\r\n"].concat())
}

fn send(stream: &mut Stream, bytes: &[u8]) -> Result<()> {
    stream.get_mut().write_all(bytes)?;
    Ok(stream.get_mut().flush()?)
}

#[allow(unsafe_code)]
fn reset_on_close(socket: &TcpStream) {
    let linger = libc::linger { l_onoff: 1, l_linger: 0 };
    let (value, size) = ((&raw const linger).cast(), size_of_val(&linger) as libc::socklen_t);
    // SAFETY: the socket is open, and the pointer and size describe a value that outlives the call.
    unsafe { libc::setsockopt(socket.as_raw_fd(), libc::SOL_SOCKET, libc::SO_LINGER, value, size) };
}
