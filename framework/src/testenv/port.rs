use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener, UdpSocket};
use std::ops::Range;

use super::Error;

/// Below the ports that Linux (from 32768) and macOS (from 49152) give to outgoing connections and to `bind(0)`.
const RANGE: Range<u16> = 20_000..30_000;
const ATTEMPTS: usize = 200;

/// A reserved TCP port on loopback, for a server that has to be told which port to use.
///
/// The usual trick of binding port 0 and closing the socket has a race: the kernel may give the port to another process
/// first. A `Port` is outside the range that the kernel assigns. Until it is dropped, no other `Port` in any process
/// gets the same number.
#[derive(Debug)]
pub struct Port {
    address: SocketAddr,
    /// The UDP port of the same number serves as a machine-wide lock that no crash leaves behind.
    _lock: UdpSocket,
}

impl Port {
    /// Reserves a free port from 20000 to 29999. Nothing listens on it until you start your server.
    ///
    /// # Errors
    /// If 200 random ports were all in use.
    pub fn reserve() -> Result<Self, Error> {
        let mut outcome = Self::claim(fastrand::u16(RANGE));
        for _ in 1..ATTEMPTS {
            outcome = outcome.or_else(|_| Self::claim(fastrand::u16(RANGE)));
        }
        outcome.map_err(Error::io("find a free port on 127.0.0.1"))
    }

    /// Returns the address: `127.0.0.1` and the port.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    fn claim(number: u16) -> io::Result<Self> {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, number));
        let lock = UdpSocket::bind(address)?;
        TcpListener::bind(address)?;
        Ok(Self { address, _lock: lock })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reserved_port_is_not_given_out_again() {
        let port = Port::reserve().unwrap();
        assert!(Port::claim(port.address().port()).is_err());
    }

    #[test]
    fn port_with_a_listener_is_not_given_out() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        assert!(Port::claim(listener.local_addr().unwrap().port()).is_err());
    }
}
