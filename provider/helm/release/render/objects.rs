//! The objects of a manifest: where each is, and which options hold for it.

use std::collections::{HashMap, HashSet};

use client::ApiResource;
use futures_util::future::try_join_all;
use k8s::kinds::{self, Scope};
use k8s::object::{Gvk, Json, ObjectRef};
use provider_core::helm::objects;
use provider_core::manifest::Reader;
use provider_core::options::{self, Options};
use provider_core::pulumi::value::Value;
use provider_core::safety::{Guard, can_hold_data};
use serde_json::json;

use super::{Failure, Release};

#[derive(Clone)]
pub(super) struct Member {
    /// With a namespace only if its kind has one.
    pub object: ObjectRef,
    /// As the manifest names it.
    pub written: ObjectRef,
    /// As the manifest has it. One that Go has recorded may have options.
    pub json: Json,
    pub options: Options,
    /// A Release waits for any kind to go, although only for some to be ready.
    pub awaits_deletion: bool,
    /// Whether the cluster serves its kind, in its version.
    pub is_served: bool,
}

impl Member {
    /// Whether a delete of this object has to be judged.
    pub fn is_guarded(&self) -> bool {
        self.options.guard_data != Guard::Off && can_hold_data(&self.object.gvk)
    }

    pub fn body(&self) -> Json {
        let mut body = self.json.clone();
        objects::take_off_options(&mut body);
        body
    }
}

/// Whose options hold for the objects of a manifest, besides their own.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Object,
    /// As in Helm, a hook is awaited although its release is not.
    Hook,
}

impl Release<'_> {
    /// Each document of a manifest, with its objects. One that our parser refuses is read by Helm.
    pub(super) async fn documents<'m>(
        &self,
        manifest: &'m str,
    ) -> Result<Vec<(&'m str, Vec<Json>)>, Failure> {
        let (mut reader, mut documents) = (Reader::default(), Vec::new());
        for text in objects::documents(manifest) {
            let objects = match objects::read_with(&mut reader, text) {
                Ok(objects) => objects,
                Err(error) if reader.is_over_limit() => return Err(error.into()),
                Err(error) => {
                    let read = self.context.helm.read_document(text);
                    let object = self.for_one_step().budget.within(read).await??;
                    objects::of_json(text, object.ok_or(error)?)?
                }
            };
            documents.push((text, objects));
        }
        Ok(documents)
    }

    pub(super) async fn objects_of(&self, manifest: &str) -> Result<Vec<Json>, Failure> {
        Ok(self.documents(manifest).await?.into_iter().flat_map(|(_, objects)| objects).collect())
    }

    /// `stubs` have the options that were taken off the manifest.
    pub(super) async fn members(
        &self,
        manifest: &str,
        stubs: &[Json],
        role: Role,
    ) -> Result<Vec<Member>, Failure> {
        self.place(self.objects_of(manifest).await?, stubs, role).await
    }

    pub(super) async fn place(
        &self,
        objects: Vec<Json>,
        stubs: &[Json],
        role: Role,
    ) -> Result<Vec<Member>, Failure> {
        let run = self.context.run;
        let named: Vec<_> =
            objects.into_iter().filter_map(|it| Some((objects::identify(&it)?, it))).collect();
        let budget = &self.for_one_step().budget;
        let resolve = async |gvk: &Gvk| {
            Ok::<_, client::Error>((gvk.clone(), self.api().resolve(budget, gvk).await?))
        };
        let gvks: HashSet<_> = named.iter().map(|(written, _)| &written.gvk).collect();
        let served: HashMap<_, _> = try_join_all(gvks.into_iter().map(resolve).collect::<Vec<_>>())
            .await?
            .into_iter()
            .collect();
        named.iter().filter(|(it, _)| kinds::is_crd(&it.gvk)).for_each(|(_, crd)| {
            let spec = json!({"group": crd["spec"]["group"], "names": crd["spec"]["names"], "scope": crd["spec"]["scope"]});
            run.state().note_crd(&json!({"spec": spec}).into());
        });
        let stubs: HashMap<_, _> =
            stubs.iter().filter_map(|it| Some((objects::identify(it)?.key(), it))).collect();
        let member = |(written, json): (ObjectRef, Json)| {
            let resource = served[&written.gvk].as_ref();
            let scope = resource
                .map(ApiResource::scope)
                .or(kinds::scope(&written.gvk))
                .or_else(|| run.state().scope(&written.gvk));
            let namespace = written.namespace.clone().or(self.identity.namespace.clone());
            let object = ObjectRef {
                namespace: namespace.filter(|_| scope != Some(Scope::Cluster)),
                ..written.clone()
            };
            let options = self.options_of(&object, &json, stubs.get(&written.key()).copied(), role);
            let awaits_deletion = !options.skip_await;
            let options = match role {
                Role::Hook => objects::options_of_hook(&object.gvk, options),
                Role::Object => {
                    let is_awaited =
                        objects::may_be_awaited(&object.gvk, &options, self.is_on("waitForJobs"));
                    Options {
                        skip_await: options.skip_await || !is_awaited,
                        like_helm: true,
                        ..options
                    }
                }
            };
            Member {
                object,
                written,
                json,
                options,
                awaits_deletion,
                is_served: resource.is_some(),
            }
        };
        Ok(named.into_iter().map(member).collect())
    }

    fn options_of(
        &self,
        object: &ObjectRef,
        json: &Json,
        stub: Option<&Json>,
        role: Role,
    ) -> Options {
        let metadata = json!({"name": object.name, "namespace": object.namespace, "labels": json["metadata"]["labels"]});
        let mut subject = Value::from(
            json!({"apiVersion": json["apiVersion"], "kind": json["kind"], "metadata": metadata}),
        );
        let annotations = &stub.unwrap_or(json)["metadata"]["annotations"];
        options::put_back(&mut subject, &json!({"metadata": {"annotations": annotations}}).into());
        // The release's `timeoutSeconds` limits the whole.
        let mut outer = self.options.clone().without(Options::TIMEOUT_SECONDS);
        if role == Role::Hook {
            outer = outer.without(Options::SKIP_AWAIT).without(Options::WAIT_FOR);
        }
        self.context.run.config.options_in_release(&outer, &subject)
    }

    /// Each object as it is on the cluster, under whichever version its kind is served.
    pub(super) async fn find_all(
        &self,
        members: &[&Member],
    ) -> Result<Vec<Option<(ApiResource, Json)>>, Failure> {
        let budget = &self.for_one_step().budget;
        let find = async |Member { object, .. }: &Member| {
            self.api()
                .find(budget, object)
                .await
                .map_err(|error| Failure::of("read", object, error))
        };
        try_join_all(members.iter().map(|member| find(member)).collect::<Vec<_>>()).await
    }
}
