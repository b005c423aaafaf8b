//! The successive states of one object, in order, and never one that is older than the last.

use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use provider_core::object::{Json, Object};

use super::Subject;
use super::api::Collection;
use super::feed::{Follower, News};
use crate::cluster::ApiError;

pub const PAUSE_AFTER_ERROR: Duration = Duration::from_secs(2);

pub enum Sighting {
    Present(Json),
    /// It was deleted, or replaced by another of its name. This is its last state, if we saw that.
    Gone(Option<Json>),
    /// It could not be read. Further tries follow.
    Hidden(ApiError),
}

/// Follows the object that `known` is a copy of or, with none, the first that has the name.
///
/// Nothing is requested before the stream is first polled.
pub fn of<'a>(subject: &'a Subject, known: Option<&Json>) -> BoxStream<'a, Sighting> {
    let tracker = Tracker {
        subject,
        follower: None,
        exists: known.is_some(),
        uid: known.and_then(Object::uid).map(Into::into),
        version: known.and_then(Object::resource_version).map(Into::into),
        has_failed: false,
    };
    stream::unfold(tracker, |mut tracker| async { Some((tracker.next().await, tracker)) }).boxed()
}

struct Tracker<'a> {
    subject: &'a Subject<'a>,
    follower: Option<Follower>,
    exists: bool,
    uid: Option<String>,
    version: Option<String>,
    has_failed: bool,
}

impl Tracker<'_> {
    async fn next(&mut self) -> Sighting {
        if std::mem::take(&mut self.has_failed) {
            tokio::time::sleep(PAUSE_AFTER_ERROR).await;
            self.follower().doubt();
        }
        loop {
            let sighting = match self.follower().next().await {
                News::Deleted(last) if self.uid.is_some() && last.uid() == self.uid.as_deref() => {
                    Some(Sighting::Gone(Some(last)))
                }
                News::Deleted(_) => None,
                News::Seen(copy) => match self.is_newer(&copy) {
                    Some(true) => Some(self.accept(copy)),
                    Some(false) => None,
                    None => self.read().await,
                },
                News::Unsure => self.read().await,
            };
            if let Some(sighting) = sighting {
                return sighting;
            }
        }
    }

    fn follower(&mut self) -> &mut Follower {
        let Subject { api, resource, object, .. } = self.subject;
        self.follower.get_or_insert_with(|| {
            let collection = Collection::new(resource, object.namespace.as_deref());
            Follower::new(api, collection, &object.name, self.version.as_deref())
        })
    }

    /// `None` where only the server can say: for a first copy, which may be of an object long gone,
    /// and for the versions of an aggregated server that are not numbers.
    fn is_newer(&self, copy: &Json) -> Option<bool> {
        let (ours, theirs) = (self.version.as_deref()?, copy.resource_version()?);
        Some(ours != theirs && theirs.parse::<u64>().ok()? > ours.parse().ok()?)
    }

    async fn read(&mut self) -> Option<Sighting> {
        match self.subject.read().await {
            Ok(Some(current)) => Some(self.accept(current)),
            Ok(None) => self.exists.then_some(Sighting::Gone(None)),
            Err(error) => {
                self.has_failed = true;
                Some(Sighting::Hidden(error))
            }
        }
    }

    fn accept(&mut self, copy: Json) -> Sighting {
        if self.uid.is_some() && copy.uid() != self.uid.as_deref() {
            return Sighting::Gone(None);
        }
        self.uid = copy.uid().map(Into::into);
        self.version = copy.resource_version().map(Into::into);
        Sighting::Present(copy)
    }
}
