"""A web app with typed options, on the official SDK."""

import pulumi
from kubernetes_options import KubernetesOptions
from pulumi_kubernetes.networking.v1 import Ingress
from pulumi_kubernetes.yaml.v2 import ConfigFile

# For everything, unless something nearer says otherwise.
KubernetesOptions(timeout_seconds=300, grace_seconds=120).apply_to_stack()

# For the Services in one component.
web = ConfigFile(
    "web",
    file="web.yaml",
    opts=pulumi.ResourceOptions(transforms=[KubernetesOptions(wait_for=["endpoints"]).transform(["Service"])]),
)

# For one resource.
patient = KubernetesOptions(timeout_seconds=900, fail_fast=False)
ingress = Ingress(
    "web",
    spec={"default_backend": {"service": {"name": "web", "port": {"number": 80}}}},
    opts=pulumi.ResourceOptions(depends_on=web, transforms=[patient.transform()]),
)

pulumi.export("address", ingress.status.load_balancer.ingress[0].apply(lambda entry: entry.hostname or entry.ip))
