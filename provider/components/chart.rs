//! The objects of a `helm.sh/v4` Chart.

use k8s::object::{Json, Object};
use provider_core::component::chart::{self, Rendered};
use provider_core::component::placeholders::{self, Placeholder};
use provider_core::component::{Draft, hide_secrets, known_json};
use provider_core::helm::annotations::is_test_hook;
use provider_core::helm::values::merge_values;
use provider_core::manifest::{self, Document};
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::copy_secrets;

use super::discovery::Served;
use super::sources::to_drafts;
use super::{Context, Error, report};
use crate::call::Call;
use crate::cluster::Target;
use crate::helm::program::{
    Capabilities, ChartSource, Dependencies, Kubeconfig, Pem, PostRenderer, Render,
};
use crate::helm::secrets::render_others;
use crate::helm::values;
use crate::sys::url::Login;
use provider_core::pulumi::inputs::Inputs;

pub(super) async fn drafts(
    context: &Context<'_>,
    call: &Call,
    name: &str,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut read = Inputs::new(inputs);
    let source = source(context, call, &mut read).await?;
    let release = read.text("name").unwrap_or(name);
    let namespace = read.text("namespace").unwrap_or(&context.run.default_namespace);
    let include_crds = !read.flag("skipCrds");
    let hooks = Hooks::choose(context, &mut read);
    let post_renderer = (!inputs.get("postRenderer").is_empty()).then(|| PostRenderer {
        command: read.required("postRenderer.command").into(),
        args: read.strings("postRenderer.args"),
    });
    report(read.findings, call)?;

    let (chart, values, (kube_version, served)) = tokio::try_join!(
        async { Ok(context.helm.fetch(&source).await?) },
        async { Ok(values::merged(&context.run.downloads, call, inputs).await?) },
        ask_cluster(context, call),
    )?;
    let api_versions = match context.cluster() {
        Some(cluster) => served.for_chart(cluster, call, &chart, &known_json(&values)).await?,
        None => Vec::new(),
    };
    let capabilities = Capabilities { kube_version, api_versions };
    if chart.metadata.is_deprecated {
        call.warn(format!("The chart {} is deprecated.", chart.metadata.name));
    }
    let capable_cluster = match context.cluster() {
        Some(cluster) => Some(cluster.kubeconfig(call).await?),
        None => None,
    };
    let kubeconfig = capable_cluster.as_deref().map(Kubeconfig::write).transpose()?;
    let request = Render {
        chart: &chart,
        release,
        namespace,
        values: &Json::Null,
        capabilities: &capabilities,
        capable_cluster: capable_cluster.as_deref(),
        include_crds,
        kubeconfig: kubeconfig.as_ref().map(Kubeconfig::path),
    };
    let renderer = Renderer { context, call, request, hooks, post_renderer };
    let lacks_values =
        inputs.get("values").is_unknown() || inputs.get("valueYamlFiles").contains_unknown();
    let mut drafts = match lacks_values || values.contains_unknown() {
        true => renderer.render_with_placeholders(&values, inputs).await?,
        false => renderer.render(&values).await?,
    };
    if lacks_values {
        call.warn(APPROXIMATE);
    }

    // No stand-in can take the place of a program's argument, and its output may have that anywhere.
    if inputs.get("postRenderer").contains_secret() {
        drafts = drafts.into_iter().map(Draft::into_secret).collect();
    }

    let mut findings = Findings::default();
    drafts.iter_mut().for_each(|draft| chart::apply_resource_policy(draft, &mut findings));
    report(findings, call).map(|()| drafts)
}

const APPROXIMATE: &str = "Some of the chart's values are not known yet, and the chart's defaults or \
    placeholders take their place, so the update may differ from this preview.";

#[derive(Clone, Copy)]
enum Hooks {
    Drop,
    /// As ordinary objects, for whatever applies the rendered files.
    Include,
    Run,
}

impl Hooks {
    fn choose(context: &Context<'_>, read: &mut Inputs<'_>) -> Self {
        let is_rendering = matches!(context.target, Target::Directory(_));
        match (read.flag("includeHooks"), context.run.config.run_helm_hooks) {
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
    call: &'a Call,
    request: Render<'a>,
    hooks: Hooks,
    post_renderer: Option<PostRenderer>,
}

impl Renderer<'_> {
    /// The objects, in which each field that depends on a secret value is secret.
    async fn render(&self, values: &Value) -> Result<Vec<Draft>, Error> {
        let render_other = |values| async {
            let (manifests, hooks) = self.documents(values).await?;
            let drafts = [Draft::from_documents(manifests)?, self.hook_drafts(hooks)?];
            Ok::<_, Error>(drafts.into_iter().flatten().map(|draft| draft.object).collect())
        };
        let ((manifests, hooks), others) =
            tokio::try_join!(self.documents(known_json(values)), async {
                Ok(render_others(values, render_other).await)
            })?;
        self.warn_of_dropped(&hooks);
        let mut drafts = to_drafts(self.call, manifests)?;
        drafts.extend(self.hook_drafts(hooks)?);
        let reads_cluster =
            values.contains_secret() && self.request.chart.uses_lookup(&known_json(values)).await?;
        let mut findings = Findings::default();
        hide_secrets(&mut drafts, values, &others, reads_cluster, &mut findings);
        report(findings, self.call).map(|()| drafts)
    }

    /// The manifests after the post-renderer, and the hooks.
    async fn documents(&self, values: Json) -> Result<(Vec<Document>, Vec<Document>), Error> {
        let output = self.context.helm.render(&Render { values: &values, ..self.request }).await?;
        let Rendered { mut manifests, manifest_text, hooks } = Rendered::read(&output)?;
        if let Some(post_renderer) = self.post_renderer.as_ref().filter(|_| !manifests.is_empty()) {
            manifests = manifest::read_bytes(
                "the post-renderer's output",
                &post_renderer.filter(self.call, manifest_text).await?,
            )?;
        }
        Ok((manifests, hooks))
    }

    fn hook_drafts(&self, mut hooks: Vec<Document>) -> Result<Vec<Draft>, Error> {
        Ok(match self.hooks {
            Hooks::Run => chart::staged_hooks(hooks)?,
            Hooks::Include => {
                hooks.retain(|hook| !is_test_hook(&hook.object));
                Draft::from_documents(hooks)?
            }
            Hooks::Drop => Vec::new(),
        })
    }

    fn warn_of_dropped(&self, hooks: &[Document]) {
        if !matches!(self.hooks, Hooks::Drop) || self.context.run.config.suppress_helm_hook_warnings
        {
            return;
        }
        let skipped = chart::staged_hooks(hooks.into()).unwrap_or_default();
        if let Some(hook) = skipped.first().and_then(|hook| known_json(&hook.object).object_ref()) {
            self.call.warn(format!(
                "The chart's hooks, such as {hook}, are left out. Set runHelmHooks on the provider \
                 to run them, or suppressHelmHookWarnings to hide this warning."
            ));
        }
    }

    async fn render_with_placeholders(
        &self,
        values: &Value,
        inputs: &Value,
    ) -> Result<Vec<Draft>, Error> {
        let from_files = values::from_files(&self.context.run.downloads, self.call, inputs).await?;
        let mut defaults = self.context.helm.default_values(self.request.chart).await?.into();
        merge_values(&mut defaults, from_files.clone());
        let defaults = known_json(&defaults);
        let render = |placeholder| {
            let mut filled = from_files.clone();
            merge_values(
                &mut filled,
                placeholders::with_placeholders(values, &defaults, placeholder).into(),
            );
            copy_secrets(&mut filled, values);
            async move { self.render(&filled).await }
        };
        let (first, second) =
            match tokio::join!(render(Placeholder::First), render(Placeholder::Omitted)) {
                (first @ Ok(_), Err(_)) => (first, render(Placeholder::Second).await),
                both => both,
            };
        let (drafts, is_exact) = match (first, second) {
            (Ok(first), Ok(second)) => placeholders::merge_renderings(first, second),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => {
                placeholders::merge_renderings(only, Vec::new())
            }
            // The fault may lie with the placeholders, so it must not stop an update that would succeed.
            (Err(error), Err(_)) => {
                let cause = "some values are not known yet, and with placeholders for them";
                return Err(Error::NotYetKnown(format!("{cause}, {error}")));
            }
        };
        if !is_exact || placeholders::has_unknown_collection(values, &defaults) {
            self.call.warn(APPROXIMATE);
        }
        Ok(drafts)
    }
}

async fn ask_cluster(
    context: &Context<'_>,
    call: &Call,
) -> Result<(Option<String>, Served), Error> {
    context.require_cluster()?;
    let Some(cluster) = context.cluster() else { return Ok(Default::default()) };
    Ok(tokio::try_join!(
        async { cluster.api.version(&call.budget).await.map(Some) },
        Served::fetch(cluster, call)
    )?)
}

async fn source(
    context: &Context<'_>,
    call: &Call,
    read: &mut Inputs<'_>,
) -> Result<ChartSource, Error> {
    let mut files = Vec::new();
    for key in
        ["repositoryOpts.caFile", "repositoryOpts.certFile", "repositoryOpts.keyFile", "keyring"]
    {
        let contents = values::read_asset(&context.run.downloads, read.get(key), key).await?;
        files.push(contents.map(|contents| Pem::Contents(contents.into())));
    }
    let [ca, certificate, key, keyring] = files.try_into().unwrap_or_default();
    Ok(ChartSource {
        chart: read.required("chart").into(),
        repository: read.string("repositoryOpts.repo"),
        version: read.string("version"),
        devel: read.flag("devel"),
        login: login(call, read, "repositoryOpts"),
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
pub(super) fn login(call: &Call, read: &mut Inputs<'_>, input: &str) -> Option<Login> {
    let [username, password] = ["username", "password"]
        .map(|key| read.string(&format!("{input}.{key}")).unwrap_or_default());
    call.learn_secret_text(&password);
    Some(Login { username, password }).filter(|login| *login != Login::default())
}
