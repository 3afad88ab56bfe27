//! Debian's kernel and its modules, as `.ci/install` unpacks them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use elf::ElfBytes;
use elf::endian::LittleEndian;

pub(super) struct Kernel {
    pub(super) image: PathBuf,
    modules: HashMap<String, PathBuf>,
}

impl Kernel {
    pub(super) fn find(root: &Path) -> Result<Self> {
        let newest = std::fs::read_dir(root.join("lib/modules"))
            .ok()
            .and_then(|versions| versions.flatten().max_by_key(|version| version.file_name()))
            .with_context(|| format!("no kernel in {}: run `.ci/install`", root.display()))?;
        let image = root.join(format!("boot/vmlinuz-{}", newest.file_name().display()));

        let (mut folders, mut modules) = (vec![newest.path()], HashMap::new());
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    folders.push(entry.path());
                } else if let Some(name) = entry.file_name().to_string_lossy().strip_suffix(".ko") {
                    modules.insert(name.to_owned(), entry.path());
                }
            }
        }
        Ok(Self { image, modules })
    }

    pub(super) fn module(&self, name: &str) -> Result<&Path> {
        Ok(self.modules.get(name).with_context(|| format!("the kernel has no module {name}"))?)
    }
}

/// The names of the modules that must be inserted before this one.
pub(super) fn dependencies(module: &[u8]) -> Result<Vec<String>> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(module)?;
    let section = file.section_header_by_name(".modinfo")?.context("it is no kernel module")?;
    let fields = String::from_utf8_lossy(file.section_data(&section)?.0);
    let names = fields.split('\0').find_map(|field| field.strip_prefix("depends="));
    Ok(names.unwrap_or_default().split_terminator(',').map(str::to_owned).collect())
}
