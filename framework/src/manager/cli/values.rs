//! Parsers for the values that flags take, for clap's `value_parser`.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
    time::Duration,
};

use crate::validation::Syntax;

/// Where a server listens, if it does.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BindAddress(pub(super) Option<SocketAddr>);

pub(super) fn bind_address(text: &str) -> Result<BindAddress, String> {
    const FORMS: &str = "write :PORT for all interfaces, HOST:PORT for one, or 0 for off";
    if text == "0" {
        return Ok(BindAddress(None));
    }
    let (host, port) = text.rsplit_once(':').ok_or(FORMS)?;
    let port: u16 = port.parse().map_err(|_| format!("{port:?} is not a port from 0 to 65535; {FORMS}"))?;
    if host.is_empty() {
        // `::` takes IPv4 connections too, and the manager falls back to `0.0.0.0` where there is no IPv6.
        return Ok(BindAddress(Some((Ipv6Addr::UNSPECIFIED, port).into())));
    }
    let found = text.to_socket_addrs().map_err(|error| format!("cannot resolve {host}: {error}; {FORMS}"))?;
    // `localhost` is also ::1, but whoever writes it expects 127.0.0.1 to answer.
    let address = found.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| format!("{host} has no address; {FORMS}"))?;
    Ok(BindAddress(Some(address)))
}

/// For the inspector. No name but `localhost` is looked up, since it could stand for any address.
pub(super) fn loopback_address(text: &str) -> Result<BindAddress, String> {
    const FORMS: &str = "write :PORT, localhost:PORT, 127.0.0.1:PORT or [::1]:PORT, or 0 for off";
    if text == "0" {
        return Ok(BindAddress(None));
    }
    let (host, port) = text.rsplit_once(':').ok_or(FORMS)?;
    let port: u16 = port.parse().map_err(|_| format!("{port:?} is not a port from 0 to 65535; {FORMS}"))?;
    let address = if matches!(host, "" | "localhost") {
        Ok((Ipv4Addr::LOCALHOST, port).into())
    } else {
        text.parse::<SocketAddr>()
    };
    match address {
        Ok(address) if address.ip().is_loopback() => Ok(BindAddress(Some(address))),
        _ => Err(format!(
            "the inspector has no login, so it listens on loopback only. Reach it in a pod with \
             `kubectl port-forward`, and {FORMS}"
        )),
    }
}

/// Parses a duration with its unit, such as `30s` or `1m30s`.
///
/// # Errors
/// If the text is malformed or has no unit, or if the duration is zero, negative or longer than a year.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);
    let duration = text.parse::<jiff::SignedDuration>().ok().and_then(|signed| Duration::try_from(signed).ok());
    let duration = duration.filter(|duration| !duration.is_zero() && *duration <= LONGEST);
    duration.ok_or("write a time above zero and up to a year, with its unit, such as 30s or 2m")
}

/// Parses the name of a namespace. It does not check that the namespace exists.
///
/// # Errors
/// If the text is not a DNS label: 1 to 63 lower-case letters, digits and inner hyphens.
pub fn namespace(text: &str) -> Result<String, String> {
    if Syntax::DnsLabel.allows(text) {
        return Ok(text.to_owned());
    }
    Err(format!("{text:?} is not a namespace's name: use 1 to 63 lowercase letters, digits and inner hyphens"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_written_as_for_controller_runtime() {
        let parsed = |text| bind_address(text).unwrap().0;
        assert_eq!(parsed("0"), None);
        assert!(parsed(":8080").is_some_and(|address| address.ip().is_unspecified() && address.port() == 8080));
        assert_eq!(parsed("localhost:1"), "127.0.0.1:1".parse().ok());
        assert_eq!(parsed("[::1]:9"), "[::1]:9".parse().ok());
        for bad in ["", "8080", ":", ":65536", "127.0.0.1", "http://127.0.0.1:80/"] {
            assert!(bind_address(bad).unwrap_err().contains("0 for off"), "{bad}");
        }
    }

    #[test]
    fn inspector_takes_only_loopback_and_a_bare_port_means_that() {
        let parsed = |text| loopback_address(text).unwrap().0;
        assert_eq!(parsed("0"), None);
        for text in [":1", "localhost:1", "127.0.0.1:1"] {
            assert_eq!(parsed(text), "127.0.0.1:1".parse().ok());
        }
        assert_eq!(parsed("[::1]:9"), "[::1]:9".parse().ok());
        for open in ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "example.invalid:1"] {
            assert!(loopback_address(open).unwrap_err().contains("kubectl port-forward"), "{open}");
        }
        for bad in ["", "8082", ":", ":65536"] {
            assert!(loopback_address(bad).unwrap_err().contains("0 for off"), "{bad}");
        }
    }

    #[test]
    fn duration_needs_a_unit_and_a_length() {
        assert_eq!(duration("1m30s"), Ok(Duration::from_secs(90)));
        for bad in ["", "5", "0s", "-1s", "9999999999h"] {
            assert!(duration(bad).is_err(), "{bad}");
        }
    }
}
