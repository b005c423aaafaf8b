//! URLs that may carry credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
pub use reqwest::Url;

/// A user name and password. Not `Debug`, so that it can't be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl Login {
    /// Takes the login out of a URL that has one.
    pub fn take_from(url: &mut Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = Self {
            username: decode(url.username()),
            password: decode(url.password().unwrap_or("")),
        };
        url.set_password(None).and_then(|()| url.set_username("")).ok()?;
        (login != Self::default()).then_some(login)
    }

    /// The login as HTTP's basic scheme encodes it.
    pub fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))
    }
}

/// `None` for a path, even one with a colon in it.
pub fn parse(location: &str) -> Option<Url> {
    location.contains("://").then(|| Url::parse(location).ok())?
}

/// A path or URL as messages may show it: without a login, or a query that may hold a token.
pub fn shown(location: &str) -> String {
    let Some((scheme, rest)) = location.split_once("://") else { return location.into() };
    let rest = rest.split('?').next().unwrap_or_default();
    let host_end = rest.find('/').unwrap_or(rest.len());
    let host_start = rest[..host_end].rfind('@').map_or(0, |at| at + 1);
    format!("{scheme}://{}", &rest[host_start..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_come_out_of_a_url() {
        let text = "https://me:p%40ss@example.com/a@b.yaml?token=t";
        assert_eq!(shown(text), "https://example.com/a@b.yaml");
        let mut url = parse(text).unwrap();
        assert_eq!(Login::take_from(&mut url).unwrap().password, "p@ss");
        assert_eq!(url.as_str(), "https://example.com/a@b.yaml?token=t");
        assert!(Login::take_from(&mut url).is_none());
        assert!(parse("charts/a:b.yaml").is_none());
    }
}
