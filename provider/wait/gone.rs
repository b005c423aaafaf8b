//! Waits for a deleted object to go, and says what holds it.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use provider_core::object::{Json, Object, items};
use provider_core::readiness::Logs;
use provider_core::readiness::deletion::{self, Contents};
use tokio::time::{Instant, sleep};

use super::sightings::{self, Sighting};
use super::surroundings::Surroundings;
use super::{DIAGNOSE_AFTER, Subject, Unready, need_after, next_need_in};

/// Most of what a Namespace or a CRD holds is gone by then.
const FIRST_LOOK_INSIDE: Duration = Duration::from_secs(1);
const LOOK_INSIDE_INTERVAL: Duration = Duration::from_secs(10);
const KINDS_LOOKED_AT: usize = 5;

pub async fn until_gone(subject: &Subject<'_>, reply: Json) -> Result<(), Unready> {
    let Some(mut live) = remains(subject, reply).await? else { return Ok(()) };
    let started = Instant::now();
    let mut sightings = sightings::of(subject, Some(&live));
    let mut surroundings = Surroundings::new(subject);
    let (mut contents, mut inside) = (Vec::new(), Vec::new());
    let mut looks = stream::pending().boxed();
    loop {
        let waited = started.elapsed();
        let verdict = surroundings
            .judge(need_after(waited), |related| deletion::holdup(&live, &inside, related));
        if waited >= DIAGNOSE_AFTER {
            subject.operation.status(subject.report(&verdict, &Logs::new(), |it| it.status()));
        }
        if deletion::contents(&live) != contents {
            contents = deletion::contents(&live);
            looks = look_inside(subject, contents.clone());
        }
        let timer = next_need_in(waited);
        tokio::select! {
            biased;
            stop = subject.operation.stopped() => {
                let message = subject.report(&verdict, &Logs::new(), |it| it.deletion_error(stop.into()));
                return Err(Unready { last_seen: live, message });
            }
            Some(sighting) = sightings.next() => match sighting {
                Sighting::Present(current) => live = current,
                Sighting::Gone(_) => return Ok(()),
                Sighting::Hidden(error) => subject.tolerate(&live, &error)?,
            },
            Some(found) = looks.next() => inside = found,
            () = surroundings.changed() => {}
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
    match subject.read().await {
        Ok(current) => Ok(current.filter(|it| reply.uid().is_none_or(|uid| it.uid() == Some(uid)))),
        Err(error) => Err(subject.unreadable(reply, &error)),
    }
}

/// What is found in these collections, from time to time. One that can't be read is passed over.
fn look_inside<'a>(subject: &'a Subject, contents: Vec<Contents>) -> BoxStream<'a, Vec<Json>> {
    let looks =
        stream::unfold((contents, FIRST_LOOK_INSIDE), move |(contents, pause)| async move {
            sleep(pause).await;
            let mut found = Vec::new();
            for collection in contents.iter().take(KINDS_LOOKED_AT) {
                let operation = subject.operation.for_at_most(LOOK_INSIDE_INTERVAL);
                found.extend(subject.api.sample(&operation, collection).await.unwrap_or_default());
            }
            Some((found, (contents, LOOK_INSIDE_INTERVAL)))
        });
    looks.boxed()
}
