//! Finds the kubeconfig, and in it the one cluster and user to work with.
//!
//! A kubeconfig that was named and can't be used is an error. There is no fallback to another source,
//! since that could name another cluster.

use std::path::{Path, PathBuf};
use std::{env, fmt, fs, io};

use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{Environment, Source};
use crate::files;

/// The size of a kubeconfig. Its parser has the same limit on text, with all that aliases copy.
const MAX_BYTES: usize = 64 << 20;

/// A longer `kubeconfig` value that is no file may be an encoded kubeconfig, so errors don't quote it.
const MAX_QUOTED_PATH: usize = 200;

/// Each text follows "the kubeconfig can't be used: ". An `origin` is a file's path or a setting's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum LoadError {
    #[error("{origin} names {paths}, and there is no such file")]
    FileNotFound { origin: &'static str, paths: String },
    /// The value may be an encoded kubeconfig, so it is not kept.
    #[error("{origin} is neither the path of a file nor a kubeconfig in YAML or JSON")]
    NeitherPathNorContent { origin: &'static str },
    #[error("{origin} can't be read: {source}")]
    Read { origin: String, source: io::Error },
    /// The parser's own error quotes the lines nearby, which may hold a key, so it is not kept.
    #[error("{origin} is not a valid kubeconfig")]
    Parse { origin: String },
    #[error("{origin} is not a valid kubeconfig (line {line}, column {column})")]
    ParseAt { origin: String, line: u64, column: u64 },
    #[error(
        "{origin} is over the limit of {} MiB or 250,000 values, once its YAML aliases are expanded",
        MAX_BYTES >> 20
    )]
    TooLarge { origin: String },
    #[error("{} can't be merged with the files before it", .path.display())]
    Merge { path: PathBuf },
    #[error("it has no current context; set the provider's `context` ({available})")]
    NoCurrentContext { available: EntryNames },
    #[error("it has no {section} {name:?} ({available})")]
    EntryNotFound { section: &'static str, name: String, available: EntryNames },
    #[error(
        "the provider asks for {name:?}, but no kubeconfig was found; set the provider's `kubeconfig`, or $KUBECONFIG"
    )]
    NoKubeconfigForName { name: String },
    #[error("the pod's namespace can't be read from {}: {source}; set $POD_NAMESPACE", .path.display())]
    ReadPodNamespace { path: PathBuf, source: io::Error },
}

/// One context, resolved. Paths are absolute, and empty strings have become `None`.
pub(super) struct ResolvedContext {
    /// Empty inside a pod, and where only a cluster is chosen.
    pub name: String,
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
    /// Where refreshed OIDC tokens are saved.
    pub user_file: Option<UserFile>,
}

/// The file that defines a user, and the user's name in it.
#[derive(Clone)]
pub(super) struct UserFile {
    pub path: PathBuf,
    pub name: String,
}

/// A kubeconfig, and where its users come from, in the order in which they win.
type Loaded = (Kubeconfig, Vec<UserFile>);

impl ResolvedContext {
    /// `None` if there is no kubeconfig and the process is not in a pod.
    pub fn load(source: &Source, environment: &Environment) -> Result<Option<Self>, LoadError> {
        let (kubeconfig, user_files) =
            match (non_empty(&source.kubeconfig), environment.variable("KUBECONFIG")) {
                (Some(value), _) if is_content(value) => {
                    parse(Kubeconfig::from_yaml(value), "the `kubeconfig` value")
                        .map(|it| (it, Vec::new()))
                }
                (Some(paths), _) => read_list(paths, "`kubeconfig`", environment),
                (None, Some(paths)) => read_list(paths, "$KUBECONFIG", environment),
                (None, None) => match read_default(environment)? {
                    Some(kubeconfig) => Ok(kubeconfig),
                    None => return Self::in_cluster(source, environment),
                },
            }?;
        let mut context = Self::select(&kubeconfig, user_files, source)?;
        // As with kubectl, inside a pod a context from the environment defaults to the pod's namespace.
        if non_empty(&source.kubeconfig).is_none() && context.namespace.is_none() {
            context.namespace = Self::of_pod(environment)?.and_then(|pod| pod.namespace);
        }
        Ok(Some(context))
    }

    fn select(
        kubeconfig: &Kubeconfig,
        user_files: Vec<UserFile>,
        source: &Source,
    ) -> Result<Self, LoadError> {
        let contexts =
            || kubeconfig.contexts.iter().map(|entry| (entry.name.as_str(), &entry.context));
        let name = non_empty(&source.context).or(non_empty(&kubeconfig.current_context));
        let context = match name {
            Some(name) => find("context", name, contexts())?,
            None if non_empty(&source.cluster).is_some() => Default::default(),
            None => {
                return Err(LoadError::NoCurrentContext { available: EntryNames::of(contexts()) });
            }
        };
        let clusters =
            kubeconfig.clusters.iter().map(|entry| (entry.name.as_str(), &entry.cluster));
        let cluster =
            find("cluster", non_empty(&source.cluster).unwrap_or(&context.cluster), clusters)?;
        // As with kubectl, a user that isn't there is an anonymous one: `kubectl proxy` needs no other.
        let user =
            kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
        let user = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
        let namespace = non_empty(&context.namespace).map(Into::into);
        let user_file = user_files.into_iter().find(|it| Some(&it.name) == context.user.as_ref());
        let name = name.unwrap_or_default().into();
        Ok(Self { name, cluster, user, namespace, user_file }.normalized())
    }

    fn in_cluster(source: &Source, environment: &Environment) -> Result<Option<Self>, LoadError> {
        if let Some(name) = non_empty(&source.context).or(non_empty(&source.cluster)) {
            return Err(LoadError::NoKubeconfigForName { name: name.into() });
        }
        Self::of_pod(environment)
    }

    /// The in-cluster configuration. As in client-go, it takes the two variables and a visible token.
    fn of_pod(environment: &Environment) -> Result<Option<Self>, LoadError> {
        let file = |name: &str| environment.service_account.join(name);
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let (Some(host), Some(port), Some(token)) = (
            environment.variable("KUBERNETES_SERVICE_HOST"),
            environment.variable("KUBERNETES_SERVICE_PORT"),
            Some(file("token")).filter(|path| path.exists()),
        ) else {
            return Ok(None);
        };
        let server = if host.contains(':') {
            format!("https://[{host}]:{port}")
        } else {
            format!("https://{host}:{port}")
        };
        let namespace = match (environment.variable("POD_NAMESPACE"), file("namespace")) {
            (Some(namespace), _) => Some(namespace.into()),
            // Going on without it would send objects to the namespace `default`.
            (None, path) if may_exist(&path) => Some(
                fs::read_to_string(&path)
                    .map_err(|source| LoadError::ReadPodNamespace { path, source })?,
            ),
            (None, _) => None,
        };
        let pod = Self {
            name: String::new(),
            cluster: Cluster {
                server: Some(server),
                certificate_authority: Some(file("ca.crt"))
                    .filter(|path| may_exist(path))
                    .map(text),
                ..Cluster::default()
            },
            user: AuthInfo { token_file: Some(text(token)), ..AuthInfo::default() },
            namespace,
            user_file: None,
        };
        Ok(Some(pod.normalized()))
    }

    fn normalized(mut self) -> Self {
        let Self { cluster, user, namespace, .. } = &mut self;
        let paths = [
            &mut cluster.certificate_authority,
            &mut user.client_certificate,
            &mut user.client_key,
            &mut user.token_file,
        ];
        for path in paths {
            // kube resolves an empty path to the kubeconfig's folder.
            path.take_if(|path| path.is_empty() || path.ends_with(std::path::MAIN_SEPARATOR));
            // Without a working directory the path stays relative, and reading it reports that.
            if let Some(absolute) = path.as_ref().and_then(|path| std::path::absolute(path).ok()) {
                *path = Some(absolute.to_string_lossy().into_owned());
            }
        }
        // Helm gets a copy of the kubeconfig in another folder, and would look for `./token.sh` there.
        if let Some(command) = user.exec.as_mut().and_then(|exec| exec.command.as_mut())
            && command.contains(std::path::is_separator)
            && let Ok(absolute) = std::path::absolute(&*command)
        {
            *command = absolute.to_string_lossy().into_owned();
        }
        for text in [
            namespace,
            &mut cluster.server,
            &mut cluster.certificate_authority_data,
            &mut cluster.proxy_url,
            &mut cluster.tls_server_name,
            &mut user.username,
            &mut user.client_certificate_data,
            &mut user.impersonate,
            &mut user.impersonate_uid,
        ] {
            *text = text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(Into::into);
        }
        for secret in [&mut user.token, &mut user.client_key_data] {
            let trimmed = secret.as_ref().map(|secret| secret.expose_secret().trim());
            *secret = trimmed.filter(|secret| !secret.is_empty()).map(Into::into);
        }
        self
    }

    /// `id_token` is the newest of an OIDC user.
    pub fn to_kubeconfig(&self, id_token: Option<String>) -> serde_json::Value {
        const NAME: &str = "selected";
        let mut user = self.user.clone();
        // A tool would redeem the refresh token and save its successor in this copy, leaving the user's file with a revoked one.
        if user.auth_provider.take().is_some() {
            user.token = id_token.map(Into::into).or(user.token);
        }
        json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": NAME,
            "contexts": [{"name": NAME, "context": {"cluster": NAME, "user": NAME, "namespace": self.namespace}}],
            "clusters": [{"name": NAME, "cluster": self.cluster}],
            "users": [{"name": NAME, "user": user}],
        })
    }
}

fn non_empty(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

pub(super) fn is_content(value: &str) -> bool {
    let value = value.trim();
    (value.is_empty() || value.contains('\n') || value.contains(": ") || value.starts_with('{'))
        && !Path::new(value).exists()
}

/// Merges the files of a list that exist. The first to define something wins.
fn read_list(
    paths: &str,
    origin: &'static str,
    environment: &Environment,
) -> Result<Loaded, LoadError> {
    let paths = paths.trim();
    let whole = environment.expand_home(paths.into());
    // A file's name may hold the separator. Even a dangling link is not split, as a part could name another file.
    let mut files = match whole.symlink_metadata().is_ok() {
        true => vec![whole],
        false => env::split_paths(paths).map(|path| environment.expand_home(path)).collect(),
    };
    files.retain(|path| may_exist(path));
    if files.is_empty() {
        let looks_like_a_path = paths.starts_with(['/', '~', '.'])
            || ["config", "ml", "json"].iter().any(|end| paths.ends_with(end));
        let is_quotable = looks_like_a_path && paths.len() <= MAX_QUOTED_PATH;
        return Err(match is_quotable {
            true => LoadError::FileNotFound { origin, paths: paths.into() },
            false => LoadError::NeitherPathNorContent { origin },
        });
    }
    files.iter().try_fold(Loaded::default(), |(merged, user_files), path| {
        let (next, more) = read(path)?;
        let merged = merged.merge(next).map_err(|_| LoadError::Merge { path: path.clone() })?;
        Ok((merged, [user_files, more].concat()))
    })
}

/// False only if the file is known to be absent. A dangling link, or a file that can't be looked up,
/// could be the one that names the cluster, so it is read and the read fails.
fn may_exist(path: &Path) -> bool {
    use io::ErrorKind::{InvalidFilename, InvalidInput, NotADirectory, NotFound};
    !path.symlink_metadata().is_err_and(|error| {
        matches!(error.kind(), NotFound | NotADirectory | InvalidFilename | InvalidInput)
    })
}

/// `~/.kube/config`, unless it is absent or has no cluster and no context.
fn read_default(environment: &Environment) -> Result<Option<Loaded>, LoadError> {
    let Some(path) = environment
        .home
        .as_ref()
        .map(|home| home.join(".kube/config"))
        .filter(|path| may_exist(path))
    else {
        return Ok(None);
    };
    let has_entries = |(kubeconfig, _): &Loaded| {
        !kubeconfig.clusters.is_empty()
            || !kubeconfig.contexts.is_empty()
            || kubeconfig.current_context.is_some()
    };
    Ok(Some(read(&path)?).filter(has_entries))
}

fn read(path: &Path) -> Result<Loaded, LoadError> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let origin = path.display().to_string();
    let bytes = files::read(&path, MAX_BYTES)
        .map_err(|source| LoadError::Read { origin: origin.clone(), source })?;
    // Only `read_from` resolves relative paths. It has no limit, and a pipe can't be read again.
    let parsed = match path.is_file() {
        true => Kubeconfig::read_from(&path),
        false => Kubeconfig::from_yaml(&String::from_utf8_lossy(&bytes)),
    };
    let kubeconfig = parse(parsed, &origin)?;
    let users = kubeconfig.auth_infos.iter().filter(|_| path.is_file());
    let user_files =
        users.map(|user| UserFile { path: path.clone(), name: user.name.clone() }).collect();
    Ok((kubeconfig, user_files))
}

fn parse(
    parsed: Result<Kubeconfig, KubeconfigError>,
    origin: &str,
) -> Result<Kubeconfig, LoadError> {
    let origin = origin.to_owned();
    match parsed {
        Ok(kubeconfig) => {
            let current_context = non_empty(&kubeconfig.current_context).map(Into::into);
            Ok(Kubeconfig { current_context, kind: None, api_version: None, ..kubeconfig })
        }
        Err(KubeconfigError::ReadConfig(source, _)) => Err(LoadError::Read { origin, source }),
        Err(KubeconfigError::Parse(error))
            if error.without_snippet().to_string().contains("budget breached") =>
        {
            Err(LoadError::TooLarge { origin })
        }
        Err(KubeconfigError::Parse(error)) => Err(match error.location() {
            Some(at) => LoadError::ParseAt { origin, line: at.line(), column: at.column() },
            None => LoadError::Parse { origin },
        }),
        Err(_) => Err(LoadError::Parse { origin }),
    }
}

fn find<'a, T: Clone + Default + 'a>(
    section: &'static str,
    name: &str,
    entries: impl Iterator<Item = (&'a str, &'a Option<T>)> + Clone,
) -> Result<T, LoadError> {
    match entries.clone().find(|(entry, _)| *entry == name) {
        Some((_, found)) => Ok(found.clone().unwrap_or_default()),
        None => Err(LoadError::EntryNotFound {
            section,
            name: name.into(),
            available: EntryNames::of(entries),
        }),
    }
}

/// The names of a kubeconfig's contexts or clusters, for an error to suggest.
#[derive(Debug)]
pub(super) struct EntryNames(Vec<String>);

impl EntryNames {
    fn of<'a, T>(entries: impl Iterator<Item = (&'a str, T)>) -> Self {
        Self(entries.map(|(name, _)| name.into()).collect())
    }
}

impl fmt::Display for EntryNames {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_LISTED: usize = 10;
        let listed: Vec<_> =
            self.0.iter().take(MAX_LISTED).map(|name| format!("{name:?}")).collect();
        match self.0.len() {
            0 => f.write_str("there are none"),
            1..=MAX_LISTED => write!(f, "it has {}", listed.join(", ")),
            count => write!(f, "it has {} and {} more", listed.join(", "), count - MAX_LISTED),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    const KUBECONFIG: &str = r#"{"current-context": "a",
        "contexts": [{"name": "a", "context": {"cluster": "a"}}],
        "clusters": [{"name": "a", "cluster": {"server": "https://127.0.0.1:1"}}]}"#;

    /// A home directory in a pod. It holds the service account's token, and a kubeconfig named `other`.
    struct Home(PathBuf);

    impl Home {
        fn new() -> Self {
            let path = env::temp_dir().join(format!("kubeconfig-{}", fastrand::u64(..)));
            fs::create_dir(&path).unwrap();
            fs::write(path.join("token"), "t").unwrap();
            fs::write(path.join("other"), KUBECONFIG).unwrap();
            Self(path)
        }

        fn load(&self, kubeconfig: &str) -> Result<Option<ResolvedContext>, LoadError> {
            let variables =
                [("KUBERNETES_SERVICE_HOST", "127.0.0.1"), ("KUBERNETES_SERVICE_PORT", "2")];
            let environment = Environment {
                variables: variables.map(|(name, value)| (name.into(), value.into())).into(),
                home: Some(self.0.clone()),
                service_account: self.0.clone(),
            };
            let source = Source { kubeconfig: Some(kubeconfig.into()), ..Source::default() };
            ResolvedContext::load(&source, &environment)
        }
    }

    impl Drop for Home {
        fn drop(&mut self) {
            let _ = fs::remove_dir_all(&self.0);
        }
    }

    #[test]
    fn a_file_that_cannot_be_looked_up_is_not_skipped() {
        let home = Home::new();
        assert!(matches!(home.load("~/.kube/config:~/other"), Ok(Some(_))));
        symlink(".kube", home.0.join(".kube")).unwrap();
        assert!(matches!(home.load("~/.kube/config:~/other"), Err(LoadError::Read { .. })));
        assert!(matches!(home.load(""), Err(LoadError::Read { .. })));
    }

    #[test]
    fn a_dangling_link_with_a_colon_is_not_taken_for_a_list() {
        let home = Home::new();
        symlink("unmounted", home.0.join("other:prod")).unwrap();
        assert!(matches!(home.load("~/other:prod"), Err(LoadError::Read { .. })));
    }

    #[test]
    fn a_value_too_long_for_a_file_name_is_not_quoted() {
        let result = Home::new().load(&"hunter2".repeat(1000));
        assert!(matches!(result, Err(LoadError::NeitherPathNorContent { .. })));
    }

    #[test]
    fn a_pods_namespace_may_be_absent_but_not_unreadable() {
        let home = Home::new();
        assert_eq!(home.load("").unwrap().unwrap().namespace, None);
        fs::create_dir(home.0.join("namespace")).unwrap();
        assert!(matches!(home.load(""), Err(LoadError::ReadPodNamespace { .. })));
    }
}
