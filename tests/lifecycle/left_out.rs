//! The inputs that the plugin is known to get wrong, and that the test leaves out until they are fixed.

/// After a fix, take the input off this list.
const LEFT_OUT: &[Input] = &[
    Input::ImportedReleaseWithSecretValues,
    Input::NewSecretVariableInTroubledUpdate,
    Input::ConfigMissingAfterInterruption,
    Input::SecondCtrlC,
    Input::KillBeforeRollback,
    Input::RecoveryWithSavedPlan,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    // The test makes each of these as soon as it is off the list.
    /// A Release is imported that has a password among its values.
    ImportedReleaseWithSecretValues,
    /// A Deployment gets a secret variable in an update that is killed or rolled back, and a refresh follows.
    NewSecretVariableInTroubledUpdate,
    /// A run stops between the delete and the create of a replaced ConfigMap or Secret, whose consumers
    /// must still be restarted.
    ConfigMissingAfterInterruption,

    // Each of these also needs a new kind of step.
    /// Ctrl-C is pressed twice while an auto-named Deployment waits.
    SecondCtrlC,
    /// A run is killed while the pods of a workload with `rollbackOnFailure` crash.
    KillBeforeRollback,
    /// The `up` after a killed create follows a saved plan.
    RecoveryWithSavedPlan,
}

impl Input {
    pub fn is_left_out(self) -> bool {
        LEFT_OUT.contains(&self)
    }
}
