// Typed provider options for programs on the official @pulumi/kubernetes SDK. Copy this file into your project.

import * as pulumi from "@pulumi/pulumi";

/** How the provider treats an object. Options stay in the state and never reach the cluster. */
export interface KubernetesOptions {
    // BEGIN GENERATED
    /**
     * Do not wait for the object to be ready. Beats `waitFor`. A Namespace, Pod, Job or workload is not
     * waited for when it is deleted either. Default: false.
     */
    skipAwait?: boolean;
    /**
     * How long a create, update or delete may take, retries and waiting together. The resource option
     * `customTimeouts` beats it. Default: 600.
     */
    timeoutSeconds?: number;
    /**
     * What to wait for: `condition=...`, `jsonpath=...`, `cel=...`, `ready`, `endpoints`, `reachable` or
     * `containersReady`. All in a list must hold. Default: the kind's own rule.
     */
    waitFor?: string | string[];
    /**
     * Expressions, any of which ends the wait as a failure. Default: none.
     */
    failWhen?: string | string[];
    /**
     * How long the object must stay ready before the wait ends. Default: 0.
     */
    stableSeconds?: number;
    /**
     * End the wait at once on a failure that cannot heal, such as a failed Job. With false, wait until the
     * timeout. Default: true.
     */
    failFast?: boolean;
    /**
     * End the wait once a failure that could heal, such as a crash loop, has lasted this long. Default:
     * unset.
     */
    graceSeconds?: number;
    /**
     * Take over fields that another field manager owns, instead of failing with a conflict. Default:
     * false.
     */
    patchForce?: boolean;
    /**
     * The field manager for server-side apply. Removing the option keeps the last name. Default: a name of
     * the resource's own.
     */
    patchFieldManager?: string;
    /**
     * Whether the object's dependents are deleted before it, after it or not at all. Default: foreground,
     * but background for a ConfigMap, a Service and the like.
     */
    deletionPropagationPolicy?: "foreground" | "background" | "orphan";
    /**
     * Replace a Job on the next update unless it has completed. Default: false.
     */
    replaceUnready?: boolean;
    /**
     * In a Release, after a refresh: unset, the next update puts back a deleted object and what kubectl
     * has changed. With true, also what other field managers have changed. With false, drift is only
     * named. Default: unset.
     */
    repairDrift?: boolean;
    /**
     * Update a ConfigMap or Secret in place, restart the workloads in its namespace that use it, and wait
     * for them. Default: false.
     */
    restartConsumers?: boolean;
    /**
     * When an update of a Deployment, StatefulSet or DaemonSet does not become ready, put back the last
     * inputs that were, wait for them, and still fail. Default: false.
     */
    rollbackOnFailure?: boolean;
    /**
     * On a Release: apply the chart's `crds/` folder before each install or upgrade, also where the CRDs
     * exist. No CRD is deleted. Default: false.
     */
    upgradeCrds?: boolean;
    /**
     * On a Release: after the wait, run the chart's tests, as `helm test` does. A failed test fails the
     * revision. Default: false.
     */
    runHelmTests?: boolean;
    /**
     * Unset, only data that the program asks to lose is deleted: a replacement that would lose data fails,
     * and a side effect leaves the data. With true, what the program asks for fails too. With false,
     * nothing is guarded. Default: unset.
     */
    guardData?: boolean;
    // END GENERATED
}

const RELEASE = "kubernetes:helm.sh/v3:Release";

/**
 * A transform for the `transforms` of a resource or a component. It gives the options to each Kubernetes object
 * and Helm release there, or only to those of `kinds`. An option that is already set stays as it is.
 */
export function withOptions(options: KubernetesOptions, kinds?: string[]): pulumi.ResourceTransform {
    const given = Object.entries(options).filter(([, value]) => value !== undefined);
    const annotations = Object.fromEntries(
        given.map(([name, value]) => [`pulumi.com/${name}`, typeof value === "string" ? value : JSON.stringify(value)]),
    );
    return async ({ type, props }) => {
        const kind = type === RELEASE ? "Release" : objectKind(type, props);
        if (kind === undefined || (kinds !== undefined && !kinds.includes(kind))) {
            return undefined;
        }
        const encoded = await encode(props);
        const changed =
            type === RELEASE
                ? withDefaults(encoded, ["pulumiOptions"], Object.fromEntries(given))
                : withDefaults(encoded, ["metadata", "annotations"], annotations);
        // Without `opts`, the engine keeps the resource options as they are. Those that a transform gets are not
        // safe to hand back: some are missing, and `deleteBeforeReplace` and others are false where they were unset.
        return { props: changed } as pulumi.ResourceTransformResult;
    };
}

/** Gives the options to everything that the program declares after this call. */
export function applyToStack(options: KubernetesOptions, kinds?: string[]): void {
    pulumi.runtime.registerResourceTransform(withOptions(options, kinds));
}

/** The kind, if the resource is a Kubernetes object. The token's package is no guide: an extension has its own. */
function objectKind(type: string, { apiVersion, kind }: pulumi.Inputs): string | undefined {
    const module = apiVersion === "v1" ? "core/v1" : apiVersion;
    const isObject = typeof module === "string" && typeof kind === "string" && type.includes(`:${module}:${kind}`);
    return isObject ? kind : undefined;
}

/** What every version of Pulumi's `Output` has, although its type does not say so. */
interface OutputParts {
    isKnown: Promise<boolean>;
    isSecret: Promise<boolean>;
    promise(): Promise<unknown>;
    resources(): Set<pulumi.Resource>;
}

/**
 * `value`, with each output in the form in which the engine has sent it. If a transform returns the outputs themselves,
 * Pulumi's SDK loses their dependencies, and in an inline program of the Automation API it also reveals their secrets.
 */
async function encode(value: unknown): Promise<unknown> {
    if (pulumi.Output.isInstance(value)) {
        const output = value as unknown as OutputParts;
        const urns = Array.from(output.resources(), (resource) => (resource.urn as unknown as OutputParts).promise());
        return {
            [pulumi.runtime.specialSigKey]: pulumi.runtime.specialOutputValueSig,
            ...((await output.isKnown) ? { value: await encode(await output.promise()) } : {}),
            secret: await output.isSecret,
            dependencies: await Promise.all(urns),
        };
    }
    if (Array.isArray(value)) {
        return Promise.all(value.map(encode));
    }
    // An instance of a class, such as an asset, is left to the SDK.
    if (typeof value === "object" && value !== null && Object.getPrototypeOf(value) === Object.prototype) {
        const entries = Object.entries(value).map(async ([key, field]) => [key, await encode(field)]);
        return Object.fromEntries(await Promise.all(entries));
    }
    return value;
}

/** `encoded`, with `defaults` added to the map at `path`. Any step of the way may be an output, or missing. */
function withDefaults(encoded: unknown, path: string[], defaults: pulumi.Inputs): pulumi.Inputs {
    const map = (encoded ?? {}) as pulumi.Inputs;
    if (map[pulumi.runtime.specialSigKey] !== undefined) {
        const isKnown = "value" in map;
        return isKnown ? { ...map, value: withDefaults(map.value, path, defaults) } : map;
    }
    const [key, ...rest] = path;
    return key === undefined ? { ...defaults, ...map } : { ...map, [key]: withDefaults(map[key], rest, defaults) };
}
