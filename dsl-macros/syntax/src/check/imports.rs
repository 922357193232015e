//! Follows the `use` declarations of a kernel or its module, far enough to tell what a name stands
//! for.

use syn::UseTree;
use tilewright_ir::DType;

use crate::constants;
use crate::spans::name_of;

/// What `use` declarations bring into scope.
#[derive(Default)]
pub(super) struct Imports {
    /// A name and the path that it stands for; with no name, the path before a `*`.
    entries: Vec<(Option<String>, Vec<String>)>,
}

impl Imports {
    pub fn add(&mut self, tree: &UseTree) {
        self.add_under(&[], tree);
    }

    fn add_under(&mut self, prefix: &[String], tree: &UseTree) {
        let extended = |ident: &syn::Ident| match ident == "self" {
            true => prefix.to_vec(),
            false => [prefix, &[name_of(ident)]].concat(),
        };
        match tree {
            UseTree::Path(path) => self.add_under(&extended(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|it| self.add_under(prefix, it)),
            UseTree::Glob(_) => self.entries.push((None, prefix.to_vec())),
            UseTree::Name(name) => {
                let path = extended(&name.ident);
                self.entries.push((path.last().cloned(), path));
            }
            UseTree::Rename(rename) => {
                self.entries.push((Some(name_of(&rename.rename)), extended(&rename.ident)));
            }
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.entries.truncate(len);
    }

    /// The path that `name` stands for.
    pub fn path_of(&self, name: &str) -> Option<Vec<String>> {
        let mut entries = self.entries.iter().rev();
        if let Some((_, path)) = entries.clone().find(|(own, _)| own.as_deref() == Some(name)) {
            return Some(path.clone());
        }
        constants::mathematical(name)?;
        let (_, path) = entries.find(|(own, path)| own.is_none() && consts_type(path).is_some())?;
        Some([path, &[name.to_owned()][..]].concat())
    }
}

/// The float type of a path such as `std::f32::consts`.
pub(super) fn consts_type(path: &[String]) -> Option<DType> {
    let path = match path {
        [root, rest @ ..] if root == "std" || root == "core" => rest,
        path => path,
    };
    match path {
        [ty, consts] if consts == "consts" && ty == "f32" => Some(DType::F32),
        [ty, consts] if consts == "consts" && ty == "f64" => Some(DType::F64),
        _ => None,
    }
}
