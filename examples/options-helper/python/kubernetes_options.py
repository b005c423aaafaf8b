"""Typed provider options for programs on the official pulumi-kubernetes SDK. Copy this file into your project."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal, cast

import pulumi
from pulumi.runtime.rpc import serialize_properties

_RELEASE = "kubernetes:helm.sh/v3:Release"


@dataclass(frozen=True, kw_only=True)
class KubernetesOptions:
    """How the provider treats an object. Options stay in the state and never reach the cluster."""

    # BEGIN GENERATED
    skip_await: bool | None = None
    """Do not wait for the object to be ready. Beats `waitFor`. A Namespace, Pod, Job or workload is not
    waited for when it is deleted either. Default: false."""
    timeout_seconds: int | None = None
    """How long a create, update or delete may take, retries and waiting together. The resource option
    `customTimeouts` beats it. Default: 600."""
    wait_for: str | list[str] | None = None
    """What to wait for: `condition=...`, `jsonpath=...`, `cel=...`, `ready`, `endpoints`, `reachable` or
    `containersReady`. All in a list must hold. Default: the kind's own rule."""
    fail_when: str | list[str] | None = None
    """Expressions, any of which ends the wait as a failure. Default: none."""
    stable_seconds: int | None = None
    """How long the object must stay ready before the wait ends. Default: 0."""
    fail_fast: bool | None = None
    """End the wait at once on a failure that cannot heal, such as a failed Job. With false, wait until the
    timeout. Default: true."""
    grace_seconds: int | None = None
    """End the wait once a failure that could heal, such as a crash loop, has lasted this long. Default:
    unset."""
    patch_force: bool | None = None
    """Take over fields that another field manager owns, instead of failing with a conflict. Default:
    false."""
    patch_field_manager: str | None = None
    """The field manager for server-side apply. Removing the option keeps the last name. Default: a name of
    the resource's own."""
    deletion_propagation_policy: Literal["foreground", "background", "orphan"] | None = None
    """Whether the object's dependents are deleted before it, after it or not at all. Default: foreground,
    but background for a ConfigMap, a Service and the like."""
    replace_unready: bool | None = None
    """Replace a Job on the next update unless it has completed. Default: false."""
    repair_drift: bool | None = None
    """In a Release, after a refresh: unset, the next update puts back a deleted object and what kubectl
    has changed. With true, also what other field managers have changed. With false, drift is only
    named. Default: unset."""
    restart_consumers: bool | None = None
    """Update a ConfigMap or Secret in place, restart the workloads in its namespace that use it, and wait
    for them. Default: false."""
    rollback_on_failure: bool | None = None
    """When an update of a Deployment, StatefulSet or DaemonSet does not become ready, put back the last
    inputs that were, wait for them, and still fail. Default: false."""
    upgrade_crds: bool | None = None
    """On a Release: apply the chart's `crds/` folder before each install or upgrade, also where the CRDs
    exist. No CRD is deleted. Default: false."""
    run_helm_tests: bool | None = None
    """On a Release: after the wait, run the chart's tests, as `helm test` does. A failed test fails the
    revision. Default: false."""
    guard_data: bool | None = None
    """Unset, only data that the program asks to lose is deleted: a replacement that would lose data fails,
    and a side effect leaves the data. With true, what the program asks for fails too. With false,
    nothing is guarded. Default: unset."""
    # END GENERATED

    def transform(self, kinds: Collection[str] | None = None) -> pulumi.ResourceTransform:
        """A transform for the `transforms` of a resource or a component.

        It gives the options to each Kubernetes object and Helm release there, or only to those of `kinds`.
        An option that is already set stays as it is.
        """
        wanted = [kinds] if isinstance(kinds, str) else kinds
        given = {_camel_case(name): value for name, value in asdict(self).items() if value is not None}
        annotations = {
            f"pulumi.com/{name}": value if isinstance(value, str) else json.dumps(value)
            for name, value in given.items()
        }

        async def transform(args: pulumi.ResourceTransformArgs) -> pulumi.ResourceTransformResult | None:
            kind = "Release" if args.type_ == _RELEASE else _object_kind(args.type_, args.props)
            if kind is None or (wanted is not None and kind not in wanted):
                return None
            if args.type_ == _RELEASE:
                props = _with_defaults(args.props, ["pulumiOptions"], given)
            else:
                props = _with_defaults(args.props, ["metadata", "annotations"], annotations)
            return await _result_with(props)

        return transform

    def apply_to_stack(self, kinds: Collection[str] | None = None) -> None:
        """Gives the options to everything that the program declares after this call."""
        pulumi.runtime.register_resource_transform(self.transform(kinds))


async def _result_with(inputs: pulumi.Inputs) -> pulumi.ResourceTransformResult:
    """The result of a transform that changes a resource's inputs and nothing else."""
    # Left to itself, Pulumi's SDK would not tell the engine which resources each input depends on.
    props = await serialize_properties(inputs, {}, keep_output_values=True)
    # Without options, the engine keeps the resource options as they are. Those that a transform gets are not
    # safe to hand back, since `replace_with`, `hide_diffs` and others would be lost.
    return pulumi.ResourceTransformResult(dict(props.items()), cast(pulumi.ResourceOptions, None))


def _camel_case(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


def _object_kind(token: str, props: Mapping[str, Any]) -> str | None:
    """The kind, if the resource is a Kubernetes object. The token's package is no guide: an extension has its own."""
    api_version, kind = props.get("apiVersion"), props.get("kind")
    if not (isinstance(api_version, str) and isinstance(kind, str)):
        return None
    module = "core/v1" if api_version == "v1" else api_version
    return kind if f":{module}:{kind}" in token else None


def _with_defaults(value: Any, path: Sequence[str], defaults: Mapping[str, Any]) -> Any:
    """`value`, with `defaults` added to the map at `path`. Any step of the way may be an output, or missing."""
    if isinstance(value, pulumi.Output):
        return value.apply(lambda resolved: _with_defaults(resolved, path, defaults))
    value = value or {}
    if not path:
        return {**defaults, **value}
    return {**value, path[0]: _with_defaults(value.get(path[0]), path[1:], defaults)}
