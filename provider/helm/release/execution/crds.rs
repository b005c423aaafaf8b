//! Installs the CRDs of a chart's `crds/` folder.

use std::time::Duration;

use futures_util::future::try_join_all;
use provider_core::helm::objects::served_kinds;
use provider_core::helm::plan::Operation;
use provider_core::options::Options;
use tokio::time::{Instant, sleep};

use super::write::IfExists;
use crate::helm::release::render::ReleaseObject;
use crate::helm::release::{Failure, Release};

/// How long discovery may take to list the kind of a CRD that is established.
const DISCOVERY_LAG: Duration = Duration::from_secs(5);

impl Release<'_> {
    /// Does to the chart's `crds/` what an operation does before it renders, because templates may ask
    /// about their kinds. An install creates those that don't exist, and `upgradeCrds` applies all.
    pub async fn write_crds(&self, operation: Operation) -> Result<(), Failure> {
        if self.own_options().upgrade_crds {
            self.upgrade_crds().await
        } else if operation == Operation::Install {
            self.create_crds(&self.crds_to_install().await?).await
        } else {
            Ok(())
        }
    }

    /// Creates those of the `crds` that don't exist yet, and waits until the server serves their kinds.
    pub(super) async fn create_crds(&self, crds: &[ReleaseObject]) -> Result<(), Failure> {
        let creates: Vec<_> =
            crds.iter().map(|crd| self.create_object(crd, IfExists::Keep)).collect();
        let mut awaited = Vec::new();
        for (resource, live, options) in try_join_all(creates).await?.into_iter().flatten() {
            awaited.push((resource, live, Options { skip_await: false, ..options }));
        }
        self.wait_until_ready(awaited).await?;
        self.wait_for_discovery(crds).await
    }

    /// Waits a little until discovery, which is where Helm looks, lists the kinds of these CRDs in
    /// each of their served versions.
    pub(super) async fn wait_for_discovery(&self, crds: &[ReleaseObject]) -> Result<(), Failure> {
        let budget = self.call_for_step().budget;
        let deadline = Instant::now() + DISCOVERY_LAG;
        for gvk in crds.iter().flat_map(|crd| served_kinds(&crd.manifest)) {
            while self.api().resolve(&budget, &gvk).await?.is_none() && Instant::now() < deadline {
                sleep(DISCOVERY_LAG / 100).await;
            }
        }
        Ok(())
    }
}
