"""Prints llama.cpp's tokens a second. Its own process keeps other libraries' threads away."""

import argparse
import os
import time
from pathlib import Path

import llama_cpp


class Peer:
    """llama.cpp through its C interface, with no sampler."""

    def __init__(self, path: Path, has_flash_attention: bool) -> None:
        options = llama_cpp.llama_context_default_params()
        options.n_ctx, options.flash_attn_type = 1024, int(has_flash_attention)
        options.n_threads = options.n_threads_batch = len(os.sched_getaffinity(0))
        defaults = llama_cpp.llama_model_default_params()
        model = llama_cpp.llama_model_load_from_file(bytes(path), defaults)
        if not model:
            raise RuntimeError(f"llama.cpp could not load {path}")
        self.context = llama_cpp.llama_init_from_model(model, options)

    def rate(self, batches: list[int]) -> float:
        """Tokens a second over all batches after the first, or over the only one."""
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), True)
        seconds = []
        for size in batches:
            tokens, start = (llama_cpp.llama_token * size)(*[260] * size), time.perf_counter()
            if llama_cpp.llama_decode(self.context, llama_cpp.llama_batch_get_one(tokens, size)):
                raise RuntimeError("llama.cpp could not decode")
            llama_cpp.llama_synchronize(self.context)
            seconds.append(time.perf_counter() - start)
        return sum(batches[1:] or batches) / sum(seconds[1:] or seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    for name in ("short_prompt", "decoded", "long_prompt"):
        parser.add_argument(name, type=int, help="tokens")
    options = parser.parse_args()
    peers = [Peer(options.model, has_flash_attention) for has_flash_attention in (False, True)]
    for peer in peers:
        peer.rate([options.short_prompt])
    print(max(it.rate([options.short_prompt] + [1] * options.decoded) for it in peers))
    print(max(it.rate([options.long_prompt]) for it in peers))


if __name__ == "__main__":
    main()
