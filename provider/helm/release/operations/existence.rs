//! Whether a release that exists is in the way of an install.

use std::fmt::Write;

use provider_core::helm::history::History;
use provider_core::helm::record::Status;
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;

use crate::helm::release::{Failure, Release};
use crate::object::say_it_exists;

pub const DELETE_FIRST: &str = "To replace a release under its name, give the resource the option \
    `deleteBeforeReplace`, which uninstalls the old release first, with any data that it holds";

/// Whether a create finds a release that came up, and that an earlier run of this very resource has made.
///
/// For `--replace` the engine sends the same calls, and the old half of the resource still has the
/// release. Its Delete leaves the release alone, since the records get a new owner ID.
pub fn is_own_unrecorded_release(release: &Release<'_>, history: &History) -> bool {
    let Some(latest) = history.latest() else { return false };
    let Some(author) = &latest.author else { return false };
    let is_own = author.owner.is_some() && author.has_urn_of(&release.author);
    let came_up = history.may_have_come_up()
        && !matches!(latest.status, Status::Uninstalling | Status::Uninstalled);
    let urn = release.call.urn();
    let state = release.context.run.state();
    // The old half of a replacement has another release if the name or the namespace has changed.
    let has_another_release =
        state.stored(urn).is_some_and(|stored| stored.object != release.identity);
    let is_in_the_state = (state.replacement(urn).is_some() && !has_another_release)
        || state.deletes_first(urn, &release.identity)
        || state.is_anothers(&release.identity, urn);
    is_own && came_up && !is_in_the_state
}

/// Fails if a release of this name exists, with a message that says how to adopt it. An install may
/// go on from this resource's own that never came up and, under the input `replace`, from one that
/// has failed or was uninstalled.
pub fn check_name_is_free(release: &Release<'_>, history: &History) -> Result<(), Failure> {
    let Release { call, author, identity, .. } = release;
    let Some(latest) = history.latest() else { return Ok(()) };
    let is_own = latest.has_urn_of(author);
    let never_came_up = !history.may_have_come_up() || latest.status == Status::Uninstalling;
    let is_replaceable = matches!(latest.status, Status::Uninstalled | Status::Failed);
    if (is_own && never_came_up) || (is_replaceable && release.inputs.replace) {
        return Ok(());
    }
    let mut message = String::from("it already exists");
    if is_own && release.context.run.state().replacement(call.urn()).is_some() {
        return Err(Failure::Refused(format!(
            "{message}, and this is its replacement. {DELETE_FIRST}"
        )));
    }
    if is_own {
        message += ", because an earlier run installed it and did not save it in the state";
    }
    let _ = write!(message, " (revision {}, {}).", latest.number, latest.status);
    if history.author().is_some_and(|recorded| !recorded.has_urn_of(author)) {
        message += " If this resource was renamed, give it its old name in the `aliases` option.";
    }
    let replace = if is_replaceable { " set replace: true, or" } else { "" };
    let _ = write!(
        message,
        " If this is to be a second release, choose another name. Otherwise{replace} adopt it with"
    );
    // A resource that `pulumi import` makes has no parent, and so would be another resource than a child.
    let urn = Urn::parse(call.urn());
    let _ = if urn.parent_token.is_empty() {
        write!(message, "\n  {}", urn.import_command(token::RELEASE, &identity.id()))
    } else {
        write!(message, " the option `import: {:?}`", identity.id())
    };
    Err(Failure::Refused(message))
}

/// Says in a preview that the name is taken, unless this run uninstalls that release first.
pub fn warn_if_exists(release: &Release<'_>, history: &History) {
    let Release { context, call, identity, author, .. } = release;
    if is_own_unrecorded_release(release, history) {
        call.info(format!(
            "This resource has installed {identity} before. The update will adopt it, unless it uninstalls it first."
        ));
    } else if let Err(cause) = check_name_is_free(release, history)
        && !context.run.state().deletes_first(call.urn(), identity)
    {
        let may_be_own = history.author().is_none_or(|recorded| recorded.has_urn_of(author));
        say_it_exists(context.run, call, identity, cause, may_be_own);
    }
}
