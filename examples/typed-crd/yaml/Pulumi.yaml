# First: kubectl apply -f crd.yaml
#        pulumi package add kubernetes --extension "name=shop crd-manifest=crd.yaml"
name: typed-crd
description: A custom resource with types from its CRD
runtime: yaml

resources:
  orders:
    type: shop:shop.example.com/v1:Database
    properties:
      pulumiOptions: {timeoutSeconds: 120}
      metadata:
        labels: {team: checkout}
      spec:
        engine: postgres
        diskSize: 10Gi
        backups: [{schedule: "0 3 * * *", keep-days: 30}]
        settings: {max_connections: 200}

outputs:
  name: ${orders.metadata.name}
  keepDays: ${orders.spec.backups[0].keep-days}
