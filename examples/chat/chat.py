"""Streams a language model's answer. The compiled program deals in tokens, and `tokenizers` in text."""

import argparse
import subprocess
import sys

from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

END = "<|im_end|>"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="`generate`, as CMake built it")
    parser.add_argument("tokenizer", help="the model's tokenizer.json")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=256, help="at most so many in the answer")
    arguments = parser.parse_args()

    tokenizer = Tokenizer.from_file(arguments.tokenizer)
    prompt = tokenizer.encode(f"<|im_start|>user\n{arguments.prompt}{END}\n<|im_start|>assistant\n").ids
    numbers = [arguments.tokens, tokenizer.token_to_id(END), *prompt]
    text = DecodeStream(skip_special_tokens=True)
    with subprocess.Popen([arguments.program, *map(str, numbers)], stdout=subprocess.PIPE) as program:
        for line in program.stdout or ():
            print(text.step(tokenizer, int(line)) or "", end="", flush=True)
    print()
    return program.returncode


if __name__ == "__main__":
    sys.exit(main())
