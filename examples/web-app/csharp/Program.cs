using System.Collections.Generic;
using Pulumi;
using Pulumi.Kubernetes.Types.Inputs.Apps.V1;
using Pulumi.Kubernetes.Types.Inputs.Core.V1;
using Pulumi.Kubernetes.Types.Inputs.Meta.V1;
using Pulumi.Kubernetes.Types.Inputs.Networking.V1;
using K8s = Pulumi.Kubernetes;

return await Pulumi.Deployment.RunAsync(() =>
{
    var config = new Config();
    var labels = new InputMap<string> { { "app", "web" } };

    var container = new ContainerArgs
    {
        Name = "web",
        Image = config.Get("image") ?? "nginx:1.29",
        Ports = { new ContainerPortArgs { Name = "http", ContainerPortValue = 80 } },
    };
    var deployment = new K8s.Apps.V1.Deployment("web", new DeploymentArgs
    {
        Spec = new DeploymentSpecArgs
        {
            Replicas = 2,
            Selector = new LabelSelectorArgs { MatchLabels = labels },
            Template = new PodTemplateSpecArgs
            {
                Metadata = new ObjectMetaArgs { Labels = labels },
                Spec = new PodSpecArgs { Containers = { container } },
            },
        },
    }, new CustomResourceOptions
    {
        // An option for the provider. It never reaches the cluster.
        ResourceTransforms = { new KubernetesOptions { TimeoutSeconds = 300 }.Transform() },
    });

    // A Service does not wait for its pods.
    var service = new K8s.Core.V1.Service("web", new ServiceArgs
    {
        Spec = new ServiceSpecArgs
        {
            Selector = labels,
            Ports = { new ServicePortArgs { Name = "http", Port = 80, TargetPort = "http" } },
        },
    });

    var backend = new IngressBackendArgs
    {
        Service = new IngressServiceBackendArgs
        {
            Name = service.Metadata.Apply(metadata => metadata.Name),
            Port = new ServiceBackendPortArgs { Name = "http" },
        },
    };
    var path = new HTTPIngressPathArgs { Path = "/", PathType = "Prefix", Backend = backend };
    var spec = new IngressSpecArgs
    {
        Rules = { new IngressRuleArgs { Http = new HTTPIngressRuleValueArgs { Paths = { path } } } },
    };
    if (config.Get("ingressClass") is string ingressClass)
    {
        spec.IngressClassName = ingressClass;
    }
    // An Ingress waits for its address, so the output below is there on the first `up`.
    var ingress = new K8s.Networking.V1.Ingress("web", new IngressArgs { Spec = spec });

    var entry = ingress.Status.Apply(status => status.LoadBalancer.Ingress[0]);
    return new Dictionary<string, object?>
    {
        ["deploymentName"] = deployment.Metadata.Apply(metadata => metadata.Name),
        ["address"] = entry.Apply(address => address.Hostname ?? address.Ip),
    };
});
