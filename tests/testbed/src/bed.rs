//! One test's corner of a cluster.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use serde_json::{Value, json};

use crate::{
    Client, ControlPlane, Controller, Next, Request, Version, audit, elements, eventually,
    scratch_dir, text,
};

const MARK: &str = "/version?mark=";

/// A fresh namespace, and an administrator whose kubeconfig defaults to it.
///
/// The object methods act in that namespace, or on the whole cluster for a cluster-scoped kind; a name may also be
/// `<namespace>/<name>`. They are not in the audit log. Put [`Bed::namespace`] into the names of cluster-scoped
/// objects and the groups of CRDs, to keep apart from other tests.
pub struct Bed {
    pub cluster: Arc<ControlPlane>,
    pub namespace: String,
    pub admin: Identity,
}

/// A user whom only one test uses, so that the audit log tells that test's requests from all others.
pub struct Identity {
    pub user: String,
    pub token: String,
    /// The content of [`Identity::kubeconfig_path`], to edit and pass as text.
    pub kubeconfig: Value,
    pub kubeconfig_path: PathBuf,
    cluster: Arc<ControlPlane>,
}

impl Default for Bed {
    fn default() -> Bed {
        Bed::new()
    }
}

impl Bed {
    /// On the shared cluster of the current version.
    pub fn new() -> Bed {
        Bed::on(ControlPlane::shared(Version::Current))
    }

    /// On the shared cluster of the old version.
    pub fn old() -> Bed {
        Bed::on(ControlPlane::shared(Version::Old))
    }

    /// On a cluster of its own, which takes some seconds to start.
    pub fn private() -> Bed {
        Bed::on(ControlPlane::start(Version::Current))
    }

    pub fn on(cluster: Arc<ControlPlane>) -> Bed {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let namespace = format!("test-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        cluster.client.post("/api/v1/namespaces", &json!({"metadata": {"name": namespace}})).ok();
        // Pods are refused until this exists. The controller manager may be first, which is as good.
        let accounts = format!("/api/v1/namespaces/{namespace}/serviceaccounts");
        cluster.client.post(&accounts, &json!({"metadata": {"name": "default"}}));
        if cluster.version == Version::Old {
            let has_token = || {
                cluster
                    .client
                    .get(&format!("{accounts}/default"))
                    .is_some_and(|it| it["secrets"].is_array())
            };
            crate::until("the service account's token", has_token);
        }
        Bed { admin: Identity::new(&cluster, "admin", &namespace), cluster, namespace }
    }

    /// A user who may do only what these RBAC rules allow, in this namespace.
    pub fn limited(&self, rules: Value) -> Identity {
        const RBAC: &str = "rbac.authorization.k8s.io";
        let identity = Identity::new(&self.cluster, "limited", &self.namespace);
        let (api_version, metadata) = (format!("{RBAC}/v1"), json!({"name": identity.user}));
        self.apply(json!({"apiVersion": api_version, "kind": "Role", "metadata": metadata, "rules": rules}));
        self.apply(json!({
            "apiVersion": api_version, "kind": "RoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": identity.user},
            "subjects": [{"apiGroup": RBAC, "kind": "User", "name": identity.user}],
        }));
        // The authorizer learns of both from watches.
        if let Some(rule) = elements(&rules).first() {
            let attributes = json!({
                "namespace": self.namespace, "verb": rule["verbs"][0], "group": rule["apiGroups"][0],
                "resource": rule["resources"][0], "name": rule["resourceNames"][0],
            });
            let review = json!({"spec": {"user": identity.user, "resourceAttributes": attributes}});
            let ask = || {
                self.client()
                    .post("/apis/authorization.k8s.io/v1/subjectaccessreviews", &review)
                    .ok()
            };
            crate::until("the role to take effect", || ask()["status"]["allowed"] == true);
        }
        identity
    }

    pub fn client(&self) -> &Client {
        &self.cluster.client
    }

    /// What the administrator has asked of the API server so far.
    pub fn requests(&self) -> Vec<Request> {
        self.admin.requests()
    }

    /// Those of [`Bed::requests`] that asked for a change.
    pub fn writes(&self) -> Vec<Request> {
        self.requests().into_iter().filter(Request::is_write).collect()
    }

    /// Lets pods and load balancers go on that are scripted with `when:<name>`.
    pub fn signal(&self, name: &str) {
        let name = format!("{}{name}", crate::gate::SIGNAL_PREFIX);
        self.apply(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}}));
    }

    /// `None` if the object does not exist or its kind is not served.
    #[track_caller]
    pub fn get(&self, api_version: &str, kind: &str, name: &str) -> Option<Value> {
        let (namespace, name) = self.split(name);
        self.client()
            .get(&format!("{}/{name}", self.client().collection(api_version, kind, namespace)?))
    }

    /// The object, once it exists.
    #[track_caller]
    pub fn wait_for(&self, api_version: &str, kind: &str, name: &str) -> Value {
        eventually(&format!("{kind} {name}"), || self.get(api_version, kind, name))
    }

    #[track_caller]
    pub fn list(&self, api_version: &str, kind: &str) -> Vec<Value> {
        let list = self.client().get(&self.collection(api_version, kind, &self.namespace));
        elements(&list.unwrap_or_default()["items"]).to_vec()
    }

    /// Creates or updates an object as the field manager `testbed`, once its kind is served.
    #[track_caller]
    pub fn apply(&self, object: Value) -> Value {
        self.apply_as("testbed", object)
    }

    /// A forced server-side apply as another field manager.
    #[track_caller]
    pub fn apply_as(&self, manager: &str, object: Value) -> Value {
        let namespace = object["metadata"]["namespace"].as_str().unwrap_or(&self.namespace);
        let collection =
            self.collection(text(&object["apiVersion"]), text(&object["kind"]), namespace);
        let path = format!(
            "{collection}/{}?fieldManager={manager}&force=true",
            text(&object["metadata"]["name"])
        );
        self.client().request("PATCH", &path, Some(("application/apply-patch+yaml", &object))).ok()
    }

    /// A JSON merge patch, as the field manager `testbed`.
    #[track_caller]
    pub fn patch(&self, api_version: &str, kind: &str, name: &str, patch: Value) -> Value {
        self.client()
            .merge_patch(
                &format!("{}?fieldManager=testbed", self.path(api_version, kind, name)),
                &patch,
            )
            .ok()
    }

    /// Merges `status` into the object's status subresource.
    #[track_caller]
    pub fn patch_status(&self, api_version: &str, kind: &str, name: &str, status: Value) -> Value {
        let path = format!("{}/status?fieldManager=testbed", self.path(api_version, kind, name));
        self.client().merge_patch(&path, &json!({"status": status})).ok()
    }

    /// Sets one condition of a pod and keeps the others, as the controller of a readiness gate does.
    #[track_caller]
    pub fn set_pod_condition(&self, pod: &str, condition: &str, status: &str) {
        let patch = json!({"status": {"conditions": [{"type": condition, "status": status}]}});
        let path = format!("{}/status", self.path("v1", "Pod", pod));
        self.client()
            .request("PATCH", &path, Some(("application/strategic-merge-patch+json", &patch)))
            .ok();
    }

    /// Asks for deletion, without waiting for it.
    #[track_caller]
    pub fn delete(&self, api_version: &str, kind: &str, name: &str) {
        self.client().request("DELETE", &self.path(api_version, kind, name), None).ok();
    }

    /// Plays the operator of a kind until the result is dropped. `reconcile` gets an object's path, the object and its age.
    pub fn operate(
        &self,
        api_version: &str,
        kind: &str,
        mut reconcile: impl FnMut(&Client, &str, &Value, std::time::Duration) -> Next + Send + 'static,
    ) -> Controller {
        let collection = self.collection(api_version, kind, &self.namespace);
        Controller::start(self.client(), &collection.clone(), move |client, object, age| {
            Ok(reconcile(
                client,
                &format!("{collection}/{}", text(&object["metadata"]["name"])),
                object,
                age,
            ))
        })
    }

    /// The object's path on the API server, once its kind is served.
    #[track_caller]
    pub fn path(&self, api_version: &str, kind: &str, name: &str) -> String {
        let (namespace, name) = self.split(name);
        format!("{}/{name}", self.collection(api_version, kind, namespace))
    }

    #[track_caller]
    fn collection(&self, api_version: &str, kind: &str, namespace: &str) -> String {
        eventually(&format!("{api_version} {kind} to be served"), || {
            self.client().collection(api_version, kind, namespace)
        })
    }

    fn split<'a>(&'a self, name: &'a str) -> (&'a str, &'a str) {
        name.split_once('/').unwrap_or((&self.namespace, name))
    }
}

impl Identity {
    fn new(cluster: &Arc<ControlPlane>, sort: &str, namespace: &str) -> Identity {
        let (user, token) = cluster.new_user(sort);
        let (kubeconfig, kubeconfig_path) =
            (cluster.kubeconfig(&token, namespace), scratch_dir(&user).join("kubeconfig"));
        std::fs::write(&kubeconfig_path, kubeconfig.to_string())
            .expect("the scratch folder is writable");
        Identity { user, token, kubeconfig, kubeconfig_path, cluster: cluster.clone() }
    }

    /// What this user has asked of the API server so far, in order.
    pub fn requests(&self) -> Vec<Request> {
        let mark = self.mark_audit_log();
        let mut requests = eventually("the audit log", || {
            Some(audit::read(&self.cluster.audit_log(), &self.user))
                .filter(|all| all.iter().any(|one| one.uri == mark))
        });
        requests.retain(|request| !request.uri.starts_with(MARK));
        requests
    }

    /// Makes a request, and gives its URI. A request is logged just after its reply, so once this one is in
    /// the log, the user's earlier ones are too.
    pub(crate) fn mark_audit_log(&self) -> String {
        let mark = format!("{MARK}{}", fastrand::u64(..));
        Client::new(&self.cluster.server, &self.cluster.authority.pem, &self.token).get(&mark);
        mark
    }
}
