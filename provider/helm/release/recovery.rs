//! Gets a release going again after the Helm that was at work on it has died.
//!
//! Pulumi locks a stack while it runs, so an unfinished revision that Pulumi made is an abandoned one.

use std::time::Duration;

use jiff::Timestamp;
use provider_core::helm::{Revision, is_unfinished, was_deployed};
use provider_core::pulumi::token;
use provider_core::pulumi::urn::Urn;
use tokio::time::Instant;

use super::Release;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

impl Release<'_> {
    pub(super) async fn latest(&self) -> Result<Option<Revision>, String> {
        self.contact().await.map_err(|it| it.to_string())?;
        self.helm.latest().await.map_err(|it| it.to_string())
    }

    /// The latest revision, once no Helm is at work on it. Somebody else's has the release's timeout to finish.
    pub(super) async fn settled(&self) -> Result<Option<Revision>, String> {
        let started = Instant::now();
        loop {
            let revision = match self.latest().await? {
                Some(revision) if is_unfinished(&revision.status) => revision,
                settled => return Ok(settled),
            };
            let Revision { number, status, .. } = &revision;
            let record = self.record(&self.for_one_step(), *number).await;
            let record = record.map_err(|cause| self.stuck(&revision, cause))?;
            let created = record.created().and_then(|time| time.parse::<Timestamp>().ok());
            let age =
                created.and_then(|time| Timestamp::now().duration_since(time).try_into().ok());
            if record.is_by_pulumi(*number)
                || started.elapsed().max(age.unwrap_or_default()) >= self.timeout()
            {
                return self
                    .abandon(&revision)
                    .await
                    .map(|()| Some(Revision { status: "failed".into(), ..revision }));
            }
            self.call.status(format!(
                "Waiting: revision {number} is {status}, and Pulumi did not start it"
            ));
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    /// For a create that finds a release: whether that is its own earlier install, which never came up.
    pub(super) async fn reclaim(&self, revision: &Revision) -> Result<bool, String> {
        let is_free = matches!(revision.status.as_str(), "uninstalled" | "failed");
        if is_free && self.is_on("replace") {
            return Ok(false);
        }
        // Only Helm can read the records of the `sql` driver.
        let is_own = self.record_kind().is_ok()
            && self
                .record(&self.call, revision.number)
                .await?
                .has_label(&self.label(revision.number));
        let history = self.helm.history().await.map_err(|it| it.to_string())?;
        if is_own && !history.iter().any(|(_, status)| was_deployed(status)) {
            if is_unfinished(&revision.status) {
                self.abandon(revision).await?;
            }
            return Ok(true);
        }
        let maker =
            if is_own { ", from a run of this resource that could not record it" } else { "" };
        let replace = if is_free { " set replace: true," } else { "" };
        Err(format!(
            "it already exists{maker} (revision {}, {}). Choose another name,{replace} or adopt it with\n  pulumi import {} {:?} {}",
            revision.number,
            revision.status,
            token::RELEASE,
            Urn::parse(self.call.urn()).name,
            self.identity.id(),
        ))
    }

    async fn abandon(&self, revision: &Revision) -> Result<(), String> {
        let Revision { number, status, .. } = revision;
        self.mark_failed(*number, "Interrupted")
            .await
            .map_err(|cause| self.stuck(revision, cause))?;
        self.call.warn(format!(
            "An interrupted run left revision {number} {status}. It now counts as failed."
        ));
        Ok(())
    }

    fn stuck(
        &self,
        Revision { number, status, name, namespace, .. }: &Revision,
        cause: String,
    ) -> String {
        format!(
            "revision {number} is {status}, and {cause}. If no Helm is at work on it, run\n  \
             helm rollback --namespace {namespace} {name}"
        )
    }
}
