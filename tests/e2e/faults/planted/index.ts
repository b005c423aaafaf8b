// Plants a secret in every kind of input. With FAIL set, the server and a pod then quote some of them.
import * as fs from "node:fs";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const { FIRST, SECOND, FAIL, NAMESPACE, KUBECONFIG = "" } = process.env;
// Not from config, whose secrets the engine itself would filter out of all output.
const text = (place: string): string => `${FIRST}${SECOND}${place}${FAIL ? "-2" : ""}`;
const secret = (place: string): pulumi.Output<string> => pulumi.secret(text(place));
const configMap = (name: string, value: string): string =>
    `{apiVersion: v1, kind: ConfigMap, metadata: {name: ${name}}, data: {key: ${value}}}`;

const provider = new k8s.Provider("explicit", { kubeconfig: pulumi.secret(fs.readFileSync(KUBECONFIG, "utf8")) });
const clientSide = new k8s.Provider("client-side", { enableServerSideApply: false });

new k8s.core.v1.ConfigMap("value", { data: { key: secret("value") } }, { provider });
new k8s.core.v1.ConfigMap("map", { data: pulumi.secret({ key: text("map") }) }, { provider: clientSide });
new k8s.core.v1.Secret("drifting", {
    metadata: { name: "drifting", annotations: { note: secret("annotation") } },
    stringData: { key: text("string-data") },
    data: { other: Buffer.from(text("data")).toString("base64") },
});
const account = new k8s.core.v1.ServiceAccount("account", {});
new k8s.core.v1.ServiceAccountPatch("patch", {
    metadata: { name: account.metadata.name, annotations: { note: secret("patch") } },
});
new k8s.core.v1.Service("rejected", {
    metadata: { labels: { key: secret(FAIL ? "is no label" : "label") } },
    spec: { ports: [{ port: 80 }] },
});

const env = [{ name: "LOG", value: pulumi.interpolate`cannot log in with ${secret("log")}` }];
new k8s.apps.v1.Deployment("crashing", {
    metadata: { annotations: { "pulumi.com/graceSeconds": "3" } },
    spec: {
        selector: { matchLabels: { app: "crashing" } },
        template: {
            metadata: { labels: { app: "crashing" } },
            spec: { containers: [{ name: "main", image: FAIL ? "testbed/crash" : "nginx", env }] },
        },
    },
});

new k8s.yaml.v2.ConfigGroup("group", {
    yaml: pulumi.secret(configMap("from-yaml", text("yaml"))),
    objs: [{ apiVersion: "v1", kind: "ConfigMap", metadata: { name: "from-objs" }, data: { key: secret("objs") } }],
});
const valuesFile = (place: string): pulumi.Output<pulumi.asset.Asset> =>
    pulumi.secret(new pulumi.asset.StringAsset(`fromFile: ${text(place)}`));
new k8s.helm.v4.Chart("chart", {
    chart: "./chart",
    values: { password: secret("chart-value") },
    valueYamlFiles: [valuesFile("chart-file")],
    repositoryOpts: { username: "user", password: secret("chart-repository") },
});
new k8s.helm.v3.Release("release", {
    chart: "./chart",
    namespace: NAMESPACE,
    values: { password: secret("release-value") },
    repositoryOpts: { username: "user", password: secret("release-repository") },
});
new k8s.helm.v3.Release("release-with-file", { chart: "./chart", valueYamlFiles: [valuesFile("release-file")] });
