//! Pools of sockets that were all opened with the same trust and client certificate.

use std::time::Duration;

use bytes::Bytes;
use http::{Request, Response, Uri};
use http_body_util::Full;
use hyper::body::Incoming;
use hyper_util::client::legacy::{self, Client};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use parking_lot::Mutex;

use super::SendError;
use super::dial::{Dialer, Handshake};
use super::error::causes;
use super::proxy::{Protocol, Proxy};
use super::server::Server;
use super::tls::{self, Identity, TlsError, Trust};

const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(15);
/// Under the 60 s after which common load balancers silently drop an idle socket.
const IDLE_TIMEOUT: Duration = Duration::from_secs(50);

/// A pool has a single HTTP/2 socket, and requests beyond the server's limit of streams (often 100) queue.
/// Watches never end, so each pool is given only this many.
const WATCHES_PER_POOL: usize = 50;
/// The first watches need no handshake, since they go beside the other requests, of which there are 64 at most.
const WATCHES_BESIDE_REQUESTS: usize = 32;

const MAX_RESENDS: usize = 5;

type Pool = Client<Dialer, Full<Bytes>>;

pub(super) struct Transport {
    dialer: Dialer,
    requests: Pool,
    /// The pool for the next watch, and how many more it takes.
    watches: Mutex<(Pool, usize)>,
}

impl Transport {
    pub fn new(
        server: &Server,
        server_name: Option<&str>,
        proxy: Option<&Proxy>,
        trust: &Trust,
        identity: Option<&Identity>,
    ) -> Result<Self, TlsError> {
        let server_name = server_name.unwrap_or(server.address.bare_host());
        let server_handshake = server.is_https.then(|| {
            Handshake::new(tls::client_config(trust, identity, &["h2", "http/1.1"])?, server_name)
        });
        let proxy_handshake =
            proxy.filter(|proxy| proxy.protocol == Protocol::Https).map(|proxy| {
                Handshake::new(
                    tls::client_config(&trust.for_proxy(), None, &["http/1.1"])?,
                    proxy.address.bare_host(),
                )
            });
        let dialer = Dialer {
            server: server.clone(),
            server_handshake: server_handshake.transpose()?,
            proxy: proxy.cloned(),
            proxy_handshake: proxy_handshake.transpose()?,
        };
        let requests = pool(&dialer);
        Ok(Self {
            watches: Mutex::new((requests.clone(), WATCHES_BESIDE_REQUESTS)),
            requests,
            dialer,
        })
    }

    pub async fn send(
        &self,
        request: Request<Full<Bytes>>,
    ) -> Result<Response<Incoming>, SendError> {
        let pool =
            if is_watch(request.uri()) { self.pool_for_a_watch() } else { self.requests.clone() };
        let mut resends = 0;
        loop {
            match pool.request(request.clone()).await {
                Err(error) if was_not_processed(&error) && resends < MAX_RESENDS => resends += 1,
                result => return result.map_err(|error| self.classify(&error)),
            }
        }
    }

    /// A full pool is replaced. Its socket stays open for as long as any of its watches lasts.
    fn pool_for_a_watch(&self) -> Pool {
        let (current, room) = &mut *self.watches.lock();
        if *room == 0 {
            (*current, *room) = (pool(&self.dialer), WATCHES_PER_POOL);
        }
        *room -= 1;
        current.clone()
    }

    fn classify(&self, error: &legacy::Error) -> SendError {
        let server = &self.dialer.server.url;
        if let Some(failed_dial) = causes(error).find_map(|cause| cause.downcast_ref::<SendError>())
        {
            return failed_dial.clone();
        }
        match causes(error).find_map(|cause| cause.downcast_ref()) {
            // In TLS 1.3 a server refuses a client's certificate only after the client has finished its handshake.
            Some(refusal @ rustls::Error::AlertReceived(alert))
                if tls::is_about_a_certificate(*alert) =>
            {
                SendError::tls(server, refusal)
            }
            _ => SendError::interrupted(server, error),
        }
    }
}

fn pool(dialer: &Dialer) -> Pool {
    Client::builder(TokioExecutor::new())
        .timer(TokioTimer::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(IDLE_TIMEOUT)
        .http2_keep_alive_interval(PING_INTERVAL)
        .http2_keep_alive_timeout(PING_TIMEOUT)
        .http2_keep_alive_while_idle(true)
        .http2_max_header_list_size(1 << 20)
        .build(dialer.clone())
}

/// Whether HTTP/2 guarantees that the server didn't process the request, so that it is safe to resend.
/// The API server sends a GOAWAY after every 401, and at random to spread its load.
fn was_not_processed(error: &legacy::Error) -> bool {
    causes(error).filter_map(|cause| cause.downcast_ref::<h2::Error>()).any(|error| {
        let is_graceful_shutdown =
            error.is_go_away() && error.reason() == Some(h2::Reason::NO_ERROR);
        error.is_remote()
            && (is_graceful_shutdown || error.reason() == Some(h2::Reason::REFUSED_STREAM))
    })
}

fn is_watch(uri: &Uri) -> bool {
    uri.query().is_some_and(|query| {
        query.split('&').any(|pair| matches!(pair, "watch=true" | "watch=1" | "follow=true"))
    })
}
