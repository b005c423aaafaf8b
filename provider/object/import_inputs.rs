//! The inputs of an imported object, from which Pulumi generates its code.

use std::time::Duration;

use client::{ApiResource, Retries};
use k8s::kinds;
use k8s::object::{Json, ObjectRef};
use k8s::refusal::Refusal;
use provider_core::component::known_json;
use provider_core::import::defaults::{Answer, DefaultSearch};
use provider_core::import::written::{OtherPrograms, written_fields};
use provider_core::pulumi::path::Path;
use provider_core::pulumi::value::Value;
use provider_core::resource::diff::omit_collisions;
use provider_core::resource::ownership::MANAGER_PREFIX;
use provider_core::resource::state::{copy_secrets, imported_inputs};

use crate::cluster::{Context, Verb, Writer};

/// An object takes about five dry runs. It takes more under a policy that denies it without saying why.
const MAX_DRY_RUNS: usize = 40;
/// For all the dry runs of one object.
const TIME_LIMIT: Duration = Duration::from_secs(30);

/// The inputs that a person would write for the `live` object, as far as its field managers tell, and
/// the server's dry runs if `may_dry_run` is true.
///
/// It never fails. Without the dry runs, as for an identity that may only read, the inputs are only longer.
pub async fn find_inputs(
    context: Context<'_>,
    object: &ObjectRef,
    live: &Value,
    may_dry_run: bool,
) -> Value {
    let live_json = known_json(live);
    let written = |other_programs| {
        let fields = written_fields(&live_json, other_programs);
        known_json(&imported_inputs(&fields.into(), &object.gvk))
    };
    let mut inputs = written(OtherPrograms::Keep);
    if kinds::is_secret(&object.gvk) {
        // That is a Secret's only default, so its data need not be sent anywhere.
        if inputs["type"] == "Opaque"
            && let Some(fields) = inputs.as_object_mut()
        {
            fields.remove("type");
        }
    } else if may_dry_run {
        let budget = context.budget().at_most(TIME_LIMIT).with_retries(Retries::None);
        let call = &context.call.with_budget(budget);
        let choices = [written(OtherPrograms::LeaveOut), inputs.clone()];
        let shortened = shorten(Context { call, ..context }, object, &live_json, choices).await;
        inputs = shortened.unwrap_or(inputs);
    }
    let mut inputs = Value::from(inputs);
    copy_secrets(&mut inputs, &imported_inputs(live, &object.gvk));
    inputs
}

/// Takes the first of the two `choices` from which the server would create an object, and leaves out its
/// defaults. `None` if the server can't be asked, or refuses both.
async fn shorten(
    context: Context<'_>,
    object: &ObjectRef,
    live: &Json,
    choices: [Json; 2],
) -> Option<Json> {
    let document = context.openapi(&object.gvk).await.ok()?;
    let schema = document.schema(&object.gvk);
    let has_one_choice = choices[0] == choices[1];
    let [shorter, longer] = choices.map(|choice| DefaultSearch::new(choice, live, schema));
    if has_one_choice && shorter.next_body().is_none() {
        return None;
    }
    let copy = DryRunCopy::of(context, object, live).await?;
    let mut search = if copy.is_accepted(shorter.result()).await? {
        shorter
    } else if !has_one_choice && copy.is_accepted(longer.result()).await? {
        longer
    } else {
        return None;
    };
    for _ in 0..MAX_DRY_RUNS {
        let Some(body) = search.next_body() else { break };
        let Some(answer) = copy.create(body).await else { break };
        search.learn(answer);
    }
    Some(search.result())
}

/// A copy of the imported object under another name, which is only ever created as a dry run.
struct DryRunCopy<'a> {
    context: Context<'a>,
    resource: ApiResource,
    reference: ObjectRef,
    live: Value,
}

impl<'a> DryRunCopy<'a> {
    /// `None` for a kind of an aggregated API, whose server might ignore that a request is a dry run.
    async fn of(context: Context<'a>, object: &ObjectRef, live: &Json) -> Option<Self> {
        let resource = context.resolve(&object.gvk).await.ok()?;
        let is_local = context.api().is_local(context.budget(), &object.gvk).await.ok()?;
        let name = format!("pulumi-import-{:08x}", fastrand::u32(..));
        let reference = ObjectRef { name, ..object.clone() };
        is_local.then(|| Self { context, resource, reference, live: live.clone().into() })
    }

    async fn is_accepted(&self, body: Json) -> Option<bool> {
        Some(matches!(self.create(body).await?, Answer::Accepted(_)))
    }

    /// `None` if the server has not judged the body, so that no other body would fare better.
    async fn create(&self, mut body: Json) -> Option<Answer> {
        body["metadata"]["name"] = self.reference.name.as_str().into();
        omit_collisions(&mut body, &self.live);
        omit_cluster_ips(&mut body);
        let writer = Writer::new(self.context, &self.reference, true);
        match writer.send(Verb::Create, &self.resource, &body, MANAGER_PREFIX, None).await {
            Ok(created) => Some(Answer::Accepted(created)),
            Err(error) => {
                let refusal = error.refusal().filter(|refusal| is_about_the_body(refusal))?;
                let blamed = refusal.fields().filter_map(|field| Path::parse(field).ok());
                Some(Answer::Refused(blamed.collect()))
            }
        }
    }
}

fn is_about_the_body(refusal: &Refusal) -> bool {
    let is_of_admission = refusal.is_denial() || refusal.is_forbidden();
    refusal.is_invalid() || (is_of_admission && !refusal.is_unauthorized_verb())
}

/// Leaves out the addresses that a person has chosen for a Service, since the live one holds them.
fn omit_cluster_ips(body: &mut Json) {
    let is_service = body["apiVersion"] == "v1" && body["kind"] == "Service";
    if is_service
        && body["spec"]["clusterIP"] != "None"
        && let Some(spec) = body.get_mut("spec").and_then(Json::as_object_mut)
    {
        spec.remove("clusterIP");
        spec.remove("clusterIPs");
    }
}
