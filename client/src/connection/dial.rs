//! Opens one socket to the server: TCP, then a proxy's tunnel if there is one, then TLS.

use std::io;
use std::net::IpAddr;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{Request, StatusCode, Uri};
use http_body_util::Empty;
use hyper::upgrade::Upgraded;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tower_service::Service;

use super::error::causes;
use super::proxy::{Protocol, Proxy};
use super::server::{Address, Server};
use super::tls::TlsError;
use super::{SendError, credentials};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const TCP_KEEPALIVE: Duration = Duration::from_secs(30);

pub(super) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {
    fn speaks_http2(&self) -> bool {
        false
    }
}

impl Socket for TcpStream {}
impl Socket for TokioIo<Upgraded> {}
impl Socket for TlsStream<Box<dyn Socket>> {
    fn speaks_http2(&self) -> bool {
        self.get_ref().1.alpn_protocol() == Some(b"h2")
    }
}

impl Connection for Box<dyn Socket> {
    fn connected(&self) -> Connected {
        let plain = Connected::new();
        if self.speaks_http2() { plain.negotiated_h2() } else { plain }
    }
}

/// The TLS settings for one peer: the server or the proxy.
#[derive(Clone)]
pub(super) struct Handshake {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Handshake {
    pub fn new(config: ClientConfig, name: &str) -> Result<Self, TlsError> {
        let name =
            name.to_owned().try_into().map_err(|_| TlsError::ParseServerName(name.into()))?;
        Ok(Self { config: Arc::new(config), name })
    }

    async fn run(&self, socket: Box<dyn Socket>, peer: &str) -> Result<Box<dyn Socket>, SendError> {
        match TlsConnector::from(Arc::clone(&self.config)).connect(self.name.clone(), socket).await
        {
            Ok(secured) => Ok(Box::new(secured)),
            Err(error) => Err(match causes(&error).find_map(|cause| cause.downcast_ref()) {
                Some(refusal) => SendError::tls(peer, refusal),
                None => SendError::unreachable(peer, &error),
            }),
        }
    }
}

/// Dials its server, or where that has redirected a request.
#[derive(Clone)]
pub(super) struct Dialer {
    pub server: Server,
    pub server_handshake: Option<Handshake>,
    pub proxy: Option<Proxy>,
    pub proxy_handshake: Option<Handshake>,
}

impl Dialer {
    /// The same settings, for the host and port of a URI.
    fn towards(&self, uri: &Uri) -> Self {
        let mut dialer = self.clone();
        let default_port = if self.server.is_https { 443 } else { 80 };
        let Some(address) = Address::of(uri, default_port) else { return dialer };
        // A `tls-server-name` holds for every host.
        if let Some(handshake) = &mut dialer.server_handshake
            && handshake.name.to_str() == self.server.address.bare_host()
            && let Ok(name) = ServerName::try_from(address.bare_host().to_owned())
        {
            handshake.name = name;
        }
        dialer.server.address = address;
        dialer
    }

    async fn dial(&self) -> Result<Box<dyn Socket>, SendError> {
        let socket = match &self.proxy {
            Some(proxy) => self.tunnel(proxy).await?,
            None => tcp(&self.server.address, &self.server.url).await?,
        };
        match &self.server_handshake {
            Some(handshake) => handshake.run(socket, &self.server.url).await,
            None => Ok(socket),
        }
    }

    async fn tunnel(&self, proxy: &Proxy) -> Result<Box<dyn Socket>, SendError> {
        let peer = format!("the proxy {}", proxy.address);
        let mut socket = tcp(&proxy.address, &peer).await?;
        if let Some(handshake) = &self.proxy_handshake {
            socket = handshake.run(socket, &peer).await?;
        }
        let opened = match proxy.protocol {
            Protocol::Http | Protocol::Https => {
                http_connect(socket, proxy, &self.server.address).await
            }
            Protocol::Socks5 => socks_connect(socket, proxy, &self.server.address).await,
        };
        opened.map_err(|error| match error.kind() {
            io::ErrorKind::PermissionDenied => SendError::Credentials(format!(
                "{peer} denied access to {}: {error}",
                self.server.url
            )),
            _ => SendError::unreachable(&format!("{} through {peer}", self.server.url), &error),
        })
    }
}

impl Service<Uri> for Dialer {
    type Response = TokioIo<Box<dyn Socket>>;
    type Error = SendError;
    type Future = BoxFuture<'static, Result<Self::Response, SendError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), SendError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, uri: Uri) -> Self::Future {
        let dialer = self.towards(&uri);
        Box::pin(async move {
            match tokio::time::timeout(CONNECT_TIMEOUT, dialer.dial()).await {
                Ok(socket) => socket.map(TokioIo::new),
                Err(_) => {
                    let timed_out =
                        io::Error::other(format!("no answer in {} s", CONNECT_TIMEOUT.as_secs()));
                    Err(SendError::unreachable(&dialer.server.url, &timed_out))
                }
            }
        })
    }
}

async fn tcp(address: &Address, peer: &str) -> Result<Box<dyn Socket>, SendError> {
    let mut connector = HttpConnector::new();
    connector.set_nodelay(true);
    connector.set_keepalive(Some(TCP_KEEPALIVE));
    connector.set_keepalive_interval(Some(TCP_KEEPALIVE));
    // Shared among the host's addresses, so that one that does not answer leaves time for the next.
    connector.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let uri = format!("http://{address}")
        .parse::<Uri>()
        .map_err(|error| SendError::unreachable(peer, &error))?;
    match connector.call(uri).await {
        Ok(stream) => Ok(Box::new(stream.into_inner())),
        Err(error) => Err(SendError::unreachable(peer, &error)),
    }
}

fn denied(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, reason.into())
}

async fn http_connect(
    socket: Box<dyn Socket>,
    proxy: &Proxy,
    target: &Address,
) -> io::Result<Box<dyn Socket>> {
    let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(socket))
        .await
        .map_err(io::Error::other)?;
    tokio::spawn(connection.with_upgrades());
    let mut request = Request::connect(target.to_string()).header(HOST, target.to_string());
    if let Some((user, password)) = &proxy.login {
        request = request.header(PROXY_AUTHORIZATION, credentials::basic(user, password));
    }
    let request = request.body(Empty::<Bytes>::new()).map_err(io::Error::other)?;
    let response = sender.send_request(request).await.map_err(io::Error::other)?;
    let answer = format!("it answered {}", response.status());
    match response.status() {
        status if status.is_success() => Ok(Box::new(TokioIo::new(
            hyper::upgrade::on(response).await.map_err(io::Error::other)?,
        ))),
        StatusCode::UNAUTHORIZED
        | StatusCode::FORBIDDEN
        | StatusCode::PROXY_AUTHENTICATION_REQUIRED => Err(denied(answer)),
        _ => Err(io::Error::other(answer)),
    }
}

/// RFC 1928 and 1929. hyper-util has a SOCKS client, but its errors don't let us tell a denial from an outage.
async fn socks_connect(
    mut socket: Box<dyn Socket>,
    proxy: &Proxy,
    target: &Address,
) -> io::Result<Box<dyn Socket>> {
    const VERSION: u8 = 5;
    const ANONYMOUS: u8 = 0;
    const PASSWORD: u8 = 2;
    const CONNECT: u8 = 1;
    const IPV4: u8 = 1;
    const DOMAIN: u8 = 3;
    const IPV6: u8 = 4;
    const NOT_ALLOWED: u8 = 2;

    let greeting: &[u8] = if proxy.login.is_some() {
        &[VERSION, 2, ANONYMOUS, PASSWORD]
    } else {
        &[VERSION, 1, ANONYMOUS]
    };
    match (exchange(&mut socket, greeting).await?, &proxy.login) {
        ([VERSION, ANONYMOUS], _) => {}
        ([VERSION, PASSWORD], Some((user, password))) => {
            let [_, status] = exchange(
                &mut socket,
                &[vec![1], length_prefixed(user)?, length_prefixed(password)?].concat(),
            )
            .await?;
            if status != 0 {
                return Err(denied("it refused the user name and password"));
            }
        }
        ([VERSION, _], _) => {
            return Err(denied(
                "it requires a login; put the user name and password in the proxy's URL",
            ));
        }
        _ => return Err(io::Error::other("it doesn't speak SOCKS5")),
    }
    let host = match target.bare_host().parse() {
        Ok(IpAddr::V4(ip)) => [&[IPV4], &ip.octets()[..]].concat(),
        Ok(IpAddr::V6(ip)) => [&[IPV6], &ip.octets()[..]].concat(),
        Err(_) => [vec![DOMAIN], length_prefixed(&target.host)?].concat(),
    };
    let request = [&[VERSION, CONNECT, 0], &host[..], &target.port.to_be_bytes()].concat();
    let bound_address_length = match exchange(&mut socket, &request).await? {
        [_, 0, _, IPV4] => 4,
        [_, 0, _, IPV6] => 16,
        [_, 0, _, _] => usize::from(socket.read_u8().await?),
        [_, NOT_ALLOWED, ..] => return Err(denied("its rules don't allow the connection")),
        [_, code, ..] => {
            return Err(io::Error::other(format!("it couldn't connect (SOCKS reply {code})")));
        }
    };
    socket.read_exact(&mut vec![0; bound_address_length + size_of::<u16>()]).await?;
    Ok(socket)
}

async fn exchange<const REPLY: usize>(
    socket: &mut Box<dyn Socket>,
    message: &[u8],
) -> io::Result<[u8; REPLY]> {
    socket.write_all(message).await?;
    let mut reply = [0; REPLY];
    socket.read_exact(&mut reply).await?;
    Ok(reply)
}

fn length_prefixed(text: &str) -> io::Result<Vec<u8>> {
    let length = u8::try_from(text.len())
        .map_err(|_| denied("SOCKS5 can't carry a name or password of over 255 bytes"))?;
    Ok([&[length], text.as_bytes()].concat())
}
