//! Requests to the API server. Names and selectors are escaped here, so a user's text stays text.

use std::sync::atomic::{AtomicBool, Ordering};
use std::{fmt, io};

use bytes::Bytes;
use http::{Method, header};
use k8s::object::Gvk;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::{Address, ApiResource, Collection, DeleteOptions, Write};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub fn api_version_path(gvk: &Gvk) -> String {
    match gvk.group.as_str() {
        "" => format!("/api/{}", segment(&gvk.version)),
        group => format!("/apis/{}/{}", segment(group), segment(&gvk.version)),
    }
}

/// The path of a kind's objects in one namespace, or in all.
fn collection_path(resource: &ApiResource, namespace: Option<&str>) -> String {
    let root = api_version_path(&resource.gvk);
    let plural = segment(resource.plural.split('/').next().unwrap_or_default());
    match namespace.filter(|_| resource.namespaced) {
        Some(namespace) => format!("{root}/namespaces/{}/{plural}", segment(namespace)),
        None => format!("{root}/{plural}"),
    }
}

/// The path of the collection that an object is in.
pub fn parent_path(object: Address) -> String {
    collection_path(object.resource, Some(object.namespace.unwrap_or("default")))
}

/// The path of an object, or of its subresource if the resource is one, such as `statefulsets/status`.
pub fn object_path(object: Address) -> String {
    let path = format!("{}/{}", parent_path(object), segment(object.name));
    match object.resource.plural.split_once('/') {
        Some((_, subresource)) => format!("{path}/{}", segment(subresource)),
        None => path,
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
    fn new(method: Method, path: String, body: Option<(&'static str, Bytes)>) -> Self {
        let accept = "application/json, */*";
        Self { method, path, query: String::new(), accept, body, in_doubt: false.into() }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into(), None)
    }

    /// The start of a list or a watch.
    pub fn select(collection: &Collection) -> Self {
        Self::get(collection_path(&collection.resource, collection.namespace.as_deref()))
            .query("labelSelector", collection.label_selector.as_ref())
            .query("fieldSelector", collection.field_selector.as_ref())
    }

    pub fn write(method: Method, path: String, content_type: &'static str, write: Write) -> Self {
        Self::new(method, path, Some((content_type, to_bytes(write.body))))
            .query("fieldManager", write.manager)
            .query("dryRun", write.dry_run.then_some("All"))
    }

    pub fn delete(object: Address, options: &DeleteOptions) -> Self {
        Self::new(
            Method::DELETE,
            object_path(object),
            Some(("application/json", to_bytes(options))),
        )
    }

    /// Adds a parameter, if it has a value.
    pub fn query(mut self, key: &str, value: Option<impl fmt::Display>) -> Self {
        if let Some(value) = value {
            let separator = if self.query.is_empty() { '?' } else { '&' };
            self.query +=
                &format!("{separator}{key}={}", utf8_percent_encode(&value.to_string(), ESCAPED));
        }
        self
    }

    /// Asks for a list of only the objects' metadata, where the server can do that.
    pub fn metadata_list(self) -> Self {
        Self {
            accept: "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1, application/json",
            ..self
        }
    }

    /// Asks for the table that `kubectl get` prints, where the server can do that.
    pub fn table(self) -> Self {
        Self { accept: "application/json;as=Table;g=meta.k8s.io;v=v1, application/json", ..self }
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

fn to_bytes(body: &impl serde::Serialize) -> Bytes {
    let mut serializer = serde_json::Serializer::with_formatter(Vec::new(), AlsoYaml);
    body.serialize(&mut serializer).expect("JSON and Kubernetes' own types have only text as keys");
    serializer.into_inner().into()
}

/// Writes JSON that means the same as YAML, which is how the server reads an apply.
struct AlsoYaml;

impl serde_json::ser::Formatter for AlsoYaml {
    /// Escapes what YAML takes for a line break, and what it forbids.
    fn write_string_fragment<W>(&mut self, writer: &mut W, fragment: &str) -> io::Result<()>
    where
        W: ?Sized + io::Write,
    {
        let is_special = |character| {
            matches!(
                character,
                '\u{7f}'
                    ..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}'
            )
        };
        let mut rest = fragment;
        while let Some((at, special)) = rest.char_indices().find(|(_, it)| is_special(*it)) {
            write!(writer, "{}\\u{:04x}", &rest[..at], u32::from(special))?;
            rest = &rest[at + special.len_utf8()..];
        }
        writer.write_all(rest.as_bytes())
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
    use k8s::object::ObjectRef;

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
                object_path(pods.at(&object)),
                format!("/api/v1/namespaces/default/pods/{escaped}")
            );
        }
    }
}
