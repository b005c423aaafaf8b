//! The inputs that the plugin is known to get wrong, and that the test leaves out until they are fixed.

/// After a fix, take the input off this list.
const LEFT_OUT: &[Input] =
    &[Input::ImportedReleaseWithSecretValues, Input::NewSecretVariableInTroubledUpdate];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    // The test makes each of these as soon as it is off the list.
    /// A Release is imported that has a password among its values.
    ImportedReleaseWithSecretValues,
    /// A Deployment gets a secret variable in an update that is killed or rolled back, and a refresh follows.
    NewSecretVariableInTroubledUpdate,
}

impl Input {
    pub fn is_left_out(self) -> bool {
        LEFT_OUT.contains(&self)
    }
}
