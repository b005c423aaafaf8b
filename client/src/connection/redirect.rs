//! Which redirects are followed. A request carries credentials, so it goes only where the cluster is.

use http::header::LOCATION;
use http::{Method, Request, Response, Uri};

use super::SendError;

/// Where the request must go instead, or `None` if the response is no redirect.
///
/// Another host is followed only if its certificate has to come from the kubeconfig's own authority.
pub(super) fn target<A, B>(
    request: &Request<A>,
    response: &Response<B>,
    trusts_only_the_cluster: bool,
) -> Result<Option<Uri>, SendError> {
    // The other codes ask for a GET, whose reply would pass for that of a write.
    let is_repeatable = match response.status().as_u16() {
        307 | 308 => true,
        301..=303 => request.method() == Method::GET,
        _ => return Ok(None),
    };
    let Some(location) = response.headers().get(LOCATION) else { return Ok(None) };
    let from = request.uri();
    let to = Uri::try_from(location.as_bytes()).ok().and_then(|to| {
        let mut parts = to.into_parts();
        parts.scheme = parts.scheme.or(from.scheme().cloned());
        parts.authority = parts.authority.or(from.authority().cloned());
        Uri::from_parts(parts).ok()
    });
    let is_cluster = |to: &Uri| {
        to.scheme() == from.scheme()
            && (to.host() == from.host()
                || trusts_only_the_cluster && to.scheme_str() == Some("https"))
    };
    match to {
        Some(to) if is_repeatable && is_cluster(&to) => Ok(Some(to)),
        to => Err(SendError::Redirected(format!(
            "the server redirects a {} to {} with status {}, which is not followed. If that is the API server, \
             make it the kubeconfig's `server`",
            request.method(),
            to.as_ref().and_then(Uri::host).unwrap_or("an address that can't be read"),
            response.status().as_u16()
        ))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_follow_a_redirect_only_to_the_cluster() {
        for (method, status, location, is_own_authority, followed) in [
            ("GET", 302, "/b?c", false, Some("https://api.test/b?c")),
            ("PATCH", 307, "https://api.test:6443/a", false, Some("https://api.test:6443/a")),
            ("GET", 308, "https://other.test/a", true, Some("https://other.test/a")),
            ("GET", 308, "https://other.test/a", false, None),
            ("GET", 307, "http://api.test/a", true, None),
            ("POST", 302, "/b", true, None),
        ] {
            let request = Request::builder().method(method).uri("https://api.test/a").body(());
            let response = Response::builder().status(status).header(LOCATION, location).body(());
            let found = target(&request.unwrap(), &response.unwrap(), is_own_authority).ok();
            assert_eq!(found.flatten().map(|it| it.to_string()).as_deref(), followed, "{location}");
        }
    }
}
