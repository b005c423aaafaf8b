//! Shortens the messages of the kubelet, the scheduler and controllers to their cause.
//!
//! Those messages start with what was being tried, and end with what went wrong. A status line has room
//! only for the latter. Every text that is passed here must have its secrets masked already, since part of
//! a secret would no longer be found.

/// An image with a longer name is shown without its registry and its path.
const LONGEST_WHOLE_IMAGE: usize = 32;

/// The words with which Go programs wrap an error that they pass on.
const WRAPPERS: [&str; 5] = ["failed to ", "unable to ", "could not ", "error ", "rpc error"];

/// Takes off the front of a message each part that only says what has failed, such as `failed to sync: `.
pub fn unwrapped(message: &str) -> &str {
    let mut rest = message.trim();
    while let Some((part, after)) = rest.split_once(": ") {
        let part = part.to_lowercase();
        if !WRAPPERS.iter().any(|wrapper| part.starts_with(wrapper)) {
            break;
        }
        rest = match after.split_once(" desc = ") {
            Some((code, description)) if code.starts_with("code = ") => description,
            _ => after,
        };
    }
    rest
}

/// What follows the last colon of a message.
fn last_part(message: &str) -> &str {
    message.rsplit(": ").next().unwrap_or(message).trim()
}

/// The image's name without what makes it long: the registry, the path and the digest.
fn short_image(image: &str) -> String {
    if image.len() <= LONGEST_WHOLE_IMAGE {
        return image.into();
    }
    let without_path = image.rsplit('/').next().unwrap_or(image);
    let name =
        without_path.split_once('@').map_or(without_path.into(), |(name, _)| format!("{name}@…"));
    if image.contains('/') { format!("…/{name}") } else { name }
}

/// Why an image can't be pulled, from the container runtime's message. The image's name may fill all that a
/// terminal shows, so the sort of failure comes before it.
pub fn of_pull(image: &str, message: &str) -> String {
    let sorts: [(&str, &[&str]); 5] = [
        ("image is for another platform", &["no match for platform", "no matching manifest"]),
        ("registry rate limit", &["toomanyrequests", "too many requests"]),
        (
            "registry denies access",
            &["denied", "unauthorized", "forbidden", "authoriz", "credentials"],
        ),
        ("image not found", &["not found", "manifest unknown"]),
        ("registry unreachable", &["no such host", "timeout", "connection refused", "x509"]),
    ];
    // The message repeats the image's name, which may have any of those words in it.
    let lowercase = message.replace(image, "").to_lowercase();
    let sort = sorts.iter().find(|(_, signs)| signs.iter().any(|sign| lowercase.contains(sign)));
    let mut cause = format!("cannot pull \"{}\"", short_image(image));
    if !message.is_empty() {
        cause = format!("{cause}: {}", last_part(message));
    }
    match sort {
        Some((sort, _)) => format!("{sort}: {cause}"),
        None => cause,
    }
}

/// Whether a pull has failed for a reason that the kubelet's next try is likely to get past.
pub fn is_transient_pull_error(message: &str) -> bool {
    ["QPS exceeded", "timeout", "connection reset", "unexpected EOF"]
        .iter()
        .any(|words| message.contains(words))
}

/// Why a container or its volumes can't be set up.
pub fn of_start(message: &str) -> String {
    if let Some((_, command)) = message.split_once("exec: ") {
        return command.trim_end_matches(": unknown").into();
    }
    // The kubelet's messages about a volume have a space before the colon.
    let cause = message.split_once(" : ").map_or(message, |(_, cause)| cause);
    unwrapped(cause).into()
}

/// Why no node takes a pod, from `0/3 nodes are available: 1 node(s) had …, 2 Insufficient cpu.`
pub fn of_scheduling(message: &str) -> String {
    if message.contains("unbound immediate PersistentVolumeClaims") {
        return "its PVC is not bound".into();
    }
    let listed = message.split_once(" are available: ").map_or(message, |(_, listed)| listed);
    let first_sentence = listed.split(". ").next().unwrap_or(listed).trim_end_matches('.');
    let mut reasons: Vec<String> = first_sentence.split(", ").map(scheduling_reason).collect();
    // Most clusters have nodes that are not meant for the pod. What the other nodes lack comes first.
    reasons.sort_by_key(|reason| (reason.contains("taint"), reason.contains("selector")));
    reasons.join(", ")
}

fn scheduling_reason(counted: &str) -> String {
    let reason =
        counted.trim_start_matches(|character: char| character.is_ascii_digit()).trim_start();
    let reason = reason.trim_start_matches("node(s) ").trim_start_matches("had ");
    reason
        .replace("didn't match Pod's node affinity/selector", "node selector or affinity not met")
        .replace("persistentvolumeclaim ", "PVC ")
}

/// Why the API server refuses a controller's pods.
pub fn of_refused_pod(message: &str) -> &str {
    let markers =
        [" denied the request: ", " denied request: ", " is forbidden: ", " is invalid: "];
    let cause = markers.iter().find_map(|marker| message.split_once(marker));
    unwrapped(cause.map_or(message, |(_, cause)| cause))
}

/// Which probe fails and how, from the kubelet's event.
pub fn of_probe(message: &str) -> String {
    match message.split_once(": ") {
        Some((probe, _)) => format!("{probe}: {}", last_part(message)),
        None => message.into(),
    }
}

/// Why a PersistentVolumeClaim gets no volume.
pub fn of_provisioning(message: &str) -> String {
    unwrapped(message).replace("storageclass.storage.k8s.io ", "StorageClass ")
}

/// Puts a condition's message before its type and status, as in `no such bucket; Ready is False (Failed)`.
/// Any other text stays as it is, and so does one that ends with advice.
pub fn message_first(text: &str) -> String {
    let statuses = [" is False", " is True", " is Unknown"];
    let status_at = statuses.iter().filter_map(|status| text.find(status)).min();
    let colon_at = status_at.and_then(|start| Some(start + text[start..].find(": ")?));
    match colon_at {
        Some(colon) if !text.contains("set waitFor") => {
            format!("{}; {}", unwrapped(&text[colon + 2..]), &text[..colon])
        }
        _ => text.into(),
    }
}
