name: typed-crd
description: A custom resource with types from its CRD
runtime: nodejs
