"""A Deployment behind a Service and an Ingress."""

import pulumi
from pulumi_kubernetes.apps.v1 import Deployment
from pulumi_kubernetes.core.v1 import Service
from pulumi_kubernetes.networking.v1 import Ingress, IngressBackendArgsDict

config = pulumi.Config()
labels = {"app": "web"}

deployment = Deployment(
    "web",
    # An option for the provider. It never reaches the cluster.
    metadata={"annotations": {"pulumi.com/timeoutSeconds": "300"}},
    spec={
        "replicas": 2,
        "selector": {"match_labels": labels},
        "template": {
            "metadata": {"labels": labels},
            "spec": {
                "containers": [
                    {
                        "name": "web",
                        "image": config.get("image") or "nginx:1.29",
                        "ports": [{"name": "http", "container_port": 80}],
                    }
                ]
            },
        },
    },
)

# A Service does not wait for its pods.
service = Service("web", spec={"selector": labels, "ports": [{"name": "http", "port": 80, "target_port": "http"}]})

# An Ingress waits for its address, so the output below is there on the first `up`.
backend: IngressBackendArgsDict = {"service": {"name": service.metadata["name"], "port": {"name": "http"}}}
ingress = Ingress(
    "web",
    spec={
        "ingress_class_name": config.get("ingressClass"),
        "rules": [{"http": {"paths": [{"path": "/", "path_type": "Prefix", "backend": backend}]}}],
    },
)

entry = ingress.status.load_balancer.ingress[0]
pulumi.export("deploymentName", deployment.metadata.name)
pulumi.export("address", entry.apply(lambda entry: entry.hostname or entry.ip))
