//! What Pulumi's generators need to know for each language: package names, and where each module goes.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::base_package::{BASE, BASE_VERSION};
use crate::api::split_module;
use crate::names::pascal_case;

/// Whose SDKs a schema describes.
#[derive(Clone, Copy, PartialEq)]
pub enum Sdks {
    /// The ones that Pulumi publishes. `pulumi import` and `pulumi convert` write code for these.
    Official,
    /// The ones that sdk-gen makes, under names of their own.
    Generated,
}

/// Keeps the layout and the class names of the official SDKs.
const COMPATIBILITY: &str = "kubernetes20";

/// Words that some language or generator doesn't allow as the name of a module.
const RESERVED: &str = "and arguments as assert async await break case catch chan class config const continue \
    debugger def default defer del delete do elif else enum enums eval except export extends fallthrough false \
    finally for from func function global go goto if implements import in index input inputs instanceof interface \
    internal is lambda let main map new nonlocal not null or output outputs package pass private protected provider \
    public pulumi raise range return select static struct super switch this throw true try type typeof types \
    utilities var vendor void while with yield";

/// Groups that the official C# SDK spells with more than one capital.
const CSHARP_WORDS: [&str; 5] = [
    "AdmissionRegistration",
    "ApiExtensions",
    "ApiRegistration",
    "FlowControl",
    "StorageMigration",
];

pub fn base(modules: &BTreeSet<&str>, sdks: Sdks) -> Value {
    let paths = paths(modules);
    let mut languages = shared(&paths);
    let import = "github.com/pulumi/pulumi-kubernetes/sdk/v4/go/kubernetes";
    let aliases = paths.values().map(|path| (format!("{import}/{path}"), path.replace('/', "")));
    languages["go"]["importBasePath"] = json!(import);
    languages["go"]["packageImportAliases"] = aliases.collect();
    languages["csharp"]["compatibility"] = json!(COMPATIBILITY);
    languages["csharp"]["namespaces"][""] = json!("Provider");
    if sdks == Sdks::Generated {
        languages["nodejs"]["packageName"] = json!("pulumi-kubernetes-rs");
        languages["python"]["packageName"] = json!("pulumi_kubernetes_rs");
        languages["csharp"]["rootNamespace"] = json!("PulumiRs");
    }
    languages
}

pub fn extension(modules: &BTreeSet<&str>) -> Value {
    let mut languages = shared(&paths(modules));
    // Every 4.x release has the few types that an extension takes from the base package.
    languages["nodejs"]["dependencies"] = json!({format!("@pulumi/{BASE}"): "^4.0.0"});
    languages["python"]["requires"] = json!({format!("pulumi-{BASE}"): ">=4.0.0,<5.0.0"});
    languages["csharp"]["packageReferences"] = json!({"Pulumi.Kubernetes": BASE_VERSION});
    languages
}

fn shared(paths: &BTreeMap<&str, String>) -> Value {
    let namespaces: BTreeMap<_, _> =
        paths.iter().map(|(module, path)| (module, csharp_namespace(path))).collect();
    let packages: BTreeMap<_, _> =
        paths.iter().map(|(module, path)| (module, path.replace('/', "."))).collect();
    json!({
        "csharp": {"namespaces": namespaces, "respectSchemaVersion": true},
        "go": {"moduleToPackage": paths, "respectSchemaVersion": true},
        "java": {"packages": packages},
        "nodejs": {
            "compatibility": COMPATIBILITY,
            "disableUnionOutputTypes": true,
            "moduleToPackage": paths,
            "respectSchemaVersion": true,
        },
        "python": {
            "compatibility": COMPATIBILITY,
            "inputTypes": "classes-and-dicts",
            "moduleNameOverrides": paths,
            "pyproject": {"enabled": true},
            "respectSchemaVersion": true,
        },
    })
}

/// `networking.k8s.io/v1` lives in `networking/v1`. A group whose first label is taken or reserved uses more of them.
fn paths<'a>(modules: &BTreeSet<&'a str>) -> BTreeMap<&'a str, String> {
    let mut groups: Vec<_> = modules.iter().map(|module| split_module(module).0).collect();
    groups.sort_by_key(|group| {
        (group.contains('.') && *group != "helm.sh", !group.ends_with(".k8s.io"), *group)
    });
    groups.dedup();

    let mut taken: BTreeSet<String> = RESERVED.split_whitespace().map(Into::into).collect();
    let mut names = BTreeMap::new();
    for group in groups {
        let prefix = if group.starts_with(|c: char| c.is_ascii_digit()) { "group_" } else { "" };
        let labels: Vec<_> = group.split('.').map(|label| label.replace('-', "_")).collect();
        let longer =
            (1..=labels.len()).map(|count| format!("{prefix}{}", labels[..count].join("_")));
        let numbered = (2..).map(|number| format!("{prefix}{}{number}", labels.join("_")));
        names.insert(
            group,
            longer.chain(numbered).find(|name| taken.insert(name.clone())).unwrap_or_default(),
        );
    }
    let path =
        |(group, version): (&str, &str)| format!("{}/{}", names[group], version.replace('-', "_"));
    modules.iter().map(|module| (*module, path(split_module(module)))).collect()
}

fn csharp_namespace(path: &str) -> String {
    let (group, version) = split_module(path);
    let known = CSHARP_WORDS.iter().find(|word| word.eq_ignore_ascii_case(group));
    let version = pascal_case(version).replace("alpha", "Alpha").replace("beta", "Beta");
    format!("{}.{version}", known.map_or_else(|| pascal_case(group), |word| word.to_string()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_group_gets_a_module_that_every_language_accepts() {
        let expected = BTreeMap::from([
            ("3scale.net/v1", "group_3scale/v1"),
            ("apps.example.com/v1", "apps_example/v1"),
            ("apps/v1", "apps/v1"),
            ("cert-manager.io/v1", "cert_manager/v1"),
            ("config.openshift.io/v1", "config_openshift/v1"),
            ("helm.sh/v3", "helm/v3"),
            ("helm.toolkit.fluxcd.io/v2", "helm_toolkit/v2"),
            ("lambda.aws.upbound.io/v1beta1", "lambda_aws/v1beta1"),
            ("networking.istio.io/v1", "networking_istio/v1"),
            ("networking.k8s.io/v1", "networking/v1"),
            ("networking.k8s.io/v1beta1", "networking/v1beta1"),
        ]);
        let found = paths(&expected.keys().copied().collect());
        assert_eq!(
            found.iter().map(|(module, path)| (*module, path.as_str())).collect::<BTreeMap<_, _>>(),
            expected
        );
        assert_eq!(csharp_namespace("apiextensions/v1beta1"), "ApiExtensions.V1Beta1");
        assert_eq!(csharp_namespace("cert_manager/v2alpha1"), "CertManager.V2Alpha1");
    }
}
