// Each way in which the Go plugin's state differs from what a program wrote.
import * as fs from "node:fs";
import * as k8s from "@pulumi/kubernetes";

const { NAMESPACE = "", REVISION = "", KUBECONFIG = "" } = process.env;
const first = REVISION === "one";
const labels = { revision: REVISION, ...(first ? { doomed: "soon" } : {}) };

function workload(app: string): k8s.types.input.apps.v1.DeploymentSpec {
    const container = {
        name: "main",
        image: first ? "nginx:1" : "nginx:2",
        env: [{ name: "EMPTY", value: "" }, ...(first ? [{ name: "DOOMED", value: "doomed" }] : [])],
        args: [],
        resources: { requests: { cpu: "0.5", memory: "1024Mi" }, limits: { cpu: "1000m", memory: "1.5Gi" } },
        imagePullPolcy: "Always",
    };
    const typo = { replica: 3 };
    return {
        ...typo,
        paused: false,
        minReadySeconds: 0,
        selector: { matchLabels: { app } },
        template: {
            metadata: { labels: { app }, annotations: {} },
            spec: { hostNetwork: false, automountServiceAccountToken: false, containers: [container] },
        },
    };
}

new k8s.core.v1.ConfigMap("auto-named", { metadata: { labels }, data: { a: "b" } });
new k8s.core.v1.Secret("string-data", { metadata: { labels }, stringData: { password: "correct-horse" } });
new k8s.apps.v1.Deployment("rewritten", {
    metadata: { labels, annotations: { "pulumi.com/timeoutSeconds": "300" } },
    spec: workload("rewritten"),
});
new k8s.core.v1.Service("options", {
    metadata: { name: "options", labels, annotations: { "pulumi.com/skipAwait": "true", note: "stays" } },
    spec: { selector: { app: "rewritten" }, ports: [{ port: 80 }] },
});
new k8s.core.v1.ConfigMapPatch("patch", { metadata: { name: "foreign", labels }, data: { ours: "added" } });
new k8s.core.v1.ConfigMap(
    "adopted",
    { metadata: { name: "adopted", labels }, data: { a: "b" } },
    { import: `${NAMESPACE}/adopted` },
);

const group = `${NAMESPACE}.example.com`;
const properties = {
    port: { x_kubernetes_int_or_string: true },
    extra: { type: "object", "x-kubernetes-preserve-unknown-fields": true },
    tags: { type: "array", items: { type: "string" }, x_kubernetes_list_type: "set" },
};
const crd = new k8s.apiextensions.v1.CustomResourceDefinition("widgets", {
    metadata: { name: `widgets.${group}`, labels },
    spec: {
        group,
        scope: "Namespaced",
        names: { kind: "Widget", plural: "widgets" },
        preserveUnknownFields: false,
        versions: [
            {
                name: "v1",
                served: true,
                storage: true,
                schema: { openAPIV3Schema: { type: "object", properties: { spec: { type: "object", properties } } } },
            },
        ],
    },
});
new k8s.apiextensions.CustomResource(
    "widget",
    {
        apiVersion: `${group}/v1`,
        kind: "Widget",
        metadata: { labels },
        spec: { port: 80, tags: ["a"], extra: { zero: 0, ...(first ? { doomed: true } : {}) } },
    },
    { dependsOn: crd },
);

const explicit = new k8s.Provider("explicit", {
    kubeconfig: fs.readFileSync(KUBECONFIG, "utf8"),
    namespace: NAMESPACE,
});
new k8s.core.v1.ConfigMap("explicit", { metadata: { name: "explicit", labels } }, { provider: explicit });

const clientSide = { provider: new k8s.Provider("client-side", { enableServerSideApply: false }) };
new k8s.apps.v1.Deployment("client-side", { metadata: { labels }, spec: workload("client-side") }, clientSide);
new k8s.core.v1.ConfigMap("generated", { metadata: { generateName: "generated-", labels } }, clientSide);
new k8s.core.v1.Secret("named", { metadata: { name: "named", labels }, stringData: { key: "battery" } }, clientSide);
