//! Waits for a deleted object to go, and says what holds it.

use std::time::Duration;

use client::{ListOptions, Retries};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use k8s::kinds;
use k8s::object::{Gvk, Json, Object, items};
use provider_core::readiness::Logs;
use provider_core::readiness::deletion::{self, Contents};
use tokio::time::{Instant, sleep};

use super::changes::{self, Change};
use super::related::RelatedWatches;
use super::{DIAGNOSE_AFTER, Subject, Unready, ending_of, next_purpose_in, purpose_after};

/// When to first list what is left in a Namespace or of a CRD. Most objects are gone by then.
const FIRST_LIST_AFTER: Duration = Duration::from_secs(1);
const LIST_INTERVAL: Duration = Duration::from_secs(10);
const KINDS_LISTED: usize = 5;
/// How many objects of one kind are read to explain a slow deletion.
const SAMPLE: usize = 20;

pub async fn until_gone(subject: &Subject<'_>, reply: Json) -> Result<(), Unready> {
    let Some(mut live) = remains(subject, reply).await? else { return Ok(()) };
    let started = Instant::now();
    let mut changes = changes::of(subject, Some(&live));
    let mut related_watches = RelatedWatches::new(subject);
    let (mut contents, mut inside) = (Vec::new(), Vec::new());
    let mut looks = stream::pending().boxed();
    loop {
        let waited = started.elapsed();
        let verdict = related_watches.judge(purpose_after(waited), |related| {
            deletion::explain(&live, &inside, related, &subject.call.secrets())
        });
        if waited >= DIAGNOSE_AFTER {
            subject.call.status(subject.report(&verdict, &Logs::new(), |it| it.status()));
        }
        if deletion::contents(&live) != contents {
            contents = deletion::contents(&live);
            looks = list_contents(subject, contents.clone());
        }
        let timer = next_purpose_in(waited);
        tokio::select! {
            biased;
            stop = subject.call.budget.stopped() => {
                let last = subject.read_at_deadline(stop).await;
                if last.is_some_and(|found| found.is_none_or(|it| it.uid() != live.uid())) {
                    return Ok(());
                }
                let message = subject.report(&verdict, &Logs::new(), |it| it.deletion_error(ending_of(stop)));
                return Err(Unready { last_seen: live, message });
            }
            Some(change) = changes.next() => match change {
                Change::Present(current) => live = current,
                Change::Gone(_) => return Ok(()),
                Change::Unreadable(error) => subject.tolerate(&live, &error)?,
            },
            Some(found) = looks.next() => inside = found,
            () = related_watches.changed() => {}
            () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
        }
    }
}

/// The object, if the delete request may have left it there.
async fn remains(subject: &Subject<'_>, reply: Json) -> Result<Option<Json>, Unready> {
    // Up to 1.20, a Service gets a "Success" even if finalizers hold it.
    let is_status = reply["kind"] == "Status" && reply["apiVersion"] == "v1";
    if is_status && reply["code"] != 202 && subject.object.gvk.kind != "Service" {
        return Ok(None);
    }
    let metadata = &reply["metadata"];
    let is_held = !items(&metadata["finalizers"]).is_empty()
        || metadata["deletionGracePeriodSeconds"].as_i64() > Some(0)
        || reply["kind"] == "Namespace" && !items(&reply["spec"]["finalizers"]).is_empty();
    if is_held && reply.is_being_deleted() {
        return Ok(Some(reply));
    }
    // Some kinds answer with the object that they have just removed, and no event will follow.
    // The API server marks any object that it keeps.
    let gvk = &subject.resource.gvk;
    let is_marked = is_held || reply.is_being_deleted();
    if reply["kind"] == *gvk.kind && kinds::is_built_in(gvk) && !is_marked {
        return Ok(None);
    }
    match subject.read().await {
        Ok(current) => Ok(current.filter(|it| reply.uid().is_none_or(|uid| it.uid() == Some(uid)))),
        Err(error) => Err(subject.unreadable(reply, &error)),
    }
}

/// Lists these collections at intervals. They only explain the wait, so one that can't be read is left out.
fn list_contents<'a>(subject: &'a Subject, contents: Vec<Contents>) -> BoxStream<'a, Vec<Json>> {
    let looks = stream::unfold((contents, FIRST_LIST_AFTER), move |(contents, pause)| async move {
        sleep(pause).await;
        let mut found = Vec::new();
        for collection in contents.iter().take(KINDS_LISTED) {
            found.extend(sample(subject, collection).await.unwrap_or_default());
        }
        Some((found, (contents, LIST_INTERVAL)))
    });
    looks.boxed()
}

/// The metadata of some of the objects in a collection that is known only by its group and plural.
async fn sample(subject: &Subject<'_>, contents: &Contents) -> Result<Vec<Json>, client::Error> {
    let (api, budget) = (&subject.waiter.api, subject.call.budget.at_most(LIST_INTERVAL));
    let versions = api.api_versions(&budget).await?;
    for version in versions.iter().filter(|version| Gvk::new(version, "").group == contents.group) {
        let resources = api.resources(&budget, version).await?;
        if let Some(resource) = resources.iter().find(|it| it.plural == contents.plural) {
            let collection = resource.collection(contents.namespace.as_deref());
            let options =
                ListOptions { limit: Some(SAMPLE), metadata_only: true, ..ListOptions::default() };
            return Ok(api
                .list(&budget.with_retries(Retries::None), &collection, options)
                .await?
                .items);
        }
    }
    Ok(Vec::new())
}
