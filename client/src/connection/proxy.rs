//! Chooses the proxy for a server, by the rules that kubectl follows.

use std::net::IpAddr;

use http::Uri;
use percent_encoding::percent_decode_str;

use super::Environment;
use super::server::{Address, Server};

/// The URL may hold a password, so the error says only where it came from.
#[derive(Debug, thiserror::Error)]
#[error("{origin} is not an http://, https:// or socks5:// URL")]
pub(super) struct ProxyUrlError {
    origin: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Protocol {
    Http,
    Https,
    Socks5,
}

#[derive(Clone)]
pub(super) struct Proxy {
    pub protocol: Protocol,
    pub address: Address,
    /// A user name and password.
    pub login: Option<(String, String)>,
}

impl Proxy {
    /// The kubeconfig's `proxy-url` always applies. The environment's proxy is not used for loopback or `NO_PROXY`.
    pub fn choose(
        proxy_url: Option<&str>,
        server: &Server,
        environment: &Environment,
    ) -> Result<Option<Self>, ProxyUrlError> {
        let variable = |name: &str| {
            environment.variable(name).or_else(|| environment.variable(&name.to_lowercase()))
        };
        let name = if server.is_https { "HTTPS_PROXY" } else { "HTTP_PROXY" };
        let (url, origin) = match (proxy_url, variable(name)) {
            (Some(url), _) => (url, "the cluster's `proxy-url`".to_owned()),
            (None, Some(url))
                if !is_exempt(&server.address, variable("NO_PROXY").unwrap_or("")) =>
            {
                (url, format!("${name}"))
            }
            _ => return Ok(None),
        };
        Self::parse(url.trim()).map(Some).ok_or(ProxyUrlError { origin })
    }

    fn parse(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (protocol, default_port) = match scheme.to_ascii_lowercase().as_str() {
            "http" => (Protocol::Http, 80),
            "https" => (Protocol::Https, 443),
            "socks5" | "socks5h" => (Protocol::Socks5, 1080),
            _ => return None,
        };
        let (login, host) =
            rest.rsplit_once('@').map_or((None, rest), |(login, host)| (Some(login), host));
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = login.map(|login| login.split_once(':').unwrap_or((login, "")));
        Some(Self {
            protocol,
            address: Address::of(&format!("http://{host}").parse::<Uri>().ok()?, default_port)?,
            login: login.map(|(user, password)| (decode(user), decode(password))),
        })
    }
}

fn is_exempt(server: &Address, no_proxy: &str) -> bool {
    server.is_loopback()
        || no_proxy.split(',').any(|entry| covers(&entry.trim().to_ascii_lowercase(), server))
}

/// An entry is `*`, a network, or an address or domain with an optional port. A domain covers its subdomains.
fn covers(entry: &str, server: &Address) -> bool {
    let server_ip = server.bare_host().parse::<IpAddr>().ok();
    if let Some((network, bits)) = entry.split_once('/') {
        return matches!((server_ip, network.parse(), bits.parse()), (Some(ip), Ok(network), Ok(bits)) if is_within(ip, network, bits));
    }
    let host = match entry
        .rsplit_once(':')
        .filter(|_| entry.parse::<IpAddr>().is_err() && !entry.ends_with(']'))
    {
        Some((host, port)) if port.parse() == Ok(server.port) => host,
        Some(_) => return false,
        None => entry,
    };
    match (host, server_ip) {
        ("", _) => false,
        ("*", _) => true,
        (_, Some(ip)) => host.trim_matches(['[', ']']).parse() == Ok(ip),
        _ if host.starts_with('.') || host.starts_with("*.") => {
            server.host.ends_with(host.trim_start_matches('*'))
        }
        _ => server.host == host || server.host.ends_with(&format!(".{host}")),
    }
}

fn is_within(ip: IpAddr, network: IpAddr, bits: u32) -> bool {
    match (ip, network) {
        (IpAddr::V4(ip), IpAddr::V4(network)) => {
            (ip.to_bits() ^ network.to_bits()).leading_zeros() >= bits
        }
        (IpAddr::V6(ip), IpAddr::V6(network)) => {
            (ip.to_bits() ^ network.to_bits()).leading_zeros() >= bits
        }
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use kube::config::Cluster;

    use super::*;

    fn choose(
        server: &str,
        proxy_url: Option<&str>,
        variables: &[(&str, &str)],
    ) -> Result<Option<Proxy>, ProxyUrlError> {
        let server =
            Server::of(&Cluster { server: Some(server.into()), ..Cluster::default() }).unwrap();
        let variables =
            variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect();
        Proxy::choose(proxy_url, &server, &Environment { variables, ..Environment::default() })
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (server, no_proxy, is_direct) in [
            ("https://api.example.com", "", false),
            ("https://api.example.com", "example.com", true),
            ("https://api.example.com", ", other.test,, EXAMPLE.com ,", true),
            ("https://api.example.com", "*.example.com", true),
            ("https://example.com", ".example.com", false),
            ("https://badexample.com", "example.com", false),
            ("https://api.example.com:6443", "example.com:6443", true),
            ("https://api.example.com", "example.com:6443", false),
            ("https://192.0.2.7", "*", true),
            ("https://192.0.2.7", "192.0.2.0/24", true),
            ("https://192.0.2.7", "192.0.2.8/30,2.7,192.0.2.7/33", false),
            ("https://192.0.2.7:6443", "192.0.2.7", true),
            ("https://[2001:db8::1]", "2001:db8::/32", true),
            ("https://[2001:db8::1]", "2001:db8:0::1", true),
            ("https://[2001:db8::1]:6443", "[2001:db8::1]:6443", true),
            ("https://localhost:6443", "", true),
            ("https://127.0.0.9", "", true),
            ("https://[::1]", "", true),
        ] {
            let proxy =
                choose(server, None, &[("https_proxy", "proxy.test:3128"), ("no_proxy", no_proxy)])
                    .unwrap();
            assert_eq!(proxy.is_none(), is_direct, "{server} with NO_PROXY={no_proxy}");
        }
    }

    #[test]
    fn the_kubeconfig_beats_the_environment() {
        let variables = [("HTTPS_PROXY", "http://other.test"), ("NO_PROXY", "*")];
        let proxy = choose("https://localhost", Some("socks5://me:p%40ss@proxy.test"), &variables)
            .unwrap()
            .unwrap();
        assert_eq!(
            (proxy.protocol, proxy.address.to_string()),
            (Protocol::Socks5, "proxy.test:1080".into())
        );
        assert_eq!(proxy.login, Some(("me".into(), "p@ss".into())));
    }

    #[test]
    fn each_scheme_has_its_own_variable() {
        assert!(
            choose("https://example.com", None, &[("HTTP_PROXY", "proxy.test")]).unwrap().is_none()
        );
        assert!(
            choose("http://example.com", None, &[("HTTP_PROXY", "proxy.test")]).unwrap().is_some()
        );
    }

    #[test]
    fn a_bad_proxy_is_an_error_that_hides_its_password() {
        for url in [
            "ftp://me:hunter2@proxy.test",
            "http://me:hunter2@proxy.test:99999",
            "http://me:hunter2@",
        ] {
            let error = choose("https://example.com", None, &[("HTTPS_PROXY", url)])
                .err()
                .unwrap()
                .to_string();
            assert!(error.contains("$HTTPS_PROXY") && !error.contains("hunter2"), "{error}");
        }
    }
}
