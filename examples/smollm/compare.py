"""Compares the smollm command's tokens with transformers', and its speed with llama.cpp's."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gguf
import numpy as np
import torch
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS = [
    "What is the capital of France?",
    "Write a Rust function that reverses a string.",
    "Explain why the sky is blue, in three sentences.",
    "Übersetze ins Englische: Der Zug fährt um 7 Uhr ab. 🚂",
    "Summarise this: " + "The tide rose over the flats, and the birds moved up the shore. " * 24,
]
COMPARED_TOKENS = 64
DECODED_TOKENS = 128
ONE_TOKEN = " the"
SHORT_PROMPT, LONG_PROMPT = 8, 512
# A child's peak memory starts from its parent's, so a small parent reports it.
WITH_PEAK_MEMORY = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print('peak:', resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)"
)


def run(command: list[str], *arguments: str) -> subprocess.CompletedProcess[str]:
    line = [sys.executable, "-c", WITH_PEAK_MEMORY, *command, "--ids", "--ignore-end", *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True)


def figure(result: subprocess.CompletedProcess[str], pattern: str) -> float:
    return float(re.findall(pattern, result.stderr)[0])


def tokens_agree(command: list[str], folder: Path, model: PreTrainedModel) -> bool:
    tokenizer, agree = AutoTokenizer.from_pretrained(folder), True
    for prompt in PROMPTS:
        messages = [{"role": "user", "content": prompt}]
        text = tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False)
        ids, cache, expected = tokenizer(text, return_tensors="pt").input_ids, None, []
        for _ in range(COMPARED_TOKENS):
            output = model(ids, past_key_values=cache, use_cache=True)
            ids, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
            expected.append(int(ids))
        ours = run(command, f"--max-tokens={COMPARED_TOKENS}", prompt).stdout.split()
        same = sum(int(found) == wanted for found, wanted in zip(ours, expected, strict=True))
        print(f"{same} of {COMPARED_TOKENS} tokens equal transformers': {prompt[:50]}", flush=True)
        agree &= same == COMPARED_TOKENS
    return agree


def write_gguf(model: PreTrainedModel, path: Path) -> None:
    """In f16, which llama.cpp runs faster than bf16."""
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config.vocab_size)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    half = config.hidden_size // config.num_attention_heads // 2
    for name, parameter in model.named_parameters():
        tensor = parameter.detach().numpy()
        if "q_proj" in name or "k_proj" in name:
            # llama.cpp turns neighbours, and not a head's two halves.
            pairs = tensor.reshape(-1, 2, half, tensor.shape[1]).swapaxes(1, 2)
            tensor = pairs.reshape(tensor.shape)
        stored = tensor.astype(np.float16) if tensor.ndim == 2 else tensor
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def passes_a_second(matrix: np.ndarray) -> float:
    """How often OpenBLAS reads `matrix`, at best: the memory limit."""
    vector, seconds = np.ones(matrix.shape[1], np.float32), []
    for _ in range(8):
        start = time.perf_counter()
        matrix @ vector
        seconds.append(time.perf_counter() - start)
    # Its threads spin for a while.
    time.sleep(0.3)
    return 1 / min(seconds)


def compare_speed(command: list[str], folder: Path, converted: Path, rounds: int) -> None:
    weight_bytes = (folder / "model.safetensors").stat().st_size
    matrix = np.ones((weight_bytes // 4 // 4096, 4096), np.float32)
    peer = [sys.executable, str(Path(__file__).with_name("peer.py")), str(converted)]
    peer += map(str, (SHORT_PROMPT, DECODED_TOKENS, LONG_PROMPT))
    decode = ["--raw", f"--max-tokens={DECODED_TOKENS + 1}", ONE_TOKEN * SHORT_PROMPT]
    rows: list[dict[str, float]] = []
    for _ in range(rounds):
        fused, unfused = run(command, *decode), run(command, "--no-fuse", *decode)
        row = {"decode": figure(fused, r"decode: .*? ([\d.]+) tokens/s")}
        row["unfused"] = figure(unfused, r"decode: .*? ([\d.]+) tokens/s")
        rates = subprocess.run(peer, capture_output=True, check=True).stdout.split()
        row["llama.cpp decode"], row["llama.cpp prompt"] = map(float, rates)
        prompted = run(command, "--raw", "--max-tokens=1", ONE_TOKEN * LONG_PROMPT)
        row["prompt"] = figure(prompted, rf"prompt: {LONG_PROMPT} tokens, ([\d.]+)")
        row["memory limit"] = passes_a_second(matrix)
        print(json.dumps({name: round(it, 1) for name, it in row.items()}), flush=True)
        rows.append(row)
    for ours, other in [
        ("decode", "llama.cpp decode"),
        ("prompt", "llama.cpp prompt"),
        ("decode", "unfused"),
        ("decode", "memory limit"),
    ]:
        first, second = (statistics.median(row[it] for row in rows) for it in (ours, other))
        ratio = statistics.median(row[ours] / row[other] for row in rows)
        print(f"{ours} {first:.0f} tokens/s, {other} {second:.0f}: {ratio:.2f}")
    peak = max(figure(it, r"peak: (\d+)") for it in (fused, prompted)) * 1024
    print(f"peak memory {peak / 1e6:.0f} MB, with the cache: {peak / weight_bytes:.2f} of weights")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", help="the built smollm example")
    parser.add_argument("--model", type=Path, help=f"a folder with {REPOSITORY}")
    parser.add_argument("--only", choices=["tokens", "speed"])
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    wanted = ["*config.json", "tokenizer.json", "model.safetensors"]
    folder = options.model or Path(snapshot_download(REPOSITORY, allow_patterns=wanted))
    command = [options.command, f"--model={folder}"]
    torch.set_grad_enabled(False)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    agree = options.only == "speed" or tokens_agree(command, folder, model)
    if options.only != "tokens":
        with tempfile.TemporaryDirectory() as scratch:
            write_gguf(model, Path(scratch, "model.gguf"))
            compare_speed(command, folder, Path(scratch, "model.gguf"), options.rounds)
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
