//! The objects that have left a release's chart, and have stayed on the cluster for their data.
//!
//! They keep the release's label and annotations, so a chart that has one again takes it back.

use k8s::object::ObjectRef;
use provider_core::helm::ownership::Holder;
use provider_core::helm::state::{Extras, has_object};
use provider_core::pulumi::value::Value;

use crate::call::Call;
use crate::helm::release::{Context, Failure, Release};
use crate::resource::{Error, Stored};

/// Adds the objects that an install or an upgrade has left for their data to the state in its
/// `result`. `old` is the state before the operation.
pub fn remember(
    context: &Context<'_>,
    call: &Call,
    result: Result<Stored, Error>,
    old: Option<&Stored>,
) -> Result<Stored, Error> {
    let left = context.run.state().take_left(call.urn());
    if left.is_empty() {
        return result;
    }
    let with_left = |id: &str, outputs: &Value| {
        let mut extras = Extras::of(outputs);
        // A rollback takes back what the failed upgrade had dropped.
        let still_left = left.iter().filter(|object| !has_object(outputs, object));
        extras.left.extend(still_left.map(|object| (object.key(), object.clone())));
        Stored::new(id.into(), extras.added_to(outputs.clone()))
    };
    match (result, old) {
        (Ok(stored), _) => Ok(with_left(&stored.id, &stored.outputs)),
        (Err(Error::Partial { stored, reason }), _) => {
            Err(Error::Failed(reason).keeping(with_left(&stored.id, &stored.outputs)))
        }
        // `atomic` has put the old revision back.
        (Err(error), Some(old)) => Err(error.keeping(with_left(&old.id, &old.outputs))),
        (Err(error), None) => Err(error),
    }
}

impl Release<'_> {
    /// For an uninstall: the objects that earlier upgrades have left, that still exist, and that
    /// nobody has taken over. It tells the run of them, so that their Namespace and their CRD stay.
    pub async fn find_left(&self) -> Result<Vec<&ObjectRef>, Failure> {
        let mut found = Vec::new();
        for object in self.extras.left.values() {
            let live = self.api().find(&self.call_for_step().budget, object).await?;
            if live.is_some_and(|(_, live)| self.id().holder(&live) == Holder::Release) {
                self.context.run.state().note_left(self.call.urn(), object);
                found.push(object);
            }
        }
        Ok(found)
    }

    /// Warns of each object that [`find_left`](Self::find_left) has found.
    pub fn warn_of_left(&self, left: &[&ObjectRef]) {
        for object in left {
            self.call.warn(format!(
                "{object} stays on the cluster: an earlier upgrade has left it there for its data. Once you \
                 no longer need that data, delete it with kubectl."
            ));
        }
    }
}
