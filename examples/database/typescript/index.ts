import * as k8s from "@pulumi/kubernetes";
import * as pulumi from "@pulumi/pulumi";

const config = new pulumi.Config();
const image = "postgres:17";

const login = new k8s.core.v1.Secret("login", {
    stringData: { password: config.requireSecret("password") },
});
const password = { secretKeyRef: { name: login.metadata.name, key: "password" } };

// The database. Raise `storage`, and its volume grows under the running pod.
const databaseLabels = { app: "database" };
const service = new k8s.core.v1.Service("database", {
    metadata: { name: "database" },
    spec: { clusterIP: "None", selector: databaseLabels, ports: [{ port: 5432 }] },
});
const database = new k8s.apps.v1.StatefulSet("database", {
    metadata: { name: "database" },
    spec: {
        serviceName: service.metadata.name,
        selector: { matchLabels: databaseLabels },
        template: {
            metadata: { labels: databaseLabels },
            spec: {
                containers: [
                    {
                        name: "postgres",
                        image,
                        env: [
                            { name: "POSTGRES_PASSWORD", valueFrom: password },
                            { name: "PGDATA", value: "/data/postgres" },
                        ],
                        volumeMounts: [{ name: "data", mountPath: "/data" }],
                        readinessProbe: { exec: { command: ["pg_isready", "--host=localhost"] } },
                    },
                ],
            },
        },
        volumeClaimTemplates: [
            {
                metadata: { name: "data" },
                spec: {
                    accessModes: ["ReadWriteOnce"],
                    storageClassName: config.get("storageClass"),
                    resources: { requests: { storage: config.get("storage") ?? "1Gi" } },
                },
            },
        ],
    },
});

// With `restartConsumers`, new data updates the ConfigMap in place and restarts the app.
const settings = new k8s.core.v1.ConfigMap("settings", {
    metadata: { annotations: { "pulumi.com/restartConsumers": "true" } },
    data: { PGHOST: service.metadata.name, PGUSER: "postgres", QUERY: config.get("query") ?? "SELECT id FROM orders" },
});
const connection = {
    envFrom: [{ configMapRef: { name: settings.metadata.name } }],
    env: [{ name: "PGPASSWORD", valueFrom: password }],
};

// The migration. It runs once for each pod template, and Kubernetes removes it an hour after it has finished.
const sql = config.get("migration") ?? "CREATE TABLE IF NOT EXISTS orders (id serial)";
const migration = new k8s.batch.v1.Job(
    "migration",
    {
        spec: {
            backoffLimit: 0,
            ttlSecondsAfterFinished: 3600,
            template: {
                spec: {
                    restartPolicy: "Never",
                    containers: [{ name: "psql", image, command: ["psql", "--command", sql], ...connection }],
                },
            },
        },
    },
    { dependsOn: database },
);

// The app, which stands in for yours. Since it depends on the migration, it gets new pods only after that.
const appLabels = { app: "app" };
const loop = 'while psql --command "$QUERY"; do sleep 10; done';
new k8s.apps.v1.Deployment(
    "app",
    {
        metadata: { name: "app" },
        spec: {
            selector: { matchLabels: appLabels },
            template: {
                metadata: { labels: appLabels },
                spec: { containers: [{ name: "app", image, command: ["sh", "-c", loop], ...connection }] },
            },
        },
    },
    { dependsOn: migration },
);
