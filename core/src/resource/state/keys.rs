//! The keys that the plugin adds to an object's outputs and inputs.
//!
//! Released plugins have stored these names, so none may change. Go needs the first three, and
//! ignores the others. [`AUTO_NAME`](crate::resource::naming::AUTO_NAME), the key of the
//! [cluster's record](crate::safety::cluster) and the keys that only a [Release](crate::helm) has
//! are declared beside the code that reads them.

/// The inputs that were last applied. A Release has this key too.
pub const INPUTS: &str = "__inputs";
/// The `apiVersion` with which the object was created.
pub const INITIAL_API_VERSION: &str = "__initialApiVersion";
/// The field manager that the resource writes with.
pub const FIELD_MANAGER: &str = "__fieldManager";

/// The field manager and the time of a create that got no reply.
pub const UNCONFIRMED: &str = "__unconfirmed";
/// Present if an update got no reply, so that the next one must write.
pub const UNCONFIRMED_UPDATE: &str = "__unconfirmedUpdate";
/// Present if the outputs were cut down to the object's identity, to fit into an error.
pub const ABRIDGED: &str = "__abridged";
/// The paths of the inputs that admission or defaulting changed in the last write.
pub const ADMITTED: &str = "__admitted";
/// The paths of the fields that a refresh has found added by kubectl, each with whether that is drift.
pub const ADDED: &str = "__added";
/// Present if added fields can be drift. The Go plugin drops it whenever it stores the resource.
pub const TRACKS_ADDITIONS: &str = "__tracksAdditions";
/// Present from an import until the first write.
pub const IMPORTED: &str = "__imported";
/// In the outputs and in the engine's inputs of an import. The inputs lose it once they are a program's.
pub const IMPORT_MARK: &str = "__importMark";
/// Present if the inputs have all of a custom resource's nulls, or all of a Patch's zeros.
pub const EXACT_INPUTS: &str = "__exactInputs";
/// For a ConfigMap or Secret: when its data changed, and which workloads must restart for that.
pub const NEW_DATA: &str = "__newData";
/// For a workload: the time of the last change of data that its pods have got.
pub const RESTARTED_FOR: &str = "__restartedFor";
/// For a workload whose update has failed: the inputs to roll back to.
pub const LAST_READY: &str = "__lastReady";
/// The whole `managedFields`, as a secret, if they have the keys of a secret map or list.
pub const SECRET_MANAGERS: &str = "__secretManagers";

/// Under `compactState`, in a CRD's inputs and outputs: each compressed schema, by its digest.
pub const SCHEMAS: &str = "__schemas";
/// Under `compactState`: the digest of each of a CRD's live schemas, by its path.
pub const SCHEMA_DIGESTS: &str = "__schemaDigests";
/// Under `compactState`: the compressed `managedFields`, which show whose object a delete would hit.
pub const MANAGERS: &str = "__managers";
