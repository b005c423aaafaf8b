//! The record of its cluster that each resource has in its outputs.
//!
//! With an ambient kubeconfig, a stack goes wherever the current context points. The record lets a
//! run notice that this is another cluster than the one that the stack was deployed to.

use serde_json::json;

use crate::pulumi::value::Value;

const OUTPUT: &str = "__cluster";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterRecord {
    /// The UID of the Namespace `kube-system`. `None` if the identity may not read it.
    pub uid: Option<String>,
    /// A digest of the server's URL and its certificate authority.
    pub digest: String,
    /// The digest that the same cluster had before its URL or its certificate authority last changed.
    pub former_digest: Option<String>,
    /// The name of the kubeconfig's context. It is empty inside a pod.
    pub context: String,
    pub is_loopback: bool,
}

/// How the cluster of this run relates to a recorded one whose digest is another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// The cluster has a new URL or certificate authority.
    Same,
    /// The user has said that the stack belongs on this cluster, whichever it is.
    Accepted,
    /// One of the two UIDs is not known, so only the stack's own objects can tell.
    Unverified,
    /// A local cluster, such as kind's or minikube's, has been made again under its old name.
    Rebuilt,
    Another,
}

impl ClusterRecord {
    /// Takes the record out of a resource's outputs.
    pub fn take_from(outputs: &mut Value) -> Option<Self> {
        let stored = outputs.remove(&[OUTPUT])?;
        Some(Self {
            uid: stored.get("uid").text().map(String::from),
            digest: stored.get("server").text()?.into(),
            former_digest: stored.get("formerServer").text().map(String::from),
            context: stored.get("context").text().unwrap_or_default().into(),
            is_loopback: stored.get("loopback").as_bool() == Some(true),
        })
    }

    pub fn add_to(&self, outputs: &mut Value) {
        let stored = json!({
            "uid": self.uid.as_deref().unwrap_or_default(),
            "server": self.digest,
            "context": self.context,
            "loopback": self.is_loopback,
        });
        outputs.set(&[OUTPUT], stored.into());
        if let Some(digest) = &self.former_digest {
            outputs.set(&[OUTPUT, "formerServer"], digest.as_str().into());
        }
    }

    /// `accepted` is the value of [`ACCEPT_VARIABLE`](crate::config::ACCEPT_VARIABLE).
    pub fn compare_with(&self, current: &Self, accepted: Option<&str>) -> Comparison {
        if accepted == Some(current.id()) {
            return Comparison::Accepted;
        }
        let is_rebuilt = self.is_loopback && current.is_loopback && self.context == current.context;
        match (&self.uid, &current.uid) {
            (Some(uid), Some(current_uid)) if uid == current_uid => Comparison::Same,
            (Some(_), Some(_)) if is_rebuilt => Comparison::Rebuilt,
            (Some(_), Some(_)) => Comparison::Another,
            _ if self.former_digest.as_ref() == Some(&current.digest) => Comparison::Same,
            _ => Comparison::Unverified,
        }
    }

    /// The value by which a user accepts this cluster.
    pub fn id(&self) -> &str {
        self.uid.as_deref().unwrap_or(&self.digest)
    }

    /// Names the cluster in a message.
    pub fn describe(&self) -> String {
        let cluster = match self.context.as_str() {
            "" => "the cluster of a pod's service account".into(),
            context => format!("the cluster of the context {context:?}"),
        };
        match &self.uid {
            Some(uid) => format!("{cluster} (kube-system UID {uid})"),
            None => cluster,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `cluster` is a UID or `?`, a context, and `local` or `remote`.
    fn record(cluster: &str) -> ClusterRecord {
        let words: Vec<_> = cluster.split(' ').collect();
        ClusterRecord {
            uid: (words[0] != "?").then(|| words[0].into()),
            digest: cluster.into(),
            former_digest: (words[1] == "prod").then(|| "? former remote".into()),
            context: words[1].into(),
            is_loopback: words[2] == "local",
        }
    }

    #[test]
    fn only_a_known_uid_that_differs_is_another_cluster() {
        use Comparison::{Accepted, Another, Rebuilt, Same, Unverified};
        for (recorded, current, accepted, expected) in [
            ("a prod remote", "a renamed remote", None, Same),
            ("a prod remote", "b prod remote", None, Another),
            ("a prod remote", "b prod remote", Some("b"), Accepted),
            ("a prod remote", "b prod remote", Some("a"), Another),
            ("a prod remote", "? stage remote", None, Unverified),
            ("? prod remote", "b stage remote", None, Unverified),
            ("? prod remote", "b stage remote", Some("b"), Accepted),
            ("a prod remote", "? stage remote", Some("? stage remote"), Accepted),
            ("a prod remote", "? stage remote", Some("a"), Unverified),
            ("a prod remote", "? former remote", None, Same),
            ("a kind local", "b kind local", None, Rebuilt),
            ("a kind local", "b minikube local", None, Another),
            ("a default remote", "b default local", None, Another),
            ("a default local", "b default remote", None, Another),
        ] {
            let found = record(recorded).compare_with(&record(current), accepted);
            assert_eq!(found, expected, "from {recorded} to {current}");
        }
    }

    #[test]
    fn a_record_comes_back_from_the_outputs_and_leaves_them_as_they_were() {
        for stored in ["a prod remote", "? kind local"].map(record) {
            let mut outputs = Value::object();
            stored.add_to(&mut outputs);
            assert_eq!(ClusterRecord::take_from(&mut outputs), Some(stored));
            assert_eq!(outputs, Value::object());
        }
    }
}
