//! The import rules of `docs/architecture.md`, checked against the source.

use crate::bench_support::project;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

/// Module paths such as `harness::record`, each with the modules that it imports.
type ImportGraph = BTreeMap<String, BTreeSet<String>>;

fn read_modules(directory: &Path, prefix: &str, sources: &mut BTreeMap<String, String>) {
    for path in directory.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let name = format!("{prefix}{}", path.file_stem().unwrap().display());
        if path.is_dir() {
            read_modules(&path, &format!("{name}::"), sources);
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            sources.insert(name, std::fs::read_to_string(path).unwrap());
        }
    }
}

fn build_import_graph(root: &str) -> ImportGraph {
    let mut sources = BTreeMap::new();
    read_modules(project(root).as_ref(), "", &mut sources);
    let mut graph = ImportGraph::new();
    for (module, source) in &sources {
        let parent = module.rsplit_once("::").map_or("", |(parent, _)| parent);
        let source = source.replace("super::", &format!("crate::{parent}::"));
        let is_imported = |other: &&String| {
            ["::", ";"].iter().any(|suffix| source.contains(&format!("crate::{other}{suffix}")))
        };
        graph.insert(module.clone(), sources.keys().filter(is_imported).cloned().collect());
    }
    graph
}

/// Merges the modules of each top-level directory into one node.
fn merge_directories(graph: &ImportGraph) -> ImportGraph {
    let get_top_level = |module: &String| module.split("::").next().unwrap().to_string();
    let mut merged = ImportGraph::new();
    for (module, imports) in graph {
        let node = get_top_level(module);
        let others = imports.iter().map(get_top_level).filter(|other| *other != node);
        merged.entry(node.clone()).or_default().extend(others);
    }
    merged
}

/// Removes modules that import no remaining one, until only cycles and their importers are left.
fn find_cycles(mut graph: ImportGraph) -> ImportGraph {
    loop {
        let remaining: BTreeSet<String> = graph.keys().cloned().collect();
        graph.retain(|_, imports| !imports.is_disjoint(&remaining));
        if graph.len() == remaining.len() {
            return graph;
        }
    }
}

#[test]
fn no_file_or_directory_is_in_an_import_cycle() {
    for root in ["src", "bench/src"] {
        let graph = build_import_graph(root);
        assert!(graph.values().flatten().count() > graph.len(), "too few imports in {root}");
        assert_eq!(find_cycles(merge_directories(&graph)), ImportGraph::new());
        assert_eq!(find_cycles(graph), ImportGraph::new());
    }
}

#[test]
fn imports_run_from_the_command_line_down_to_the_core() {
    let core = ["agent", "chat", "message", "output", "shell"];
    for (node, imports) in merge_directories(&build_import_graph("src")) {
        let allowed_directories: &[&str] = match node.as_str() {
            "cli" => &["harness", "model", "util"],
            "harness" | "model" => &["util"],
            _ => &[],
        };
        for import in imports.iter().map(String::as_str) {
            let is_allowed = core.contains(&import) || allowed_directories.contains(&import);
            assert!(is_allowed, "{node} imports {import}");
        }
    }
}
