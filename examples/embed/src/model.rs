//! The model, as its files have it.

use std::fs;
use std::path::Path;

use aie_runtime::kernel::bf16;
use anyhow::{Context, Result, anyhow, bail, ensure};
use half::f16;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};
use tokenizers::{EncodeOptions, Tokenizer};

use crate::files::Files;

pub(crate) const NAME: &str = "sentence-transformers/all-MiniLM-L6-v2";
pub(crate) const FEATURES: usize = 384;
/// The features within a feed-forward block.
pub(crate) const INNER_FEATURES: usize = 1536;
pub(crate) const HEADS: usize = 12;
pub(crate) const LAYERS: usize = 6;
/// Where the model's authors cut a text. It counts the marks at both ends.
pub(crate) const MOST_TOKENS: usize = 256;

/// Turns text into the model's tokens.
pub(crate) struct Vocabulary(Tokenizer);

impl Vocabulary {
    pub(crate) fn open(path: &Path) -> Result<Self> {
        let unreadable = |error| anyhow!("cannot read {} as a tokenizer: {error}", path.display());
        tokenizers::from_file(path).map(Self).map_err(unreadable)
    }

    /// All tokens of `text`, between the marks for its start and its end.
    pub(crate) fn tokens(&self, text: &str) -> Result<Vec<u32>> {
        // The file's own limit is not the model's.
        let options = EncodeOptions::default().without_padding().without_truncation();
        let encodings = self.0.encode(text, &options).wait().map_err(|error| anyhow!("{error}"))?;
        Ok(encodings.iter().flat_map(|it| it.ids()).copied().collect())
    }
}

/// `y = weights * x + bias`, with a row of weights for each output.
pub(crate) struct Linear {
    pub(crate) weights: Vec<f32>,
    pub(crate) bias: Vec<f32>,
}

pub(crate) struct Norm {
    pub(crate) gain: Vec<f32>,
    pub(crate) bias: Vec<f32>,
    pub(crate) epsilon: f32,
}

pub(crate) struct Layer {
    pub(crate) query: Linear,
    pub(crate) key: Linear,
    pub(crate) value: Linear,
    pub(crate) mix: Linear,
    pub(crate) attention_norm: Norm,
    pub(crate) expand: Linear,
    pub(crate) contract: Linear,
    pub(crate) output_norm: Norm,
}

/// A BERT encoder of this model's sizes.
pub(crate) struct Model {
    words: Vec<f32>,
    positions: Vec<f32>,
    segments: Vec<f32>,
    pub(crate) input_norm: Norm,
    pub(crate) layers: Vec<Layer>,
}

impl Model {
    pub(crate) fn open(files: &Files) -> Result<Self> {
        let wrong = |path: &Path| format!("{} is not that of {NAME}", path.display());
        let read =
            |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
        let config = Config::parse(&read(&files.config)?).with_context(|| wrong(&files.config))?;
        Self::parse(&read(&files.weights)?, &config).with_context(|| wrong(&files.weights))
    }

    fn parse(bytes: &[u8], config: &Config) -> Result<Self> {
        let tensors = SafeTensors::deserialize(bytes).context("it is no whole safetensors file")?;
        let tensor = |name: &str, shape: &[usize]| numbers(&tensors, name, shape);
        let table = |name, rows| tensor(&format!("embeddings.{name}.weight"), &[rows, FEATURES]);
        let norm = |name: &str| -> Result<_> {
            let part = |part| tensor(&format!("{name}.LayerNorm.{part}"), &[FEATURES]);
            Ok(Norm { gain: part("weight")?, bias: part("bias")?, epsilon: config.epsilon })
        };
        let layer = |number| {
            let layer = format!("encoder.layer.{number}");
            let linear = |name, outputs, inputs| -> Result<_> {
                let weights = tensor(&format!("{layer}.{name}.weight"), &[outputs, inputs])?;
                Ok(Linear { weights, bias: tensor(&format!("{layer}.{name}.bias"), &[outputs])? })
            };
            Ok(Layer {
                query: linear("attention.self.query", FEATURES, FEATURES)?,
                key: linear("attention.self.key", FEATURES, FEATURES)?,
                value: linear("attention.self.value", FEATURES, FEATURES)?,
                mix: linear("attention.output.dense", FEATURES, FEATURES)?,
                attention_norm: norm(&format!("{layer}.attention.output"))?,
                expand: linear("intermediate.dense", INNER_FEATURES, FEATURES)?,
                contract: linear("output.dense", FEATURES, INNER_FEATURES)?,
                output_norm: norm(&format!("{layer}.output"))?,
            })
        };
        Ok(Self {
            words: table("word_embeddings", config.words)?,
            positions: table("position_embeddings", config.positions)?,
            segments: table("token_type_embeddings", config.segments)?,
            input_norm: norm("embeddings")?,
            layers: (0..LAYERS).map(layer).collect::<Result<_>>()?,
        })
    }

    /// The embedding of each of at most [`MOST_TOKENS`] tokens, before the first layer norm.
    pub(crate) fn look_up(&self, tokens: &[u32]) -> Result<Vec<[bf16; FEATURES]>> {
        let (words, positions) =
            (self.words.as_chunks::<FEATURES>().0, self.positions.chunks(FEATURES));
        let row = |(&token, position): (&u32, &[f32])| {
            let word = words.get(token as usize).with_context(|| {
                format!("the tokenizer gives token {token}, and the model has {}", words.len())
            })?;
            Ok(std::array::from_fn(|i| bf16::from_f32(word[i] + position[i] + self.segments[i])))
        };
        tokens.iter().zip(positions).map(row).collect()
    }
}

/// What may differ between two models that this program can run.
struct Config {
    words: usize,
    positions: usize,
    segments: usize,
    epsilon: f32,
}

impl Config {
    fn parse(bytes: &[u8]) -> Result<Self> {
        let bytes = bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(bytes);
        let mut config = json!({"position_embedding_type": "absolute"});
        let Value::Object(given) = serde_json::from_slice(bytes).context("it is not JSON")? else {
            bail!("it is no JSON object");
        };
        given.into_iter().for_each(|(key, value)| config[key] = value);
        for (key, wanted) in [
            ("model_type", json!("bert")),
            ("hidden_size", json!(FEATURES)),
            ("intermediate_size", json!(INNER_FEATURES)),
            ("num_attention_heads", json!(HEADS)),
            ("num_hidden_layers", json!(LAYERS)),
            ("hidden_act", json!("gelu")),
            ("position_embedding_type", json!("absolute")),
        ] {
            ensure!(config[key] == wanted, "its `{key}` is {}, not {wanted}", config[key]);
        }
        let count = |key: &str, least: usize| {
            let count = config[key].as_u64().and_then(|count| usize::try_from(count).ok());
            let fault = || format!("its `{key}` is {}, not a count from {least} up", config[key]);
            count.filter(|&count| count >= least).with_context(fault)
        };
        let epsilon = config["layer_norm_eps"].as_f64().filter(|it| (1e-30..1.0).contains(it));
        Ok(Self {
            words: count("vocab_size", 1)?,
            positions: count("max_position_embeddings", MOST_TOKENS)?,
            segments: count("type_vocab_size", 1)?,
            epsilon: epsilon.context("its `layer_norm_eps` is no small positive number")? as f32,
        })
    }
}

fn numbers(tensors: &SafeTensors<'_>, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
    let tensor = tensors.tensor(name).map_err(|_| anyhow!("it has no tensor `{name}`"))?;
    ensure!(tensor.shape() == shape, "`{name}` has the shape {:?}, not {shape:?}", tensor.shape());
    let halves = tensor.data().as_chunks().0.iter();
    let numbers: Vec<f32> = match tensor.dtype() {
        Dtype::F32 => {
            tensor.data().as_chunks().0.iter().map(|&it| f32::from_le_bytes(it)).collect()
        }
        Dtype::F16 => halves.map(|&it| f16::from_le_bytes(it).to_f32()).collect(),
        Dtype::BF16 => halves.map(|&it| bf16::from_le_bytes(it).to_f32()).collect(),
        other => bail!("`{name}` holds {other}, not F32, F16 or BF16"),
    };
    ensure!(numbers.iter().all(|it| it.is_finite()), "`{name}` has a number that is not finite");
    Ok(numbers)
}
