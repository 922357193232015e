//! Checks that no files of a crate depend on each other in a circle.
//!
//! A file depends on another if it names an item that the other defines, through any number of
//! re-exports. Declaring a module, or re-exporting from it, is no dependency. Neither is a method
//! call, which cannot be resolved without types.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// The segments of a path such as `crate::host::View`.
type Segments = Vec<String>;
/// For each file, the files that it depends on, with one name that it takes from each.
type Graph<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, &'a str>>;

#[derive(Default)]
struct Module {
    file: PathBuf,
    defined: BTreeSet<String>,
    /// Each `use`, with the name that it binds, which is `*` for a glob.
    imports: Vec<(String, Segments)>,
    /// The paths in its items and in its private `use`s.
    mentions: Vec<Segments>,
}

/// The modules of a crate, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Segments, Module>);

impl Crate {
    fn read(root: &Path) -> Self {
        let mut modules = Self::default();
        modules.add(Vec::new(), root, root.parent().unwrap(), &items_of(root));
        modules
    }

    /// Adds the module at `path`, whose children's files lie in `folder`.
    fn add(&mut self, path: Segments, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module { file: file.to_owned(), ..Module::default() };
        for item in items {
            match item {
                Item::Mod(child) if child.attrs.iter().any(is_for_tests) => {}
                Item::Mod(child) => {
                    let name = child.ident.to_string();
                    let (folder, path) = (folder.join(&name), [&path[..], &[name]].concat());
                    let files = [folder.with_extension("rs"), folder.join("mod.rs")];
                    if let Some((_, items)) = &child.content {
                        self.add(path, file, &folder, items);
                    } else if let Some(file) = files.iter().find(|it| it.exists()) {
                        self.add(path, file, &folder, &items_of(file));
                    }
                }
                Item::Use(import) => {
                    let imports = imports_of(&import.tree, &[]);
                    if matches!(import.vis, Visibility::Inherited) {
                        module.mentions.extend(imports.iter().map(|(_, path)| path.clone()));
                    }
                    module.imports.extend(imports);
                }
                _ => {
                    module.defined.extend(name_of(item).map(ToString::to_string));
                    find_paths(item.to_token_stream(), &[], &mut module.mentions);
                }
            }
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` names when it is written in `from`, with the name if that
    /// is an item. `followed` holds the imports that led here, since globs may lead back.
    fn resolve(
        &self,
        from: &[String],
        path: &[String],
        followed: &[&Segments],
    ) -> Option<(&Module, Option<&String>)> {
        let module = self.0.get(from)?;
        let Some((first, rest)) = path.split_first() else { return Some((module, None)) };
        let child = [from, &path[..1]].concat();
        match first.as_str() {
            "crate" => self.resolve(&[], rest, followed),
            "self" => self.resolve(from, rest, followed),
            "super" => self.resolve(from.split_last()?.1, rest, followed),
            _ if !rest.is_empty() && self.0.contains_key(&child) => {
                self.resolve(&child, rest, followed)
            }
            _ if module.defined.contains(first) => Some((module, module.defined.get(first))),
            _ => module.imports.iter().find_map(|(name, import)| {
                let is_new = !followed.iter().any(|it| std::ptr::eq(*it, import));
                let rest = if name == "*" { Some(path) } else { (name == first).then_some(rest) };
                let path = [import, rest.filter(|_| is_new)?].concat();
                self.resolve(from, &path, &[followed, &[import]].concat())
            }),
        }
    }

    fn graph(&self) -> Graph<'_> {
        let mut graph = Graph::new();
        for (from, module) in &self.0 {
            for path in BTreeSet::from_iter(&module.mentions) {
                if let Some((home, Some(name))) = self.resolve(from, path, &[])
                    && home.file != module.file
                {
                    graph.entry(&module.file).or_default().entry(&home.file).or_insert(name);
                }
            }
        }
        graph
    }
}

fn items_of(file: &Path) -> Vec<Item> {
    let parsed = syn::parse_file(&fs::read_to_string(file).unwrap());
    parsed.unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

fn is_for_tests(attribute: &syn::Attribute) -> bool {
    attribute.meta.to_token_stream().to_string() == "cfg (test)"
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(it) => Some(&it.ident),
        Item::Enum(it) => Some(&it.ident),
        Item::Fn(it) => Some(&it.sig.ident),
        Item::Macro(it) => it.ident.as_ref(),
        Item::Static(it) => Some(&it.ident),
        Item::Struct(it) => Some(&it.ident),
        Item::Trait(it) => Some(&it.ident),
        Item::Type(it) => Some(&it.ident),
        _ => None,
    }
}

fn imports_of(tree: &UseTree, prefix: &[String]) -> Vec<(String, Segments)> {
    let to = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
    match tree {
        UseTree::Path(it) => imports_of(&it.tree, &to(&it.ident)),
        UseTree::Name(it) if it.ident == "self" => {
            vec![(prefix.last().unwrap().clone(), prefix.to_vec())]
        }
        UseTree::Name(it) => vec![(it.ident.to_string(), to(&it.ident))],
        UseTree::Rename(it) => vec![(it.rename.to_string(), to(&it.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), prefix.to_vec())],
        UseTree::Group(it) => it.items.iter().flat_map(|it| imports_of(it, prefix)).collect(),
    }
}

/// Finds the paths among tokens, so that those in macros count too. Fields and methods are skipped.
fn find_paths(tokens: TokenStream, prefix: &[String], paths: &mut Vec<Segments>) {
    let (mut path, mut before) = (Segments::new(), String::new());
    for token in tokens {
        match &token {
            TokenTree::Punct(mark) => {
                before.push(mark.as_char());
                continue;
            }
            TokenTree::Ident(name) if before == "::" => path.push(name.to_string()),
            TokenTree::Ident(_) if before.ends_with('.') && !before.ends_with("..") => {}
            TokenTree::Ident(_) if before.ends_with("::") || before == "fn" => {}
            TokenTree::Ident(name) => {
                paths.push(std::mem::replace(&mut path, [prefix, &[name.to_string()]].concat()));
            }
            TokenTree::Group(group) => {
                let is_use_list = before == "::" && group.delimiter() == Delimiter::Brace;
                find_paths(group.stream(), if is_use_list { &path } else { &[] }, paths);
            }
            TokenTree::Literal(_) => {}
        }
        before = if matches!(token, TokenTree::Ident(it) if it == "fn") { "fn" } else { "" }.into();
    }
    paths.push(path);
}

fn reaches(graph: &Graph<'_>, from: &Path, to: &Path) -> bool {
    let (mut seen, mut waiting) = (BTreeSet::new(), vec![from]);
    while let Some(file) = waiting.pop() {
        let next = graph.get(file).into_iter().flat_map(BTreeMap::keys);
        waiting.extend(next.filter(|it| seen.insert(**it)));
    }
    seen.contains(to)
}

/// A line for each dependency that is part of a circle, in any crate below `folder`.
fn circles(folder: &Path) -> Vec<String> {
    let is_source = |it: &walkdir::DirEntry| !it.path().join("CACHEDIR.TAG").exists();
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter();
    let mut lines = Vec::new();
    for entry in entries.filter_entry(is_source).map(Result::unwrap) {
        if entry.file_name() != "lib.rs" && entry.file_name() != "main.rs" {
            continue;
        }
        let modules = Crate::read(entry.path());
        let graph = modules.graph();
        for (user, used) in &graph {
            for (home, name) in used.iter().filter(|(home, _)| reaches(&graph, home, user)) {
                let [user, home] = [user, home].map(|it| it.strip_prefix(folder).unwrap());
                lines.push(format!("{} uses `{name}` of {}", user.display(), home.display()));
            }
        }
    }
    lines
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let lines = circles(Path::new("../.."));
    assert!(lines.is_empty(), "these imports form circles:\n{}", lines.join("\n"));
}

#[test]
fn a_circle_is_found_through_re_exports_and_macros() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name, text| fs::write(folder.path().join(name), text).unwrap();
    write("lib.rs", "mod a; mod b; pub use a::A; pub use b::*; pub struct Root;");
    write("a.rs", "use crate::{B, Root}; pub struct A(B, Root);");
    write("b.rs", "pub struct B;");
    assert_eq!(circles(folder.path()), [""; 0]);
    write("b.rs", "pub struct B; fn f() { dbg!(super::A::new()); }");
    assert_eq!(circles(folder.path()), ["a.rs uses `B` of b.rs", "b.rs uses `A` of a.rs"]);
}
