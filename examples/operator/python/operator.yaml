# An operator and its users in one file of 149 objects, in the worst order: custom resources come
# first, then their CRDs and a webhook that fails closed, and last the webhook's server.
{apiVersion: workshop.example.com/v1, kind: ClusterIssuer, metadata: {name: main}, spec: {size: 1}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-1, namespace: workshop}, spec: {size: 1}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-2, namespace: workshop}, spec: {size: 2}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-3, namespace: workshop}, spec: {size: 3}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-4, namespace: workshop}, spec: {size: 4}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-5, namespace: workshop}, spec: {size: 5}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-6, namespace: workshop}, spec: {size: 6}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-7, namespace: workshop}, spec: {size: 7}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-8, namespace: workshop}, spec: {size: 8}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-9, namespace: workshop}, spec: {size: 9}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-10, namespace: workshop}, spec: {size: 10}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-11, namespace: workshop}, spec: {size: 11}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-12, namespace: workshop}, spec: {size: 12}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-13, namespace: workshop}, spec: {size: 13}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-14, namespace: workshop}, spec: {size: 14}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-15, namespace: workshop}, spec: {size: 15}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-16, namespace: workshop}, spec: {size: 16}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-17, namespace: workshop}, spec: {size: 17}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-18, namespace: workshop}, spec: {size: 18}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-19, namespace: workshop}, spec: {size: 19}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-20, namespace: workshop}, spec: {size: 20}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-21, namespace: workshop}, spec: {size: 21}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-22, namespace: workshop}, spec: {size: 22}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-23, namespace: workshop}, spec: {size: 23}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-24, namespace: workshop}, spec: {size: 24}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-25, namespace: workshop}, spec: {size: 25}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-26, namespace: workshop}, spec: {size: 26}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-27, namespace: workshop}, spec: {size: 27}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-28, namespace: workshop}, spec: {size: 28}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-29, namespace: workshop}, spec: {size: 29}}
---
{apiVersion: workshop.example.com/v1, kind: Widget, metadata: {name: widget-30, namespace: workshop}, spec: {size: 30}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterissuers.workshop.example.com}
spec:
  group: workshop.example.com
  scope: Cluster
  names: {kind: ClusterIssuer, plural: clusterissuers}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.workshop.example.com}
spec:
  group: workshop.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: workshop}
webhooks:
  - name: sizes.workshop.example.com
    failurePolicy: Fail
    sideEffects: None
    admissionReviewVersions: [v1]
    # The server adds caBundle when it starts.
    clientConfig: {service: {namespace: workshop, name: webhook, port: 8443}}
    rules:
      - {apiGroups: [workshop.example.com], apiVersions: [v1], resources: ["*"], operations: [CREATE, UPDATE]}
---
{apiVersion: v1, kind: Namespace, metadata: {name: workshop}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-1, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-1, namespace: workshop}, data: {bench: "1"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-2, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-2, namespace: workshop}, data: {bench: "2"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-3, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-3, namespace: workshop}, data: {bench: "3"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-4, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-4, namespace: workshop}, data: {bench: "4"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-5, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-5, namespace: workshop}, data: {bench: "5"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-6, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-6, namespace: workshop}, data: {bench: "6"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-7, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-7, namespace: workshop}, data: {bench: "7"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-8, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-8, namespace: workshop}, data: {bench: "8"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-9, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-9, namespace: workshop}, data: {bench: "9"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-10, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-10, namespace: workshop}, data: {bench: "10"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-11, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-11, namespace: workshop}, data: {bench: "11"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-12, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-12, namespace: workshop}, data: {bench: "12"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-13, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-13, namespace: workshop}, data: {bench: "13"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-14, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-14, namespace: workshop}, data: {bench: "14"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-15, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-15, namespace: workshop}, data: {bench: "15"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-16, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-16, namespace: workshop}, data: {bench: "16"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-17, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-17, namespace: workshop}, data: {bench: "17"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-18, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-18, namespace: workshop}, data: {bench: "18"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-19, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-19, namespace: workshop}, data: {bench: "19"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-20, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-20, namespace: workshop}, data: {bench: "20"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-21, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-21, namespace: workshop}, data: {bench: "21"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-22, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-22, namespace: workshop}, data: {bench: "22"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-23, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-23, namespace: workshop}, data: {bench: "23"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-24, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-24, namespace: workshop}, data: {bench: "24"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-25, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-25, namespace: workshop}, data: {bench: "25"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-26, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-26, namespace: workshop}, data: {bench: "26"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-27, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-27, namespace: workshop}, data: {bench: "27"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-28, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-28, namespace: workshop}, data: {bench: "28"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-29, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-29, namespace: workshop}, data: {bench: "29"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-30, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-30, namespace: workshop}, data: {bench: "30"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-31, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-31, namespace: workshop}, data: {bench: "31"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-32, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-32, namespace: workshop}, data: {bench: "32"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-33, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-33, namespace: workshop}, data: {bench: "33"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-34, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-34, namespace: workshop}, data: {bench: "34"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-35, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-35, namespace: workshop}, data: {bench: "35"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-36, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-36, namespace: workshop}, data: {bench: "36"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-37, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-37, namespace: workshop}, data: {bench: "37"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-38, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-38, namespace: workshop}, data: {bench: "38"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-39, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-39, namespace: workshop}, data: {bench: "39"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-40, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-40, namespace: workshop}, data: {bench: "40"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-41, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-41, namespace: workshop}, data: {bench: "41"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-42, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-42, namespace: workshop}, data: {bench: "42"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-43, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-43, namespace: workshop}, data: {bench: "43"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-44, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-44, namespace: workshop}, data: {bench: "44"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-45, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-45, namespace: workshop}, data: {bench: "45"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-46, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-46, namespace: workshop}, data: {bench: "46"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-47, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-47, namespace: workshop}, data: {bench: "47"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-48, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-48, namespace: workshop}, data: {bench: "48"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-49, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-49, namespace: workshop}, data: {bench: "49"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-50, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-50, namespace: workshop}, data: {bench: "50"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-51, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-51, namespace: workshop}, data: {bench: "51"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-52, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-52, namespace: workshop}, data: {bench: "52"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-53, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-53, namespace: workshop}, data: {bench: "53"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: team-54, namespace: workshop}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: team-54, namespace: workshop}, data: {bench: "54"}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: webhook, namespace: workshop}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: workshop}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    resourceNames: [workshop]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: workshop}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: workshop}
subjects: [{kind: ServiceAccount, namespace: workshop, name: webhook}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: webhook, namespace: workshop}
data:
  server.py: |
    import base64, http.server, json, os, pathlib, ssl, subprocess, urllib.request

    # Makes a certificate, and tells the API server to trust it.
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -days 365 -keyout tls.key -out tls.crt -subj /CN=webhook"
        " -addext subjectAltName=DNS:webhook.workshop.svc".split(),
        check=True,
    )
    account = pathlib.Path("/var/run/secrets/kubernetes.io/serviceaccount")
    bundle = base64.b64encode(pathlib.Path("tls.crt").read_bytes()).decode()
    patch = [{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": bundle}]
    request = urllib.request.Request(
        "https://kubernetes.default.svc/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/workshop",
        json.dumps(patch).encode(),
        {"Authorization": "Bearer " + (account / "token").read_text(), "Content-Type": "application/json-patch+json"},
        method="PATCH",
    )
    urllib.request.urlopen(request, context=ssl.create_default_context(cafile=account / "ca.crt"))

    class Webhook(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            asked = review.pop("request")
            allowed = asked["object"].get("spec", {}).get("size", 0) > 0
            review["response"] = {"uid": asked["uid"], "allowed": allowed, "status": {"message": "size must be positive"}}
            body = json.dumps(review).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain("tls.crt", "tls.key")
    http.server.ThreadingHTTPServer.request_queue_size = 128
    server = http.server.ThreadingHTTPServer((os.environ["POD_IP"], 8443), Webhook)
    server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    server.serve_forever()
---
apiVersion: v1
kind: Service
metadata: {name: webhook, namespace: workshop}
spec: {selector: {app: webhook}, ports: [{port: 8443}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: webhook, namespace: workshop}
spec:
  selector: {matchLabels: {app: webhook}}
  template:
    metadata: {labels: {app: webhook}}
    spec:
      serviceAccountName: webhook
      containers:
        - name: server
          image: python:3.13
          command: [python, /source/server.py]
          workingDir: /tmp
          env: [{name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}]
          readinessProbe: {tcpSocket: {port: 8443}, initialDelaySeconds: 20}
          volumeMounts: [{name: source, mountPath: /source}]
      volumes: [{name: source, configMap: {name: webhook}}]
