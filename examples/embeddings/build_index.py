"""Embeds the corpus with a pool of actors, and saves the texts with their vectors."""

import argparse

import corpus
import numpy as np

import callsign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=2, help="copies of the model, a CPU each")
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--out", default="index.safetensors")
    options = parser.parse_args()

    documents = corpus.docstrings()
    texts, size = documents["text"].tolist(), options.batch_size
    batches = [texts[start : start + size] for start in range(0, len(texts), size)]

    # The actor is called by its name, so this process never imports PyTorch.
    with (
        callsign.Cluster.local(["embedder.py"], cpus=options.replicas) as cluster,
        cluster.options(replicas=options.replicas).actor("embedder.Embedder") as pool,
    ):
        # A batch goes to whichever replica is free, and the results come back in order.
        vectors = np.vstack(list(pool.map("embed", batches, progress=True)))

    callsign.save(options.out, {"documents": documents, "vectors": vectors})
    print(f"saved {len(vectors)} vectors of {vectors.shape[1]} numbers to {options.out}")


if __name__ == "__main__":
    main()
