namespace PulumiRs.Kubernetes
{
    /// <summary>The base class of every resource that stands for a Kubernetes object or a Helm release.</summary>
    public abstract class KubernetesResource : global::Pulumi.CustomResource
    {
        internal KubernetesResource(
            string type, string name, global::Pulumi.ResourceArgs? args, global::Pulumi.CustomResourceOptions? options)
            : base(type, name, args, options)
        {
        }
    }
}
