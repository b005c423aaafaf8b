//! The files that a chart repository and an OCI registry serve.

use std::collections::{BTreeMap, HashMap};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use testbed::{WebReply, WebRequest};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";

pub fn sha256(bytes: &[u8]) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

/// A chart's archive. The paths of `files` are within the chart.
pub fn pack(name: &str, files: &[(String, String)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (path, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("{name}/{path}"), text.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap().finish().unwrap()
}

/// A repository at the server's root, and a registry with the same charts at `oci://<address>/charts/<name>`.
#[derive(Default)]
pub struct ChartFiles {
    /// The contents and the digest of each path.
    files: HashMap<String, (Vec<u8>, String)>,
    /// The index's entries, by chart and version.
    entries: BTreeMap<String, BTreeMap<String, Value>>,
}

impl ChartFiles {
    pub fn put(&mut self, path: &str, contents: impl Into<Vec<u8>>) {
        let contents = contents.into();
        let digest = sha256(&contents);
        self.files.insert(path.into(), (contents, digest));
    }

    /// Publishes a version of a chart, or publishes it again.
    pub fn push(&mut self, name: &str, version: &str, archive: &[u8]) {
        let file = format!("{name}-{version}.tgz");
        self.put(&format!("/{file}"), archive);
        let metadata = json!({"apiVersion": "v2", "name": name, "version": version});
        let mut entry = metadata.clone();
        entry["urls"] = json!([file]);
        entry["digest"] = sha256(archive).into();
        self.entries.entry(name.into()).or_default().insert(version.into(), entry);
        self.put("/index.yaml", self.index());

        let mut blob = |media_type: &str, bytes: &[u8]| {
            let digest = format!("sha256:{}", sha256(bytes));
            self.put(&format!("/v2/charts/{name}/blobs/{digest}"), bytes);
            json!({"mediaType": media_type, "digest": digest, "size": bytes.len()})
        };
        let config =
            blob("application/vnd.cncf.helm.config.v1+json", metadata.to_string().as_bytes());
        let layer = blob("application/vnd.cncf.helm.chart.content.v1.tar+gzip", archive);
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [layer]})
                .to_string();
        for reference in [version.to_owned(), format!("sha256:{}", sha256(manifest.as_bytes()))] {
            self.put(&format!("/v2/charts/{name}/manifests/{reference}"), manifest.clone());
        }
        let tags: Vec<_> = self.entries[name].keys().collect();
        let tags = json!({"name": format!("charts/{name}"), "tags": tags}).to_string();
        self.put(&format!("/v2/charts/{name}/tags/list"), tags);
    }

    /// The index of what was pushed. It ends in the map `entries`, so that more charts can be appended.
    pub fn index(&self) -> String {
        let mut index = String::from("apiVersion: v1\nentries:\n");
        for (name, versions) in &self.entries {
            index += &format!("  {name}:\n");
            for entry in versions.values().rev() {
                index += &format!("  - {entry}\n");
            }
        }
        index
    }

    /// Answers as a server does that knows ETags.
    pub fn answer(&self, request: &WebRequest) -> WebReply {
        let path = request.target.split('?').next().unwrap();
        let Some((contents, digest)) = self.files.get(path) else {
            return WebReply::new(404, "");
        };
        let etag = format!("\"{digest}\"");
        if request.if_none_match == etag {
            return WebReply::new(304, "");
        }
        let reply = WebReply::new(200, contents.clone()).header("etag", etag);
        if path.contains("/manifests/") {
            let digest = format!("sha256:{digest}");
            return reply.header("content-type", MANIFEST).header("docker-content-digest", digest);
        }
        reply
    }
}
