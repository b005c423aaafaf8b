name: typed-crd
description: A custom resource with types from its CRD
runtime:
  name: python
  options:
    virtualenv: venv
