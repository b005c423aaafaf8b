//! What follows the first `pulumi up`: new config, bad rollouts, edits by hand, and data to keep.

mod drift;
mod guards;
mod hand_edits;
mod hooks;
mod jobs;
mod migrations;
mod previews;
mod restarts;
mod rollbacks;
