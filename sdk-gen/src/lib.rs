//! Turns Kubernetes OpenAPI documents and CRDs into a Pulumi package schema.
