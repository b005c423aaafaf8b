//! The objects of a `helm.sh/v4` Chart.

use std::sync::Arc;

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
    Capabilities, Chart, ChartSource, Dependencies, Kubeconfig, Pem, PostRenderer, Render,
};
use crate::helm::secrets::render_others;
use crate::helm::target_version::ChartCheck;
use crate::helm::values;
use crate::sys::SysError;
use crate::sys::url::Login;
use provider_core::pulumi::inputs::Inputs;

/// Fetches and renders the chart, and returns its objects. `name` is the component's name.
pub(super) async fn drafts(
    context: &Context<'_>,
    call: &Call,
    name: &str,
    inputs: &Value,
) -> Result<Vec<Draft>, Error> {
    let mut input_reader = Inputs::new(inputs);
    let source = read_source(context, call, &mut input_reader).await?;
    let release = input_reader.text("name").unwrap_or(name);
    let namespace = input_reader.text("namespace").unwrap_or(&context.run.default_namespace);
    let include_crds = !input_reader.flag("skipCrds");
    let hooks = Hooks::choose(context, &mut input_reader);
    let post_renderer = read_post_renderer(&mut input_reader);
    report(input_reader.findings, call)?;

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
    let mut drafts = if lacks_values || values.contains_unknown() {
        renderer.render_with_placeholders(&values, inputs).await?
    } else {
        match renderer.render(&values).await {
            Err(Error::Sys(cause @ (SysError::Failed { .. } | SysError::Invalid(_))))
                if renderer.may_need_earlier_writes(&values).await? =>
            {
                return Err(Error::NotYetKnown(format!(
                    "the chart may need something that this update has yet to create, such as a CRD. For now, {cause}"
                )));
            }
            drafts => drafts?,
        }
    };
    renderer.check_target_version(&values).await?;
    if lacks_values {
        call.warn(APPROXIMATE);
    }

    // We find the fields that depend on a secret by rendering with a stand-in for it. That can't be done for an
    // argument of the post-renderer, which may put the secret anywhere in its output.
    if inputs.get("postRenderer").contains_secret() {
        drafts = drafts.into_iter().map(Draft::into_secret).collect();
    }

    let mut findings = Findings::default();
    for draft in &mut drafts {
        chart::apply_resource_policy(draft, &mut findings);
    }
    report(findings, call)?;
    Ok(drafts)
}

const APPROXIMATE: &str = "Some of the chart's values are not known yet, and the chart's defaults or \
    placeholders take their place, so the update may differ from this preview.";

/// What becomes of the chart's hooks.
#[derive(Clone, Copy)]
enum Hooks {
    /// They are left out.
    Drop,
    /// They become ordinary objects, for whatever applies the rendered files.
    Include,
    /// They become children that run before or after the other objects.
    Run,
}

impl Hooks {
    /// Decides from the input `includeHooks` and the provider's config.
    fn choose(context: &Context<'_>, input_reader: &mut Inputs<'_>) -> Self {
        let include_hooks = input_reader.flag("includeHooks");
        if include_hooks && matches!(context.target, Target::Directory(_)) {
            return Self::Include;
        }
        if context.run.config.run_helm_hooks {
            return Self::Run;
        }
        if include_hooks {
            input_reader.findings.warn(
                "includeHooks has an effect only with renderYamlToDirectory. \
                     To run the hooks, set runHelmHooks on the provider.",
            );
        }
        Self::Drop
    }
}

/// Renders one chart, as often as needed, with different values.
struct Renderer<'a> {
    context: &'a Context<'a>,
    call: &'a Call,
    request: Render<'a>,
    hooks: Hooks,
    post_renderer: Option<PostRenderer>,
}

impl Renderer<'_> {
    /// Renders the chart, and returns its objects. Each field that depends on a secret value is marked secret.
    ///
    /// To find those fields, it also renders the chart with stand-ins for the secret values, and compares.
    async fn render(&self, values: &Value) -> Result<Vec<Draft>, Error> {
        let chart = self.request.chart;
        let render_objects = |copy: Option<Arc<Chart>>, values| async move {
            let (manifests, hooks) =
                self.documents(copy.as_deref().unwrap_or(chart), values).await?;
            let mut drafts = Draft::from_documents(manifests)?;
            drafts.extend(self.hook_drafts(hooks)?);
            Ok::<_, Error>(drafts.into_iter().map(|draft| draft.object).collect())
        };
        let real_rendering = self.documents(chart, known_json(values));
        let stand_in_renderings =
            async { Ok(render_others(chart, values, false, render_objects).await) };
        let ((manifests, hooks), with_stand_ins) =
            tokio::try_join!(real_rendering, stand_in_renderings)?;

        self.warn_of_dropped_hooks(&hooks);
        let mut drafts = to_drafts(self.call, manifests)?;
        drafts.extend(self.hook_drafts(hooks)?);
        let reads_cluster =
            values.contains_secret() && self.request.chart.uses_lookup(&known_json(values)).await?;
        let mut findings = Findings::default();
        hide_secrets(&mut drafts, values, &with_stand_ins, reads_cluster, &mut findings);
        report(findings, self.call)?;
        Ok(drafts)
    }

    /// Whether this is a preview, and the chart may see more on the cluster in the real update: a kind in
    /// `.Capabilities`, or an object by `lookup`.
    async fn may_need_earlier_writes(&self, values: &Value) -> Result<bool, Error> {
        let run = self.context.run;
        if !run.state().is_preview() || self.context.cluster().is_none() {
            return Ok(false);
        }
        if run.state().has_crds_to_come(&self.request.capabilities.api_versions) {
            return Ok(true);
        }
        let has_planned_writes = run.state().has_planned_writes();
        Ok(has_planned_writes && self.request.chart.uses_lookup(&known_json(values)).await?)
    }

    /// Runs Helm with these values. Returns the manifests, as the post-renderer leaves them, and the hooks.
    async fn documents(
        &self,
        chart: &Chart,
        values: Json,
    ) -> Result<(Vec<Document>, Vec<Document>), Error> {
        let output =
            self.context.helm.render(&Render { chart, values: &values, ..self.request }).await?;
        let Rendered { mut manifests, manifest_text, hooks } = Rendered::read(&output)?;
        if let Some(post_renderer) = &self.post_renderer
            && !manifests.is_empty()
        {
            let filtered = post_renderer.filter(self.call, manifest_text).await?;
            manifests = manifest::read_bytes("the post-renderer's output", &filtered)?;
        }
        Ok((manifests, hooks))
    }

    /// Fails if the chart would not work on `targetKubernetesVersion`.
    async fn check_target_version(&self, values: &Value) -> Result<(), Error> {
        let Some(target) = self.context.run.config.target_version else { return Ok(()) };
        let is_child = |hook: &Document| {
            self.hook_drafts(vec![hook.clone()]).is_ok_and(|drafts| !drafts.is_empty())
        };
        let check = ChartCheck {
            helm: &self.context.helm,
            call: self.call,
            target,
            request: Render { values: &known_json(values), ..self.request },
            post_renderer: self.post_renderer.as_ref(),
            uses_hook: &is_child,
        };
        check.run(&check.later_capabilities()).await.map_err(Error::Invalid)
    }

    /// The hooks that become children of the component.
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

    /// Warns if hooks are left out that `runHelmHooks` would run.
    fn warn_of_dropped_hooks(&self, hooks: &[Document]) {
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

    /// Renders the chart in a preview in which some values are unknown.
    ///
    /// It renders twice, with different placeholders for those values. A field that differs between the two
    /// renderings depends on an unknown value, and becomes unknown.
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
        let (first, mut second) =
            tokio::join!(render(Placeholder::First), render(Placeholder::Omitted));
        if first.is_ok() && second.is_err() {
            // The chart may require the values that were omitted.
            second = render(Placeholder::Second).await;
        }
        let (drafts, is_exact) = match (first, second) {
            (Ok(first), Ok(second)) => placeholders::merge_renderings(first, second),
            (Ok(only), Err(_)) | (Err(_), Ok(only)) => {
                placeholders::merge_renderings(only, Vec::new())
            }
            // The fault may lie with the placeholders, so it must not stop an update that would succeed.
            (Err(error), Err(_)) => {
                let cause = "some values are not known yet, and the chart does not render with placeholders for them";
                return Err(Error::NotYetKnown(format!("{cause}: {error}")));
            }
        };
        if !is_exact || placeholders::has_unknown_collection(values, &defaults) {
            self.call.warn(APPROXIMATE);
        }
        Ok(drafts)
    }
}

/// Fetches the cluster's Kubernetes version and the kinds that it serves. In render mode there are none.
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

/// Reads the input `postRenderer`, if it is set.
fn read_post_renderer(input_reader: &mut Inputs<'_>) -> Option<PostRenderer> {
    if input_reader.get("postRenderer").is_empty() {
        return None;
    }
    Some(PostRenderer {
        command: input_reader.required("postRenderer.command").into(),
        args: input_reader.strings("postRenderer.args"),
    })
}

/// Reads the inputs that say where the chart comes from, with the contents of the assets among them.
async fn read_source(
    context: &Context<'_>,
    call: &Call,
    input_reader: &mut Inputs<'_>,
) -> Result<ChartSource, Error> {
    let ca = read_pem(context, input_reader, "repositoryOpts.caFile").await?;
    let certificate = read_pem(context, input_reader, "repositoryOpts.certFile").await?;
    let key = read_pem(context, input_reader, "repositoryOpts.keyFile").await?;
    let keyring = read_pem(context, input_reader, "keyring").await?;
    Ok(ChartSource {
        chart: input_reader.required("chart").into(),
        repository: input_reader.string("repositoryOpts.repo"),
        version: input_reader.string("version"),
        devel: input_reader.flag("devel"),
        login: read_login(call, input_reader, "repositoryOpts"),
        ca,
        certificate,
        key,
        verify: input_reader.flag("verify"),
        keyring,
        plain_http: input_reader.flag("plainHttp"),
        dependencies: if input_reader.flag("dependencyUpdate") {
            Dependencies::Update
        } else {
            Dependencies::Locked
        },
    })
}

/// The contents of the asset in this input, if it is set.
async fn read_pem(
    context: &Context<'_>,
    input_reader: &Inputs<'_>,
    input: &str,
) -> Result<Option<Pem>, Error> {
    let contents =
        values::read_asset(&context.run.downloads, input_reader.get(input), input).await?;
    Ok(contents.map(|contents| Pem::Contents(contents.into())))
}

/// Reads the `username` and `password` under an input, and masks the password in the call's messages.
pub(super) fn read_login(call: &Call, input_reader: &mut Inputs<'_>, input: &str) -> Option<Login> {
    let username = input_reader.string(&format!("{input}.username")).unwrap_or_default();
    let password = input_reader.string(&format!("{input}.password")).unwrap_or_default();
    call.learn_secret_text(&password);
    if username.is_empty() && password.is_empty() {
        return None;
    }
    Some(Login { username, password })
}
