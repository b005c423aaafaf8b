//! Installs the CRDs of a chart's `crds/` folder.

use std::time::Duration;

use futures_util::future::try_join_all;
use provider_core::helm::objects::defined_kind;
use provider_core::options::Options;
use tokio::time::{Instant, sleep};

use super::write::IfExists;
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

/// How long discovery may take to list the kind of a CRD that is established.
const DISCOVERY_LAG: Duration = Duration::from_secs(5);

impl Release<'_> {
    /// Creates the chart's CRDs that don't exist yet, and waits until the server serves their kinds.
    /// An install does this before it renders, because templates may ask about those kinds.
    pub async fn install_crds(&self) -> Result<(), Failure> {
        let crds = self.crds_to_install().await?;
        let creates: Vec<_> =
            crds.iter().map(|crd| self.create_object(crd, IfExists::Keep)).collect();
        let mut awaited = Vec::new();
        for (resource, live, options) in try_join_all(creates).await?.into_iter().flatten() {
            awaited.push((resource, live, Options { skip_await: false, ..options }));
        }
        self.wait_until_ready(awaited).await?;
        self.wait_for_discovery(&crds).await
    }

    /// Waits a little until discovery, which is where Helm looks, lists the kinds of these CRDs.
    async fn wait_for_discovery(&self, crds: &[ReleaseObject]) -> Result<(), Failure> {
        let budget = self.call_for_step().budget;
        let deadline = Instant::now() + DISCOVERY_LAG;
        for crd in crds {
            let Some(gvk) = defined_kind(&crd.manifest) else { continue };
            while self.api().resolve_any_version(&budget, &gvk).await?.is_none()
                && Instant::now() < deadline
            {
                sleep(DISCOVERY_LAG / 100).await;
            }
        }
        Ok(())
    }
}
