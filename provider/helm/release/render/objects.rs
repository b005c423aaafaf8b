//! The objects of a manifest: where each is on the cluster, and which options hold for it.

use std::collections::{HashMap, HashSet};

use client::ApiResource;
use futures_util::future::try_join_all;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, ObjectRef};
use provider_core::helm::{hooks, objects};
use provider_core::manifest::Reader;
use provider_core::options::Options;
use provider_core::safety::{Guard, can_hold_data};

use crate::helm::release::{Failure, Release};

/// One object of a release's manifest, or of a hook's.
#[derive(Clone)]
pub struct ReleaseObject {
    /// Where the object is on the cluster. It has a namespace only if its kind is namespaced.
    pub reference: ObjectRef,
    /// The object as the manifest names it, which may be without a namespace.
    pub as_declared: ObjectRef,
    /// The object as the manifest has it. One that the Go plugin has recorded may have options.
    pub manifest: Json,
    /// Its `skip_await` is also true for a kind that a Release does not wait for.
    pub options: Options,
    /// False only if the user has set `skipAwait`. A Release waits for any kind to be deleted,
    /// although only for some kinds to be ready.
    pub awaits_deletion: bool,
    /// Whether the cluster serves its kind, in its version.
    pub is_served: bool,
    /// For a ConfigMap or Secret: whether its data changes only because the chart makes it at random.
    pub has_random_data: bool,
}

impl ReleaseObject {
    /// Whether a delete of this object must first be checked for the data that it would lose.
    pub fn is_guarded(&self) -> bool {
        self.options.guard_data != Guard::Off && can_hold_data(&self.reference.gvk)
    }

    /// The manifest without our options, as it is sent to the server.
    pub fn body(&self) -> Json {
        let mut body = self.manifest.clone();
        objects::take_off_options(&mut body);
        body
    }
}

/// Whether a manifest has ordinary objects or a hook, which decides how they are awaited.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Object,
    /// As in Helm, a hook is awaited even if its release is not.
    Hook,
}

impl Release<'_> {
    /// The text of each document of a manifest, with its objects. Helm reads a document that our
    /// parser refuses.
    pub(super) async fn parse_documents<'m>(
        &self,
        manifest: &'m str,
    ) -> Result<Vec<(&'m str, Vec<Json>)>, Failure> {
        let mut reader = Reader::default();
        let mut documents = Vec::new();
        for text in objects::documents(manifest) {
            let objects = match objects::read_with(&mut reader, text) {
                Ok(objects) => objects,
                Err(error) if reader.is_over_limit() => return Err(error.into()),
                Err(error) => {
                    let read_by_helm = self.context.helm.read_document(text);
                    let object = self.call_for_step().budget.within(read_by_helm).await??;
                    objects::of_json(text, object.ok_or(error)?)?
                }
            };
            documents.push((text, objects));
        }
        Ok(documents)
    }

    /// The objects of a manifest, as JSON.
    pub async fn parse_manifest(&self, manifest: &str) -> Result<Vec<Json>, Failure> {
        let documents = self.parse_documents(manifest).await?;
        Ok(documents.into_iter().flat_map(|(_, objects)| objects).collect())
    }

    /// Parses a manifest and [resolves](Self::resolve_objects) its objects.
    pub async fn objects_in(
        &self,
        manifest: &str,
        option_stubs: &[Json],
        role: Role,
    ) -> Result<Vec<ReleaseObject>, Failure> {
        self.resolve_objects(self.parse_manifest(manifest).await?, option_stubs, role).await
    }

    /// Works out each object's namespace, by asking the server about its kind, and its options.
    /// `option_stubs` have the options that were taken off the manifests.
    pub async fn resolve_objects(
        &self,
        manifests: Vec<Json>,
        option_stubs: &[Json],
        role: Role,
    ) -> Result<Vec<ReleaseObject>, Failure> {
        let declared: Vec<_> = manifests
            .into_iter()
            .filter_map(|manifest| Some((objects::identify(&manifest)?, manifest)))
            .collect();
        let gvks = declared.iter().map(|(reference, _)| &reference.gvk).collect();
        let resources = self.discover(gvks).await?;
        // The manifest may also have objects of the kinds that its own CRDs define.
        for (reference, manifest) in &declared {
            if kinds::is_crd(&reference.gvk) {
                self.context.run.state().note_crd(&objects::crd_without_versions(manifest).into());
            }
        }
        let stubs_by_key: HashMap<_, _> = option_stubs
            .iter()
            .filter_map(|stub| Some((objects::identify(stub)?.key(), stub)))
            .collect();

        let mut resolved = Vec::new();
        for (as_declared, manifest) in declared {
            let resource = resources[&as_declared.gvk].as_ref();
            let reference = self.locate(&as_declared, resource);
            let stub = stubs_by_key.get(&as_declared.key()).copied();
            let options = self.options_of(&reference, &manifest, stub, role);
            resolved.push(ReleaseObject {
                awaits_deletion: !options.skip_await,
                options: self.with_helms_wait(&reference.gvk, options, role),
                is_served: resource.is_some(),
                has_random_data: false,
                reference,
                as_declared,
                manifest,
            });
        }
        Ok(resolved)
    }

    /// The API resource of each kind, or `None` for one that the server does not serve.
    async fn discover(
        &self,
        gvks: HashSet<&Gvk>,
    ) -> Result<HashMap<Gvk, Option<ApiResource>>, client::Error> {
        let budget = &self.call_for_step().budget;
        let resolve = async |gvk: &Gvk| {
            Ok::<_, client::Error>((gvk.clone(), self.api().resolve(budget, gvk).await?))
        };
        let requests: Vec<_> = gvks.into_iter().map(resolve).collect();
        Ok(try_join_all(requests).await?.into_iter().collect())
    }

    /// Gives an object the release's namespace if it names none, and no namespace if its kind is
    /// cluster-scoped.
    fn locate(&self, as_declared: &ObjectRef, resource: Option<&ApiResource>) -> ObjectRef {
        let scope = resource
            .map(ApiResource::scope)
            .or(kinds::scope(&as_declared.gvk))
            .or_else(|| self.context.run.state().scope(&as_declared.gvk));
        let namespace = if scope == Some(Scope::Cluster) {
            None
        } else {
            as_declared.namespace.clone().or(self.identity.namespace.clone())
        };
        ObjectRef { namespace, ..as_declared.clone() }
    }

    /// The options that the user has set for an object: on itself, on the Release or on the provider.
    fn options_of(
        &self,
        reference: &ObjectRef,
        manifest: &Json,
        stub: Option<&Json>,
        role: Role,
    ) -> Options {
        let object = objects::for_option_lookup(reference, manifest, stub);
        // The release's `timeoutSeconds` limits the whole call, and not each object.
        let mut inherited = self.options.clone().without(Options::TIMEOUT_SECONDS);
        if role == Role::Hook {
            inherited = inherited.without(Options::SKIP_AWAIT).without(Options::WAIT_FOR);
        }
        self.context.run.config.options_in_release(&inherited, &object)
    }

    /// Adjusts an object's options so that it is awaited as Helm would await it.
    fn with_helms_wait(&self, gvk: &Gvk, options: Options, role: Role) -> Options {
        match role {
            Role::Hook => hooks::with_helms_wait(gvk, options),
            Role::Object => {
                let is_awaited = objects::may_be_awaited(gvk, &options, self.inputs.wait_for_jobs);
                let skip_await = options.skip_await || !is_awaited;
                Options { skip_await, uses_helm_readiness: true, ..options }
            }
        }
    }

    /// Each object as it is on the cluster, under whichever version its kind is served, or `None` for
    /// one that does not exist.
    pub async fn find_all(
        &self,
        objects: &[&ReleaseObject],
    ) -> Result<Vec<Option<(ApiResource, Json)>>, Failure> {
        let budget = &self.call_for_step().budget;
        let find = async |ReleaseObject { reference, .. }: &ReleaseObject| {
            let found = self.api().find(budget, reference).await;
            found.map_err(|error| Failure::cannot("read", reference, error))
        };
        let requests: Vec<_> = objects.iter().map(|object| find(object)).collect();
        try_join_all(requests).await
    }
}
