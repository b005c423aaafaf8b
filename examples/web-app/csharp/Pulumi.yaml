name: web-app
description: A Deployment behind a Service and an Ingress
runtime: dotnet
