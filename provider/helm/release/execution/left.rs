//! The objects that have left a release's chart, and have stayed on the cluster for their data.
//!
//! They keep the release's label and annotations, so a chart that has one again takes it back.

use k8s::object::ObjectRef;
use provider_core::helm::ownership::Holder;
use provider_core::helm::state::Extras;
use provider_core::pulumi::value::Value;

use super::{Context, Failure, Release};
use crate::call::Call;
use crate::resource::{Error, Stored};

/// Adds to the result of an install or an upgrade what that has left. `old` is the state before it.
pub(super) fn remember(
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
        extras.left.extend(left.iter().map(|object| (object.key(), object.clone())));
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
    /// For an uninstall: those that still exist, and that nobody has taken over. They keep their Namespace and their CRD.
    pub(super) async fn find_left(&self) -> Result<Vec<&ObjectRef>, Failure> {
        let mut found = Vec::new();
        for object in self.extras.left.values() {
            let live = self.api().find(&self.for_one_step().budget, object).await?;
            if live.is_some_and(|(_, live)| self.id().holder(&live) == Holder::Release) {
                self.context.run.state().note_left(self.call.urn(), object);
                found.push(object);
            }
        }
        Ok(found)
    }

    pub(super) fn name_left(&self, left: &[&ObjectRef]) {
        for object in left {
            self.call.warn(format!(
                "{object} stays on the cluster: an earlier upgrade has left it there for its data. Once you \
                 no longer need that data, delete it with kubectl."
            ));
        }
    }
}
