//! Finds the logins of URLs, also where a password has characters that a URL may not have there.

use std::ops::Range;

use super::mask::{MASK, replace_with_mask};

/// Where the `user:password` of a URL is, without its `@`.
pub fn login(url: &str) -> Option<Range<usize>> {
    let start = url.find("://")? + 3;
    let rest = &url[start..];
    let authority = &rest[..rest.find(['/', '?', '#']).unwrap_or(rest.len())];
    let regular = authority.rfind('@');
    let host = &authority[regular.map_or(0, |at| at + 1)..];
    // A password with a `/`, `?` or `#` ends the authority early. A path may have an `@` too.
    let ends_early = authority.contains(':') && !is_plainly_a_host(host);
    let is_in_path = |at: usize| {
        rest[at..].starts_with("@sha256:") || rest[..at].ends_with('/') && has_port(host)
    };
    let late = rest.rmatch_indices('@').find(|(at, _)| !is_in_path(*at));
    let end = if ends_early { late.map(|(at, _)| at) } else { regular }?;
    Some(start..start + end)
}

/// Where the passwords of the URLs in a text are. In an HTTP URL, a user name alone is a token.
/// A JDBC URL has its password as a parameter.
pub fn passwords(text: &str) -> impl Iterator<Item = Range<usize>> {
    let mut starts = text.match_indices("://").map(|(start, _)| start).peekable();
    let urls = std::iter::from_fn(move || {
        let start = starts.next()?;
        let url = &text[start..starts.peek().copied().unwrap_or(text.len())];
        Some((start, &url[..length_of_url(url)]))
    });
    let in_login = |start: usize, url: &str| {
        let login = login(url)?;
        let is_http = ["http", "https"].iter().any(|scheme| text[..start].ends_with(scheme));
        let user = url[login.clone()].find(':').map(|colon| colon + 1).or(is_http.then_some(0))?;
        Some(start + login.start + user..start + login.end).filter(|it| !it.is_empty())
    };
    urls.flat_map(move |(start, url)| {
        let in_query = parameters(url).map(move |it| start + it.start..start + it.end);
        in_login(start, url).into_iter().chain(in_query)
    })
}

/// How long the URL is that goes on in `text`, from its `://`. It ends at a quote or at white space,
/// unless that is a space inside its password.
fn length_of_url(text: &str) -> usize {
    let end_from = |start: usize| {
        let length = text[start..].find(|c: char| c.is_whitespace() || c == '"');
        length.map_or(text.len(), |length| start + length)
    };
    let first_word = &text[3..end_from(0)];
    let Some((user, after_colon)) = first_word.split_once(':') else { return end_from(0) };
    let port = after_colon.split(['/', '?', '#']).next().unwrap_or_default();
    let is_port = port.trim_end_matches(|c: char| c.is_ascii_punctuation()).parse::<u16>().is_ok();
    let may_be_in_password =
        !is_port && !first_word.contains('@') && !user.contains(['/', '?', '#', '[']);
    let line = text.split(['\n', '"']).next().unwrap_or_default();
    match line.find('@') {
        Some(at) if may_be_in_password => end_from(at),
        _ => end_from(0),
    }
}

/// Where the values of parameters such as `password` and `access_token` are.
fn parameters(url: &str) -> impl Iterator<Item = Range<usize>> {
    url.match_indices(['?', '&', ';']).filter_map(|(at, _)| {
        let (name, value) = url[at + 1..].split(['?', '&', ';', '#']).next()?.split_once('=')?;
        let (start, name) = (at + name.len() + 2, name.to_ascii_lowercase());
        let is_secret = ["password", "token", "client_secret"].iter().any(|it| name.ends_with(it));
        (is_secret && !value.is_empty()).then_some(start..start + value.len())
    })
}

pub fn mask_passwords(text: &str) -> String {
    replace_with_mask(text, passwords(text).collect())
}

fn has_port(authority: &str) -> bool {
    authority.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok())
}

fn is_plainly_a_host(authority: &str) -> bool {
    let (name, port) = authority.rsplit_once(':').unwrap_or((authority, "0"));
    authority.starts_with('[') && !authority.starts_with(MASK)
        || port.parse::<u16>().is_ok() && (name.contains('.') || name == "localhost")
}
