//! Finds the kubeconfig, and in it the one cluster and user to work with.
//!
//! A kubeconfig that was named and can't be used is an error. It never gives way to another source,
//! since that would deploy to another cluster.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;
use serde_json::json;

use super::{ConnectError, Environment, Source};

/// A longer `kubeconfig` value that is no file may be an encoded kubeconfig, so errors don't quote it.
const MAX_QUOTED_PATH: usize = 200;

/// One context, resolved. Paths are absolute, and empty strings have become `None`.
pub(super) struct Selection {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
}

impl Selection {
    pub fn load(source: &Source, environment: &Environment) -> Result<Self, ConnectError> {
        let kubeconfig = match (given(&source.kubeconfig), environment.variable("KUBECONFIG")) {
            (Some(value), _) if is_content(value) => {
                parse(Kubeconfig::from_yaml(value), "the `kubeconfig` value")
            }
            (Some(paths), _) => read_list(paths, "`kubeconfig`", environment),
            (None, Some(paths)) => read_list(paths, "$KUBECONFIG", environment),
            (None, None) => match read_default(environment).map_err(ConnectError::Kubeconfig)? {
                Some(kubeconfig) => Ok(kubeconfig),
                None => return Self::in_cluster(source, environment),
            },
        };
        let mut selection = kubeconfig
            .and_then(|kubeconfig| Self::select(&kubeconfig, source))
            .map_err(ConnectError::Kubeconfig)?;
        // As with kubectl, an ambient context that names no namespace takes that of the pod around us.
        if given(&source.kubeconfig).is_none() && selection.namespace.is_none() {
            selection.namespace = Self::of_pod(environment).and_then(|pod| pod.namespace);
        }
        Ok(selection)
    }

    fn select(kubeconfig: &Kubeconfig, source: &Source) -> Result<Self, String> {
        let contexts =
            || kubeconfig.contexts.iter().map(|entry| (entry.name.as_str(), &entry.context));
        let context = match given(&source.context).or(given(&kubeconfig.current_context)) {
            Some(name) => find("context", name, contexts())?,
            None if given(&source.cluster).is_some() => Default::default(),
            None => {
                return Err(format!(
                    "it has no current context; set the provider's `context` ({})",
                    names(contexts())
                ));
            }
        };
        let clusters =
            kubeconfig.clusters.iter().map(|entry| (entry.name.as_str(), &entry.cluster));
        let cluster =
            find("cluster", given(&source.cluster).unwrap_or(&context.cluster), clusters)?;
        // As with kubectl, a user that isn't there is an anonymous one: `kubectl proxy` needs no other.
        let user =
            kubeconfig.auth_infos.iter().find(|entry| Some(&entry.name) == context.user.as_ref());
        let user = user.and_then(|entry| entry.auth_info.clone()).unwrap_or_default();
        let namespace = given(&context.namespace).map(Into::into);
        Ok(Self { cluster, user, namespace }.normalized())
    }

    fn in_cluster(source: &Source, environment: &Environment) -> Result<Self, ConnectError> {
        if let Some(name) = given(&source.context).or(given(&source.cluster)) {
            let problem = format!(
                "the provider asks for {name:?}, but no kubeconfig was found to look it up in"
            );
            return Err(ConnectError::Kubeconfig(problem));
        }
        Self::of_pod(environment).ok_or(ConnectError::NotConfigured)
    }

    fn of_pod(environment: &Environment) -> Option<Self> {
        let file =
            |name: &str| Some(environment.service_account.join(name)).filter(|path| path.exists());
        let text = |path: PathBuf| path.to_string_lossy().into_owned();
        let host = environment.variable("KUBERNETES_SERVICE_HOST")?;
        let port = environment.variable("KUBERNETES_SERVICE_PORT")?;
        let token = file("token")?;
        let server = if host.contains(':') {
            format!("https://[{host}]:{port}")
        } else {
            format!("https://{host}:{port}")
        };
        let mounted_namespace =
            || Some(fs::read_to_string(file("namespace")?).ok()?.trim().to_owned());
        let pod = Self {
            cluster: Cluster {
                server: Some(server),
                certificate_authority: file("ca.crt").map(text),
                ..Cluster::default()
            },
            user: AuthInfo { token_file: Some(text(token)), ..AuthInfo::default() },
            namespace: environment
                .variable("POD_NAMESPACE")
                .map(Into::into)
                .or_else(mounted_namespace),
        };
        Some(pod.normalized())
    }

    fn normalized(mut self) -> Self {
        let Self { cluster, user, namespace } = &mut self;
        let paths = [
            &mut cluster.certificate_authority,
            &mut user.client_certificate,
            &mut user.client_key,
            &mut user.token_file,
        ];
        for path in paths {
            // kube resolves an empty path to the kubeconfig's folder.
            path.take_if(|path| path.is_empty() || path.ends_with(std::path::MAIN_SEPARATOR));
            if let Some(absolute) = path.as_ref().and_then(|path| std::path::absolute(path).ok()) {
                *path = Some(absolute.to_string_lossy().into_owned());
            }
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

    pub fn to_kubeconfig(&self) -> serde_json::Value {
        const NAME: &str = "pulumi";
        let mut user = self.user.clone();
        // A tool would save the rotated token in this copy, and leave the user's own file with a dead one.
        if let Some(provider) = &mut user.auth_provider {
            provider.config.remove("refresh-token");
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

fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|value| !value.is_empty())
}

fn is_content(value: &str) -> bool {
    let value = value.trim();
    (value.is_empty() || value.contains('\n') || value.contains(": ") || value.starts_with('{'))
        && !Path::new(value).exists()
}

/// Merges the files of a list that exist. The first to define something wins.
fn read_list(paths: &str, origin: &str, environment: &Environment) -> Result<Kubeconfig, String> {
    let paths = paths.trim();
    let whole = environment.expand_home(paths.into());
    let mut files = match whole.exists() {
        true => vec![whole],
        false => env::split_paths(paths).map(|path| environment.expand_home(path)).collect(),
    };
    files.retain(|path| may_exist(path));
    if files.is_empty() {
        let looks_like_a_path = paths.starts_with(['/', '~', '.'])
            || ["config", "ml", "json"].iter().any(|end| paths.ends_with(end));
        let is_quotable = looks_like_a_path && paths.len() <= MAX_QUOTED_PATH;
        return Err(match is_quotable {
            true => format!("{origin} names {paths}, and there is no such file"),
            false => {
                format!("{origin} is neither the path of a file nor a kubeconfig in YAML or JSON")
            }
        });
    }
    files.iter().try_fold(Kubeconfig::default(), |merged, path| {
        merged
            .merge(read(path)?)
            .map_err(|_| format!("{} can't be merged with the files before it", path.display()))
    })
}

/// A dangling link, or a file that we may not look at, could be the one that names the cluster. Reading it must fail.
fn may_exist(path: &Path) -> bool {
    path.symlink_metadata()
        .map_or_else(|error| error.kind() == io::ErrorKind::PermissionDenied, |_| true)
}

/// `~/.kube/config`, unless it is absent or says nothing.
fn read_default(environment: &Environment) -> Result<Option<Kubeconfig>, String> {
    let Some(path) = environment
        .home
        .as_ref()
        .map(|home| home.join(".kube/config"))
        .filter(|path| may_exist(path))
    else {
        return Ok(None);
    };
    let says_something = |kubeconfig: &Kubeconfig| {
        !kubeconfig.clusters.is_empty()
            || !kubeconfig.contexts.is_empty()
            || kubeconfig.current_context.is_some()
    };
    Ok(Some(read(&path)?).filter(says_something))
}

fn read(path: &Path) -> Result<Kubeconfig, String> {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    parse(Kubeconfig::read_from(&path), &path.display().to_string())
}

fn parse(parsed: Result<Kubeconfig, KubeconfigError>, origin: &str) -> Result<Kubeconfig, String> {
    match parsed {
        Ok(kubeconfig) => {
            let current_context = given(&kubeconfig.current_context).map(Into::into);
            Ok(Kubeconfig { current_context, kind: None, api_version: None, ..kubeconfig })
        }
        Err(KubeconfigError::ReadConfig(error, _)) => {
            Err(format!("{origin} can't be read: {error}"))
        }
        // The parser's own message quotes the lines nearby, which may hold a key.
        Err(KubeconfigError::Parse(error)) => {
            let place =
                error.location().map(|at| format!(" (line {}, column {})", at.line(), at.column()));
            Err(format!("{origin} is not a valid kubeconfig{}", place.unwrap_or_default()))
        }
        Err(_) => Err(format!("{origin} is not a valid kubeconfig")),
    }
}

fn find<'a, T: Clone + Default + 'a>(
    what: &str,
    name: &str,
    entries: impl Iterator<Item = (&'a str, &'a Option<T>)> + Clone,
) -> Result<T, String> {
    match entries.clone().find(|(entry, _)| *entry == name) {
        Some((_, found)) => Ok(found.clone().unwrap_or_default()),
        None => Err(format!("it has no {what} {name:?} ({})", names(entries))),
    }
}

fn names<'a, T>(entries: impl Iterator<Item = (&'a str, T)>) -> String {
    const MAX_LISTED: usize = 10;
    let names: Vec<_> = entries.map(|(name, _)| format!("{name:?}")).collect();
    match names.len() {
        0 => "there are none".into(),
        1..=MAX_LISTED => format!("it has {}", names.join(", ")),
        count => {
            format!("it has {} and {} more", names[..MAX_LISTED].join(", "), count - MAX_LISTED)
        }
    }
}
