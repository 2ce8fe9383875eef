"""Continues a prompt with the likeliest tokens. The key-value cache never leaves the device.

The model is a float32 decoder as Hugging Face's exporter writes one: it takes past_key_values.*
and gives present.*.
"""

import argparse
from collections.abc import Iterator
from itertools import islice

import numpy as np
import pumice
from model_files import model_and_tokenizer


def generate(session: pumice.InferenceSession, prompt: list[int]) -> Iterator[int]:
    inputs = session.get_inputs()
    empty = {
        value.name: np.zeros((1, int(value.shape[1] or 0), 0, int(value.shape[3] or 0)), np.float32)
        for value in inputs
        if value.name.startswith("past_key_values.")
    }
    # No tensor can be an input and an output of one run, so two sets take turns.
    past = {name: pumice.Tensor(session.device, array) for name, array in empty.items()}
    present = {name: pumice.Tensor(session.device) for name in empty}

    tokens, seen = prompt, 0
    while True:
        total = seen + len(tokens)
        known = {
            "input_ids": [tokens],
            "attention_mask": np.ones((1, total), np.int64),
            "position_ids": np.arange(seen, total)[None],
            **past,
        }
        into = {name.replace("past_key_values", "present"): present[name] for name in present}
        feed = {value.name: known[value.name] for value in inputs}
        [logits] = session.run(["logits"], feed, into=into)
        past, present = present, past
        tokens, seen = [int(logits[0, -1].argmax())], total
        yield tokens[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a folder, or a repository on huggingface.co")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=30)
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    model, tokenizer = model_and_tokenizer(arguments.model)
    session = pumice.InferenceSession(model, device=arguments.device)
    prompt = tokenizer.encode(arguments.prompt).ids
    print(tokenizer.decode([*prompt, *islice(generate(session, prompt), arguments.tokens)]))


if __name__ == "__main__":
    main()
