// Every component, and a Release. Each makes a ConfigMap and a Deployment.
import * as fs from "node:fs";
import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const { NAMESPACE: namespace = "", REVISION: revision = "" } = process.env;
const labels = { revision, ...(revision === "one" ? { doomed: "soon" } : {}) };

function manifest(name: string): string {
    return `
apiVersion: v1
kind: ConfigMap
metadata: {name: ${name}-settings, labels: ${JSON.stringify(labels)}, annotations: null}
data: {enabled: "yes"}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ${name}, namespace: ${namespace}, labels: ${JSON.stringify(labels)}}
spec:
  selector: {matchLabels: {app: ${name}}}
  template:
    metadata: {labels: {app: ${name}}}
    spec:
      enableServiceLinks: false
      containers: [{name: main, image: nginx, resources: {requests: {cpu: 0.5}, limits: {cpu: 1}}}]
      volumes: [{name: settings, configMap: {name: ${name}-settings, optional: true, defaultMode: 0644}}]
`;
}

function file(name: string): string {
    fs.writeFileSync(`${name}.yaml`, manifest(name));
    return `${name}.yaml`;
}

function kustomization(name: string): string {
    fs.mkdirSync(name, { recursive: true });
    fs.writeFileSync(`${name}/objects.yaml`, manifest(name));
    fs.writeFileSync(`${name}/kustomization.yaml`, "resources: [objects.yaml]\n");
    return name;
}

new k8s.yaml.ConfigFile("file", { file: file("file") });
new k8s.yaml.ConfigGroup("group", { yaml: manifest("group") });
new k8s.kustomize.Directory("directory", { directory: kustomization("directory") });
new k8s.helm.v3.Chart("chart", { path: "chart", namespace, values: { labels } });

new k8s.yaml.v2.ConfigFile("file-v2", { file: file("file-v2"), skipAwait: true });
new k8s.yaml.v2.ConfigGroup("group-v2", { yaml: manifest("group-v2") });
new k8s.kustomize.v2.Directory("directory-v2", { directory: kustomization("directory-v2") });
new k8s.helm.v4.Chart("chart-v4", { chart: "./chart", values: { labels } });

new k8s.helm.v3.Release("release", {
    chart: "./chart",
    values: { labels, password: pulumi.secret("hunter22"), removed: null, nested: { list: [1, null], none: {} } },
    valueYamlFiles: [new pulumi.asset.StringAsset("{size: 10000000, gone: null}")],
    repositoryOpts: { username: "me" },
    maxHistory: 5,
    // The Go build under test drops nulls without this. Later ones always keep them.
    allowNullValues: true,
});
