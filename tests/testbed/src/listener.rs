//! A loopback server with a thread for each connection.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

/// Stops accepting when dropped.
pub(crate) struct Listener {
    pub(crate) port: u16,
    host: IpAddr,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    /// An error from `serve` only closes that connection.
    pub(crate) fn start(
        serve: impl Fn(TcpStream) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Listener {
        Listener::at((Ipv4Addr::LOCALHOST, 0).into(), serve)
    }

    pub(crate) fn at(
        address: SocketAddr,
        serve: impl Fn(TcpStream) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Listener {
        assert!(address.ip().is_loopback(), "{address} is not a loopback address");
        let sockets = TcpListener::bind(address).expect("a loopback port");
        let listener = Listener {
            port: sockets.local_addr().expect("a bound port").port(),
            host: address.ip(),
            stopped: Arc::default(),
        };
        let (serve, stopped) = (Arc::new(serve), listener.stopped.clone());
        thread::spawn(move || {
            for socket in
                sockets.incoming().flatten().take_while(|_| !stopped.load(Ordering::Relaxed))
            {
                let serve = serve.clone();
                thread::spawn(move || {
                    socket.set_nodelay(true).map_err(Into::into).and_then(|()| serve(socket))
                });
            }
        });
        listener
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::Relaxed);
        // Wakes the thread that accepts.
        let _ = TcpStream::connect((self.host, self.port));
    }
}
