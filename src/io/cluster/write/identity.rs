//! Finding the journal of the cluster that answers now. An address proves nothing: a tunnel or a proxy may lead anywhere.

use std::collections::BTreeSet;

use futures::future::try_join_all;

use super::Writer;
use crate::analysis::plan::WriteError;
use crate::analysis::plan::record::uid;
use crate::analysis::store::FailureKind;
use crate::io::journal::{Landmark, Site};

impl Writer {
    /// This writer with the journal of its cluster. `namespace` is that of the write which is to go into it.
    pub(super) async fn identified(&self, namespace: Option<&str>) -> Result<Self, WriteError> {
        let mut home = self.landmark(Site::usual()).await?;
        for site in namespace.map(Site::within).unwrap_or_default() {
            if home.is_none() {
                home = self.landmark(site).await?;
            }
        }
        let sites: BTreeSet<_> = self.journal.sites().into_iter().filter(|site| *site != Site::usual()).collect();
        let others = try_join_all(sites.into_iter().map(|site| self.landmark(site))).await?;
        let journal = self.journal.of_cluster(self.cluster.server(), home, others.into_iter().flatten());
        Ok(Self { cluster: self.cluster.clone(), journal })
    }

    async fn landmark(&self, site: Site) -> Result<Option<Landmark>, WriteError> {
        match self.get(&site.path()).await {
            Ok(found) => Ok(found.and_then(|object| site.with(uid(&object)))),
            Err(failure) if matches!(failure.kind, FailureKind::Forbidden | FailureKind::NotFound) => Ok(None),
            Err(failure) => Err(WriteError::new(failure).within("cannot tell which cluster this is")),
        }
    }
}
