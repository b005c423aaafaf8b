//! An API server's error reply, and what it means for the request.
//!
//! Status and structure decide first, and words only within them: a webhook's own denial may well
//! say "connection refused".

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Status, StatusCause};

use crate::text::{Foreign, Secrets, printable};

const API_SERVICE_DOWN: &str = "APIServiceDown";

#[derive(Clone)]
pub struct Refusal {
    pub code: u16,
    /// Empty if something other than Kubernetes answered.
    status: Status,
    /// The status's message, as a user may see it.
    shown: String,
}

/// A field that an apply may not change, because another manager owns it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    pub field: String,
    pub manager: String,
}

impl Refusal {
    /// `secrets` are masked in all that the refusal shows.
    pub fn new(code: u16, body: &[u8], secrets: &Secrets) -> Self {
        let status = serde_json::from_slice::<Status>(body)
            .ok()
            .filter(|it| it.status.as_deref() == Some("Failure"));
        let mut status = status.unwrap_or_default();
        // The field of a conflict is only ever shown, and its path may have a secret as a key.
        for cause in status.details.iter_mut().flat_map(|it| it.causes.iter_mut().flatten()) {
            if cause.reason.as_deref() == Some("FieldManagerConflict") {
                cause.field = cause.field.take().map(|field| Foreign::from(field).show(secrets));
            }
        }
        let message = status.message.as_deref().unwrap_or_default();
        // The object's name stays readable in `Deployment.apps "postgres" is invalid`.
        let name = status.details.as_ref().and_then(|it| it.name.as_deref()).unwrap_or_default();
        let subject = format!("{} {name:?}", message.split(' ').next().unwrap_or_default());
        let (subject, rest) =
            message.strip_prefix(&subject).map_or(("", message), |rest| (&subject, rest));
        let shown = printable(subject) + &Foreign::from(rest).show(secrets);
        Self { code, status, shown }
    }

    /// The 503 that the server would send if it said which APIService is down, and why.
    pub fn of_api_service(name: &str, fault: &Foreign, secrets: &Secrets) -> Self {
        let shown = format!("the APIService {name} is not available ({})", fault.show(secrets));
        Self {
            code: 503,
            status: Status {
                message: Some(shown.clone()),
                reason: Some(API_SERVICE_DOWN.into()),
                ..Status::default()
            },
            shown,
        }
    }

    pub fn is_of_api_service(&self) -> bool {
        self.status.reason.as_deref() == Some(API_SERVICE_DOWN)
    }

    fn message(&self) -> &str {
        self.status.message.as_deref().unwrap_or_default()
    }

    /// Whether the server's message has these words.
    pub fn says(&self, words: &str) -> bool {
        self.message().contains(words)
    }

    /// Whether something other than Kubernetes answered, such as a proxy.
    pub fn has_no_message(&self) -> bool {
        self.message().is_empty()
    }

    /// Whether the same request may succeed in a moment, with nothing else done.
    pub fn is_transient(&self) -> bool {
        match self.code {
            408 | 429 => true,
            500 | 502..=599 => {
                !self.is_denial() && !self.is_bad_apply() && self.dead_webhook().is_none()
            }
            _ => false,
        }
    }

    /// Whether a write that got this reply may have been stored all the same.
    pub fn leaves_doubt(&self) -> bool {
        self.code >= 500 && self.is_transient()
    }

    /// Whether an admission webhook or policy said no. It may choose any status code.
    pub fn is_denial(&self) -> bool {
        let message = self.message();
        message.starts_with("admission webhook ") && !self.is_dry_run_unsupported()
            || message.contains("denied request:")
    }

    /// Whether this is the 500 that an apply gets for a body that does not fit the schema.
    pub fn is_bad_apply(&self) -> bool {
        const STARTS: [&str; 4] = [
            "failed to create typed patch object",
            "failed to create typed live object",
            "failed to create manager for existing fields",
            "unrecognized type: ",
        ];
        let message = self.message().trim_start_matches("Internal error occurred: ");
        self.code == 500
            && (STARTS.iter().any(|start| message.starts_with(start))
                || message.starts_with("failed to convert new object")
                || self.refuses_create_by_apply()
                || self.is_too_large())
    }

    pub fn is_too_large(&self) -> bool {
        let message = self.message();
        self.code == 413
            || message.contains("request is too large")
            || message.contains("message larger than max")
    }

    pub fn names_undeclared_field(&self) -> bool {
        self.is_bad_apply() && self.message().contains("field not declared in schema")
    }

    /// Up to 1.20, a server can't apply a port that leaves its protocol to the default.
    pub fn wants_protocol(&self) -> bool {
        self.is_bad_apply() && self.message().contains("omits key field \"protocol\"")
    }

    /// Whether the server does not take an apply with a `resourceVersion` for a create.
    pub fn refuses_create_by_apply(&self) -> bool {
        self.message().contains("should not be set on objects to be created")
    }

    /// Whether only server-side apply refuses the object, so that a create or a merge patch may take it.
    ///
    /// It reads JSON as YAML, which has a limit on the length of a key. An aggregated API may lack it.
    pub fn is_only_of_apply(&self) -> bool {
        self.code == 415
            || self.code == 400 && self.message().starts_with("error decoding YAML")
            || self.is_bad_apply() && self.message().contains("duplicate entries for key")
    }

    /// Whether validation failed. A policy's denial has the same code by default.
    pub fn is_invalid(&self) -> bool {
        self.code == 422 && !self.is_denial()
    }

    /// The webhook that the server could not call, and why not.
    pub fn dead_webhook(&self) -> Option<(&str, Foreign)> {
        if self.code != 500 || self.is_denial() {
            return None;
        }
        let message = self.message();
        let (name, fault) = match message.split_once("failed calling webhook \"") {
            Some((_, rest)) => rest.split_once("\": "),
            None => message.split_once("conversion webhook for ")?.1.split_once(" failed: "),
        }?;
        Some((name, fault.into()))
    }

    /// The namespace that a write needs and that does not exist.
    pub fn missing_namespace(&self) -> Option<&str> {
        let details = self.status.details.as_ref()?;
        details
            .name
            .as_deref()
            .filter(|_| self.code == 404 && details.kind.as_deref() == Some("namespaces"))
    }

    /// The service account that a Pod names and that does not exist. A new namespace gets its own a moment late.
    pub fn missing_service_account(&self) -> Option<&str> {
        let (_, rest) = self.message().split_once("error looking up service account ")?;
        (self.code == 403 && !self.is_denial() && rest.ends_with("not found"))
            .then(|| rest.split(':').next())?
    }

    /// The role that a binding is written for and that does not exist. Only who may `bind` can bind such a role.
    ///
    /// The server gives the role's name with the binding's resource.
    pub fn missing_role(&self) -> Option<&str> {
        let details = self.status.details.as_ref().filter(|_| self.code == 404)?;
        details
            .name
            .as_deref()
            .filter(|_| details.kind.as_deref().is_some_and(|it| it.ends_with("rolebindings")))
    }

    /// Whether the server says that the named object does not exist, and not merely that the path is unknown.
    pub fn is_object_missing(&self) -> bool {
        self.code == 404 && self.status.details.as_ref().is_some_and(|it| it.name.is_some())
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == 403 && !self.is_denial()
    }

    /// Whether the authorizer does not let the identity use this verb on the kind.
    pub fn is_unauthorized_verb(&self) -> bool {
        self.is_forbidden() && self.message().contains("\" cannot ")
    }

    pub fn exceeds_quota(&self) -> bool {
        self.is_forbidden() && self.message().contains("exceeded quota: ")
    }

    /// Whether an apply failed on the object that the server has, and not on the one that was sent.
    pub fn is_about_live_object(&self) -> bool {
        self.is_bad_apply() && self.message().contains("failed to create typed live object")
    }

    /// Whether a webhook with side effects keeps the server from doing a dry run.
    pub fn is_dry_run_unsupported(&self) -> bool {
        self.message().contains("does not support dry run")
    }

    pub fn is_already_exists(&self) -> bool {
        self.is_conflict() && self.status.reason.as_deref() == Some("AlreadyExists")
    }

    /// The fields that the causes name.
    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.causes().filter_map(|cause| cause.field.as_deref())
    }

    /// Whether the object exists, or has changed, when the request said that it must not.
    pub fn is_conflict(&self) -> bool {
        self.code == 409 && !self.is_denial()
    }

    pub fn conflicts(&self) -> Vec<Conflict> {
        let conflicts =
            self.causes().filter(|it| it.reason.as_deref() == Some("FieldManagerConflict"));
        let conflict = |cause: &StatusCause| Conflict {
            field: cause.field.as_deref().unwrap_or_default().trim_start_matches('.').into(),
            manager: cause.message.iter().filter_map(|text| text.split('"').nth(1)).collect(),
        };
        conflicts.map(conflict).collect()
    }

    /// Whether an apply has conflicts, and each is with a manager that passes the test.
    pub fn conflicts_only_with(&self, test: impl Fn(&str) -> bool) -> bool {
        let conflicts = self.conflicts();
        !conflicts.is_empty() && conflicts.iter().all(|it| test(&it.manager))
    }

    fn causes(&self) -> impl Iterator<Item = &StatusCause> {
        self.status.details.iter().flat_map(|details| details.causes.iter().flatten())
    }
}

impl fmt::Debug for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Refusal({}: {})", self.code, self.shown)
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.code, self.shown.as_str()) {
            (401, _) => f.write_str(
                "the API server did not accept the credentials (401 Unauthorized). Log in again, or check the \
                 kubeconfig's user",
            ),
            (_, message) if self.is_too_large() => write!(
                f,
                "the object is larger than the API server can store, usually 1.5 MiB ({message}). Split it, or keep \
                 the data outside the cluster"
            ),
            (code, "") => write!(f, "the server answered with HTTP status {code}"),
            (_, message) => f.write_str(message),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn refusal(code: u16, message: &str) -> Refusal {
        let status = json!({"status": "Failure", "message": message});
        Refusal::new(code, status.to_string().as_bytes(), Secrets::none())
    }

    #[test]
    fn only_faults_that_may_clear_are_transient() {
        for (code, message, transient) in [
            (429, "Too many requests", true),
            (500, "etcdserver: leader changed", true),
            (503, "", true),
            (500, "etcdserver: request is too large", false),
            (
                500,
                "failed to create typed patch object (a/b; apps/v1, Kind=Deployment): .spec.x: field not declared",
                false,
            ),
            (
                500,
                "admission webhook \"a\" denied the request: dial tcp: connection refused",
                false,
            ),
            (422, "Deployment.apps \"a\" is invalid", false),
            (401, "Unauthorized", false),
        ] {
            assert_eq!(refusal(code, message).is_transient(), transient, "{message}");
        }
    }

    #[test]
    fn a_denial_that_sounds_like_an_outage_is_a_denial() {
        let outage = "failed calling webhook \"check.example.com\": connection refused";
        let dead = refusal(500, &format!("Internal error occurred: {outage}"));
        assert_eq!(dead.dead_webhook(), Some(("check.example.com", "connection refused".into())));
        assert!(!dead.leaves_doubt());
        assert_eq!(
            refusal(500, &format!("admission webhook \"a\" denied the request: {outage}"))
                .dead_webhook(),
            None
        );
    }

    #[test]
    fn a_secret_is_masked_in_the_message_but_not_in_the_objects_name() {
        let mut secrets = Secrets::default();
        secrets.learn("postgres");
        let message = r#"Deployment.apps "postgres" is invalid: Invalid value: "postgres""#;
        let status =
            json!({"status": "Failure", "message": message, "details": {"name": "postgres"}});
        assert_eq!(
            Refusal::new(422, status.to_string().as_bytes(), &secrets).to_string(),
            r#"Deployment.apps "postgres" is invalid: Invalid value: "[secret]""#
        );
    }

    #[test]
    fn a_proxys_404_does_not_say_that_an_object_is_gone() {
        assert!(!Refusal::new(404, b"<html>Not Found</html>", Secrets::none()).is_object_missing());
        assert!(
            Refusal::new(
                404,
                br#"{"kind": "Status", "status": "Failure", "details": {"name": "a"}}"#,
                Secrets::none()
            )
            .is_object_missing()
        );
    }
}
