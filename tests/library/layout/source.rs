//! Reads a crate's source, and finds which file each import leads to.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use syn::{
    Item, ItemImpl, ItemMod, ItemUse, Type, UseTree, Visibility,
    visit::{self, Visit},
};

/// A module's path from its crate's root.
pub type ModulePath = Vec<String>;

/// The modules of one crate that have a file. Those under `#[cfg(test)]` are left out.
pub struct Source(BTreeMap<ModulePath, Module>);

#[derive(Default)]
struct Module {
    /// The path behind each name that a `use` brings in.
    names: BTreeMap<String, Vec<String>>,
    /// The paths that the module needs. A re-export is not among them.
    needs: Vec<Vec<String>>,
    children: Vec<String>,
    /// The types that have an `impl` block here, apart from those of traits.
    extended_types: BTreeSet<Vec<String>>,
}

impl Source {
    /// `root` is the crate's `lib.rs` or `main.rs`.
    pub fn read(root: &Path) -> Self {
        let mut source = Self(BTreeMap::new());
        source.add(ModulePath::new(), root, root.parent().unwrap());
        source
    }

    /// Each module with each other module that defines something which it needs.
    pub fn imports(&self) -> BTreeSet<(ModulePath, ModulePath)> {
        let mut imports = BTreeSet::new();
        for (from, module) in &self.0 {
            let targets = module.needs.iter().filter_map(|path| self.resolve(from, path));
            imports.extend(targets.filter(|to| to != from).map(|to| (from.clone(), to)));
        }
        imports
    }

    /// Each type's module and name, with the modules that have an `impl` block for it.
    pub fn impl_blocks(&self) -> BTreeMap<String, Vec<&ModulePath>> {
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for (place, module) in &self.0 {
            for path in &module.extended_types {
                let home = self.resolve(place, path).unwrap_or_else(|| place.clone());
                let name = format!("{}::{}", home.join("::"), path.last().unwrap());
                blocks.entry(name).or_default().push(place);
            }
        }
        blocks
    }

    fn add(&mut self, path: ModulePath, file: &Path, folder: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let mut module = Module::default();
        module.visit_file(&syn::parse_file(&text).unwrap());
        for child in &module.children {
            let own_folder = folder.join(child);
            let beside: PathBuf = own_folder.with_extension("rs");
            let file = if beside.exists() { beside } else { own_folder.join("mod.rs") };
            self.add([&path[..], std::slice::from_ref(child)].concat(), &file, &own_folder);
        }
        self.0.insert(path, module);
    }

    /// The module that defines what `path` names within `from`, following re-exports. `None` if
    /// the path leaves the crate, or does not start with a module or an imported name.
    fn resolve(&self, from: &ModulePath, path: &[String]) -> Option<ModulePath> {
        let mut at = from.clone();
        for (index, segment) in path.iter().enumerate() {
            let module = &self.0[&at];
            match segment.as_str() {
                "crate" => at.clear(),
                "super" => {
                    at.pop();
                }
                "self" => {}
                _ if module.children.contains(segment) => at.push(segment.clone()),
                _ => match module.names.get(segment) {
                    // `use log;` names another crate, and not itself.
                    Some(target) if target[0] == *segment => return None,
                    Some(target) => {
                        return self.resolve(&at, &[target, &path[index + 1..]].concat());
                    }
                    None if index == 0 => return None,
                    None => break,
                },
            }
        }
        Some(at)
    }
}

impl Module {
    fn add_use(&mut self, mut path: Vec<String>, tree: &UseTree, is_re_export: bool) {
        let (last, name) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(path, &step.tree, is_re_export);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(path.clone(), tree, is_re_export);
                }
                return;
            }
            UseTree::Name(name) => (name.ident.to_string(), name.ident.to_string()),
            UseTree::Rename(rename) => (rename.ident.to_string(), rename.rename.to_string()),
            UseTree::Glob(_) => ("self".into(), "*".into()),
        };
        if last != "self" {
            path.push(last);
        }
        let name = if name == "self" { path.last().unwrap().clone() } else { name };
        self.names.insert(name, path.clone());
        if !is_re_export {
            self.needs.push(path);
        }
    }
}

impl Visit<'_> for Module {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if is_for_tests(module) => {}
            Item::Mod(ItemMod { ident, content: None, .. }) => {
                self.children.push(ident.to_string())
            }
            // The paths in an inline module start one level down, and none of ours needs it.
            Item::Mod(_) => {}
            Item::Use(ItemUse { vis, tree, .. }) => {
                self.add_use(Vec::new(), tree, !matches!(vis, Visibility::Inherited));
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_item_impl(&mut self, block: &ItemImpl) {
        if let (None, Type::Path(type_)) = (&block.trait_, &*block.self_ty) {
            self.extended_types.insert(segments(&type_.path));
        }
        visit::visit_item_impl(self, block);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.needs.push(segments(path));
        visit::visit_path(self, path);
    }

    /// `pub(super)` and `pub(in crate::store)` name a module without needing anything of it.
    fn visit_visibility(&mut self, _: &Visibility) {}
}

fn segments(path: &syn::Path) -> Vec<String> {
    path.segments.iter().map(|segment| segment.ident.to_string()).collect()
}

fn is_for_tests(module: &ItemMod) -> bool {
    let conditions = module.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let mut conditions = conditions.filter(|list| list.path.is_ident("cfg"));
    conditions.any(|list| list.tokens.to_string().contains("test"))
}
