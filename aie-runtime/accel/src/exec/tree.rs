//! The files below `/dev` and `/sys` by which programs find an NPU, kept in a temporary folder.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::Options;

/// In a PCI domain that no machine has, so that it hides no real function.
const FUNCTION: &str = "00ae:00:00.1";
const BRIDGE: &str = "/sys/devices/pci00ae:00";
const FUNCTIONS: &str = "/sys/bus/pci/devices";
const DRIVER: &str = "/sys/bus/pci/drivers/amdxdna";
const MODULE: &str = "/sys/module/amdxdna";
const NODE: &str = "/dev/accel/accel0";
pub(super) const MAJOR: u32 = 261;

pub(super) struct Tree {
    root: PathBuf,
    /// The paths that, with all below them, are ours and not the machine's.
    replaced: Vec<PathBuf>,
    /// The folders that are ours, though what lies in them is not.
    listed: Vec<PathBuf>,
}

impl Tree {
    pub(super) fn new(options: &Options) -> io::Result<Self> {
        let folder = tempfile::Builder::new().prefix("aie-exec-").tempdir()?;
        let (number, listing) =
            (format!("/sys/dev/char/{MAJOR}:0"), format!("{FUNCTIONS}/{FUNCTION}"));
        let replaced =
            ["/dev/accel", "/sys/class/accel", BRIDGE, DRIVER, MODULE, &number, &listing];
        let replaced: Vec<PathBuf> = replaced.map(PathBuf::from).into();
        let above = replaced.iter().flat_map(|path| path.ancestors().skip(1));
        let listed = above
            .filter(|path| !path.exists())
            .chain([FUNCTIONS.as_ref()])
            .map(PathBuf::from)
            .collect();
        let tree = Self { root: folder.path().canonicalize()?, replaced, listed };

        let (identity, function) = (options.identity(), format!("{BRIDGE}/{FUNCTION}"));
        let (accel, firmware) =
            (format!("{function}/accel/accel0"), identity.firmware.map(|it| it.to_string()));
        for (name, text) in [
            ("vendor", "0x1022"),
            ("device", &format!("{:#06x}", identity.device)),
            ("subsystem_vendor", "0x1022"),
            ("subsystem_device", &format!("{:#06x}", identity.device)),
            ("revision", &format!("{:#04x}", identity.revision)),
            ("class", "0x118000"),
            ("device_type", "0"),
            ("vbnv", identity.name),
            ("fw_version", &firmware.join(".")),
            ("accel/accel0/dev", &format!("{MAJOR}:0")),
        ] {
            fs::write(tree.prepare(&format!("{function}/{name}"))?, format!("{text}\n"))?;
        }
        fs::write(tree.prepare(&format!("{MODULE}/initstate"))?, "live\n")?;
        fs::write(tree.prepare(NODE)?, "")?;
        for (link, target) in [
            (&*listing, &*function),
            (&format!("{DRIVER}/{FUNCTION}"), &function),
            (&format!("{DRIVER}/module"), MODULE),
            (&format!("{function}/driver"), DRIVER),
            (&format!("{accel}/device"), &function),
            ("/sys/class/accel/accel0", &accel),
            (&number, &accel),
        ] {
            // Relative, so that it leads to the same place in the tree and in the program's eyes.
            let up = "../".repeat(link.matches('/').count() - 1);
            symlink(up + &target[1..], tree.prepare(link)?)?;
        }
        for real in fs::read_dir(FUNCTIONS).into_iter().flatten().flatten() {
            if real.file_name() != FUNCTION {
                symlink(real.path(), tree.inside(&real.path()))?;
            }
        }
        let _ = folder.keep();
        Ok(tree)
    }

    fn inside(&self, path: &Path) -> PathBuf {
        self.root.join(path.strip_prefix("/").unwrap_or(path))
    }

    fn prepare(&self, path: &str) -> io::Result<PathBuf> {
        let path = self.inside(path.as_ref());
        path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
    }

    /// Whether a relative path could lead into the tree. Most cannot, which saves resolving them.
    pub(super) fn could_hold(path: &Path) -> bool {
        let text = path.to_string_lossy();
        ["accel", "amdxdna", &FUNCTION[..7]].iter().any(|name| text.contains(name))
    }

    /// Where the absolute `path` lies in the tree, if it is ours.
    pub(super) fn redirect(&self, path: &Path) -> Option<PathBuf> {
        if path.starts_with(&self.root) {
            return Some(path.into());
        }
        let is_ours = self.replaced.iter().any(|it| path.starts_with(it))
            || self.listed.iter().any(|it| it == path);
        is_ours.then(|| self.inside(path))
    }

    pub(super) fn is_node(&self, redirected: &Path) -> bool {
        redirected.canonicalize().is_ok_and(|path| path == self.inside(NODE.as_ref()))
    }

    pub(super) fn remove(&self) {
        let _ = fs::remove_dir_all(&self.root);
    }
}
