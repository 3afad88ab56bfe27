//! A design's job and its known answer, checked through the library and through `aie run`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use aie_runtime::program::{ElementType, Instructions, Typed};
use aie_runtime::{Device, Program};
use anyhow::{Context, Result, ensure};
use zerocopy::IntoBytes;

use super::samples::{compare, noted};
use super::{find, read};

const TIMEOUT: Duration = Duration::from_secs(600);

/// A folder of the corpus whose answer is known.
pub(super) struct Design {
    pub(super) name: &'static str,
    /// Makes a job on fresh inputs, given the folder.
    job: fn(&Path) -> Result<Job>,
    runs_once: bool,
}

/// The buffers of one job, of which exactly one is written.
pub(super) struct Job {
    /// What is checked, for the report.
    answer: &'static str,
    buffers: Vec<Buffer>,
    parameters: Vec<i32>,
    is_partial: bool,
    check: Check,
}

type Check = Box<dyn Fn(&[u8]) -> Result<()>>;

pub(super) struct Buffer {
    element: ElementType,
    bytes: Vec<u8>,
    is_input: bool,
    is_output: bool,
}

impl Buffer {
    pub(super) fn input<T: Typed>(values: &[T]) -> Self {
        Self {
            element: T::TYPE,
            bytes: values.as_bytes().to_vec(),
            is_input: true,
            is_output: false,
        }
    }

    /// Holds the place of an argument that the stream never touches.
    pub(super) fn unused() -> Self {
        Self::input(&[0u32])
    }

    pub(super) fn output<T: Typed>(len: usize) -> Self {
        Self {
            element: T::TYPE,
            bytes: vec![0; len * size_of::<T>()],
            is_input: false,
            is_output: true,
        }
    }

    pub(super) fn in_place<T: Typed>(values: &[T]) -> Self {
        Self { is_output: true, ..Self::input(values) }
    }

    fn shape(&self) -> String {
        format!("{}[{}]", self.element, self.bytes.len() / self.element.size())
    }
}

impl Job {
    pub(super) fn new<T: Typed>(
        answer: &'static str,
        buffers: Vec<Buffer>,
        check: impl Fn(&[T]) -> Result<()> + 'static,
    ) -> Self {
        let check = Box::new(move |bytes: &[u8]| {
            let mut values = vec![T::new_zeroed(); bytes.len() / size_of::<T>()];
            values.as_mut_bytes().copy_from_slice(bytes);
            check(&values)
        });
        Self { answer, buffers, parameters: Vec::new(), is_partial: false, check }
    }

    /// A job whose last buffer, which follows `inputs`, must come to hold `expected`.
    pub(super) fn exact<T: Typed + PartialEq + std::fmt::Debug>(
        answer: &'static str,
        mut inputs: Vec<Buffer>,
        expected: impl IntoIterator<Item = T>,
    ) -> Result<Self> {
        let expected: Vec<T> = expected.into_iter().collect();
        inputs.push(Buffer::output::<T>(expected.len()));
        Ok(Self::new(answer, inputs, move |output| compare(output, |at| Some(expected[at]))))
    }

    /// Fills in a Riallto stream, which starts by writing its parameters.
    pub(super) fn with_parameters(self, parameters: &[i32]) -> Self {
        Self { parameters: parameters.to_vec(), ..self }
    }

    /// The stream reaches only part of its buffers.
    pub(super) fn partial(self) -> Self {
        Self { is_partial: true, ..self }
    }

    fn fill_in(&self, stream: Vec<u8>) -> Result<Vec<u8>> {
        if self.parameters.is_empty() {
            return Ok(stream);
        }
        let mut words: Vec<String> =
            str::from_utf8(&stream)?.split_whitespace().map(String::from).collect();
        for (word, value) in words.iter_mut().skip(19).step_by(3).zip(&self.parameters) {
            *word = format!("{value:08x}");
        }
        Ok(words.join("\n").into_bytes())
    }

    fn check(&self, output: &[u8]) -> Result<()> {
        let expected = self.buffers.iter().find(|it| it.is_output).context("it has no output")?;
        ensure!(output.len() == expected.bytes.len(), "the output has {} bytes", output.len());
        (self.check)(output)
    }

    /// Puts the design in `folder`, and its inputs, into `scratch`.
    pub(super) fn stage(self, folder: &Path, scratch: &Path) -> Result<Staged> {
        let design = self::design(folder)?.context("it has no design")?;
        let name = design.file_name().unwrap_or_default().display().to_string();
        fs::copy(&design, scratch.join(&name))?;
        let mut arguments = vec![name, format!("--timeout={}", TIMEOUT.as_secs())];
        arguments.extend(self.is_partial.then(|| "--partial".into()));
        if let Some(stream) = stream(folder)? {
            fs::write(scratch.join("insts"), self.fill_in(stream)?)?;
            arguments.push("--insts=insts".into());
        }
        for (index, buffer) in self.buffers.iter().enumerate() {
            if buffer.is_input && buffer.is_output {
                fs::write(scratch.join("output"), &buffer.bytes)?;
                arguments.push("--in-out=output".into());
            } else if buffer.is_output {
                arguments.push(format!("--out=output:{}", buffer.shape()));
            } else {
                fs::write(scratch.join(format!("input{index}")), &buffer.bytes)?;
                arguments.push(format!("--in=input{index}"));
            }
        }
        Ok(Staged { arguments, job: self, output: scratch.join("output") })
    }

    fn launch(&self, design: &aie_runtime::Design, folder: &Path) -> Result<()> {
        let stream = match stream(folder)? {
            Some(stream) => self.fill_in(stream)?,
            None => fs::read(self::design(folder)?.context("it has no design")?)?,
        };
        let (mut arguments, mut output) = (Vec::new(), None);
        for buffer in &self.buffers {
            let copy = design.device().pool().copy_from(&buffer.bytes)?;
            let argument = match buffer.is_output {
                true if buffer.is_input => output.insert(copy).as_in_out(),
                true => output.insert(copy).as_output(),
                false => copy.as_input(),
            };
            arguments.push(if self.is_partial { argument.partial() } else { argument });
        }
        design.launch(&Instructions::from_bytes(stream)?, &arguments)?.wait(TIMEOUT)?;
        self.check(&output.context("it has no output")?.to_vec()?)
    }
}

/// A job whose files lie in one folder, for `aie run` in that folder.
pub(crate) struct Staged {
    pub(crate) arguments: Vec<String>,
    job: Job,
    output: PathBuf,
}

impl Staged {
    /// Undoes a run: there is no output, unless that is also an input.
    fn restore(&self) -> Result<()> {
        match self.job.buffers.iter().find(|it| it.is_input && it.is_output) {
            Some(buffer) => fs::write(&self.output, &buffer.bytes)?,
            None if self.output.exists() => fs::remove_file(&self.output)?,
            None => {}
        }
        Ok(())
    }

    pub(crate) fn check_output(&self) -> Result<()> {
        self.job.check(&fs::read(&self.output)?)
    }
}

/// A design's file. A full ELF also holds the stream.
pub(super) fn design(folder: &Path) -> Result<Option<PathBuf>> {
    Ok(find(folder, "design")?.or(find(folder, "full")?))
}

/// The instruction stream of an NPU design, if that has a file of its own.
pub(super) fn stream(folder: &Path) -> Result<Option<Vec<u8>>> {
    find(folder, "insts")?.or(find(folder, "host")?).map(|file| read::contents(&file)).transpose()
}

impl Design {
    pub(super) const fn new(name: &'static str, job: fn(&Path) -> Result<Job>) -> Self {
        Self { name, job, runs_once: false }
    }

    /// Its core stops after one job.
    pub(super) const fn running_once(self) -> Self {
        Self { runs_once: true, ..self }
    }

    /// Runs two jobs in a row through the library.
    pub(super) fn launch_twice(&self, folder: &Path, device: &str) -> Result<String> {
        let device = Device::open(device)?;
        let file = self::design(folder)?.context("it has no design")?;
        let design = device.load(&Program::open(file)?)?;
        self.job(folder)?.launch(&design, folder).context("first run")?;
        if self.runs_once {
            design.reload()?;
        }
        let job = self.job(folder)?;
        job.launch(&design, folder).context("second run")?;
        noted(format!("{}, twice", job.answer), &device.incidents())
    }

    /// A job on fresh inputs, for the design in `folder`.
    pub(super) fn job(&self, folder: &Path) -> Result<Job> {
        (self.job)(folder)
    }

    /// Runs one job with the command, which must choose the device, and print only notes of guesses.
    /// Without the host's vector paths it must then give the same bytes and the same notes.
    pub(super) fn run_command(&self, folder: &Path, aie: &Path) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        let staged = self.job(folder)?.stage(folder, scratch.path())?;
        let run = |portable: &str| {
            staged.restore()?;
            let mut command = Command::new(aie);
            command.env_remove(Device::VARIABLE).env_remove("AIE_LOG").current_dir(&scratch);
            let ended = command
                .env("AIE_PORTABLE", portable)
                .arg("run")
                .args(&staged.arguments)
                .output()?;
            let errors = String::from_utf8_lossy(&ended.stderr).into_owned();
            ensure!(ended.status.success(), "{}", errors.trim_end());
            Ok((fs::read(&staged.output)?, errors))
        };
        let (output, errors) = run("0")?;
        staged.job.check(&output)?;
        let other = errors.lines().find(|line| !line.starts_with("note: "));
        ensure!(other.is_none(), "the answer is right, but it printed: {}", other.unwrap_or(""));
        let portable = run("1").context("with AIE_PORTABLE")?;
        ensure!(portable.0 == output, "with AIE_PORTABLE its output differs");
        ensure!(portable.1 == errors, "with AIE_PORTABLE it printed: {}", portable.1);
        let (answer, notes) = (staged.job.answer, errors.lines().count());
        Ok(format!("{answer}, with {notes} notes of guesses, and the same by the portable paths"))
    }
}
