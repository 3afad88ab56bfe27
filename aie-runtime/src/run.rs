//! Running a compiled design once on files, as `aie run` does.

use std::path::{Path, PathBuf};
use std::time::Duration;

use aie_hal::Direction;
use aie_hal::tile::Description;

use crate::tensor::Encoding;
use crate::{Device, Error, Program, Result, Shape, Tensor};
use aie_program::OutputFile;
use aie_program::internal::Config;
use aie_program::{Instructions, Port};

/// One job whose buffers are files. See [`Tensor::open`] for their formats.
///
/// Every file, port and size is checked before the device is touched, and no output file is
/// created or changed unless the whole job has succeeded.
#[derive(Clone, Debug)]
#[must_use]
pub struct Run {
    program: Program,
    instructions: Option<Instructions>,
    files: Vec<File>,
}

#[derive(Clone, Debug)]
struct File {
    path: PathBuf,
    /// What to write to it. An input has none.
    shape: Option<Shape>,
    port: Option<String>,
}

/// A file that has been opened.
enum Argument<'a> {
    In(Tensor),
    Out(&'a Shape, OutputFile),
}

impl Run {
    /// A run of `program` with no files yet.
    pub fn new(program: Program) -> Self {
        Self { program, instructions: None, files: Vec::new() }
    }

    /// The stream that an NPU design needs. Its buffers are the files in the order given.
    pub fn instructions(self, instructions: Instructions) -> Self {
        Self { instructions: Some(instructions), ..self }
    }

    /// Sends a file to `port`: a port's name, or `COL.CH`. Without one it goes to the first input
    /// port that no other file has.
    pub fn input(self, path: impl Into<PathBuf>, port: Option<&str>) -> Self {
        self.with_file(path.into(), None, port)
    }

    /// Fills a file with an array of `shape` from an output port, chosen as for inputs.
    pub fn output(self, path: impl Into<PathBuf>, shape: Shape, port: Option<&str>) -> Self {
        self.with_file(path.into(), Some(shape), port)
    }

    fn with_file(mut self, path: PathBuf, shape: Option<Shape>, port: Option<&str>) -> Self {
        self.files.push(File { path, shape, port: port.map(Into::into) });
        self
    }

    /// The name of the virtual device that fits the program.
    ///
    /// # Errors
    /// [`Error::Unsupported`] for a second-generation NPU's stream.
    pub fn virtual_device(&self) -> Result<&'static str> {
        if self
            .instructions
            .as_ref()
            .is_some_and(|it| it.header().target.family.is_for(Description::NPU2))
        {
            let reason = "this design is for an AIE2P NPU, which is not modelled; it can be inspected, or run on `xdna`";
            return Err(Error::Unsupported(reason.into()));
        }
        let fits = |chip| self.program.image_for(chip).is_ok();
        let is_npu = fits(Description::NPU1)
            && (self.instructions.is_some() || !fits(Description::XCVC1902));
        Ok(if is_npu { "virtual:npu1" } else { "virtual:vck5000" })
    }

    /// Loads the design, runs the job, unloads the design and writes the outputs.
    pub fn execute(&self, device: &Device, timeout: Duration) -> Result<()> {
        let config = self.program.place(device.info().chip)?;
        let arguments = self.open_files()?;
        let results = match &self.instructions {
            None => self.through_ports(device, &config, &arguments, timeout)?,
            Some(stream) => self.through_stream(device, stream, &arguments, timeout)?,
        };

        let outputs =
            self.files.iter().zip(arguments).filter_map(|(file, argument)| match argument {
                Argument::Out(shape, output) => Some((file, shape.clone(), output)),
                Argument::In(_) => None,
            });
        let mut written = Vec::new();
        for ((file, shape, mut output), bytes) in outputs.zip(results) {
            let tensor = Tensor { shape, bytes };
            tensor.write(Encoding::of(&file.path)?, &mut output).map_err(file.cannot_write())?;
            written.push((file, output));
        }
        for (file, output) in &mut written {
            output.prepare().map_err(file.cannot_write())?;
        }
        written
            .into_iter()
            .try_for_each(|(file, output)| output.commit().map_err(file.cannot_write()))
    }

    fn open_files(&self) -> Result<Vec<Argument<'_>>> {
        let mut arguments = Vec::new();
        for file in &self.files {
            Encoding::of(&file.path)?;
            let argument = match &file.shape {
                None => Argument::In(Tensor::open(&file.path)?),
                Some(shape) => Argument::Out(
                    shape,
                    OutputFile::create(&file.path).map_err(file.cannot_write())?,
                ),
            };
            if argument.target().is_some()
                && arguments.iter().any(|other: &Argument<'_>| other.target() == argument.target())
            {
                return Err(file.invalid("two outputs cannot go to one file"));
            }
            match argument.shape().bytes() {
                0 => return Err(file.invalid("the array is empty")),
                bytes if !bytes.is_multiple_of(4) => {
                    return Err(file.invalid(&format!("{bytes} bytes are not whole 32-bit words")));
                }
                _ => arguments.push(argument),
            }
        }
        Ok(arguments)
    }

    /// Each file's port.
    fn ports<'c>(&self, config: &'c Config) -> Result<Vec<&'c Port>> {
        let named = |file: &File| {
            file.port.as_ref().map(|name| config.port(name, Some(file.direction()))).transpose()
        };
        let chosen: Vec<Option<&Port>> = self.files.iter().map(named).collect::<Result<_, _>>()?;
        let mut free: Vec<&Port> =
            config.ports.iter().filter(|port| !chosen.contains(&Some(port))).collect();
        let choose = |(file, port): (&File, &Option<&'c Port>)| match port {
            Some(port) => Ok(*port),
            None => match free.iter().position(|port| port.channel().direction == file.direction())
            {
                Some(first) => Ok(free.remove(first)),
                None => Err(file.invalid(&format!(
                    "the design has no {} port left for it",
                    if file.shape.is_some() { "output" } else { "input" }
                ))),
            },
        };
        self.files.iter().zip(&chosen).map(choose).collect()
    }

    /// The bytes of each output.
    fn through_stream(
        &self,
        device: &Device,
        stream: &Instructions,
        arguments: &[Argument<'_>],
        timeout: Duration,
    ) -> Result<Vec<Vec<u8>>> {
        let (mut given, mut outputs) = (Vec::new(), Vec::new());
        for (file, argument) in self.files.iter().zip(arguments) {
            if file.port.is_some() {
                return Err(
                    file.invalid("with an instruction stream, files go by order and not by port")
                );
            }
            match argument {
                Argument::In(tensor) => {
                    given.push(device.pool().copy_from(&tensor.bytes)?.as_input())
                }
                Argument::Out(shape, _) => {
                    let buffer = device.pool().zeroed::<u8>(shape.bytes())?;
                    given.push(buffer.as_output());
                    outputs.push(buffer);
                }
            }
        }
        let design = device.load(&self.program)?;
        design.launch(stream, &given)?.wait(timeout)?;
        design.unload()?;
        outputs.iter().map(crate::Buffer::to_vec).collect()
    }

    /// The bytes of each output.
    fn through_ports(
        &self,
        device: &Device,
        config: &Config,
        arguments: &[Argument<'_>],
        timeout: Duration,
    ) -> Result<Vec<Vec<u8>>> {
        let mut transfers = Vec::new();
        for ((file, argument), port) in self.files.iter().zip(arguments).zip(self.ports(config)?) {
            file.check(argument.shape(), port)?;
            transfers.push(match argument {
                Argument::In(tensor) => device.pool().copy_from(&tensor.bytes)?.to(port.into()),
                Argument::Out(shape, _) => {
                    device.pool().alloc::<u8>(shape.bytes())?.from(port.into())
                }
            });
        }
        let design = device.load(&self.program)?;
        let buffers = design.submit(transfers)?.wait(timeout)?;
        design.unload()?;
        let outputs = self.files.iter().zip(buffers).filter(|(file, _)| file.shape.is_some());
        outputs.map(|(_, buffer)| buffer.to_vec()).collect()
    }
}

impl Argument<'_> {
    fn shape(&self) -> &Shape {
        match self {
            Self::In(tensor) => &tensor.shape,
            Self::Out(shape, _) => shape,
        }
    }

    /// The file that it will replace.
    fn target(&self) -> Option<&Path> {
        match self {
            Self::Out(_, output) => output.target(),
            Self::In(_) => None,
        }
    }
}

impl File {
    fn direction(&self) -> Direction {
        if self.shape.is_some() { Direction::S2mm } else { Direction::Mm2s }
    }

    fn invalid(&self, why: &str) -> Error {
        Error::Invalid(format!("{}: {why}", self.path.display()))
    }

    fn cannot_write(&self) -> impl FnOnce(std::io::Error) -> Error + use<> {
        Error::io(format!("write {}", self.path.display()))
    }

    /// Compares the file with what the design says of `port`. A raw input has no type.
    fn check(&self, shape: &Shape, port: &Port) -> Result<()> {
        let is_typed = self.shape.is_some() || Encoding::of(&self.path)? == Encoding::Npy;
        match (port.element(), port.object_size()) {
            (Some(element), _) if is_typed && element != shape.element() => {
                Err(self.invalid(&format!("it is {shape}, and port {port} carries {element}")))
            }
            (_, Some(object)) if !(shape.bytes() as u64).is_multiple_of(object.0) => Err(self
                .invalid(&format!(
                    "it has {} bytes, and port {port} takes multiples of {object} (an object, or a graph's round or frame)",
                    shape.bytes()
                ))),
            _ => Ok(()),
        }
    }
}
