//! The objects of a `helm.sh/v4` Chart.

use provider_core::component::chart::{self, Rendered};
use provider_core::component::stand_ins::{self, Guess};
use provider_core::component::{Draft, Tracer, known_json};
use provider_core::findings::Findings;
use provider_core::manifest;
use provider_core::object::{Json, Object};
use provider_core::value::Value;

use super::cluster_facts::Served;
use super::inputs::{Inputs, report};
use super::sources::to_drafts;
use super::{Context, Error, cluster_facts, values};
use crate::operation::Operation;
use crate::tools::helm::{
    Capabilities, ChartSource, Dependencies, Kubeconfig, Pem, PostRenderer, Render,
};
use crate::tools::url::Login;

pub(super) async fn drafts(
    context: &Context<'_>,
    operation: &Operation,
    name: &str,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut read = Inputs::new(inputs);
    let source = source(context, operation, &mut read).await?;
    let release = read.text("name").unwrap_or(name);
    let namespace = read.text("namespace").unwrap_or(context.default_namespace);
    let include_crds = !read.flag("skipCrds");
    let hooks = Hooks::choose(context, &mut read);
    let post_renderer = (!inputs.get("postRenderer").is_empty()).then(|| PostRenderer {
        command: read.required("postRenderer.command").into(),
        args: read.strings("postRenderer.args"),
    });
    read.finish(operation)?;

    let (chart, values, (kube_version, served)) = tokio::try_join!(
        async { Ok(context.tools.helm.fetch(&source).await?) },
        values::merged(context.tools, operation, inputs),
        ask_cluster(context, operation),
    )?;
    let api_versions = match context.cluster {
        Some(cluster) => served.for_chart(cluster, operation, &chart, &known_json(&values)).await?,
        None => Vec::new(),
    };
    let capabilities = Capabilities { kube_version, api_versions };
    if chart.metadata.is_deprecated {
        operation.warn(format!("The chart {} is deprecated.", chart.metadata.name));
    }
    let kubeconfig = context.cluster.map(|cluster| cluster.connection().kubeconfig_for_tools());
    let kubeconfig = kubeconfig.as_deref().map(Kubeconfig::write).transpose()?;
    let request = Render {
        chart: &chart,
        release,
        namespace,
        values: &Json::Null,
        capabilities: &capabilities,
        include_crds,
        kubeconfig: kubeconfig.as_ref().map(Kubeconfig::path),
    };
    let renderer = Renderer { context, operation, request, hooks, post_renderer };
    let lacks_values =
        inputs.get("values").is_unknown() || inputs.get("valueYamlFiles").contains_unknown();
    let mut drafts = match lacks_values || values.contains_unknown() {
        true => renderer.render_with_guesses(&values, inputs).await?,
        false => renderer.render(known_json(&values)).await?,
    };
    if lacks_values {
        operation.warn(APPROXIMATE);
    }

    let (tracer, mut findings) = (Tracer::new(&values), Findings::default());
    for draft in &mut drafts {
        tracer.mark(draft, &mut findings);
        chart::apply_resource_policy(draft, &mut findings);
    }
    report(findings, operation).map(|()| drafts)
}

const APPROXIMATE: &str = "Some of the chart's values are not known yet, and the chart's defaults or \
    stand-ins take their place, so the update may differ from this preview.";

#[derive(Clone, Copy)]
enum Hooks {
    Drop,
    /// As ordinary objects, for whatever applies the rendered files.
    Include,
    Run,
}

impl Hooks {
    fn choose(context: &Context<'_>, read: &mut Inputs<'_>) -> Self {
        let is_rendering = context.config.render_directory.is_some();
        match (read.flag("includeHooks"), context.config.run_helm_hooks) {
            (true, _) if is_rendering => Self::Include,
            (_, true) => Self::Run,
            (true, false) => {
                read.findings.warn(
                    "includeHooks has an effect only with renderYamlToDirectory. \
                     To run the hooks, set runHelmHooks on the provider.",
                );
                Self::Drop
            }
            (false, false) => Self::Drop,
        }
    }
}

struct Renderer<'a> {
    context: &'a Context<'a>,
    operation: &'a Operation,
    request: Render<'a>,
    hooks: Hooks,
    post_renderer: Option<PostRenderer>,
}

impl Renderer<'_> {
    async fn render(&self, values: Json) -> Result<Vec<Draft>, Error> {
        let output =
            self.context.tools.helm.render(&Render { values: &values, ..self.request }).await?;
        let Rendered { mut manifests, manifest_text, mut hooks } = Rendered::read(&output)?;
        if let Some(post_renderer) = self.post_renderer.as_ref().filter(|_| !manifests.is_empty()) {
            manifests = manifest::read_bytes(
                "the post-renderer's output",
                &post_renderer.filter(manifest_text).await?,
            )?;
        }
        let mut drafts = to_drafts(self.operation, manifests)?;
        match self.hooks {
            Hooks::Run => drafts.extend(chart::staged_hooks(hooks)?),
            Hooks::Include => {
                hooks.retain(|hook| !chart::is_test_hook(&hook.object));
                drafts.extend(Draft::from_documents(hooks)?);
            }
            Hooks::Drop if !self.context.config.suppress_helm_hook_warnings => {
                let skipped = chart::staged_hooks(hooks).unwrap_or_default();
                if let Some(hook) =
                    skipped.first().and_then(|hook| known_json(&hook.object).object_ref())
                {
                    self.operation.warn(format!(
                        "The chart's hooks, such as {hook}, are left out. Set runHelmHooks on the provider \
                         to run them, or suppressHelmHookWarnings to hide this warning."
                    ));
                }
            }
            Hooks::Drop => {}
        }
        Ok(drafts)
    }

    async fn render_with_guesses(
        &self,
        values: &Value,
        inputs: &Value,
    ) -> Result<Vec<Draft>, Error> {
        let from_files = values::from_files(self.context.tools, self.operation, inputs).await?;
        let mut defaults = self.context.tools.helm.default_values(self.request.chart).await?.into();
        chart::merge_values(&mut defaults, from_files.clone());
        let defaults = known_json(&defaults);
        let render = |guess| {
            let mut guessed = from_files.clone();
            chart::merge_values(&mut guessed, stand_ins::guessed(values, &defaults, guess).into());
            self.render(known_json(&guessed))
        };
        let (first, second) = match tokio::join!(render(Guess::First), render(Guess::Omitted)) {
            (first @ Ok(_), Err(_)) => (first, render(Guess::Second).await),
            both => both,
        };
        let (drafts, is_exact) = match (first, second) {
            (Ok(first), Ok(second)) => stand_ins::reconcile(first, second),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => stand_ins::reconcile(only, Vec::new()),
            // The fault may lie with the guesses, so it must not stop an update that would succeed.
            (Err(error), Err(_)) => {
                let cause = "some values are not known yet, and with stand-ins for them";
                return Err(Error::NotYetKnown(format!("{cause}, {error}")));
            }
        };
        if !is_exact || stand_ins::hides_structure(values, &defaults) {
            self.operation.warn(APPROXIMATE);
        }
        Ok(drafts)
    }
}

async fn ask_cluster(
    context: &Context<'_>,
    operation: &Operation,
) -> Result<(Option<String>, Served), Error> {
    context.require_cluster()?;
    let Some(cluster) = context.cluster else { return Ok(Default::default()) };
    Ok(tokio::try_join!(
        cluster_facts::kube_version(cluster, operation),
        Served::fetch(cluster, operation)
    )?)
}

async fn source(
    context: &Context<'_>,
    operation: &Operation,
    read: &mut Inputs<'_>,
) -> Result<ChartSource, Error> {
    let mut files = Vec::new();
    for key in
        ["repositoryOpts.caFile", "repositoryOpts.certFile", "repositoryOpts.keyFile", "keyring"]
    {
        let contents = values::read_asset(context.tools, read.get(key), key).await?;
        files.push(contents.map(|contents| Pem::Contents(contents.into())));
    }
    let [ca, certificate, key, keyring] = files.try_into().unwrap_or_default();
    Ok(ChartSource {
        chart: read.required("chart").into(),
        repository: read.string("repositoryOpts.repo"),
        version: read.string("version"),
        devel: read.flag("devel"),
        login: login(operation, read, "repositoryOpts"),
        ca,
        certificate,
        key,
        verify: read.flag("verify"),
        keyring,
        plain_http: read.flag("plainHttp"),
        dependencies: if read.flag("dependencyUpdate") {
            Dependencies::Update
        } else {
            Dependencies::Locked
        },
    })
}

/// The `username` and `password` under an input.
pub(super) fn login(operation: &Operation, read: &mut Inputs<'_>, input: &str) -> Option<Login> {
    let [username, password] = ["username", "password"]
        .map(|key| read.string(&format!("{input}.{key}")).unwrap_or_default());
    operation.learn_secret_text(&password);
    Some(Login { username, password }).filter(|login| *login != Login::default())
}
