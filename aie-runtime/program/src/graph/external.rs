//! What another compiler needs in order to build a kernel for its place in a graph.

use super::code::Body;
use super::node::Argument;
use super::wrapper::Connected;
use super::{GraphError, Layout, Result};
use crate::link::window;
use crate::{ElementType, Module};

impl Layout {
    /// A C header with the buffers and locks of an external kernel.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] if the graph has no external kernel of that name.
    pub fn header(&self, kernel: &str) -> Result<String> {
        let (index, _) = self.external(kernel)?;
        let mut lines = vec![
            format!("/* The kernel of tile {}. Generated from its graph; do not edit.", self.tiles[index]),
            " *".into(),
            " * Object k of a FIFO is NAME[k % NAME_DEPTH], and its lock is NAME_LOCK + k % NAME_DEPTH.".into(),
            " * Acquire that with NAME_ACQUIRE before using the object, and release it with NAME_RELEASE. */".into(),
            "#pragma once".into(),
            "#include <stdint.h>".into(),
        ];
        if let Some(rounds) = self.graph.frame {
            let firings = rounds * self.graph.kernels[index].rate(&self.ends);
            lines.push("\n/* Where a window or delay reaches back before its frame, take zeros for the data. */".into());
            lines.push(format!("#define FRAME_FIRINGS {firings}"));
        }
        for (name, connected) in self.named(index) {
            let Connected { argument, len, buffers } = connected;
            let (upper, element) = (name.to_uppercase(), c_type(self.graph.describe(&argument).1));
            lines.extend([String::new(), format!("#define {upper}_LEN {len}")]);
            let (Some(value), Some(lock)) = (argument.awaits(), buffers[0].1) else {
                lines.push(format!(
                    "extern volatile {element} {name}_0[{len}];\n#define {name} {name}_0"
                ));
                continue;
            };
            let constants = [
                ("DEPTH", buffers.len() as i64),
                ("LOCK", lock.into()),
                ("ACQUIRE", value as i64),
                ("RELEASE", 1 - value as i64),
            ];
            lines.extend(
                constants.map(|(suffix, value)| format!("#define {upper}_{suffix} {value}")),
            );
            if let Argument::Read { window, delay, .. } = argument
                && argument.history() != 0
            {
                lines.push(format!(
                    "#define {upper}_WINDOW {window}\n#define {upper}_DELAY {delay}"
                ));
            }
            if argument.firings() > 1 || argument.accumulates() {
                let duty = if argument.accumulates() {
                    "Zero each object, and keep it"
                } else {
                    "Keep each object"
                };
                lines.push(format!("/* {duty} for so many firings. */"));
                lines.push(format!("#define {upper}_FIRINGS {}", argument.firings()));
            }
            let slots: Vec<String> =
                (0..buffers.len()).map(|slot| format!("{name}_{slot}")).collect();
            lines.extend(slots.iter().map(|slot| format!("extern {element} {slot}[{len}];")));
            lines.push(format!("static {element} *const {name}[] = {{{}}};", slots.join(", ")));
        }
        Ok(lines.join("\n") + "\n")
    }

    /// A GNU-style linker script that puts those buffers at their addresses. The kernel's variables
    /// come first in its own memory, and its stack has the rest of what it asked for.
    ///
    /// # Errors
    /// [`GraphError::Invalid`] if the graph has no external kernel of that name.
    pub fn linker_script(&self, kernel: &str) -> Result<String> {
        let (index, bytes) = self.external(kernel)?;
        let tile = self.tiles[index];
        let (own, program) =
            (window(self.chip, tile, tile).unwrap_or(0), self.chip.program_memory().0);
        let mut lines = vec![
            format!("/* The kernel of tile {tile}. Generated from its graph; do not edit. */"),
            "MEMORY {".into(),
            format!("  program (RX) : ORIGIN = 0, LENGTH = {program:#x}"),
            format!("  data (RW) : ORIGIN = {own:#x}, LENGTH = {bytes:#x}"),
            "}".into(),
            "SECTIONS {".into(),
            "  .text : { *crt0.o(.text*) *me_basic.o(.text*) *(.text*) } > program".into(),
            "  .data : { *(.data*) *(.rodata*) } > data".into(),
            "  .bss : { *(.bss*) . = ALIGN(32); _sp_start_value_DM_stack = .; } > data".into(),
            "}".into(),
            format!("_sp_end_value_DM_stack = {:#x};", own + bytes),
        ];
        for (name, connected) in self.named(index) {
            lines.extend(
                connected
                    .buffers
                    .iter()
                    .enumerate()
                    .map(|(slot, (address, _))| format!("{name}_{slot} = {address:#x};")),
            );
        }
        Ok(lines.join("\n") + "\n")
    }

    /// Gives an external kernel its compiled program. If that names a buffer of the linker script
    /// at another address, it was built for another layout and is refused.
    ///
    /// # Errors
    /// As [`header`](Self::header), or if the module was built for another layout.
    pub fn supply(&mut self, kernel: &str, module: &Module) -> Result<&mut Self> {
        let (index, _) = self.external(kernel)?;
        for (name, connected) in self.named(index) {
            for (slot, &(address, _)) in connected.buffers.iter().enumerate() {
                let symbol = format!("{name}_{slot}");
                if let Some(stale) = module
                    .0
                    .definitions
                    .iter()
                    .find(|one| one.name == symbol && one.address != address)
                {
                    let cause = format!(
                        "its ELF has `{symbol}` at {:#x}, not {address:#x}; build it again with this layout's files",
                        stale.address
                    );
                    return Err(GraphError::invalid(kernel, cause));
                }
            }
        }
        self.modules[index] = Some(module.clone());
        Ok(self)
    }

    /// The index of an external kernel, and the bytes that it asked for.
    fn external(&self, kernel: &str) -> Result<(usize, u32)> {
        let index = self.find(kernel)?;
        match *self.graph.kernels[index].code.0 {
            Body::External(bytes) => Ok((index, bytes)),
            _ => Err(GraphError::invalid(kernel, "its code is not external")),
        }
    }

    /// Each connection under a name that C takes, whatever the FIFO is called: `arg0_samples`.
    fn named(&self, kernel: usize) -> impl Iterator<Item = (String, Connected)> {
        self.connected(kernel).into_iter().enumerate().map(|(index, connected)| {
            let name = self
                .graph
                .describe(&connected.argument)
                .0
                .replace(|letter: char| !letter.is_ascii_alphanumeric(), "_");
            (format!("arg{index}_{name}"), connected)
        })
    }
}

fn c_type(element: ElementType) -> String {
    match element {
        ElementType::F32 => "float".into(),
        ElementType::F64 => "double".into(),
        _ if element.name().starts_with('i') => format!("int{}_t", 8 * element.size()),
        // AIE1 has no arithmetic on the 16-bit floats, so they are bits like the rest.
        _ => format!("uint{}_t", 8 * element.size()),
    }
}
