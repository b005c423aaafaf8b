name: options-helper
description: A web app with typed options, on the official SDK
runtime:
  name: python
  options:
    virtualenv: venv
