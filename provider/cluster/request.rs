//! Requests to the API server. Names and selectors are escaped here, so a user's text stays text.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use http::{Method, header};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use provider_core::object::{Gvk, Json, ObjectRef};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A kind that a server serves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ApiResource {
    pub gvk: Gvk,
    pub plural: String,
    pub namespaced: bool,
    pub has_status: bool,
}

impl ApiResource {
    /// The path of the kind's objects in one namespace, or in all.
    pub fn collection_path(&self, namespace: Option<&str>) -> String {
        let root = group_version_path(&self.gvk.group, &self.gvk.version);
        match namespace.filter(|_| self.namespaced) {
            Some(namespace) => {
                format!("{root}/namespaces/{}/{}", segment(namespace), segment(&self.plural))
            }
            None => format!("{root}/{}", segment(&self.plural)),
        }
    }

    /// The path of one object. A namespaced one that names no namespace is in `default`.
    pub fn object_path(&self, object: &ObjectRef) -> String {
        let namespace = object.namespace.as_deref().unwrap_or("default");
        format!("{}/{}", self.collection_path(Some(namespace)), segment(&object.name))
    }
}

pub(super) fn group_version_path(group: &str, version: &str) -> String {
    match group {
        "" => format!("/api/{}", segment(version)),
        _ => format!("/apis/{}/{}", segment(group), segment(version)),
    }
}

/// Escapes one segment of a path.
///
/// Servers decode a path before they route it, so even an escaped `/` or `..` would address another
/// object. Those are escaped twice, which gives a name that the server refuses.
fn segment(text: &str) -> String {
    match text {
        "" | "." | ".." => "%252E".repeat(text.len().max(1)),
        _ => utf8_percent_encode(text, ESCAPED).to_string().replace("%2F", "%252F"),
    }
}

pub struct Request {
    method: Method,
    path: String,
    query: String,
    accept: &'static str,
    body: Option<(&'static str, Bytes)>,
    in_doubt: AtomicBool,
}

impl Request {
    fn new(method: Method, path: String, body: Option<(&'static str, &Json)>) -> Self {
        let body = body.map(|(content_type, json)| {
            (content_type, serde_json::to_vec(json).unwrap_or_default().into())
        });
        Self {
            method,
            path,
            query: String::new(),
            accept: "application/json, */*",
            body,
            in_doubt: false.into(),
        }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into(), None)
    }

    pub fn post(path: String, body: &Json) -> Self {
        Self::new(Method::POST, path, Some(("application/json", body)))
    }

    pub fn apply(path: String, body: &Json, manager: &str) -> Self {
        Self::new(Method::PATCH, path, Some(("application/apply-patch+yaml", body)))
            .query("fieldManager", manager)
    }

    pub fn merge_patch(path: String, body: &Json) -> Self {
        Self::new(Method::PATCH, path, Some(("application/merge-patch+json", body)))
    }

    pub fn delete(path: String, options: &Json) -> Self {
        Self::new(Method::DELETE, path, Some(("application/json", options)))
    }

    pub fn query(mut self, key: &str, value: impl fmt::Display) -> Self {
        let separator = if self.query.is_empty() { '?' } else { '&' };
        self.query +=
            &format!("{separator}{key}={}", utf8_percent_encode(&value.to_string(), ESCAPED));
        self
    }

    /// The same request with another body.
    pub fn edited(self, edit: impl FnOnce(&mut Json)) -> Self {
        let body = self.body.map(|(content_type, bytes)| {
            let mut json = super::parse_json(&bytes).unwrap_or_default();
            edit(&mut json);
            (content_type, json.to_string().into())
        });
        Self { body, ..self }
    }

    pub fn query_if(self, condition: bool, key: &str, value: impl fmt::Display) -> Self {
        if condition { self.query(key, value) } else { self }
    }

    pub fn dry_run(self, dry_run: bool) -> Self {
        self.query_if(dry_run, "dryRun", "All")
    }

    /// Asks for a list of only the objects' metadata, where the server can do that.
    pub fn metadata_list(self) -> Self {
        Self {
            accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json",
            ..self
        }
    }

    pub(super) fn path(&self) -> &str {
        &self.path
    }

    /// Whether an attempt at this write may have been stored although no reply said so.
    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.load(Ordering::Relaxed)
    }

    pub(super) fn set_in_doubt(&self, in_doubt: bool) {
        self.in_doubt.store(in_doubt && self.is_write(), Ordering::Relaxed);
    }

    pub(super) fn is_write(&self) -> bool {
        self.method != Method::GET && !self.query.contains("dryRun=All")
    }

    pub(super) fn to_http(&self, gzip: bool) -> Result<http::Request<Bytes>, http::Error> {
        let mut request = http::Request::builder()
            .method(&self.method)
            .uri(format!("{}{}", self.path, self.query))
            .header(header::ACCEPT, self.accept);
        if gzip {
            request = request.header(header::ACCEPT_ENCODING, "gzip");
        }
        match &self.body {
            Some((content_type, body)) => {
                request.header(header::CONTENT_TYPE, *content_type).body(body.clone())
            }
            None => request.body(Bytes::new()),
        }
    }
}

/// The method and the path as it was before escaping, so that a secret name in it can be masked.
impl fmt::Display for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} {}",
            self.method,
            percent_encoding::percent_decode_str(&self.path).decode_utf8_lossy()
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_address_anything_else() {
        let gvk = Gvk::new("v1", "Pod");
        let pods = ApiResource {
            gvk: gvk.clone(),
            plural: "pods".into(),
            namespaced: true,
            has_status: true,
        };
        for (name, escaped) in [
            ("a.b", "a.b"),
            ("a:b?c#d", "a%3Ab%3Fc%23d"),
            ("a/status", "a%252Fstatus"),
            ("..", "%252E%252E"),
            ("", "%252E"),
        ] {
            let object = ObjectRef { gvk: gvk.clone(), namespace: None, name: name.into() };
            assert_eq!(
                pods.object_path(&object),
                format!("/api/v1/namespaces/default/pods/{escaped}")
            );
        }
    }
}
