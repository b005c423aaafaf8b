// Typed provider options for programs on the official Pulumi.Kubernetes SDK. Copy this file into your project.

#nullable enable

using System.Collections.Generic;
using System.Collections.Immutable;
using System.Linq;
using System.Text.Json;
using System.Threading.Tasks;
using Pulumi;

/// <summary>How the provider treats an object. Options stay in the state and never reach the cluster.</summary>
public sealed class KubernetesOptions
{
    private const string Release = "kubernetes:helm.sh/v3:Release";

    // BEGIN GENERATED
    /// <summary>
    /// Do not wait for the object to be ready. Beats `waitFor`. A Namespace, Pod, Job or workload is not
    /// waited for when it is deleted either. Default: false.
    /// </summary>
    public bool? SkipAwait { get; init; }

    /// <summary>
    /// How long a create, update or delete may take, retries and waiting together. The resource option
    /// `customTimeouts` beats it. Default: 600.
    /// </summary>
    public int? TimeoutSeconds { get; init; }

    /// <summary>
    /// What to wait for: `condition=...`, `jsonpath=...`, `cel=...`, `ready`, `endpoints`, `reachable` or
    /// `containersReady`. All in a list must hold. Default: the kind's own rule.
    /// </summary>
    public string[]? WaitFor { get; init; }

    /// <summary>
    /// Expressions, any of which ends the wait as a failure. Default: none.
    /// </summary>
    public string[]? FailWhen { get; init; }

    /// <summary>
    /// How long the object must stay ready before the wait ends. Default: 0.
    /// </summary>
    public int? StableSeconds { get; init; }

    /// <summary>
    /// End the wait at once on a failure that cannot heal, such as a failed Job. With false, wait until the
    /// timeout. Default: true.
    /// </summary>
    public bool? FailFast { get; init; }

    /// <summary>
    /// End the wait once a failure that could heal, such as a crash loop, has lasted this long. Default:
    /// unset.
    /// </summary>
    public int? GraceSeconds { get; init; }

    /// <summary>
    /// Take over fields that another field manager owns, instead of failing with a conflict. Default:
    /// false.
    /// </summary>
    public bool? PatchForce { get; init; }

    /// <summary>
    /// The field manager for server-side apply. Removing the option keeps the last name. Default: a name of
    /// the resource's own.
    /// </summary>
    public string? PatchFieldManager { get; init; }

    /// <summary>
    /// Whether the object's dependents are deleted before it, after it or not at all. Default: foreground,
    /// but background for a ConfigMap, a Service and the like.
    /// </summary>
    public DeletionPropagationPolicyChoice? DeletionPropagationPolicy { get; init; }

    public enum DeletionPropagationPolicyChoice { Foreground, Background, Orphan }

    /// <summary>
    /// Replace a Job on the next update unless it has completed. Default: false.
    /// </summary>
    public bool? ReplaceUnready { get; init; }

    /// <summary>
    /// In a Release, after a refresh: unset, the next update puts back a deleted object and what kubectl
    /// has changed. With true, also what other field managers have changed. With false, drift is only
    /// named. Default: unset.
    /// </summary>
    public bool? RepairDrift { get; init; }

    /// <summary>
    /// Update a ConfigMap or Secret in place, restart the workloads in its namespace that use it, and wait
    /// for them. Default: false.
    /// </summary>
    public bool? RestartConsumers { get; init; }

    /// <summary>
    /// When an update of a Deployment, StatefulSet or DaemonSet does not become ready, put back the last
    /// inputs that were, wait for them, and still fail. Default: false.
    /// </summary>
    public bool? RollbackOnFailure { get; init; }

    /// <summary>
    /// On a Release: apply the chart's `crds/` folder before each install or upgrade, also where the CRDs
    /// exist. No CRD is deleted. Default: false.
    /// </summary>
    public bool? UpgradeCrds { get; init; }

    /// <summary>
    /// On a Release: after the wait, run the chart's tests, as `helm test` does. A failed test fails the
    /// revision. Default: false.
    /// </summary>
    public bool? RunHelmTests { get; init; }

    /// <summary>
    /// Unset, only data that the program asks to lose is deleted: a replacement that would lose data fails,
    /// and a side effect leaves the data. With true, what the program asks for fails too. With false,
    /// nothing is guarded. Default: unset.
    /// </summary>
    public bool? GuardData { get; init; }
    // END GENERATED

    /// <summary>
    /// A transform for the <c>ResourceTransforms</c> of a resource, a component or the stack. It gives the options
    /// to each Kubernetes object and Helm release there, or only to those of <paramref name="kinds"/>.
    /// An option that is already set stays as it is. Pulumi drops <c>ImportId</c> and <c>HideDiffs</c> from a resource
    /// that any C# transform changes, so import a resource before you give it this transform.
    /// </summary>
    public ResourceTransform Transform(params string[] kinds)
    {
        var given = typeof(KubernetesOptions).GetProperties()
            .Where(option => option.GetValue(this) != null)
            .ToDictionary(
                option => JsonNamingPolicy.CamelCase.ConvertName(option.Name),
                option => AsText(option.GetValue(this)!));
        var annotations = given.ToDictionary(option => $"pulumi.com/{option.Key}", option => option.Value);

        return (args, _) =>
        {
            var kind = args.Type == Release ? "Release" : ObjectKind(args);
            // A `Get` whose ID is not known yet has no inputs, and must not get any.
            if (kind == null || args.Args.IsEmpty || (kinds.Length > 0 && !kinds.Contains(kind)))
            {
                return Task.FromResult<ResourceTransformResult?>(null);
            }
            var inputs = args.Type == Release
                ? WithDefaults(args.Args, new[] { "pulumiOptions" }, given)
                : WithDefaults(args.Args, new[] { "metadata", "annotations" }, annotations);
            // Pulumi gives a transform false for an unset DeleteBeforeReplace. Handed back, that would make
            // the engine create the replacement of an object with a fixed name while the old one exists.
            if (args.Options is CustomResourceOptions { DeleteBeforeReplace: false } options)
            {
                options.DeleteBeforeReplace = null;
            }
            var result = new ResourceTransformResult((ImmutableDictionary<string, object?>)inputs, args.Options);
            return Task.FromResult<ResourceTransformResult?>(result);
        };
    }

    private static string AsText(object value) => value switch
    {
        string text => text,
        System.Enum word => word.ToString().ToLowerInvariant(),
        _ => JsonSerializer.Serialize(value),
    };

    // The token's package is no guide to whether this is a Kubernetes object: an extension has its own.
    private static string? ObjectKind(ResourceTransformArgs args)
    {
        args.Args.TryGetValue("apiVersion", out var apiVersion);
        args.Args.TryGetValue("kind", out var kind);
        var module = apiVersion is "v1" ? "core/v1" : apiVersion as string;
        return kind is string name && args.Type.Contains($":{module}:{name}") ? name : null;
    }

    // Adds the defaults to the map at the path. Any step of the way may be an output, or missing.
    private static object WithDefaults(object? value, string[] path, Dictionary<string, string> defaults)
    {
        if (value is Output<ImmutableDictionary<string, object?>> knownMap)
        {
            return knownMap.Apply<object?>(resolved => WithDefaults(resolved, path, defaults));
        }
        // An output that is unknown or null has no type of its own.
        if (value is Output<object?> output)
        {
            return output.Apply<object?>(resolved => WithDefaults(resolved, path, defaults));
        }
        // The cast fails on anything else, rather than drop what the program gave.
        var map = (ImmutableDictionary<string, object?>?)value ?? ImmutableDictionary<string, object?>.Empty;
        if (path.Length == 0)
        {
            return defaults.Aggregate(map, (all, option) => all.ContainsKey(option.Key) ? all : all.Add(option.Key, option.Value));
        }
        map.TryGetValue(path[0], out var inner);
        return map.SetItem(path[0], WithDefaults(inner, path[1..], defaults));
    }
}
