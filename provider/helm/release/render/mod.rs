//! Has Helm render the next revision, and takes our options off its objects.

mod chart;
mod generated_names;
mod objects;
mod random;
mod secrets;

use k8s::object::Json;
use provider_core::helm::objects::{check_options, rewrite, take_off_options};
use provider_core::helm::record::{Record, Status};
use provider_core::helm::state;
use provider_core::pulumi::findings::Findings;
use provider_core::pulumi::redact::Redactor;

pub use self::chart::chart_source;
pub use self::objects::{ReleaseObject, Role};
use super::{Failure, Release};
use crate::helm::program::{Chart, HelmCommand, InstallOrUpgrade, PostRenderer};

/// A revision, and its objects.
pub struct Rendering {
    pub record: Record,
    /// For each object and hook that had options, a stub with those. The record has no options.
    pub option_stubs: Vec<Json>,
    pub objects: Vec<ReleaseObject>,
}

/// The revisions that an upgrade follows.
#[derive(Clone, Copy)]
pub struct PreviousRecords<'a> {
    /// The last deployed revision, whose values the upgrade may reuse.
    pub base: &'a Record,
    pub latest: &'a Record,
}

/// The revision that an install or an upgrade is about to make.
#[derive(Clone, Copy)]
pub struct NextRevision<'a> {
    pub release: &'a Release<'a>,
    pub number: u64,
    /// `None` for an install.
    pub previous: Option<PreviousRecords<'a>>,
}

impl NextRevision<'_> {
    /// Renders the revision with the inputs' values, and moves the options of its objects and hooks
    /// from the record into stubs.
    pub async fn render(self) -> Result<Rendering, Failure> {
        let release = self.release;
        let mut record = self.render_record(&release.values()?).await?;
        let mut option_stubs = Vec::new();
        let (manifest, objects) =
            release.without_options(record.manifest(), &mut option_stubs).await?;
        record.set_manifest(manifest);
        for index in 0..record.hooks().len() {
            let with_options = record.hooks()[index].manifest();
            let (manifest, _) = release.without_options(with_options, &mut option_stubs).await?;
            let manifest = manifest.strip_prefix("---\n").unwrap_or(&manifest);
            record.set_hook_manifest(index, manifest.into());
        }
        validate_options(&option_stubs, &release.call.redactor())?;
        let objects = release.resolve_objects(objects, &option_stubs, Role::Object).await?;
        Ok(Rendering { record, option_stubs, objects })
    }

    /// The revision's record as Helm and the post-renderer make it from these values.
    async fn render_record(self, values: &Json) -> Result<Record, Failure> {
        let chart = self.release.fetch_chart().await?;
        self.render_chart(&chart, values).await
    }

    /// The same, from this chart in the place of the release's own.
    async fn render_chart(self, chart: &Chart, values: &Json) -> Result<Record, Failure> {
        let Self { release, number, previous } = self;
        let command = if previous.is_some() { HelmCommand::Upgrade } else { HelmCommand::Install };
        let request = release.helm_request(chart, values, command);
        let base = previous
            .map(|previous| previous.base.for_rendering(number - 1, release.reuses_values()));
        let render = async {
            let mut record = release.helm().await?.render(&request, base).await?;
            if let Some(post_renderer) = release.post_renderer() {
                let filtered = post_renderer.filter(&release.call, record.manifest()).await?;
                record.set_manifest(String::from_utf8_lossy(&filtered).into_owned());
            }
            Ok::<_, Failure>(record)
        };
        let mut record = release.call_for_step().budget.within(render).await??;
        self.generate_names(&mut record).await?;
        record.place_in_history(number, previous.map(|previous| previous.latest));
        Ok(record)
    }
}

impl Release<'_> {
    /// The input `values` as Helm takes it. It fails if any value is unknown.
    pub fn values(&self) -> Result<Json, Failure> {
        self.inputs.values.to_json().map_err(|error| Failure::Refused(error.to_string()))
    }

    /// What `helm install` or `helm upgrade` needs in order to render this release.
    pub fn helm_request<'r>(
        &self,
        chart: &'r Chart,
        values: &'r Json,
        command: HelmCommand,
    ) -> InstallOrUpgrade<'r> {
        InstallOrUpgrade {
            command,
            chart,
            values,
            subchart_notes: self.inputs.render_subchart_notes,
            reset_values: self.resets_values(),
            reuse_values: self.inputs.reuse_values,
        }
    }

    pub fn post_renderer(&self) -> Option<PostRenderer> {
        let command = self.inputs.postrender?;
        Some(PostRenderer { command: command.into(), args: Vec::new() })
    }

    /// Whether an upgrade starts from the values of the last deployed revision.
    fn reuses_values(&self) -> bool {
        !self.resets_values() && (self.inputs.reuse_values || self.inputs.values.is_empty())
    }

    /// Whether an upgrade gets `--reset-values`. Given no values at all, Helm keeps those of the last
    /// revision, so a program that has removed all of its values needs the flag too.
    fn resets_values(&self) -> bool {
        let had_values = !state::values(&state::inputs_of(self.old_outputs)).is_empty();
        // An upgrade that was to remove them has failed, so the deployed revision still has them.
        let has_tried_without_values = state::status(self.old_outputs) != Status::Deployed
            && state::values(self.old_outputs).is_empty();
        let has_removed_all_values =
            self.inputs.values.is_empty() && (had_values || has_tried_without_values);
        self.inputs.reset_values || (has_removed_all_values && !self.inputs.reuse_values)
    }

    /// Returns a manifest without our options, and its objects, and adds a stub for each object that
    /// had options. The text of a document that had none stays as it is.
    async fn without_options(
        &self,
        manifest: &str,
        option_stubs: &mut Vec<Json>,
    ) -> Result<(String, Vec<Json>), Failure> {
        let mut text = String::new();
        let mut all_objects = Vec::new();
        for (document, mut objects) in self.parse_documents(manifest).await? {
            let stubs: Vec<_> = objects.iter_mut().filter_map(take_off_options).collect();
            if stubs.is_empty() {
                text.push_str(document);
            } else {
                text.push_str(&rewrite(document, &objects));
            }
            option_stubs.extend(stubs);
            all_objects.extend(objects);
        }
        Ok((text, all_objects))
    }
}

/// Fails if any of these objects has an option annotation with a wrong value.
fn validate_options(objects: &[Json], secrets: &Redactor) -> Result<(), Failure> {
    let mut findings = Findings::default();
    for object in objects {
        check_options(object, secrets, &mut findings);
    }
    findings.into_result().map_err(|failures| Failure::Refused(failures.to_string()))?;
    Ok(())
}
