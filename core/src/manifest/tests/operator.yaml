{apiVersion: example.com/v1, kind: Widget, metadata: {name: widget, namespace: system}}
---
{apiVersion: example.com/v1, kind: Gadget, metadata: {name: gadget}}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata: {name: certificate, namespace: system}
spec: {secretName: serving-tls, issuerRef: {name: issuer}}
---
{apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: issuer, namespace: system}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.example.com}
spec: {group: example.com, names: {kind: Widget, plural: widgets}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.example.com}
spec:
  group: example.com
  names: {kind: Gadget, plural: gadgets}
  versions: [{name: v1, storage: true}, {name: v2}]
  conversion: {webhook: {clientConfig: {service: {namespace: system, name: hooks}}}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: validate}
webhooks:
  - clientConfig: {service: {namespace: system, name: hooks}}
    rules: [{apiGroups: [example.com], resources: [widgets], operations: [CREATE]}]
---
{apiVersion: v1, kind: Service, metadata: {name: hooks, namespace: system}, spec: {selector: {app: manager}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: manager, namespace: system}
spec:
  template:
    metadata: {labels: {app: manager}}
    spec:
      serviceAccountName: account
      containers: [{args: ["--cache=redis://cache:6379"], envFrom: [{configMapRef: {name: settings}}]}]
      volumes: [{secret: {secretName: serving-tls}}]
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: settings, namespace: system}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: account, namespace: system}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: binding}
roleRef: {kind: ClusterRole, name: role}
subjects: [{kind: ServiceAccount, namespace: system, name: account}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: role}
rules: [{apiGroups: [example.com], resources: ["*"], verbs: [watch, update]}]
---
{apiVersion: v1, kind: Namespace, metadata: {name: system, labels: {exempt: ""}}}
