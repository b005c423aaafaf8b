name: web-app
description: A Deployment behind a Service and an Ingress
runtime: yaml

config:
  image:
    type: string
    default: nginx:1.29

variables:
  labels: {app: web}

resources:
  deployment:
    type: kubernetes:apps/v1:Deployment
    name: web
    properties:
      # Options for the provider. They never reach the cluster.
      pulumiOptions: {timeoutSeconds: 300}
      spec:
        replicas: 2
        selector:
          matchLabels: ${labels}
        template:
          metadata:
            labels: ${labels}
          spec:
            containers:
              - name: web
                image: ${image}
                ports: [{name: http, containerPort: 80}]

  # A Service does not wait for its pods.
  service:
    type: kubernetes:core/v1:Service
    name: web
    properties:
      spec:
        selector: ${labels}
        ports: [{name: http, port: 80, targetPort: http}]

  # An Ingress waits for its address, so the output below is there on the first `up`.
  ingress:
    type: kubernetes:networking.k8s.io/v1:Ingress
    name: web
    properties:
      spec:
        rules:
          - http:
              paths:
                - path: /
                  pathType: Prefix
                  backend:
                    service:
                      name: ${service.metadata.name}
                      port: {name: http}

outputs:
  deploymentName: ${deployment.metadata.name}
  # A `hostname` or an `ip`, as the ingress controller chooses.
  address: ${ingress.status.loadBalancer.ingress[0]}
