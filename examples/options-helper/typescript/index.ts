import * as k8s from "@pulumi/kubernetes";
import { applyToStack, withOptions } from "./kubernetesOptions";

// For everything, unless something nearer says otherwise.
applyToStack({ timeoutSeconds: 300, graceSeconds: 120 });

// For the Services in one component.
const web = new k8s.yaml.v2.ConfigFile(
    "web",
    { file: "web.yaml" },
    { transforms: [withOptions({ waitFor: ["endpoints"] }, ["Service"])] },
);

// For one resource.
const ingress = new k8s.networking.v1.Ingress(
    "web",
    { spec: { defaultBackend: { service: { name: "web", port: { number: 80 } } } } },
    { dependsOn: web, transforms: [withOptions({ timeoutSeconds: 900, failFast: false })] },
);

export const address = ingress.status.loadBalancer.ingress[0].apply((entry) => entry.hostname ?? entry.ip);
