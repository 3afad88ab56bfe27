"""Prints ONNX Runtime's embeddings of its arguments, in the form of `aie-embed --json`.

    pip install onnxruntime 'tokenizers<1' huggingface_hub

It uses the f32 ONNX copy of the model, and pools as sentence-transformers does.
"""
import json
import sys

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

COPY = "Xenova/all-MiniLM-L6-v2"
session = onnxruntime.InferenceSession(hf_hub_download(COPY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(COPY, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)


def embed(text):
    ids = numpy.array([tokenizer.encode(text).ids], dtype=numpy.int64)
    inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    mean = session.run(None, inputs)[0][0].mean(axis=0)
    return mean / numpy.linalg.norm(mean)


if __name__ == "__main__":
    rounded = lambda text: [round(float(value), 5) for value in embed(text)]
    print(json.dumps([{"text": text, "embedding": rounded(text)} for text in sys.argv[1:]]))
