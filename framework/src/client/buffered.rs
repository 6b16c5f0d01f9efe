//! A read buffer under TLS. rustls asks its socket for 4 KiB at a time, which on a fast list is a system call for
//! every object.

use std::{
    io::{self, IoSlice},
    pin::Pin,
    task::{Context, Poll},
};

use hyper_util::{
    client::legacy::connect::{Connected, Connection},
    rt::TokioIo,
};
use tokio::io::{AsyncRead, AsyncWrite, BufReader, ReadBuf};

const CAPACITY: usize = 64 << 10;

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
        Pin::new(&mut self.0).poll_read(cx, buf)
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
