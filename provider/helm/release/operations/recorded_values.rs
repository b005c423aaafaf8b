//! Marks the secrets among the values that a refresh or an import finds in Helm's record.

use k8s::object::Json;
use provider_core::helm::history::History;
use provider_core::helm::record::{Record, Status};
use provider_core::helm::secrets::values::{hide_likely_secrets, hide_unstored_values};
use provider_core::helm::state;
use provider_core::pulumi::value::Value;
use provider_core::resource::state::copy_secrets;

use crate::helm::release::{Failure, Release};

impl Release<'_> {
    /// The values of the latest `record`, with all that may be secret marked. `objects` are those of its
    /// manifest, and `engine_inputs` are the inputs that the engine holds. The call masks them from now on.
    ///
    /// The `sql` driver has no `history`.
    pub async fn recorded_values(
        &self,
        record: &Record,
        objects: &[Json],
        history: Option<&History>,
        engine_inputs: &Value,
    ) -> Result<Value, Failure> {
        let stored = state::values(self.old_outputs);
        let is_refresh = !self.inputs.raw.is_empty();
        let given = record.values();
        let mut values = if given.is_object() { given.clone().into() } else { Value::object() };
        let is_made_by_pulumi = history.is_some_and(History::is_made_by_pulumi);
        if !is_refresh && is_made_by_pulumi && engine_inputs.is_empty() {
            // Only the stack that has deployed the release knows which of its values are secret.
            hide_unstored_values(&mut values, &Value::object());
        } else if !is_refresh
            || (record.number() != self.stored_revision() && self.is_by_hand(record, history))
        {
            let secrets = objects.iter().filter(|object| object["kind"] == "Secret").cloned();
            let secrets: Vec<_> = secrets.chain(self.parse_hooks(record).await?).collect();
            hide_likely_secrets(&mut values, &secrets);
        } else if record.number() != self.stored_revision() || self.was_reinstalled(record) {
            let no_values = Value::object();
            hide_unstored_values(&mut values, if stored.is_null() { &no_values } else { stored });
        }
        // The engine keeps the outputs as they are if an update only makes a value secret.
        copy_secrets(&mut values, state::values(engine_inputs));
        self.call.learn_secrets(&values);
        Ok(values)
    }

    /// Whether all revisions since the stored one are upgrades by the `helm` program, so that the `latest`
    /// has no value of the program's that the state lacks. A rollback may bring back an old secret.
    fn is_by_hand(&self, latest: &Record, history: Option<&History>) -> bool {
        let Some(history) = history else { return false };
        let mut since =
            history.entries().iter().filter(|entry| entry.number > self.stored_revision());
        latest.number() > self.stored_revision()
            && latest.status() == Status::Deployed
            && !latest.is_rollback()
            && since.all(|entry| entry.author.is_none())
    }
}
