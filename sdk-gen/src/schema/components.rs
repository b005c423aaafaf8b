//! The four components that the plugin builds.

use provider_core::options::Options;
use serde_json::json;

use super::base_package::BASE;
use super::spec::{Members, Properties, Row, any, array, asset, boolean, reference, string};
use super::{helm, options};

const POST_RENDERER: &str = "kubernetes:helm.sh/v4:PostRenderer";
const REPOSITORY: &str = "kubernetes:helm.sh/v4:RepositoryOpts";

pub fn add(members: &mut Members) {
    let mut component = |token: &str, description: &str, own: Vec<Row>| {
        let mut inputs = Properties::from_rows(own.into_iter().chain([
            (
                "resourcePrefix",
                string(),
                "Goes before each child's name. Default: this component's name.",
            ),
            (Options::SKIP_AWAIT.name, boolean(), "Don't wait for the children to be ready."),
        ]));
        inputs.add(options::INPUT, options::property(BASE), false);
        let outputs = Properties::from_rows([(
            "resources",
            array(any()),
            "The children, with dependencies first.",
        )]);
        let mut resource = outputs.into_resource(description, inputs);
        resource["isComponent"] = json!(true);
        members.resources.insert(format!("{BASE}:{token}"), resource);
    };
    component(
        "yaml/v2:ConfigFile",
        "Deploys the objects of one manifest, each as a child resource.",
        vec![("file!", string(), "The path or URL of the manifest.")],
    );
    component(
        "yaml/v2:ConfigGroup",
        "Deploys the objects of any number of manifests, each as a child resource.",
        vec![
            ("files", array(string()), "Paths, globs or URLs of manifests."),
            ("yaml", string(), "The text of a manifest."),
            ("objs", array(any()), "Kubernetes objects."),
        ],
    );
    component(
        "kustomize/v2:Directory",
        "Runs `kustomize build`, and deploys each object as a child resource.",
        vec![
            (
                "directory!",
                string(),
                "The kustomization's directory, or a remote target in kustomize's syntax.",
            ),
            (
                "namespace",
                string(),
                "The namespace of objects that have none. Default: the provider's.",
            ),
        ],
    );
    component(
        "helm.sh/v4:Chart",
        "Renders a Helm chart, and deploys each object as a child resource. It makes no Helm release.",
        chart_inputs(),
    );

    let post_renderer = Properties::from_rows([
        ("command!", string(), "The program to run."),
        ("args", array(string()), "Its arguments."),
    ]);
    let description = "A program that reads the rendered manifests on standard input, and writes those to deploy.";
    members.types.insert(POST_RENDERER.to_owned(), post_renderer.into_type(Some(description)));
    members.types.insert(REPOSITORY.to_owned(), helm::repository(asset));
}

fn chart_inputs() -> Vec<Row<'static>> {
    let own = [
        ("name", string(), "The release name that templates see. Default: this component's name."),
        ("keyring", asset(), "The public keys that `verify` trusts."),
        ("repositoryOpts", reference(REPOSITORY), "Where to fetch the chart from."),
        ("plainHttp", boolean(), "Reach an OCI registry without TLS."),
        ("postRenderer", reference(POST_RENDERER), "A program that edits the rendered manifests."),
        (
            "includeHooks",
            boolean(),
            "With `renderYamlToDirectory`, also write the hooks, except for tests.",
        ),
    ];
    helm::chart_inputs().into_iter().chain(own).collect()
}
