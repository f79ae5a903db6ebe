"""Prints the functions whose docstrings are nearest in meaning to a question."""

import argparse

from embedder import Embedder

import callsign


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--index", default="index.safetensors")
    options = parser.parse_args()

    index = callsign.load(options.index)
    # One text needs no cluster: an actor's class is still an ordinary class.
    [question] = Embedder().embed([options.question])
    documents = index["documents"].assign(similarity=index["vectors"] @ question)
    for row in documents.nlargest(3, "similarity").itertuples():
        print(f"{row.similarity:.2f} {row.name}: {row.text}")


if __name__ == "__main__":
    main()
