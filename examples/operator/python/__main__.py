"""An operator and its custom resources from one file, in one `pulumi up`."""

import pulumi
from pulumi_kubernetes.yaml import ConfigFile

workshop = ConfigFile("workshop", file="operator.yaml")

pulumi.export("objects", workshop.resources.apply(len))
