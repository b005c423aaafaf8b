//! URLs that may carry credentials.

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s::text::url::login;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};
pub use reqwest::Url;

/// A user name and password. Not `Debug`, so that it can't be logged.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Login {
    pub username: String,
    pub password: String,
}

impl Login {
    /// Removes the login from a URL and returns it, if the URL has one.
    pub fn take_from(url: &mut Url) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = Self {
            username: decode(url.username()),
            password: decode(url.password().unwrap_or("")),
        };
        url.set_password(None).ok()?;
        url.set_username("").ok()?;
        (login != Self::default()).then_some(login)
    }

    /// Removes any login from the URL, and returns the one to use: the `given` one, or else the URL's.
    pub fn given_or_taken_from(given: Option<&Self>, url: &mut Url) -> Option<Self> {
        let in_url = Self::take_from(url);
        given.cloned().or(in_url)
    }

    /// The login as HTTP's basic scheme encodes it.
    pub fn encoded(&self) -> String {
        BASE64_STANDARD.encode(format!("{}:{}", self.username, self.password))
    }
}

/// Parses a URL, whose password need not be percent-encoded. Returns `None` for a path, even one with a colon.
pub fn parse(location: &str) -> Option<Url> {
    if !location.contains("://") {
        return None;
    }
    Url::parse(location).ok().or_else(|| Url::parse(&with_encoded_login(location)?).ok())
}

/// Percent-encodes the characters of a URL's login that a parser would take for the end of the host. Returns
/// `None` if the URL has no login.
fn with_encoded_login(location: &str) -> Option<String> {
    const ENDS_A_HOST: &AsciiSet = &CONTROLS.add(b'/').add(b'?').add(b'#').add(b'\\');
    let login_range = login(location)?;
    let encoded_login =
        utf8_percent_encode(&location[login_range.clone()], ENDS_A_HOST).to_string();
    let mut encoded = location.to_owned();
    encoded.replace_range(login_range, &encoded_login);
    Some(encoded)
}

/// A path or URL as messages may show it: without a login, or a query that may hold a token.
pub fn redacted(location: &str) -> String {
    let mut shown = location.to_owned();
    if let Some(login) = login(location) {
        shown.replace_range(login.start..=login.end, "");
    }
    if shown.contains("://")
        && let Some(query_start) = shown.find('?')
    {
        shown.truncate(query_start);
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_come_out_of_a_url() {
        let text = "https://me:p%40ss@example.com/a@b.yaml?token=t";
        assert_eq!(redacted(text), "https://example.com/a@b.yaml");
        let mut url = parse(text).unwrap();
        assert_eq!(Login::take_from(&mut url).unwrap().password, "p@ss");
        assert_eq!(url.as_str(), "https://example.com/a@b.yaml?token=t");
        assert!(Login::take_from(&mut url).is_none());
        assert!(parse("charts/a:b.yaml").is_none());
    }

    #[test]
    fn a_password_may_have_the_characters_that_end_a_host() {
        for password in ["p/w", "p?w", "p#w/x", "p/w@x"] {
            let text = format!("https://me:{password}@example.com/charts");
            assert_eq!(redacted(&text), "https://example.com/charts");
            assert_eq!(Login::take_from(&mut parse(&text).unwrap()).unwrap().password, password);
        }
    }
}
