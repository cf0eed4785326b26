//! How a cluster is told from others at the same address: by the uid of an object that lasts.

/// The objects that serve, in each namespace, as a word and the end of their path. Not every user may read the first.
const OBJECTS: [(&str, &str); 3] =
    [("namespace", ""), ("account", "/serviceaccounts/default"), ("authority", "/configmaps/kube-root-ca.crt")];

/// Where a landmark may stand.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site {
    namespace: String,
    object: (&'static str, &'static str),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Landmark {
    pub site: Site,
    pub uid: String,
}

/// Whether a text is safe in a URL and in a folder's name, as namespaces and uids are.
fn is_plain(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
}

impl Site {
    /// The one that every cluster has for life.
    pub fn usual() -> Self {
        Self { namespace: "kube-system".to_owned(), object: OBJECTS[0] }
    }

    /// Those for a user whose rights end at a namespace, the most lasting first.
    pub fn within(namespace: &str) -> Vec<Self> {
        let objects = OBJECTS.into_iter().filter(|_| is_plain(namespace));
        objects.map(|object| Self { namespace: namespace.to_owned(), object }).collect()
    }

    pub fn path(&self) -> String {
        format!("/api/v1/namespaces/{}{}", self.namespace, self.object.1)
    }

    pub fn with(self, uid: &str) -> Option<Landmark> {
        is_plain(uid).then(|| Landmark { site: self, uid: uid.to_owned() })
    }
}

impl Landmark {
    pub fn folder(&self) -> String {
        format!("{}_{}_{}", self.site.namespace, self.site.object.0, self.uid)
    }

    pub fn of_folder(name: &str) -> Option<Self> {
        let (namespace, rest) = name.split_once('_')?;
        let (word, uid) = rest.split_once('_')?;
        Site::within(namespace).into_iter().find(|site| site.object.0 == word)?.with(uid)
    }
}
