"""The same language model in llama.cpp's Q4_0, timed by its own benchmark."""

import json
import subprocess
from pathlib import Path

from tools import transformer_zoo, zoo

PROGRAMS = zoo.ZOO.parent / "llama" / "bin"


def convert(folder: Path) -> None:
    """With no tokenizer, which the benchmark does not use."""
    import gguf
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(transformer_zoo.LANGUAGE_MODEL)
    config = model.config
    writer = gguf.GGUFWriter(folder / "f32.gguf", "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, parameter in model.named_parameters():
        weights = parameter.detach().float().numpy()
        # llama.cpp turns neighbours, where the model turns the two halves of a head.
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            halves = weights.reshape(-1, 2, config.head_dim // 2, config.hidden_size)
            weights = halves.swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]) or name, weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    command: list[Path | str] = [
        PROGRAMS / "llama-quantize",
        folder / "f32.gguf",
        folder / "model.gguf",
        "Q4_0",
    ]
    subprocess.run(command, check=True, capture_output=True)
    (folder / "f32.gguf").unlink()


def seconds(threads: int, context: int, prompt: int = 0, generated: int = 0) -> float:
    """For a prompt or for generated tokens, after `context` tokens."""
    model = zoo.made_once("smollm2_q4_0", convert).with_suffix(".gguf")
    flags = {"-t": threads, "-d": context, "-p": prompt, "-n": generated, "-r": 1, "-o": "json", "-m": model}
    command = [str(PROGRAMS / "llama-bench"), *(str(word) for flag in flags.items() for word in flag)]
    report = json.loads(subprocess.run(command, check=True, capture_output=True, timeout=300).stdout)
    return float(report[0]["avg_ns"]) / 1e9
