//! Has Helm render the next revision, and takes the options off it.

use std::sync::Arc;
use std::time::Duration;

use k8s::object::Json;
use provider_core::helm::record::Record;
use provider_core::helm::{objects, state};
use provider_core::pulumi::findings::Findings;

use tokio::time::{Instant, sleep};

use super::check::source;
use super::members::{Member, Role};
use super::{Failure, Release};
use crate::helm::program::{Chart, InstallOrUpgrade, PostRenderer};

const DISCOVERY_LAG: Duration = Duration::from_secs(5);

/// A revision, and its objects.
pub(super) struct Rendering {
    pub record: Record,
    /// The options that its objects and hooks had.
    pub stubs: Vec<Json>,
    pub members: Vec<Member>,
}

/// What an upgrade follows.
#[derive(Clone, Copy)]
pub(super) struct Previous<'a> {
    /// The last deployed revision, whose values it may reuse.
    pub base: &'a Record,
    pub latest: &'a Record,
}

impl Release<'_> {
    pub(super) async fn chart(&self) -> Result<Arc<Chart>, Failure> {
        Ok(self
            .for_one_step()
            .budget
            .within(self.context.helm.fetch(&source(self.inputs)))
            .await??)
    }

    pub(super) fn values(&self) -> Result<Json, Failure> {
        self.inputs.get("values").to_json().map_err(|error| Failure::Refused(error.to_string()))
    }

    pub(super) fn request<'r>(
        &self,
        chart: &'r Chart,
        values: &'r Json,
        is_upgrade: bool,
    ) -> InstallOrUpgrade<'r> {
        InstallOrUpgrade {
            is_upgrade,
            chart,
            values,
            subchart_notes: self.is_on("renderSubchartNotes"),
            reset_values: self.resets_values(),
            reuse_values: self.is_on("reuseValues"),
        }
    }

    pub(super) fn post_renderer(&self) -> Option<PostRenderer> {
        self.inputs
            .get("postrender")
            .text()
            .map(|command| PostRenderer { command: command.into(), args: Vec::new() })
    }

    /// Whether an upgrade goes on from the values of the last deployed revision.
    pub(super) fn reuses_values(&self) -> bool {
        !self.resets_values() && (self.is_on("reuseValues") || self.inputs.get("values").is_empty())
    }

    fn resets_values(&self) -> bool {
        // Given no values at all, Helm keeps those of the last revision.
        let has_lost_values = self.inputs.get("values").is_empty()
            && !state::inputs_of(self.old_outputs).get("values").is_empty();
        self.is_on("resetValues") || has_lost_values && !self.is_on("reuseValues")
    }

    /// Revision `number` as Helm and the post-renderer give it: an install, unless there is a `previous` one.
    pub(super) async fn record(
        &self,
        values: &Json,
        number: u64,
        previous: Option<Previous<'_>>,
    ) -> Result<Record, Failure> {
        let chart = self.chart().await?;
        let request = self.request(&chart, values, previous.is_some());
        let stub = previous.map(|it| it.base.for_rendering(number - 1, self.reuses_values()));
        let render = async {
            let mut record = self.helm().await?.render(&request, stub).await?;
            if let Some(post_renderer) = self.post_renderer() {
                record.set_manifest(
                    String::from_utf8_lossy(
                        &post_renderer.filter(&self.call, record.manifest()).await?,
                    )
                    .into_owned(),
                );
            }
            Ok::<_, Failure>(record)
        };
        let mut record = self.for_one_step().budget.within(render).await??;
        record.follow(number, previous.map(|it| it.latest));
        Ok(record)
    }

    /// The next [`record`](Self::record) for the inputs' values, without options, and its objects.
    pub(super) async fn render(
        &self,
        number: u64,
        previous: Option<Previous<'_>>,
    ) -> Result<Rendering, Failure> {
        let mut record = self.record(&self.values()?, number, previous).await?;
        let mut stubs = Vec::new();
        let (manifest, objects) = self.without_options(record.manifest(), &mut stubs).await?;
        record.set_manifest(manifest);
        for index in 0..record.hooks().len() {
            let (manifest, _) =
                self.without_options(record.hooks()[index].manifest(), &mut stubs).await?;
            record.set_hook_manifest(
                index,
                manifest.strip_prefix("---\n").unwrap_or(&manifest).into(),
            );
        }
        check(&stubs)?;
        let members = self.place(objects, &stubs, Role::Object).await?;
        Ok(Rendering { record, stubs, members })
    }

    pub(super) async fn lint(&self) -> Result<(), Failure> {
        if self.is_on("lint") {
            let (chart, values) = (self.chart().await?, self.values()?);
            self.for_one_step().budget.within(self.context.helm.lint(&chart, &values)).await??;
        }
        Ok(())
    }

    /// Waits a little until the server lists the kinds that these CRDs define.
    pub(super) async fn until_served(&self, crds: &[Member]) -> Result<(), Failure> {
        let (budget, deadline) = (self.for_one_step().budget, Instant::now() + DISCOVERY_LAG);
        for gvk in crds.iter().filter_map(|it| objects::defined_kind(&it.json)) {
            while self.api().resolve_any_version(&budget, &gvk).await?.is_none()
                && Instant::now() < deadline
            {
                sleep(DISCOVERY_LAG / 100).await;
            }
        }
        Ok(())
    }

    /// The objects that an install takes from `crds/`.
    pub(super) async fn crds(&self) -> Result<Vec<Member>, Failure> {
        let chart = self.chart().await?;
        if self.is_on("skipCrds") || !chart.contents().await?.has_crds {
            return Ok(Vec::new());
        }
        let (budget, values) = (self.for_one_step().budget, self.values()?);
        let version = self.api().version(&budget).await?;
        let text = budget.within(self.context.helm.crds(&chart, &values, Some(&version))).await??;
        let objects = self.objects_of(&text).await?;
        check(&objects)?;
        self.place(objects, &[], Role::Object).await
    }

    /// The manifest, in which a document without options stays as it is, and its objects.
    async fn without_options(
        &self,
        manifest: &str,
        stubs: &mut Vec<Json>,
    ) -> Result<(String, Vec<Json>), Failure> {
        let (mut text, mut all) = (String::new(), Vec::new());
        for (document, mut objects) in self.documents(manifest).await? {
            let before = stubs.len();
            stubs.extend(objects.iter_mut().filter_map(objects::take_off_options));
            match stubs.len() == before {
                true => text.push_str(document),
                false => text.push_str(&objects::rewrite(document, &objects)),
            }
            all.extend(objects);
        }
        Ok((text, all))
    }
}

fn check(objects: &[Json]) -> Result<(), Failure> {
    let mut findings = Findings::default();
    objects.iter().for_each(|object| objects::check_options(object, &mut findings));
    findings.into_result().map(drop).map_err(|failures| Failure::Refused(failures.to_string()))
}
