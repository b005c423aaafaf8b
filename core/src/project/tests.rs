use super::*;

const HEAD: &str = "name: app # für uns\nruntime: nodejs\n";
const BLOCK: &str =
    "plugins:\n  providers:\n    - name: kubernetes\n      path: kubernetes-plugin\n";
const FLOW: &str = r#"{"name": "kubernetes", "path": "kubernetes-plugin"}"#;

fn read(text: &str) -> ProjectFile {
    ProjectFile::read("Pulumi.yaml", text.as_bytes()).unwrap()
}

/// Pins a text, and checks that this only inserts, happens once, and can be undone.
#[track_caller]
fn pin(original: &str) -> String {
    let pinned = read(original).pinned().unwrap_or_else(|error| panic!("{original:?}: {error}"));
    let (text, added) = pinned.unwrap();
    let kept = original.bytes().zip(text.bytes()).take_while(|(old, new)| old == new).count();
    assert!(text.as_bytes().ends_with(&original.as_bytes()[kept..]), "{text:?}");
    assert_eq!(read(&text).plugin_source(), PluginSource::Pinned, "{text:?}");
    assert!(read(&text).pinned().unwrap().is_none());
    let unpinned = read(&text).unpinned(added).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    assert_eq!(unpinned.as_deref(), Some(original));
    text
}

#[test]
fn the_entry_follows_the_style_of_the_file() {
    assert_eq!(pin(HEAD), format!("{HEAD}{BLOCK}"));
    assert_eq!(
        pin("plugins:\n    providers: # ours\n    # theirs\n    - name: aws\n      path: a\n"),
        "plugins:\n    providers: # ours\n    - name: kubernetes\n      path: kubernetes-plugin\n    \
         # theirs\n    - name: aws\n      path: a\n"
    );
    assert_eq!(pin("plugins: {providers: []}"), format!("plugins: {{providers: [{FLOW}]}}"));
    assert_eq!(
        pin("{\n  \"name\": \"app\"\n}\n"),
        format!("{{\n  \"plugins\": {{\"providers\": [{FLOW}]}},\n  \"name\": \"app\"\n}}\n")
    );
}

#[test]
fn every_other_byte_stays_and_unpinning_gives_the_original() {
    let tails = [
        "",
        "\n\n# The end.\n",
        "description: |\n  plugins:\n    providers: []\n",
        "description: >+\n  kept\n\n\n",
        "config:\n  plugins: 1\nmain:\n",
        "...\n",
        "---\nname: another\n",
        "plugins:\n",
        "plugins: # none yet\nmain: src\n",
        "plugins: {}\n",
        "plugins: { } # none\n",
        "plugins:\n  providers:\n",
        "plugins:\n  providers:\n  analyzers: []\n",
        "plugins:\n  providers: []\n",
        "plugins:\n  providers: [ # none\n    ]\n",
        "'plugins' :\n   \"providers\":\n   - {name: aws, path: a}\n",
        "plugins:\n\n  # A policy.\n  analyzers:\n    - name: a\n      path: a\nmain: src\n",
        "plugins:\n  languages: []\n  providers:\n    -\n      name: aws\n      path: a\n",
        "plugins:\n  providers:\n    -   name: aws # old\n        path: a\n\n    - name: b\n",
        "plugins: {analyzers: [], providers: [{name: aws, path: a},]}\n",
        "plugins: {analyzers: []}\n",
        "plugins:\n  providers: [\n    {name: aws, path: a},\n  ]\n",
        "plugins: &unused\n  providers: !!seq\n    - &aws {name: aws, path: a}\n",
    ];
    let whole = [
        "{name: app, runtime: go}\n".to_owned(),
        "{\n\t\"name\": \"app\",\n\t\"plugins\": {\n\t\t\"providers\": []\n\t}\n}\n".to_owned(),
        "  name: app\n  runtime: go\n".to_owned(),
        format!("# Ours.\n---\n{HEAD}"),
        format!("plugins:\n{HEAD}"),
    ];
    for text in tails.iter().map(|tail| format!("{HEAD}{tail}")).chain(whole) {
        for text in [text.trim_end(), &text] {
            for mark in ["", "\u{feff}"] {
                assert!(!pin(&format!("{mark}{text}")).contains('\r'));
                let windows = pin(&format!("{mark}{}", text.replace('\n', "\r\n")));
                assert!(!windows.replace("\r\n", "").contains(['\r', '\n']), "{windows:?}");
            }
        }
    }
}

#[test]
fn unpinning_keeps_what_was_added_later() {
    let aws = "    - name: aws\n      path: a\n";
    for (text, expected) in [
        (format!("{BLOCK}# Next.\n{HEAD}"), format!("# Next.\n{HEAD}")),
        (format!("{BLOCK}{aws}"), format!("plugins:\n  providers:\n{aws}")),
        (format!("{BLOCK}  analyzers: []\n"), "plugins:\n  analyzers: []\n".into()),
        (
            format!("plugins: {{providers: [{{name: aws}}, {FLOW}]}}"),
            "plugins: {providers: [{name: aws}]}".into(),
        ),
    ] {
        assert_eq!(read(&text).unpinned(Added::Plugins).unwrap(), Some(expected));
    }
    assert_eq!(read(HEAD).unpinned(Added::Plugins).unwrap(), None);
}

#[test]
fn what_cannot_be_pinned_safely_is_refused_with_the_cause() {
    for (text, cause) in [
        (&b"plugins: {providers: [{name: kubernetes, path: ../bin}]}"[..], "\"../bin\""),
        (
            b"plugins: {providers: [{name: kubernetes, path: kubernetes-plugin, version: 4.1.0}]}",
            "Take that entry out",
        ),
        (b"plugins: ~\n", "no null"),
        (b"plugins: [a]\n", "a plain map"),
        (b"plugins: {providers: {a: b}}\n", "a plain list"),
        (b"a: &a {providers: []}\nplugins: *a\n", "alias"),
        (b"plugins: &a {providers: []}\nb: *a\n", "anchor"),
        (b"<<: {plugins: {analyzers: []}}\n", "merge key"),
        (b"name: [app\n", "Pulumi.yaml"),
        (b"name: app\rruntime: go\r", "carriage return"),
        (b"# Nothing.\n", "not a Pulumi project"),
        (b"\xff\xfea\0:\0", "UTF-8"),
    ] {
        let result = ProjectFile::read("Pulumi.yaml", text).and_then(|file| file.pinned());
        let error = result.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_project_can_name_a_folder_or_versions() {
    let local = read("packages: {kubernetes: ./mine}");
    assert_eq!(local.plugin_source(), PluginSource::Other("./mine".into()));
    let program = read(
        "packages: {kubernetes: kubernetes@4.1.0}\nresources:\n  \
         a: {type: 'kubernetes:core/v1:Pod', options: {version: 4.2.0}}\n  \
         b: {type: 'aws:s3:Bucket', options: {version: 4.3.0}}\n",
    );
    assert_eq!(program.plugin_source(), PluginSource::Installed);
    assert_eq!(program.versions().collect::<Vec<_>>(), ["4.2.0", "4.1.0"]);
}

#[test]
fn invokes_and_components_name_versions_too() {
    let program = read(
        "components: {c: {resources: {a: {type: 'kubernetes:core/v1:Pod', options: {version: 4.1.0}}}}}\n\
         variables: {v: [{'fn::invoke': {function: 'kubernetes:yaml:decode', options: {version: 4.2.0}}}]}",
    );
    assert_eq!(program.versions().collect::<Vec<_>>(), ["4.1.0", "4.2.0"]);
}
