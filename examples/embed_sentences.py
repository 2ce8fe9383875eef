"""Embeds a query and some sentences, and prints the sentences by their likeness to the query."""

import argparse

import numpy as np
import pumice
from model_files import model_and_tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="or a folder")
    parser.add_argument("--device", default="auto")
    arguments = parser.parse_args()

    model, tokenizer = model_and_tokenizer(arguments.model)
    session = pumice.InferenceSession(model, device=arguments.device)
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch([arguments.query, *arguments.sentences])
    mask = np.array([each.attention_mask for each in encoded])
    known = {
        "input_ids": [each.ids for each in encoded],
        "token_type_ids": [each.type_ids for each in encoded],
        "attention_mask": mask,
    }
    tokens = session.run(None, {value.name: known[value.name] for value in session.get_inputs()})[0]

    # A sentence's embedding is the direction of the mean of its tokens.
    embeddings = (tokens * mask[:, :, None]).sum(axis=1)
    embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
    cosines = embeddings[1:] @ embeddings[0]
    for cosine, sentence in sorted(zip(cosines, arguments.sentences, strict=True), reverse=True):
        print(f"{cosine:.3f} {sentence}")


if __name__ == "__main__":
    main()
