name: operator
description: CRDs, a webhook, its server and custom resources from one file
runtime:
  name: python
  options:
    virtualenv: venv
