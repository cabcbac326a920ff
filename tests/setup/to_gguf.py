"""Downloads SmolLM2-135M-Instruct and writes it to the GGUF file named on the command line."""

import json
import sys
from pathlib import Path

import gguf
import numpy
import safetensors
from huggingface_hub import snapshot_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]
source = Path(snapshot_download("HuggingFaceTB/SmolLM2-135M-Instruct", local_dir="source", allow_patterns=FILES))
config = json.loads((source / "config.json").read_text())
tokenizer = json.loads((source / "tokenizer.json").read_text())

writer = gguf.GGUFWriter(sys.argv[1], "llama")
writer.add_context_length(config["max_position_embeddings"])
writer.add_embedding_length(config["hidden_size"])
writer.add_block_count(config["num_hidden_layers"])
writer.add_feed_forward_length(config["intermediate_size"])
writer.add_head_count(config["num_attention_heads"])
writer.add_head_count_kv(config["num_key_value_heads"])
writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
writer.add_rope_freq_base(config["rope_theta"])

vocabulary = tokenizer["model"]["vocab"]
tokens = sorted(vocabulary, key=vocabulary.get)
special = {token["content"] for token in tokenizer["added_tokens"]}
writer.add_tokenizer_model("gpt2")
writer.add_tokenizer_pre("smollm")
writer.add_token_list(tokens)
writer.add_token_types([gguf.TokenType.CONTROL if it in special else gguf.TokenType.NORMAL for it in tokens])
writer.add_add_bos_token(False)
gguf.SpecialVocab(source, load_merges=True).add_to_gguf(writer, quiet=True)

names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
for name, tensor in safetensors.deserialize((source / "model.safetensors").read_bytes()):
    # A bfloat16 is the upper half of a float32.
    widened = numpy.frombuffer(tensor["data"], numpy.uint16).astype(numpy.uint32) << 16
    weights = widened.view(numpy.float32).reshape(tensor["shape"])
    if count := heads.get(name.split(".")[-2]):
        # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves.
        weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
    stored = weights.astype(numpy.float16) if weights.ndim == 2 else weights
    writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)

writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
