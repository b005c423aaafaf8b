//! The HorizontalPodAutoscalers of a namespace, listed once in a run, when a write would change a count.

use std::sync::Arc;

use client::{Api, ApiResource, Budget, ListOptions};
use provider_core::resource::replicas::Autoscaler;

use crate::sys::memo::Memo;

#[derive(Default)]
pub struct Autoscalers(Memo<String, Option<Arc<[Autoscaler]>>>);

impl Autoscalers {
    /// `None` if the identity may not list them.
    pub async fn in_namespace(
        &self,
        api: &dyn Api,
        budget: &Budget,
        namespace: &str,
    ) -> Result<Option<Arc<[Autoscaler]>>, client::Error> {
        let list = async {
            let kind = "HorizontalPodAutoscaler";
            let resource =
                ApiResource::built_in("autoscaling/v1", kind, "horizontalpodautoscalers");
            match api
                .list(budget, &resource.collection(Some(namespace)), ListOptions::default())
                .await
            {
                Err(error) if error.is_forbidden_or_unserved() => Ok(None),
                page => Ok(Some(page?.items.iter().map(Autoscaler::read).collect())),
            }
        };
        self.0.get(namespace.into(), list).await
    }
}
