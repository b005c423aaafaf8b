// Each kind of state that the plugin writes, with a secret in each. Every release must be able to run this program.
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const { NAMESPACE = "", REVISION = "", SECRET = "" } = process.env;
const labels = { revision: REVISION, ...(REVISION === "one" ? { doomed: "soon" } : {}) };
const password = pulumi.secret(SECRET);
const note = pulumi.secret(`${SECRET}${REVISION}`);
const metadata = { labels, annotations: { note } };

function workload(app: string): k8s.types.input.apps.v1.DeploymentSpec {
    const containers = [{ name: "main", image: "nginx", env: [{ name: "NOTE", value: note }] }];
    return { selector: { matchLabels: { app } }, template: { metadata: { labels: { app } }, spec: { containers } } };
}

function withOptions(pulumiOptions: object): pulumi.CustomResourceOptions {
    return { transformations: [({ props, opts }) => ({ props: { ...props, pulumiOptions }, opts })] };
}

const autoNamed = new k8s.core.v1.Secret("auto-named", { metadata, stringData: { password } });
new k8s.core.v1.ConfigMap("replaced", { data: { note } });
new k8s.apps.v1.Deployment("annotations", {
    metadata: {
        labels,
        annotations: { "pulumi.com/waitFor": "condition=Available", "pulumi.com/graceSeconds": "120" },
    },
    spec: workload("annotations"),
});
new k8s.core.v1.Service(
    "options",
    { metadata: { ...metadata, name: "options" }, spec: { ports: [{ port: 80 }] } },
    withOptions({ skipAwait: true, patchFieldManager: "shop", deletionPropagationPolicy: "background" }),
);
new k8s.core.v1.ConfigMapPatch("patch", { metadata: { ...metadata, name: "foreign" }, data: { password } });

const group = `${NAMESPACE}.example.com`;
const spec = { type: "object", description: note, x_kubernetes_preserve_unknown_fields: true };
const schema = { openAPIV3Schema: { type: "object", properties: { spec } } };
const crd = new k8s.apiextensions.v1.CustomResourceDefinition("widgets", {
    metadata: { name: `widgets.${group}`, labels },
    spec: {
        group,
        scope: "Namespaced",
        names: { kind: "Widget", plural: "widgets" },
        versions: [{ name: "v1", served: true, storage: true, schema }],
    },
});
new k8s.apiextensions.CustomResource(
    "widget",
    { apiVersion: `${group}/v1`, kind: "Widget", metadata: { labels }, spec: { note } },
    { dependsOn: crd },
);

const provider = new k8s.Provider("client-side", { enableServerSideApply: false });
new k8s.apps.v1.Deployment("client-side", { metadata: { labels }, spec: workload("client-side") }, { provider });

const values = { labels, password, note };
new k8s.helm.v4.Chart("chart", { chart: "./chart", values: { ...values, hooks: ["pre", "post"] } });
const release = new k8s.helm.v3.Release("release", { chart: "./chart", values });

export const names = [autoNamed.metadata.name, release.status.name];
export const secrets = [autoNamed.data.password, release.values.apply((stored) => stored?.password)];
