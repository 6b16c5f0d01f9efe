//! A read buffer under TLS. rustls asks its socket for 4 KiB at a time, which on a fast list is a system call for
//! every object.
//!
//! It also gives the decoder a turn after each bufferful. HTTP/2 would otherwise read its whole window first, into
//! memory that the allocator takes from the kernel and hands back each time.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll, ready},
};

use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, BufReader, ReadBuf},
    task::coop,
};

const CAPACITY: usize = 64 << 10;
/// Tokio gives a task 128 units of budget for a turn. Once they are spent, the socket says that it is not ready.
const BYTES_PER_UNIT: usize = CAPACITY / 128;

pub(super) struct Buffered<S>(BufReader<TokioIo<S>>);

impl<S: hyper::rt::Read> Buffered<S> {
    pub(super) fn around(stream: S) -> TokioIo<Self> {
        TokioIo::new(Self(BufReader::with_capacity(CAPACITY, TokioIo::new(stream))))
    }
}

impl<S: hyper::rt::Read + Connection> Connection for Buffered<S> {
    fn connected(&self) -> Connected {
        self.0.get_ref().inner().connected()
    }
}

impl<S: hyper::rt::Read + Unpin> AsyncRead for Buffered<S> {
    fn poll_read(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        ready!(Pin::new(&mut self.0).poll_read(cx, buf))?;
        // One `Pending` of our own would not end the turn: TLS returns what it has, and is asked again.
        for _ in 0..(buf.filled().len() - before) / BYTES_PER_UNIT {
            let Poll::Ready(unit) = coop::poll_proceed(cx) else { break };
            unit.made_progress();
        }
        Poll::Ready(Ok(()))
    }
}

impl<S: hyper::rt::Read + hyper::rt::Write + Unpin> AsyncWrite for Buffered<S> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, buf)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write_vectored(cx, bufs)
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::io::{AsyncReadExt, AsyncWriteExt, duplex};

    use super::*;

    #[tokio::test]
    async fn turn_ends_after_a_bufferful_even_if_the_reader_asks_again() {
        let (mut server, client) = duplex(4 * CAPACITY);
        server.write_all(&vec![0; 4 * CAPACITY]).await.unwrap();
        let mut client = Buffered::around(TokioIo::new(client)).into_inner();
        for _ in 0..4 {
            tokio::task::yield_now().await;
            let reads = (0..100).filter_map(|_| client.read(&mut [0; 4096]).now_or_never());
            assert_eq!(reads.map(Result::unwrap).sum::<usize>(), CAPACITY);
        }
    }
}
