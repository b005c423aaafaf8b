//! One Kubernetes object as a Pulumi resource: its name, inputs, diff, replacement, state and refresh.

pub mod claims;
pub mod crd_schemas;
pub mod diff;
pub mod drift;
pub mod equality;
pub mod field_change;
pub mod hand_edits;
pub mod ignore;
pub mod naming;
pub mod normalize;
pub mod ownership;
pub mod patch;
pub mod replicas;
pub mod selector;
pub mod state;
pub mod three_way;
pub mod unknown_fields;
pub mod update_kind;
