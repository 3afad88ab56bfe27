//! Debian's kernels and their modules, as `.ci/install` unpacks them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use elf::ElfBytes;
use elf::endian::LittleEndian;

use super::initramfs::read;

#[derive(Clone)]
pub(crate) struct Kernel {
    pub(crate) version: String,
    pub(super) image: PathBuf,
    /// The file of each module, by its name with underscores.
    modules: HashMap<String, PathBuf>,
}

impl Kernel {
    /// The kernels below `root`: one or more.
    pub(crate) fn all(root: &Path) -> Result<Vec<Self>> {
        let folders = ["lib/modules", "usr/lib/modules"].map(|it| std::fs::read_dir(root.join(it)));
        let mut versions: Vec<_> = folders.into_iter().flatten().flatten().flatten().collect();
        ensure!(
            !versions.is_empty(),
            "no kernel in {}: run `.ci/install`, with `--amdxdna` for that rig",
            root.display()
        );
        versions.sort_by_key(|version| version.file_name());
        versions.iter().map(|version| Self::read(root, &version.path())).collect()
    }

    fn read(root: &Path, folder: &Path) -> Result<Self> {
        let version = folder.file_name().unwrap_or_default().display().to_string();
        let image = Some(folder.join("vmlinuz")).filter(|image| image.is_file());
        let image = image.unwrap_or_else(|| root.join(format!("boot/vmlinuz-{version}")));

        let (mut folders, mut modules) = (vec![folder.to_owned()], HashMap::new());
        while let Some(folder) = folders.pop() {
            for entry in std::fs::read_dir(folder)? {
                let entry = entry?;
                if entry.file_type()?.is_dir() {
                    folders.push(entry.path());
                } else if let Some(name) = name_of(&entry.path()) {
                    modules.insert(name, entry.path());
                }
            }
        }
        Ok(Self { version, image, modules })
    }

    pub(super) fn module(&self, name: &str) -> Result<Vec<u8>> {
        let file = self.modules.get(name);
        let file = file.with_context(|| format!("Linux {} has no module {name}", self.version))?;
        if file.extension().is_some_and(|ending| ending == "ko") {
            return read(file);
        }
        let unpacked =
            Command::new("xz").arg("-dc").arg(file).output().context("cannot run `xz`")?;
        ensure!(unpacked.status.success(), "cannot unpack {}", file.display());
        Ok(unpacked.stdout)
    }
}

fn name_of(file: &Path) -> Option<String> {
    let file = file.file_name()?.to_str()?;
    Some(file.trim_end_matches(".xz").strip_suffix(".ko")?.replace('-', "_"))
}

/// The names of the modules that must be inserted before this one.
pub(super) fn dependencies(module: &[u8]) -> Result<Vec<String>> {
    let file = ElfBytes::<LittleEndian>::minimal_parse(module)?;
    let section = file.section_header_by_name(".modinfo")?.context("it is no kernel module")?;
    let fields = String::from_utf8_lossy(file.section_data(&section)?.0);
    let names = fields.split('\0').find_map(|field| field.strip_prefix("depends="));
    Ok(names.unwrap_or_default().split_terminator(',').map(str::to_owned).collect())
}
