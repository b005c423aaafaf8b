//! Waits for a deleted object to disappear, and meanwhile says what is holding it up.

use std::time::Duration;

use client::{ListOptions, Retries};
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use k8s::delete_reply::{AfterDelete, DeleteReply};
use k8s::object::{Gvk, Json, Object};
use provider_core::readiness::Logs;
use provider_core::readiness::deletion::{self, Contents};
use tokio::time::{Instant, sleep};

use super::changes::{self, Change};
use super::related::RelatedWatches;
use super::{
    DIAGNOSE_AFTER, LastRead, Subject, Unready, ending_of, next_purpose_in, purpose_after,
};

/// When to first list what is left in a Namespace or of a CRD. Most objects are gone by then.
const FIRST_LIST_AFTER: Duration = Duration::from_secs(1);
const LIST_INTERVAL: Duration = Duration::from_secs(10);
/// How many kinds are listed to explain a slow deletion.
const KINDS_LISTED: usize = 5;
/// How many objects of one kind are read to explain a slow deletion.
const SAMPLE: usize = 20;

/// Waits until the object is gone, given the `reply` to the request that deleted it.
pub async fn until_gone(subject: &Subject<'_>, reply: Json) -> Result<(), Unready> {
    let Some(mut live) = remaining_object(subject, reply).await? else { return Ok(()) };
    let started = Instant::now();
    let mut changes = changes::follow(subject, Some(&live));
    let mut related_watches = RelatedWatches::new(subject);
    // For a Namespace or a CRD: the collections that are not empty yet, and some of their objects.
    let mut collections = Vec::new();
    let mut leftovers = Vec::new();
    let mut leftover_lists = stream::pending().boxed();
    loop {
        let waited = started.elapsed();
        let verdict = related_watches.judge(purpose_after(waited), |related| {
            deletion::explain(&live, &leftovers, related, &subject.call.secrets())
        });
        if waited >= DIAGNOSE_AFTER {
            let line = subject.report(&verdict, &Logs::new(), |report| report.status());
            subject.call.status(line.to_string());
        }
        if deletion::contents(&live) != collections {
            collections = deletion::contents(&live);
            leftover_lists = list_leftovers(subject, collections.clone());
        }
        let timer = next_purpose_in(waited);
        tokio::select! {
            biased;
            stop = subject.call.budget.stopped() => {
                let is_gone = match subject.read_at_deadline(stop).await {
                    LastRead::Found(found) => found.uid() != live.uid(),
                    LastRead::Absent => true,
                    LastRead::NoAnswer => false,
                };
                if is_gone {
                    return Ok(());
                }
                let ending = ending_of(stop);
                let message = subject.report(&verdict, &Logs::new(), |report| report.deletion_error(ending));
                return Err(Unready { last_seen: live, message });
            }
            Some(change) = changes.next() => match change {
                Change::Present(current) => live = current,
                Change::Gone(_) => return Ok(()),
                Change::Unreadable(error) => subject.handle_read_error(&live, &error)?,
            },
            Some(found) = leftover_lists.next() => leftovers = found,
            () = related_watches.changed() => {}
            () = sleep(timer.unwrap_or_default()), if timer.is_some() => {}
        }
    }
}

/// Returns the object if it still exists after the delete request. It is read only if the `reply` leaves
/// that open.
async fn remaining_object(subject: &Subject<'_>, reply: Json) -> Result<Option<Json>, Unready> {
    match DeleteReply(&reply).outcome(&subject.resource.gvk) {
        AfterDelete::Gone => Ok(None),
        AfterDelete::Terminating => Ok(Some(reply)),
        AfterDelete::Unknown => match subject.read().await {
            Ok(current) => {
                let is_same_object =
                    |current: &Json| reply.uid().is_none_or(|uid| current.uid() == Some(uid));
                Ok(current.filter(is_same_object))
            }
            Err(error) => Err(subject.read_failure(reply, &error)),
        },
    }
}

/// Lists some objects of these collections, again and again. They only explain the wait, so a collection
/// that can't be read is left out.
fn list_leftovers<'a>(
    subject: &'a Subject,
    collections: Vec<Contents>,
) -> BoxStream<'a, Vec<Json>> {
    let lists =
        stream::unfold((collections, FIRST_LIST_AFTER), move |(collections, pause)| async move {
            sleep(pause).await;
            let mut found = Vec::new();
            for collection in collections.iter().take(KINDS_LISTED) {
                found.extend(list_sample(subject, collection).await.unwrap_or_default());
            }
            Some((found, (collections, LIST_INTERVAL)))
        });
    lists.boxed()
}

/// Lists the metadata of some of the objects in a collection that is known only by its group and plural.
async fn list_sample(
    subject: &Subject<'_>,
    contents: &Contents,
) -> Result<Vec<Json>, client::Error> {
    let api = &subject.waiter.api;
    let budget = subject.call.budget.at_most(LIST_INTERVAL);
    let versions = api.api_versions(&budget).await?;
    for version in versions.iter().filter(|version| Gvk::new(version, "").group == contents.group) {
        let resources = api.resources(&budget, version).await?;
        if let Some(resource) = resources.iter().find(|resource| resource.plural == contents.plural)
        {
            let collection = resource.collection(contents.namespace.as_deref());
            let options =
                ListOptions { limit: Some(SAMPLE), metadata_only: true, ..ListOptions::default() };
            let page = api.list(&budget.with_retries(Retries::None), &collection, options).await?;
            return Ok(page.items);
        }
    }
    Ok(Vec::new())
}
