//! Running a compiled design once on files, as `aie run` does.

mod file;
mod ports;
mod stream;

use std::path::PathBuf;
use std::time::Duration;

use aie_hal::tile::{Description, Generation};
use aie_program::{Image, Instructions};

use self::file::{File, Role};
use crate::{Device, Program, Result, Shape};

/// One job whose buffers are files. See [`Tensor::open`](crate::Tensor::open) for their formats.
///
/// The job must use all of each input and fill each output. Whatever the design tells of its types
/// and sizes is checked before it is loaded, and no output file is created or changed unless the
/// whole job has succeeded.
///
/// ```
/// use std::time::Duration;
///
/// use aie_runtime::{Device, Program, Result, Run};
///
/// fn add(device: &Device) -> Result<()> {
///     Run::new(Program::open("matadd.airbin")?)
///         .input("a.npy", None)
///         .input("b.npy", None)
///         .output("sum.npy", "i32[192,192]".parse()?, Some("out0"))
///         .execute(device, Duration::from_secs(60))
/// }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    program: Program,
    instructions: Option<Instructions>,
    files: Vec<File>,
    partial: bool,
}

impl Run {
    /// A run of `program` with no files yet. A full ELF brings its own stream.
    pub fn new(program: Program) -> Self {
        let instructions = Instructions::of(&program).ok();
        Self { program, instructions, files: Vec::new(), partial: false }
    }

    /// The stream that an NPU design needs. Its buffers are the files in the order given.
    pub fn instructions(self, instructions: Instructions) -> Self {
        Self { instructions: Some(instructions), ..self }
    }

    /// Sends a file to `port`: a port's name, or `COL.CH`. Without one it goes to the first input
    /// port that no other file has.
    pub fn input(self, path: impl Into<PathBuf>, port: Option<&str>) -> Self {
        self.with_file(path.into(), Role::In(None), port)
    }

    /// As [`input`](Self::input), for a file that must hold an array of `shape`. Where the design
    /// declares no type, text needs this, and so do 64-bit elements, which are NumPy's default and
    /// seldom meant.
    pub fn input_as(self, path: impl Into<PathBuf>, shape: Shape, port: Option<&str>) -> Self {
        self.with_file(path.into(), Role::In(Some(shape)), port)
    }

    /// Fills a file with an array of `shape` from an output port, chosen as for inputs.
    pub fn output(self, path: impl Into<PathBuf>, shape: Shape, port: Option<&str>) -> Self {
        self.with_file(path.into(), Role::Out(shape), port)
    }

    /// A buffer that the [stream](Self::instructions) updates in place. The result replaces the
    /// file. `shape` is as for [`input_as`](Self::input_as).
    pub fn in_out(self, path: impl Into<PathBuf>, shape: Option<Shape>) -> Self {
        self.with_file(path.into(), Role::InOut(shape), None)
    }

    /// Accepts files that the stream reaches only part of; the rest of an output is zeros. On the
    /// ports of a design that declares no rates, it accepts results that are left over.
    pub fn partial(self) -> Self {
        Self { partial: true, ..self }
    }

    fn with_file(mut self, path: PathBuf, role: Role, port: Option<&str>) -> Self {
        self.files.push(File { path, role, port: port.map(Into::into) });
        self
    }

    /// The name of the virtual device that fits the program. If none does, it is the one that the
    /// program was built for, so that [`execute`](Self::execute) gives the real cause.
    ///
    /// # Errors
    /// If the file holds no design.
    pub fn virtual_device(&self) -> Result<&'static str> {
        let fits = |chip| self.program.image_for(chip).is_ok();
        let is_newer = |it: &Instructions| it.header().target.family.is_for(Description::NPU2);
        if self.instructions.as_ref().is_some_and(is_newer)
            || fits(Description::NPU2) && !fits(Description::NPU1) && !fits(Description::XCVC1902)
        {
            return Ok("virtual:npu2");
        }
        if fits(Description::XCVE2802) && !fits(Description::NPU1) && !fits(Description::XCVC1902) {
            return Ok("virtual:vek280");
        }
        let is_for_npu = |image: &Image| {
            image.generation().is_none_or(|generation| match generation {
                Generation::Aie1 => false,
                Generation::Aie2 | Generation::Aie2p => true,
            })
        };
        let is_npu = match (fits(Description::XCVC1902), fits(Description::NPU1)) {
            (true, true) => self.instructions.is_some(),
            (false, false) => self.program.images().iter().all(is_for_npu),
            (_, fits_npu) => fits_npu,
        };
        Ok(if is_npu { "virtual:npu1" } else { "virtual:vck5000" })
    }

    /// Loads the design, runs the job, unloads the design and writes the outputs.
    ///
    /// # Errors
    /// If a file cannot be read or written, or does not suit its port. The error names the file.
    /// Otherwise as loading a design and waiting for its job.
    pub fn execute(&self, device: &Device, timeout: Duration) -> Result<()> {
        let config = self.program.place(device.info().chip)?;
        let finished = match &self.instructions {
            None => self.through_ports(device, &config, timeout)?,
            Some(stream) => self.through_stream(device, &config, stream, timeout)?,
        };
        file::save(finished)
    }
}
