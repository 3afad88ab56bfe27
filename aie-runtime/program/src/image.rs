//! One of the alternatives that a file offers.

use std::fmt;
use std::sync::Arc;

use aie_hal::TileId;
use aie_hal::elf::Space;
use aie_hal::tile::{Description, Generation};

use super::builder::link_for_one_core;
use super::config::Config;
use super::{Instructions, Module, Port, Symbol};

/// One build of a design. A file may hold several, for different devices.
///
/// The columns in its ports and symbols are the file's own. A loaded design has the real ones.
#[derive(Clone)]
pub struct Image {
    pub(super) name: String,
    pub(super) version: String,
    pub(super) compile_options: String,
    pub(super) link_options: String,
    pub(super) content: Content,
    /// A `.o` file, or the members of an archive, with their names.
    pub(super) objects: Vec<(String, aie_isa::Object)>,
}

#[derive(Clone)]
pub(super) enum Content {
    Design(Arc<Config>),
    /// Modules that do not link by themselves, and why.
    Unlinked(Vec<Module>, String),
    Stream(Instructions),
    /// The operations of a DPU sequence, as text.
    Sequence(Vec<String>),
    /// What it is instead.
    Foreign(String),
}

impl Image {
    fn new(content: Content) -> Self {
        let none = String::new;
        Self {
            name: none(),
            version: none(),
            compile_options: none(),
            link_options: none(),
            content,
            objects: Vec::new(),
        }
    }

    pub(super) fn of(mut config: Config) -> Self {
        config.derive_ports();
        Self::new(Content::Design(Arc::new(config)))
    }

    pub(super) fn of_modules(modules: Vec<Module>) -> Self {
        match link_for_one_core(&modules) {
            Ok(config) => Self::of(config),
            Err(error) => Self::new(Content::Unlinked(modules, error.to_string())),
        }
    }

    pub(super) fn of_stream(stream: Instructions) -> Self {
        Self::new(Content::Stream(stream))
    }

    pub(super) fn of_sequence(operations: Vec<String>) -> Self {
        Self::new(Content::Sequence(operations))
    }

    pub(super) fn foreign(what: &str) -> Self {
        Self::new(Content::Foreign(what.into()))
    }

    pub(super) fn of_objects(what: &str, objects: Vec<(String, aie_isa::Object)>) -> Self {
        Self { objects, ..Self::foreign(what) }
    }

    /// Takes a wrapper's word for the generation, where the image itself does not say.
    pub(super) fn narrow_to(&mut self, architecture: &str) {
        let generation = match architecture.to_ascii_lowercase().as_str() {
            "aie2" | "npu1" => Generation::Aie2,
            "aie2p" | "npu2" => Generation::Aie2p,
            _ => return,
        };
        if let Content::Design(config) = &mut self.content
            && config.generation.is_none()
        {
            Arc::make_mut(config).generation = Some(generation);
        }
    }

    pub(super) fn config(&self) -> Option<&Config> {
        match &self.content {
            Content::Design(config) => Some(config),
            _ => None,
        }
    }

    /// The design, or why it cannot be loaded on `chip`.
    pub(super) fn fit(&self, chip: &'static Description) -> Result<&Config, String> {
        match &self.content {
            Content::Design(config) => config.misfit(chip).map_or(Ok(config), Err),
            Content::Unlinked(_, why) | Content::Foreign(why) => Err(why.clone()),
            Content::Sequence(_) => Err("a DPU sequence, which can only be inspected".into()),
            Content::Stream(_) => {
                Err("an instruction stream, which runs on a design that is loaded".into())
            }
        }
    }

    /// What its container calls it: a target, a kernel or a number. It may be empty.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The version that its container records, or nothing.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The compiler's options, as its container records them.
    pub fn compile_options(&self) -> &str {
        &self.compile_options
    }

    /// The linker's options, as its container records them.
    pub fn link_options(&self) -> &str {
        &self.link_options
    }

    /// The generation that it is for. An NPU's xclbin, PDI or CDO does not say, and has one only
    /// where its code or its width shows it.
    pub fn generation(&self) -> Option<Generation> {
        match &self.content {
            Content::Design(config) => config.generation,
            Content::Unlinked(modules, _) => modules.first().map(|module| module.0.generation),
            Content::Foreign(_) => self.objects.iter().find_map(|(_, object)| object.generation()),
            Content::Stream(_) | Content::Sequence(_) => None,
        }
    }

    /// The program memory of each core that has code, from address 0 to the last 128-bit line in use.
    pub fn code(&self) -> Vec<(TileId, Vec<u8>)> {
        self.config().map(Config::code).unwrap_or_default()
    }

    /// Its kernels, globals, buffers and stacks.
    pub fn symbols(&self) -> &[Symbol] {
        self.config().map_or(&[], |config| &config.symbols)
    }

    /// Its ports.
    pub fn ports(&self) -> &[Port] {
        self.config().map_or(&[], |config| &config.ports)
    }
}

impl Config {
    /// As [`Image::code`].
    pub(crate) fn code(&self) -> Vec<(TileId, Vec<u8>)> {
        let code = |tile| {
            let mut bytes = self.contents(tile, Space::Program, self.steps.iter());
            bytes.resize(bytes.len().next_multiple_of(16), 0);
            (tile, bytes)
        };
        self.programmed_cores().into_iter().map(code).collect()
    }
}

impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Image").field("name", &self.name))
            .field("generation", &self.generation())
            .field("ports", &self.ports())
            .finish_non_exhaustive()
    }
}
