import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const labels = { app: "web" };

const deployment = new k8s.apps.v1.Deployment("web", {
    // An option for the provider. It never reaches the cluster.
    metadata: { annotations: { "pulumi.com/timeoutSeconds": "300" } },
    spec: {
        replicas: 2,
        selector: { matchLabels: labels },
        template: {
            metadata: { labels },
            spec: {
                containers: [
                    {
                        name: "web",
                        image: config.get("image") ?? "nginx:1.29",
                        ports: [{ name: "http", containerPort: 80 }],
                    },
                ],
            },
        },
    },
});

// A Service does not wait for its pods.
const service = new k8s.core.v1.Service("web", {
    spec: { selector: labels, ports: [{ name: "http", port: 80, targetPort: "http" }] },
});

// An Ingress waits for its address, so the output below is there on the first `up`.
const backend = { service: { name: service.metadata.name, port: { name: "http" } } };
const ingress = new k8s.networking.v1.Ingress("web", {
    spec: {
        ingressClassName: config.get("ingressClass"),
        rules: [{ http: { paths: [{ path: "/", pathType: "Prefix", backend }] } }],
    },
});

export const deploymentName = deployment.metadata.name;
export const address = ingress.status.loadBalancer.ingress[0].apply((entry) => entry.hostname ?? entry.ip);
