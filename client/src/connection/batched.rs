//! A socket that sends in one system call all that is written before the worker runs out of tasks.
//!
//! HTTP/2 flushes a message's headers, its body, its trailers and the answer to a ping one by one.
//! Each of those writes costs more than a small call's own work, and wakes the peer.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, ReadBuf};
use tokio::task::{self, JoinHandle};

/// A flush still ends only once the socket has the bytes, and no timer delays it.
pub struct Batched<S> {
    socket: BufWriter<S>,
    flush: Flush,
}

enum Flush {
    NotAsked,
    /// The task ends when the worker's other tasks have had their turn.
    Waiting(JoinHandle<()>),
    Writing,
}

impl<S: AsyncWrite> Batched<S> {
    pub fn new(socket: S) -> Self {
        Self { socket: BufWriter::new(socket), flush: Flush::NotAsked }
    }

    pub(super) fn get_ref(&self) -> &S {
        self.socket.get_ref()
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for Batched<S> {
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if matches!(self.flush, Flush::NotAsked) && !self.socket.buffer().is_empty() {
            self.flush = Flush::Waiting(tokio::spawn(task::yield_now()));
        }
        if let Flush::Waiting(turn) = &mut self.flush {
            // A runtime that is shutting down cancels the task, which ends the wait as well.
            let _ = ready!(Pin::new(turn).poll(context));
            self.flush = Flush::Writing;
        }
        let flushed = ready!(Pin::new(&mut self.socket).poll_flush(context));
        self.flush = Flush::NotAsked;
        Poll::Ready(flushed)
    }

    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Batched<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn what_is_written_while_a_flush_waits_goes_with_it_and_takes_no_time() {
        let (near, mut far) = duplex(100);
        let (mut socket, mut arrived) = (Batched::new(near), Vec::new());
        let start = tokio::time::Instant::now();
        for frame in ["headers", " data", " trailers"] {
            socket.write_all(frame.as_bytes()).await.unwrap();
            assert!(socket.flush().now_or_never().is_none());
        }
        assert!(far.read_buf(&mut arrived).now_or_never().is_none());
        socket.flush().await.unwrap();
        far.read_buf(&mut arrived).now_or_never().unwrap().unwrap();
        assert_eq!((&arrived[..], start.elapsed().as_nanos()), (&b"headers data trailers"[..], 0));
    }

    #[tokio::test]
    async fn a_slow_peer_gets_every_byte_in_order() {
        let (near, mut far) = duplex(7);
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<_> = (0..50_000).map(|_| random.u8(..)).collect();
        let write = async {
            let (mut socket, mut rest) = (Batched::new(near), &sent[..]);
            while !rest.is_empty() {
                let length = (1 << random.usize(..15)).min(rest.len());
                socket.write_all(rest.split_off(..length).unwrap()).await.unwrap();
                match random.bool() {
                    true => socket.flush().await.unwrap(),
                    false => drop(socket.flush().now_or_never()),
                }
            }
            socket.shutdown().await.unwrap();
        };
        let mut arrived = Vec::new();
        tokio::join!(write, far.read_to_end(&mut arrived)).1.unwrap();
        assert!(arrived == sent);
    }

    #[tokio::test]
    async fn a_flush_fails_if_the_peer_has_gone() {
        let mut socket = Batched::new(duplex(100).0);
        socket.write_all(b"request").await.unwrap();
        assert_eq!(socket.flush().await.unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }
}
